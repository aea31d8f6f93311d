"""Counting into bins. A bin holds its left edge, and the last also its right.

Weights have gradients, and so have edges, also those that come from the data's extremes.
"""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._core.shapes import with_length
from ndgrad._ops.arguments import parsed
from ndgrad._ops.np.calculus import steps
from ndgrad._ops.np.choices import choose
from ndgrad._ops.np.counting import flat_weights, slot_totals
from ndgrad._ops.np.creation import evenly_spaced
from ndgrad._ops.np.index import extract
from ndgrad._ops.np.means import mean, std
from ndgrad._ops.np.promotion import BOOL, array_like, float_dtype, promote, result_dtype
from ndgrad._ops.np.quantiles import quantile
from ndgrad._ops.np.reduce import ptp
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import ravel
from ndgrad._ops.np.sort import comparable, neighbours, unrounded
from ndgrad._ops.np.stored import INPUT, StoredForm, Values
from ndgrad._ops.shared.conversion import assemble, holds_arrays, values_of
from ndgrad._primitives import elementwise, layout, reduce, sort
from ndgrad._primitives.random import bounded

_RULES = "auto", "fd", "doane", "scott", "rice", "sturges", "sqrt"
_BAD_RANGE = "range must be a finite low and high end"


def _count_dtype(like: NDArray) -> DType:
    """As for a sum: bools and 8-bit integers would wrap."""
    return numpy.int64 if like.dtype in (BOOL, numpy.int8, numpy.uint8) else like.dtype


def _check_width(width: NDArray, demand: str) -> None:
    """By a kernel, so that a program can hold the check."""
    bounded(layout.stop_gradient(width), 0, sys.float_info.max, demand)


def _ends(x: NDArray, limits: Any) -> tuple[NDArray, NDArray]:
    if limits is None and x.size:
        low, high = (layout.reshape(layout.astype(f(x, (0,)), numpy.float64), ()) for f in (reduce.min, reduce.max))
        _check_width(high - low, "the data's range is not finite")
    else:
        ends = assemble((0, 1) if limits is None else limits, numpy.float64, x.context)
        if ends.shape != (2,):
            raise ValueError(_BAD_RANGE)
        _check_width(steps(ends), _BAD_RANGE)
        low, high = (layout.reshape(end, ()) for end in neighbours(ends))
    margin = elementwise.equal(low, high) * 0.5
    return low - margin, high + margin


def _width_by_rule(x: NDArray, rule: str) -> float:
    def measured(statistic: Callable[..., NDArray], x: NDArray, *args: Any) -> Any:
        return values_of(statistic(x, *args)).tolist()

    n, span = x.size, measured(ptp, x)
    if rule in ("sqrt", "sturges", "rice"):
        return span / dict(sqrt=math.sqrt(n), sturges=math.log2(n) + 1, rice=2 * n ** (1 / 3))[rule]
    if rule == "fd":
        lower, upper = measured(quantile, x, (0.25, 0.75))
        return 2 * (upper - lower) * n ** (-1 / 3)
    if rule == "auto":
        return min(max(_width_by_rule(x, "fd"), _width_by_rule(x, "sqrt") / 2), _width_by_rule(x, "sturges"))
    deviation = measured(std, x)
    if rule == "scott":
        return (24 * math.sqrt(math.pi) / n) ** (1 / 3) * deviation
    if n < 3 or not deviation:
        return 0
    skew = measured(mean, elementwise.power((x - measured(mean, x)) / deviation, 3))
    return span / (1 + math.log2(n) + math.log2(1 + abs(skew) / math.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))))


def _count_by_rule(x: NDArray, rule: str, low: NDArray, high: NDArray) -> int:
    if rule not in _RULES:
        raise ValueError(f"bins must be a number, edges or one of {', '.join(_RULES)}, got {rule!r}")
    wide = layout.astype(layout.stop_gradient(x), numpy.float64)
    within = extract(elementwise.logical_and(wide >= low, wide <= high), wide)
    width = _width_by_rule(within, rule) if within.size else 0
    if not width:
        return 1
    return math.ceil(values_of(high - low).item() / (width if layout.is_float(x) else max(width, 1)))


def _are_edges(bins: Any) -> bool:
    return bins.ndim > 0 if isinstance(bins, NDArray | numpy.ndarray) else isinstance(bins, list | tuple | range)


