"""MXNet's layers on quantized arrays. Each gives its result, and the two ends of that one's range."""

import math
from typing import Any, Literal

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._ops.arguments import check_count
from ndgrad._ops.definition import Partial, always
from ndgrad._ops.nd import index, reshape
from ndgrad._ops.nd import layout as joining
from ndgrad._ops.nd.matmul import check_bias
from ndgrad._ops.nn import conv, pool
from ndgrad._ops.quantized import layers
from ndgrad._ops.quantized.ranges import BYTES, Range, check_dtype, ranged_facts
from ndgrad._ops.registry import operator
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives import int8 as prim
from ndgrad._primitives.conv import Geometry

_OUTPUTS = "output", "min_output", "max_output"
_DATA, _WEIGHT, _BIAS = ((f"min_{role}", f"max_{role}") for role in ("data", "weight", "bias"))


def _facts(ends: tuple[str, ...], shapes: Any = None, like: int = 0, **dtypes: DType) -> dict[str, Any]:
    """`shapes` gives those of any weights. The result has the dtype of the input that it is `like`."""

    def input_shapes(p: Any, data: Partial) -> dict[str, Partial]:
        return dict.fromkeys(ends, (1,)) | (shapes(p, data) if shapes else {})

    return ranged_facts(ends, **dtypes) | dict(
        outputs=_OUTPUTS,
        input_shapes=input_shapes,
        result_dtypes=lambda p, given: given[like] and [given[like], numpy.float32, numpy.float32],
    )


def _product_facts(shapes: Any) -> dict[str, Any]:
    facts = _facts(_DATA + _WEIGHT + _BIAS, shapes, data=numpy.int8, weight=numpy.int8, bias=numpy.int8)
    return facts | dict(
        optional=dict.fromkeys(("bias", *_BIAS), lambda p: not p.no_bias),
        result_dtypes=always(numpy.int32, numpy.float32, numpy.float32),
    )


def _product(
    x: NDArray, weight: NDArray, no_bias: bool, geometry: Geometry, *others: NDArray | None
) -> tuple[NDArray, Range]:
    """Of images whose channels are last. The `others` are any bias, and then the ends of each input's range."""
    check_dtype("data", x, *BYTES)
    check_dtype("weight", weight, numpy.int8)
    given = [each for each in others if each is not None]
    if len(given) != (4 if no_bias else 7):
        raise ValueError(f"needs the ends of the ranges of data{' and weight' if no_bias else ', weight and bias'}")
    bias = None if no_bias else given.pop(0)
    check_bias(bias, no_bias, len(weight))
    of_data, of_weight, *of_bias = [Range.given(*given[at : at + 2]) for at in range(0, len(given), 2)]
    step, zero = of_data.step(x.dtype) * of_weight.step(numpy.int8), of_data.zero(x.dtype)
    if x.dtype is numpy.uint8:  # the kernels take signed bytes
        x, zero = layout.cast(layout.cast(x, numpy.int32) - 128, numpy.int8), zero - 128
    unused = layout.full((len(weight),), 0, numpy.float32, x.context)
    arrays = x, layout.cast(zero, numpy.int32), None, weight, unused, unused, None, None
    sums = prim.int8_layer(*arrays, geometry, -math.inf, math.inf, numpy.int32)
    if bias is not None:
        # Tiny data makes a step so fine that the bias would pass int32. The step then grows until it fits.
        wide, shift = layout.cast(sums, numpy.float64), layout.cast(of_bias[0].floats(bias), numpy.float64)
        fine, step = step, elementwise.maximum(step, of_bias[0].size / 2**30)
        total = (wide * layout.cast(fine, numpy.float64) + shift) / layout.cast(step, numpy.float64)
        sums = prim.to_integers(total, numpy.int32)
    size = step * numpy.iinfo(numpy.int32).max
    return sums, Range(-size, size)


@operator(
    "_contrib_quantized_conv",
    "contrib.quantized_conv",
    required=("kernel", "num_filter"),
    **_product_facts(conv.FILTERS["input_shapes"]),
)
def quantized_conv(
    data: NDArray, weight: NDArray, bias: NDArray | None = None, min_data: NDArray | None = None,
    max_data: NDArray | None = None, min_weight: NDArray | None = None, max_weight: NDArray | None = None,
    min_bias: NDArray | None = None, max_bias: NDArray | None = None, kernel: Shape = (), stride: Shape = (),
    dilate: Shape = (), pad: Shape = (), num_filter: int | None = None, num_group: int = 1, workspace: int = 1024,
    no_bias: bool = False, cudnn_tune: conv.Tuning | None = None, cudnn_off: bool = False,
    layout: Literal["NCW", "NCHW"] | None = None,
) -> list[NDArray]:  # fmt: skip
    """`Convolution` in one or two dimensions, of 8-bit data and int8 weights, with exact sums in int32."""
    geometry, rank = conv.geometry_of(kernel, stride, dilate, pad, num_group).in_two_axes(), len(kernel)
    layers.check_filters(weight, len(weight) if num_filter is None else num_filter, kernel)
    others = bias, min_data, max_data, min_weight, max_weight, min_bias, max_bias
    sums, ends = _product(layers.to_image(data, rank), layers.with_two_axes(weight, rank), no_bias, geometry, *others)
    return ends.beside(layers.from_image(sums, rank))


