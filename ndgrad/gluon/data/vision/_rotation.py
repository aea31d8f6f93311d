"""Rotating tensors about their centre."""

import itertools
import math

import numpy

from ndgrad import ndarray as nd
from ndgrad._errors import InvalidType, InvalidValue
from ndgrad._ops.legacy.image import constant


def check(x: nd.NDArray) -> None:
    if not isinstance(x, nd.NDArray) or x.dtype is not numpy.float32:
        raise InvalidType("only a float32 NDArray can be rotated; apply ToTensor first")
    if x.ndim not in (3, 4):
        raise InvalidValue(f"a rotation needs shape (channels, height, width) or a batch, got shape {x.shape}")


def rotated(x: nd.NDArray, degrees: float, zoom_in: bool, zoom_out: bool) -> nd.NDArray:
    """Anticlockwise and bilinear, with zeros from outside the image."""
    height, width = x.shape[-2:]
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    growth = abs(cos) + abs(sin) * max(height / width, width / height)  # of the box around the turned image
    scale = 1 / growth if zoom_in else growth if zoom_out else 1
    down, across = (numpy.arange(length) - (length - 1) / 2 for length in (height, width))
    rows = scale * (across * sin + down[:, None] * cos) + (height - 1) / 2
    columns = scale * (across * cos - down[:, None] * sin) + (width - 1) / 2
    flat, terms = x.reshape(-1, height * width), []
    for row, column in itertools.product(*[(numpy.floor(each), numpy.floor(each) + 1) for each in (rows, columns)]):
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        weights = (1 - abs(rows - row)) * (1 - abs(columns - column)) * inside
        index = nd.array((row * width + column) * inside, x.context, "int64")
        terms.append(nd.take(flat, index, axis=1) * constant(weights, x))
    return nd.add_n(*terms).reshape(x.shape)
