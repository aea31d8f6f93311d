"""The names in `np` that are no operators: they read users' data, give Python values, or are NumPy's own."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy

from ndgrad._base.errors import REPORTED, InvalidValue, report
from ndgrad._core import write
from ndgrad._core.array import NDArray, as_numpy, ndarray
from ndgrad._core.dtypes import NUMBERS, as_dtype
from ndgrad._core.host import to_numpy
from ndgrad._core.operator import published
from ndgrad._core.watch import is_watched, watched
from ndgrad._ops.arguments import as_context, as_shape, device, normalize_axes
from ndgrad._ops.np import promotion
from ndgrad._ops.np.einsum import arguments as einsum_arguments
from ndgrad._ops.np.reshape import checked_ndim
from ndgrad._ops.registry import OPERATORS
from ndgrad._ops.shared.conversion import assemble, holds_arrays
from ndgrad._primitives import layout
from ndgrad.context import Context

Function = TypeVar("Function", bound=Callable[..., Any])

NAMES: dict[str, Any] = dict(
    pi=math.pi, e=math.e, euler_gamma=numpy.euler_gamma, newaxis=None, PZERO=0.0, NZERO=-0.0,
    inf=math.inf, Inf=math.inf, PINF=math.inf, NINF=-math.inf, nan=math.nan, NaN=math.nan, NAN=math.nan,
    bool=bool, bool_=numpy.bool_,
)  # fmt: skip
NAMES |= {each.__name__: each for each in NUMBERS if hasattr(numpy, each.__name__)}
_NUMPYS_OWN = "dtype finfo iinfo floating integer number issubdtype broadcast_shapes ndindex s_"
NAMES |= {
    name: getattr(numpy, name) for name in f"{_NUMPYS_OWN} set_printoptions get_printoptions printoptions".split()
}


def export(function: Function) -> Function:
    function.__module__ = "ndgrad.numpy"
    NAMES[function.__name__] = function
    return function


@contextlib.contextmanager
def reporting(name: str, *args: Any) -> Iterator[None]:
    """Name the call in our own errors. Users' functions run outside it, so that theirs stay as they are."""
    try:
        yield
    except REPORTED as error:
        raise report(error, f"np.{name}", args, {}) from None


def _check_order(order: Any) -> None:
    """An order in memory changes no value, and here it is always C's."""
    if order not in ("C", "F", "A", "K"):
        raise InvalidValue(f"order must be 'C', 'F', 'A' or 'K', got {order!r}")


def _default_dtype(source: Any) -> Any:
    if isinstance(source, NDArray):
        return source.dtype
    if holds_arrays(source):
        return promotion.dtype_of_lists(source)
    if hasattr(source, "__array__") or hasattr(source, "__array_interface__"):
        return promotion.nearest_dtype(promotion.checked_source(source).dtype)
    return promotion.listed_dtype(source)


@export
def array(object: Any, dtype: Any = None, ctx: Context | None = None, *, order: Any = None, ndmin: int = 0) -> ndarray:
    """A copy of nested lists or of an array. By default arrays and bools keep their dtype; numbers are float32."""
    if order is not None:
        _check_order(order)
    if is_watched():
        return watched("array", array, (object,), dict(dtype=dtype, ctx=ctx, ndmin=ndmin))
    try:
        given = next(promotion.arrays_among([object]), None) if ctx is None else None
        context = device(given.context if given is not None else ctx if ctx is None else as_context(ctx))
        result = assemble(object, as_dtype(_default_dtype(object) if dtype is None else dtype), context)
        if result.ndim < ndmin:
            result = layout.reshape(result, (1,) * (checked_ndim(ndmin) - result.ndim) + result.shape)
        return as_numpy(published(result))
    except REPORTED as error:
        raise report(error, "np.array", (object,), {}) from None


@export
def asarray(a: Any, dtype: Any = None, ctx: Context | None = None, *, order: Any = None) -> ndarray:
    """Like `array`, but with no copy of an array that already has this dtype and context."""
    if order is not None:
        _check_order(order)
    if isinstance(a, NDArray) and ctx in (None, a.context):
        try:
            if dtype is None or as_dtype(dtype) is a._type:
                return as_numpy(a)
        except REPORTED as error:
            raise report(error, "np.asarray", (a, dtype), {}) from None
    return array(a, dtype, ctx)


NAMES.update(asanyarray=asarray, ascontiguousarray=asarray)


@export
def einsum(*operands: Any, out: Any = None, dtype: Any = None, optimize: Any = False) -> ndarray:
    """Sums of products, in Einstein's notation. It always looks for the cheapest order, whatever `optimize` says."""
    try:
        return OPERATORS["np._einsum"](*einsum_arguments(operands, optimize), dtype=dtype, out=out)
    except REPORTED as error:
        raise report(error, "np.einsum", operands, {}) from None


