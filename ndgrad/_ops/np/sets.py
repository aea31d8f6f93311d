"""Distinct elements, and arrays as sets. Of equal elements, the first is kept and takes the gradient."""

from typing import Any, Literal

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.replay import Replayed
from ndgrad._core.shapes import normalize_axis
from ndgrad._ops.definition import numbered_if_several
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.index import extract, flatnonzero
from ndgrad._ops.np.join import concatenate
from ndgrad._ops.np.promotion import BOOL, promote
from ndgrad._ops.np.reduce import any_
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import moveaxis, ravel
from ndgrad._ops.np.sort import argsort, comparable, neighbours, places, searchsorted, sort, unrounded
from ndgrad._ops.np.stored import node
from ndgrad._primitives import elementwise, index, layout, reduce
from ndgrad._primitives import sort as prim


def _row_order(rows: NDArray) -> NDArray:
    """The positions that sort rows as words are sorted. Each round merges the ranks of adjacent columns."""
    count = rows.shape[0]
    if not rows.size:
        return index.iota(count, rows.context)
    keys = layout.transpose(rows, (1, 0))
    while keys.shape[0] > 1:
        ranks = places(sort(keys), keys, True)
        pairs, spare = divmod(keys.shape[0], 2)
        merged = layout.narrow(ranks, 0, 0, pairs, 2) * count + layout.narrow(ranks, 0, 1, pairs, 2)
        keys = layout.concat(merged, layout.narrow(ranks, 0, 2 * pairs, 1), 0) if spare else merged
    return argsort(keys, None)


@Replayed
def _run_starts(ordered: NDArray, equal_nan: bool) -> NDArray:
    """Whether each of the elements or rows differs from the one before it."""
    earlier, later = neighbours(ordered)
    differs = elementwise.is_not_equal(earlier, later)
    if ordered.ndim > 1:
        differs = any_(differs, 1)
    elif equal_nan and layout.is_float(ordered):
        differs = elementwise.logical_and(differs, elementwise.is_equal(earlier, earlier))
    return layout.concat(layout.full((min(ordered.shape[0], 1),), True, BOOL, ordered.context), differs, 0)


def _distinct(
    ar: NDArray,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    equal_nan: bool = True,
) -> list[NDArray]:
    ar, axis = (ravel(ar), 0) if axis is None else (ar, normalize_axis(axis, ar.ndim))
    if ar.ndim == 1 and not (return_index or return_inverse or return_counts):  # bare values sort several times as fast
        ordered = prim.ascending(ar)
        return [index.gather(ordered, flatnonzero(_run_starts(layout.stop_gradient(ordered), equal_nan)), 0)]
    count, rows = ar.shape[axis], layout.stop_gradient(ar)
    if ar.ndim > 1:
        rows = layout.reshape(moveaxis(rows, (axis,), (0,)), (count, ar.size // (count or 1)))
    order = _row_order(rows) if ar.ndim > 1 else argsort(rows)
    opens = _run_starts(index.gather(rows, order, 0), equal_nan)
    starts = flatnonzero(opens)
    firsts = index.gather(order, starts, 0)
    results = [index.gather(ar, firsts, axis), *[firsts] * return_index]
    if return_inverse:
        results.append(index.put(order, order, reduce.cumsum(layout.cast(opens, numpy.int64), 0, False) - 1))
    if return_counts:
        begins, ends = neighbours(layout.concat(starts, layout.full((1,), count, numpy.int64, ar.context), 0))
        results.append(ends - begins)
    return results


@function(
    "unique",
    dtypes=[rules.like("ar"), rules.INT64],
    outputs=lambda p: numbered_if_several(1 + p.return_index + p.return_inverse + p.return_counts),
    stored=[node("_npi_unique", "ar", "return_index return_inverse return_counts axis")],
)
def unique(
    ar: NDArray,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> NDArray | tuple[NDArray, ...]:
    """The distinct elements, or slices along `axis`, in order whatever `sorted` says. On request also where each first
    stands, which of them stands at each place, and how often each occurs.

    As in MXNet, the inverse is a vector. As in NumPy, `equal_nan` joins elements, but no slices.
    """
    results = _distinct(ar, return_index, return_inverse, return_counts, axis, equal_nan)
    return tuple(results) if len(results) > 1 else results[0]


@Replayed
def _is_among(element: NDArray, others: NDArray, invert: bool) -> NDArray:
    table, values = comparable(sort(others, None), ravel(element))
    nearest = index.gather(table, elementwise.maximum(prim.search(table, values) - 1, 0), 0)
    compare = elementwise.is_not_equal if invert else elementwise.is_equal
    return layout.reshape(compare(nearest, values), element.shape)


@function("isin", dtypes=rules.BOOL)
def isin(
    element: NDArray | Any,
    test_elements: NDArray | Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Literal["sort", "table"] | None = None,
) -> NDArray:
    """Whether each element is among the others, or with `invert` is not. One search serves all hints for speed."""
    element, test_elements = unrounded(element, test_elements)
    if not test_elements.size:
        return layout.full(element.shape, invert, BOOL, element.context)
    return _is_among(layout.stop_gradient(element), layout.stop_gradient(test_elements), invert)


@function("in1d", dtypes=rules.BOOL)
def in1d(
    ar1: NDArray | Any,
    ar2: NDArray | Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Literal["sort", "table"] | None = None,
) -> NDArray:
    """`isin`, flattened."""
    return ravel(isin(ar1, ar2, assume_unique, invert, kind=kind))


@function(
    "intersect1d",
    dtypes=[rules.promoted("ar1 ar2"), rules.INT64],
    outputs=lambda p: 3 if p.return_indices else ["output"],
)
def intersect1d(
    ar1: NDArray, ar2: NDArray, assume_unique: bool = False, return_indices: bool = False
) -> NDArray | tuple[NDArray, ...]:
    """The distinct elements of `ar1` that are in `ar2`, in order, and on request where they first stand in each."""
    values, *firsts = _distinct(ar1, return_indices)
    shared = flatnonzero(isin(values, ar2))
    values = index.gather(values, shared, 0)
    result = layout.astype(values, promote(ar1.dtype, ar2.dtype))
    if not return_indices:
        return result
    others, their_firsts = _distinct(ar2, True)
    theirs = index.gather(their_firsts, searchsorted(others, values), 0)
    return result, index.gather(firsts[0], shared, 0), theirs


@function("union1d", dtypes=rules.promoted("ar1 ar2"))
def union1d(ar1: NDArray, ar2: NDArray) -> NDArray:
    """The distinct elements of both, in order."""
    return _distinct(concatenate((ar1, ar2), None))[0]


@function("setdiff1d", dtypes=rules.like("ar1"))
def setdiff1d(ar1: NDArray, ar2: NDArray, assume_unique: bool = False) -> NDArray:
    """The distinct elements of `ar1` that are not in `ar2`: sorted, or with `assume_unique` in their own order."""
    values = ar1 if assume_unique else _distinct(ar1)[0]
    return extract(isin(values, ar2, invert=True), values)


@function("setxor1d", dtypes=rules.promoted("ar1 ar2"))
def setxor1d(ar1: NDArray, ar2: NDArray, assume_unique: bool = False) -> NDArray:
    """The distinct elements that are in just one of the arrays, in order."""
    parts = setdiff1d(ar1, ar2, assume_unique), setdiff1d(ar2, ar1, assume_unique)
    return sort(concatenate(parts))
