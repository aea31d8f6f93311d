"""Changes to an image's colours. They make a new array, of float32 if the image holds integers, and clip nothing."""

import math
import random
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._base import checks
from ndgrad._base.errors import InvalidType, InvalidValue
from ndgrad._core.array import NDArray, as_nd, like
from ndgrad._core.operator import published
from ndgrad._formats.files import naming
from ndgrad._ops.vision import augment
from ndgrad._ops.vision.image import check_image, constant
from ndgrad._primitives.layout import is_float
from ndgrad.image._augmenters import Augmenter, RandomlyApplied, RandomOrderAug
from ndgrad.image._reading import as_array

# To three places, so one is not quite the other's inverse.
_TO_YIQ = numpy.array([augment.LUMA, (0.596, -0.274, -0.321), (0.211, -0.523, 0.311)])
_FROM_YIQ = numpy.array([(1, 0.956, 0.621), (1, -0.272, -0.647), (1, -1.107, 1.705)])
_GREY = 0.21, 0.72, 0.07


def _floats(src: Any) -> NDArray:
    if not isinstance(src, NDArray):
        raise InvalidType(f"an image must be an NDArray, got {type(src).__name__}")
    x = as_nd(src)
    return x if is_float(x) else x.astype("float32")


def _per_channel(name: str, values: Any, x: NDArray) -> NDArray:
    if isinstance(values, NDArray):
        values = as_nd(values).as_in_context(x.context).astype(x.dtype, copy=False)
    else:
        values = constant(values, x)
    if values.ndim > x.ndim or any(n not in (1, m) for n, m in zip(values.shape[::-1], x.shape[::-1], strict=False)):
        raise InvalidValue(f"{name} of shape {values.shape} does not broadcast to the image's shape {x.shape}")
    return values


def color_normalize(src: NDArray, mean: Any, std: Any = None) -> NDArray:
    """`(src - mean) / std`. Each is None, a number, or an array that broadcasts, as one value for each channel does."""
    if isinstance(src, numpy.ndarray):
        return color_normalize(as_array(src), mean, std).asnumpy()
    x = _floats(src)
    with naming("color_normalize"):
        if mean is not None:
            x = x - _per_channel("mean", mean, x)
        if std is not None:
            x = x / _per_channel("std", std, x)
    return like(x, src)


def _statistic(values: Any) -> NDArray | None:
    return values if values is None or isinstance(values, NDArray) else as_array(numpy.asarray(values, numpy.float32))


class ColorNormalizeAug(Augmenter):
    """See `color_normalize`."""

    def __init__(self, mean: Any, std: Any) -> None:
        super().__init__(mean=mean, std=std)
        self.mean, self.std = _statistic(mean), _statistic(std)

    def __call__(self, src: NDArray) -> NDArray:
        return color_normalize(src, self.mean, self.std)


class _ColourAugmenter(Augmenter):
    def _changed(self, src: NDArray, change: Callable[[NDArray, Any], NDArray], how: Any) -> NDArray:
        x = _floats(src)
        with naming(type(self).__name__):
            check_image(x)
            return published(change(x, how), src)


def _mixed(x: NDArray, matrix: numpy.ndarray) -> NDArray:
    """Each new channel is a row of `matrix` times the old ones."""
    return x * 1 if augment.is_grey(x) else nd.dot(x, constant(matrix.T, x))


def _tinted(x: NDArray, colour: numpy.ndarray) -> NDArray:
    return x * 1 if augment.is_grey(x) else x + constant(colour, x)


def _either_way(amount: float) -> float:
    return random.uniform(-amount, amount)


class BrightnessJitterAug(_ColourAugmenter):
    """Scales the pixels by a factor within `brightness` of 1."""

    brightness: float

    def __init__(self, brightness: float) -> None:
        self._keep(brightness=checks.within("brightness", brightness))

    def __call__(self, src: NDArray) -> NDArray:
        return like(_floats(src) * (1 + _either_way(self.brightness)), src)


class ContrastJitterAug(_ColourAugmenter):
    """Scales the pixels' distance from the mean grey by a factor within `contrast` of 1."""

    contrast: float

    def __init__(self, contrast: float) -> None:
        self._keep(contrast=checks.within("contrast", contrast))

    def __call__(self, src: NDArray) -> NDArray:
        return self._changed(src, augment.with_contrast, 1 + _either_way(self.contrast))


class SaturationJitterAug(_ColourAugmenter):
    """Scales each pixel's distance from its own grey by a factor within `saturation` of 1."""

    saturation: float

    def __init__(self, saturation: float) -> None:
        self._keep(saturation=checks.within("saturation", saturation))

    def __call__(self, src: NDArray) -> NDArray:
        return self._changed(src, augment.with_saturation, 1 + _either_way(self.saturation))


class HueJitterAug(_ColourAugmenter):
    """Turns the colours about the grey axis of YIQ, either way by up to `hue` of half a turn."""

    hue: float

    def __init__(self, hue: float) -> None:
        self._keep(hue=checks.within("hue", hue))

    def __call__(self, src: NDArray) -> NDArray:
        angle = _either_way(self.hue) * math.pi
        cos, sin = math.cos(angle), math.sin(angle)
        return self._changed(src, _mixed, _FROM_YIQ @ [(1, 0, 0), (0, cos, -sin), (0, sin, cos)] @ _TO_YIQ)


class ColorJitterAug(RandomOrderAug):
    """Jitters brightness, contrast and saturation, in a random order."""

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        amounts = {BrightnessJitterAug: brightness, ContrastJitterAug: contrast, SaturationJitterAug: saturation}
        super().__init__([kind(amount) for kind, amount in amounts.items() if amount])


class LightingAug(_ColourAugmenter):
    """Adds each column of `eigvec` to every pixel, times its `eigval` and a normal draw of deviation `alphastd`.

    The draws come from `numpy.random`.
    """

    alphastd: float
    eigval: numpy.ndarray
    eigvec: numpy.ndarray

    def __init__(self, alphastd: float, eigval: Any, eigvec: Any) -> None:
        eigval, eigvec = (numpy.asarray(x.asnumpy() if isinstance(x, NDArray) else x) for x in (eigval, eigvec))
        if (eigval.shape, eigvec.shape) != ((3,), (3, 3)):
            raise InvalidValue(f"eigval and eigvec need shapes (3,) and (3, 3), got {eigval.shape} and {eigvec.shape}")
        self._keep(alphastd=checks.within("alphastd", alphastd), eigval=eigval, eigvec=eigvec)

    def __call__(self, src: NDArray) -> NDArray:
        return self._changed(src, _tinted, self.eigvec @ (self.eigval * numpy.random.normal(0, self.alphastd, 3)))


class RandomGrayAug(RandomlyApplied, _ColourAugmenter):
    """With probability `p`, gives all three channels the pixel's grey."""

    def __call__(self, src: NDArray) -> NDArray:
        return self._changed(src, _mixed, numpy.array([_GREY] * 3)) if self._happens() else like(_floats(src), src)
