"""MXNet's changes to images, mostly random. Each image of a batch gets draws of its own. Pixels run from 0 to 255."""

from collections.abc import Callable

import numpy

from ndgrad._core.array import NDArray
from ndgrad._ops.definition import FIRST
from ndgrad._ops.drawing import RandomOperator
from ndgrad._ops.nd.layout import flip
from ndgrad._ops.nd.random import random_normal, random_uniform
from ndgrad._ops.vision.image import as_float, as_pixels, check_image, constant, image_operator
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import layout, reduce

Change = Callable[[NDArray, NDArray], NDArray]

LUMA = 0.299, 0.587, 0.114
# The principal components of ImageNet's colours, one in each column.
EIGENVALUES = 55.46, 4.794, 1.148
EIGENVECTORS = (-0.5675, 0.7192, 0.4009), (-0.5808, -0.0045, -0.814), (-0.5836, -0.6948, 0.4203)
_LIGHTS = numpy.multiply(EIGENVECTORS, EIGENVALUES).T


def _draw(data: NDArray, low: float, high: float) -> NDArray:
    return random_uniform(0, 1, data.shape[:-3] + (1, 1, 1), data.context) * (high - low) + low


def _flipped(data: NDArray, axis: int) -> NDArray:
    check_image(data)
    coin = layout.astype(prim.less(_draw(data, 0, 1), 0.5), data.dtype)
    return prim.where(coin, flip(data, (axis,)), data)


@image_operator("random_flip_left_right", kind=RandomOperator, same_shape=FIRST)
def random_flip_left_right(data: NDArray) -> NDArray:
    """An image or, half the time, its mirror image."""
    return _flipped(data, -2)


@image_operator("random_flip_top_bottom", kind=RandomOperator, same_shape=FIRST)
def random_flip_top_bottom(data: NDArray) -> NDArray:
    """An image or, half the time, its rows in reverse."""
    return _flipped(data, -3)


def is_grey(x: NDArray) -> bool:
    if x.shape[-1] not in (1, 3):
        raise ValueError(f"the last axis must have 1 or 3 channels, got shape {x.shape}; apply this before ToTensor")
    return x.shape[-1] == 1


def _luma(x: NDArray) -> NDArray:
    return x if is_grey(x) else reduce.sum(x * constant(LUMA, x), (x.ndim - 1,))


def with_contrast(x: NDArray, factor: NDArray | float) -> NDArray:
    return x * factor + _luma(reduce.mean(x, (x.ndim - 3, x.ndim - 2))) * (1 - factor)


def with_saturation(x: NDArray, factor: NDArray | float) -> NDArray:
    return x * 1 if is_grey(x) else x * factor + _luma(x) * (1 - factor)


def _hue(x: NDArray, turns: NDArray) -> NDArray:
    """Each pixel moves round the colour hexagon, which keeps its largest and smallest channels."""
    if is_grey(x):
        return x * 1
    red, green, blue = (layout.narrow(x, x.ndim - 1, at, 1) for at in range(3))
    top = prim.maximum(prim.maximum(red, green), blue)
    chroma = top - prim.minimum(prim.minimum(red, green), blue)
    otherwise = prim.where(top - green, red - green + 4 * chroma, blue - red + 2 * chroma)
    sixths = prim.where(top - red, otherwise, green - blue) / prim.nonzero(chroma) + 6 * turns
    side = prim.modulo(sixths + constant((5, 3, 1), x), 6)
    return top - chroma * prim.clip(prim.minimum(side, 4 - side), 0, 1)


def _changed(data: NDArray, change: Change, low: float, high: float) -> NDArray:
    check_image(data)
    x = as_float(data)
    return as_pixels(change(x, layout.astype(_draw(data, low, high), x.dtype)), data, rounded=True)


_CHANGES: dict[str, Change] = dict(
    brightness=prim.multiply, contrast=with_contrast, saturation=with_saturation, hue=_hue
)


def _register(name: str, change: Change) -> None:
    def adjust(data: NDArray, min_factor: float, max_factor: float) -> NDArray:
        """Scale one quality of an image by a uniform draw. For hue, the draw is the number of turns."""
        return _changed(data, change, min_factor, max_factor)

    image_operator(f"random_{name}", kind=RandomOperator, same_shape=FIRST)(adjust)


for _name, _change in _CHANGES.items():
    _register(_name, _change)


@image_operator("random_color_jitter", kind=RandomOperator, same_shape=FIRST)
def random_color_jitter(data: NDArray, brightness: float, contrast: float, saturation: float, hue: float) -> NDArray:
    """Change the four qualities in turn, each by a factor that is at most that far from 1."""
    check_image(data)
    if min(brightness, contrast, saturation, hue) < 0:
        raise ValueError("brightness, contrast, saturation and hue must not be negative")
    for change, amount in zip(_CHANGES.values(), (brightness, contrast, saturation, hue), strict=True):
        if amount:
            data = _changed(data, change, 1 - amount if change is _hue else max(0, 1 - amount), 1 + amount)
    return data


@image_operator("adjust_lighting", same_shape=FIRST)
def adjust_lighting(data: NDArray, alpha: tuple[float, ...]) -> NDArray:
    """Add one colour to every pixel: `alpha` of each of the three principal components of natural images."""
    check_image(data)
    if len(alpha) != 3:
        raise ValueError(f"alpha must have 3 values, got {len(alpha)}")
    x = as_float(data)
    return data if is_grey(x) else as_pixels(x + constant(numpy.dot(alpha, _LIGHTS), x), data, rounded=True)


@image_operator("random_lighting", kind=RandomOperator, same_shape=FIRST)
def random_lighting(data: NDArray, alpha_std: float = 0.05) -> NDArray:
    """Add one colour to every pixel: a normal draw along the principal components of natural images."""
    check_image(data)
    x = as_float(data)
    if is_grey(x):
        return data
    alphas = random_normal(0, alpha_std, x.shape[:-3] + (1, 3, 1), x.context)
    shift = reduce.sum(layout.astype(alphas, x.dtype) * constant(_LIGHTS, x), (x.ndim - 2,))
    return as_pixels(x + shift, data, rounded=True)
