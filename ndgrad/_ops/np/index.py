"""Functions that pick elements by position, and those that give positions."""

import json
import math
from typing import Any, Literal

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray, as_numpy
from ndgrad._core.shapes import broadcast, broadcast_shapes, with_length
from ndgrad._core.watch import note_clipping
from ndgrad._ops.arguments import device
from ndgrad._ops.nd import layout as legacy
from ndgrad._ops.nd.creation import diagonal_matrix
from ndgrad._ops.np.choices import choose, nonzero
from ndgrad._ops.np.creation import tri
from ndgrad._ops.np.promotion import BOOL
from ndgrad._ops.np.reduce import along
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import checked_ndim
from ndgrad._ops.registry import OPERATORS
from ndgrad._ops.shared import indexing
from ndgrad._ops.signature import Arrays
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives import index as prim
from ndgrad.context import Context

Mode = Literal["raise", "wrap", "clip"]


@function("take", method=True)
def take(a: NDArray, indices: NDArray, axis: int | None = None, out: None = None, mode: Mode = "raise") -> NDArray:
    """The slices along `axis`, or the elements of the flattened array, that `indices` names."""
    a, axis = along(a, axis)
    note_clipping(indices, a.shape[axis], mode)
    return prim.gather(a, prim.as_index(indices, a.shape[axis], "from_end" if mode == "raise" else mode), axis)


@function("take_along_axis")
def take_along_axis(arr: NDArray, indices: NDArray, axis: int | None = -1) -> NDArray:
    """For each element of `indices`, the one of `arr` at that position on `axis`. The other axes broadcast."""
    arr, axis = along(arr, axis)
    if indices.ndim != arr.ndim:
        raise ValueError(f"indices of shape {indices.shape} need as many axes as shape {arr.shape}")
    try:
        broadcast_shapes(with_length(arr.shape, axis, 1), indices.shape)
    except ValueError as error:
        raise IndexError(f"outside axis {axis}, {error}") from None
    return prim.take_along(arr, prim.as_index(indices, arr.shape[axis], "from_end"), axis)


def key_text(items: tuple[Any, ...]) -> str:
    """For `_getitem`. Anything but an integer, a slice, None or Ellipsis stands for the next of its `indices`."""

    def spelled(item: Any) -> Any:
        if isinstance(item, slice):
            return [None if each is None else each.__index__() for each in (item.start, item.stop, item.step)]
        if isinstance(item, int | numpy.integer) or item is None:
            return item if item is None or type(item) is bool else int(item)
        return "..." if item is ... else "index"

    return json.dumps(list(map(spelled, items)))


@function("_getitem")
def getitem(a: NDArray, indices: Arrays = (), key: str = "[]") -> NDArray:
    """`a[key]` as a graph holds it; see `key_text`."""
    items, arrays = json.loads(key), iter(indices)
    if type(items) is not list or items.count("index") != len(indices):
        raise ValueError(f"the key {key} does not take {len(indices)} index array(s)")
    words = {"...": lambda: ..., "index": lambda: next(arrays)}
    items = [slice(*x) if type(x) is list else words[x]() if x in ("...", "index") else x for x in items]
    return indexing.read(as_numpy(a), tuple(items), ())


@function("argwhere")
def argwhere(a: NDArray) -> NDArray:
    """A row of coordinates for each element that is not zero."""
    columns = [layout.reshape(each, (each.size, 1)) for each in nonzero(a)]
    return layout.narrow(layout.concat(*columns, 1), 1, 0, a.ndim)


@function("flatnonzero")
def flatnonzero(a: NDArray) -> NDArray:
    """The positions, in the flattened array, of the elements that are not zero."""
    return nonzero(layout.reshape(a, (a.size,)))[0]


@function("compress")
def compress(condition: NDArray, a: NDArray, axis: int | None = None) -> NDArray:
    """The slices along `axis`, or the elements, for which a vector of conditions holds."""
    if condition.ndim != 1:
        raise ValueError(f"condition must be a vector, got shape {condition.shape}")
    return take(a, flatnonzero(condition), axis)


@function("extract")
def extract(condition: NDArray, arr: NDArray) -> NDArray:
    """The elements for which `condition` holds, after flattening both."""
    return take(arr, flatnonzero(condition))


@function("ix_")
def ix_(*args: NDArray) -> tuple[NDArray, ...]:
    """Each vector of positions along an axis of its own, so that as a key they pick a whole block."""
    if any(each.ndim != 1 for each in args):
        raise ValueError("needs vectors")
    lines = [flatnonzero(each) if each.dtype is BOOL else each for each in args]
    return tuple([layout.reshape(x, with_length((1,) * len(args), axis, x.size)) for axis, x in enumerate(lines)])


