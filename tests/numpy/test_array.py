"""`np.ndarray`, the functions that are no operators, and NumPy's own functions on our arrays."""

import copy
import operator
import pickle

import numpy as onp
import pytest

import ndgrad as mx
from ndgrad import autograd, nd, np, npx
from tests.core.support import assert_values, in_threads


def variable(values):
    x = np.array(values)
    x.attach_grad()
    return x


def test_the_two_classes_share_memory_and_gradients():
    x = variable([1, 2])
    legacy = x.as_nd_ndarray()
    assert isinstance(x, nd.NDArray) and type(legacy) is nd.NDArray
    legacy[0] = 5
    with autograd.record():
        y = np.sum(nd.square(legacy).as_np_ndarray())
    y.backward()
    assert (type(x.grad), x.grad.tolist(), type(legacy.grad)) == (np.ndarray, [10, 4], nd.NDArray)
    with pytest.raises(TypeError, match="as_np_ndarray"):
        x + legacy


@pytest.mark.parametrize(
    "source, dtype",
    [
        ([1, 2], "float32"),
        (1.5, "float32"),
        ([True], "bool"),
        ([True, 2], "float32"),
        (onp.ones(2), "float64"),
        (onp.ones(2, "int16"), "int32"),
    ],
)
def test_the_dtype_of_a_new_array(source, dtype):
    assert np.array(source).dtype == dtype


@pytest.mark.parametrize("source, kind", [([[1, 2], [3]], ValueError), ("12", TypeError), (onp.array([1j]), TypeError)])
def test_what_makes_no_array(source, kind):
    with pytest.raises(kind, match=r"np\.array"):
        np.array(source)


def test_asarray_copies_only_when_it_must():
    x = np.ones(2)
    assert np.asarray(x) is x
    assert not np.shares_memory(np.array(x), x) and not np.may_share_memory(np.asarray(x, "int32"), x)
    assert np.shares_memory(x[1:], x) and not np.shares_memory(x[1:], x[:1])


def test_arrays_in_lists_keep_their_gradients():
    x = variable([2, 3])
    with autograd.record():
        y = np.array([[x[0] * x[1], 1], [0, x[1]]]).sum() + np.sum([x[0], x[0]])
    y.backward()
    assert x.grad.tolist() == [5, 3]


def test_python_values():
    x = np.array([[1, 2], [3, 4]], "int32")
    assert (x.item(2), x.item(0, 1), x.item((1, 1)), [1, 2, 3][x[0, 0]], 3 in x, 5 in x) == (3, 2, 4, 2, True, False)
    assert (f"{np.array(0.25):.1%}", round(np.array(2.6)), x.itemsize, x.nbytes) == ("25.0%", 3, 4, 16)
    assert (np.shape([[1, 2]]), np.ndim(x), np.size(x), np.size(x, 1), np.isscalar(x[0, 0])) == ((1, 2), 2, 4, 2, False)
    for use, kind in [
        (bool, ValueError),
        (float, TypeError),
        (operator.index, TypeError),
        (np.ndarray.item, ValueError),
    ]:
        with pytest.raises(kind):
            use(x)
    for use in len, list:
        with pytest.raises(TypeError):
            use(x[0, 0])


def test_comparing_whole_arrays():
    x = np.array([1, np.nan])
    assert [np.array_equal(x, x), np.array_equal(x, x, True), np.array_equal(x[:1], [[1]])] == [False, True, False]
    assert [np.array_equiv(x[:1], [[1], [1]]), np.array_equiv([1, 1], [1, 1, 1])] == [True, False]
    assert [np.allclose(x, [1 + 1e-6, np.nan], equal_nan=True), np.allclose(x, x)] == [True, False]


def test_questions_about_dtypes():
    assert np.promote_types("int8", "uint8") == "int32" and np.promote_types("int64", "float16") == "float16"
    assert np.result_type(np.ones(1, "int32"), 1.5) == "float32" and np.result_type("uint8", 1) == "uint8"
    assert np.min_scalar_type(np.array(3, "int64")) == "uint8"


@pytest.mark.cpu_only
def test_text():
    assert repr(np.arange(3)) == "array([0., 1., 2.])"
    assert repr(np.zeros((0, 2), "int64")) == "array([], shape=(0, 2), dtype=int64)"
    assert (str(np.array(1.5)), repr(np.array([True], "bool"))) == ("1.5", "array([ True])")


def test_genfromtxt_reads_a_file_with_a_byte_order_mark(tmp_path):
    (tmp_path / "table").write_bytes(b"\xef\xbb\xbf1,2\r\n\r\n3,4\r\n")
    assert np.genfromtxt(tmp_path / "table", delimiter=",").tolist() == [[1, 2], [3, 4]]
    for options in dict(mode="rb"), dict(encoding="utf-8"):
        with open(tmp_path / "table", **options) as file:
            assert np.genfromtxt(file, delimiter=",").tolist() == [[1, 2], [3, 4]]


