"""Random shapes, axes, keys and dtypes against NumPy itself. Hypothesis is seeded, so every run tries the same ones."""

import operator

import numpy as onp
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from ndgrad import autograd, np
from tests.optable.spec import EVERY_DTYPE, FLOATS

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=HealthCheck)
shapes = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)
dtypes = st.sampled_from(EVERY_DTYPE)


def values(shape, dtype, key=0):
    """Small whole numbers, so that most results are exact."""
    whole = onp.random.default_rng(key).integers(0 if dtype in ("bool", "uint8") else -3, 4, shape)
    return onp.asarray(whole > 1 if dtype == "bool" else whole).astype(dtype)


def ours(host):
    if isinstance(host, tuple):
        return tuple(map(ours, host))
    return np.array(host) if isinstance(host, onp.ndarray) else host


def assert_agree(theirs, mine, *hosts):
    """Both give the same values, or raise the same kind of error. Where a result is a float, its width may differ."""
    try:
        with onp.errstate(all="ignore"):
            want = onp.asarray(theirs(*hosts))
    except (IndexError, TypeError, ValueError) as error:
        with pytest.raises(next(kind for kind in (IndexError, TypeError, ValueError) if isinstance(error, kind))):
            mine(*ours(hosts))
        return None, None
    got = mine(*ours(hosts))
    assert type(got) is np.ndarray
    assert (got.shape, got.dtype.kind.replace("u", "i")) == (want.shape, want.dtype.kind.replace("u", "i"))
    rounding = 2e-3 if "float16" in (got.dtype, want.dtype) else 1e-6 * (got.dtype.kind == "f")
    with onp.errstate(over="ignore"):
        onp.testing.assert_allclose(got.asnumpy().astype("float64"), want.astype(got.dtype), rounding, rounding)
    return got, want


@st.composite
def keys(draw, shape):
    """Any mixture of basic and advanced parts, which mostly fits `shape`."""
    parts, axis = [], 0
    while axis < len(shape) and draw(st.integers(0, 5)):
        length, kind = shape[axis], draw(st.sampled_from(["int", "slice", "slice", "array", "list", "mask", "other"]))
        positions = st.integers(-length, max(length - 1, 0))
        if kind == "int":
            parts.append(draw(positions))
        elif kind == "slice":
            parts.append(draw(st.slices(length)))
        elif kind == "mask":
            parts.append(draw(hnp.arrays(bool, shape[axis : axis + draw(st.integers(1, 2))])))
            axis += parts[-1].ndim - 1
        elif kind == "other":
            parts.append(draw(st.sampled_from([None, ..., True])))
            axis -= 1
        else:
            index = draw(hnp.arrays("int64", st.sampled_from([(1,), (2,), (2, 1), (2, 2)]), elements=positions))
            parts.append(index.tolist() if kind == "list" else index)
        axis += 1
    return tuple(parts)


@settings(seeded, max_examples=400)
@given(st.data(), shapes.filter(all), dtypes)
def test_reading_by_a_key(data, shape, dtype):
    got, want = assert_agree(operator.getitem, operator.getitem, values(shape, dtype), data.draw(keys(shape)))
    assert got is None or got.dtype == want.dtype


@seeded
@given(st.data(), shapes, dtypes)
def test_basic_keys_also_without_elements(data, shape, dtype):
    key = data.draw(hnp.basic_indices(shape, allow_newaxis=True))
    assert assert_agree(operator.getitem, operator.getitem, values(shape, dtype), key)[0] is not None


def fitting_key(data, shape):
    def fits(key):
        try:
            return onp.zeros(shape)[key] is not None
        except IndexError:
            return False

    return data.draw(keys(shape).filter(fits))


@settings(seeded, max_examples=300)
@given(st.data(), shapes.filter(all), dtypes, st.integers(0, 3))
def test_writing_by_a_key(data, shape, dtype, dropped_axes):
    host, key = values(shape, dtype), fitting_key(data, shape)
    x, written = np.array(host), values(onp.shape(host[key])[dropped_axes:], dtype, key=1)
    x[ours(key)], host[key] = np.array(written), written
    onp.testing.assert_array_equal(x.asnumpy(), host, strict=True)


