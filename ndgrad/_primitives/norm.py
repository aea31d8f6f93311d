"""Normalisation: `(x - mean) / sqrt(variance + eps) * gamma + beta`, with vectors for `gamma` and `beta`.

Every vector has the dtype that `x` is computed in.
"""

import math
from typing import Any, NamedTuple

import ndgrad._cpu.norm  # noqa: F401
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.dtypes import compute_dtype
from ndgrad._core.shapes import same_shape, with_length
from ndgrad._core.sums import unbroadcast
from ndgrad._primitives import elementwise, layout, reduce
from ndgrad._primitives.elementwise import multiply_no_nan
from ndgrad._primitives.layout import astype, widened

Triple = tuple[NDArray, NDArray, NDArray]
_GRADIENT_DTYPES: list[Any] = [None, *[lambda head, *_: compute_dtype(head)] * 2]


def _vectors(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, compute_dtype)


class Moments(NamedTuple):
    mean: NDArray
    rest: NDArray  # what rounding took from the mean
    variance: NDArray  # the biased one
    deviation: NDArray  # sqrt(variance + eps), also where the variance overflows or underflows


def moments(x: NDArray, axes: Shape, eps: float) -> Moments:
    mean = reduce.mean(x, axes)
    rest = reduce.mean(x - mean, axes)
    distance, floor = x - mean - rest, math.sqrt(eps)
    # Any constant would do for the unit, and this one keeps the squares in range.
    unit = elementwise.nonzero(elementwise.hypot(reduce.norm(layout.stop_gradient(distance), axes), floor))
    variance = reduce.mean(elementwise.square(distance / unit), axes)
    deviation = elementwise.sqrt(variance + elementwise.square(floor / unit))
    return Moments(mean, rest, variance * unit * unit, deviation * unit)


def _deviation_from(spread: NDArray, eps: float, own: bool) -> NDArray:
    """As in _formulas/layers.hpp: an infinite variance gives NaN."""
    return spread if own else elementwise.sqrt(elementwise.multiply_add(spread, 0, spread + eps))


def _gradients(head: NDArray, distance: NDArray, gamma: NDArray, deviation: NDArray, axes: Shape) -> Triple:
    """Those of `x`, `gamma` and `beta`. The statistics were taken over `axes`, or are constants if there are none."""
    dtype, head = head.dtype, widened(head)
    unit, g = distance / deviation, multiply_no_nan(head, gamma)
    if axes:
        g = g - reduce.mean(g, axes) - multiply_no_nan(reduce.mean(multiply_no_nan(g, unit), axes), unit)
    of_gamma, of_beta = (_flat(unbroadcast(each, gamma.shape)) for each in (multiply_no_nan(head, unit), head))
    return astype(multiply_no_nan(g, 1 / deviation), dtype), of_gamma, of_beta


def _own_gradients(head: NDArray, x: NDArray, gamma: NDArray, eps: float, axes: Shape) -> Triple:
    x = widened(x)
    mean, rest, _, deviation = moments(x, axes, eps)
    return _gradients(head, x - mean - rest, gamma, deviation, axes)


def _flat(x: NDArray) -> NDArray:
    return layout.reshape(x, (x.size,))


def _gradient_shapes(_head: NDArray, x: NDArray, gamma: NDArray, *_: object) -> list[Shape]:
    return [x.shape, gamma.shape, gamma.shape]


def _layer_grad_composed(head: NDArray, x: NDArray, gamma: NDArray, axis: int, eps: float) -> Triple:
    gamma = layout.reshape(gamma, with_length((1,) * x.ndim, axis, gamma.size))
    return _own_gradients(head, x, gamma, eps, (axis,))


# Backward finds the statistics again while each line is in the cache.
layer_norm = Primitive(
    "layer_norm",
    shape=same_shape,
    inputs=("x", "gamma", "beta"),
    dtypes=_vectors("gamma", "beta"),
    params=("axis", "eps"),
    vjp=lambda g, x, gamma, axis, eps: layer_norm_grad(g, x, gamma, axis, eps),
    uses=dict(x=reduce.whole_lines),
)
layer_norm_grad = Primitive(
    "layer_norm_grad",
    shape=_gradient_shapes,
    inputs=("head", "x", "gamma"),
    dtypes=_vectors("gamma"),
    dtype=_GRADIENT_DTYPES,
    params=("axis", "eps"),
    outputs=("x_grad", "gamma_grad", "beta_grad"),
    composition=_layer_grad_composed,
)

# The primitives below take `x` as (outer, channels, inner), and a vector for everything else.
channel_moments = Primitive(
    "channel_moments",
    shape=lambda x, eps: [x.shape[1:2]] * len(Moments._fields),
    inputs=("x",),
    params=("eps",),
    outputs=Moments._fields,
    dtype=compute_dtype,
    composition=lambda x, eps: tuple(map(_flat, moments(widened(x), (0, 2), eps))),
)


def _batch_grad_composed(
    head: NDArray, x: NDArray, gamma: NDArray, mean: NDArray, rest: NDArray, spread: NDArray, eps: float, own: bool
) -> Triple:
    gamma, mean, rest, spread = (layout.reshape(each, (each.size, 1)) for each in (gamma, mean, rest, spread))
    if own:
        return _own_gradients(head, x, gamma, eps, (0, 2))
    return _gradients(head, widened(x) - mean - rest, gamma, _deviation_from(spread, eps, own), ())


def batch_norm_steps(
    x: NDArray, gamma: NDArray, beta: NDArray, mean: NDArray, rest: NDArray, spread: NDArray, eps: float, own: bool
) -> NDArray:
    """The kernel of `batch_norm` as elementwise steps, which the compiler can fuse with their neighbours."""
    scale = gamma / _deviation_from(spread, eps, own)
    shift = elementwise.multiply_add(-rest, scale, beta)
    mean, scale, shift = (layout.reshape(each, (each.size, 1)) for each in (mean, scale, shift))
    return astype(elementwise.multiply_add(widened(x) - mean, scale, shift), x.dtype)


# The statistics get no gradient. If they are the `own` moments of `x`, its gradient includes their part, and `spread`
# is their deviation. Otherwise it is a variance.
batch_norm = Primitive(
    "batch_norm",
    shape=same_shape,
    inputs=("x", "gamma", "beta", "mean", "rest", "spread"),
    dtypes=_vectors("gamma", "beta", "mean", "rest", "spread"),
    params=("eps", "own"),
    vjp=lambda g, x, gamma, mean, rest, spread, eps, own: batch_norm_grad(g, x, gamma, mean, rest, spread, eps, own),
    expansion=batch_norm_steps,
)
batch_norm_grad = Primitive(
    "batch_norm_grad",
    shape=_gradient_shapes,
    inputs=("head", "x", "gamma", "mean", "rest", "spread"),
    dtypes=_vectors("gamma", "mean", "rest", "spread"),
    dtype=_GRADIENT_DTYPES,
    params=("eps", "own"),
    outputs=("x_grad", "gamma_grad", "beta_grad"),
    composition=_batch_grad_composed,
)
