"""Reductions and scans."""

import functools
import math
from collections.abc import Callable

import numpy

from ndgrad._base.errors import ZeroDivisor
from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.shapes import normalize_axis, with_length
from ndgrad._ops.arguments import normalize_axes
from ndgrad._ops.nd.reduce import product
from ndgrad._ops.np.promotion import BOOL, converted, float_dtype, precise, promote, truth
from ndgrad._ops.np.registry import function
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives import reduce as prim

Axes = int | Shape | None
# As in NumPy. MXNet keeps these dtypes, in which totals wrap.
_TOTALS: dict[DType, DType] = dict.fromkeys([BOOL, numpy.int8, numpy.uint8, numpy.int32], numpy.int64)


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


def _total_type(a: NDArray, dtype: DType | None) -> NDArray:
    dtype = dtype or _TOTALS.get(a.dtype)
    return a if dtype is None else layout.astype(a, dtype)


def without_nan(a: NDArray, stand_in: float) -> NDArray:
    return elementwise.where(elementwise.equal(a, a), a, stand_in) if a.dtype in FLOATS else a


def _total(a: NDArray, axes: Shape) -> NDArray:
    return truth(prim.sum(layout.cast(a, numpy.int64), axes)) if a.dtype is BOOL else prim.sum(a, axes)


def _accumulation(names: str, reducer: Callable[..., NDArray], join: Callable[..., NDArray], unit: int) -> None:
    def reduction(
        a: NDArray,
        axis: Axes = None,
        dtype: DType | None = None,
        out: None = None,
        keepdims: bool = False,
        initial: float | None = None,
    ) -> NDArray:
        axes, shape = plan(a.shape, axis, keepdims)
        if dtype is not None or a.dtype in _TOTALS:
            a = _total_type(a, dtype)
        result = layout.reshape((_total if a.dtype is BOOL and not unit else reducer)(a, axes), shape)
        return result if initial is None else join(result, converted(initial, result.dtype))

    def ignoring_nan(
        a: NDArray,
        axis: Axes = None,
        dtype: DType | None = None,
        out: None = None,
        keepdims: bool = False,
        initial: float | None = None,
    ) -> NDArray:
        return reduction(without_nan(a, unit), axis, dtype, None, keepdims, initial)

    name = names.split()[0]
    reduction.__doc__ = f"The {names.split()[-1]} over `axis`, by default all. Bools and integers give int64."
    ignoring_nan.__doc__ = f"`{name}`, with NaN taken for {unit}."
    function(*names.split(), method=True)(reduction)
    function(f"nan{name}")(ignoring_nan)


_accumulation("sum", prim.sum, elementwise.add, 0)
_accumulation("prod product", product, elementwise.multiply, 1)


def _all_nan(a: NDArray, axes: Shape) -> NDArray:
    return prim.min(elementwise.not_equal(a, a), axes)


def _nan_extreme_vjp(g: NDArray, a: NDArray, out: NDArray, axes: Shape) -> NDArray:
    # The rule of the plain extreme would give the stand-ins for NaN a share where the result is infinite.
    winners = elementwise.equal(a, out)
    count = elementwise.nonzero(prim.sum(layout.widened(winners), axes))
    return elementwise.where(winners, layout.astype(layout.widened(g) / count, a.dtype), 0)


def _extreme(name: str, join: Callable[..., NDArray], worst: float, meaning: str) -> None:
    reducer, search = getattr(prim, name), getattr(prim, f"arg{name}")
    nan_reducer = Primitive(
        f"nan{name}",
        forward=lambda a, axes: elementwise.where(_all_nan(a, axes), math.nan, reducer(without_nan(a, worst), axes)),
        params=("axes",),
        vjp=dict(a=_nan_extreme_vjp),
        uses=dict(a=lambda used, a, out: elementwise.where(elementwise.equal(a, out), used, 0)),
    )

    def extreme(
        a: NDArray, axis: Axes = None, out: None = None, keepdims: bool = False, initial: float | None = None
    ) -> NDArray:
        axes, shape = plan(a.shape, axis, keepdims)
        if initial is None:
            return layout.reshape(reducer(a, axes), shape)
        if not a.size:
            return layout.full(shape, converted(initial, a.dtype), a.dtype, a.context)
        return join(layout.reshape(reducer(a, axes), shape), converted(initial, a.dtype))

    def ignoring_nan(a: NDArray, axis: Axes = None, out: None = None, keepdims: bool = False) -> NDArray:
        axes, shape = plan(a.shape, axis, keepdims)
        if a.dtype not in FLOATS:
            return layout.reshape(reducer(a, axes), shape)
        return layout.reshape(nan_reducer(a, axes), shape)

    def position(a: NDArray, axis: int | None = None, out: None = None, keepdims: bool = False) -> NDArray:
        return layout.reshape(search(*along(a, axis)), plan(a.shape, axis, keepdims)[1])

    def position_ignoring_nan(a: NDArray, axis: int | None = None, out: None = None, keepdims: bool = False) -> NDArray:
        missing = _all_nan(a, plan(a.shape, axis, keepdims)[0])
        if missing.size and prim.max(missing, tuple(range(a.ndim))):
            raise ValueError("a slice holds nothing but NaN")
        return position(without_nan(a, worst), axis, None, keepdims)

    extreme.__doc__ = f"The {meaning} element over `axis`, by default all. Ties share the gradient."
    position.__doc__ = f"The first position of the {meaning} element along `axis`, or in the flattened array."
    ignoring_nan.__doc__, position_ignoring_nan.__doc__ = (f"`{arg}{name}`, ignoring NaN." for arg in ("", "arg"))
    function(name, f"a{name}", method=True)(extreme)
    function(f"nan{name}")(ignoring_nan)
    function(f"arg{name}", method=True)(position)
    function(f"nanarg{name}")(position_ignoring_nan)


