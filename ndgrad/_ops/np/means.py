"""Means and spreads."""

import math
from typing import Any

import numpy

from ndgrad._base.errors import ZeroDivisor
from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._ops.arguments import normalize_axes
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.promotion import float_dtype, precise, promote
from ndgrad._ops.np.reduce import Axes, any_, plan, without_nan
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.stored import INPUT, StoredForm, Values, node
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives import reduce as prim

_MEAN = rules.stated_or(rules.float_of("a"))


def _working(a: NDArray, dtype: DType | None) -> NDArray:
    return layout.astype(a, dtype) if dtype is numpy.float64 else precise(a)


def _count(a: NDArray, axes: Shape, skip_nan: bool) -> NDArray | int:
    if skip_nan:
        return layout.astype(prim.sum(layout.cast(elementwise.is_equal(a, a), numpy.int64), axes), a.dtype)
    return math.prod([a.shape[axis] for axis in axes])


def _mean(x: NDArray, axes: Shape, skip_nan: bool) -> NDArray:
    return prim.sum(without_nan(x, 0) if skip_nan else x, axes) / _count(x, axes, skip_nan)


def _deviations(x: NDArray, axes: Shape, skip_nan: bool) -> NDArray:
    if not skip_nan:
        return x - _mean(x, axes, False)
    count = _count(x, axes, True)
    mean = prim.sum(without_nan(x, 0), axes) / elementwise.maximum(count, 1)
    return elementwise.where(elementwise.equal(x, x), without_nan(x, 0) - mean, 0)


def _rounded(result: NDArray, a: NDArray, dtype: DType | None, shape: Shape) -> NDArray:
    return layout.reshape(layout.astype(result, dtype or float_dtype(a.dtype)), shape)


def _spread(
    a: NDArray, axis: Axes, dtype: DType | None, ddof: float, keepdims: bool, *, root: bool, skip_nan: bool
) -> NDArray:
    axes, shape = plan(a.shape, axis, keepdims)
    x = _working(a, dtype)
    count, deviations = _count(x, axes, skip_nan) - ddof, _deviations(x, axes, skip_nan)
    total = prim.norm(deviations, axes) if root else prim.sum(elementwise.square(deviations), axes)
    if isinstance(count, NDArray):  # NaN is chosen, since dividing by it would reach the gradient
        enough = elementwise.greater(count, 0)
        count = elementwise.where(enough, count, 1)
        result = elementwise.where(enough, total / (elementwise.sqrt(count) if root else count), math.nan)
    else:
        result = total / max(count, 0) ** (0.5 if root else 1)
    return _rounded(result, a, dtype, shape)


