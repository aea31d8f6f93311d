"""Ordering and histograms. Ties keep their order in both directions, and NaN is the greatest value."""

import math
from typing import Literal

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import constant
from ndgrad._core.dtypes import INTEGER_RANGES
from ndgrad._core.shapes import normalize_axis
from ndgrad._ops.nd.reduce import exact_positions
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.distributions import FINITE, checked
from ndgrad._primitives import elementwise, index, layout, reduce
from ndgrad._primitives import sort as prim
from ndgrad._primitives.random import bounded


def ordered(data: NDArray, axis: int | None, k: int, is_ascend: bool) -> tuple[NDArray, NDArray, int]:
    """The array that is ordered, the positions of its first `k` elements (all if `k <= 0`), and the axis."""
    x = layout.reshape(data, (data.size,)) if axis is None or not data.shape else data
    axis, last = normalize_axis(axis or 0, x.ndim), x.ndim - 1
    k = k if k > 0 else x.shape[axis]
    if axis == last:
        return x, prim.order(x, k, not is_ascend), axis
    swap = (*range(axis), last, *range(axis + 1, last), axis)
    return x, layout.transpose(prim.order(layout.transpose(x, swap), k, not is_ascend), swap), axis


@operator("sort", method=True, outputs=1, outputs_in_mxnet=2)
def sort(data: NDArray, axis: int | None = -1, is_ascend: bool = True) -> NDArray:
    """The elements in order along `axis`, or with None those of the flattened array."""
    return index.take_along(*ordered(data, axis, 0, is_ascend))


@operator("argsort", method=True, precision="wide")
def argsort(data: NDArray, axis: int | None = -1, is_ascend: bool = True, dtype: DType = numpy.float32) -> NDArray:
    """The positions of the elements that `sort` gives."""
    x, positions, axis = ordered(data, axis, 0, is_ascend)
    return exact_positions(positions, x.shape[axis], dtype)


@operator(
    "topk",
    method=True,
    npx="topk",
    outputs=lambda p: dict(both=2, value=1).get(p.ret_typ) or ["output"],
    result_dtypes=lambda p, given: dict(indices=[p.dtype], both=[None, p.dtype]).get(p.ret_typ, [None]),
    precision="wide",
)
def topk(
    data: NDArray,
    axis: int | None = -1,
    k: int = 1,
    ret_typ: Literal["indices", "value", "both", "mask"] = "indices",
    is_ascend: bool = False,
    dtype: DType = numpy.float32,
) -> NDArray | list[NDArray]:
    """The `k` greatest elements along `axis` in order, or with `is_ascend` the least; all of them if `k <= 0`.

    `ret_typ` asks for their positions as `dtype`, their values, values and positions, or ones in their places.
    """
    x, positions, axis = ordered(data, axis, k, is_ascend)
    if ret_typ == "value":
        return index.take_along(x, positions, axis)
    if ret_typ == "mask":
        zeros, ones = layout.full((x.size,), 0, x.dtype, x.context), layout.full(positions.shape, 1, x.dtype, x.context)
        return layout.reshape(index.put(zeros, index.flat_index(x.shape, positions, axis), ones), data.shape)
    indices = exact_positions(positions, x.shape[axis], dtype)
    return indices if ret_typ == "indices" else [index.take_along(x, positions, axis), indices]


def _even_edges(x: NDArray, bins: int, limits: tuple[float, ...] | None) -> NDArray:
    """`bins + 1` float64 edges. An empty range is widened by a half on each side."""
    if bins < 1:
        raise ValueError(f"bins must be positive, got {bins}")
    if limits is None and x.size:
        ends = [layout.astype(extreme(x, (0,)), numpy.float64) for extreme in (reduce.min, reduce.max)]
    else:
        limits = (0, 1) if limits is None else limits
        if len(limits) != 2 or limits[0] > limits[1]:
            raise ValueError(f"range must be a low and a high end, got {limits}")
        ends = [constant(end, numpy.float64, x.context) for end in limits]
    low, high = (checked("the range", end, FINITE) for end in ends)
    margin = elementwise.equal(low, high) * 0.5
    low, high = low - margin, high + margin
    steps = layout.cast(index.iota(bins, x.context), numpy.float64)
    offsets = checked("the range's width times the number of bins", steps * (high - low), FINITE)
    return layout.concat(offsets / bins + low, layout.reshape(high, (1,)), 0)


def _counts(x: NDArray, edges: NDArray) -> NDArray:
    bins = edges.size - 1
    # Slot 0 takes NaN and what lies below the first edge, and the last slot what lies above the last.
    on_last_edge = elementwise.equal(x, layout.narrow(edges, 0, bins, 1))
    slots = elementwise.where(layout.astype(on_last_edge, numpy.int64), bins, prim.search(edges, x))
    zeros, ones = layout.full((bins + 2,), 0, numpy.int64, x.context), layout.full(x.shape, 1, numpy.int64, x.context)
    return layout.narrow(index.scatter_add(zeros, slots, ones, 0), 0, 1, bins)


def edges_dtype(data: DType, limits: tuple[float, ...]) -> DType:
    """For equal bins over `limits`: that of the data, unless it would wrap them."""
    dtype = numpy.uint8 if data is numpy.bool_ else data
    if dtype not in INTEGER_RANGES:
        return dtype
    least, most = INTEGER_RANGES[dtype]
    return dtype if least <= limits[0] and limits[-1] <= most else numpy.float64


@operator("histogram", precision="wide")
def histogram(a: NDArray, bins: NDArray | int = 10, range: tuple[float, ...] | None = None) -> list[NDArray]:
    """The counts and the edges of equal bins over `range`, or of the bins between given edges.

    A bin holds its left edge, and the last also its right. Counts are int64; but when the data's own
    extremes give the range, both results are float32. Edges that integer data's dtype would wrap are float64.
    """
    x = layout.reshape(layout.astype(a, numpy.uint8) if a.dtype is numpy.bool_ else a, (a.size,))
    if not isinstance(bins, NDArray):
        edges = _even_edges(x, bins, range)
        dtype = x.dtype if layout.is_float(x) else numpy.float64
        counts = _counts(layout.astype(x, dtype), layout.astype(edges, dtype))
        if range is None:
            return [layout.cast(counts, numpy.float32), layout.cast(edges, numpy.float32)]
        return [counts, layout.astype(edges, edges_dtype(a.dtype, range))]
    if range is not None:
        raise ValueError("range cannot be given together with edges")
    if bins.ndim != 1 or bins.size < 2:
        raise ValueError(f"bins must be a vector of at least two edges, got shape {bins.shape}")
    wide = layout.astype(bins, numpy.float64)
    widths = layout.narrow(wide, 0, 1, bins.size - 1) - layout.narrow(wide, 0, 0, bins.size - 1)
    bounded(widths, 0, math.inf, "a bin's width must not be negative")
    return [_counts(x, bins) if bins.dtype is x.dtype else _counts(layout.astype(x, numpy.float64), wide), bins]
