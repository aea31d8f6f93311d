"""Convolutions whose taps are moved by learnt offsets."""

import math
from typing import Literal

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._ops.nd.matmul import check_bias
from ndgrad._ops.nn.conv import FILTERS, _check_weight, _finished, geometry_of
from ndgrad._ops.registry import operator
from ndgrad._ops.shared import interpolation
from ndgrad._ops.shared.boxes import floats
from ndgrad._ops.shared.interpolation import counting
from ndgrad._ops.shared.sampling import Reading, sample
from ndgrad._ops.vision.multibox import _check_shape
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives.conv import Geometry, conv


def _usual_points(kernel: Shape, size: Shape, geometry: Geometry, like: NDArray) -> NDArray:
    """Where each tap lies without its offset, as (taps, 2, positions)."""
    grid, sides = (*kernel, 1, *size), []
    for axis in (0, 1):
        window = counting(grid, 3 + axis, like) * geometry.stride[axis] - geometry.pad[axis]
        sides.append(layout.broadcast_to(window + counting(grid, axis, like) * geometry.dilate[axis], grid))
    return layout.reshape(layout.concat(*sides, 2), (math.prod(kernel), 2, math.prod(size)))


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

    if mask is not None:
        _check_shape("mask", mask, batch, parts * count, *size)
    usual, positions = _usual_points(kernel, size, geometry, x), math.prod(size)
    weight = layout.reshape(weight, (filters, channels // groups * count, 1, 1))
    # MXNet's two operators treat the border differently.
    reading = Reading.CUT if mask is None else Reading.FADING

    def piece(x: NDArray, offset: NDArray, mask: NDArray | None = None) -> NDArray:
        images = x.shape[0] * parts
        points = layout.reshape(offset, (images, count, 2, positions)) + usual
        patches = sample(layout.reshape(x, (images, channels // parts, height, width)), points, reading)
        if mask is not None:
            patches = elementwise.multiply_no_nan(layout.reshape(mask, (images, 1, count, positions)), patches)
        patches = layout.reshape(patches, (x.shape[0], channels * count, *size))
        return conv(patches, weight, Geometry((1, 1), (0, 0), (1, 1), groups))

    y = interpolation.in_pieces(piece, channels * count * positions, x, offset, *([] if mask is None else [mask]))
    return layout.astype(_finished(y, arrays.get("bias"), None), present["data"].dtype)


@operator("_contrib_DeformableConvolution", "contrib.DeformableConvolution", precision="wide", **FILTERS)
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
    geometry, filters = geometry_of(kernel, stride, dilate, pad, num_group), num_filter or len(weight)
    check_bias(bias, no_bias, filters)
    return _deformed(
        dict(data=data, offset=offset, weight=weight, bias=bias), kernel, geometry, filters, num_deformable_group
    )


@operator(
    "_contrib_ModulatedDeformableConvolution", "contrib.ModulatedDeformableConvolution", precision="wide", **FILTERS
)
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
    geometry, filters = geometry_of(kernel, stride, dilate, pad, num_group), num_filter or len(weight)
    check_bias(bias, no_bias, filters)
    arrays = dict(data=data, offset=offset, mask=mask, weight=weight, bias=bias)
    return _deformed(arrays, kernel, geometry, filters, num_deformable_group)
