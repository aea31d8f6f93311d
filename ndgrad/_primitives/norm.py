"""Normalisation: `(x - mean) / sqrt(variance + eps) * gamma + beta`, with vectors for `gamma` and `beta`."""

import ndgrad._cpu.norm  # noqa: F401
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.engine import unbroadcast
from ndgrad._core.shapes import same_shape, with_length
from ndgrad._primitives import elementwise, layout, reduce
from ndgrad._types import Shape

Triple = tuple[NDArray, NDArray, NDArray]


def moments(x: NDArray, axes: Shape) -> Triple:
    """The mean, what rounding took from it, and the biased variance."""
    mean = reduce.mean(x, axes)
    distance = x - mean
    rest = reduce.mean(distance, axes)
    return mean, rest, reduce.mean(elementwise.square(distance - rest), axes)


def _gradients(head: NDArray, x: NDArray, gamma: NDArray, statistics: Triple, eps: float, axes: Shape) -> Triple:
    """Those of `x`, `gamma` and `beta`. The statistics were taken over `axes`, or are constants if there are none."""
    mean, rest, variance = statistics
    inverse = elementwise.rsqrt(variance + eps)
    unit, g = (x - mean - rest) * inverse, head * gamma
    if axes:
        g = g - reduce.mean(g, axes) - unit * reduce.mean(g * unit, axes)
    return g * inverse, _flat(unbroadcast(head * unit, gamma.shape)), _flat(unbroadcast(head, gamma.shape))


def _flat(x: NDArray) -> NDArray:
    return layout.reshape(x, (x.size,))


def _gradient_shapes(_head: NDArray, x: NDArray, gamma: NDArray, *_: object) -> list[Shape]:
    return [x.shape, gamma.shape, gamma.shape]


def _layer_grad_composed(head: NDArray, x: NDArray, gamma: NDArray, axis: int, eps: float) -> Triple:
    gamma = layout.reshape(gamma, with_length((1,) * x.ndim, axis, gamma.size))
    return _gradients(head, x, gamma, moments(x, (axis,)), eps, (axis,))


# Backward finds the statistics again while each line is in the cache.
layer_norm = Primitive(
    "layer_norm",
    shape=same_shape,
    inputs=("x", "gamma", "beta"),
    params=("axis", "eps"),
    vjp=lambda g, x, gamma, axis, eps: layer_norm_grad(g, x, gamma, axis, eps),
)
layer_norm_grad = Primitive(
    "layer_norm_grad",
    shape=_gradient_shapes,
    inputs=("head", "x", "gamma"),
    params=("axis", "eps"),
    composition=_layer_grad_composed,
)

# The primitives below take `x` as (outer, channels, inner), and a vector for everything else.
channel_moments = Primitive(
    "channel_moments",
    shape=lambda x: [x.shape[1:2]] * 3,
    inputs=("x",),
    composition=lambda x: tuple(map(_flat, moments(x, (0, 2)))),
)


def _batch_grad_composed(
    head: NDArray, x: NDArray, gamma: NDArray, mean: NDArray, rest: NDArray, variance: NDArray, eps: float, own: bool
) -> Triple:
    gamma, mean, rest, variance = (layout.reshape(each, (each.size, 1)) for each in (gamma, mean, rest, variance))
    if own:
        return _gradients(head, x, gamma, moments(x, (0, 2)), eps, (0, 2))
    return _gradients(head, x, gamma, (mean, rest, variance), eps, ())


def batch_norm_steps(
    x: NDArray, gamma: NDArray, beta: NDArray, mean: NDArray, rest: NDArray, variance: NDArray, eps: float, _own: bool
) -> NDArray:
    """The kernel of `batch_norm` as elementwise steps, which the compiler can fuse with their neighbours."""
    scale = gamma / elementwise.sqrt(variance + eps)
    shift = elementwise.multiply_add(-rest, scale, beta)
    mean, scale, shift = (layout.reshape(each, (each.size, 1)) for each in (mean, scale, shift))
    return elementwise.multiply_add(x - mean, scale, shift)


# The statistics get no gradient. If they are the `own` moments of `x`, its gradient includes their part.
batch_norm = Primitive(
    "batch_norm",
    shape=same_shape,
    inputs=("x", "gamma", "beta", "mean", "rest", "variance"),
    params=("eps", "own"),
    vjp=lambda g, x, gamma, mean, rest, variance, eps, own: batch_norm_grad(
        g, x, gamma, mean, rest, variance, eps, own
    ),
)
batch_norm_grad = Primitive(
    "batch_norm_grad",
    shape=_gradient_shapes,
    inputs=("head", "x", "gamma", "mean", "rest", "variance"),
    params=("eps", "own"),
    composition=_batch_grad_composed,
)
