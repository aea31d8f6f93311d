"""Differences, integrals and interpolation of sampled values."""

import math
from collections.abc import Sequence
from typing import Any

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.shapes import normalize_axis, with_length
from ndgrad._ops.arguments import normalize_axes
from ndgrad._ops.definition import numbered_if_several
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.promotion import (
    BOOL,
    Operand,
    arrays_among,
    as_array,
    float_dtype,
    precise,
    promoted,
    result_dtype,
)
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import ravel
from ndgrad._ops.np.sort import neighbours, unrounded
from ndgrad._ops.np.stored import INPUT, StoredForm, Values, is_number, node
from ndgrad._primitives import elementwise, index, layout, reduce, sort
from ndgrad._primitives.elementwise import where


def steps(x: NDArray, axis: int = 0) -> NDArray:
    """Each slice less the one before."""
    earlier, later = neighbours(x, axis)
    return elementwise.is_not_equal(later, earlier) if x.dtype is BOOL else later - earlier


def _diff_dtype(p: Any) -> DType:
    return result_dtype(rules.operands(p, "prepend a append" if p.n else "a"))


@function("diff", dtypes=_diff_dtype, stored=[node("_npi_diff", "a", "n axis")])
def diff(
    a: NDArray, n: int = 1, axis: int = -1, prepend: Operand | None = None, append: Operand | None = None
) -> NDArray:
    """The differences of neighbours along `axis`, taken `n` times after adding values at the ends."""
    if n < 0:
        raise ValueError(f"n must not be negative, got {n}")
    if n == 0:
        return a
    axis = normalize_axis(axis, a.ndim)
    if prepend is not None or append is not None:
        given = [each for each in (prepend, a, append) if each is not None]
        parts = [as_array(each, result_dtype(given), a.context) for each in given]
        a = layout.concat(
            *[x if x.ndim else layout.broadcast_to(x, with_length(a.shape, axis, 1)) for x in parts], axis
        )
    if not a.size or n >= a.shape[axis]:
        return layout.narrow(a, axis, 0, max(a.shape[axis] - n, 0))
    for _ in range(n):
        a = steps(a, axis)
    return a


_ENDS = "to_begin", "to_end"


def _write_ediff1d(p: Any) -> Values | None:
    attrs: Values = {}
    for name in _ENDS:
        end = getattr(p, name)
        if not (end is None or end is INPUT or is_number(end)):
            return None
        attrs |= {f"{name}_arr_given": end is INPUT, f"{name}_scalar": None if end is INPUT else end}
    return attrs


def _read_ediff1d(**attrs: Any) -> Values:
    ends = {name: (attrs.pop(f"{name}_arr_given", False), attrs.pop(f"{name}_scalar", None)) for name in _ENDS}
    return attrs | dict(ary=INPUT) | {name: INPUT if is_input else number for name, (is_input, number) in ends.items()}


@function(
    "ediff1d",
    dtypes=rules.like("ary"),
    stand_in_dtypes=lambda p: dict.fromkeys(_ENDS, BOOL),
    stored=[StoredForm("_npi_ediff1d", _write_ediff1d, _read_ediff1d, "ary to_begin to_end")],
)
def ediff1d(ary: NDArray, to_end: Operand | None = None, to_begin: Operand | None = None) -> NDArray:
    """The differences of neighbours in the flattened array, between the values given for the two ends."""
    if ary.dtype is BOOL:
        raise TypeError("bools have no difference; use diff or astype")

    def end(name: str, given: Operand | None) -> list[NDArray]:
        if given is None:
            return []
        if isinstance(given, NDArray):
            suits = numpy.can_cast(given.dtype, ary.dtype, "same_kind")
        else:  # MXNet's graphs hold every number as a float
            suits = layout.is_float(ary) or float(given).is_integer()
        if not suits:
            raise TypeError(f"{name} would change its kind as {ary.dtype.__name__}")
        return [ravel(as_array(given, ary.dtype, ary.context))]

    return layout.concat(*end("to_begin", to_begin), steps(ravel(ary)), *end("to_end", to_end), 0)


