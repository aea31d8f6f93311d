"""Joining, splitting and repeating."""

import itertools
from collections.abc import Callable

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.shapes import normalize_axis
from ndgrad._ops.nd import layout as legacy
from ndgrad._ops.np.promotion import promoted
from ndgrad._ops.np.reduce import along
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import at_least
from ndgrad._ops.shared.conversion import values_of
from ndgrad._ops.signature import Arrays
from ndgrad._primitives import index, layout, reduce, sort


def _alike(arrays: Arrays, dtype: DType | None = None) -> Arrays:
    if not arrays:
        raise ValueError("needs at least one array")
    if dtype is not None:
        if not all(numpy.can_cast(each.dtype, dtype, "same_kind") for each in arrays):
            raise TypeError(f"an array would change its kind as {dtype.__name__}; use astype")
        return tuple([layout.astype(each, dtype) for each in arrays])
    dtype = arrays[0].dtype
    for each in arrays:
        if each.dtype is not dtype:
            return tuple(promoted(*arrays))
    return arrays


@function("concatenate")
def concatenate(seq: Arrays, axis: int | None = 0, *, dtype: DType | None = None) -> NDArray:
    """Join arrays along one of their axes, or with None after flattening them."""
    seq = _alike(seq, dtype)
    if axis is None:
        return layout.concat(*[layout.reshape(each, (each.size,)) for each in seq], 0)
    if not seq[0].shape:
        raise ValueError("0-d arrays have no axis to join along; use stack")
    return layout.concat(*seq, normalize_axis(axis, seq[0].ndim))


@function("stack")
def stack(arrays: Arrays, axis: int = 0, *, dtype: DType | None = None) -> NDArray:
    """Join arrays of one shape along a new axis."""
    return legacy.stack(*_alike(arrays, dtype), axis=axis)


@function("vstack", "row_stack", first="arrays")
def vstack(tup: Arrays) -> NDArray:
    """Join along the first axis, with vectors as rows."""
    return concatenate([at_least(each, 2) for each in tup], 0)


@function("hstack", first="arrays")
def hstack(tup: Arrays) -> NDArray:
    """Join along the second axis, or vectors end to end."""
    return concatenate([at_least(each, 1) for each in tup], int(bool(tup) and tup[0].ndim > 1))


@function("dstack", first="arrays")
def dstack(tup: Arrays) -> NDArray:
    """Join along the third axis."""
    return concatenate([at_least(each, 3) for each in tup], 2)


@function("column_stack")
def column_stack(tup: Arrays) -> NDArray:
    """Join along the second axis, with vectors as columns."""
    return concatenate([layout.reshape(x, (x.size, 1)) if x.ndim < 2 else x for x in tup], 1)


@function("append")
def append(arr: NDArray, values: NDArray, axis: int | None = None) -> NDArray:
    """`concatenate` for two arrays, which by default are flattened."""
    return concatenate((arr, values), axis)


@function("array_split", rearranges=True)
def array_split(ary: NDArray, indices_or_sections: int | Shape, axis: int = 0) -> list[NDArray]:
    """Cut at the given positions, or into so many parts, of which the first ones may be longer by one."""
    axis = normalize_axis(axis, ary.ndim)
    length = ary.shape[axis]
    if isinstance(indices_or_sections, int):
        indices_or_sections = legacy.near_equal_cuts(length, indices_or_sections)
    spans = [range(length)[begin:end] for begin, end in itertools.pairwise([0, *indices_or_sections, length])]
    return [layout.narrow(ary, axis, span.start, len(span)) for span in spans]


@function("split", rearranges=True)
def split(ary: NDArray, indices_or_sections: int | Shape, axis: int = 0) -> list[NDArray]:
    """Cut at the given positions, or into so many equal parts."""
    length = ary.shape[normalize_axis(axis, ary.ndim)]
    if isinstance(indices_or_sections, int) and indices_or_sections > 0 and length % indices_or_sections:
        raise ValueError(f"an axis of length {length} does not split into {indices_or_sections} equal parts")
    return array_split(ary, indices_or_sections, axis)


def _split_along(axis: int, least_ndim: int) -> Callable[..., list[NDArray]]:
    def body(ary: NDArray, indices_or_sections: int | Shape) -> list[NDArray]:
        if ary.ndim < least_ndim:
            raise ValueError(f"needs at least {least_ndim} axes")
        cut = array_split if axis == 1 else split  # as in MXNet, `hsplit` alone takes unequal parts
        return cut(ary, indices_or_sections, min(axis, ary.ndim - 1))

    body.__doc__ = f"`split` along axis {axis}."
    return body


function("vsplit", rearranges=True)(_split_along(0, 2))
function("hsplit", rearranges=True)(_split_along(1, 1))
function("dsplit", rearranges=True)(_split_along(2, 3))


@function("tile")
def tile(A: NDArray, reps: Shape) -> NDArray:
    """The whole array, repeated so often along each axis."""
    return legacy.tile(A, reps)


@function("repeat", method=True)
def repeat(a: NDArray, repeats: NDArray | int, axis: int | None = None) -> NDArray:
    """Each slice along `axis`, or each element, repeated: all equally often, or each as often as `repeats` says."""
    a, axis = along(a, axis)
    if isinstance(repeats, int):
        return legacy.repeat(a, repeats, axis)
    counts = layout.broadcast_to(layout.astype(repeats, numpy.int64), (a.shape[axis],))
    if counts.size and values_of(reduce.min(counts, (0,))).item() < 0:
        raise ValueError("repeats must not be negative")
    total = reduce.sum(layout.cast(counts, numpy.float64), (0,))  # exact for any that fits in memory, and cannot wrap
    positions = index.iota(int(values_of(total).item()), a.context)
    return index.gather(a, sort.search(reduce.cumsum(counts, 0, False), positions), axis)