@function("mean", method=True, dtypes=_MEAN, stored=[node("_npi_mean", "a", "axis dtype keepdims")], precision="wide")
def mean(
    a: NDArray, axis: Axes = None, dtype: DType | None = None, out: None = None, keepdims: bool = False
) -> NDArray:
    """The mean over `axis`, by default all. Integers give float32."""
    axes, shape = plan(a.shape, axis, keepdims)
    if dtype is None and a.dtype is numpy.float32 and a.size:
        total = prim.sum(a, axes)
        return layout.reshape(total / (a.size // total.size), shape)
    return _rounded(_mean(_working(a, dtype), axes, False), a, dtype, shape)


@function(
    "var",
    method=True,
    dtypes=_MEAN,
    outputs=["var"],
    stored=[node("_npi_var", "a", "axis dtype ddof keepdims")],
    precision="wide",
)
def var(
    a: NDArray, axis: Axes = None, dtype: DType | None = None, out: None = None, ddof: float = 0, keepdims: bool = False
) -> NDArray:
    """The sum of squared deviations over `axis`, divided by their number less `ddof`. Integers give float32."""
    return _spread(a, axis, dtype, ddof, keepdims, root=False, skip_nan=False)


@function(
    "std",
    method=True,
    dtypes=_MEAN,
    outputs=["std"],
    stored=[node("_npi_std", "a", "axis dtype ddof keepdims")],
    precision="wide",
)
def std(
    a: NDArray, axis: Axes = None, dtype: DType | None = None, out: None = None, ddof: float = 0, keepdims: bool = False
) -> NDArray:
    """The root of the variance, with gradient 0 where all elements are equal. Integers give float32."""
    return _spread(a, axis, dtype, ddof, keepdims, root=True, skip_nan=False)


@function("nanmean", dtypes=_MEAN, precision="wide")
def nanmean(
    a: NDArray, axis: Axes = None, dtype: DType | None = None, out: None = None, keepdims: bool = False
) -> NDArray:
    """`mean`, ignoring NaN."""
    axes, shape = plan(a.shape, axis, keepdims)
    return _rounded(_mean(_working(a, dtype), axes, True), a, dtype, shape)


@function("nanvar", dtypes=_MEAN, precision="wide")
def nanvar(
    a: NDArray, axis: Axes = None, dtype: DType | None = None, out: None = None, ddof: float = 0, keepdims: bool = False
) -> NDArray:
    """`var`, ignoring NaN."""
    return _spread(a, axis, dtype, ddof, keepdims, root=False, skip_nan=True)


@function("nanstd", dtypes=_MEAN, precision="wide")
def nanstd(
    a: NDArray, axis: Axes = None, dtype: DType | None = None, out: None = None, ddof: float = 0, keepdims: bool = False
) -> NDArray:
    """`std`, ignoring NaN."""
    return _spread(a, axis, dtype, ddof, keepdims, root=True, skip_nan=True)


def _spread_weights(weights: NDArray, shape: Shape, axis: Axes) -> NDArray:
    if weights.shape == shape:
        return weights
    if axis is None:
        raise TypeError(f"weights of shape {weights.shape} need an axis, unless they have the shape {shape}")
    axes = normalize_axes((axis,) if isinstance(axis, int) else axis, len(shape))
    if weights.shape != tuple([shape[each] for each in axes]):
        raise ValueError(f"weights of shape {weights.shape} do not fit axis {axis} of shape {shape}")
    ordered = layout.transpose(weights, tuple(map(axes.index, sorted(axes))))
    return layout.reshape(ordered, tuple([n if at in axes else 1 for at, n in enumerate(shape)]))


def _write_average(p: Any) -> Values:
    return dict(axis=p.axis, returned=p.returned, weighted=p.weights is INPUT)


def _read_average(axis: Any = None, returned: bool = False, weighted: bool = True) -> Values:
    return dict(a=INPUT, weights=INPUT if weighted else None, axis=axis, returned=returned)


@function(
    "average",
    dtypes=rules.float_of("a weights"),
    outputs=lambda p: 2 if p.returned else ["output0"],
    outputs_in_mxnet=2,
    stored=[StoredForm("_npi_average", _write_average, _read_average)],
    precision="wide",
)
def average(
    a: NDArray, axis: Axes = None, weights: NDArray | None = None, returned: bool = False, *, keepdims: bool = False
) -> NDArray | tuple[NDArray, NDArray]:
    """The weighted mean over `axis`, and if `returned` also the sum of the weights."""
    axes, shape = plan(a.shape, axis, keepdims)
    dtype = float_dtype(a.dtype if weights is None else promote(a.dtype, weights.dtype))
    x = _working(a, dtype)
    if weights is None:
        result = _mean(x, axes, False)
        total = layout.full((), math.prod([a.shape[each] for each in axes]), x.dtype, x.context)
    else:
        weights = _spread_weights(layout.astype(weights, x.dtype), a.shape, axis)
        total = prim.sum(weights, axes)
        if any_(elementwise.is_equal(total, 0)):
            raise ZeroDivisor("the weights sum to zero")
        result = prim.sum(x * weights, axes) / total
    pair = [
        layout.reshape(layout.astype(layout.broadcast_to(each, result.shape), dtype), shape) for each in (result, total)
    ]
    return (pair[0], pair[1]) if returned else pair[0]
