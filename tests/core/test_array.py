import copy
import inspect
import operator
import pickle

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from tests.core.support import assert_values, variable
from tests.optable.spec import EVERY_DTYPE


def test_only_an_ndarray_source_keeps_its_dtype():
    assert nd.array(np.arange(3)).dtype is nd.array([True]).dtype is np.float32
    assert nd.array(nd.array([1], dtype="int8")).dtype is np.int8
    assert nd.array([2**60 + 1], dtype="int64").asscalar() == 2**60 + 1


@pytest.mark.parametrize(
    "source", [np.arange(24.0).reshape(2, 3, 4).T, np.arange(6, dtype=">i4")[::-2], 3.0, [], [[]], range(4), (1, 2)]
)
def test_any_source_is_read_in_order(source):
    assert_values(nd.array(source), np.array(source))


@pytest.mark.parametrize("source", [[[1, 2], [3]], "12", None, np.array([1j]), [1j], {"a": 1}, ["a"]])
def test_a_source_that_is_no_array_of_numbers_is_refused(source):
    with pytest.raises(mx.MXNetError, match="array"):
        nd.array(source)


def test_attributes_and_repr():
    x = nd.array([[1, 2]], mx.cpu(1))
    assert (x.shape, x.size, x.ndim, len(x), x.ctx, x.stype, x.writable) == (
        (1, 2),
        2,
        2,
        1,
        mx.cpu(1),
        "default",
        True,
    )
    assert repr(x) == str(x) == "\n[[1. 2.]]\n<NDArray 1x2 @cpu(1)>"
    assert {x: 1}[x] == 1
    with pytest.raises(TypeError, match=r"nd\.array"):
        nd.NDArray()


def test_conversion_to_python_numbers():
    x = nd.array([[2.5]])
    assert (float(x), int(x), bool(x), bool(x * 0), bool(nd.array([]))) == (2.5, 2, True, False, False)
    assert type(x.asscalar()) is np.float32
    for convert in bool, float, int, nd.NDArray.asscalar:
        with pytest.raises(mx.MXNetError, match=r"shape \(2,\)"):
            convert(nd.ones(2))
    assert [float(each) for each in nd.array([1, 2])] == [1, 2]


ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]


@pytest.mark.parametrize("name", [*ARITHMETIC, "eq", "ne", "lt", "le", "gt", "ge"])
def test_infix_operators_take_every_kind_of_operand(name):
    function, a, b = getattr(operator, name), np.array([[1.5, 2, 7]], "float32"), np.array([[2.0], [3]], "float32")
    for right, host in (nd.array(b), b), (b, b), (2, 2), (np.float64(2.5), 2.5), (True, 1), (np.array(3), 3):
        assert_values(function(nd.array(a), right), function(a, host))
        assert_values(function(right, nd.array(a)), function(host, a))
    if name in ARITHMETIC:
        x = nd.array(a)
        result = getattr(operator, f"i{name}")(x, 2)
        assert_values(result, function(a, 2))
        assert (result is x) == (name != "pow")


def test_a_numpy_operand_keeps_the_gradient():
    x = variable([1, 2])
    with autograd.record():
        y = np.array([3.0, 4]) * x * np.float32(2)
    y.backward()
    assert_values(x.grad, [6, 8])
    with autograd.record(), pytest.raises(TypeError, match="NumPy would drop"):
        np.exp(x)


