"""MXNet's operators on the layout and geometry of images. An image is HWC or NHWC, and a tensor CHW or NCHW."""

import functools
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.device import device_of
from ndgrad._core.host import from_host, host_view, unfilled
from ndgrad._core.shapes import with_length
from ndgrad._core.tape import is_recording
from ndgrad._cpu import pixels
from ndgrad._ops.definition import FIRST, always
from ndgrad._ops.nd.index import take
from ndgrad._ops.nd.layout import flip
from ndgrad._ops.registry import Body, operator
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import layout

NEAREST, LINEAR, CUBIC, AREA, LANCZOS = range(5)


def check_image(data: NDArray, axes: str = "height, width, channels") -> None:
    if data.ndim not in (3, 4) or 0 in data.shape[-3:]:
        raise ValueError(f"needs an image of shape ({axes}) or a batch of them, got shape {data.shape}")


def as_float(data: NDArray) -> NDArray:
    return data if data.dtype is numpy.float64 else layout.astype(data, numpy.float32)


def as_pixels(values: NDArray, like: NDArray, rounded: bool = False) -> NDArray:
    """`values` in the dtype of `like`. Integers saturate."""
    if numpy.dtype(like.dtype).kind in "iu":
        limits = numpy.iinfo(like.dtype)  # type: ignore[type-var]
        values = prim.clip(prim.floor(values + 0.5) if rounded else values, limits.min, limits.max)
    return layout.astype(values, like.dtype)


def constant(values: Any, like: NDArray) -> NDArray:
    return from_host(numpy.ascontiguousarray(values, like.dtype), like.dtype, like.context)


def image_operator(name: str, **facts: Any) -> Callable[[Body], Body]:
    """Like `operator`, for `nd.image` and `npx.image`."""
    return operator(f"_image_{name}", read_as=[f"_npx__image_{name}"], **facts)


@image_operator("to_tensor", result_dtypes=always(numpy.float32))
def to_tensor(data: NDArray) -> NDArray:
    """An image as a float32 tensor, divided by 255."""
    check_image(data)
    axes = (2, 0, 1) if data.ndim == 3 else (0, 3, 1, 2)
    return layout.astype(layout.transpose(data, axes), numpy.float32) / 255


@image_operator("normalize", same_shape=FIRST)
def normalize(data: NDArray, mean: tuple[float, ...] = (0.0,), std: tuple[float, ...] = (1.0,)) -> NDArray:
    """`(data - mean) / std` of a tensor. Each is one number, or one for each channel."""
    check_image(data, "channels, height, width")
    for name, given in ("mean", mean), ("std", std):
        if len(given) not in (1, data.shape[-3]):
            raise ValueError(f"{name} has {len(given)} values, for {data.shape[-3]} channels; channels come first")
    x = as_float(data)
    centre, spread = (constant(numpy.reshape(each, (-1, 1, 1)), x) for each in (mean, std))
    return as_pixels((x - centre) / spread, data)


@image_operator("crop")
def crop(data: NDArray, x: int, y: int, width: int, height: int) -> NDArray:
    """The rectangle of an image whose top left pixel is in column `x` and row `y`."""
    check_image(data)
    rows, columns = data.shape[-3:-1]
    if not (0 <= x < x + width <= columns and 0 <= y < y + height <= rows):
        raise ValueError(f"the rectangle does not lie inside an image of width {columns} and height {rows}")
    return layout.narrow(layout.narrow(data, data.ndim - 3, y, height), data.ndim - 2, x, width)


@image_operator("flip_left_right", same_shape=FIRST)
def flip_left_right(data: NDArray) -> NDArray:
    """The mirror image."""
    check_image(data)
    return flip(data, (-2,))


@image_operator("flip_top_bottom", same_shape=FIRST)
def flip_top_bottom(data: NDArray) -> NDArray:
    """An image with its rows in reverse."""
    check_image(data)
    return flip(data, (-3,))


_BORDERS = {1: "edge", 2: "symmetric", 3: "wrap", 4: "reflect"}  # OpenCV's codes, and NumPy's names


@operator("_cvcopyMakeBorder")
def make_border(
    src: NDArray,
    top: int,
    bot: int,
    left: int,
    right: int,
    type: int = 0,
    value: float = 0,
    values: tuple[float, ...] = (),
) -> NDArray:
    """An image with a border of so many pixels on each side.

    `type` 0 fills it with `value`, or each channel with its entry of `values`. 1 repeats the edge, 2 mirrors the image,
    3 wraps it round, and 4 mirrors it without repeating the edge.
    """
    check_image(src)
    if min(top, bot, left, right) < 0:
        raise ValueError(f"a border cannot be negative, got {top, bot, left, right}")
    if type and type not in _BORDERS:
        raise ValueError(f"type must be from 0 to 4, got {type}")
    channels = src.shape[-1]
    if 1 < len(values) < channels:
        raise ValueError(f"values has {len(values)} entries, for {channels} channels")
    layout.check_room(
        (*src.shape[:-3], top + src.shape[-3] + bot, left + src.shape[-2] + right, channels), src.dtype, src.context
    )
    colour = numpy.array(values[:channels] or (value,), float)
    fill = as_pixels(from_host(colour, numpy.float64, src.context), src, rounded=True)
    for axis, widths in (src.ndim - 3, (top, bot)), (src.ndim - 2, (left, right)):
        if type:
            sources = numpy.pad(numpy.arange(src.shape[axis]), widths, _BORDERS[type])  # type: ignore[call-overload]
            src = take(src, from_host(sources, numpy.int64, src.context), axis)
        else:
            before, after = (layout.broadcast_to(fill, with_length(src.shape, axis, each)) for each in widths)
            src = layout.concat(before, src, after, axis)
    return src