def _edges(x: NDArray, bins: Any, limits: Any) -> NDArray:
    """Equal bins for integers have float64 edges, which count them exactly."""
    if _are_edges(bins):
        edges = unrounded(bins, x)[0]
        if edges.ndim != 1 or not edges.size:
            raise ValueError(f"bins must be a vector of edges, got shape {edges.shape}")
        earlier, later = neighbours(edges)
        bounded(layout.cast(elementwise.is_less_equal(earlier, later), numpy.float32), 1, 1, "the edges must rise")
        return edges
    low, high = _ends(x, limits)
    count = _count_by_rule(x, bins, low, high) if isinstance(bins, str) else parsed(bins)
    if not isinstance(count, int):
        raise TypeError(f"bins must be an integer, edges or the name of a rule, got {bins!r}")
    if count < 1:
        raise ValueError(f"bins must be positive, got {count}")
    edges = evenly_spaced(low, high, count + 1, True, x.dtype if layout.is_float(x) else numpy.float64)
    narrow = f"the range is too narrow for {count} bins in {edges.dtype.__name__}"
    bounded(layout.widened(elementwise.equal(*neighbours(layout.stop_gradient(edges)))), 0, 0, narrow)
    return edges


def _slots(x: NDArray, edges: NDArray) -> NDArray:
    """Bins count from 1. Slot 0 takes NaN and what lies below them, and the last slot what lies above."""
    x, edges = comparable(x, edges)
    on_last_edge = elementwise.is_equal(x, layout.narrow(edges, 0, edges.size - 1, 1))
    return choose(on_last_edge, edges.size - 1, sort.search(edges, x))


def _edges_dtype(bins: Any, x: NDArray) -> DType:
    return array_like(bins, (x,)).dtype if _are_edges(bins) else float_dtype(x.dtype)


def _shown(edges: NDArray, bins: Any, x: NDArray) -> NDArray:
    return array_like(bins, (x,)) if _are_edges(bins) else layout.astype(edges, _edges_dtype(bins, x))


def _may_count_bins(p: Any, given: list[Any]) -> bool:
    """An array of integers holds either edges or numbers of bins, and only its shape tells which."""
    return isinstance(p.bins, NDArray) and not layout.is_float(p.bins)


def _counted(columns: Sequence[NDArray], edges: Sequence[NDArray], weights: NDArray | None, density: Any) -> NDArray:
    shape, slots = tuple([each.size + 1 for each in edges]), _slots(columns[0], edges[0])
    for x, each in zip(columns[1:], edges[1:], strict=True):
        slots = slots * (each.size + 1) + _slots(x, each)
    ones, totals = (1,) * len(shape), layout.reshape(slot_totals(slots, math.prod(shape), weights), shape)
    counts = layout.window(totals, ones, ones, tuple([length - 2 for length in shape]))
    if not density:
        return counts
    counts = layout.astype(counts, numpy.float64)
    counts = counts / reduce.sum(counts, tuple(range(counts.ndim)))
    for axis, each in enumerate(edges):
        widths = steps(layout.astype(each, numpy.float64))
        counts = counts / layout.reshape(widths, with_length(ones, axis, widths.size))
    return counts


def _one_axis(a: NDArray, bins: Any, limits: Any, weights: NDArray | None) -> tuple[NDArray, NDArray]:
    if weights is not None and isinstance(bins, str):
        raise TypeError("a rule for the number of bins takes no weights")
    x = ravel(a)
    return x, _edges(x, bins, limits)


@function("histogram_bin_edges", dtypes=lambda p: _edges_dtype(p.bins, p.a), dtypes_need_shapes=_may_count_bins)
def histogram_bin_edges(
    a: NDArray, bins: NDArray | Any = 10, range: NDArray | Any = None, weights: NDArray | None = None
) -> NDArray:
    """The edges that `histogram` gives."""
    return _shown(_one_axis(a, bins, range, flat_weights(weights, a))[1], bins, a)


def _density_dtype(a: NDArray, edges: DType, weights: NDArray | None) -> DType:
    return float_dtype(promote(result_dtype((a, 0 if weights is None else weights)), edges))


def _histogram_dtype(p: Any) -> DType:
    if p.normed if p.density is None else p.density:
        return _density_dtype(p.a, _edges_dtype(p.bins, p.a), p.weights)
    return numpy.int64 if p.weights is None else _count_dtype(p.weights)


