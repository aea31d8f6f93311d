"""Copies of an array with slices put in or left out."""

import operator
from typing import Any

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.shapes import with_length
from ndgrad._ops.arguments import normalize_axes, parsed
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.choices import choose
from ndgrad._ops.np.promotion import BOOL, Operand, array_like, as_array
from ndgrad._ops.np.reduce import along, any_
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import moveaxis, ravel
from ndgrad._ops.np.stored import INPUT, StoredForm, Values, is_number
from ndgrad._ops.shared.conversion import assemble, holds_arrays, values_of
from ndgrad._ops.shared.indexing import true_positions
from ndgrad._primitives import elementwise, index, layout, sort


def slice_text(span: slice) -> str:
    """How a graph holds a slice."""
    parts = span.start, span.stop, 1 if span.step is None else span.step
    return f"slice{tuple([each if each is None else operator.index(each) for each in parts])}"


def _selection(obj: Any, length: int, like: NDArray) -> NDArray | numpy.ndarray:
    """Positions or a mask. What is not yet on a device stays on the host, where it can decide a shape."""
    if isinstance(obj, str) and obj.startswith("slice("):
        obj = slice(*parsed(obj.removeprefix("slice")))
    if isinstance(obj, slice):
        return numpy.arange(*obj.indices(length))
    if holds_arrays(obj):
        return array_like(obj, (like,))
    host = numpy.asarray(obj)
    if host.size and host.dtype.kind not in "biu":
        raise IndexError(f"obj must be a slice, or hold integers or bools, not {host.dtype}")
    return host if host.dtype == BOOL else host.astype(numpy.int64)


def _write_obj(obj: Any) -> Values | None:
    if isinstance(obj, str):
        start, stop, step = parsed(obj.removeprefix("slice"))
        return dict(start=start, stop=stop, step=step)
    return {} if obj is INPUT else dict(int_ind=obj) if type(obj) is int else None


def _read_obj(start: Any = None, stop: Any = None, step: Any = None, int_ind: Any = None) -> Any:
    return slice(start, stop, step) if step is not None else INPUT if int_ind is None else int_ind


def _write_delete(p: Any) -> Values | None:
    obj = _write_obj(p.obj)
    return None if obj is None else dict(axis=p.axis, **obj)


def _read_delete(axis: int | None = None, **obj: Any) -> Values:
    return dict(arr=INPUT, obj=_read_obj(**obj), axis=axis)


@function(
    "delete",
    dtypes=rules.like("arr"),
    may_be_masks=("obj",),
    stored=[StoredForm("_npi_delete", _write_delete, _read_delete)],
)
def delete(arr: NDArray, obj: NDArray | Any, axis: int | None = None) -> NDArray:
    """Without the slices along `axis`, or the elements of the flattened array, that `obj` names or masks."""
    arr, axis = along(arr, axis)
    length = arr.shape[axis]
    gone = _selection(obj, length, arr)
    kept: Any
    if gone.dtype == BOOL:
        if gone.shape != (length,):
            raise ValueError(f"a mask of shape {gone.shape} does not fit an axis of length {length}")
        kept = elementwise.logical_not(gone) if isinstance(gone, NDArray) else ~gone
    elif isinstance(gone, NDArray):
        named = index.as_index(ravel(gone), length, "from_end")
        kept = layout.full((length,), True, BOOL, arr.context)
        kept = index.put(kept, named, layout.full(named.shape, False, BOOL, arr.context))
    elif gone.size == 1 and -length <= gone.item() < length:
        at = gone.item() % length
        return layout.concat(layout.narrow(arr, axis, 0, at), layout.narrow(arr, axis, at + 1, length - at - 1), axis)
    else:
        kept = numpy.ones(length, BOOL)
        kept[gone] = False
    return index.gather(arr, true_positions(kept, arr.context)[0], axis)


def _gaps(places: NDArray | numpy.ndarray, length: int, like: NDArray) -> NDArray:
    """Positions before which to insert. Unlike an index, one may be the length."""
    given = ravel(assemble(places, numpy.float64, like.context))  # which keeps a NaN
    if any_(elementwise.not_equal(given, elementwise.clip(given, -length, length))):
        raise IndexError(f"a position is out of range for an axis of length {length}")
    given = layout.cast(given, numpy.int64)
    return choose(given < 0, given + length, given)


