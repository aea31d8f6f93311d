"""Convolution and correlation of vectors, in memory that is linear in their lengths."""

import math
from typing import Literal

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.tape import is_recording
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.promotion import promoted
from ndgrad._ops.np.reduce import any_
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import at_least, flip
from ndgrad._primitives import elementwise, layout, reduce
from ndgrad._primitives.conv import Geometry, conv

Mode = Literal["valid", "same", "full"]
_FEW = 8
_MOST_FILTERS = 32
_MOST_OUTPUTS = 1 << 14  # at once, so that the filters' results stay in the cache
_MOST_DEPTH = 1 << 10  # taps of one filter, for each of which a GPU lays out the input anew


def _term_by_term(x: NDArray, taps: NDArray, first: int, count: int) -> NDArray:
    """`count` sums of `x[i + j] * taps[j]`, for i from `first` on. Terms that fall outside `x` are left out."""
    if count < taps.size:  # then all lie inside
        return layout.concat(*[reduce.sum(layout.narrow(x, 0, i, taps.size) * taps, (0,)) for i in range(count)], 0)
    total = layout.full((count,), 0, x.dtype, x.context)
    for j in range(taps.size):
        begin, end = max(first + j, 0), min(first + j + count, x.size)
        terms = layout.narrow(x, 0, begin, end - begin) * layout.narrow(taps, 0, j, 1)
        total = layout.add_window(total, terms, (begin - first - j,), (1,))
    return total


def _interleaved(x: NDArray, taps: NDArray, filters: int) -> NDArray:
    """All sums that lie inside `x`. The taps are dealt out to several filters, which makes it a matrix product."""
    count, depth = x.size - taps.size + 1, taps.size // filters
    weight = layout.transpose(layout.reshape(taps, (depth, 1, filters)), (2, 1, 0))
    rows = conv(layout.reshape(x, (1, 1, x.size)), weight, Geometry((1,), (0,), (filters,), 1))
    if filters == 1:
        return layout.reshape(rows, (count,))
    # Each filter lags one place behind the one before. Rows that are one longer line them up.
    flat = layout.concat(layout.reshape(rows, (rows.size,)), layout.full((filters,), 0, x.dtype, x.context), 0)
    aligned = layout.narrow(layout.reshape(flat, (filters, count + filters)), 1, 0, count)
    return layout.reshape(reduce.sum(aligned, (0,)), (count,))


def _in_blocks(x: NDArray, taps: NDArray) -> NDArray:
    count, blocks = x.size - taps.size + 1, []
    for start in range(0, count, _MOST_OUTPUTS):
        outputs, done, total = min(_MOST_OUTPUTS, count - start), 0, None
        while left := taps.size - done:
            filters = min(math.isqrt(left), _MOST_FILTERS, outputs) if left >= _MOST_FILTERS else 1
            taken = filters * min(left // filters, _MOST_DEPTH)
            part = _interleaved(
                layout.narrow(x, 0, start + done, outputs + taken - 1), layout.narrow(taps, 0, done, taken), filters
            )
            done, total = done + taken, part if total is None else total + part
        blocks.append(total)
    return layout.concat(*blocks, 0)


def _is_finite(x: NDArray) -> bool:
    return not any_(elementwise.logical_not(elementwise.is_finite(x)))


def _slid(x: NDArray, taps: NDArray, mode: str) -> NDArray:
    """The correlation with `taps`, which are no more than the elements of `x`."""
    dtype, reach = x.dtype, taps.size - 1
    before, after = dict(valid=(0, 0), same=(reach - reach // 2, reach // 2), full=(reach, reach))[mode]
    count = before + x.size + after - reach
    x, taps = (
        layout.widened(each) if layout.is_float(each) else layout.astype(each, numpy.int64) for each in (x, taps)
    )
    # The kernel has no integers. Its padding would turn an infinite tap into NaN, and in backward so would the zero
    # gradients of the spare sums that `_interleaved` drops, with an infinity in either vector.
    exposed = (x, taps) if is_recording() else (taps,) if before else ()
    if min(taps.size, count) <= _FEW or not layout.is_float(x) or not all(map(_is_finite, exposed)):
        return layout.astype(_term_by_term(x, taps, -before, count), dtype)
    if before:
        x = layout.set_window(layout.full((count + reach,), 0, x.dtype, x.context), x, (before,), (1,))
    return layout.astype(_in_blocks(x, taps), dtype)


def _vectors(a: NDArray, v: NDArray) -> list[NDArray]:
    if a.ndim != 1 or v.ndim != 1 or not (a.size and v.size):
        raise ValueError(f"needs two vectors that are not empty, got shapes {a.shape} and {v.shape}")
    return promoted(a, v)


@function("convolve", dtypes=rules.promoted("a v"))
def convolve(a: NDArray, v: NDArray, mode: Mode = "full") -> NDArray:
    """The sums of `a[i - j] * v[j]`: all of them, as many as the longer vector has elements ('same'), or those that
    use all of the shorter one ('valid')."""
    longer, shorter = sorted(_vectors(at_least(a, 1), at_least(v, 1)), key=lambda each: -each.size)
    return _slid(longer, flip(shorter), mode)


@function("correlate", dtypes=rules.promoted("a v"))
def correlate(a: NDArray, v: NDArray, mode: Mode = "valid") -> NDArray:
    """The sums of `a[i + j] * v[j]`, with the modes of `convolve`."""
    a, v = _vectors(a, v)
    return _slid(a, v, mode) if a.size >= v.size else flip(_slid(v, a, mode))
