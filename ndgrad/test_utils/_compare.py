"""Comparisons of arrays. Each takes `nd`, `np` and NumPy arrays, lists and numbers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy

from ndgrad import autograd
from ndgrad._base.errors import Mismatch
from ndgrad._core.array import NDArray
from ndgrad.test_utils._tolerances import Tolerance, get_etol, get_tols

Names = Sequence[str]


def on_host(value: Any) -> numpy.ndarray:
    return value.asnumpy() if isinstance(value, NDArray) else numpy.asarray(value)


def checkShapes(a: Any, b: Any) -> None:
    """Fail unless the shapes are equal."""
    first, second = (each.shape if hasattr(each, "shape") else numpy.shape(each) for each in (a, b))
    if first != second:
        raise Mismatch(f"the shapes {first} and {second} are not equal")


def _paired(a: Any, b: Any, use_broadcast: bool) -> tuple[numpy.ndarray, numpy.ndarray]:
    if not use_broadcast or (type(a) is type(b) is NDArray and (a.dtype, a.context) == (b.dtype, b.context)):
        checkShapes(a, b)  # MXNet does not broadcast two such arrays either
    a, b = on_host(a), on_host(b)
    try:
        first, second = numpy.broadcast_arrays(_rounded_like(a, b), _rounded_like(b, a))
    except ValueError:
        raise Mismatch(f"the shapes {a.shape} and {b.shape} are not equal, and do not broadcast") from None
    return first, second


def _rounded_like(number: numpy.ndarray, array: numpy.ndarray) -> numpy.ndarray:
    """So that a float32 array of 0.1 equals the number 0.1, with no tolerance."""
    are_floats = number.dtype.kind == array.dtype.kind == "f"
    if are_floats and number.ndim == 0 < array.ndim and abs(float(number)) <= float(numpy.finfo(array.dtype).max):
        return number.astype(array.dtype)
    return number


def _distance(a: numpy.ndarray, b: numpy.ndarray) -> Any:
    if numpy.result_type(a, b).kind in "iu":  # float64 would round large ones
        return numpy.subtract(numpy.maximum(a, b), numpy.minimum(a, b), dtype=numpy.uint64, casting="unsafe")
    return abs(numpy.subtract(a, b, dtype=numpy.result_type(a, b, numpy.float64)))


def _violations(a: numpy.ndarray, b: numpy.ndarray, rtol: float, atol: float, equal_nan: bool = False) -> Any:
    """Each difference as a multiple of what is allowed, so above 1 where it is wrong; never NaN."""
    with numpy.errstate(all="ignore"):
        ratios = _distance(a, b) / (atol + rtol * abs(b.astype(numpy.result_type(b, numpy.float64))))
    agree = (a == b) | (equal_nan & (a != a) & (b != b))
    return numpy.where(agree, 0, numpy.where(numpy.isnan(ratios), numpy.inf, ratios))


def _position(flat: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, numpy.unravel_index(flat, shape)))


def _find_max_violation(a: Any, b: Any, rtol: float, atol: float) -> tuple[tuple[int, ...], float]:
    ratios = _violations(*_paired(a, b, True), rtol, atol)
    return _position(ratios.argmax(), ratios.shape), float(ratios.max())


def locationError(a: Any, b: Any, index: Any, names: Names, maxError: bool = False) -> str:
    """A line that shows both arrays' elements at `index`."""
    values = ", ".join(f"{name}={on_host(each)[index]:.8f}" for name, each in zip(names, (a, b), strict=True))
    return f"Location of {'maximum ' * maxError}error: {index}, {values}"


def _assert_close(
    a: Any, b: Any, rtol: Tolerance, atol: Tolerance, names: Names, *, equal_nan: bool = False,
    use_broadcast: bool = True, etol: float = 0, listed: int = 10, ignore_nan: bool = False,
) -> None:  # fmt: skip
    __tracebackhide__ = True
    rtol, atol = get_tols(a, b, rtol, atol)
    a, b = _paired(a, b, use_broadcast)
    ratios = _violations(a, b, rtol, atol, equal_nan)
    if ignore_nan:
        ratios = numpy.where((a != a) | (b != b), 0, ratios)
    wrong = numpy.count_nonzero(ratios > 1)
    if not wrong or wrong / ratios.size <= etol:
        return
    lines = [f"Items are not equal: {wrong} of {ratios.size} differ by more than rtol={rtol:g}, atol={atol:g}"]
    for flat in numpy.argsort(-ratios, axis=None, kind="stable")[: min(wrong, max(listed, 1))]:
        at = _position(flat, ratios.shape)
        lines.append(f"  at {at}: {names[0]}={a[at]!s}, {names[1]}={b[at]!s} ({ratios[at]:.3g} times the tolerance)")
    raise AssertionError("\n".join(lines))


