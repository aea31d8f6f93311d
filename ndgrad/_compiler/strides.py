"""Arithmetic on layouts. A walk lists (length, stride) from the last axis back; a cut is where an axis ends, counted in
elements from the last axis back."""

import itertools
import math
import operator
from collections.abc import Iterable

from ndgrad._base.types import Shape
from ndgrad._compiler.ir import View

Walk = list[tuple[int, int]]


def dense(shape: Shape) -> Shape:
    return tuple(itertools.accumulate(shape[:0:-1], operator.mul, initial=1))[::-1] if shape else ()


def walk_of(view: View) -> Walk:
    return list(zip(view.shape, view.strides or dense(view.shape), strict=True))[::-1]


def along(view: View, walk: Walk, offset: int) -> View:
    """The view with the fewest axes that follows `walk`."""
    lengths: list[int] = []
    strides: list[int] = []
    for length, stride in walk:
        if lengths and stride == strides[-1] * lengths[-1]:
            lengths[-1] *= length
        elif length != 1:
            lengths.append(length)
            strides.append(stride)
    steps = None if strides in ([], [1]) else tuple(strides[::-1])
    return View(view.value, view.dtype, tuple(lengths[::-1]) or (1,), steps, offset)


def merged(view: View, shape: Shape) -> View:
    """`view`, broadcast to `shape`, with the fewest axes."""
    size, own = math.prod(shape), view.size
    if (view.strides is None and own == size) or own == 1:
        return View(view.value, view.dtype, (size,), None if own == size else (0,), view.offset)
    steps = [0 if length == 1 else stride for length, stride in walk_of(view)] + [0] * len(shape)
    return along(view, list(zip(shape[::-1], steps, strict=False)), view.offset)


def cuts_of(shapes: Iterable[Shape]) -> set[int]:
    return {cut for shape in shapes for cut in itertools.accumulate(shape[::-1], operator.mul)}


def refined(cuts: set[int]) -> Shape | None:
    """The shape with all these cuts, if there is one."""
    ends = [1, *sorted(cuts)]
    if any(outer % inner for inner, outer in itertools.pairwise(ends)):
        return None
    return tuple([outer // inner for inner, outer in itertools.pairwise(ends)][::-1])


def split(walk: Walk, shape: Shape) -> Shape:
    """The strides of `walk` on a shape that has all its cuts."""
    strides, pending, left, stride = [], iter(walk), 1, 0
    for length in shape[::-1]:
        while left == 1 and (following := next(pending, None)):
            left, stride = following
        strides.append(stride)
        left, stride = left // length, stride * length
    return tuple(strides[::-1])


def laid_on(view: View, shape: Shape) -> View:
    """A merged view as an operand for a result of `shape`."""
    if view.strides is None or view.strides == (0,):
        return View(view.value, view.dtype, () if view.strides else shape, None, view.offset)
    return View(view.value, view.dtype, shape, split(walk_of(view), shape), view.offset)


def composed(view: View, source: View) -> tuple[list[Walk], int] | None:
    """Where `view`, over a copy of `source`, got its elements: a walk for each axis, and the offset."""
    axes = walk_of(source)
    spans = list(itertools.accumulate([length for length, _ in axes], operator.mul, initial=1))
    reach = [view.offset // span % length for (length, _), span in zip(axes, spans, strict=False)]
    offset = source.offset + sum(digit * stride for digit, (_, stride) in zip(reach, axes, strict=True))
    walks = []
    for length, gap in walk_of(view):
        walk = [(length, 0)] if gap == 0 or length == 1 else []
        left = 1 if walk else length
        for at, (room, stride) in enumerate(axes):
            if left == 1 or gap >= spans[at + 1]:
                continue
            step, uneven = divmod(gap, spans[at])
            if uneven or step < 1:
                return None
            count = left if (left - 1) * step < room else room // step
            if count < left and (room % step or left % count):
                return None
            walk.append((count, step * stride))
            reach[at] += (count - 1) * step
            left, gap = left // count, gap * count
        walks.append(walk)
    # A position that ran over the end of one of the source's axes would carry into the next.
    return None if any(digit >= room for digit, (room, _) in zip(reach, axes, strict=True)) else (walks, offset)