def _cubic(d: numpy.ndarray) -> numpy.ndarray:
    return numpy.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)  # Keys, a = -0.75


_KERNELS = {  # each one's radius, and its weight at a distance
    LINEAR: (1, lambda d: 1 - d),
    CUBIC: (2, _cubic),
    LANCZOS: (4, lambda d: numpy.sinc(d) * numpy.sinc(d / 4)),
}


@functools.lru_cache(maxsize=256)
def _taps(old: int, new: int, interp: int) -> tuple[numpy.ndarray, numpy.ndarray]:
    """The old pixels that each new one sums, and their weights, both shaped (taps, new)."""
    at, step = numpy.arange(new), old / new
    if interp == NEAREST:
        # Rounded as OpenCV's step is, which decides a place that falls just on the border between two pixels.
        return numpy.minimum((at * (1 / (new / old))).astype(int), old - 1)[None], numpy.ones((1, new))
    if interp == AREA:
        sources = at * old // new + numpy.arange(-(-old // new) + bool(old % new))[:, None]
        weights = (numpy.minimum(sources + 1, (at + 1) * step) - numpy.maximum(sources, at * step)).clip(0)
    else:
        radius, kernel = _KERNELS[interp]
        centres = (at + 0.5) * step - 0.5
        sources = numpy.floor(centres).astype(int) + numpy.arange(1 - radius, radius + 1)[:, None]
        weights = kernel(abs(sources - centres))
    return sources.clip(0, old - 1), weights / weights.sum(0)


def _resampled(x: NDArray, axis: int, new: int, interp: int) -> NDArray:
    if x.shape[axis] == new:
        return x
    total = None
    for sources, weights in zip(*_taps(x.shape[axis], new, interp), strict=True):
        term = take(x, from_host(sources, numpy.int64, x.context), x.ndim + axis)
        if interp != NEAREST:
            term = as_float(term)
            term = term * constant(weights.reshape(-1, *[1] * (-1 - axis)), term)
        total = term if total is None else total + term
    assert total is not None
    return total


@functools.lru_cache(maxsize=1024)  # random crops have many lengths
def _float32_taps(old: int, new: int, interp: int) -> tuple[numpy.ndarray, numpy.ndarray]:
    sources, weights = _taps(old, new, NEAREST if old == new else interp)
    return sources, weights.astype(numpy.float32)


def resize_bytes(image: numpy.ndarray, out: numpy.ndarray, interp: int) -> None:
    """`resize` of one uint8 image of up to four channels into `out`, in one pass and to the same values."""
    rows, columns = (_float32_taps(image.shape[axis], out.shape[axis], interp) for axis in (0, 1))
    pixels.resample(out, image, rows, columns)


def _is_plain_bytes(data: NDArray) -> bool:
    """Whether it is an image as decoding gives it: on the host, outside any graph, and with no gradient to keep."""
    is_decoded = data.dtype is numpy.uint8 and data.ndim == 3 and data.shape[2] <= pixels.MOST_CHANNELS
    return is_decoded and device_of(data.context) is None and not is_recording()


@image_operator("resize", replays=False)  # a trace would miss the loop for decoded images
def resize(data: NDArray, size: Shape, keep_ratio: bool = False, interp: int = 1) -> NDArray:
    """An image of `size`, which is (width, height), or one number for both, or with `keep_ratio` for the shorter.

    `interp` is 0 for the nearest pixel, 1 for bilinear, 2 for bicubic, 3 for area means, or 4 for Lanczos.
    """
    check_image(data)
    if len(size) not in (1, 2) or min(size) < 1:
        raise ValueError(f"size must be one or two positive numbers, got {size}")
    if interp not in range(5):
        raise ValueError(f"interp must be from 0 to 4, got {interp}")
    width, height = size[0], size[-1]
    if keep_ratio and len(size) == 1:
        height, width = (length * size[0] // min(data.shape[-3:-1]) for length in data.shape[-3:-1])
    layout.check_room((*data.shape[:-3], height, width, data.shape[-1]), data.dtype, data.context)
    if _is_plain_bytes(data):
        result, out = unfilled((height, width, data.shape[2]), numpy.uint8, data.context)
        resize_bytes(host_view(data), out, interp)
        return result
    result = _resampled(_resampled(data, -3, height, interp), -2, width, interp)
    return result if result.dtype is data.dtype else as_pixels(result, data, rounded=True)