def same(a: Any, b: Any) -> bool:
    """Whether the shapes and all the elements are equal."""
    return numpy.array_equal(on_host(a), on_host(b))


def almost_equal(
    a: Any, b: Any, rtol: Tolerance = None, atol: Tolerance = None, equal_nan: bool = False, use_broadcast: bool = True
) -> bool:
    """Whether `|a - b| <= atol + rtol * |b|` throughout. The tolerances default to those of the less precise dtype."""
    return bool((_violations(*_paired(a, b, use_broadcast), *get_tols(a, b, rtol, atol), equal_nan) <= 1).all())


def assert_almost_equal(
    a: Any, b: Any, rtol: Tolerance = None, atol: Tolerance = None, names: Names = ("a", "b"),
    equal_nan: bool = False, use_broadcast: bool = True, mismatches: Sequence[int] = (10, 10),
) -> None:  # fmt: skip
    """Fail unless `almost_equal`. The message lists the worst elements, as many as the greater of `mismatches`."""
    _assert_close(a, b, rtol, atol, names, equal_nan=equal_nan, use_broadcast=use_broadcast, listed=max(mismatches))


def assert_allclose(a: Any, b: Any, rtol: float = 1e-07, atol: float = 0, equal_nan: bool = True) -> None:
    """`assert_almost_equal`, with the defaults of NumPy's function of this name."""
    _assert_close(a, b, rtol, atol, ("a", "b"), equal_nan=equal_nan)


def assert_almost_equal_with_err(
    a: Any, b: Any, rtol: Tolerance = None, atol: Tolerance = None, etol: float | None = None,
    names: Names = ("a", "b"), equal_nan: bool = False, mismatches: Sequence[int] = (10, 10),
) -> None:  # fmt: skip
    """`assert_almost_equal`, except that a share `etol` of the elements may differ."""
    _assert_close(a, b, rtol, atol, names, equal_nan=equal_nan, etol=get_etol(etol), listed=max(mismatches))


def assert_almost_equal_ignore_nan(
    a: Any, b: Any, rtol: Tolerance = None, atol: Tolerance = None, names: Names = ("a", "b")
) -> None:
    """`assert_almost_equal`, wherever neither array has a NaN."""
    _assert_close(a, b, rtol, atol, names, ignore_nan=True)


def almost_equal_ignore_nan(a: Any, b: Any, rtol: Tolerance = None, atol: Tolerance = None) -> bool:
    """`almost_equal`, wherever neither array has a NaN."""
    first, second = _paired(a, b, True)
    close = _violations(first, second, *get_tols(a, b, rtol, atol)) <= 1
    return bool((close | (first != first) | (second != second)).all())


def compare_ndarray_tuple(t1: Any, t2: Any, rtol: Tolerance = None, atol: Tolerance = None) -> None:
    """`assert_almost_equal` on nested tuples of arrays. As in MXNet, what only one side has is passed over."""
    if isinstance(t1, tuple | list) and isinstance(t2, tuple | list):
        for first, second in zip(t1, t2, strict=False):
            compare_ndarray_tuple(first, second, rtol, atol)
    elif t1 is not None and t2 is not None:
        assert_almost_equal(t1, t2, rtol, atol)


def same_array(array1: NDArray, array2: NDArray) -> bool:
    """Whether a write to one array shows in the other. Both keep their values."""
    kept = array1.asnumpy()

    def follows(value: int) -> bool:
        array1[...] = value
        return same(array1, array2)

    with autograd.pause():
        try:
            return follows(0) and follows(1)
        finally:
            array1[...] = kept


def same_symbol_structure(sym1: Any, sym2: Any) -> bool:
    """Whether two graphs have the same operators in the same order, whatever their names and attributes."""
    first, second = ([node.call and node.call.schema.name for node in each._graph.nodes] for each in (sym1, sym2))
    return first == second


def assert_exception(f: Callable[..., Any], exception_type: Any, *args: Any, **kwargs: Any) -> None:
    """Fail unless `f(*args, **kwargs)` raises `exception_type`."""
    try:
        f(*args, **kwargs)
    except exception_type:
        return
    raise AssertionError(f"{getattr(f, '__name__', f)} did not raise {exception_type}")
