"""Convolutions whose taps are moved by learnt offsets."""

from typing import Literal

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._ops.nd.matmul import check_bias
from ndgrad._ops.nn.conv import FILTERS, _check_weight, _finished, _geometry
from ndgrad._ops.registry import operator
from ndgrad._ops.shared import interpolation
from ndgrad._ops.shared.boxes import fields, floats
from ndgrad._ops.shared.interpolation import Taps, counting, trailing
from ndgrad._ops.vision.multibox import _check_shape
from ndgrad._primitives import elementwise, index, layout
from ndgrad._primitives.conv import Geometry
from ndgrad._primitives.matmul import matmul


def _unfaded(at: NDArray, length: int) -> Taps:
    return interpolation.clamped(at, length, elementwise.greater_equal(at, 0) * elementwise.less(at, length))


def _deformed(given: dict[str, NDArray | None], kernel: Shape, geometry: Geometry, filters: int, parts: int) -> NDArray:
    """Each of `parts` of the channels has its own offsets."""
    present = {name: each for name, each in given.items() if each is not None}
    arrays = dict(zip(present, floats(**present), strict=True))
    x, offset, weight, mask = arrays["data"], arrays["offset"], arrays["weight"], arrays.get("mask")
    interpolation.check_size("kernel", kernel)
    interpolation.check_images(data=x)
    (batch, channels, height, width), groups = x.shape, geometry.groups
    _check_weight(weight, filters, channels, kernel, groups, None)
    if parts < 1 or channels % parts:
        raise ValueError(f"num_deformable_group {parts} must divide the {channels} channels")
    size, count = geometry.positions((height, width), kernel), kernel[0] * kernel[1]
    _check_shape("offset", offset, batch, 2 * parts * count, *size)

    grid = batch, *size, *kernel, parts
    moves = fields(layout.transpose(layout.reshape(offset, (batch, parts, *kernel, 2, *size)), (0, 5, 6, 2, 3, 1, 4)))
    sides = []
    for axis, move in enumerate(moves):
        usual = (
            counting(grid, 1 + axis, x) * geometry.stride[axis] + counting(grid, 3 + axis, x) * geometry.dilate[axis]
        )
        # MXNet's two operators treat the border differently.
        sides.append(
            (_unfaded if mask is None else interpolation.fading)(usual - geometry.pad[axis] + move, x.shape[2 + axis])
        )
    image = index.positions(grid, 0, x) * parts + index.positions(grid, 5, x)
    taps = interpolation.crossed(image, sides[0], sides[1], height, width)
    if mask is not None:
        _check_shape("mask", mask, batch, parts * count, *size)
        mask = layout.transpose(layout.reshape(mask, (batch, parts, *kernel, *size)), (0, 4, 5, 2, 3, 1))
        taps = Taps(taps.places, taps.weights * trailing(mask))

    pixels = layout.transpose(layout.reshape(x, (batch, parts, channels // parts, height, width)), (0, 1, 3, 4, 2))
    table, share = interpolation.pixel_table(pixels), channels // groups
    weight = layout.transpose(layout.reshape(weight, (groups, filters // groups, share, count)), (0, 1, 3, 2))
    weight = layout.reshape(weight, (groups, filters // groups, count * share))

    def piece(places: NDArray, weights: NDArray) -> NDArray:
        rows = places.shape[0]
        patches = layout.reshape(interpolation.sampled(table, Taps(places, weights)), (rows, count, groups, share))
        patches = layout.reshape(layout.transpose(patches, (2, 0, 1, 3)), (groups, rows, count * share))
        return layout.transpose(matmul(patches, weight, False, True), (1, 0, 2))

    y = interpolation.in_pieces(
        piece, 4 * count * channels, *taps.reshaped(batch * size[0] * size[1], count * parts, 4)
    )
    y = layout.transpose(layout.reshape(y, (batch, *size, filters)), (0, 3, 1, 2))
    return layout.astype(_finished(y, arrays.get("bias"), None), present["data"].dtype)


@operator("_contrib_DeformableConvolution", "contrib.DeformableConvolution", **FILTERS)
def deformable_convolution(
    data: NDArray,
    offset: NDArray,
    weight: NDArray,
    bias: NDArray | None = None,
    kernel: Shape = (),
    stride: Shape = (),
    dilate: Shape = (),
    pad: Shape = (),
    num_filter: int | None = None,
    num_group: int = 1,
    num_deformable_group: int = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    layout: Literal["NCHW"] | None = None,
) -> NDArray:
    """A 2-d `Convolution` that reads each tap away from its place, between pixels.

    `offset` is (batch, num_deformable_group * taps * 2, *the result's size), with y before x.
    `workspace` has no effect.
    """
    geometry, filters = _geometry(kernel, stride, dilate, pad, num_group), num_filter or len(weight)
    check_bias(bias, no_bias, filters)
    return _deformed(
        dict(data=data, offset=offset, weight=weight, bias=bias), kernel, geometry, filters, num_deformable_group
    )


@operator("_contrib_ModulatedDeformableConvolution", "contrib.ModulatedDeformableConvolution", **FILTERS)
def modulated_deformable_convolution(
    data: NDArray,
    offset: NDArray,
    mask: NDArray,
    weight: NDArray,
    bias: NDArray | None = None,
    kernel: Shape = (),
    stride: Shape = (),
    dilate: Shape = (),
    pad: Shape = (),
    num_filter: int | None = None,
    num_group: int = 1,
    num_deformable_group: int = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    im2col_step: int = 64,
    layout: Literal["NCHW"] | None = None,
) -> NDArray:
    """`DeformableConvolution` with each tap multiplied by `mask`, which has half the channels of `offset`.

    `workspace` and `im2col_step` have no effect.
    """
    geometry, filters = _geometry(kernel, stride, dilate, pad, num_group), num_filter or len(weight)
    check_bias(bias, no_bias, filters)
    arrays = dict(data=data, offset=offset, mask=mask, weight=weight, bias=bias)
    return _deformed(arrays, kernel, geometry, filters, num_deformable_group)