_extreme("max", elementwise.maximum, -math.inf, "greatest")
_extreme("min", elementwise.minimum, math.inf, "least")


@function("ptp", method=True)
def ptp(a: NDArray, axis: Axes = None, out: None = None, keepdims: bool = False) -> NDArray:
    """The greatest element less the least."""
    if a.dtype is BOOL:
        raise TypeError("bools have no difference; use astype")
    axes, shape = plan(a.shape, axis, keepdims)
    return layout.reshape(prim.max(a, axes) - prim.min(a, axes), shape)


def _quantifier(reducer: Callable[..., NDArray], empty: bool, meaning: str) -> Callable[..., NDArray]:
    def quantifier(a: NDArray, axis: Axes = None, out: None = None, keepdims: bool = False) -> NDArray:
        axes, shape = plan(a.shape, axis, keepdims)
        return layout.reshape(reducer(truth(a), axes), shape) if a.size else layout.full(shape, empty, BOOL, a.context)

    quantifier.__doc__ = f"Whether {meaning} element over `axis` is not zero."
    return quantifier


all_ = function("all", "alltrue", method=True)(_quantifier(prim.min, True, "every"))
any_ = function("any", "sometrue", method=True)(_quantifier(prim.max, False, "some"))


@function("count_nonzero")
def count_nonzero(a: NDArray, axis: Axes = None, *, keepdims: bool = False) -> NDArray:
    """How many elements over `axis` are not zero."""
    axes, shape = plan(a.shape, axis, keepdims)
    return layout.reshape(prim.sum(layout.cast(truth(a), numpy.int64), axes), shape)


# Means and spreads.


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


def _statistics(prefix: str) -> None:
    skip_nan = bool(prefix)

    def mean(
        a: NDArray, axis: Axes = None, dtype: DType | None = None, out: None = None, keepdims: bool = False
    ) -> NDArray:
        axes, shape = plan(a.shape, axis, keepdims)
        if dtype is None and a.dtype is numpy.float32 and a.size and not skip_nan:
            total = prim.sum(a, axes)
            return layout.reshape(total / (a.size // total.size), shape)
        result = _mean(_working(a, dtype), axes, skip_nan)
        return layout.reshape(layout.astype(result, dtype or float_dtype(a.dtype)), shape)

    def spread(root: bool) -> Callable[..., NDArray]:
        def body(
            a: NDArray,
            axis: Axes = None,
            dtype: DType | None = None,
            out: None = None,
            ddof: float = 0,
            keepdims: bool = False,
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
            return layout.reshape(layout.astype(result, dtype or float_dtype(a.dtype)), shape)

        return body

    for name, body, meaning in [
        ("mean", mean, "The mean over `axis`, by default all"),
        ("var", spread(False), "The sum of squared deviations over `axis`, divided by their number less `ddof`"),
        ("std", spread(True), "The root of the variance, with gradient 0 where all elements are equal"),
    ]:
        body.__doc__ = f"`{name}`, ignoring NaN." if skip_nan else f"{meaning}. Integers give float32."
        function(prefix + name, method=not skip_nan)(body)


_statistics("")
_statistics("nan")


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


@function("average")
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


# Scans.


def _running_product(x: NDArray, axis: int) -> NDArray:
    """From the running products of neighbouring pairs. It only multiplies, so a zero has the right gradient."""
    length = x.shape[axis]
    if length < 2:
        return x
    half = length // 2
    odd = _running_product(layout.narrow(x, axis, 0, half, 2) * layout.narrow(x, axis, 1, half, 2), axis)
    even = layout.narrow(odd, axis, 0, (length - 1) // 2) * layout.narrow(x, axis, 2, (length - 1) // 2, 2)
    origin, steps = (0,) * x.ndim, with_length((1,) * x.ndim, axis, 2)
    x = layout.set_window(x, odd, with_length(origin, axis, 1), steps)
    return layout.set_window(x, even, with_length(origin, axis, 2), steps) if length > 2 else x


@function("cumsum", method=True)
def cumsum(a: NDArray, axis: int | None = None, dtype: DType | None = None) -> NDArray:
    """Running sums along `axis`, or of the flattened array."""
    x, axis = along(_total_type(a, dtype), axis)
    if x.dtype is BOOL:
        return truth(prim.cumsum(layout.cast(x, numpy.int64), axis, False))
    return prim.cumsum(x, axis, False)


@function("cumprod", method=True)
def cumprod(a: NDArray, axis: int | None = None, dtype: DType | None = None) -> NDArray:
    """Running products along `axis`, or of the flattened array."""
    x, axis = along(_total_type(a, dtype), axis)
    # float64 has the range for partial products that float32 lacks.
    return layout.astype(_running_product(layout.astype(x, numpy.float64) if x.dtype in FLOATS else x, axis), x.dtype)


@function("nancumsum")
def nancumsum(a: NDArray, axis: int | None = None, dtype: DType | None = None) -> NDArray:
    """`cumsum`, with NaN taken for 0."""
    return cumsum(without_nan(a, 0), axis, dtype)


@function("nancumprod")
def nancumprod(a: NDArray, axis: int | None = None, dtype: DType | None = None) -> NDArray:
    """`cumprod`, with NaN taken for 1."""
    return cumprod(without_nan(a, 1), axis, dtype)
