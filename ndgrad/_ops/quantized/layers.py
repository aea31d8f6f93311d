"""The nodes that `contrib.quantization` writes. Their names are stored, so a change of meaning needs a new version.

A layer's `scale` and `bias` take its exact sums straight to its result, whether that is float32 or int8. So they hold
the scales of the data, the weights and the result, and any BatchNorm.
"""

import math
from typing import Any, Literal

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import constant
from ndgrad._core.shapes import normalize_axis
from ndgrad._ops.definition import FIRST, Partial, always
from ndgrad._ops.nn.conv import geometry_of
from ndgrad._ops.nn.pool import windows_of
from ndgrad._ops.quantized.ranges import check_dtype
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.partial import size_of
from ndgrad._primitives import int8 as prim
from ndgrad._primitives import layout
from ndgrad._primitives.conv import Geometry

OutType = Literal["float32", "int8"]
POINTWISE = Geometry((1, 1), (0, 0), (1, 1), 1)
_DTYPES: dict[str, DType] = dict(weight=numpy.int8, residual=numpy.int8)
_DTYPES |= dict.fromkeys(("scale", "bias", "residual_scale", "data_scale"), numpy.float32)
_FACTS: dict[str, Any] = dict(
    own_dtype="all", input_dtypes=lambda p, data: _DTYPES, stand_in_dtypes=lambda p: _DTYPES, precision="own"
)
_LAYER: dict[str, Any] = _FACTS | dict(result_dtypes=lambda p, given: [getattr(numpy, p.out_type)])


def _along(vector: NDArray, data: NDArray, axis: int) -> NDArray:
    axis = normalize_axis(axis, data.ndim)
    if vector.shape != (data.shape[axis],):
        raise ValueError(f"scale must have shape {(data.shape[axis],)}, got {vector.shape}")
    return layout.reshape(vector, vector.shape + (1,) * (data.ndim - axis - 1))


def _scale_shape(p: Any, data: Partial) -> dict[str, Partial]:
    return dict(scale=(data[p.axis],))


@operator(
    "_ndgrad_v1_quantize", same_shape=FIRST, input_shapes=_scale_shape, result_dtypes=always(numpy.int8), **_FACTS
)
def quantize(data: NDArray, scale: NDArray, zero: int = 0, axis: int = 1) -> NDArray:
    """The int8 that is nearest to `data * scale + zero`, with a `scale` for each place along `axis`."""
    check_dtype("data", data, numpy.float32)
    axis, last = normalize_axis(axis, data.ndim), data.ndim - 1
    turned = prim.quantize(layout.transpose(data, (*range(axis), *range(axis + 1, data.ndim), axis)), scale, zero)
    return layout.transpose(turned, (*range(axis), last, *range(axis, last)))


@operator("_ndgrad_v1_dequantize", same_shape=FIRST, result_dtypes=always(numpy.float32), **_FACTS)
def dequantize(weight: NDArray, scale: NDArray) -> NDArray:
    """An int8 weight in float32, with a `scale` for each filter."""
    check_dtype("weight", weight, numpy.int8)
    return prim.without_gradient(layout.cast(weight, numpy.float32) * _along(scale, weight, 0))


