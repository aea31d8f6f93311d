"""Reductions, which keep each reduced axis with length 1, and running sums."""

import math

import numpy

import ndgrad._cpu.product
import ndgrad._cpu.reduce  # noqa: F401
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.dtypes import FLOATS, NARROW_FLOATS, compute_dtype
from ndgrad._core.shapes import same_shape, with_length
from ndgrad._primitives import elementwise, layout


def _reduced(x: NDArray, axes: Shape) -> Shape:
    shape = list(x.shape)
    for axis in axes:
        shape[axis] = 1
    return tuple(shape)


def _reduced_one(x: NDArray, axis: int) -> Shape:
    return with_length(x.shape, axis, 1)


def _extreme_shape(x: NDArray, axes: Shape) -> Shape:
    if x.size == 0 and any(x.shape[axis] == 0 for axis in axes):
        raise ValueError("an axis of length 0 has no extreme")
    return _reduced(x, axes)


def _extreme_vjp(g: NDArray, x: NDArray, out: NDArray, axes: Shape) -> NDArray:
    # Ties share the gradient equally. A NaN result equals nothing, and passes NaN to all, unless it is unused.
    winners = elementwise.equal(x, out)
    count = sum(layout.widened(winners), axes)
    share = layout.widened(g) / elementwise.nonzero(count)
    share = layout.astype(elementwise.multiply_no_nan(share, elementwise.where(count, 1, math.nan)), x.dtype)
    return elementwise.where(winners, share, elementwise.where(elementwise.equal(out, out), 0, share))


def _nan_extreme_vjp(g: NDArray, x: NDArray, out: NDArray, axes: Shape) -> NDArray:
    winners = elementwise.equal(x, out)
    count = elementwise.nonzero(sum(layout.widened(winners), axes))
    return elementwise.where(winners, layout.astype(layout.widened(g) / count, x.dtype), 0)


def all_nan(x: NDArray, axes: Shape) -> NDArray:
    return min(elementwise.not_equal(x, x), axes)


def _ignoring_nan(name: str, extreme: Primitive, worst: float) -> Primitive:
    """It keeps its own rule where the composition runs, whose stand-ins for NaN would share in an infinite result."""

    def composed(x: NDArray, axes: Shape) -> NDArray:
        return elementwise.where(all_nan(x, axes), math.nan, extreme(elementwise.replace_nan(x, worst), axes))

    kernel = Primitive(name, shape=_extreme_shape, params=("axes",), vjp=dict(x=None), composition=composed)
    return Primitive(f"tied_{name}", forward=kernel, params=("axes",), vjp=dict(x=_nan_extreme_vjp), uses=_WINNERS)


def _norm_vjp(g: NDArray, x: NDArray, out: NDArray, axes: Shape) -> NDArray:
    if x.dtype in NARROW_FLOATS:  # neither the slopes nor the norm may fit it
        wide = layout.widened(x)
        return layout.astype(_norm_vjp(layout.widened(g), wide, norm(wide, axes), axes), x.dtype)
    # Dividing by a norm that overflowed would give zeros.
    length = elementwise.where(elementwise.is_finite(out), elementwise.nonzero(out), math.nan)
    return elementwise.multiply_no_nan(g, x / length)


def _prod_vjp(g: NDArray, x: NDArray, axis: int) -> NDArray:
    # The product of the other factors; out / x would be NaN at a zero.
    return prod_grad(g, x, axis) if layout.is_float(x) else g * _others_by_halves(x, axis)


def _others_by_halves(x: NDArray, axis: int) -> NDArray:
    length = x.shape[axis]
    one = layout.full(with_length(x.shape, axis, 1 if length else 0), 1, x.dtype, x.context)
    if length <= 1:
        return one
    half = (length + 1) // 2
    padded = layout.concat(x, one, axis)
    left, right = layout.narrow(padded, axis, 0, half), layout.narrow(padded, axis, half, half)
    outside = _others_by_halves(left * right, axis)
    return layout.narrow(layout.concat(outside * right, outside * left, axis), axis, 0, length)


def _prod_grad_composed(head: NDArray, x: NDArray, axis: int) -> NDArray:
    # float64 has the range for partial products that float32 lacks.
    others = _others_by_halves(layout.astype(x, numpy.float64), axis)
    return layout.astype(elementwise.multiply_no_nan(layout.astype(head, numpy.float64), others), x.dtype)


def whole_lines(used: NDArray, axis: int) -> NDArray:
    """The `uses` rule of a primitive that mixes the elements along one axis."""
    return layout.broadcast_to(sum(used, (axis,)), used.shape)


def _broadcast(g: NDArray, input_shape: Shape) -> NDArray:
    return layout.broadcast_to(g, input_shape)


_WHOLE = dict(x=_broadcast)  # a result that is used uses all that it reduces
_WINNERS = dict(x=lambda used, x, out: elementwise.where(elementwise.equal(x, out), used, 0))
sum = Primitive(
    "sum",
    shape=_reduced,
    params=("axes",),
    vjp=dict(x=_broadcast),
    linear=True,
)
max = Primitive("max", shape=_extreme_shape, params=("axes",), vjp=dict(x=_extreme_vjp), uses=_WINNERS, smooth=True)
min = Primitive("min", shape=_extreme_shape, params=("axes",), vjp=dict(x=_extreme_vjp), uses=_WINNERS, smooth=True)
nanmax, nanmin = _ignoring_nan("nanmax", max, -math.inf), _ignoring_nan("nanmin", min, math.inf)
# The Euclidean norm. Its gradient at the origin is 0.
norm = Primitive("norm", shape=_reduced, params=("axes",), vjp=dict(x=_norm_vjp), uses=_WHOLE)
prod = Primitive("prod", shape=_reduced_one, params=("axis",), vjp=dict(x=_prod_vjp), uses=_WHOLE)
prod_grad = Primitive(
    "prod_grad",
    shape=lambda _, x, axis: x.shape,
    inputs=("head", "x"),
    params=("axis",),
    composition=_prod_grad_composed,
)
argmax, argmin = (
    Primitive(
        name, shape=lambda x, axis: _extreme_shape(x, (axis,)), params=("axis",), dtype=numpy.int64, vjp=dict(x=None)
    )
    for name in ("argmax", "argmin")
)
cumsum = Primitive(
    "cumsum",
    shape=same_shape,
    params=("axis", "reverse"),
    vjp=dict(x=lambda g, axis, reverse: cumsum(g, axis, not reverse)),
    linear=True,
)


def mean(x: NDArray, axes: Shape) -> NDArray:
    """The mean, in the dtype of `x`; the sum and the count are held in a type that fits them."""
    dtype = x._type
    wide = compute_dtype(dtype) if dtype in FLOATS else numpy.int64
    total = sum(x if wide is dtype else layout.cast(x, wide), axes)
    result = total / (x.size // (total.size or 1))
    return result if wide is dtype else layout.cast(result, dtype)