def inside(positions: NDArray, length: int, mode: str) -> NDArray:
    try:
        return prim.as_index(positions, length, mode)
    except IndexError as error:  # NumPy's choice of error, here
        raise ValueError(str(error)) from None


@function("unravel_index")
def unravel_index(indices: NDArray, shape: Shape, order: Literal["C", "F"] = "C") -> tuple[NDArray, ...]:
    """For each axis of `shape`, the coordinates of positions in the flattened array."""
    if math.prod(shape) >= 2**63:
        raise ValueError(f"shape {shape} is too large for an array")
    rest, coordinates = inside(indices, math.prod(shape), "raise"), []
    for length in shape if order == "F" else reversed(shape):
        coordinates.append(elementwise.modulo(rest, length))
        rest = elementwise.floor_divide(rest, length)
    return tuple(coordinates if order == "F" else reversed(coordinates))


@function("ravel_multi_index")
def ravel_multi_index(
    multi_index: Arrays, dims: Shape, mode: Mode = "raise", order: Literal["C", "F"] = "C"
) -> NDArray:
    """Positions in the flattened array, from the coordinates on each axis."""
    if len(multi_index) != len(dims) or not dims or math.prod(dims) >= 2**63:
        raise ValueError(f"{len(multi_index)} arrays of coordinates do not fit shape {dims}")
    broadcast(*multi_index)
    flat: Any = 0
    for each, length in list(zip(multi_index, dims, strict=True))[:: -1 if order == "F" else 1]:
        flat = flat * length + inside(each, length, mode)
    return flat


# Diagonals and triangles.


@function("diagonal", method=True, rearranges=True)
def diagonal(a: NDArray, offset: int = 0, axis1: int = 0, axis2: int = 1) -> NDArray:
    """The diagonal, `offset` places above the main one, over two axes. It becomes the last axis."""
    if a.ndim < 2:
        raise ValueError("needs at least 2 axes")
    return legacy.diag(a, offset, axis1, axis2)


@function("trace", method=True)
def trace(a: NDArray, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DType | None = None) -> NDArray:
    """The sum along `diagonal`."""
    return OPERATORS["np.sum"].definition.body(diagonal(a, offset, axis1, axis2), -1, dtype)


@function("diagflat", first="array")
def diagflat(v: NDArray, k: int = 0) -> NDArray:
    """A square matrix with the flattened elements on diagonal `k`."""
    return diagonal_matrix(layout.reshape(v, (v.size,)), v.size + abs(k), v.size + abs(k), k)


@function("diag", first="array", rearranges=True)
def diag(v: NDArray, k: int = 0) -> NDArray:
    """Diagonal `k` of a matrix, or a matrix with a vector there."""
    if v.ndim not in (1, 2):
        raise ValueError("needs a vector or a matrix")
    return legacy.diag(v, k)


def _triangle(name: str, lower: bool) -> None:
    def mask(rows: int, columns: int, k: int, context: Context) -> NDArray:
        below = tri(rows, columns, k if lower else k - 1, BOOL, context)
        return below if lower else elementwise.logical_not(below)

    def triangle(m: NDArray, k: int = 0) -> NDArray:
        if not m.ndim:
            raise TypeError("needs at least 1 axis")
        return choose(mask(m.shape[-2:][0], m.shape[-1], k, m.context), m, 0)

    def positions(n: int, k: int = 0, m: int | None = None, ctx: Context | None = None) -> tuple[NDArray, NDArray]:
        return nonzero(mask(n, n if m is None else m, k, device(ctx)))

    def positions_in(arr: NDArray, k: int = 0) -> tuple[NDArray, NDArray]:
        if arr.ndim != 2:
            raise ValueError("needs a matrix")
        return positions(arr.shape[0], k, arr.shape[1], arr.context)

    triangle.__doc__ = f"Each matrix, with zeros {'above' if lower else 'below'} diagonal `k`."
    positions.__doc__ = f"The rows and the columns of what `{name}` keeps of an `n` by `m` matrix."
    positions_in.__doc__ = f"`{name}_indices` for the shape of `arr`."
    function(name)(triangle)
    function(f"{name}_indices")(positions)
    function(f"{name}_indices_from")(positions_in)


_triangle("tril", True)
_triangle("triu", False)


@function("diag_indices")
def diag_indices(n: int, ndim: int = 2, ctx: Context | None = None) -> tuple[NDArray, ...]:
    """A key for the main diagonal of an array with `ndim` axes of length `n`."""
    return tuple([prim.iota(n, device(ctx)) for _ in range(checked_ndim(ndim))])


@function("diag_indices_from")
def diag_indices_from(arr: NDArray) -> tuple[NDArray, ...]:
    """`diag_indices` for the shape of `arr`."""
    if arr.ndim < 2 or len(set(arr.shape)) != 1:
        raise ValueError("needs at least 2 axes, all of one length")
    return diag_indices(arr.shape[0], arr.ndim, arr.context)
