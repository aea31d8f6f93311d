"""Convolution, its transpose, and the unfolding of images into columns."""

import functools
import math
from typing import Any, Literal

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._ops.definition import Partial
from ndgrad._ops.nd.matmul import check_bias
from ndgrad._ops.registry import operator
from ndgrad._primitives import conv as prim
from ndgrad._primitives import index
from ndgrad._primitives.layout import check_room, full, reshape, set_window, transpose, window

Layout = Literal["NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"]
Tuning = Literal["off", "limited_workspace", "fastest"]

_LIMIT = 2**31  # keeps every offset that the kernels form within 64 bits


def _per_axis(name: str, values: Shape, rank: int, least: int) -> Shape:
    """One value for each axis of the kernel; by default the least allowed."""
    if not values:
        return (least,) * rank
    if len(values) != rank or min(values) < least or max(values) >= _LIMIT:
        raise ValueError(f"{name} must be {rank} integer(s) from {least} to {_LIMIT - 1}, got {values}")
    return values


def geometry_of(kernel: Shape, stride: Shape, dilate: Shape, pad: Shape, groups: int = 1) -> prim.Geometry:
    rank = len(kernel)
    if not 1 <= rank <= 3:
        raise ValueError(f"kernel must have 1 to 3 lengths, got {kernel}")
    if groups < 1:
        raise ValueError(f"num_group must be positive, got {groups}")
    _per_axis("kernel", kernel, rank, 1)
    stride, dilate = _per_axis("stride", stride, rank, 1), _per_axis("dilate", dilate, rank, 1)
    return prim.Geometry(stride, _per_axis("pad", pad, rank, 0), dilate, groups)


def _channels_first(name: str, x: NDArray, kernel: Shape, layout: str | None = None) -> NDArray:
    ndim = len(kernel) + 2
    if x.ndim != ndim:
        raise ValueError(f"{name} must have {ndim} dimensions for kernel {kernel}, got shape {x.shape}")
    if layout is not None and len(layout) != ndim:
        raise ValueError(f"layout {layout} does not fit kernel {kernel}")
    return transpose(x, (0, ndim - 1, *range(1, ndim - 1))) if layout and layout[-1] == "C" else x


