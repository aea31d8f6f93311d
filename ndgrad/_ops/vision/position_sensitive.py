"""Pooling over regions of interest where each part of a region has feature maps of its own."""

from ndgrad._core.array import NDArray
from ndgrad._ops.registry import operator
from ndgrad._ops.shared import boxes, interpolation, regions
from ndgrad._ops.shared.interpolation import Taps, counting, trailing
from ndgrad._primitives import elementwise, index, layout, reduce


def _check_counts(data: NDArray, **counts: int) -> None:
    for name, count in counts.items():
        if count < 1:
            raise ValueError(f"{name} must be positive, got {count}")
    if data.shape[1] != (wanted := counts["output_dim"] * counts["group_size"] ** 2):
        raise ValueError(f"data must have output_dim * group_size ** 2 = {wanted} channels, got {data.shape[1]}")


def _spans(corners: list[NDArray], scale: float, shift: float, bins: int) -> list[tuple[NDArray, NDArray]]:
    """Where the regions start and the length of their bins, down and then across."""
    left, top, right, bottom = map(elementwise.round_away, corners)
    ends = [(first * scale - shift, (last + 1) * scale - shift) for first, last in ((top, bottom), (left, right))]
    return [(start, elementwise.maximum(end - start, 0.1) / bins) for start, end in ends]


def _cells(bins: int, cells: int, like: NDArray) -> NDArray:
    """For each bin along a side, the one that it starts in when the side is cut into `cells` instead."""
    return elementwise.floor_divide(index.iota(bins, like.context) * cells, bins)


@operator("_contrib_PSROIPooling", "contrib.PSROIPooling")
def ps_roi_pooling(
    data: NDArray, rois: NDArray, spatial_scale: float, output_dim: int, pooled_size: int, group_size: int = 0
) -> NDArray:
    """The mean of each bin of each region, as (regions, output_dim, pooled_size, pooled_size).

    `data` has a channel for each output and each of `group_size` by `group_size` parts, by default one for each bin.
    `rois` is as for `ROIPooling`, but is rounded before it is scaled.
    """
    x, image, corners = regions.unpacked(data, rois)
    groups = group_size or pooled_size
    _check_counts(x, output_dim=output_dim, pooled_size=pooled_size, group_size=groups)
    layout.check_room((rois.shape[0], output_dim, pooled_size, pooled_size), x.dtype, x.context)
    x = layout.reshape(x, (x.shape[0], output_dim, groups, groups, *x.shape[2:]))
    for axis in (2, 3) if groups != pooled_size else ():
        x = index.gather(x, _cells(pooled_size, groups, x), axis)
    shares = []
    for span, length in zip(_spans(corners, spatial_scale, 0, pooled_size), x.shape[4:], strict=True):
        (start, size), grid = (trailing(each, 2) for each in span), (1, pooled_size, length)
        number, pixel = counting(grid, 1, x), counting(grid, 2, x)
        first, end = elementwise.floor(number * size + start), elementwise.ceil((number + 1) * size + start)
        inside = elementwise.greater_equal(pixel, first) * elementwise.less(pixel, end)
        shares.append(inside / elementwise.nonzero(reduce.sum(inside, (2,))))
    return layout.astype(regions.weighted_by_position(x, image, *shares), data.dtype)


@operator(
    "_contrib_DeformablePSROIPooling",
    "contrib.DeformablePSROIPooling",
    outputs_in_mxnet=2,
    required=("spatial_scale", "output_dim", "group_size", "pooled_size"),
    optional=dict(trans=lambda p: not p.no_trans),
    precision="wide",
)
def deformable_ps_roi_pooling(
    data: NDArray,
    rois: NDArray,
    trans: NDArray | None = None,
    spatial_scale: float | None = None,
    output_dim: int = 0,
    group_size: int = 0,
    pooled_size: int = 0,
    part_size: int = 0,
    sample_per_part: int = 1,
    trans_std: float = 0,
    no_trans: bool = False,
) -> NDArray:
    """`PSROIPooling` by `sample_per_part` bilinear samples each way, in bins that `trans` moves.

    `trans` is (regions, 2 * classes, part_size, part_size): an x and a y for each class's share of the outputs, in
    units of `trans_std` times the region's size. Samples outside the image do not count.
    """
    if spatial_scale is None:
        raise TypeError("needs the argument 'spatial_scale'")
    x, image, corners = regions.unpacked(data, rois)
    (images, _, height, width), count, bins, parts = x.shape, rois.shape[0], pooled_size, part_size or pooled_size
    _check_counts(
        x,
        output_dim=output_dim,
        pooled_size=bins,
        group_size=group_size,
        part_size=parts,
        sample_per_part=sample_per_part,
    )
    layout.check_room((count, bins, bins, sample_per_part, sample_per_part), x.dtype, x.context)
    if no_trans:
        trans = layout.full((count, 2, parts, parts), 0, data.dtype, data.context)
    elif trans is None:
        raise ValueError("needs trans, or no_trans=True")
    classes = trans.shape[1] // 2 if trans.ndim == 4 else 0
    if not classes or trans.shape != (count, 2 * classes, parts, parts) or output_dim % classes:
        raise ValueError(
            f"trans must have shape ({count}, 2 * classes, {parts}, {parts}), where classes divides output_dim, "
            f"got {trans.shape}"
        )
    trans = layout.reshape(boxes.floats(rois=rois, trans=trans)[1], (count, classes, 2, parts, parts))
    trans = index.gather(index.gather(trans, _cells(bins, parts, x), 3), _cells(bins, parts, x), 4)
    moves = boxes.fields(layout.transpose(trans, (0, 1, 3, 4, 2)))[::-1]

    grid, sides = (count, classes, bins, bins, sample_per_part), []
    for axis, span in enumerate(_spans(corners, spatial_scale, 0.5, bins)):
        (start, size), length = (trailing(each, 4) for each in span), x.shape[2 + axis]
        at = counting(grid, 2 + axis, x) * size + start + trailing(moves[axis]) * trans_std * (size * bins)
        at = at + counting(grid, 4, x) * (size / sample_per_part)
        inside = interpolation.between(at, -0.5, length - 0.5)
        places, weights = interpolation.clamped(at, length, inside)
        weights = weights / trailing(elementwise.nonzero(reduce.sum(inside, (4,))))
        sides.append(Taps(places, weights).reshaped(*grid[:4], 2 * sample_per_part))

    # Each class and part of each image is an image of its own. An absent image stays negative.
    cells = _cells(bins, group_size, x)
    image = (trailing(image, 3) * classes + index.positions(grid[:4], 1, x)) * group_size + trailing(cells)
    taps = interpolation.crossed(image * group_size + cells, sides[0], sides[1], height, width)
    x = layout.reshape(x, (images * classes, output_dim // classes, group_size**2 * height * width))
    pooled = interpolation.sampled(interpolation.pixel_table(layout.transpose(x, (0, 2, 1))), taps)
    return layout.astype(
        layout.reshape(layout.transpose(pooled, (0, 1, 4, 2, 3)), (count, output_dim, bins, bins)), data.dtype
    )
