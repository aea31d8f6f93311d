"""Greedy suppression of ranked boxes, for the operators that list the survivors."""

from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._ops.shared import boxes
from ndgrad._primitives import elementwise, index, layout, reduce, sort

_SHORT = 4096  # no row this short is worth cutting up
_STEP, _LEVELS = 4, 4  # rows shrink by this factor, at most this often


def survivors(corners: NDArray, listed: NDArray, classes: NDArray | None, threshold: float) -> tuple[NDArray, NDArray]:
    """The positions of the boxes that are kept, followed by the others, and how many are kept, as (batch, 1).

    `corners` is (batch, length, 4), best first, and the int64 mask `listed` says which take part. A box goes if it
    overlaps a better one of its class, which was itself kept, by more than `threshold`.
    """
    real: type[numpy.floating[Any]] = numpy.float64 if corners.dtype is numpy.float64 else numpy.float32
    # The primitive suppresses at its threshold too, and a subnormal one may be read as zero.
    above = float(numpy.nextafter(real(threshold), real(numpy.inf)) if threshold else numpy.finfo(real).tiny)
    corners, length = layout.stop_gradient(corners), listed.shape[1]
    if classes is None:
        kept = boxes.suppressed(corners, listed - 1, above)
    else:
        classes = layout.cast(elementwise.clip(layout.stop_gradient(classes), -(2**60), 2**60), numpy.int64)
        groups = elementwise.where(listed, classes - reduce.min(classes, (1,)), -1)
        kept = (_by_class if length > _STEP * _SHORT else boxes.suppressed)(corners, groups, above)
    gone = elementwise.less(kept, 0)
    return sort.order(gone, length, False), length - reduce.sum(gone, (1,))


def _by_class(corners: NDArray, groups: NDArray, threshold: float) -> NDArray:
    """`boxes.suppressed`, whose work is the square of a row's length, on rows not much longer than a class.

    Shapes cannot follow the sizes of the classes. So the boxes are sorted by class and cut up at several strides, and
    each class is left to the shortest rows that are sure to hold it.
    """
    batch, length = groups.shape
    order = sort.order(groups, length, False)
    corners, groups = boxes.rows_at(corners, order), index.take_along(groups, order, 1)
    starts = sort.search_left(groups, groups)
    sizes, places = sort.search(groups, groups) - starts, index.positions(groups.shape, 1, groups)
    strides = [length // _STEP**level for level in range(1, _LEVELS + 1) if length // _STEP**level >= _SHORT]
    kept = boxes.suppressed(corners, elementwise.where(elementwise.greater(sizes, strides[0]), groups, -1), threshold)
    for stride, shorter in zip(strides, [*strides[1:], 0], strict=True):
        # A row is two strides long, and takes the classes that start in the first.
        grid = batch, -(-length // stride), 2 * stride
        fits = elementwise.less_equal(sizes, stride) * elementwise.greater(sizes, shorter)
        slots = places + elementwise.floor_divide(starts, stride) * stride
        slots = index.flat_index((batch, grid[1] * grid[2]), slots, 1)
        rows = batch * grid[1], grid[2]
        spread = index.put(layout.full((*rows, 4), 0, corners.dtype, corners.context), slots, corners)
        chosen = index.put(
            layout.full(rows, -1, numpy.int64, groups.context), slots, elementwise.where(fits, groups, -1)
        )
        found = layout.reshape(boxes.suppressed(spread, chosen, threshold), (chosen.size,))
        kept = elementwise.maximum(kept, index.gather(found, slots, 0))
    return index.put(kept, index.flat_index(kept.shape, order, 1), kept)