@export
def genfromtxt(fname: Any, *args: Any, ctx: Context | None = None, **kwargs: Any) -> ndarray:
    """The table that `numpy.genfromtxt` reads. As in MXNet, it is float64 by default."""
    kwargs.setdefault("encoding", "utf-8-sig")
    if not isinstance(fname, str | os.PathLike):  # lines that someone else decoded may still have a byte order mark
        fname = (line.removeprefix("\ufeff") if isinstance(line, str) else line for line in fname)
    with reporting("genfromtxt", fname):
        table = numpy.genfromtxt(fname, *args, **kwargs)
        if type(table) is not numpy.ndarray:
            raise TypeError("there are no masked arrays; use filling_values in place of usemask")
        return array(table, ctx=ctx)


@export
def shape(a: Any) -> tuple[int, ...]:
    """The length of each axis, also of nested lists."""
    if isinstance(a, NDArray):
        return a.shape
    with reporting("shape", a):
        return promotion.array_like(a).shape


@export
def ndim(a: Any) -> int:
    return len(shape(a))


@export
def size(a: Any, axis: Any = None) -> int:
    """The number of elements, in all or along `axis`."""
    lengths = shape(a)
    if axis is None:
        return math.prod(lengths)
    with reporting("size", a, axis):
        return math.prod([lengths[each] for each in normalize_axes(as_shape(axis), len(lengths))])


@export
def isscalar(element: Any) -> bool:
    """Whether it is a number; a 0-d array is not."""
    return numpy.isscalar(element)


def _all(flags: Any) -> bool:
    return bool(OPERATORS["np.all"](flags))


@export
def allclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds everywhere."""
    return _all(OPERATORS["np.isclose"](a, b, rtol, atol, equal_nan))


@export
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    """Whether the shapes and all elements are equal."""
    if shape(a1) != shape(a2):
        return False
    equal, is_nan = OPERATORS["np.equal"](a1, a2), OPERATORS["np.isnan"]
    return _all(
        equal | (is_nan(promotion.array_like(a1, [a2])) & is_nan(promotion.array_like(a2, [a1])))
        if equal_nan
        else equal
    )


@export
def array_equiv(a1: Any, a2: Any) -> bool:
    """Whether the shapes broadcast and all elements are then equal."""
    try:
        numpy.broadcast_shapes(shape(a1), shape(a2))
    except ValueError:
        return False
    return _all(OPERATORS["np.equal"](a1, a2))


@export
def shares_memory(a: Any, b: Any, max_work: int | None = None) -> bool:
    """Whether a write to one array could show in the other. The answer is exact, so `max_work` changes nothing."""
    return isinstance(a, NDArray) and isinstance(b, NDArray) and write.overlaps(a, b)


NAMES["may_share_memory"] = shares_memory


@export
def promote_types(type1: Any, type2: Any) -> numpy.dtype:
    """The dtype of a sum of arrays of these dtypes."""
    with reporting("promote_types", type1, type2):
        return result_type(numpy.dtype(type1), numpy.dtype(type2))


@export
def result_type(*arrays_and_dtypes: Any) -> numpy.dtype:
    """The dtype of a sum of these arrays, numbers and arrays of these dtypes."""
    with reporting("result_type", *arrays_and_dtypes):
        if not arrays_and_dtypes:
            raise ValueError("needs at least one array or dtype")
        return numpy.dtype(promotion.result_dtype(map(_stand_in, arrays_and_dtypes)))


def _stand_in(given: Any) -> promotion.Operand:
    if type(given) in (bool, int, float):
        return given
    dtype = given.dtype if isinstance(given, NDArray | numpy.ndarray | numpy.generic) else given
    return layout.full((), 0, promotion.nearest_dtype(dtype), device(None))


@export
def min_scalar_type(a: Any) -> numpy.dtype:
    """As in NumPy: the smallest of its dtypes that holds a number, or the dtype of an array with axes."""
    if isinstance(a, NDArray):
        return numpy.dtype(a.dtype) if a.ndim else numpy.min_scalar_type(to_numpy(a))
    return numpy.min_scalar_type(a)


@export
def nan_to_num(
    x: Any, copy: bool = True, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Any:
    """Numbers in place of NaN and the infinities, by default the dtype's extremes. `copy=False` writes into `x`."""
    if isinstance(x, int | float):
        return numpy.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)
    return OPERATORS["np._nan_to_num"](x, nan, posinf, neginf, out=None if copy or not isinstance(x, NDArray) else x)