def _layer(
    x: NDArray, weight: NDArray, scale: NDArray, bias: NDArray, geometry: Geometry, zero: int = 0,
    dtype: DType = numpy.float32, low: float = -math.inf, high: float = math.inf, residual: NDArray | None = None,
    residual_scale: NDArray | None = None, data_scale: NDArray | None = None,
) -> NDArray:  # fmt: skip
    """On images whose channels are last. Each float32 one is first quantized by its own range."""
    check_dtype("data", x, numpy.float32, *[numpy.int8] * (data_scale is None))
    check_dtype("weight", weight, numpy.int8)
    if dtype is numpy.int8:
        low, high = max(low, -128), min(high, 127)
    if not (low <= high and -128 <= zero <= 127):
        raise ValueError(f"zero must fit int8, and low must not exceed high; got {zero}, {low} and {high}")
    zeros, x_scale = constant(zero, numpy.int32, x.context), None
    if x.dtype is numpy.float32 and x.size:
        rows, x_scale, zeros = prim.quantize_rows(layout.reshape(x, (len(x), x.size // len(x))), data_scale)
        x = layout.reshape(rows, x.shape)
    x = layout.astype(x, numpy.int8)
    return prim.int8_layer(x, zeros, x_scale, weight, scale, bias, residual, residual_scale, geometry, low, high, dtype)


def with_two_axes(x: NDArray, rank: int) -> NDArray:
    """Data or a weight for a kernel of one or two axes, with two."""
    if x.ndim != rank + 2 or rank > 2:
        raise ValueError(f"needs a kernel of 1 or 2 axes, and arrays with two more; got {rank} and shape {x.shape}")
    return x if rank == 2 else layout.reshape(x, (*x.shape[:2], 1, x.shape[2]))


def to_image(data: NDArray, rank: int) -> NDArray:
    """As the primitives take it."""
    return layout.channels_last(with_two_axes(data, rank))


def from_image(y: NDArray, rank: int) -> NDArray:
    y = layout.channels_first(y)
    return y if rank == 2 else layout.reshape(y, (*y.shape[:2], y.shape[3]))


def check_filters(weight: NDArray, count: int, kernel: Shape) -> None:
    if weight.shape[:1] + weight.shape[2:] != (count, *kernel):
        raise ValueError(f"weight must have {count} filters of shape {kernel}, got shape {weight.shape}")


def _filter_shapes(p: Any, data: Partial) -> dict[str, Partial]:
    vectors = dict.fromkeys(("scale", "bias", "residual_scale"), (p.num_filter,))
    return dict(weight=(p.num_filter, data[1] and data[1] // p.num_group, *p.kernel), **vectors)


@operator(
    "_ndgrad_v1_int8_conv",
    input_shapes=_filter_shapes,
    optional=dict.fromkeys(("residual", "residual_scale"), lambda p: p.with_residual),
    **_LAYER,
)
def int8_conv(
    data: NDArray, weight: NDArray, scale: NDArray, bias: NDArray, residual: NDArray | None = None,
    residual_scale: NDArray | None = None, *, kernel: Shape, num_filter: int, stride: Shape = (), dilate: Shape = (),
    pad: Shape = (), num_group: int = 1, zero: int = 0, low: float = -math.inf, high: float = math.inf,
    out_type: OutType = "float32", with_residual: bool = False,
) -> NDArray:  # fmt: skip
    """`clip(Convolution(data - zero, weight) * scale + bias + residual * residual_scale, low, high)`.

    `weight` and `residual` are int8. So is `data`, or else each image is quantized by its own range.
    """
    geometry, rank = geometry_of(kernel, stride, dilate, pad, num_group).in_two_axes(), len(kernel)
    check_filters(weight, num_filter, kernel)
    x, weight = to_image(data, rank), with_two_axes(weight, rank)
    if residual is not None:
        shape = len(x), *geometry.positions(x.shape[1:3], weight.shape[2:]), num_filter
        residual = layout.broadcast_to(to_image(residual, rank), shape)
    y = _layer(x, weight, scale, bias, geometry, zero, getattr(numpy, out_type), low, high, residual, residual_scale)
    return from_image(y, rank)


def dense_shapes(p: Any, data: Partial) -> dict[str, Partial]:
    width, vectors = size_of(data[1:]) if p.flatten else data[-1], ("scale", "bias")
    return dict(weight=(p.num_hidden, width), data_scale=(width,), **dict.fromkeys(vectors, (p.num_hidden,)))


def rows_of(data: NDArray, weight: NDArray, hidden: int, flatten: bool) -> tuple[NDArray, Shape]:
    """A dense layer's data as a matrix, and the shape of its result."""
    if not data.ndim:
        raise ValueError("data needs at least 1 dimension")
    kept = data.shape[:1] if flatten else data.shape[:-1]
    width = math.prod(data.shape[len(kept) :])
    if weight.shape != (hidden, width):
        raise ValueError(f"weight must have shape {(hidden, width)}, got {weight.shape}")
    return layout.reshape(data, (math.prod(kept), width)), (*kept, hidden)


def as_pixels(matrix: NDArray) -> NDArray:
    return layout.reshape(matrix, (len(matrix), 1, 1, matrix.shape[1]))


def as_filters(matrix: NDArray) -> NDArray:
    return layout.reshape(matrix, (*matrix.shape, 1, 1))


_DENSE: dict[str, Any] = dict(input_shapes=dense_shapes, optional=dict(data_scale=lambda p: p.with_data_scale))


@operator("_ndgrad_v1_int8_dense", **_DENSE, **_LAYER)
def int8_dense(
    data: NDArray, weight: NDArray, scale: NDArray, bias: NDArray, data_scale: NDArray | None = None, *,
    num_hidden: int, flatten: bool = True, zero: int = 0, low: float = -math.inf, high: float = math.inf,
    out_type: OutType = "float32", with_data_scale: bool = False,
) -> NDArray:  # fmt: skip
    """`clip(FullyConnected(data - zero, weight) * scale + bias, low, high)`.

    `weight` is int8. So is `data`, or else each of its rows is multiplied by any `data_scale`, and then quantized by
    its own range.
    """
    x, shape = rows_of(data, weight, num_hidden, flatten)
    settings = zero, getattr(numpy, out_type), low, high
    y = _layer(as_pixels(x), as_filters(weight), scale, bias, POINTWISE, *settings, data_scale=data_scale)
    return layout.reshape(y, shape)


@operator("_ndgrad_v1_int8_weight_dense", result_dtypes=always(numpy.float32), **_DENSE, **_FACTS)
def int8_weight_dense(
    data: NDArray, weight: NDArray, scale: NDArray, bias: NDArray, data_scale: NDArray | None = None, *,
    num_hidden: int, flatten: bool = True, with_data_scale: bool = False,
) -> NDArray:  # fmt: skip
    """`FullyConnected(data * data_scale, weight) * scale + bias` in float32, for an int8 `weight`."""
    check_dtype("data", data, numpy.float32)
    x, shape = rows_of(data, weight, num_hidden, flatten)
    y = prim.matmul_int8_weight(x if data_scale is None else x * _along(data_scale, x, 1), weight)
    return layout.reshape(y * _along(scale, y, 1) + _along(bias, y, 1), shape)


@operator("_ndgrad_v1_int8_max_pool", stand_in_dtypes=lambda p: dict(data=numpy.int8))
def int8_max_pool(
    data: NDArray, kernel: Shape, stride: Shape = (), pad: Shape = (),
    pooling_convention: Literal["full", "same", "valid"] = "valid",
) -> NDArray:  # fmt: skip
    """Max `Pooling` of int8 images. A window that holds only padding gives -128."""
    check_dtype("data", data, numpy.int8)
    x = to_image(data, len(kernel))
    axes = windows_of(data.shape[2:], kernel, stride, pad, pooling_convention, True)
    axes = (*windows_of((1,), (1,), (), (), "valid", True), *axes)[-2:]
    pool: Any = prim.int8_max_pool.composition if any(axis.has_empty_window for axis in axes) else prim.int8_max_pool
    return from_image(pool(x, axes), len(kernel))
