"""Primitives that choose among boxes, or within them. All give int64, so gradients follow what is then gathered."""

import numpy

import ndgrad._cpu.boxes  # noqa: F401
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive

MOST_PIXELS = 2**31 - 1  # vector lanes hold positions within an image in 32 bits


def _suppressed_shape(boxes: NDArray, index: NDArray, threshold: float) -> Shape:
    if index.ndim != 2 or boxes.shape != (index.shape[0], 5, index.shape[1]):
        raise ValueError(f"boxes of shape {boxes.shape} do not fit groups of shape {index.shape}")
    return index.shape


def _partners_shape(preferences: NDArray, index: NDArray, columns: int) -> Shape:
    tables, rows, depth = preferences.shape
    if index.shape != (tables, rows * depth):
        raise ValueError(f"preferences of shape {preferences.shape} do not fit a ranking of shape {index.shape}")
    return tables, rows + columns


def _winners_shape(x: NDArray, index: NDArray) -> Shape:
    if x.shape[1] * x.shape[2] > MOST_PIXELS:
        raise ValueError(f"an image is limited to {MOST_PIXELS} pixels")
    return index.shape[0], x.shape[3]


# `boxes` is (rows, 5, length): left, top, right, bottom and area, best box first. `index` has each box's group, or -1
# to leave it out. The result is `index`, with -1 also for each box whose intersection over union with an earlier one
# of its group, which was itself kept, is at least `threshold`.
suppress = Primitive(
    "suppress",
    shape=_suppressed_shape,
    dtypes=dict(index=numpy.int64),
    params=("threshold",),
    dtype=numpy.int64,
    vjp=dict(boxes=None, index=None),
)

# `preferences` is (tables, rows, depth): the columns that each row would take. `index` ranks a table's preferences by
# their flat positions, with any of -1 last. Each is granted in turn if its row and its column are free, up to `depth`
# in all. Gives each row's column and then each column's row, or -1.
match = Primitive(
    "match",
    shape=_partners_shape,
    dtypes=dict(index=numpy.int64),
    params=("columns",),
    vjp=dict(preferences=None, index=None),
)

# `x` is (images, height, width, channels), and each row of `index` a region in it: image, top, bottom, left and right.
# Gives, for each region and channel, the flat position in `x` of the first greatest element, or of the last NaN.
# An empty region gives `x.size`.
region_argmax = Primitive(
    "region_argmax",
    shape=_winners_shape,
    dtypes=dict(index=numpy.int64),
    dtype=numpy.int64,
    vjp=dict(x=None, index=None),
)
