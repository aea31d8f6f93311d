"""Operators that change the shape or the order of the axes."""

import functools
import math
from typing import Any

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import tie
from ndgrad._core.shapes import normalize_axis
from ndgrad._ops.arguments import as_shape, normalize_axes
from ndgrad._ops.definition import Partial
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.partial import without_axis
from ndgrad._primitives import layout

_KEEP, _INFER, _REST, _MERGE, _SPLIT = 0, -1, -2, -3, -4


def _inferred(lengths: list[int], source: Shape) -> list[int]:
    """`lengths` with its -1, if any, replaced so that it holds as many elements as `source`."""
    if lengths.count(_INFER) > 1:
        raise ValueError("only one length can be inferred")
    if _INFER not in lengths:
        return lengths
    total, known = math.prod(source), -math.prod(lengths)
    if known == 0:
        # The empty axes cancel, so that a batch of no samples reshapes like any other.
        total, known = math.prod(filter(None, source)), -math.prod(filter(None, lengths))
    if total % known:
        raise ValueError(f"cannot reshape {source}: {known} does not divide its {total} elements")
    return [total // known if length == _INFER else length for length in lengths]


def _decoded(source: Shape, codes: Shape) -> list[int]:
    lengths: list[int] = []
    rest, pending = source, list(codes)
    while pending:
        code = pending.pop(0)
        used = len(rest) if code == _REST else 2 if code == _MERGE else 1
        if code in (_KEEP, _MERGE, _SPLIT) and len(rest) < used:
            raise ValueError(f"code {code} has run out of axes")
        taken, rest = rest[:used], rest[used:]
        if code in (_KEEP, _REST):
            lengths += taken
        elif code == _MERGE:
            lengths.append(math.prod(taken))
        elif code == _SPLIT:
            parts, pending = pending[:2], pending[2:]
            if len(parts) < 2 or min(parts) < _INFER or math.prod(parts := _inferred(parts, taken)) != taken[0]:
                raise ValueError(f"code -4 cannot split an axis of length {taken[0]} into {tuple(parts)}")
            lengths += parts
        elif code < _SPLIT:
            raise ValueError(f"{code} is neither a length nor a code from -4 to 0")
        else:
            lengths.append(code)
    return _inferred(lengths, source)


@functools.lru_cache(maxsize=1024)
def reshaped_shape(source: Shape, codes: Shape, reverse: bool = False) -> Shape:
    """The shape that `codes` makes of `source`. Loops ask for the same few again and again."""
    codes = as_shape(codes)
    return tuple(_decoded(source[::-1], codes[::-1])[::-1] if reverse else _decoded(source, codes))


def _of_same_size(p: Any, data: Partial | None, output: Partial) -> Partial | None:
    """The input's one unknown length follows from the size of the output."""
    if data is None or data.count(None) != 1 or not all(output):
        return None
    length, rest = divmod(math.prod(filter(None, output)), math.prod(filter(None, data)))
    return None if rest else tuple([length if each is None else each for each in data])


@operator("reshape", "Reshape", stored_as="Reshape", from_output=_of_same_size, rearranges=True)
def reshape(
    data: NDArray, shape: Shape = (), reverse: bool = False, target_shape: Shape = (), keep_highest: bool = False
) -> NDArray:
    """A copy with another shape.

    In `shape`, 0 keeps an axis, -1 infers a length, -2 keeps all the remaining axes, -3 merges two, and -4
    splits one into the next two lengths. `reverse` reads the codes and the axes from the right.
    Old models give `target_shape` instead, in which 0 infers a length and `keep_highest` keeps the first axis.
    """
    if target_shape and not shape:
        if min(target_shape[keep_highest:], default=0) < 0:
            raise ValueError(f"target_shape {target_shape} has a negative length")
        shape, reverse = tuple([length or _INFER for length in target_shape]), False
        if keep_highest:
            shape = (_KEEP, *shape[1:])
    return layout.reshape(data, reshaped_shape(data.shape, shape, reverse))


def _axis_range(side: str, begin: int | None, end: int | None, ndim: int) -> tuple[int, int]:
    first, last = (at + ndim if at < 0 else at for at in (begin or 0, ndim if end is None else end))
    if not 0 <= first <= last <= ndim:
        raise IndexError(f"{side}_begin={begin} and {side}_end={end} are not a range of {ndim} axes")
    return first, last


@operator("reshape_like", method=True, npx="reshape_like", own_dtype=("rhs",), rearranges=True)
def reshape_like(
    lhs: NDArray,
    rhs: NDArray,
    lhs_begin: int | None = None,
    lhs_end: int | None = None,
    rhs_begin: int | None = None,
    rhs_end: int | None = None,
) -> NDArray:
    """`lhs` with a range of its axes, by default all, reshaped like a range of those of `rhs`."""
    begin, end = _axis_range("lhs", lhs_begin, lhs_end, lhs.ndim)
    lent = rhs.shape[slice(*_axis_range("rhs", rhs_begin, rhs_end, rhs.ndim))]
    return tie(layout.reshape(lhs, lhs.shape[:begin] + lent + lhs.shape[end:]), (rhs,))


@operator(
    "flatten",
    "Flatten",
    stored_as="Flatten",
    npx="batch_flatten",
    from_output=_of_same_size,
    rearranges=True,
    refuses=("order", "start_dim", "end_dim"),
)
def flatten(data: NDArray) -> NDArray:
    """A matrix that keeps the first axis and merges the others."""
    shape = data.shape or (1,)
    return layout.reshape(data, (shape[0], math.prod(shape[1:])))


@operator("expand_dims", from_output=lambda p, data, output: without_axis(output, p.axis) or None, rearranges=True)
def expand_dims(data: NDArray, axis: int) -> NDArray:
    """A copy with a new axis of length 1, which is `axis` of the result."""
    shape = data.shape
    axis = normalize_axis(axis, len(shape) + 1)
    return layout.reshape(data, shape[:axis] + (1,) + shape[axis:])


@operator("squeeze", from_output=_of_same_size, rearranges=True)
def squeeze(data: NDArray, axis: Shape | None = None) -> NDArray:
    """A copy without the given axes of length 1, by default all of them. If none is left, the shape is (1,)."""
    shape = data.shape
    axes = [at for at, length in enumerate(shape) if length == 1] if axis is None else normalize_axes(axis, len(shape))
    for at in axes:
        if shape[at] != 1:
            raise ValueError(f"axis {at} has length {shape[at]}, not 1")
    return layout.reshape(data, tuple([length for at, length in enumerate(shape) if at not in axes]) or (1,))


@operator("transpose", method=True, rearranges=True)
def transpose(data: NDArray, axes: Shape = ()) -> NDArray:
    """A copy whose axes are those of `data` in the order `axes`, by default reversed."""
    if not axes:
        axes = (1, 0) if data.ndim == 2 else tuple(range(data.ndim - 1, -1, -1))
    elif min(axes) < 0:
        axes = normalize_axes(axes, data.ndim)
    return layout.transpose(data, axes)


@operator("swapaxes", "SwapAxis", method=True, stored_as="SwapAxis", rearranges=True)
def swapaxes(data: NDArray, dim1: int = 0, dim2: int = 0) -> NDArray:
    """A copy with two axes exchanged."""
    axes = list(range(data.ndim))
    first, second = normalize_axis(dim1, data.ndim), normalize_axis(dim2, data.ndim)
    axes[first], axes[second] = second, first
    return layout.transpose(data, tuple(axes))


@operator("moveaxis", stored_as="_np_moveaxis", rearranges=True)
def moveaxis(tensor: NDArray, source: Shape, destination: Shape) -> NDArray:
    """A copy with the axes `source` moved to the places `destination`, and the others in their old order."""
    source, destination = normalize_axes(source, tensor.ndim), normalize_axes(destination, tensor.ndim)
    if len(source) != len(destination):
        raise ValueError("source and destination must name as many axes as each other")
    moved = dict(zip(destination, source, strict=True))
    others = (axis for axis in range(tensor.ndim) if axis not in source)
    return layout.transpose(tensor, tuple([moved[at] if at in moved else next(others) for at in range(tensor.ndim)]))


@operator("broadcast_to", method=True, rearranges=True)
def broadcast_to(data: NDArray, shape: Shape = ()) -> NDArray:
    """`data` repeated along its axes of length 1, and along new leading ones. In `shape`, 0 keeps a length."""
    if 0 in shape and len(shape) >= data.ndim:
        kept = (1,) * (len(shape) - data.ndim) + data.shape
        shape = tuple([length or old for length, old in zip(shape, kept, strict=True)])
    return layout.broadcast_to(data, shape)


def _stretched(data: NDArray, axes: Shape, lengths: Shape) -> NDArray:
    if len(axes) != len(lengths):
        raise ValueError(f"axes {axes} and lengths {lengths} differ in number")
    changed = dict(zip(normalize_axes(axes, data.ndim), lengths, strict=True))
    return layout.broadcast_to(data, tuple([changed.get(axis, length) for axis, length in enumerate(data.shape)]))


@operator("broadcast_axes", "broadcast_axis", method=True, stored_as="broadcast_axis", rearranges=True)
def broadcast_axes(data: NDArray, axis: Shape = (), size: Shape = ()) -> NDArray:
    """`data` repeated along the given axes of length 1, to the lengths `size`."""
    return _stretched(data, axis, size)


@operator("broadcast_like", own_dtype=("rhs",), rearranges=True)
def broadcast_like(lhs: NDArray, rhs: NDArray, lhs_axes: Shape | None = None, rhs_axes: Shape | None = None) -> NDArray:
    """`lhs` broadcast to the shape of `rhs`, or only its `lhs_axes` to the lengths of `rhs_axes`."""
    if lhs_axes is None and rhs_axes is None:
        return tie(layout.broadcast_to(lhs, rhs.shape), (rhs,))
    if not lhs_axes or not rhs_axes:
        raise ValueError("lhs_axes and rhs_axes must both name axes, or both be None")
    lengths = tuple([rhs.shape[normalize_axis(axis, rhs.ndim)] for axis in rhs_axes])
    return tie(_stretched(lhs, lhs_axes, lengths), (rhs,))


def _check_blocks(data: NDArray, block_size: int) -> None:
    if data.ndim != 4:
        raise ValueError(f"needs 4 axes (batch, channel, height, width), got {data.ndim}")
    if block_size < 1:
        raise ValueError(f"block_size must be positive, got {block_size}")


@operator("depth_to_space", method=True)
def depth_to_space(data: NDArray, block_size: int) -> NDArray:
    """Spread the channels over square blocks of pixels. The place in a block varies slowest among them."""
    _check_blocks(data, block_size)
    batch, channels, height, width = data.shape
    depth, spare = divmod(channels, block_size**2)
    if spare:
        raise ValueError(f"{channels} channels do not fill blocks of {block_size} by {block_size}")
    blocks = layout.reshape(data, (batch, block_size, block_size, depth, height, width))
    spread = layout.transpose(blocks, (0, 3, 4, 1, 5, 2))
    return layout.reshape(spread, (batch, depth, height * block_size, width * block_size))


@operator("space_to_depth", method=True)
def space_to_depth(data: NDArray, block_size: int) -> NDArray:
    """Gather square blocks of pixels into channels: the inverse of `depth_to_space`."""
    _check_blocks(data, block_size)
    batch, channels, height, width = data.shape
    if height % block_size or width % block_size:
        raise ValueError(f"blocks of {block_size} by {block_size} do not tile an image of {height} by {width}")
    rows, columns = height // block_size, width // block_size
    blocks = layout.reshape(data, (batch, channels, rows, block_size, columns, block_size))
    stacked = layout.transpose(blocks, (0, 3, 5, 1, 2, 4))
    return layout.reshape(stacked, (batch, channels * block_size**2, rows, columns))
