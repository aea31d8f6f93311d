"""Averages of bilinear samples over regions of interest, upright or rotated."""

import math
from typing import NamedTuple

import ndgrad._cpu.roi_align  # noqa: F401
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.device import device_of
from ndgrad._core.dispatch import Primitive
from ndgrad._core.tracer import Tracer
from ndgrad._ops.registry import operator
from ndgrad._ops.shared import interpolation, regions
from ndgrad._ops.shared.boxes import select
from ndgrad._ops.shared.conversion import values_of
from ndgrad._ops.shared.interpolation import Taps, counting, in_pieces, trailing
from ndgrad._primitives import elementwise, index, layout, reduce
from ndgrad._primitives.matmul_no_nan import matmul_no_nan

# Samples whose number follows the bin's size are over half a pixel apart, so this many span a pixel's two sides.
_NEAR = 5


def _neighbours(at: NDArray, length: int) -> Taps:
    return interpolation.clamped(at, length, interpolation.between(at, -1, length))


def _bin_taps(start: NDArray, size: NDArray, bins: int, length: int, ratio: int) -> Taps:
    """For one axis, (regions, bins, 2 * ratio) taps that average `ratio` samples in each bin."""
    grid, size = (1, bins, ratio), trailing(size / bins, 2)
    at = trailing(start, 2) + counting(grid, 1, size) * size + (counting(grid, 2, size) + 0.5) * size / ratio
    places, weights = _neighbours(at, length)
    return Taps(places, weights / ratio).reshaped(start.shape[0], bins, 2 * ratio)


def _bin_weights(start: NDArray, size: NDArray, bins: int, length: int, ratio: int) -> NDArray:
    """For one axis, the share of each pixel in each bin, as (regions, bins, length)."""
    grid = start.shape[0], bins, length, _NEAR
    if ratio > 0:
        places, weights = _bin_taps(start, size, bins, length, ratio)
        places, weights = (layout.reshape(each, (grid[0], bins, 1, 2 * ratio)) for each in (places, weights))
    else:
        # The number of samples depends on values, so each pixel finds those near it instead.
        size = trailing(size / bins, 3)
        start, count = trailing(start, 3) + counting(grid, 1, size) * size, elementwise.ceil(size)
        safe = elementwise.maximum(count, 1)
        first = elementwise.floor((counting(grid, 2, size) - 1 - start) * safe / elementwise.maximum(size, 1) - 0.5)
        number = elementwise.relu(first) + counting(grid, 3, size)
        places, weights = _neighbours(start + (number + 0.5) * size / safe, length)
        weights = select(trailing(elementwise.less(number, count)), weights / trailing(safe), 0)
        places, weights = Taps(places, weights).reshaped(*grid[:3], 2 * _NEAR)
    own = elementwise.equal(places, index.positions(grid, 2, places))
    return layout.reshape(reduce.sum(select(own, weights, 0), (3,)), grid[:3])


class Binning(NamedTuple):
    """The settings of `ROIAlign`."""

    size: Shape
    scale: float
    ratio: int
    aligned: bool


