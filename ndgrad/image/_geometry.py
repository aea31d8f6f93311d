"""Resizing, cropping and framing an image, which is height by width by channels. A size is (width, height)."""

import random
from collections.abc import Sequence
from typing import Any

import numpy

from ndgrad._base import checks
from ndgrad._base.errors import InvalidType, InvalidValue
from ndgrad._core.array import NDArray
from ndgrad._ops.registry import OPERATORS
from ndgrad._ops.vision.image import LINEAR
from ndgrad.image import _rectangles
from ndgrad.image._rectangles import Range, Rectangle, Size

_LINEAR_EXACT = 5  # OpenCV's code for a bilinear resize that is the same on every processor


def size_of(src: Any) -> Size:
    if not isinstance(src, NDArray | numpy.ndarray):
        raise InvalidType(f"an image must be an array, got {type(src).__name__}")
    if src.ndim not in (2, 3) or 0 in src.shape:
        raise InvalidValue(f"an image must have shape (height, width, channels), got shape {src.shape}")
    return src.shape[1], src.shape[0]


def _get_interp_method(interp: int, sizes: Sequence[int] = ()) -> int:
    """The `interp` from 0 to 4 that 9 or 10 stands for. `sizes` has the old height and width, and then the new."""
    return _rectangles.chosen_interp(interp, sizes, lambda: random)


def imresize(src: NDArray, w: int, h: int, interp: int = 1, out: NDArray | None = None) -> NDArray:
    """An image of width `w` and height `h`.

    `interp` is 0 for the nearest pixel, 1 for bilinear, 2 for bicubic, 3 for area means, or 4 for Lanczos.
    9 takes bicubic to enlarge, area means to shrink, and bilinear otherwise. 10 takes any of the five at random.
    """
    size = checks.whole("w", w, 1), checks.whole("h", h, 1)
    interp = LINEAR if interp == _LINEAR_EXACT else _get_interp_method(interp, size_of(src) + size)
    return OPERATORS["_image_resize"](src, size, interp=interp, out=out)


def resize_short(src: NDArray, size: int, interp: int = 2) -> NDArray:
    """Resized in proportion, so that the shorter side has length `size`."""
    whole, size = size_of(src), checks.whole("size", size, 1)
    width, height = (length * size // min(whole) for length in whole)
    return imresize(src, width, height, interp)


def fixed_crop(src: NDArray, x0: int, y0: int, w: int, h: int, size: Size | None = None, interp: int = 2) -> NDArray:
    """The rectangle from column `x0` and row `y0`, as far as the image reaches, resized to `size` if that is given."""
    columns, rows = size_of(src)
    for name, value, least in ("x0", x0, 0), ("y0", y0, 0), ("w", w, 1), ("h", h, 1):
        checks.whole(name, value, least)
    if x0 >= columns or y0 >= rows:
        raise InvalidValue(f"a crop from ({x0}, {y0}) lies outside an image of width {columns} and height {rows}")
    part = src[y0 : y0 + h, x0 : x0 + w]
    return part if size is None or (size := _rectangles.pair(size)) == size_of(part) else imresize(part, *size, interp)


def center_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Rectangle]:
    """The middle of an image, and its (x0, y0, w, h). If `size` does not fit, a part in its proportions is enlarged."""
    rectangle = _rectangles.central(size_of(src), _rectangles.pair(size))
    return fixed_crop(src, *rectangle, size, interp), rectangle


def random_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Rectangle]:
    """Like `center_crop`, at a random place."""
    whole = size_of(src)
    rectangle = _rectangles.anywhere(whole, _rectangles.fitted(whole, _rectangles.pair(size)), random)
    return fixed_crop(src, *rectangle, size, interp), rectangle


def random_size_crop(
    src: NDArray, size: Size, area: float | Range, ratio: Range, interp: int = 2, *, min_area: float | None = None
) -> tuple[NDArray, Rectangle]:
    """A random rectangle resized to `size`, and its (x0, y0, w, h); or `center_crop` if ten draws do not fit.

    Its share of the image is within `area`, or at least that one number, and its width over its height within `ratio`.
    `min_area` is an old name that overrides `area`.
    """
    shares = _rectangles.areas("area", area if min_area is None else min_area)
    rectangle = _rectangles.drawn(size_of(src), shares, _rectangles.ratios("ratio", ratio), random)
    return (fixed_crop(src, *rectangle, size, interp), rectangle) if rectangle else center_crop(src, size, interp)


copyMakeBorder = OPERATORS["_cvcopyMakeBorder"]
