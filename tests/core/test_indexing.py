"""`array[key]` and `array[key] = value` against NumPy, for seeded random keys."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from tests.optable.spec import EVERY_DTYPE

SEEDS = range(20)
KEYS_PER_SEED = 100


def array(values):
    return nd.array(values, dtype=values.dtype)


def check(got, want, note=None):
    np.testing.assert_array_equal(got.asnumpy(), want, repr(note), strict=True)


def choose(rng, *options):
    return options[rng.integers(len(options))]


def random_slice(rng, length):
    start, stop = (choose(rng, None, None, int(rng.integers(-length - 2, length + 3))) for _ in range(2))
    return slice(start, stop, choose(rng, None, None, 1, -1, 2, -2, 3, 10**30))


def random_key(rng, shape):
    """One key, as NumPy takes it and in a spelling that only we do."""
    common = choose(rng, (1,), (3,), (3,), (2, 3), (0,))
    left, right = sorted(rng.integers(len(shape) + 1, size=2))
    pairs = []
    for lengths in list(shape[:left]), None, list(shape[right:]):
        if lengths is None:
            if right < len(shape) or rng.random() < 0.3:
                pairs += choose(rng, [(..., ...)], [(slice(None), slice(None))] * (right - left))
            continue
        while lengths:
            if rng.random() < 0.15:
                pairs.append((None, None))
            kind = choose(rng, "slice", "slice", "int", "array", "array", "mask")
            length, *lengths = lengths
            if kind == "mask":
                spanned = (length, lengths.pop(0)) if lengths and rng.random() < 0.4 else (length,)
                mask = rng.permutation(np.arange(np.prod(spanned)) < common[-1]).reshape(spanned)
                pairs.append((mask, choose(rng, mask, array(mask), mask.tolist() if mask.size else mask)))
            elif kind == "slice" or length == 0:
                pairs.append((random_slice(rng, length),) * 2)
            elif kind == "int":
                at = rng.integers(-length, length)
                pairs.append((at, choose(rng, int(at), at, np.array(at))))
            else:
                at = rng.integers(-length, length, choose(rng, common, common[-1:], (*common[:-1], 1)))
                typed = at.astype(choose(rng, "int64", "int32", "int8", "float32", "float64", "float16"))
                pairs.append((at, choose(rng, at.tolist(), typed, array(typed))))
    if len(pairs) == 1 and rng.random() < 0.5:
        return pairs[0]
    return tuple(each for each, _ in pairs), tuple(each for _, each in pairs)


def examples(seed):
    """A generator, an array, our key, and the flat positions that NumPy selects with it."""
    rng = np.random.default_rng(seed)
    for _ in range(KEYS_PER_SEED):
        shape = tuple(
            choose(rng, 1, 2, 3, 3, 4, 5, 5, 0 if rng.random() < 0.2 else 4) for _ in range(rng.integers(1, 5))
        )
        host = rng.integers(-9, 10, shape).astype("float64")
        theirs, ours = random_key(rng, shape)
        try:
            places = np.arange(host.size).reshape(shape)[theirs]
        except IndexError:
            with pytest.raises(IndexError):
                array(host)[ours]
            with pytest.raises(IndexError):
                array(host)[ours] = 0
        else:
            yield rng, host, ours, np.asarray(places)


def broadcastable(rng, shape):
    """Random values that an assignment stretches to `shape`."""
    kept = [choose(rng, length, length, 1) for length in shape[choose(rng, 0, 0, rng.integers(len(shape) + 1)) :]]
    return rng.integers(-9, 10, choose(rng, kept, kept, [1, *kept])).astype("float64")


def assigned(host, places, values):
    """`host` after the assignment, in which the last of the values for one place stays."""
    stretched, result = np.empty(places.shape, values.dtype), host.copy()
    stretched[...] = values
    for place, value in zip(places.flat, stretched.flat, strict=True):
        result.flat[place] = value
    return result


def added_up(places, values, shape):
    return np.bincount(places.ravel(), values.ravel(), np.prod(shape, dtype=int)).reshape(shape).astype("float64")


@pytest.mark.parametrize("seed", SEEDS)
def test_reads(seed):
    for rng, host, key, places in examples(seed):
        host = host.astype("int64").astype(choose(rng, *EVERY_DTYPE))
        check(array(host)[key], host.ravel()[np.atleast_1d(places)], key)


@pytest.mark.parametrize("seed", SEEDS)
def test_writes(seed):
    for rng, host, key, places in examples(seed):
        host = host.astype("int64").astype(choose(rng, *EVERY_DTYPE))
        values = np.abs(broadcastable(rng, places.shape))
        x = array(host)
        earlier = x.copy()
        x[key] = choose(rng, values, array(values), values.tolist() if values.size else values)
        check(x, assigned(host, places, values), key)
        check(earlier, host, key)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_source_that_overlaps_is_read_before_the_write(seed):
    for rng, host, key, places in examples(seed):
        if 0 < places.size <= host.size:
            x, start = array(host), rng.integers(host.size - places.size + 1)
            x[key] = x.reshape(-1)[start : start + places.size].reshape(places.shape)
            check(x, assigned(host, places, host.ravel()[start : start + places.size].reshape(places.shape)), key)


def derivatives(y, x, head):
    """The gradient of `head * y ** 3`, and the gradient of its sum."""
    with autograd.record():
        (first,) = autograd.grad(y * y * y, x, array(head), create_graph=True)
    first.backward()
    return first, x.grad


@pytest.mark.parametrize("seed", SEEDS)
def test_derivatives_of_reads(seed):
    for rng, host, key, places in examples(seed):
        x = array(host)
        x.attach_grad()
        with autograd.record():
            y = x[key]
        head = rng.integers(-9, 10, y.shape).astype("float64")
        weights = added_up(places, head, host.shape)
        first, second = derivatives(y, x, head)
        check(first, 3 * host**2 * weights, key)
        check(second, 6 * host * weights, key)


@pytest.mark.parametrize("seed", SEEDS)
def test_derivatives_of_writes(seed):
    """A buffer takes all of one variable and then another at the key, which hides part of the first."""
    for rng, host, key, places in examples(seed):
        values = broadcastable(rng, places.shape)
        both = np.concatenate([host.ravel(), values.ravel()])
        x, buffer = array(both), nd.zeros(host.shape, dtype="float64")
        x.attach_grad()
        with autograd.record():
            buffer[:] = x[: host.size].reshape_like(buffer)
            buffer[key] = x[host.size :].reshape_like(array(values))
        order = np.arange(both.size)
        origins = assigned(order[: host.size].reshape(host.shape), places, order[host.size :].reshape(values.shape))
        head = rng.integers(-9, 10, host.shape).astype("float64")
        weights = added_up(origins, head, both.shape)
        first, second = derivatives(buffer, x, head)
        check(first, 3 * both**2 * weights, key)
        check(second, 6 * both * weights, key)


def test_rows_written_one_by_one_into_a_plain_buffer():
    x, buffer = nd.array([1, 2]), nd.zeros((4, 2))
    x.attach_grad()
    with autograd.record():
        for row in range(3):
            buffer[row] = x * (row + 1)
        buffer[0, 1] = 0
    buffer.backward()
    check(x.grad, np.float32([6, 5]))


def test_an_index_is_read_before_it_is_overwritten():
    x = nd.array([2, 0, 1], dtype="int64")
    x[x] = nd.array([7, 8, 9])
    check(x, np.int64([8, 9, 7]))


def test_an_index_changed_after_forward_does_not_move_the_gradient():
    x, index = nd.ones(3), nd.array([2], dtype="int64")
    x.attach_grad()
    with autograd.record():
        y = x[index]
    index[0] = 0
    y.backward()
    check(x.grad, np.float32([0, 0, 1]))


def test_float_indices_are_truncated():
    check(nd.arange(4)[nd.array([1.9, -1.9, -0.5])], np.float32([1, 3, 0]))


def test_a_scalar_array():
    x = nd.array(np.float32(3))
    assert (x[()].shape, x[...].shape, x[None].shape) == ((), (), (1,))
    x[...] = 4
    check(x, np.array(4, "float32"))


BAD_KEYS = [
    (2, "index 2"),
    (-3, "index -3"),
    (10**30, "out of range"),
    ((0, 3), "index 3"),
    ((0, 0, 0), "too many"),
    ((..., 0, ...), "Ellipsis"),
    ([0, 2], "index 2"),
    ([0, 10**30], "not an integer"),
    (np.uint64([2**64 - 1]), "out of range"),
    (nd.array([0, np.nan]), "nan"),
    (nd.array([0, np.inf]), "inf"),
    (([0, 1], [0, 1, 2]), "broadcast"),
    ([True, False, True], "mask"),
    (np.ones((2, 2), bool), "mask"),
    (1.0, "not an integer"),
    (True, "not an integer"),
    ("a", "not an integer"),
    ([[0], [0, 1]], "inhomogeneous"),
    (slice(None, None, 0), "zero"),
    (slice(0.5, None), "integer"),
]


@pytest.mark.parametrize("key, text", BAD_KEYS)
def test_a_bad_key_raises_and_changes_nothing(key, text):
    x = nd.ones((2, 3))
    with pytest.raises(mx.MXNetError, match=rf"^getitem.*: .*{text}"):
        x[key]
    with pytest.raises(mx.MXNetError, match=rf"^setitem.*: .*{text}"):
        x[key] = 0
    check(x, np.ones((2, 3), "float32"))


@pytest.mark.parametrize("key", [0, slice(None), (slice(None), slice(None, None, -1)), [1, 0]])
@pytest.mark.parametrize("value", [nd.zeros(2), np.zeros((3, 3)), [[0], [0, 0]], None, "0", 1j, np.nan])
def test_a_bad_value_raises_and_changes_nothing(key, value):
    x = nd.ones((2, 3), dtype="int32")
    with pytest.raises(mx.MXNetError, match=r"^setitem"):
        x[key] = value
    check(x, np.ones((2, 3), "int32"))


@pytest.mark.parametrize("key", [0, slice(None), [1], slice(0, 0), []])
def test_a_write_that_the_tape_cannot_follow_is_refused(key):
    x, viewed = nd.ones(2), nd.ones(2)
    x.attach_grad()
    view = viewed[:1]
    with autograd.record():
        for target, value in (x, 0), (x * 1, 0), (viewed, 2 * x[0]), (viewed[:], 2 * x[0]):
            with pytest.raises(mx.MXNetError, match="cannot write"):
                target[key] = value
            check(target, np.float32([1, 1]))
    check(view, np.float32([1]))