def _write_histogram(p: Any) -> Values | None:
    if p.bins is INPUT:
        return {}
    return dict(bin_cnt=p.bins, range=tuple(p.range)) if type(p.bins) is int and type(p.range) is list else None


def _read_histogram(bin_cnt: int | None = None, range: Any = None) -> Values:
    return dict(a=INPUT, bins=INPUT if bin_cnt is None else bin_cnt, range=range)


# MXNet reads this name too, but writes `_histogram`. That is `nd.histogram`, which cuts edges to the data's dtype.
_HISTOGRAM_FORM = StoredForm("_npi_histogram", _write_histogram, _read_histogram)


@function(
    "histogram",
    dtypes=[_histogram_dtype, lambda p: _edges_dtype(p.bins, p.a)],
    dtypes_need_shapes=_may_count_bins,
    stored=[_HISTOGRAM_FORM],
)
def histogram(
    a: NDArray,
    bins: NDArray | Any = 10,
    range: NDArray | Any = None,
    normed: bool | None = None,
    weights: NDArray | None = None,
    density: bool | None = None,
) -> tuple[NDArray, NDArray]:
    """The count or the total weight in each bin, or with `density` its share over its width; and the edges.

    `bins` gives the edges, or the number of equal bins over `range`, or a rule for that number: 'auto', 'fd', 'doane',
    'scott', 'rice', 'sturges' or 'sqrt'. By default `range` is that of the data, and edges overrule it.
    `normed` is the old name of `density`, and stands where NumPy 2 has that.
    """
    density = normed if density is None else density
    weights = flat_weights(weights, a)
    x, edges = _one_axis(a, bins, range, weights)
    counts, edges = _counted([x], [edges], weights, density), _shown(edges, bins, a)
    if density:
        return layout.astype(counts, _density_dtype(a, edges.dtype, weights)), edges
    return counts if weights is None else layout.astype(counts, _count_dtype(weights)), edges


def _joint_dtype(columns: Sequence[NDArray], weights: NDArray | None) -> DType:
    return float_dtype(result_dtype([*columns, 0 if weights is None else weights]))


def joint_histogram(
    columns: Sequence[NDArray], bins: Any, ranges: Any, density: Any, weights: NDArray | None
) -> tuple[NDArray, list[NDArray]]:
    """Of points, with a vector for each coordinate. `bins` is one number, or has an entry for each coordinate."""
    if not columns or any(each.shape != (columns[0].size,) for each in columns):
        raise ValueError("the coordinates must be vectors of one length")
    bins = list(bins) if _are_edges(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if ranges is None else list(ranges)
    if not len(bins) == len(ranges) == len(columns):
        raise ValueError(f"bins and range need an entry for each of {len(columns)} coordinates")
    if any(isinstance(each, str) for each in bins):
        raise TypeError("a rule for the number of bins serves only one coordinate")
    layout.check_room(
        tuple([int(n) for n in bins if isinstance(n, int | numpy.integer)]), numpy.int64, columns[0].context
    )
    edges = [_edges(*each) for each in zip(columns, bins, ranges, strict=True)]
    counts = _counted(columns, edges, flat_weights(weights, columns[0]), density)
    dtype = _joint_dtype(columns, weights)
    return layout.astype(counts, dtype), [_shown(*each) for each in zip(edges, bins, columns, strict=True)]


def _histogram2d_dtypes(p: Any) -> list[DType]:
    is_pair = isinstance(p.bins, list) and len(p.bins) == 2
    for_x, for_y = p.bins if is_pair else (p.bins, p.bins)
    return [_joint_dtype((p.x, p.y), p.weights), _edges_dtype(for_x, p.x), _edges_dtype(for_y, p.y)]


@function("histogram2d", dtypes=_histogram2d_dtypes, dtypes_need_shapes=_may_count_bins)
def histogram2d(
    x: NDArray,
    y: NDArray,
    bins: NDArray | Any = 10,
    range: NDArray | Any = None,
    normed: bool | None = None,
    weights: NDArray | None = None,
    density: bool | None = None,
) -> tuple[NDArray, NDArray, NDArray]:
    """`histogram` for points in a plane, with counts as floats. `bins` serves both axes, unless it is a pair."""
    if _are_edges(bins) and len(bins) > 2:
        bins = [array_like(bins, (x, y)) if holds_arrays(bins) else bins] * 2
    counts, edges = joint_histogram((x, y), bins, range, normed if density is None else density, weights)
    return counts, edges[0], edges[1]