def composed(x: NDArray, rois: NDArray, binning: Binning, by_position: bool = False) -> NDArray:
    x, image, corners = regions.unpacked(x, rois)
    (images, channels, height, width), ((rows, columns), scale, ratio, aligned) = x.shape, binning
    left, top, right, bottom = (each * scale - 0.5 * aligned for each in corners)
    tall, wide = (each if aligned else elementwise.maximum(each, 1) for each in (bottom - top, right - left))
    gathered = 4 * ratio**2 * rows * columns

    if ratio > 0 and not by_position and gathered * regions.GATHER_COST < regions.product_cost(x, rows):
        table = interpolation.pixel_table(layout.transpose(x, (0, 2, 3, 1)))

        def piece(image: NDArray, top: NDArray, tall: NDArray, left: NDArray, wide: NDArray) -> NDArray:
            count, taps = image.shape[0], 2 * ratio
            down = _bin_taps(top, tall, rows, height, ratio).reshaped(count, rows, 1, taps)
            across = _bin_taps(left, wide, columns, width, ratio).reshaped(count, 1, columns, taps)
            bins = interpolation.sampled(table, interpolation.crossed(trailing(image, 2), down, across, height, width))
            return layout.transpose(bins, (0, 3, 1, 2))

        return in_pieces(piece, gathered * channels, image, top, tall, left, wide)

    def weights(start: NDArray, size: NDArray, bins: int, length: int) -> NDArray:
        cost = 4 * bins * length * max(ratio, _NEAR)
        return in_pieces(lambda *some: _bin_weights(some[0], some[1], bins, length, ratio), cost, start, size)

    down, across = weights(top, tall, rows, height), weights(left, wide, columns, width)
    if not by_position:
        return regions.weighted(x, image, down, across)
    x = layout.reshape(x, (images, channels // (rows * columns), rows, columns, height, width))
    return regions.weighted_by_position(x, image, down, across)


def _shape(x: NDArray, rois: NDArray, binning: Binning, _column: int = 0) -> Shape:
    return (rois.shape[0], x.shape[1], *binning.size)


def _rois_vjp(g: NDArray, x: NDArray, rois: NDArray, binning: Binning) -> NDArray:
    image = layout.full((rois.shape[0], 1, 1, 1), 0, g.dtype, g.context)
    corners = [
        reduce.sum(elementwise.multiply_no_nan(g, _slopes(x, rois, binning, at)), (1, 2, 3)) for at in range(1, 5)
    ]
    return layout.reshape(layout.concat(image, *corners, 1), rois.shape)


def _rois_used(used: NDArray, input_shape: Shape) -> NDArray:
    return layout.broadcast_to(layout.reshape(reduce.sum(used, (1, 2, 3)), (input_shape[0], 1)), input_shape)


_aligned = Primitive(
    "roi_align",
    shape=_shape,
    params=("binning",),
    vjp=dict(x=lambda g, rois, binning, input_shape: _spread(g, rois, binning, input_shape), rois=_rois_vjp),
    composition=composed,
    first_order=True,
    linear=("x",),
    uses=dict(
        x=lambda used, rois, binning, input_shape: _spread(abs(used), rois, binning, input_shape), rois=_rois_used
    ),
)
# These are never recorded, since higher orders go through the composition.
_spread: Primitive = Primitive(
    "roi_spread", shape=lambda *args: args[-1], params=("binning", "shape"), vjp=dict.fromkeys(("head", "rois"))
)
# The derivative of each result for one column of its region.
_slopes = Primitive("roi_slopes", shape=_shape, params=("binning", "column"), vjp=dict.fromkeys(("x", "rois")))


@operator("_contrib_ROIAlign", "contrib.ROIAlign")
def roi_align(
    data: NDArray,
    rois: NDArray,
    pooled_size: Shape,
    spatial_scale: float,
    sample_ratio: int = -1,
    position_sensitive: bool = False,
    aligned: bool = False,
) -> NDArray:
    """The mean of bilinear samples in each of `pooled_size` bins of each region, as (regions, channels, *pooled_size).

    A row of `rois` is an image's number, then left, top, right and bottom, which are multiplied by `spatial_scale`.
    A bin has `sample_ratio` samples each way or, unless that is positive, its length rounded up. `aligned` moves the
    regions by half a pixel, and lets them be smaller than one. `position_sensitive` gives each bin its own channels.
    """
    x, rois = regions.checked(data, rois)
    interpolation.check_size("pooled_size", pooled_size)
    channels, (rows, columns) = x.shape[1], pooled_size
    layout.check_room((rois.shape[0] or 1, max(pooled_size), sample_ratio), x.dtype, x.context)
    layout.check_room((rois.shape[0], 1 if position_sensitive else channels, rows, columns), x.dtype, x.context)
    binning = Binning(pooled_size, spatial_scale, sample_ratio, aligned)
    if not position_sensitive:
        return layout.astype(_aligned(x, rois, binning), data.dtype)
    if channels % (rows * columns):
        raise ValueError(f"position_sensitive needs a multiple of {rows * columns} channels, got {channels}")
    return layout.astype(composed(x, rois, binning, True), data.dtype)


def _most_samples(sides: NDArray, bins: int, reach: int) -> int:
    """Along one side of a bin, in any region. Shape inference has no values, and no need of this number."""
    if not sides.size or type(device_of(sides.context)) is Tracer:
        return 1
    longest = reduce.max(layout.stop_gradient(sides), tuple(range(sides.ndim)))
    most = values_of(elementwise.ceil(longest / bins)).item()
    if not most <= -(-reach // bins):
        raise ValueError(f"without a sampling_ratio, a scaled region's sides are limited to {reach}")
    return int(most)


@operator("_contrib_RROIAlign", "contrib.RROIAlign")
def rotated_roi_align(
    data: NDArray, rois: NDArray, pooled_size: Shape, spatial_scale: float, sampling_ratio: int = -1
) -> NDArray:
    """`ROIAlign` for rows of an image's number, the centre's x and y, the width, the height and an angle in degrees.

    Unless `sampling_ratio` is positive, a region's sides are limited to twice the longer side of `data`.
    """
    x, image, (*sides, degrees) = regions.unpacked(data, rois, 6)
    interpolation.check_size("pooled_size", pooled_size)
    (_, channels, height, width), (rows, columns) = x.shape, pooled_size
    centre_x, centre_y, wide, tall = (each * spatial_scale for each in sides)
    tall, wide, reach = elementwise.maximum(tall, 1), elementwise.maximum(wide, 1), 2 * max(height, width)
    if sampling_ratio > 0:
        grid = 1, rows, columns, sampling_ratio, sampling_ratio
    else:
        grid = 1, rows, columns, _most_samples(tall, rows, reach), _most_samples(wide, columns, reach)
    layout.check_room(grid, x.dtype, x.context)
    layout.check_room((rois.shape[0], channels, rows, columns), x.dtype, x.context)
    table, taps = interpolation.pixel_table(layout.transpose(x, (0, 2, 3, 1))), 4 * grid[3] * grid[4]

    def offsets(size: NDArray, axis: int) -> tuple[NDArray, NDArray]:
        """Each sample's distance from the centre along one side, and its share in its bin."""
        step, number = size / grid[axis], counting(grid, axis + 2, size)
        if sampling_ratio > 0:
            count = layout.full(size.shape, sampling_ratio, size.dtype, size.context)
        else:
            count = elementwise.ceil(layout.stop_gradient(step))
        at = counting(grid, axis, size) * step - size / 2 + (number + 0.5) * step / count
        return at, elementwise.less(number, count) / count

    def piece(*fields: NDArray) -> NDArray:
        image, centre_x, centre_y, wide, tall, angle = (trailing(each, 4) for each in fields)
        (v, v_share), (u, u_share) = offsets(tall, 1), offsets(wide, 2)
        cos, sin, count = elementwise.cos(angle), elementwise.sin(angle), image.shape[0]
        down, across = (
            _neighbours(v * cos - u * sin + centre_y, height),
            _neighbours(u * cos + v * sin + centre_x, width),
        )
        share = v_share * u_share
        places, weights = interpolation.crossed(
            select(elementwise.greater(share, 0), image, -1), down, across, height, width
        )
        found = Taps(places, weights * trailing(share)).reshaped(count * rows * columns, taps)
        if by_product:
            shape = found.places.shape[0], table.shape[0]
            shares = layout.full((math.prod(shape),), 0, x.dtype, x.context)
            shares = index.scatter_add(shares, index.flat_index(shape, found.places + 1, 1), found.weights, 0)
            bins = matmul_no_nan(layout.reshape(shares, shape), table, sparse_a=True)
        else:
            bins = interpolation.sampled(table, found)
        return layout.transpose(layout.reshape(bins, (count, rows, columns, channels)), (0, 3, 1, 2))

    by_product = taps * regions.GATHER_COST > table.shape[0]
    cost = rows * columns * max(4 * taps, table.shape[0] * by_product)
    fields = image, centre_x, centre_y, wide, tall, degrees * (math.pi / 180)
    return layout.astype(in_pieces(piece, cost, *fields), data.dtype)
