"""Counting integers, or adding up their weights."""

from typing import Any

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._ops.np.promotion import float_dtype
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import ravel
from ndgrad._ops.np.stored import INPUT, StoredForm, Values
from ndgrad._ops.shared.conversion import values_of
from ndgrad._primitives import index, layout, reduce


def slot_totals(slots: NDArray, length: int, weights: NDArray | None) -> NDArray:
    """In 64 bits, since a slot's terms are added one by one."""
    dtype = numpy.float64 if weights is not None and layout.is_float(weights) else numpy.int64
    terms = layout.full(slots.shape, 1, dtype, slots.context) if weights is None else layout.astype(weights, dtype)
    return index.scatter_add(layout.full((length,), 0, dtype, slots.context), slots, terms, 0)


def flat_weights(weights: NDArray | None, a: NDArray) -> NDArray | None:
    if weights is not None and weights.shape != a.shape:
        raise ValueError(f"weights of shape {weights.shape} do not fit shape {a.shape}")
    return None if weights is None else ravel(weights)


def _bincount_dtype(x: NDArray, weights: NDArray | None) -> DType:
    if weights is not None:
        return float_dtype(weights.dtype)
    return numpy.int32 if x.dtype is numpy.int32 else numpy.int64


def _write_bincount(p: Any) -> Values:
    return dict(has_weights=p.weights is INPUT, minlength=p.minlength)


def _read_bincount(has_weights: bool = False, minlength: int = 0) -> Values:
    return dict(x=INPUT, weights=INPUT if has_weights else None, minlength=minlength)


@function(
    "bincount",
    dtypes=lambda p: _bincount_dtype(p.x, p.weights),
    stand_in_dtypes=lambda p: dict(x=numpy.int64),
    stored=[StoredForm("_npi_bincount", _write_bincount, _read_bincount)],
)
def bincount(x: NDArray, weights: NDArray | None = None, minlength: int = 0) -> NDArray:
    """How often each of 0, 1, 2, ... occurs in a vector, or the sum of its weights. As in MXNet, int32 gives int32."""
    if x.ndim != 1:
        raise ValueError(f"needs a vector, got shape {x.shape}")
    if x.size and layout.is_float(x):
        raise TypeError(f"needs integers, not {x.dtype.__name__}")
    if minlength < 0:
        raise ValueError(f"minlength must not be negative, got {minlength}")
    slots, weights = layout.astype(x, numpy.int64), flat_weights(weights, x)
    if x.size:
        least, most = (values_of(extreme(slots, (0,))).item() for extreme in (reduce.min, reduce.max))
        if least < 0:
            raise ValueError(f"the integers must not be negative, got {least}")
        minlength = max(minlength, most + 1)
    return layout.astype(slot_totals(slots, minlength, weights), _bincount_dtype(x, weights))