def test_integer_arithmetic():
    x = nd.array([7, -7, -(2**31)], dtype="int32")
    results = [x * 2.0, x / 2, x // 2, x % 3, x / 0, x % 0, x / -1, x == 7.5, x & 3, ~x, x**-1]
    assert [each.asnumpy().tolist()[:2] for each in results] == [
        [14, -14], [3, -3], [3, -4], [1, 2], [0, 0], [0, 0], [-7, 7], [0, 0], [3, 1], [-8, 6], [0, 0],
    ]  # fmt: skip
    assert (nd.array([2**60], dtype="int64") + 1).asscalar() == 2**60 + 1
    with pytest.raises(ValueError, match="nan does not fit in int32"):
        x + float("nan")


def test_comparisons_combine_with_logical_operators():
    x = nd.arange(4)
    assert_values((x > 0) & (x < 3), [0, 1, 1, 0])
    assert_values(~(x > 0) | (x == 3), [1, 0, 0, 1])
    assert_values((x > 0) ^ (x > 1), [0, 1, 0, 0])


def test_other_operands_are_refused():
    x = nd.ones(2, dtype="int32")
    assert operator.eq(x, None) is False
    for other in "1", [1, 2], 1j, np.ones(2), nd.ones(2):
        with pytest.raises(TypeError):
            x + other


def test_numbers_alone_give_a_number():
    assert (nd.add(1, 2), nd.maximum(1, 2.5), nd.equal(1, 2), nd.power(2, 3)) == (3, 2.5, 0, 8)


def test_amp_multicast_picks_the_widest_or_narrowest_float():
    arrays = [nd.ones(1, dtype=dtype) for dtype in ("float16", "float32", "int8")]
    assert [each.dtype for each in nd.amp_multicast(*arrays, num_outputs=3)] == [np.float32, np.float32, np.int8]
    assert nd.amp_multicast(*arrays, num_outputs=3, cast_narrow=True)[1].dtype is np.float16


def test_parameters_may_be_text_or_numpy_values():
    x = nd.ones((2, 3, 4))
    for axis in "(0, 2)", "[0,2]", "(0L, 2L)", [0, np.int64(2)], np.array([0, 2]):
        assert nd.sum(data=x, axis=axis, keepdims="true", name="total").shape == (1, 3, 1)


@pytest.mark.parametrize(
    "call, kind, message",
    [
        (lambda x: nd.sum(x, axes=0), TypeError, "unknown argument 'axes'"),
        (lambda x: nd.sum(x, axis=0.5), TypeError, "axis: expected an integer"),
        (lambda x: nd.sum(x, keepdims="yes"), TypeError, "keepdims: expected True or False"),
        (lambda x: x.sum(axis=2**70), IndexError, "out of range"),
        (lambda x: nd.sum(), TypeError, "data"),
        (lambda x: nd.sum(x.asnumpy()), TypeError, "data: expected an NDArray, got ndarray"),
        (lambda x: nd.clip(x, x, 1), TypeError, "a_min: got an NDArray"),
        (lambda x: nd.exp(x, out=3), TypeError, "out must be"),
        (lambda x: x + nd.ones(3), ValueError, r"add\(float32\[2\], float32\[3\]\): shapes"),
        (lambda x: nd.zeros(2**50), MemoryError, "zeros.*cannot allocate"),
        (lambda x: nd.zeros((2**40, 2**40)), MemoryError, "too large"),
        (lambda x: nd.zeros((2**22, 1)) + nd.zeros(2**22), MemoryError, "add.*cannot allocate"),
        (lambda x: nd.zeros((1,) * 33), ValueError, "at most 32 axes"),
        (lambda x: nd.zeros(2, mx.gpu(98)), RuntimeError, r"gpu\(98\)"),
        (lambda x: x.as_in_context(mx.gpu(99)), RuntimeError, r"gpu\(99\)"),
    ],
)
def test_errors_name_the_cause_and_are_of_two_kinds(call, kind, message):
    with pytest.raises(kind, match=message) as raised:
        call(nd.ones(2))
    assert isinstance(raised.value, mx.MXNetError)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_operators_have_signatures_and_pickle():
    assert list(inspect.signature(nd.sum).parameters)[:2] == ["data", "axis"]
    assert "sum" in nd.sum.__doc__
    assert [name for name in dir(nd.sum) if not name.startswith("_")] == []
    assert pickle.loads(pickle.dumps(nd.sum)) is vars(nd)["sum"]


def test_the_highest_rank():
    host = np.arange(64.0).reshape((2, 1, 1, 1, 1) * 6 + (1, 1))
    assert_values((nd.array(host).T + 1).sum(axis=(1, 6), keepdims=True), (host.T + 1).sum((1, 6), keepdims=True))


@pytest.mark.parametrize("dtype", EVERY_DTYPE)
@pytest.mark.parametrize("shape", [(), (2, 0), (2, 3)])
def test_pickles_and_copies(dtype, shape):
    x = nd.array(np.arange(np.prod(shape)).reshape(shape), mx.cpu(2), dtype)
    for clone in pickle.loads(pickle.dumps(x)), copy.deepcopy(x), copy.copy(x):
        assert (clone.dtype, clone.context) == (x.dtype, x.context)
        np.testing.assert_array_equal(clone.asnumpy(), x.asnumpy(), strict=True)


def test_a_version_1_pickle_opens():
    stored = b"cndgrad.ndarray._pickle\nrestore\n(I%d\nC\x04\x00\x00\x20\x40V<f4\n(I1\ntVcpu(0)\ntR."
    assert_values(pickle.loads(stored % 1), [2.5])
    with pytest.raises(mx.MXNetError, match="newer ndgrad"):
        pickle.loads(stored % 2)


@pytest.mark.cpu_only
def test_contexts():
    assert (mx.Context("cpu", 1), str(mx.gpu(2)), mx.cpu_pinned().device_type) == (mx.cpu(1), "gpu(2)", "cpu_pinned")
    assert len({mx.cpu(), mx.cpu(0), mx.Context(mx.cpu()), pickle.loads(pickle.dumps(mx.cpu())), mx.cpu(1)}) == 2
    with mx.cpu(1) as context, context:
        x = nd.ones(1)
        assert mx.Context.default_ctx == mx.cpu(1)
    assert (x.context, (x + nd.ones(1)).context, mx.current_context()) == (mx.cpu(1), mx.cpu(1), mx.cpu())
    assert x.as_in_context(mx.cpu(1)) is x is x.astype("float32", copy=False)
    with pytest.raises(ValueError, match="tpu"):
        mx.Context("tpu")


@pytest.mark.parametrize(
    "length, dtype, result", [(129, "int8", "float32"), (2050, "float16", "float32"), (2**24 + 2, "float32", "float64")]
)
def test_argmax_widens_its_dtype_rather_than_round_a_position(length, dtype, result):
    x = nd.zeros(length, dtype=dtype)
    x[-1] = 2
    assert (int(x.argmax(axis=0)), x.argmax(axis=0).dtype) == (length - 1, np.dtype(result))


@pytest.mark.parametrize(
    "function, expected",
    [(lambda b: b * 3, [3, 0]), (lambda b: 1 - b, [0, 1]), (lambda b: b == 3, [0, 0]), (lambda b: -b, [-1, 0])],
)
def test_a_bool_array_beside_a_number_counts_as_int64(function, expected):
    mask = nd.array([1, 0], dtype="bool")
    for result in function(mask), function(mx.sym.var("b")).eval(b=mask)[0]:
        assert (result.dtype, result.asnumpy().tolist()) == (np.int64, expected)
    with pytest.raises(mx.MXNetError, match="bool"):
        mask *= 3