def test_genfromtxt_drops_no_mask():
    with pytest.raises(TypeError, match="usemask"):
        np.genfromtxt(["1,,2"], int, delimiter=",", usemask=True)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_the_class(duplicate):
    twin = duplicate(np.array(3, "int8"))
    assert (type(twin), twin.shape, twin.dtype, twin.item()) == (np.ndarray, (), "int8", 3)


def test_files_keep_arrays_without_axes_or_elements(tmp_path):
    npx.save(tmp_path / "file", dict(a=np.array(2), b=np.zeros((2, 0))))
    loaded = npx.load(tmp_path / "file")
    assert [(type(x), x.shape) for x in loaded.values()] == [(np.ndarray, ()), (np.ndarray, (2, 0))]


def test_changes_in_place():
    x = np.array([3, 1, 2])
    view = x.reshape_view(3, 1)
    x.sort()
    x **= 2
    x //= 2
    assert view.tolist() == [[0], [2], [4]]
    x.fill(np.inf)
    assert np.nan_to_num(x, False, posinf=7) is x and view.tolist() == [[7]] * 3
    square = np.eye(2) * 2
    square @= square
    assert square.tolist() == [[4, 0], [0, 4]]


@pytest.mark.parametrize(
    "change, kind",
    [
        (lambda x: operator.iadd(x, 0.5), TypeError),
        (lambda x: operator.itruediv(x, 2), TypeError),
        (lambda x: operator.iadd(x, np.ones((2, 2), "int8")), ValueError),
        (lambda x: operator.iadd(x, 300), OverflowError),
        (lambda x: operator.setitem(x, 0, 300), OverflowError),
        (lambda x: operator.setitem(x, [0, 2], 1), IndexError),
        (lambda x: operator.setitem(x, 0.5, 1), IndexError),
        (lambda x: operator.setitem(x, slice(None), [1, 2, 3]), ValueError),
        (lambda x: operator.iadd(x, onp.ma.masked_equal([1, 2], 1)), TypeError),
        (lambda x: np.sqrt(x, out=x), TypeError),
        (lambda x: np.sum(x, out=x), ValueError),
        (lambda x: x.astype("float32").astype("int8", casting="safe"), TypeError),
    ],
)
def test_a_refused_change_changes_nothing(change, kind):
    x = np.array([1, 2], "int8")
    with pytest.raises(kind):
        change(x)
    assert x.tolist() == [1, 2]


def test_out_by_position_and_in_another_precision():
    x, out = np.ones((2, 3)), np.zeros(3, "float64")
    assert np.sum(x, 0, None, out) is out and out.tolist() == [2] * 3
    assert np.add(x[0], 2, out) is out and out.tolist() == [3] * 3


def test_an_array_without_axes_serves_as_a_number_unless_that_drops_a_gradient():
    stop = variable(2)
    assert np.arange(stop).tolist() == [0, 1]
    with autograd.record(), pytest.raises(TypeError, match="gradient"):
        np.arange(stop)


def test_numbers_alone_give_a_number():
    assert (np.add(1, 2), np.sqrt(4), np.maximum(1.5, 2)) == (3, 2, 2)
    assert (np.float_power(2, -1), np.ldexp(1.5, 2), np.ldexp(1.5, 2.0)) == (0.5, 6, 6)


@pytest.mark.parametrize(
    "kind, name, arguments",
    [
        (IndexError, "size", ([1], 1)),
        (ValueError, "shape", ([[1], [1, 2]],)),
        (ValueError, "einsum", ()),
        (ValueError, "result_type", ()),
        (TypeError, "promote_types", ("complex64", "int8")),
        (ValueError, "genfromtxt", (["1 2", "3"],)),
        (ValueError, "diag_indices", (2, 10**12)),
        (ValueError, "polyint", ([1], 10**12)),
    ],
)
def test_an_error_names_the_call(kind, name, arguments):
    with pytest.raises(kind, match=rf"np\.{name}\(") as raised:
        getattr(np, name)(*arguments)
    assert isinstance(raised.value, mx.MXNetError)


def test_huge_counts_cost_nothing():
    assert np.diff(np.ones((10**12, 0)), 10**12 - 1, 0).shape == (1, 0)
    with pytest.raises(ValueError, match="32 axes"):
        np.array(1, ndmin=10**12)


