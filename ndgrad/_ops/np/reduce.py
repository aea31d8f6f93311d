"""Reductions. Here `sum`, `max`, `min`, `all` and `any` are those of `np`."""

import functools
import math
from collections.abc import Callable

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.shapes import normalize_axis
from ndgrad._ops.arguments import normalize_axes
from ndgrad._ops.nd.reduce import product
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.promotion import BOOL, TOTALS, converted, total_dtype, truth
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.stored import node
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives import reduce as prim

Axes = int | Shape | None
Reducer = Callable[[NDArray, Shape], NDArray]
Search = Callable[[NDArray, int], NDArray]
TOTAL = rules.stated_or(rules.total_of("a"))


@functools.lru_cache(maxsize=512)
def plan(shape: Shape, axis: Axes, keepdims: bool) -> tuple[Shape, Shape]:
    """The axes to reduce, in order, and the shape of the result."""
    if axis is None or (not shape and axis in (0, -1)):
        axes = tuple(range(len(shape)))
    else:
        axes = tuple(sorted(normalize_axes((axis,) if isinstance(axis, int) else axis, len(shape))))
    return axes, tuple([1 if at in axes else n for at, n in enumerate(shape) if keepdims or at not in axes])


def along(a: NDArray, axis: int | None) -> tuple[NDArray, int]:
    """For a function of one axis: `a` and that axis, or for None the flattened array and 0."""
    if axis is None or (not a.ndim and axis in (0, -1)):
        return layout.reshape(a, (a.size,)), 0
    return a, normalize_axis(axis, a.ndim)


def in_total_dtype(a: NDArray, dtype: DType | None) -> NDArray:
    return layout.astype(a, dtype or total_dtype(a.dtype))


def without_nan(a: NDArray, stand_in: float) -> NDArray:
    return elementwise.replace_nan(a, stand_in) if a.dtype in FLOATS else a


def _any_true(a: NDArray, axes: Shape) -> NDArray:
    return truth(prim.sum(layout.cast(a, numpy.int64), axes))


# Sums and products.


@function(
    "sum",
    method=True,
    neutral=0,
    dtypes=TOTAL,
    stored=[node("_np_sum", "a", "axis dtype keepdims initial")],
    precision="wide",
)
def sum(
    a: NDArray,
    axis: Axes = None,
    dtype: DType | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: float | None = None,
) -> NDArray:
    """The sum over `axis`, by default all. Bools and integers give int64."""
    axes, shape = plan(a.shape, axis, keepdims)
    if dtype is not None or a.dtype in TOTALS:
        a = in_total_dtype(a, dtype)
    result = layout.reshape(_any_true(a, axes) if a.dtype is BOOL else prim.sum(a, axes), shape)
    return result if initial is None else elementwise.add(result, converted(initial, result.dtype))


@function(
    "prod",
    "product",
    method=True,
    neutral=1,
    dtypes=TOTAL,
    stored=[node("_np_prod _np_product", "a", "axis dtype keepdims initial")],
    precision="wide",
)
def prod(
    a: NDArray,
    axis: Axes = None,
    dtype: DType | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: float | None = None,
) -> NDArray:
    """The product over `axis`, by default all. Bools and integers give int64."""
    axes, shape = plan(a.shape, axis, keepdims)
    if dtype is not None or a.dtype in TOTALS:
        a = in_total_dtype(a, dtype)
    result = layout.reshape(product(a, axes), shape)
    return result if initial is None else elementwise.multiply(result, converted(initial, result.dtype))


@function("nansum", neutral=0, dtypes=TOTAL, precision="wide")
def nansum(
    a: NDArray,
    axis: Axes = None,
    dtype: DType | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: float | None = None,
) -> NDArray:
    """`sum`, with NaN taken for 0."""
    return sum(without_nan(a, 0), axis, dtype, None, keepdims, initial)


@function("nanprod", neutral=1, dtypes=TOTAL, precision="wide")
def nanprod(
    a: NDArray,
    axis: Axes = None,
    dtype: DType | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: float | None = None,
) -> NDArray:
    """`prod`, with NaN taken for 1."""
    return prod(without_nan(a, 1), axis, dtype, None, keepdims, initial)


# Extremes, and their positions.


def _extreme_beside(
    initial: float, reducer: Reducer, join: Callable[..., NDArray], a: NDArray, axes: Shape, shape: Shape
) -> NDArray:
    if not a.size:
        return layout.full(shape, converted(initial, a.dtype), a.dtype, a.context)
    return join(layout.reshape(reducer(a, axes), shape), converted(initial, a.dtype))


def _position_ignoring_nan(search: Search, worst: float, a: NDArray, axis: int | None, keepdims: bool) -> NDArray:
    axes, shape = plan(a.shape, axis, keepdims)
    missing = prim.all_nan(a, axes)
    if missing.size and prim.max(missing, tuple(range(a.ndim))):
        raise ValueError("a slice holds nothing but NaN")
    return layout.reshape(search(*along(without_nan(a, worst), axis)), shape)


