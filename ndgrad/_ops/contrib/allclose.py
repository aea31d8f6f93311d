"""Comparing whole arrays within a tolerance."""

import numpy

from ndgrad._core.array import NDArray
from ndgrad._ops.definition import always
from ndgrad._ops.registry import operator
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import layout, reduce


@operator("_contrib_allclose", "contrib.allclose", result_dtypes=always(numpy.uint8))
def allclose(a: NDArray, b: NDArray, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = True) -> NDArray:
    """A uint8 with no axes: whether `|a - b| <= atol + rtol * |b|` everywhere. An infinity is close only to itself."""
    if a.shape != b.shape:
        raise ValueError(f"shapes {a.shape} and {b.shape} must be equal")
    x, y = layout.astype(a, numpy.float64), layout.astype(b, numpy.float64)
    # Integers are subtracted as such, since float64 would merge large neighbours.
    gap = prim.abs(x - y) if layout.is_float(a) else _distance(a, b)
    near = prim.logical_and(prim.less_equal(gap, atol + rtol * prim.abs(y)), prim.is_finite(y))
    close = prim.logical_or(layout.astype(prim.equal(a, b), numpy.float64), near)
    if equal_nan:
        close = prim.logical_or(close, prim.logical_and(prim.not_equal(x, x), prim.not_equal(y, y)))
    misses = reduce.sum(layout.reshape(prim.logical_not(close), (a.size,)), (0,))
    return layout.reshape(layout.cast(prim.logical_not(misses), numpy.uint8), ())


def _distance(a: NDArray, b: NDArray) -> NDArray:
    a, b = layout.astype(a, numpy.int64), layout.astype(b, numpy.int64)
    gap = layout.cast(prim.maximum(a, b) - prim.minimum(a, b), numpy.float64)
    return prim.where(prim.less(gap, 0), gap + 2.0**64, gap)  # where it overflowed
