"""Softmax and its relatives. A logit of -inf gets probability 0; a line of nothing else gives NaN."""

import math
from typing import Literal

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.shapes import normalize_axis, with_length
from ndgrad._ops.definition import FIRST
from ndgrad._ops.nn.loss_terms import LABELLED, at_labels
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.checks import check_float
from ndgrad._ops.shared.partial import without_axis
from ndgrad._primitives import index, layout, reduce
from ndgrad._primitives import softmax as prim


def _scale(temperature: float | None) -> float:
    if temperature is None:
        return 1.0
    if temperature == 0 or math.isnan(temperature):
        raise ValueError(f"temperature must be a number other than 0, got {temperature}")
    return 1 / temperature


def _within(x: NDArray, length: NDArray, axis: int, scale: float) -> NDArray:
    """The softmax of the first `length` elements of each line, and zeros after them."""
    expected = x.shape[:axis] + x.shape[axis + 1 :] or (1,)
    if length.shape != expected:
        raise ValueError(f"length must have shape {expected}, got {length.shape}")
    ends = layout.reshape(index.as_index(length, x.shape[axis] + 1, "clip"), with_length(x.shape, axis, 1))
    return prim.softmax_within(x, ends, axis, scale)


def _softmax(
    data: NDArray, axis: int, scale: float, log: bool, dtype: DType | None = None, length: NDArray | None = None
) -> NDArray:
    check_float(data)
    if dtype is not None and dtype not in FLOATS:
        raise TypeError(f"dtype must be floating-point, got {dtype.__name__}")
    axis = normalize_axis(axis, data.ndim)
    x = layout.astype(data, dtype) if dtype is numpy.float64 else layout.widened(data)
    result = prim.softmax(x, axis, scale, log) if length is None else _within(x, length, axis, scale)
    return layout.astype(result, dtype or data.dtype)


@operator(
    "softmax",
    method=True,
    npx="softmax",
    same_shape=FIRST,
    optional=dict(length=lambda p: p.use_length),
    input_shapes=lambda p, data: dict(length=without_axis(data, p.axis) or (1,)),
    own_dtype=("length",),
    precision="wide",
)
def softmax(
    data: NDArray,
    length: NDArray | None = None,
    axis: int = -1,
    temperature: float | None = None,
    dtype: DType | None = None,
    use_length: bool | None = False,
) -> NDArray:
    """`exp(data / temperature)`, scaled to sum to 1 along `axis`. Elements past a line's `length` become 0."""
    if bool(use_length) != (length is not None):
        raise ValueError("length and use_length=True must be given together")
    return _softmax(data, axis, _scale(temperature), False, dtype, length)


def _refuse_length(use_length: bool | None) -> None:
    if use_length:
        raise ValueError("use_length needs a length, which only softmax takes")


@operator("log_softmax", method=True, npx="log_softmax", same_shape=FIRST, precision="wide")
def log_softmax(
    data: NDArray,
    axis: int = -1,
    temperature: float | None = None,
    dtype: DType | None = None,
    use_length: bool | None = False,
) -> NDArray:
    """The logarithm of `softmax`, also where that would round to 0."""
    _refuse_length(use_length)
    return _softmax(data, axis, _scale(temperature), True, dtype)


@operator("softmin", method=True, same_shape=FIRST, precision="wide")
def softmin(
    data: NDArray,
    axis: int = -1,
    temperature: float | None = None,
    dtype: DType | None = None,
    use_length: bool | None = False,
) -> NDArray:
    """The `softmax` of `-data`."""
    _refuse_length(use_length)
    return _softmax(data, axis, -_scale(temperature), False, dtype)


@operator("SoftmaxActivation", same_shape=FIRST, precision="wide")
def softmax_activation(data: NDArray, mode: Literal["instance", "channel"] = "instance") -> NDArray:
    """`softmax` over all axes but the first, or for 'channel' along axis 1. A vector is one instance."""
    shape = data.shape
    if mode == "channel" or len(shape) < 3:
        return _softmax(data, 1 if mode == "channel" else -1, 1.0, False)
    return layout.reshape(_softmax(layout.reshape(data, (shape[0], math.prod(shape[1:]))), 1, 1.0, False), shape)


@operator(
    "softmax_cross_entropy",
    input_shapes=lambda p, data: dict(label=data[:-1]),
    precision="wide",
    refuses=("axis", "sparse_label", "from_logits", "ignore_label", "reduction"),
    **LABELLED,
)
def softmax_cross_entropy(data: NDArray, label: NDArray) -> NDArray:
    """Minus the log-probability of each row's class in `label`, summed over the rows.

    A row with a negative label is left out.
    """
    check_float(data)
    if data.ndim != 2 or label.shape != data.shape[:1]:
        raise ValueError(f"needs a matrix and one label for each row, got shapes {data.shape} and {label.shape}")
    picked = at_labels(prim.softmax(layout.widened(data), 1, 1.0, True), label, 1, True)
    return layout.astype(layout.reshape(reduce.sum(-picked, (0, 1)), (1,)), data.dtype)
