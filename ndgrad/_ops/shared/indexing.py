"""`array[key]` and `array[key] = value`, by NumPy's rules and with MXNet's views. It serves both array classes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy

from ndgrad._base.errors import REPORTED, report
from ndgrad._base.types import Shape
from ndgrad._core import extracts, write
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.composite import as_dense
from ndgrad._core.host import from_host
from ndgrad._core.masks import is_ambiguous, is_from_comparisons, is_mixed, names_rows, note_assignment
from ndgrad._core.replay import Replayed
from ndgrad._core.shapes import broadcast
from ndgrad._core.subscripts import GetItem, SetItem, has_history
from ndgrad._core.watch import is_watched, watched
from ndgrad._ops.nd.creation import progression
from ndgrad._ops.shared.conversion import assemble, check_range, holds_arrays, values_of
from ndgrad._primitives import elementwise, layout, sort
from ndgrad._primitives import index as prim
from ndgrad.context import Context

_PLAIN = frozenset((int, slice))


@dataclass(slots=True)
class _Selection:
    """A window on the array, then index arrays on some of its axes."""

    starts: Shape
    steps: Shape
    counts: Shape
    picks: dict[int, NDArray]  # by axis
    shape: Shape  # of the result, less the axes of the index arrays
    place: int  # where in `shape` those axes go


def _beside(array: NDArray, like: NDArray) -> NDArray:
    """As in MXNet, an index or an assigned value may come from any device."""
    return array if array.context is like.context else layout.transfer(array, like.context)


def _undecided(key: NDArray, problem: str) -> IndexError:
    return IndexError(
        f"an index of shape {key.shape} that was made of comparisons {problem}; "
        "say which is meant with astype('bool') or astype('int32')"
    )


def _as_mask(key: NDArray, x: NDArray) -> NDArray:
    """The results of comparisons as bools. What was computed from them stays positions, if it could not be a mask."""
    fits = any(x.shape[axis : axis + key.ndim] == key.shape for axis in range(x.ndim + 1))
    if key._type is numpy.bool_:
        return key
    if not is_ambiguous(key) and not is_mixed(key):
        if not fits:
            raise _undecided(key, f"is a mask, which does not fit shape {x.shape}")
        return layout.astype(key, numpy.bool_)
    if fits and (is_ambiguous(key) or numpy.isin(values_of(key), (0, 1)).all()):
        raise _undecided(key, "could be a mask or positions")
    return key


def _item(item: Any, like: NDArray) -> Any:
    """One part of a key as an int, a slice, None, Ellipsis, an index array or a mask."""
    if type(item) in (int, slice) or item is None or item is Ellipsis:
        return item
    if isinstance(item, NDArray):
        return _beside(as_nd(_as_mask(item, like) if is_from_comparisons(item) else item), like)
    if holds_arrays(item):
        return assemble(item, numpy.int64, like.context)
    host = numpy.asarray(item)
    refused = "bf" if type(like) is NDArray else "f"  # MXNet's nd reads True as 1, and NumPy as a mask
    if host.dtype.kind not in "biuf" or (host.ndim == 0 and host.dtype.kind in refused):
        raise IndexError(f"{item!r} is not an integer, slice, None, Ellipsis or array of indices")
    if host.dtype.kind == "b":
        return host
    if host.ndim == 0:
        return int(host)
    if host.dtype == numpy.uint64 and host.size and host.max() >= 2**63:
        raise IndexError(f"index {host.max()} is out of range")
    return from_host(host, numpy.float64 if host.dtype.kind == "f" else numpy.int64, like.context)


def _is_mask(item: Any) -> bool:
    return type(item) is numpy.ndarray or (isinstance(item, NDArray) and item.dtype is numpy.bool_)


def _flat_positions(mask: Any, context: Context) -> NDArray:
    if type(mask) is numpy.ndarray:
        return from_host(numpy.flatnonzero(mask), numpy.int64, context)
    return sort.true_places(mask)


def true_positions(mask: Any, context: Context) -> list[NDArray]:
    """An index array for each axis of a mask."""
    return prim.coordinates(_flat_positions(mask, context), mask.shape)


def _spelled_out(key: tuple[Any, ...], x: NDArray) -> Iterator[Any]:
    """Masks become index arrays, or bools if they are 0-d, and slices follow an Ellipsis for its axes."""
    items = [_item(each, x) for each in key]
    if len(items) > 1 and any(isinstance(each, NDArray) and not _is_mask(each) for each in items):
        for given, item in zip(key, items, strict=True):
            if _is_mask(item) and isinstance(given, NDArray) and given._type is not numpy.bool_:
                raise _undecided(given, "could be a mask or classes 0 and 1, since it stands beside an index array")
    used = sum([each.ndim if _is_mask(each) else each is not None and each is not ... for each in items])
    if used > x.ndim:
        raise IndexError(f"too many indices for shape {x.shape}")
    if sum([each is ... for each in items]) > 1:
        raise IndexError("more than one Ellipsis")
    axis = 0
    for item in items:
        if item is ...:
            yield from [..., *[slice(None)] * (x.ndim - used)]
            axis += x.ndim - used
        elif _is_mask(item):
            if item.shape != x.shape[axis : axis + item.ndim]:
                raise IndexError(f"a mask of shape {item.shape} does not fit axis {axis} of shape {x.shape}")
            yield from true_positions(item, x.context) if item.ndim else [bool(item)]
            axis += item.ndim
        else:
            yield item
            axis += item is not None


def _position(index: int, length: int, axis: int) -> int:
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of range for axis {axis} of length {length}")
    return index % length


def _emptied(counts: list[int], truth: bool) -> Shape:
    return tuple(counts) if truth else (0,) * len(counts)


def _select(x: NDArray, key: Any) -> _Selection:
    items = key if isinstance(key, tuple) else (key,)
    starts, steps, counts = [0] * x.ndim, [1] * x.ndim, list(x.shape)
    plain = len(items) <= len(counts) and _PLAIN.issuperset(map(type, items))
    picks: dict[int, NDArray] = {}
    shape: list[int] = []
    axis, place, previous, truth = 0, 0, None, None
    for at, item in enumerate(items if plain else _spelled_out(items, x)):
        if type(item) is slice:
            span = range(counts[axis])[item]
            starts[axis], steps[axis], counts[axis] = span.start, span.step, len(span)
            shape.append(counts[axis])
            axis += 1
        elif item is None:
            shape.append(1)
        elif item is not ...:
            if type(item) is bool:
                truth = item and truth is not False
            elif type(item) is int:
                starts[axis], counts[axis] = _position(item, counts[axis], axis), 1
            else:
                picks[axis] = prim.as_index(item, counts[axis], "from_end")
            # Index arrays and integers stay where they stand if nothing comes between them, and otherwise go first.
            place = len(shape) if previous is None else place if previous == at - 1 else 0
            axis, previous = axis + (type(item) is not bool), at
    if truth is not None:  # a 0-d mask acts as an index array of length 1 or 0 on a new axis
        if picks:
            picks[min(picks)] = picks[min(picks)] + layout.full((int(truth),), 0, numpy.int64, x.context)
        else:
            shape.insert(place, int(truth))
            if not truth and not counts:
                raise IndexError("False cannot index a 0-d array; reshape it to (1,) first")
            return _Selection(tuple(starts), tuple(steps), _emptied(counts, truth), {}, (*shape, *counts[axis:]), 0)
    return _Selection(tuple(starts), tuple(steps), tuple(counts), picks, (*shape, *counts[axis:]), place)


def _combined(picks: dict[int, NDArray], strides: list[int]) -> NDArray:
    if strides == [1]:
        return next(iter(picks.values()))
    try:
        broadcast(*picks.values())
    except ValueError as error:
        raise IndexError(f"index arrays of {error}") from None
    terms = [index if stride == 1 else index * stride for index, stride in zip(picks.values(), strides, strict=True)]
    return sum(terms[1:], terms[0])


def _strides(shape: Shape) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _gathered(x: NDArray, chosen: _Selection) -> NDArray:
    others = [axis for axis in range(x.ndim) if axis not in chosen.picks]
    lengths = tuple([x.shape[axis] for axis in chosen.picks])
    before, after = chosen.shape[: chosen.place], chosen.shape[chosen.place :]
    # The picked axes merge into one, among the others at the point where the result wants them.
    split = sum([axis < min(chosen.picks) for axis in others]) if chosen.place else 0
    order = [*others[:split], *chosen.picks, *others[split:]]
    merged = x if order == sorted(order) else layout.transpose(x, tuple(order))
    table = layout.reshape(merged, (*before, math.prod(lengths), *after))
    return prim.gather(table, _combined(chosen.picks, _strides(lengths)), chosen.place)


def read(x: NDArray, key: Any, lone: Shape) -> NDArray:
    """`x[key]`, with errors that do not yet name the call. `lone` is the shape of a single element."""
    shape = x.shape
    if shape and names_rows(key):
        return extracts.picked(prim.gather(x, prim.as_index(_beside(key, x), shape[0], "from_end"), 0), x)
    if isinstance(key, NDArray) and is_from_comparisons(key):
        return read(x, layout.stop_gradient(_as_mask(key, x)), lone)  # which is an array without the mark
    if shape and isinstance(key, NDArray) and key.shape == shape:  # a mask for every element
        flat = layout.reshape(x, (x.size,))
        return extracts.picked(prim.gather(flat, _flat_positions(_beside(key, x), x.context), 0), x)
    chosen = _select(x, key)
    # With only reshapes before it, a gather's gradient is added in place, so a loop of them stays linear.
    is_whole = chosen.picks and chosen.counts == shape and min(chosen.steps) > 0
    part = x if is_whole else layout.window(x, chosen.starts, chosen.steps, chosen.counts)
    shape = chosen.shape or lone[: x.ndim]
    if chosen.picks:
        result = _gathered(part, chosen)
        return extracts.picked(result if result.ndim else layout.reshape(result, lone), x)
    result = part if part.shape == shape else layout.reshape(part, shape)
    return write.as_view(result, x) if write.is_contiguous(part) else extracts.sliced(result, x)


def fitted(value: Any, x: NDArray, shape: Shape) -> NDArray:
    """`value` in the dtype of `x`, broadcast to `shape` after dropping spare leading ones."""
    if type(value) in (int, float):
        if type(x) is not NDArray:
            check_range(value, x._type)
        return layout.full(shape, value, x._type, x.context)
    if isinstance(value, NDArray):
        value = layout.astype(_beside(as_dense(value), x), x._type)
    else:
        value = assemble(value, x._type, x.context)
    spare = value.ndim - len(shape)
    if spare > 0 and math.prod(value.shape[:spare]) == 1:
        value = layout.reshape(value, value.shape[spare:])
    return value if value.shape == shape else layout.broadcast_to(value, shape)


def _with_slices(picked: NDArray, chosen: _Selection, strides: list[int]) -> NDArray:
    """The rows that the index arrays and the slices select together, in the order of the result."""
    offsets = layout.full((), 0, numpy.int64, picked.context)
    for axis, stride in enumerate(strides):
        if axis not in chosen.picks:
            start, step = chosen.starts[axis] * stride, chosen.steps[axis] * stride
            along = progression(start, step, chosen.counts[axis], picked.context)
            offsets = layout.reshape(offsets, (offsets.size, 1)) + along
    outer = math.prod(chosen.shape[: chosen.place])
    return layout.reshape(offsets, (outer, 1, offsets.size // (outer or 1))) + layout.reshape(picked, (picked.size, 1))


def _put(x: NDArray, chosen: _Selection, value: Any) -> None:
    # The axes from `split` on are taken whole, and make rows. Each earlier one adds to the index of a row.
    partial = [axis for axis in range(x.ndim) if (chosen.counts[axis], chosen.steps[axis]) != (x.shape[axis], 1)]
    split = max([*chosen.picks, *partial]) + 1
    strides = _strides(x.shape[:split])
    picked = _combined(chosen.picks, [strides[axis] for axis in chosen.picks])
    before, after = chosen.shape[: chosen.place], chosen.shape[chosen.place :]
    values = fitted(value, x, before + picked.shape + after)
    index = picked if len(chosen.picks) == split else _with_slices(picked, chosen, strides)
    write.update(x, prim.put, index, layout.reshape(values, (*index.shape, math.prod(x.shape[split:]))))


def assign(x: NDArray, key: Any, value: Any) -> None:
    """`x[key] = value`, with errors that do not yet name the call."""
    whole = type(key) is slice and key == slice(None)
    source = write.clear_of(x, value)  # before any view of it makes the memory of `x` look shared
    if whole:
        write.write(x, fitted(source, x, x.shape))
    elif type(value) in (int, float) and _is_leading_mask(key, x) and not has_history(x):
        write.await_checks(x)
        write.overwrite(x, _filled_where(x, key, value))
    elif x.ndim and names_rows(key):
        rows = prim.as_index(_beside(as_nd(key), x), x.shape[0], "from_end")
        values = fitted(source, x, rows.shape + x.shape[1:])
        write.update(x, prim.put, rows, layout.reshape(values, (*rows.shape, math.prod(x.shape[1:]))))
    else:
        _assign_part(x, _select(x, key), source)
    note_assignment(x, value, whole)


def _is_leading_mask(key: Any, x: NDArray) -> bool:
    if not isinstance(key, NDArray) or not key.ndim or key.shape != x.shape[: key.ndim]:
        return False
    return key._type is numpy.bool_ or (is_from_comparisons(key) and not is_ambiguous(key) and not is_mixed(key))


@Replayed
def _filled_where(x: NDArray, mask: NDArray, value: float) -> NDArray:
    """One pass, with no need of the positions. It gives the other elements too, whose history a write would cut."""
    flags = layout.astype(layout.stop_gradient(_beside(mask, x)), x._type)
    flags = layout.reshape(flags, mask.shape + (1,) * (x.ndim - mask.ndim))
    return elementwise.where(flags, fitted(value, x, ()), x)


def _assign_part(x: NDArray, chosen: _Selection, value: Any) -> None:
    if chosen.picks:
        _put(x, chosen, value)
        return
    values = layout.reshape(fitted(value, x, chosen.shape), chosen.counts)
    if chosen.counts == x.shape and min(chosen.steps, default=1) > 0:
        write.write(x, values)
    else:
        write.update(x, layout.set_window, values, chosen.starts, chosen.steps)


def getitem(lone: Shape) -> Callable[[NDArray, Any], NDArray]:
    def get(x: NDArray, key: Any) -> NDArray:
        if is_watched():
            return watched("getitem", get, (x, key))
        try:
            return read(x, key, lone)
        except REPORTED as error:
            raise report(error, "getitem", (x, key), {}) from None

    return GetItem(lone, Replayed(get)).get


def _set(x: NDArray, key: Any, value: Any) -> None:
    if is_watched():
        return watched("setitem", _set, (x, key, value), writes=True)
    try:
        assign(x, key, value)
    except REPORTED as error:
        raise report(error, "setitem", (x, key, value), {}) from None


setitem = SetItem(_set).set
