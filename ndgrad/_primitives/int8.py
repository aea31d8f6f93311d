"""Layers in int8. Their sums are exact, so every device and instruction set gives the same results.

An image is (batch, height, width, channels), and a weight is laid out as `conv` takes it. An int8 `q` stands for a
multiple of `q - zero`. None of these has a gradient, and backward says so.
"""

import math
from typing import Any, NoReturn

import numpy

from ndgrad._base.errors import InvalidValue
from ndgrad._base.types import DType, Shape
from ndgrad._core import views
from ndgrad._core.array import NDArray
from ndgrad._core.declaration import ANY_DTYPE
from ndgrad._core.dispatch import Primitive
from ndgrad._cpu.int8 import NO_NAN
from ndgrad._primitives import elementwise, layout, pool, reduce
from ndgrad._primitives.conv import Geometry, conv
from ndgrad._primitives.matmul import matmul, product_shape
from ndgrad._primitives.pool import Axes
from ndgrad._primitives.random import bounded

MOST_TERMS = 1 << 16  # of a sum, so that it fits int32


def _refuse(g: Any) -> NoReturn:
    raise InvalidValue(
        "a quantized model has no gradient; train the float32 model and quantize it again, or run the quantized part "
        "under autograd.pause()"
    )


_QUANTIZED: dict[str, Any] = dict(vjp=_refuse, quantizes=True)

# An array as it is.
without_gradient = Primitive("without_gradient", view=lambda x: views.reshaped(x, x.shape), inputs=("x",), **_QUANTIZED)


def to_integers(x: NDArray, dtype: DType = numpy.int8) -> NDArray:
    """The nearest that `dtype` has, and in a tie the even one."""
    limits, values = numpy.iinfo(dtype.__name__), layout.stop_gradient(x)
    if dtype is numpy.int32:  # float32 lacks its greatest
        values = layout.cast(values, numpy.float64)
    return _joined(layout.cast(elementwise.round_even(elementwise.clip(values, limits.min, limits.max)), dtype), x)


# `q`, with the history of the floats that it stands for.
_joined = Primitive(
    "stands_for",
    view=lambda q, x: views.reshaped(q, q.shape),
    inputs=("q", "x"),
    dtypes=dict(x=ANY_DTYPE),
    **_QUANTIZED,
)


def _layer_shape(
    x: NDArray, zero: NDArray, x_scale: NDArray | None, weight: NDArray, scale: NDArray, bias: NDArray,
    residual: NDArray | None, residual_scale: NDArray | None, geometry: Geometry, *_: Any,
) -> Shape:  # fmt: skip
    filters, groups = len(weight), geometry.groups
    if x.shape[3] != weight.shape[1] * groups or filters % groups:
        raise ValueError(f"a weight of shape {weight.shape} does not fit {x.shape[3]} channels in {groups} group(s)")
    if not 0 < math.prod(weight.shape[1:]) <= MOST_TERMS:
        raise ValueError(f"a filter must have from 1 to {MOST_TERMS} weights, got {math.prod(weight.shape[1:])}")
    shape = (len(x), *geometry.positions(x.shape[1:3], weight.shape[2:]), filters)
    sizes = dict(scale=(scale, filters), bias=(bias, filters), zero=(zero, 1 if x_scale is None else len(x)))
    sizes |= {} if x_scale is None else dict(x_scale=(x_scale, len(x)))
    sizes |= {} if residual_scale is None else dict(residual_scale=(residual_scale, filters))
    for name, (vector, size) in sizes.items():
        if vector.size != size:
            raise ValueError(f"{name} must have {size} element(s), got shape {vector.shape}")
    if (residual is None) != (residual_scale is None) or (residual is not None and residual.shape != shape):
        raise ValueError("residual needs its scale, and the shape of the result")
    return shape


def _layer_composed(
    x: NDArray, zero: NDArray, x_scale: NDArray | None, weight: NDArray, scale: NDArray, bias: NDArray,
    residual: NDArray | None, residual_scale: NDArray | None, geometry: Geometry, low: float, high: float, dtype: DType,
) -> NDArray:  # fmt: skip
    def by_image(vector: NDArray) -> NDArray:
        return layout.reshape(vector, (vector.size, 1, 1, 1))

    # float64 holds every such sum.
    centred = layout.cast(x, numpy.float64) - by_image(layout.cast(zero, numpy.float64))
    sums = layout.channels_last(conv(layout.channels_first(centred), layout.cast(weight, numpy.float64), geometry))
    if dtype is numpy.int32:
        return layout.cast(sums, dtype)
    y = layout.cast(sums, numpy.float32)
    y = (y if x_scale is None else y * by_image(x_scale)) * scale + bias
    if residual is not None and residual_scale is not None:
        y = y + layout.cast(residual, numpy.float32) * residual_scale
    y = elementwise.clip(y, low, high)
    return to_integers(y) if dtype is numpy.int8 else without_gradient(y)


