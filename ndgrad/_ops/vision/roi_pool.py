"""Pooling over regions of interest."""

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._ops.registry import operator
from ndgrad._ops.shared import boxes
from ndgrad._primitives import elementwise, index, layout
from ndgrad._primitives.boxes import region_argmax


def _bins(first: NDArray, last: NDArray, grid: Shape, axis: int, length: int) -> list[NDArray]:
    """Where the bins of each region begin and end, along one axis of an image."""
    size = elementwise.maximum(last - first + 1, 1) / grid[axis]
    counts = layout.cast(index.positions(grid, axis, first), first.dtype)
    edges = elementwise.floor(counts * size) + first, elementwise.ceil((counts + 1) * size) + first
    return [index.as_index(each, length + 1, "clip") for each in edges]


@operator("ROIPooling", npx="roi_pooling", outputs_in_mxnet=2)
def roi_pooling(data: NDArray, rois: NDArray, pooled_size: Shape, spatial_scale: float) -> NDArray:
    """The greatest value in each of `pooled_size` bins of each region, as (regions, channels, *pooled_size).

    A row of `rois` is an image's number, then the left, top, right and bottom pixels, which are multiplied by
    `spatial_scale` and rounded. A bin outside its image, or of an image that is not in the batch, gives 0. The gradient
    goes to the first greatest element of each bin.
    """
    dtype = data.dtype
    data, rois = boxes.floats(data=data, rois=layout.stop_gradient(rois))
    if data.ndim != 4 or rois.ndim != 2 or rois.shape[1] != 5:
        raise ValueError(
            f"data must be (batch, channels, height, width) and rois (regions, 5), got {data.shape} and {rois.shape}"
        )
    if len(pooled_size) != 2 or min(pooled_size) < 1:
        raise ValueError(f"pooled_size must be two positive lengths, got {pooled_size}")
    if not 0 <= spatial_scale <= 1:
        raise ValueError(f"spatial_scale must be from 0 to 1, got {spatial_scale}")
    images, channels, height, width = data.shape
    grid = (rois.shape[0], *pooled_size)
    layout.check_room((*grid, channels), data.dtype, data.context)
    image, *corners = boxes.fields(layout.reshape(rois, (grid[0], 1, 1, 5)))
    left, top, right, bottom = (elementwise.round_away(each * float(numpy.float32(spatial_scale))) for each in corners)
    present = elementwise.greater(image, -1) * elementwise.less(elementwise.trunc(image), images)
    (top, bottom), (left, right) = _bins(top, bottom, grid, 1, height), _bins(left, right, grid, 2, width)
    edges = index.as_index(image, max(images, 1), "clip"), top, boxes.select(present, bottom, 0), left, right
    regions = boxes.joined(*[layout.broadcast_to(each, grid) for each in edges])

    # With channels last, neighbouring lanes or threads search the same bin.
    pixels = layout.reshape(layout.transpose(data, (0, 2, 3, 1)), (data.size,))
    winners = region_argmax(
        layout.reshape(pixels, (images, height, width, channels)), layout.reshape(regions, (regions.size // 5, 5))
    )
    pooled = index.gather(layout.concat(pixels, layout.full((1,), 0, data.dtype, data.context), 0), winners, 0)
    return layout.astype(layout.transpose(layout.reshape(pooled, (*grid, channels)), (0, 3, 1, 2)), dtype)
