"""Sorting and searching. Positions come from a stable sort, which puts NaN last."""

import math
from typing import Any, Literal

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._ops.nd.sort import ordered
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.choices import choose
from ndgrad._ops.np.index import inside
from ndgrad._ops.np.promotion import BOOL, array_like, promote
from ndgrad._ops.np.reduce import along, any_
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import swapaxes
from ndgrad._ops.np.stored import node
from ndgrad._ops.np.ufuncs import is_nan
from ndgrad._ops.signature import Arrays
from ndgrad._primitives import elementwise, index, layout
from ndgrad._primitives import sort as prim
from ndgrad._primitives.random import bounded

Kind = Literal["quicksort", "mergesort", "heapsort", "stable"] | None


def _no_fields(order: str | None) -> None:
    if order is not None:
        raise ValueError("order names fields, which these arrays do not have")


@function(
    "argsort",
    method=True,
    dtypes=rules.INT64,
    stored=[node("_npi_argsort", "a", "axis", is_ascend=True, dtype="int64")],
)
def argsort(a: NDArray, axis: int | None = -1, kind: Kind = None, order: str | None = None) -> NDArray:
    """The positions that would sort `a` along `axis`, or flattened. A stable sort serves every `kind`."""
    _no_fields(order)
    return ordered(*along(a, axis), 0, True)[1]


@function("sort", dtypes=rules.like("a"), stored=[node("_npi_sort", "a", "axis", is_ascend=True)])
def sort(a: NDArray, axis: int | None = -1, kind: Kind = None, order: str | None = None) -> NDArray:
    """The elements in ascending order along `axis`, or flattened. Each keeps its gradient."""
    _no_fields(order)
    a, axis = along(a, axis)
    return swapaxes(prim.ascending(swapaxes(a, axis, -1)), axis, -1)


@function("msort", dtypes=rules.like("a"))
def msort(a: NDArray) -> NDArray:
    """`sort` along the first axis."""
    return sort(a, 0)


@function("argpartition", method=True, dtypes=rules.INT64)
def argpartition(
    a: NDArray,
    kth: Shape,
    axis: int | None = -1,
    kind: Literal["introselect"] = "introselect",
    order: str | None = None,
) -> NDArray:
    """The positions of the elements that `partition` gives."""
    a, axis = along(a, axis)
    if a.size and not all(-a.shape[axis] <= each < a.shape[axis] for each in kth):
        raise ValueError(f"kth {kth} is out of range for an axis of length {a.shape[axis]}")
    return argsort(a, axis, None, order)


@function("partition", dtypes=rules.like("a"))
def partition(
    a: NDArray,
    kth: Shape,
    axis: int | None = -1,
    kind: Literal["introselect"] = "introselect",
    order: str | None = None,
) -> NDArray:
    """An order in which nothing before a position in `kth` is greater than the element there, and nothing after it is
    less. It is the sorted one, which serves every `kth`."""
    a, axis = along(a, axis)
    return index.take_along(a, argpartition(a, kth, axis, kind, order), axis)


@function("lexsort", dtypes=rules.INT64)
def lexsort(keys: Arrays, axis: int = -1) -> NDArray:
    """The positions that sort by the last key, among its ties by the one before, and so on."""
    if not keys:
        raise TypeError("needs at least one key")
    if any(key.shape != keys[0].shape for key in keys):
        raise ValueError("the keys must have one shape")
    first, axis = along(keys[0], axis)
    positions = argsort(first, axis)
    for key in keys[1:] if keys[0].ndim else ():
        moves = argsort(index.take_along(key, positions, axis), axis)
        positions = index.take_along(positions, moves, axis)
    return layout.reshape(positions, keys[0].shape)


def unrounded(a: Any, b: Any) -> tuple[NDArray, NDArray]:
    """Two operands that are to be compared. Beside integers, Python's floats stay in float64."""
    return array_like(a, (b,), numpy.float64), array_like(b, (a,), numpy.float64)


def comparable(a: NDArray, b: NDArray) -> tuple[NDArray, NDArray]:
    """Both in one dtype that can be searched, and in which a float32 rounds no integer."""
    dtype = promote(a.dtype, b.dtype)
    if dtype in FLOATS and {a.dtype, b.dtype} & {numpy.int32, numpy.int64}:
        dtype = numpy.float64
    dtype = numpy.uint8 if dtype is BOOL else dtype
    return layout.astype(a, dtype), layout.astype(b, dtype)


def places(table: NDArray, values: NDArray, left: bool) -> NDArray:
    """Where each value belongs in its row of a sorted table: before its equals if `left`, else after them."""
    table, values = comparable(table, values)
    found = (prim.search_left if left else prim.search)(table, values)
    if not layout.is_float(values):
        return found
    infinity = layout.full((*table.shape[:-1], 1), math.inf, table.dtype, table.context)
    return choose(is_nan(values), prim.search(table, infinity) if left else table.shape[-1], found)


@function("searchsorted", method=True, dtypes=rules.INT64, stand_in_dtypes=lambda p: dict(sorter=numpy.int64))
def searchsorted(
    a: NDArray | Any, v: NDArray | Any, side: Literal["left", "right"] = "left", sorter: NDArray | None = None
) -> NDArray:
    """Where each of `v` belongs in a sorted vector, on one `side` of its equals. `sorter` is the order of one that is
    not sorted."""
    a, v = unrounded(a, v)
    if a.ndim != 1:
        raise ValueError(f"needs a vector to search, got shape {a.shape}")
    if sorter is not None:
        if layout.is_float(sorter) or sorter.dtype is BOOL or sorter.ndim != 1:
            raise TypeError("sorter must be a vector of integers")
        if sorter.size != a.size:
            raise ValueError(f"sorter has {sorter.size} positions for {a.size} elements")
        a = index.gather(a, inside(sorter, a.size, "raise"), 0)
    return layout.reshape(places(a, layout.reshape(v, (v.size,)), side == "left"), v.shape)


def neighbours(x: NDArray, axis: int = 0) -> tuple[NDArray, NDArray]:
    """All slices but the last, and all but the first."""
    count = max(x.shape[axis] - 1, 0)
    return layout.narrow(x, axis, 0, count), layout.narrow(x, axis, min(count, 1), count)


def _precedes(a: NDArray, b: NDArray) -> NDArray:
    return elementwise.logical_or(elementwise.is_less(a, b), elementwise.is_less(is_nan(a), is_nan(b)))


@function("digitize", dtypes=rules.INT64)
def digitize(x: NDArray | Any, bins: NDArray | Any, right: bool = False) -> NDArray:
    """The number of the bin that holds each element. The edges rise or fall, and a bin holds its greater one if
    `right`, else its lesser one."""
    x, bins = unrounded(x, bins)
    if bins.ndim != 1:
        raise ValueError(f"bins must be a vector, got shape {bins.shape}")
    earlier, later = neighbours(bins)
    falls = any_(_precedes(later, earlier))
    turns = elementwise.logical_and(falls, any_(_precedes(earlier, later)))
    bounded(layout.cast(turns, numpy.float32), 0, 0, "bins must only rise or only fall, so their turns must be 0")
    found = searchsorted(sort(bins), x, "left" if right else "right")
    return choose(falls, bins.size - found, found)