def _slopes(f: NDArray, spacing: Operand, axis: int, edge_order: int) -> NDArray:
    """Those of the parabolas through each three points; at the ends, for order 1, of the lines through two."""
    length = f.shape[axis]
    if length <= edge_order:
        raise ValueError(f"axis {axis} needs at least {edge_order + 1} elements, and has {length}")
    line = with_length((1,) * f.ndim, axis, length - 1)
    if isinstance(spacing, NDArray) and spacing.ndim:
        if spacing.shape != (length,):
            raise ValueError(f"coordinates of shape {spacing.shape} do not fit an axis of length {length}")
        widths = layout.reshape(layout.astype(steps(precise(spacing)), f.dtype), line)
        (left, right), (before, after) = neighbours(widths, axis), neighbours(steps(f, axis) / widths, axis)
        inner = (right * before + left * after) / (left + right)
    else:
        width = as_array(spacing, f.dtype, f.context)
        widths = layout.broadcast_to(width, line)
        inner = (layout.narrow(f, axis, 2, length - 2) - layout.narrow(f, axis, 0, length - 2)) / (width * 2)

    def edge(at: int, inward: int) -> NDArray:
        def chord(at: int) -> tuple[NDArray, NDArray]:
            width = layout.narrow(widths, axis, at, 1)
            return steps(layout.narrow(f, axis, at, 2), axis) / width, width

        slope, near = chord(at)
        if edge_order == 1:
            return slope
        next_slope, far = chord(at + inward)
        return slope + (slope - next_slope) * (near / (near + far))

    return layout.concat(edge(0, 1), inner, edge(length - 2, -1), axis)


def _gradient_outputs(p: Any) -> Sequence[str] | int:
    if p.axis is None and len(p.varargs) < 2:
        raise TypeError("needs an axis in a graph, which does not know how many the input has")
    return numbered_if_several(len(p.varargs if p.axis is None else p.axis))


@function("gradient", dtypes=rules.float_of("f"), outputs=_gradient_outputs)
def gradient(
    f: NDArray, *varargs: Operand, axis: Shape | None = None, edge_order: int = 1
) -> NDArray | tuple[NDArray, ...]:
    """Slopes by central differences along each axis. Takes one spacing for all, or a spacing or coordinates each."""
    axes = tuple(range(f.ndim)) if axis is None else normalize_axes(axis, f.ndim)
    if len(varargs) <= 1 and not any(isinstance(each, NDArray) and each.ndim for each in varargs):
        varargs = (varargs or (1,)) * len(axes)
    if len(varargs) != len(axes):
        raise TypeError(f"got {len(varargs)} spacings for {len(axes)} axes")
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order must be 1 or 2, got {edge_order}")
    x, dtype = precise(f), float_dtype(f.dtype)
    results = [layout.astype(_slopes(x, *each, edge_order), dtype) for each in zip(varargs, axes, strict=True)]
    return results[0] if len(results) == 1 else tuple(results)


@function("trapezoid", "trapz", dtypes=lambda p: float_dtype(result_dtype((p.y, p.dx if p.x is None else p.x))))
def trapezoid(y: NDArray, x: NDArray | None = None, dx: Operand = 1.0, axis: int = -1) -> NDArray:
    """The area under the straight lines between values that lie at `x`, or else `dx` apart."""
    dtype = float_dtype(result_dtype((y, dx if x is None else x)))
    at, widths = normalize_axis(axis, y.ndim), precise(dx) if isinstance(dx, NDArray) else dx
    if x is not None and x.ndim == 1:
        widths = steps(precise(x))
        widths = layout.reshape(widths, with_length((1,) * y.ndim, at, widths.size))
    elif x is not None:
        widths = steps(precise(x), normalize_axis(axis, x.ndim))
    y, widths = promoted(precise(y), widths)
    earlier, later = neighbours(y, at)
    areas = (earlier + later) * widths
    at = normalize_axis(axis, areas.ndim)
    total = layout.reshape(reduce.sum(areas, (at,)), areas.shape[:at] + areas.shape[at + 1 :])
    return layout.astype(total / 2, dtype)


def between(low: NDArray, high: NDArray, share: NDArray) -> NDArray:
    """The point that `share` of the way from `low` to `high`. It is exact at both, and between equal ones."""
    is_past, gap = elementwise.greater(share, 0.5), high - low
    nearer, offset, is_finite = where(is_past, high, low), share - is_past, elementwise.is_finite(gap)
    # Infinite ends have no gap, but they do have a weighted sum.
    weighed = elementwise.logical_and(offset, elementwise.logical_not(is_finite))
    total = where(weighed, low, 0) * (1 - share) + where(weighed, high, 0) * share
    return where(weighed, total, nearer + offset * where(is_finite, gap, 0))


