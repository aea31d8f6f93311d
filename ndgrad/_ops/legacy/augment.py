"""MXNet's random changes to images. Each image of a batch gets draws of its own. Pixels run from 0 to 255."""

from collections.abc import Callable

from ndgrad._core.array import NDArray
from ndgrad._ops.generator import random_operator
from ndgrad._ops.legacy.image import as_float, as_pixels, check_image, constant
from ndgrad._ops.legacy.layout import flip
from ndgrad._ops.legacy.random import random_normal, random_uniform
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import layout, reduce

Change = Callable[[NDArray, NDArray], NDArray]

_LUMA = 0.299, 0.587, 0.114
# The principal components of ImageNet's colours, each times its eigenvalue.
_LIGHTS = (-31.47355, -32.211166, -32.366455), (3.4478447, -0.021573, -3.330871), (0.4602332, -0.934472, 0.4825044)


def _draw(data: NDArray, low: float, high: float) -> NDArray:
    if low > high:
        raise ValueError(f"the range of factors is empty: from {low} to {high}")
    return random_uniform.__wrapped__(0, 1, data.shape[:-3] + (1, 1, 1), data.context) * (high - low) + low


def _flipped(data: NDArray, axis: int) -> NDArray:
    check_image(data)
    coin = layout.astype(prim.less(_draw(data, 0, 1), 0.5), data.dtype)
    return prim.where(coin, flip.__wrapped__(data, (axis,)), data)


@random_operator("_image_random_flip_left_right")
def random_flip_left_right(data: NDArray) -> NDArray:
    """An image or, half the time, its mirror image."""
    return _flipped(data, -2)


@random_operator("_image_random_flip_top_bottom")
def random_flip_top_bottom(data: NDArray) -> NDArray:
    """An image or, half the time, its rows in reverse."""
    return _flipped(data, -3)


def _is_grey(x: NDArray) -> bool:
    if x.shape[-1] not in (1, 3):
        raise ValueError(f"the last axis must have 1 or 3 channels, got shape {x.shape}; apply this before ToTensor")
    return x.shape[-1] == 1


def _luma(x: NDArray) -> NDArray:
    return x if _is_grey(x) else reduce.sum(x * constant(_LUMA, x), (x.ndim - 1,))


def _contrast(x: NDArray, factor: NDArray) -> NDArray:
    return x * factor + _luma(reduce.mean(x, (x.ndim - 3, x.ndim - 2))) * (1 - factor)


def _saturation(x: NDArray, factor: NDArray) -> NDArray:
    return x * 1 if _is_grey(x) else x * factor + _luma(x) * (1 - factor)


def _hue(x: NDArray, turns: NDArray) -> NDArray:
    """Each pixel moves round the colour hexagon, which keeps its largest and smallest channels."""
    if _is_grey(x):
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


_CHANGES: dict[str, Change] = dict(brightness=prim.multiply, contrast=_contrast, saturation=_saturation, hue=_hue)


def _register(name: str, change: Change) -> None:
    def adjust(data: NDArray, min_factor: float, max_factor: float) -> NDArray:
        """Scale one quality of an image by a uniform draw. For hue, the draw is the number of turns."""
        return _changed(data, change, min_factor, max_factor)

    random_operator(f"_image_random_{name}")(adjust)


for _name, _change in _CHANGES.items():
    _register(_name, _change)


@random_operator("_image_random_color_jitter")
def random_color_jitter(data: NDArray, brightness: float, contrast: float, saturation: float, hue: float) -> NDArray:
    """Change the four qualities in turn, each by a factor that is at most that far from 1."""
    check_image(data)
    for change, amount in zip(_CHANGES.values(), (brightness, contrast, saturation, hue), strict=True):
        if amount:
            data = _changed(data, change, 1 - amount if change is _hue else max(0, 1 - amount), 1 + amount)
    return data


@random_operator("_image_random_lighting")
def random_lighting(data: NDArray, alpha_std: float = 0.05) -> NDArray:
    """Add one colour to every pixel: a normal draw along the principal components of natural images."""
    check_image(data)
    x = as_float(data)
    if _is_grey(x):
        return data
    alphas = random_normal.__wrapped__(0, alpha_std, x.shape[:-3] + (1, 3, 1), x.context)
    shift = reduce.sum(layout.astype(alphas, x.dtype) * constant(_LIGHTS, x), (x.ndim - 2,))
    return as_pixels(x + shift, data, rounded=True)