@operator(
    "_contrib_quantized_fully_connected", "contrib.quantized_fully_connected", **_product_facts(layers.dense_shapes)
)
def quantized_fully_connected(
    data: NDArray, weight: NDArray, bias: NDArray | None = None, min_data: NDArray | None = None,
    max_data: NDArray | None = None, min_weight: NDArray | None = None, max_weight: NDArray | None = None,
    min_bias: NDArray | None = None, max_bias: NDArray | None = None, *, num_hidden: int, no_bias: bool = False,
    flatten: bool = True,
) -> list[NDArray]:  # fmt: skip
    """`FullyConnected` of 8-bit data and int8 weights, with exact sums in int32."""
    x, shape = layers.rows_of(data, weight, num_hidden, flatten)
    others = bias, min_data, max_data, min_weight, max_weight, min_bias, max_bias
    sums, ends = _product(layers.as_pixels(x), layers.as_filters(weight), no_bias, layers.POINTWISE, *others)
    return ends.beside(layout.reshape(sums, shape))


@operator("_contrib_quantized_act", "contrib.quantized_act", **_facts(_DATA, data=numpy.int8))
def quantized_act(data: NDArray, min_data: NDArray, max_data: NDArray, act_type: Literal["relu"]) -> list[NDArray]:
    """`relu`, in the same range."""
    check_dtype("data", data, *BYTES)
    ends = Range.given(min_data, max_data)
    return ends.beside(elementwise.maximum(data, layout.cast(ends.zero(data.dtype), data.dtype)))


@operator("_contrib_quantized_flatten", "contrib.quantized_flatten", **_facts(_DATA, data=numpy.int8))
def quantized_flatten(data: NDArray, min_data: NDArray, max_data: NDArray) -> list[NDArray]:
    """`Flatten`, in the same range."""
    return Range.given(min_data, max_data).beside(reshape.flatten(data))


@operator("_contrib_quantized_pooling", "contrib.quantized_pooling", **_facts(_DATA, data=numpy.int8))
def quantized_pooling(
    data: NDArray, min_data: NDArray, max_data: NDArray, kernel: Shape = (), pool_type: Literal["avg", "max"] = "max",
    global_pool: bool = False, cudnn_off: bool = False, pooling_convention: Literal["full", "same", "valid"] = "valid",
    stride: Shape = (), pad: Shape = (), p_value: int | None = None, count_include_pad: bool | None = None,
    layout: conv.Layout | None = None,
) -> list[NDArray]:  # fmt: skip
    """`Pooling`, in the same range."""
    ends = Range.given(min_data, max_data)
    settings = kernel, pool_type, global_pool, cudnn_off, pooling_convention, stride, pad, p_value, count_include_pad
    return ends.beside(ends.integers(pool.pooling(ends.floats(data), *settings, layout), data.dtype))


@operator(
    "_contrib_quantized_embedding",
    "contrib.quantized_embedding",
    **_facts(_WEIGHT, index.LOOKUP["input_shapes"], 1, weight=numpy.int8),
)
def quantized_embedding(
    data: NDArray, weight: NDArray, min_weight: NDArray, max_weight: NDArray, input_dim: int, output_dim: int,
    dtype: DType = numpy.float32, sparse_grad: bool = False,
) -> list[NDArray]:  # fmt: skip
    """`Embedding`, in the range of its weight."""
    return Range.given(min_weight, max_weight).beside(index.embedding(data, weight, input_dim, output_dim))


def _joined_dtype(dtypes: list[Any]) -> Any:
    return numpy.uint8 if set(dtypes) == {numpy.uint8} else numpy.int8


def _concat_dtypes(p: Any, given: list[Any]) -> list[Any] | None:
    parts = given[: p.num_args]
    return None if None in parts else [_joined_dtype(parts), numpy.float32, numpy.float32]


def _concat_inputs(p: Any) -> list[str]:
    names = [f"arg{at}" for at in range(p.num_args)]
    return names + [f"{name}_{end}" for name in names for end in ("min", "max")]


@operator(
    "_contrib_quantized_concat",
    "contrib.quantized_concat",
    outputs=_OUTPUTS,
    own_dtype="all",
    result_dtypes=_concat_dtypes,
    stand_in_dtypes=lambda p: dict.fromkeys(_concat_inputs(p)[: p.num_args], numpy.int8),
    input_names=_concat_inputs,
    precision="own",
)
def quantized_concat(*data: NDArray, num_args: int, dim: int = 1) -> list[NDArray]:
    """`Concat` of `num_args` arrays, after which come the ends of each one's range, in a range that holds all."""
    parts, ends = data[:num_args], data[num_args:]
    check_count("2 * num_args", 2 * num_args, ends)
    ranges = [Range.given(*ends[at : at + 2]) for at in range(0, len(ends), 2)]
    whole = ranges[0]
    for each in ranges[1:]:
        whole = Range(elementwise.minimum(whole.low, each.low), elementwise.maximum(whole.high, each.high))
    joined = joining.concat(*map(Range.floats, ranges, parts), dim=dim)
    return whole.beside(whole.integers(joined, _joined_dtype([each.dtype for each in parts])))