@seeded
@given(st.data(), shapes.filter(all))
def test_the_gradient_of_a_key(data, shape):
    x, key = np.zeros(shape), fitting_key(data, shape)
    x.attach_grad()
    with autograd.record():
        part = x[ours(key)]
    head, want = values(part.shape, "float32"), onp.zeros(x.size)
    part.backward(np.array(head))
    onp.add.at(want, onp.arange(x.size).reshape(shape)[key], head)
    onp.testing.assert_array_equal(x.grad.asnumpy(), want.reshape(shape))


BINARY = "add subtract multiply true_divide maximum minimum less equal logical_and bitwise_or hypot"


@pytest.mark.parametrize("name", BINARY.split())
@settings(seeded, max_examples=60)
@given(hnp.mutually_broadcastable_shapes(num_shapes=2, max_dims=4, min_side=0, max_side=3), dtypes, dtypes)
def test_broadcasting_and_promotion(name, fitting, first, second):
    hosts = values(fitting.input_shapes[0], first), values(fitting.input_shapes[1], second, key=1)
    got, want = assert_agree(getattr(onp, name), getattr(np, name), *hosts)
    if got is not None and (first in FLOATS) == (second in FLOATS) and (first in FLOATS or want.dtype.kind != "f"):
        dtype = getattr(onp, name)(onp.ones(1, first), onp.ones(1, second)).dtype  # NumPy 1 treats 0-d as a number
        assert got.dtype == dict(int16="int32").get(dtype.name, dtype)


@seeded
@given(shapes, shapes)
def test_shapes_that_may_not_broadcast(first, second):
    assert_agree(operator.mul, operator.mul, values(first, "float32"), values(second, "float32"))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["sum", "mean", "var", "std", "max", "min", "all", "any", "argmax", "count_nonzero"])
@settings(seeded, max_examples=80)
@given(st.data(), shapes, dtypes, st.booleans())
def test_reductions(name, data, shape, dtype, keepdims):
    rank = len(shape)
    choices = [st.none(), *[st.integers(-rank - 1, rank)] * bool(rank), hnp.valid_tuple_axes(rank)]
    axis = data.draw(st.one_of(choices[:-1] if name == "argmax" else choices))
    host = values(shape, dtype)
    wide = host.astype("float64") if dtype == "float16" else host  # NumPy would round each step
    assert_agree(
        lambda _: getattr(onp, name)(wide, axis, keepdims=keepdims),
        lambda x: getattr(np, name)(x, axis, keepdims=keepdims),
        host,
    )


@seeded
@given(st.data(), st.lists(st.text("abcde", max_size=3), min_size=1, max_size=5), dtypes, st.booleans())
def test_einsum(data, terms, dtype, ellipsis):
    lengths = {letter: data.draw(st.integers(0, 3)) for letter in "abcde"}
    batches = [data.draw(st.sampled_from([(), (2,), (3, 1)])) if ellipsis else () for _ in terms]
    hosts = [
        values(batch + tuple(map(lengths.get, term)), dtype, key=at)
        for at, (batch, term) in enumerate(zip(batches, terms, strict=True))
    ]
    dots = "..." * ellipsis
    subscripts = ",".join(dots + term for term in terms)
    if data.draw(st.booleans()):
        letters = data.draw(st.permutations(sorted(set("".join(terms)))))
        subscripts += f"->{''.join(letters[: data.draw(st.integers(0, 3))])}{dots}"
    wide = "float64" if dtype == "float16" else dtype
    got, _ = assert_agree(
        lambda *_: onp.einsum(subscripts, *[each.astype(wide) for each in hosts]),
        lambda *operands: np.einsum(subscripts, *operands),
        *hosts,
    )
    assert got.dtype == dtype


@seeded
@given(st.sampled_from(["int8", "uint8", "int32", "int64"]), st.integers(0, 300), st.integers(0, 99))
def test_integer_products_wrap_as_in_numpy(dtype, length, key):
    limits, random = onp.iinfo(dtype), onp.random.default_rng(key)
    a, b = (random.integers(limits.min, limits.max, shape, dtype, True) for shape in [(2, 2, length), (length, 3)])
    onp.testing.assert_array_equal((np.array(a) @ np.array(b)).asnumpy(), a @ b, strict=True)
