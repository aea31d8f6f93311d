"""Reductions and scans."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import row_of
from ndgrad._core.shapes import normalize_axis
from ndgrad._core.write import alias
from ndgrad._ops.arguments import check_count, normalize_axes
from ndgrad._ops.definition import always
from ndgrad._ops.registry import Arguments, Keywords, Operator, operator
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives import reduce as prim

Axes = int | Shape | None
Reducer = Callable[[NDArray, Shape], NDArray]


@functools.lru_cache(maxsize=256)
def chosen_axes(axis: Axes, ndim: int, exclude: bool = False) -> Shape:
    """No axis at all means every axis, even with `exclude`."""
    if axis is None or axis == ():
        return tuple(range(ndim))
    axes = (normalize_axis(axis, ndim),) if isinstance(axis, int) else tuple(sorted(normalize_axes(axis, ndim)))
    return tuple([each for each in range(ndim) if each not in axes]) if exclude else axes


@functools.lru_cache(maxsize=256)
def public_shape(shape: Shape, axes: Shape, keepdims: bool) -> Shape:
    """The shape of a reduction, which is (1,) when no axis is left."""
    if keepdims:
        return tuple([1 if axis in axes else length for axis, length in enumerate(shape)]) or (1,)
    return tuple([length for axis, length in enumerate(shape) if axis not in axes]) or (1,)


def _shaped(result: NDArray, shape: Shape, axes: Shape, keepdims: bool) -> NDArray:
    return layout.reshape(result, public_shape(shape, axes, keepdims))


def _reduced(reducer: Reducer, data: NDArray, axis: Axes, keepdims: bool, exclude: bool) -> NDArray:
    axes = chosen_axes(axis, data.ndim, exclude)
    return layout.reshape(reducer(data, axes), public_shape(data.shape, axes, keepdims))


def product(x: NDArray, axes: Shape) -> NDArray:
    """One product over all the axes, so that no partial result is rounded to zero or infinity."""
    if x.dtype is numpy.bool_:
        return layout.cast(product(layout.cast(x, numpy.uint8), axes), x.dtype)
    first = axes[0] if axes else 0
    others = [axis for axis in range(first, x.ndim) if axis not in axes]
    gathered = layout.transpose(x, (*range(first), *axes, *others))
    groups = (x.shape[:first], [x.shape[axis] for axis in axes], [x.shape[axis] for axis in others])
    return prim.prod(layout.reshape(gathered, tuple(map(math.prod, groups))), 1)


@operator("sum", "sum_axis", method=True, precision="wide")
def sum(data: NDArray, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> NDArray:
    """The sum over `axis`: by default all axes, and with `exclude` the others."""
    return _reduced(prim.sum, data, axis, keepdims, exclude)


@operator("mean", method=True, precision="wide")
def mean(data: NDArray, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> NDArray:
    """The mean over the axes that `sum` would take."""
    return _reduced(prim.mean, data, axis, keepdims, exclude)


@operator("prod", method=True, on_masks="keeps", precision="wide")
def prod(data: NDArray, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> NDArray:
    """The product over the axes that `sum` would take."""
    return _reduced(product, data, axis, keepdims, exclude)


@operator("max", "max_axis", method=True, on_masks="keeps")
def max(data: NDArray, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> NDArray:
    """The greatest element over the axes that `sum` would take. Ties share the gradient."""
    return _reduced(prim.max, data, axis, keepdims, exclude)


@operator("min", "min_axis", method=True, on_masks="keeps")
def min(data: NDArray, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> NDArray:
    """The least element over the axes that `sum` would take. Ties share the gradient."""
    return _reduced(prim.min, data, axis, keepdims, exclude)


@operator("nansum", method=True, precision="wide")
def nansum(data: NDArray, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> NDArray:
    """`sum`, without NaNs."""
    return _reduced(prim.sum, elementwise.replace_nan(data, 0), axis, keepdims, exclude)


@operator("nanprod", method=True, precision="wide")
def nanprod(data: NDArray, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> NDArray:
    """`prod`, without NaNs."""
    return _reduced(product, elementwise.replace_nan(data, 1), axis, keepdims, exclude)


@operator("norm", method=True, result_dtypes=lambda p, given: [p.out_dtype], precision="wide")
def norm(
    data: NDArray, ord: Literal[1, 2] = 2, axis: Axes = None, out_dtype: DType | None = None, keepdims: bool = False
) -> NDArray:
    """The L2 or L1 norm of the elements along `axis`. Its gradient at the origin is 0."""
    axes = chosen_axes(axis, data.ndim)
    exact = ord == 1 and not layout.is_float(data)
    wide = numpy.int64 if exact else numpy.float64
    x = layout.widened(data) if layout.is_float(data) and out_dtype is not wide else layout.astype(data, wide)
    result = prim.norm(x, axes) if ord == 2 else prim.sum(elementwise.abs(x), axes)
    return _shaped(layout.astype(result, out_dtype or data.dtype), data.shape, axes, keepdims)


@operator("moments", outputs=2, precision="wide")
def moments(data: NDArray, axes: Axes = None, keepdims: bool = False) -> list[NDArray]:
    """The mean and the biased variance over `axes`."""
    chosen = chosen_axes(axes, data.ndim)
    x = layout.widened(data) if layout.is_float(data) else layout.cast(data, numpy.float64)
    mean = prim.mean(x, chosen)
    variance = prim.mean(elementwise.square(x - mean), chosen)
    return [_shaped(layout.astype(each, data.dtype), data.shape, chosen, keepdims) for each in (mean, variance)]


def _highest_position(dtype: DType) -> int:
    row = row_of(dtype)
    return 0 if row.kind == "bool" else 2**row.digits - (row.kind != "float")


def exact_positions(index: NDArray, length: int, dtype: DType) -> NDArray:
    """Positions on an axis as `dtype`, refusing any that it would round or wrap."""
    result = layout.astype(index, dtype)
    if length - 1 > _highest_position(dtype) and index.size:
        changed = elementwise.not_equal(layout.astype(result, numpy.int64), index)
        if prim.max(changed, tuple(range(index.ndim))):
            raise ValueError(f"{dtype.__name__} cannot hold a position on an axis of length {length} exactly")
    return result


def _position(search: Callable[[NDArray, int], NDArray], data: NDArray, axis: int | None, keepdims: bool) -> NDArray:
    axes = chosen_axes(axis, data.ndim)
    x, along = (layout.reshape(data, (data.size,)), 0) if axis is None else (data, axes[0])
    # The dtype of the input, as in MXNet, unless that would round or wrap a position.
    dtypes = (data.dtype, numpy.float32, numpy.float64)
    dtype = next(each for each in dtypes if x.shape[along] - 1 <= _highest_position(each))
    return _shaped(layout.cast(search(x, along), dtype), data.shape, axes, keepdims)


def _may_widen(p: Any, given: list[Any]) -> bool:
    return given[0] not in (numpy.float64, numpy.int64)  # which hold every position that fits in memory


_POSITIONS: dict[str, Any] = dict(
    result_dtypes=lambda p, given: [numpy.float32 if given[0] is numpy.bool_ else None], dtypes_need_shapes=_may_widen
)


@operator("argmax", method=True, precision="wide", **_POSITIONS)
def argmax(data: NDArray, axis: int | None = None, keepdims: bool = False) -> NDArray:
    """The first position of the greatest element along `axis`, or in the flattened array."""
    return _position(prim.argmax, data, axis, keepdims)


@operator("argmin", method=True, precision="wide", **_POSITIONS)
def argmin(data: NDArray, axis: int | None = None, keepdims: bool = False) -> NDArray:
    """The first position of the least element along `axis`, or in the flattened array."""
    return _position(prim.argmin, data, axis, keepdims)


@operator("argmax_channel", method=True, refuses=("axis",), precision="wide", **_POSITIONS)
def argmax_channel(data: NDArray) -> NDArray:
    """`argmax` along axis 1."""
    return argmax(data, 1)


@operator(
    "cumsum",
    stored_as="_np_cumsum",
    result_dtypes=lambda p, given: [p.dtype or (numpy.int64 if given[0] is numpy.bool_ else None)],
    precision="wide",
)
def cumsum(a: NDArray, axis: int | None = None, dtype: DType | None = None) -> NDArray:
    """Running sums along `axis`, or of the flattened array."""
    x = layout.astype(a, dtype or (numpy.int64 if a.dtype is numpy.bool_ else a.dtype))
    if axis is None:
        return prim.cumsum(layout.reshape(x, (x.size,)), 0, False)
    return prim.cumsum(x, normalize_axis(axis, x.ndim), False)


def _whole(reducer: Reducer, x: NDArray) -> NDArray:
    return reducer(layout.reshape(x, (x.size,)), (0,))


@operator("multi_sum_sq", own_dtype="all", result_dtypes=always(numpy.float32))
def multi_sum_sq(*data: NDArray, num_arrays: int | None = None) -> NDArray:
    """The sum of squares of each array, as a float32 vector."""
    check_count("num_arrays", num_arrays, data)
    return layout.concat(*[_whole(prim.sum, elementwise.square(layout.astype(x, numpy.float32))) for x in data], 0)


def _all_finite(arrays: tuple[NDArray, ...], init_output: bool, earlier: Any) -> NDArray:
    flag = layout.full((1,), 1, numpy.float32, arrays[0].context)
    if not init_output:
        if not isinstance(earlier, NDArray) or earlier.shape != (1,):
            raise ValueError("init_output=False needs an out of shape (1,) that holds the result so far")
        flag = layout.astype(alias(earlier), numpy.float32)
    for each in arrays:
        if layout.is_float(each):
            x = layout.reshape(alias(each), (each.size,))
            # x - x is 0 for a finite number, and NaN for any other.
            flag = elementwise.where(layout.astype(elementwise.equal(prim.sum(x - x, (0,)), 0), numpy.float32), flag, 0)
    return flag


class _Cumulative(Operator):
    """An operator that can go on from the result that `out` holds."""

    def _inherit(self, out: Any, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
        return args, kwargs | {"_earlier": out[0] if isinstance(out, list | tuple) and out else out}


@operator("all_finite", kind=_Cumulative, own_dtype="all", result_dtypes=always(numpy.float32))
def all_finite(data: NDArray, init_output: bool = True, *, _earlier: Any = None) -> NDArray:
    """A float32 `[1]` if no element is NaN or infinite, else `[0]`.

    Without `init_output`, finite data leaves `out` as it was, so that one flag can serve many calls.
    """
    return _all_finite((data,), init_output, _earlier)


@operator("multi_all_finite", kind=_Cumulative, own_dtype="all", result_dtypes=always(numpy.float32))
def multi_all_finite(
    *data: NDArray, num_arrays: int | None = None, init_output: bool = True, _earlier: Any = None
) -> NDArray:
    """`all_finite` over several arrays."""
    check_count("num_arrays", num_arrays, data)
    return _all_finite(data, init_output, _earlier)
