"""Operators that join, cut, repeat and pad arrays."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Literal

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import tie
from ndgrad._core.shapes import normalize_axis, with_length
from ndgrad._ops.arguments import check_count, normalize_axes
from ndgrad._ops.definition import FIRST
from ndgrad._ops.nd.creation import diagonal_matrix, diagonal_span
from ndgrad._ops.registry import operator
from ndgrad._primitives import index
from ndgrad._primitives import layout as prim

Bounds = tuple[int | None, ...]

MOST_EMPTY_PARTS = 2**16  # any number divides 0, and each part costs an array
_MANY_PLANES = 8


@operator("concat", "Concat", stored_as="Concat", joins_along=lambda p: p.dim, on_masks="joins")
def concat(*data: NDArray, dim: int = 1, num_args: int | None = None) -> NDArray:
    """The arrays joined along axis `dim`."""
    if num_args is not None or not data:
        check_count("num_args", num_args, data)
    return prim.concat(*data, normalize_axis(dim, data[0].ndim))


@operator("concatenate")
def concatenate(arrays: tuple[NDArray, ...], axis: int = 0, always_copy: bool = True) -> NDArray:
    """A list of arrays joined along `axis`. Without `always_copy`, a list of one gives that very array."""
    return arrays[0] if len(arrays) == 1 and not always_copy else concat(*arrays, dim=axis)


@operator("stack", on_masks="joins")
def stack(*data: NDArray, axis: int = 0, num_args: int | None = None) -> NDArray:
    """Arrays of one shape joined along a new axis, which is `axis` of the result."""
    check_count("num_args", num_args, data)
    shape = data[0].shape
    axis = normalize_axis(axis, len(shape) + 1)
    for each in data:
        if each.shape != shape:
            raise ValueError(f"shapes {shape} and {each.shape} differ")
    if axis == len(shape):
        data = tuple([prim.reshape(each, (*shape, 1)) for each in data])
    return prim.reshape(prim.concat(*data, axis), shape[:axis] + (len(data),) + shape[axis:])


def _equal_cuts(length: int, parts: int) -> Iterable[int]:
    if parts < 1 or length % parts:
        raise ValueError(f"an axis of length {length} does not split into {parts} equal parts")
    if not length and parts > MOST_EMPTY_PARTS:
        raise ValueError(f"an empty axis splits into at most {MOST_EMPTY_PARTS} parts, got {parts}")
    return range(0, length + 1, length // parts) if length else [0] * (parts + 1)


def _pieces(data: NDArray, axis: int, cuts: Iterable[int], squeeze_axis: bool) -> NDArray | list[NDArray]:
    pieces = [prim.narrow(data, axis, begin, end - begin) for begin, end in itertools.pairwise(cuts)]
    if squeeze_axis:
        if any(piece.shape[axis] != 1 for piece in pieces):
            raise ValueError(f"squeeze_axis needs parts of length 1 along axis {axis}")
        pieces = [prim.reshape(piece, data.shape[:axis] + data.shape[axis + 1 :]) for piece in pieces]
    return pieces if len(pieces) > 1 else pieces[0]


@operator(
    "split",
    "SliceChannel",
    method=True,
    stored_as="SliceChannel",
    gives_list=True,
    outputs=lambda p: p.num_outputs,
    rearranges=True,
)
def split(data: NDArray, num_outputs: int, axis: int = 1, squeeze_axis: bool = False) -> NDArray | list[NDArray]:
    """A list of equal parts along `axis`, or the bare array if there is one. `squeeze_axis` drops that axis."""
    axis = normalize_axis(axis, data.ndim)
    return _pieces(data, axis, _equal_cuts(data.shape[axis], num_outputs), squeeze_axis)


@operator("split_v2", method=True, rearranges=True)
def split_v2(
    ary: NDArray, indices_or_sections: int | Shape, axis: int = 0, squeeze_axis: bool = False
) -> NDArray | list[NDArray]:
    """Like `split`, into a number of equal parts or at a tuple of positions."""
    axis = normalize_axis(axis, ary.ndim)
    length = ary.shape[axis]
    if isinstance(indices_or_sections, int):
        return _pieces(ary, axis, _equal_cuts(length, indices_or_sections), squeeze_axis)
    cuts = [0, *indices_or_sections, length]
    if cuts != sorted(cuts):
        raise ValueError(f"the positions {indices_or_sections} must ascend from 0 to at most {length}")
    return _pieces(ary, axis, cuts, squeeze_axis)


def near_equal_cuts(length: int, parts: int) -> Shape:
    """The positions between so many parts, of which the first ones may be longer by one."""
    if not 1 <= parts <= max(length, MOST_EMPTY_PARTS):
        raise ValueError(f"cannot split an axis of length {length} into {parts} parts")
    each, spare = divmod(length, parts)
    return tuple([at * each + min(at, spare) for at in range(1, parts)])


def as_slices(begin: Bounds, end: Bounds, step: Bounds) -> tuple[slice, ...]:
    if len(begin) != len(end) or len(step) not in (0, len(begin)):
        raise ValueError(f"begin {begin}, end {end} and step {step} differ in length")
    return tuple(itertools.starmap(slice, itertools.zip_longest(begin, end, step)))


def _window(data: NDArray, slices: dict[int, slice]) -> tuple[Shape, Shape, Shape]:
    """The starts, the steps and the shape."""
    starts, steps, shape = [0] * data.ndim, [1] * data.ndim, list(data.shape)
    for axis, each in slices.items():
        span = range(shape[axis])[each]
        starts[axis], steps[axis], shape[axis] = span.start, span.step, len(span)
    return tuple(starts), tuple(steps), tuple(shape)


def _sliced(data: NDArray, slices: dict[int, slice]) -> NDArray:
    return prim.window(data, *_window(data, slices))


def window_between(data: NDArray, begin: Bounds, end: Bounds, step: Bounds) -> tuple[Shape, Shape, Shape]:
    if len(begin) > data.ndim:
        raise IndexError(f"{len(begin)} slices are too many for shape {data.shape}")
    return _window(data, dict(enumerate(as_slices(begin, end, step))))


@operator("slice", "crop", method=True, npx="slice", read_as=["_npi_slice"], rearranges=True)
def slice_(data: NDArray, begin: Bounds, end: Bounds, step: Bounds = ()) -> NDArray:
    """A copy of `data[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...]`."""
    return prim.window(data, *window_between(data, begin, end, step))


@operator("slice_axis", method=True, rearranges=True)
def slice_axis(data: NDArray, axis: int, begin: int, end: int | None) -> NDArray:
    """A copy of the part from `begin` to `end` along one axis. Negative positions count from its end."""
    axis = normalize_axis(axis, data.ndim)
    length = data.shape[axis]
    first = begin + length if begin < 0 else begin
    last = length if end is None else end + length if end < 0 else end
    if not 0 <= first <= last <= length:
        raise IndexError(f"begin={begin} and end={end} are not a range on an axis of length {length}")
    return prim.narrow(data, axis, first, last - first)


@operator("slice_like", method=True, own_dtype=("shape_like",), rearranges=True)
def slice_like(data: NDArray, shape_like: NDArray, axes: Shape = ()) -> NDArray:
    """The leading part of `data` that is as long as `shape_like` along `axes`, by default all."""
    if not axes and data.ndim != shape_like.ndim:
        raise ValueError(f"without axes, shapes {data.shape} and {shape_like.shape} need as many axes as each other")
    slices = {}
    for axis in [normalize_axis(each, data.ndim) for each in axes] or range(data.ndim):
        length = shape_like.shape[normalize_axis(axis, shape_like.ndim)]
        if length > data.shape[axis]:
            raise ValueError(f"axis {axis} has length {data.shape[axis]}, less than {length}")
        slices[axis] = slice(length)
    return tie(_sliced(data, slices), (shape_like,))


@operator("flip", "reverse", method=True, stored_as="reverse", same_shape=FIRST, rearranges=True)
def flip(data: NDArray, axis: Shape) -> NDArray:
    """A copy in reverse order along the given axes."""
    return _sliced(data, dict.fromkeys(normalize_axes(axis, data.ndim), slice(None, None, -1)))


@operator("tile", method=True, on_masks="keeps")
def tile(data: NDArray, reps: Shape) -> NDArray:
    """The whole array repeated `reps` times along its last axes, and along new leading ones."""
    if min(reps, default=0) < 0:
        raise ValueError(f"reps must not be negative, got {reps}")
    spare = len(reps) - data.ndim
    pairs = list(zip((1,) * -spare + reps, (1,) * spare + data.shape, strict=True))
    single = prim.reshape(data, tuple([each for _, length in pairs for each in (1, length)]))
    return prim.reshape(prim.broadcast_to(single, sum(pairs, ())), tuple(map(math.prod, pairs)))


@operator("repeat", method=True, on_masks="keeps")
def repeat(data: NDArray, repeats: int, axis: int | None = None) -> NDArray:
    """Each slice along `axis`, or each element of the flattened array, `repeats` times in a row."""
    if repeats < 0:
        raise ValueError(f"repeats must not be negative, got {repeats}")
    shape, axis = ((data.size,), 0) if axis is None else (data.shape, normalize_axis(axis, data.ndim))
    outer, inner = math.prod(shape[: axis + 1]), math.prod(shape[axis + 1 :])
    repeated = prim.broadcast_to(prim.reshape(data, (outer, 1, inner)), (outer, repeats, inner))
    return prim.reshape(repeated, with_length(shape, axis, shape[axis] * repeats))


def _bordered(x: NDArray, axis: int, before: int, after: int, mode: str) -> NDArray:
    length = x.shape[axis]
    if length == 0 or (mode == "reflect" and max(before, after) >= length):
        raise ValueError(f"axis {axis} of length {length} is too short for {mode} padding of {max(before, after)}")
    if mode == "reflect":
        left, right = prim.narrow(x, axis, before, before, -1), prim.narrow(x, axis, length - 2, after, -1)
    else:
        left = prim.broadcast_to(prim.narrow(x, axis, 0, 1), with_length(x.shape, axis, before))
        right = prim.broadcast_to(prim.narrow(x, axis, length - 1, 1), with_length(x.shape, axis, after))
    return prim.concat(left, x, right, axis)


def _with_borders(x: NDArray, before: Shape, after: Sequence[int], mode: str) -> NDArray:
    axes = [axis for axis in range(x.ndim) if before[axis] or after[axis]]
    planes = math.prod(x.shape[: min(axes, default=0)])
    # Copying a few elements of each row is slow. So the positions in one plane are padded, and then serve for all.
    is_looked_up = x.size > 0 and x.ndim - 1 in axes and planes >= _MANY_PLANES
    lead = axes[0] if is_looked_up else 0
    padded = x
    if is_looked_up:
        padded = prim.reshape(index.iota(x.size // planes, x.context), (1,) * lead + x.shape[lead:])
    for axis in reversed(axes):
        padded = _bordered(padded, axis, before[axis], after[axis], mode)
    if not is_looked_up:
        return padded
    return index.gather(
        prim.reshape(x, (*x.shape[:lead], x.size // planes)), prim.reshape(padded, padded.shape[lead:]), lead
    )


@operator("pad", "Pad", method=True, stored_as="Pad")
def pad(
    data: NDArray, mode: Literal["constant", "edge", "reflect"], pad_width: Shape, constant_value: float = 0
) -> NDArray:
    """`data` with a border of a constant, of its edge, or of its mirror image about the edge.

    `pad_width` gives the widths before and after each axis in turn. A negative width crops.
    """
    if len(pad_width) != 2 * data.ndim:
        raise ValueError(f"pad_width needs {2 * data.ndim} widths for shape {data.shape}, got {len(pad_width)}")
    widths = [max(width, 0) for width in pad_width]
    before, after, steps = tuple(widths[::2]), widths[1::2], (1,) * data.ndim
    shape = tuple(map(sum, zip(before, data.shape, after, strict=True)))
    prim.check_room(shape, data.dtype, data.context)
    if mode == "constant":
        padded = prim.set_window(prim.full(shape, constant_value, data.dtype, data.context), data, before, steps)
    else:
        padded = _with_borders(data, before, after, mode)
    if min(pad_width, default=0) >= 0:
        return padded
    shape = tuple(map(sum, zip(pad_width[::2], data.shape, pad_width[1::2], strict=True)))
    if min(shape) < 0:
        raise ValueError(f"pad_width {pad_width} crops more than shape {data.shape} holds")
    return prim.window(padded, tuple([max(-width, 0) for width in pad_width[::2]]), steps, shape)


@operator("diag", method=True, rearranges=True)
def diag(data: NDArray, k: int = 0, axis1: int = 0, axis2: int = 1) -> NDArray:
    """The diagonal `k` places above the main one of two axes, as the last axis; or a vector's diagonal matrix."""
    if data.ndim == 1:
        return diagonal_matrix(data, data.size + abs(k), data.size + abs(k), k)
    axes = normalize_axes((axis1, axis2), data.ndim)
    matrices = prim.transpose(data, (*[axis for axis in range(data.ndim) if axis not in axes], *axes))
    *others, rows, columns = matrices.shape
    start, length = diagonal_span(rows, columns, k)
    return prim.narrow(prim.reshape(matrices, (*others, rows * columns)), len(others), start, length, columns + 1)
