"""Functions that pick elements by position, and those that give positions."""

import json
import math
from typing import Any, Literal

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray, as_numpy
from ndgrad._core.shapes import broadcast, broadcast_shapes, with_length
from ndgrad._core.watch import note_clipping
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.choices import nonzero
from ndgrad._ops.np.promotion import BOOL
from ndgrad._ops.np.reduce import along
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.stored import INPUT, StoredForm, Values
from ndgrad._ops.shared import indexing
from ndgrad._ops.signature import Arrays
from ndgrad._primitives import index as prim
from ndgrad._primitives import layout

Mode = Literal["raise", "wrap", "clip"]


def _write_take(p: Any) -> Values | None:
    return None if p.axis is None else dict(axis=p.axis, mode=p.mode)


def _read_take(axis: int = 0, mode: str = "clip") -> Values:
    return dict(a=INPUT, indices=INPUT, axis=axis, mode=mode)


def _take_from_vector(np: Any, p: Any) -> Any:
    return np.take(np.ravel(p.a), p.indices, 0, mode=p.mode) if np.is_symbol(p.a) and p.axis is None else None


@function(
    "take",
    method=True,
    dtypes=rules.like("a"),
    stored=[StoredForm("_npi_take", _write_take, _read_take)],
    rewrite=_take_from_vector,
)
def take(a: NDArray, indices: NDArray, axis: int | None = None, out: None = None, mode: Mode = "raise") -> NDArray:
    """The slices along `axis`, or the elements of the flattened array, that `indices` names."""
    a, axis = along(a, axis)
    note_clipping(indices, a.shape[axis], mode)
    return prim.gather(a, prim.as_index(indices, a.shape[axis], "from_end" if mode == "raise" else mode), axis)


@function("take_along_axis", dtypes=rules.like("arr"))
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

    def in_json(item: Any) -> Any:
        if isinstance(item, slice):
            return [None if each is None else each.__index__() for each in (item.start, item.stop, item.step)]
        if isinstance(item, int | numpy.integer) or item is None:
            return item if item is None or type(item) is bool else int(item)
        return "..." if item is ... else "index"

    return json.dumps(list(map(in_json, items)))


@function("_getitem", dtypes=rules.like("a"), may_be_masks=("indices",))
def getitem(a: NDArray, indices: Arrays = (), key: str = "[]") -> NDArray:
    """`a[key]` as a graph holds it; see `key_text`."""
    items, arrays = json.loads(key), iter(indices)
    if type(items) is not list or items.count("index") != len(indices):
        raise ValueError(f"the key {key} does not take {len(indices)} index array(s)")
    words = {"...": lambda: ..., "index": lambda: next(arrays)}
    items = [slice(*x) if type(x) is list else words[x]() if x in ("...", "index") else x for x in items]
    return indexing.read(as_numpy(a), tuple(items), ())


@function("argwhere", dtypes=rules.INT64)
def argwhere(a: NDArray) -> NDArray:
    """A row of coordinates for each element that is not zero."""
    columns = [layout.reshape(each, (each.size, 1)) for each in nonzero(a)]
    return layout.narrow(layout.concat(*columns, 1), 1, 0, a.ndim)


@function("flatnonzero", dtypes=rules.INT64)
def flatnonzero(a: NDArray) -> NDArray:
    """The positions, in the flattened array, of the elements that are not zero."""
    return nonzero(a if a.ndim == 1 else layout.reshape(a, (a.size,)))[0]


@function("compress", dtypes=rules.like("a"))
def compress(condition: NDArray, a: NDArray, axis: int | None = None) -> NDArray:
    """The slices along `axis`, or the elements, for which a vector of conditions holds."""
    if condition.ndim != 1:
        raise ValueError(f"condition must be a vector, got shape {condition.shape}")
    return take(a, flatnonzero(condition), axis)


@function("extract", dtypes=rules.like("arr"))
def extract(condition: NDArray, arr: NDArray) -> NDArray:
    """The elements for which `condition` holds, after flattening both."""
    return take(arr, flatnonzero(condition))


@function(
    "ix_",
    dtypes=lambda p: [numpy.int64 if each.dtype is BOOL else each.dtype for each in p.args],
    outputs=lambda p: len(p.args),
    may_be_masks=("args",),
)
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


@function("unravel_index", dtypes=rules.INT64, outputs=lambda p: len(p.shape))
def unravel_index(indices: NDArray, shape: Shape, order: Literal["C", "F"] = "C") -> tuple[NDArray, ...]:
    """For each axis of `shape`, the coordinates of positions in the flattened array."""
    if math.prod(shape) >= 2**63:
        raise ValueError(f"shape {shape} is too large for an array")
    flat, way = inside(indices, math.prod(shape), "raise"), -1 if order == "F" else 1
    return tuple(prim.coordinates(flat, shape[::way])[::way])


@function("ravel_multi_index", dtypes=rules.INT64)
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
