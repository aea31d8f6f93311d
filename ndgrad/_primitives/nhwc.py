"""Whole layers on float32 images whose channels come last, for the CPU. Only the compiler calls them, in inference.

An image is (batch, height, width, channels), and may come in up to four parts, which lie side by side along the
channels. A weight is laid out as `conv` takes it, and may be a narrow float.
"""

import math
from typing import Any, Literal, NamedTuple

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._cpu.nhwc import LIMITS
from ndgrad._primitives import elementwise, layout, pool
from ndgrad._primitives.conv import Geometry, conv
from ndgrad._primitives.norm import batch_norm_steps
from ndgrad._primitives.pool import Axes

MOST_PARTS, DEPTHWISE_MOST_TAPS, WINOGRAD_MULTIPLE = LIMITS
PoolKind = Literal["max", "sum", "mean"]


class Layer(NamedTuple):
    """A convolution and what follows it in turn: a bias, BatchNorm, a residual sum, an activation and max pooling."""

    geometry: Geometry
    repeats: Shape = (1,)  # for each part, how many times it is enlarged first
    eps: float = 0  # BatchNorm's
    low: float = -math.inf  # the activation clips to these, unless it has a slope
    high: float = math.inf
    pool: Axes = ()  # no window may be empty, and there is no residual then


def may_suit_winograd(weight: Shape) -> bool:
    return weight[2:] == (3, 3) and weight[1] % WINOGRAD_MULTIPLE == 0


def _enlarged(x: NDArray, times: int) -> NDArray:
    images, rows, columns, channels = x.shape
    pixels = layout.reshape(x, (images, rows, 1, columns, 1, channels))
    squares = layout.broadcast_to(pixels, (images, rows, times, columns, times, channels))
    return layout.reshape(squares, (images, rows * times, columns * times, channels))


def _layer_shape(*args: Any) -> Shape:
    first, weight, layer = args[0], args[MOST_PARTS], args[-1]
    space = layer.geometry.positions(tuple([n * layer.repeats[0] for n in first.shape[1:3]]), weight.shape[2:])
    return len(first), *([axis.windows for axis in layer.pool] or space), len(weight)


def _layer_composed(*args: Any) -> NDArray:
    weight, bias, gamma, beta, mean, variance, residual, slope, layer = args[MOST_PARTS:]
    y = conv(
        layout.channels_first(layout.concat(*map(_enlarged, args, layer.repeats), 3)),
        layout.widened(weight),
        layer.geometry,
    )
    shape, y = y.shape, layout.reshape(y, (*y.shape[:2], math.prod(y.shape[2:])))
    if bias is not None:
        y = y + layout.reshape(bias, (bias.size, 1))
    if gamma is not None:
        y = batch_norm_steps(y, gamma, beta, mean, layout.full((), 0, y.dtype, y.context), variance, layer.eps, False)
    y = layout.channels_last(layout.reshape(y, shape))
    if residual is not None:
        y = y + residual
    y = elementwise.clip(y, layer.low, layer.high) if slope is None else elementwise.leaky(y, slope)
    return _pooled(y, layer.pool, "max") if layer.pool else y


def _pair_shape(*args: Any) -> Shape:
    *inputs, first, second = args
    images, *space, channels = _layer_shape(*inputs, first)
    return images, *second.geometry.positions(tuple(space), inputs[len(conv_nhwc.inputs)].shape[2:]), channels


def _pair_composed(*args: Any) -> NDArray:
    (*inputs, first, second), count = args, len(conv_nhwc.inputs)
    return _layer_composed(_layer_composed(*inputs[:count], first), *[None] * (MOST_PARTS - 1), *inputs[count:], second)


def _pooled(x: NDArray, axes: Axes, kind: PoolKind) -> NDArray:
    x = layout.channels_first(x)
    return layout.channels_last(pool.max_pool(x, axes) if kind == "max" else pool.sum_pool(x, axes, kind == "mean"))


_OPTIONAL_PARTS, _OPTIONAL = ("x1", "x2", "x3"), ("bias", "gamma", "beta", "mean", "variance", "residual", "slope")
conv_nhwc = Primitive(
    "conv_nhwc",
    shape=_layer_shape,
    inputs=("x0", *_OPTIONAL_PARTS, "weight", *_OPTIONAL),
    optional=_OPTIONAL_PARTS + _OPTIONAL,
    params=("layer",),
    composition=_layer_composed,
    epilogue_row=lambda shape: shape[-1],
)
# Two layers, whose first result stays in the cache. That has one group and no residual. The second is depthwise, with
# up to DEPTHWISE_MOST_TAPS and no window that lies wholly in the padding. Neither pools.
conv_depthwise_nhwc = Primitive(
    "conv_depthwise_nhwc",
    shape=_pair_shape,
    inputs=(*conv_nhwc.inputs, *[f"second_{name}" for name in ("weight", *_OPTIONAL)]),
    optional=(*_OPTIONAL_PARTS, *_OPTIONAL, *[f"second_{name}" for name in _OPTIONAL]),
    params=("layer", "second_layer"),
    composition=_pair_composed,
    epilogue_row=lambda shape: shape[-1],
)
pool_nhwc = Primitive(
    "pool_nhwc",
    shape=lambda x, axes, _: (len(x), axes[0].windows, axes[1].windows, x.shape[3]),
    inputs=("x",),
    params=("axes", "kind"),
    composition=_pooled,
)