def _insert_form(name: str, kind: type) -> StoredForm:
    """MXNet has a node for each `kind` of `obj`."""

    def write(p: Any) -> Values | None:
        obj = _write_obj(p.obj)
        if obj is None or type(p.obj) is not kind or not (p.values is INPUT or is_number(p.values)):
            return None
        return obj | dict(axis=p.axis) | ({} if p.values is INPUT else dict(val=p.values))

    def read(axis: int | None = None, val: float | None = None, **obj: Any) -> Values:
        return dict(arr=INPUT, obj=_read_obj(**obj), values=INPUT if val is None else val, axis=axis)

    return StoredForm(name, write, read, "arr values obj")


@function(
    "insert",
    dtypes=rules.like("arr"),
    may_be_masks=("obj",),
    stored=[
        _insert_form("_npi_insert_scalar", int),
        _insert_form("_npi_insert_slice", str),
        _insert_form("_npi_insert_tensor", type(INPUT)),
    ],
)
def insert(arr: NDArray, obj: NDArray | Any, values: Operand, axis: int | None = None) -> NDArray:
    """With `values` put before the slices along `axis`, or the elements of the flattened array, that `obj` names.

    A single position takes any number of slices. If it is a plain integer, the first axis of `values` counts them.
    """
    arr, axis = along(arr, axis)
    length, values = arr.shape[axis], as_array(values, arr.dtype, arr.context)
    places = _selection(obj, length, arr)
    if places.ndim > 1 or (places.dtype == BOOL and not places.ndim):
        raise ValueError(f"obj must be an integer, a slice or a vector, got shape {places.shape}")
    if places.dtype == BOOL:
        places = true_positions(places, arr.context)[0]
    ndim = max(arr.ndim, values.ndim)
    values = layout.reshape(values, (1,) * (ndim - values.ndim) + values.shape)
    if not places.ndim:
        values = moveaxis(values, (0,), (axis,))
    if set(values.shape[: ndim - arr.ndim]) == {1}:
        values = layout.reshape(values, values.shape[ndim - arr.ndim :])
    count = values.shape[axis] if places.size == 1 else places.size
    values = layout.broadcast_to(values, with_length(arr.shape, axis, count))
    if isinstance(places, numpy.ndarray) and places.size == 1 and abs(places.item()) <= length:
        at = len(range(length)[: places.item()])
        return layout.concat(layout.narrow(arr, axis, 0, at), values, layout.narrow(arr, axis, at, length - at), axis)
    gaps = layout.broadcast_to(_gaps(places, length, arr), (count,))
    order, old = sort.order(gaps, count, False), index.iota(length, arr.context)
    gaps = index.gather(gaps, order, 0)
    # Every slice moves on by the number of new ones before it.
    targets = layout.concat(old + sort.search(gaps, old), gaps + index.iota(count, arr.context), 0)
    sources = index.put(targets, targets, layout.concat(old, order + length, 0))
    return index.gather(layout.concat(arr, values, axis), sources, axis)


@function("trim_zeros", dtypes=rules.like("filt"))
def trim_zeros(filt: NDArray, trim: str = "fb", axis: Shape | None = None) -> NDArray:
    """Without the slices of zeros at the front ('f') and the back ('b') of the given axes, by default all."""
    if trim.lower() not in ("fb", "bf", "f", "b"):
        raise ValueError(f"trim must be 'f', 'b' or 'fb', got {trim!r}")
    result = filt
    for each in range(filt.ndim) if axis is None else normalize_axes(axis, filt.ndim):
        used = any_(filt, tuple([other for other in range(filt.ndim) if other != each]))
        held = true_positions(used, filt.context)[0]
        begin = end = 0
        if held.size:
            first, last = (values_of(layout.narrow(held, 0, at, 1)).item() for at in (0, held.size - 1))
            begin, end = first if "f" in trim.lower() else 0, last + 1 if "b" in trim.lower() else used.size
        result = layout.narrow(result, each, begin, end - begin)
    return result