def _check_weight(w: NDArray, first: int, second: int, kernel: Shape, groups: int, layout: str | None) -> None:
    """A weight joins `first` channels to the `second` that are in their group."""
    if first % groups or second % groups:
        raise ValueError(f"num_group {groups} must divide both numbers of channels, {first} and {second}")
    if w.shape != (first, second // groups) + kernel:
        rest = kernel + (second // groups,) if layout and layout[-1] == "C" else (second // groups,) + kernel
        raise ValueError(f"weight must have shape {(first, *rest)}")


def _finished(y: NDArray, bias: NDArray | None, layout: str | None) -> NDArray:
    if bias is not None:
        y = y + reshape(bias, bias.shape + (1,) * (y.ndim - 2))
    return transpose(y, (0, *range(2, y.ndim), 1)) if layout and layout[-1] == "C" else y


def _weight_shapes(p: Any, data: Partial, transposed: bool = False) -> dict[str, Partial]:
    last = (p.layout or "").endswith("C")
    channels = data[-1 if last else 1]
    first, second = (channels, p.num_filter) if transposed else (p.num_filter, channels)
    share = second and second // p.num_group
    return dict(weight=(first, *p.kernel, share) if last else (first, share, *p.kernel), bias=(p.num_filter,))


# The facts that all convolutions share.
FILTERS: dict[str, Any] = dict(
    required=("kernel", "num_filter"), optional=dict(bias=lambda p: not p.no_bias), input_shapes=_weight_shapes
)
_TRANSPOSED: dict[str, Any] = FILTERS | dict(input_shapes=functools.partial(_weight_shapes, transposed=True))


@operator("Convolution", npx="convolution", precision="narrow", **FILTERS)
def convolution(
    data: NDArray,
    weight: NDArray,
    bias: NDArray | None = None,
    kernel: Shape = (),
    stride: Shape = (),
    dilate: Shape = (),
    pad: Shape = (),
    num_filter: int | None = None,
    num_group: int = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    cudnn_tune: Tuning | None = None,
    cudnn_off: bool = False,
    layout: Layout | None = None,
) -> NDArray:
    """The correlation of `data` with each filter of `weight`, (num_filter, channels / num_group, *kernel).

    A channel-last `layout` applies to the weight too. `workspace` and the cuDNN hints have no effect.
    """
    geometry = geometry_of(kernel, stride, dilate, pad, num_group)
    x, w = _channels_first("data", data, kernel, layout), _channels_first("weight", weight, kernel, layout)
    filters = w.shape[0] if num_filter is None else num_filter
    _check_weight(w, filters, x.shape[1], kernel, num_group, layout)
    check_bias(bias, no_bias, filters)
    return _finished(prim.conv(x, w, geometry), bias, layout)


@operator(
    "Deconvolution",
    npx="deconvolution",
    precision="narrow",
    **_TRANSPOSED,
)
def deconvolution(
    data: NDArray,
    weight: NDArray,
    bias: NDArray | None = None,
    kernel: Shape = (),
    stride: Shape = (),
    dilate: Shape = (),
    pad: Shape = (),
    adj: Shape = (),
    target_shape: Shape = (),
    num_filter: int | None = None,
    num_group: int = 1,
    workspace: int = 512,
    no_bias: bool = True,
    cudnn_tune: Tuning | None = None,
    cudnn_off: bool = False,
    layout: Layout | None = None,
) -> NDArray:
    """The transpose of `Convolution`, with a weight of shape (channels, num_filter / num_group, *kernel).

    `pad` trims both ends of each axis of the result, and `adj` lengthens the far one. A `target_shape` sets both.
    """
    geometry = geometry_of(kernel, stride, dilate, pad, num_group)
    y, w = _channels_first("data", data, kernel, layout), _channels_first("weight", weight, kernel, layout)
    filters = w.shape[1] * num_group if num_filter is None else num_filter
    _check_weight(w, y.shape[1], filters, kernel, num_group, layout)
    check_bias(bias, no_bias, filters)
    axes = zip(y.shape[2:], kernel, geometry.stride, geometry.dilate, strict=True)
    reach = tuple([(length - 1) * step + (taps - 1) * gap + 1 for length, taps, step, gap in axes])
    adj = _per_axis("adj", adj, len(kernel), 0)
    if any(target_shape):
        target_shape = _per_axis("target_shape", target_shape, len(kernel), 1)
        excess = [most - wanted for most, wanted in zip(reach, target_shape, strict=True)]
        if min(excess) < 0:
            raise ValueError(f"target_shape {target_shape} exceeds the unpadded result, {reach}")
        geometry = geometry._replace(pad=tuple([(each + 1) // 2 for each in excess]))
        adj = tuple([each % 2 for each in excess])
    if any(extra >= step for extra, step in zip(adj, geometry.stride, strict=True)):
        raise ValueError(f"adj {adj}, given or implied by target_shape, must be less than stride {geometry.stride}")
    space = tuple([most - 2 * trim + extra for most, trim, extra in zip(reach, geometry.pad, adj, strict=True)])
    if min(space) < 0 or 0 in y.shape[2:]:
        raise ValueError(f"an image of size {y.shape[2:]} with pad {geometry.pad} leaves no result")
    return _finished(prim.conv_input_grad(y, w, geometry, (y.shape[0], filters) + space), bias, layout)


def _patches(space: Shape, kernel: Shape, geometry: prim.Geometry, like: NDArray) -> tuple[Shape, NDArray]:
    """The padded `space`, and the flat place in it of each tap (a row) at each position (a column)."""
    rank, counts = len(kernel), geometry.positions(space, kernel)
    padded = tuple([length + 2 * pad for length, pad in zip(space, geometry.pad, strict=True)])
    for shape in kernel + counts, like.shape[:1] + padded:
        check_room(shape, like.dtype, like.context)
    steps = geometry.dilate + geometry.stride
    terms = [
        index.positions(kernel + counts, axis, like) * (step * math.prod(padded[axis % rank + 1 :]))
        for axis, step in enumerate(steps)
    ]
    return padded, reshape(sum(terms[1:], terms[0]), (math.prod(kernel), math.prod(counts)))


@operator("im2col")
def im2col(data: NDArray, kernel: Shape, stride: Shape = (), dilate: Shape = (), pad: Shape = ()) -> NDArray:
    """The patches that a convolution would see, as an array of shape (batch, channels * taps, positions)."""
    geometry = geometry_of(kernel, stride, dilate, pad)
    batch, channels = _channels_first("data", data, kernel).shape[:2]
    padded, places = _patches(data.shape[2:], kernel, geometry, data)
    if any(geometry.pad):
        zeros = full((batch, channels) + padded, 0, data.dtype, data.context)
        data = set_window(zeros, data, (0, 0) + geometry.pad, (1,) * data.ndim)
    columns = index.gather(reshape(data, (batch, channels, math.prod(padded))), places, 2)
    return reshape(columns, (batch, channels * places.shape[0], places.shape[1]))


@operator("col2im")
def col2im(
    data: NDArray, output_size: Shape, kernel: Shape, stride: Shape = (), dilate: Shape = (), pad: Shape = ()
) -> NDArray:
    """The transpose of `im2col`: adds each patch into its place in images of size `output_size`."""
    geometry = geometry_of(kernel, stride, dilate, pad)
    if len(output_size) != len(kernel) or min(output_size) < 0:
        raise ValueError(f"output_size must be {len(kernel)} length(s), got {output_size}")
    taps, count = math.prod(kernel), math.prod(geometry.positions(output_size, kernel))
    if data.ndim != 3 or data.shape[1] % taps or data.shape[2] != count:
        raise ValueError(f"data must have shape (batch, channels * {taps}, {count}), got {data.shape}")
    padded, places = _patches(output_size, kernel, geometry, data)
    lead = (data.shape[0], data.shape[1] // taps)
    zeros = full(lead + (math.prod(padded),), 0, data.dtype, data.context)
    images = reshape(index.scatter_add(zeros, places, reshape(data, lead + places.shape), 2), lead + padded)
    return window(images, (0, 0) + geometry.pad, (1,) * images.ndim, lead + output_size)