def _one_period(xp: NDArray, fp: NDArray, period: float) -> tuple[NDArray, NDArray]:
    """The points moved into [0, period) and sorted, with one more beyond each end."""
    xp = elementwise.remainder(xp, period)
    turns = index.iota(xp.size + 2, xp.context) - 1
    order = index.gather(sort.order(xp, xp.size, False), turns % xp.size, 0)
    return index.gather(xp, order, 0) + layout.cast(turns // xp.size, xp.dtype) * period, index.gather(fp, order, 0)


@function("interp", dtypes=lambda p: float_dtype(result_dtype(arrays_among((p.x, p.xp, p.fp)))))
def interp(
    x: NDArray | Any,
    xp: NDArray,
    fp: NDArray,
    left: Operand | None = None,
    right: Operand | None = None,
    period: float | None = None,
) -> NDArray:
    """The values at `x` of the straight lines through the points (`xp`, `fp`), with `xp` rising.

    Outside them it is `left` or `right`, by default the nearest value, unless they repeat with a `period`. At a point,
    the gradient is that of the line to its right, or at the last one to its left.
    """
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"xp and fp must be vectors of one length above 0, got shapes {xp.shape} and {fp.shape}")
    if period == 0:
        raise ValueError("period must not be 0")
    if any(isinstance(each, NDArray) and each.ndim for each in (left, right)):
        raise TypeError("left and right must be single numbers")
    dtype = float_dtype(result_dtype(arrays_among((x, xp, fp))))
    x = unrounded(x, xp)[0]
    shape = x.shape
    x, xp, fp = (layout.astype(ravel(each), numpy.float64) for each in (x, xp, fp))
    if period is not None:
        x, (xp, fp) = elementwise.remainder(x, abs(period)), _one_period(xp, fp, abs(period))
    last = xp.size - 1
    below = elementwise.clip(sort.search(xp, x) - 1, 0, max(last - 1, 0))
    start, end, low, high = (index.gather(each, at, 0) for each in (xp, fp) for at in (below, below + min(last, 1)))
    is_left, is_right = x < layout.narrow(xp, 0, 0, 1), x > layout.narrow(xp, 0, last, 1)
    width = end - start
    way = where(is_left + is_right, start, x) - start
    share = where(width, way / elementwise.nonzero(width), 1 + 0 * way)  # which keeps a NaN
    result = between(low, high, share)
    for outside, given, at in (is_left, left, 0), (is_right, right, last):
        value = layout.narrow(fp, 0, at, 1) if given is None else as_array(given, numpy.float64, x.context)
        result = where(outside, value, result)
    return layout.reshape(layout.astype(result, dtype), shape)


@function("unwrap", dtypes=rules.promoted("p period"))
def unwrap(p: NDArray, discont: float | None = None, axis: int = -1, *, period: float = 2 * math.pi) -> NDArray:
    """Add whole periods, so that each step along `axis` of at least `discont` shrinks to at most half a period."""
    axis, dtype = normalize_axis(axis, p.ndim), result_dtype((p, period))
    if dtype is float_dtype(dtype):
        x, unit = precise(p), abs(period)
        jumps = steps(layout.stop_gradient(x), axis)
        sizes = where(elementwise.is_finite(jumps), elementwise.abs(jumps), math.nan)
        turns = elementwise.sign(jumps) * elementwise.ceil(sizes / unit - 0.5)
    else:
        # Floats would miscount the periods past 2 ** 53, so all of a step goes but its exact remainder.
        x, unit, whole = layout.astype(p, numpy.int64), 1, abs(period)
        jumps, rest = steps(x, axis), steps(x % whole, axis) % whole
        sizes = elementwise.abs(layout.cast(jumps, numpy.float64))
        turns = jumps - where(rest + (jumps < 0) > whole - rest, rest - whole, rest)
    turns = where(layout.cast(sizes < (discont or 0), x.dtype), 0, turns)
    none = layout.full(with_length(x.shape, axis, min(x.shape[axis], 1)), 0, x.dtype, x.context)
    turns = layout.concat(none, reduce.cumsum(turns, axis, False), axis)
    return layout.astype(x - turns * unit, dtype)