@pytest.mark.parametrize("spread, gradient", [(np.nanvar, 2), (np.nanstd, 0.5**0.5)])
def test_a_slice_too_short_for_a_spread_leaves_the_gradient_finite(spread, gradient):
    x = variable([[1, 3], [np.nan, 5]])
    with autograd.record():
        y = np.nanmean(spread(x, 1, ddof=1))
    y.backward()
    assert_values(x.grad, [[-gradient, gradient], [0, 0]])


def test_a_product_of_integers_has_a_gradient():
    a = np.array([[1, 2]], "int32")
    a.attach_grad()
    with autograd.record():
        product = a @ np.array([[3], [4]], "int32")
    product.backward()
    assert (product.tolist(), a.grad.tolist()) == ([[11]], [[3, 4]])


# NumPy's own functions.


@pytest.mark.parametrize(
    "function, gradient",
    [
        (onp.sum, [1, 1]),
        (lambda x: onp.sum(onp.square(x), axis=0, keepdims=True), [2, 6]),
        (lambda x: onp.array([5, 7], "float32") * x, [5, 7]),
        (lambda x: onp.float64(2) * x, [2, 2]),
        (lambda x: onp.concatenate([x, x * 2]), [3, 3]),
        (onp.multiply.reduce, [3, 1]),
        (onp.add.accumulate, [2, 1]),
        (lambda x: onp.einsum("i,i", x, x), [2, 6]),
        (lambda x: onp.where(x > 2, x, 0), [0, 1]),
    ],
)
def test_a_function_of_numpy_stays_on_the_tape(function, gradient):
    x = variable([1, 3])
    with autograd.record():
        y = function(x)
    y.backward()
    assert type(y) is np.ndarray
    assert_values(x.grad, gradient)


@pytest.mark.parametrize(
    "function",
    [
        onp.sum,
        onp.add.reduce,
        onp.trace,
        lambda x: onp.cumprod(x, axis=0),
        lambda x: onp.nansum(x, dtype="int32"),
        lambda x: onp.where(x > 5, 2**24 + 1, 0),
        lambda x: onp.where(x > 5, True, False),
        lambda x: onp.unique(x, return_inverse=True)[1],
        lambda x: onp.unique(x, True, True, True)[2],
        lambda x: onp.unique(x, return_inverse=True, axis=1)[0],
    ],
)
def test_a_function_of_numpy_keeps_its_meaning(function):
    host = onp.array([[2**30, 3], [2**30, 2**30]], "int32")
    onp.testing.assert_array_equal(function(np.array(host)).asnumpy(), function(host), strict=True)


def test_a_widened_total_has_a_gradient():
    x = np.array([2, 3], "int32")
    x.attach_grad()
    with autograd.record():
        y = onp.sum(x * x)
    y.backward()
    assert x.grad.tolist() == [4, 6]


@pytest.mark.parametrize(
    "function",
    [
        onp.fft.rfft,
        lambda x: onp.nextafter(x, 5),
        lambda x: onp.add.outer(x, x),
        lambda x: onp.mean(x, where=onp.array([True, False])),
        lambda x: onp.exp(x, out=onp.zeros(2, "float32")),
        lambda x: onp.block([x, x]),
        onp.asarray,
    ],
)
def test_one_that_we_lack_never_drops_a_gradient(function):
    x = variable([1, 3])
    with autograd.record():
        with pytest.raises(mx.MXNetError, match="gradient"):
            function(x * 1)
        detached = function(x.detach())
    onp.testing.assert_allclose(onp.asarray(detached), function(x.asnumpy()), 1e-6)


@pytest.mark.parametrize(
    "write", [lambda x: onp.subtract.at(x, [0], 1), lambda x: onp.copyto(x, 0), lambda x: onp.put(x, 0, 0)]
)
def test_one_that_would_write_into_a_copy_is_refused(write):
    with pytest.raises((TypeError, ValueError), match=r"read-only|cannot write"):
        write(np.ones(2))


# The mode.


def test_the_switches():
    assert not (npx.is_np_shape() or npx.is_np_array())
    with mx.np_shape():
        assert npx.is_np_shape() and not npx.is_np_array()
        assert in_threads(lambda _: npx.is_np_shape(), [0]) == [False]
    with pytest.raises(ValueError, match="shape"):
        npx.set_np(shape=False, array=True)
    npx.set_np()
    assert in_threads(lambda _: npx.is_np_array(), [0]) == [True]
    npx.reset_np()
    assert not (npx.is_np_shape() or npx.is_np_array())


def test_environment_variables(monkeypatch):
    monkeypatch.setenv("NDGRAD_EXAMPLE", "old")
    mx.util.setenv("NDGRAD_EXAMPLE", "new")
    assert mx.util.getenv("NDGRAD_EXAMPLE") == "new"
    mx.util.setenv("NDGRAD_EXAMPLE", None)
    assert mx.util.getenv("NDGRAD_EXAMPLE") is None