@function(
    "max", "amax", method=True, dtypes=rules.like("a"), stored=[node("_np_max _np_amax", "a", "axis keepdims initial")]
)
def max(
    a: NDArray, axis: Axes = None, out: None = None, keepdims: bool = False, initial: float | None = None
) -> NDArray:
    """The greatest element over `axis`, by default all. Ties share the gradient."""
    axes, shape = plan(a.shape, axis, keepdims)
    if initial is None:
        return layout.reshape(prim.max(a, axes), shape)
    return _extreme_beside(initial, prim.max, elementwise.maximum, a, axes, shape)


@function(
    "min", "amin", method=True, dtypes=rules.like("a"), stored=[node("_np_min _np_amin", "a", "axis keepdims initial")]
)
def min(
    a: NDArray, axis: Axes = None, out: None = None, keepdims: bool = False, initial: float | None = None
) -> NDArray:
    """The least element over `axis`, by default all. Ties share the gradient."""
    axes, shape = plan(a.shape, axis, keepdims)
    if initial is None:
        return layout.reshape(prim.min(a, axes), shape)
    return _extreme_beside(initial, prim.min, elementwise.minimum, a, axes, shape)


@function("nanmax", dtypes=rules.like("a"))
def nanmax(a: NDArray, axis: Axes = None, out: None = None, keepdims: bool = False) -> NDArray:
    """`max`, ignoring NaN."""
    axes, shape = plan(a.shape, axis, keepdims)
    return layout.reshape((prim.nanmax if a.dtype in FLOATS else prim.max)(a, axes), shape)


@function("nanmin", dtypes=rules.like("a"))
def nanmin(a: NDArray, axis: Axes = None, out: None = None, keepdims: bool = False) -> NDArray:
    """`min`, ignoring NaN."""
    axes, shape = plan(a.shape, axis, keepdims)
    return layout.reshape((prim.nanmin if a.dtype in FLOATS else prim.min)(a, axes), shape)


@function("argmax", method=True, dtypes=rules.INT64, stored=[node("_npi_argmax", "a", "axis keepdims")])
def argmax(a: NDArray, axis: int | None = None, out: None = None, keepdims: bool = False) -> NDArray:
    """The first position of the greatest element along `axis`, or in the flattened array."""
    return layout.reshape(prim.argmax(*along(a, axis)), plan(a.shape, axis, keepdims)[1])


@function("argmin", method=True, dtypes=rules.INT64, stored=[node("_npi_argmin", "a", "axis keepdims")])
def argmin(a: NDArray, axis: int | None = None, out: None = None, keepdims: bool = False) -> NDArray:
    """The first position of the least element along `axis`, or in the flattened array."""
    return layout.reshape(prim.argmin(*along(a, axis)), plan(a.shape, axis, keepdims)[1])


@function("nanargmax", dtypes=rules.INT64)
def nanargmax(a: NDArray, axis: int | None = None, out: None = None, keepdims: bool = False) -> NDArray:
    """`argmax`, ignoring NaN."""
    return _position_ignoring_nan(prim.argmax, -math.inf, a, axis, keepdims)


@function("nanargmin", dtypes=rules.INT64)
def nanargmin(a: NDArray, axis: int | None = None, out: None = None, keepdims: bool = False) -> NDArray:
    """`argmin`, ignoring NaN."""
    return _position_ignoring_nan(prim.argmin, math.inf, a, axis, keepdims)


@function("ptp", method=True, dtypes=rules.like("a"))
def ptp(a: NDArray, axis: Axes = None, out: None = None, keepdims: bool = False) -> NDArray:
    """The greatest element less the least."""
    if a.dtype is BOOL:
        raise TypeError("bools have no difference; use astype")
    axes, shape = plan(a.shape, axis, keepdims)
    return layout.reshape(prim.max(a, axes) - prim.min(a, axes), shape)


# Truth values.


@function("all", "alltrue", method=True, neutral=1, dtypes=rules.BOOL, stored=[node("_np_all", "a", "axis keepdims")])
def all(a: NDArray, axis: Axes = None, out: None = None, keepdims: bool = False) -> NDArray:
    """Whether every element over `axis` is not zero."""
    axes, shape = plan(a.shape, axis, keepdims)
    return layout.reshape(prim.min(truth(a), axes), shape) if a.size else layout.full(shape, True, BOOL, a.context)


@function(
    "any",
    "sometrue",
    method=True,
    neutral=0,
    dtypes=rules.BOOL,
    stored=[node("_np_any _np_sometrue", "a", "axis keepdims")],
)
def any(a: NDArray, axis: Axes = None, out: None = None, keepdims: bool = False) -> NDArray:
    """Whether some element over `axis` is not zero."""
    axes, shape = plan(a.shape, axis, keepdims)
    return layout.reshape(prim.max(truth(a), axes), shape) if a.size else layout.full(shape, False, BOOL, a.context)


all_, any_ = all, any  # for modules that also need Python's


@function("count_nonzero", dtypes=rules.INT64)
def count_nonzero(a: NDArray, axis: Axes = None, *, keepdims: bool = False) -> NDArray:
    """How many elements over `axis` are not zero."""
    axes, shape = plan(a.shape, axis, keepdims)
    return layout.reshape(prim.sum(layout.cast(truth(a), numpy.int64), axes), shape)
