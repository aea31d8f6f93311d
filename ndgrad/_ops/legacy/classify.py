"""Tests of floating-point values."""

import math

import numpy

from ndgrad._core.array import NDArray
from ndgrad._ops.registry import operator
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import layout, reduce


@operator("_ndgrad_isnan", "contrib.isnan")
def isnan(data: NDArray) -> NDArray:
    """1 where `data` is NaN and 0 elsewhere, in its dtype."""
    return prim.not_equal(data, data)


@operator("_ndgrad_isinf", "contrib.isinf")
def isinf(data: NDArray) -> NDArray:
    """1 where `data` is infinite and 0 elsewhere, in its dtype."""
    return prim.equal(prim.abs(data), math.inf) if layout.is_float(data) else prim.not_equal(data, data)


@operator("_ndgrad_isfinite", "contrib.isfinite")
def isfinite(data: NDArray) -> NDArray:
    """1 where `data` is neither NaN nor infinite and 0 elsewhere, in its dtype."""
    return prim.is_finite(data) if layout.is_float(data) else prim.equal(data, data)


@operator("_contrib_allclose", "contrib.allclose")
def allclose(a: NDArray, b: NDArray, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = True) -> NDArray:
    """One int32: 1 if `|a - b| <= atol + rtol * |b|` everywhere, and else 0. An infinity is close only to itself."""
    if a.shape != b.shape:
        raise ValueError(f"shapes {a.shape} and {b.shape} must be equal")
    same = layout.astype(prim.equal(a, b), numpy.float64)
    x, y = layout.astype(a, numpy.float64), layout.astype(b, numpy.float64)
    near = prim.logical_and(prim.less_equal(prim.abs(x - y), atol + rtol * prim.abs(y)), prim.is_finite(y))
    close = prim.logical_or(same, near)
    if equal_nan:
        close = prim.logical_or(close, prim.logical_and(prim.not_equal(x, x), prim.not_equal(y, y)))
    misses = reduce.sum(layout.reshape(prim.logical_not(close), (a.size,)), (0,))
    return layout.cast(prim.logical_not(misses), numpy.int32)
