"""Rotating tensors about their centre."""

import itertools
import math
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._base import checks
from ndgrad._base.errors import InvalidType, InvalidValue
from ndgrad._core.array import NDArray, as_nd, like
from ndgrad._core.dtypes import kind_of
from ndgrad._ops.vision.image import constant


def check(x: NDArray) -> None:
    if not isinstance(x, NDArray) or kind_of(numpy.dtype(x.dtype)) != "f":
        raise InvalidType("only an NDArray of floats, such as float32, can be rotated; apply ToTensor first")
    if x.ndim not in (3, 4) or 0 in x.shape:
        raise InvalidValue(f"a rotation needs shape (channels, height, width) or a batch, got shape {x.shape}")


def check_zooms(zoom_in: bool, zoom_out: bool) -> None:
    if zoom_in and zoom_out:
        raise InvalidValue("zoom_in and zoom_out exclude each other")


def _radians(degrees: Any, x: NDArray) -> NDArray:
    """Shaped to broadcast over (images, height, width), and in float64, so that a right angle moves whole pixels."""
    if not isinstance(degrees, NDArray):
        degrees = numpy.asarray(degrees)
        if degrees.dtype.kind not in "iuf" or not numpy.isfinite(degrees).all():
            raise InvalidValue(f"rotation_degrees must be finite numbers, got {degrees}")
    if degrees.ndim and x.ndim == 3:
        raise InvalidType(f"one image takes one number as its angle, got shape {degrees.shape}")
    if degrees.ndim and not degrees.size == degrees.shape[0] == x.shape[0]:
        raise InvalidValue(f"{x.shape[0]} images take one angle or one each, got shape {degrees.shape}")
    if isinstance(degrees, NDArray):
        angles = as_nd(degrees).as_in_context(x.context).astype("float64")
    else:
        angles = nd.array(degrees.ravel(), x.context, "float64")
    return angles.reshape(-1, 1, 1) * (math.pi / 180)


def _neighbours(places: NDArray, length: int) -> list[tuple[NDArray, NDArray]]:
    """The pixels before and after each place along one axis, with their weights, which are 0 outside the image."""
    before = nd.floor(places)
    pairs = (before, 1 - (places - before)), (before + 1, places - before)
    return [(at, weight * ((at >= 0) * (at < length))) for at, weight in pairs]


def imrotate(src: NDArray, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False) -> NDArray:
    """A tensor (channels, height, width) of floats, or a batch, turned anticlockwise. A batch may have an angle each.

    It is bilinear, with zeros from outside. `zoom_in` leaves no empty corners, and `zoom_out` cuts nothing off.
    """
    check_zooms(zoom_in, zoom_out)
    check(src)
    x, angles = as_nd(src), _radians(rotation_degrees, src)
    channels, height, width = x.shape[-3:]
    cos, sin = nd.cos(angles), nd.sin(angles)
    if zoom_in or zoom_out:
        growth = abs(cos) + abs(sin) * max(height / width, width / height)  # of the box around the turned image
        cos, sin = (each / growth if zoom_in else each * growth for each in (cos, sin))
    down = constant(numpy.arange(height)[:, None] - (height - 1) / 2, angles)
    across = constant(numpy.arange(width) - (width - 1) / 2, angles)
    rows = _neighbours(across * sin + (down * cos + (height - 1) / 2), height)
    columns = _neighbours(across * cos - (down * sin - (width - 1) / 2), width)
    pixels = x.reshape(-1, channels, height * width).transpose((0, 2, 1)).reshape(-1, channels)
    starts = constant(numpy.arange(0, len(pixels), height * width)[:, None, None], angles)
    terms = []
    for (row, row_weight), (column, column_weight) in itertools.product(rows, columns):
        # Clipped to its own image, as even a weight of 0 would let in a neighbour's NaN.
        index = starts + nd.clip(row, 0, height - 1) * width + nd.clip(column, 0, width - 1)
        terms.append(nd.take(pixels, index) * (row_weight * column_weight).astype(x.dtype).expand_dims(-1))
    return like(nd.add_n(*terms).transpose((0, 3, 1, 2)).reshape(x.shape), src)


def random_rotate(
    src: NDArray, angle_limits: tuple[float, float], zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """`imrotate` by an angle within `angle_limits`, which `numpy.random` draws for each image."""
    check(src)
    low, high = checks.interval("angle_limits", angle_limits, -math.inf)
    return imrotate(src, numpy.random.uniform(low, high, src.shape[:-3]), zoom_in, zoom_out)