# clip(conv(x - zero, weight) * x_scale * scale + bias + residual * residual_scale, low, high), in float32. As int8 that
# is rounded, and `low` and `high` must lie in its range. As int32 it is the convolution alone.
int8_layer = Primitive(
    "int8_layer",
    shape=_layer_shape,
    inputs=("x", "zero", "x_scale", "weight", "scale", "bias", "residual", "residual_scale"),
    optional=("x_scale", "residual", "residual_scale"),
    params=("geometry", "low", "high", "dtype"),
    dtypes=dict(
        zero=numpy.int32, x_scale=numpy.float32, scale=numpy.float32, bias=numpy.float32, residual_scale=numpy.float32
    ),
    composition=_layer_composed,
    epilogue_row=lambda shape: shape[-1],
    **_QUANTIZED,
)


def _max_pool_composed(x: NDArray, axes: Axes) -> NDArray:
    return layout.channels_last(to_integers(pool.max_pool(layout.channels_first(layout.cast(x, numpy.float32)), axes)))


# No window is empty.
int8_max_pool = Primitive(
    "int8_max_pool",
    shape=lambda x, axes: (len(x), axes[0].windows, axes[1].windows, x.shape[3]),
    inputs=("x",),
    params=("axes",),
    composition=_max_pool_composed,
    **_QUANTIZED,
)


def refuse_nan(x: NDArray) -> NDArray:
    return bounded(x, -math.inf, math.inf, NO_NAN)


def _with_factors(x: NDArray, factors: NDArray | None) -> Shape:
    if factors is not None and factors.shape != x.shape[-1:]:
        raise ValueError(f"the scale must have shape {x.shape[-1:]}, got {factors.shape}")
    return x.shape


# The int8 that is nearest to x * factors + zero. The factors run along the last axis.
quantize = Primitive(
    "quantize",
    shape=lambda x, factors, zero: _with_factors(x, factors),
    inputs=("x", "factors"),
    params=("zero",),
    dtype=numpy.int8,
    composition=lambda x, factors, zero: to_integers(refuse_nan(x) * factors + zero),
    raises=True,
    **_QUANTIZED,
)


def _rows_composed(x: NDArray, factors: NDArray | None) -> tuple[NDArray, NDArray, NDArray]:
    x = x if factors is None else x * factors
    low, high = elementwise.minimum(reduce.min(x, (1,)), 0), elementwise.maximum(reduce.max(x, (1,)), 0)
    scale = elementwise.maximum(high / 255 - low / 255, float(numpy.finfo(numpy.float32).tiny))
    scale = scale + (scale - scale)  # NaN in place of infinity
    zero = -128 - elementwise.round_even(low / scale)
    return to_integers(elementwise.round_even(x / scale) + zero), scale, layout.cast(zero, numpy.int32)


# Each row of a float32 matrix, times any factors, as int8 that spans its range and holds 0 exactly. One that is not
# finite has the scale NaN.
quantize_rows = Primitive(
    "quantize_rows",
    shape=lambda x, factors: [_with_factors(x, factors), (len(x), 1), (len(x), 1)],
    inputs=("x", "factors"),
    optional=("factors",),
    outputs=("out", "scale", "zero"),
    dtype=[numpy.int8, None, numpy.int32],
    composition=_rows_composed,
    **_QUANTIZED,
)

# x @ weight.T in float32, for a weight that is stored as int8.
matmul_int8_weight = Primitive(
    "matmul_int8_weight",
    shape=lambda x, weight: product_shape(x, weight, False, True),
    inputs=("x", "weight"),
    dtypes=dict(weight=numpy.int8),
    composition=lambda x, weight: without_gradient(matmul(x, layout.cast(weight, numpy.float32), False, True)),
    epilogue_row=lambda shape: shape[-1],
    **_QUANTIZED,
)
