"""Arithmetic on layouts. A walk lists (length, stride) from the last axis back; a cut is where an axis ends, counted in
elements from the last axis back."""

import itertools
import math
import operator
from collections.abc import Iterable
from typing import NamedTuple

from ndgrad._base.types import Shape
from ndgrad._compiler.ir import View

Walk = list[tuple[int, int]]


def dense(shape: Shape) -> Shape:
    return tuple(itertools.accumulate(shape[:0:-1], operator.mul, initial=1))[::-1] if shape else ()


def walk_of(view: View) -> Walk:
    return list(zip(view.shape, view.strides or dense(view.shape), strict=True))[::-1]


def extent(view: View) -> tuple[int, int]:
    """The lowest and the highest position that it reads."""
    if view.strides is None:
        return view.offset, view.offset + view.size - 1
    reaches = [(length - 1) * stride for length, stride in walk_of(view)]
    return view.offset + sum(min(each, 0) for each in reaches), view.offset + sum(max(each, 0) for each in reaches)


def is_in_rows(view: View) -> bool:
    """Whether its last axis is contiguous or repeats one element, as a vector loop needs."""
    return not view.strides or view.strides[-1] in (0, 1)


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


def common_shape(views: Iterable[View]) -> Shape | None:
    """The shape on which merged views of one size all have strides, if there is one."""
    shapes = {view.shape for view in views}
    return shapes.pop() if len(shapes) == 1 else refined(cuts_of(shapes))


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


class Composition(NamedTuple):
    walks: list[Walk]  # one for each axis of the view, from the last back
    offset: int

    @property
    def walk(self) -> Walk:
        return [axis for walk in self.walks for axis in walk]


def composed(view: View, source: View) -> Composition | None:
    """Where `view`, over a copy of `source`, got its elements. None if strides cannot say that.

    A position in the copy is a number with a digit for each axis of the source. Each axis of the view must count in
    one digit, or fill one and go on in the next.
    """
    axes = walk_of(source)
    spans = list(itertools.accumulate([length for length, _ in axes], operator.mul, initial=1))
    highest = [view.offset // span % length for (length, _), span in zip(axes, spans, strict=False)]
    offset = source.offset + sum(digit * stride for digit, (_, stride) in zip(highest, axes, strict=True))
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
            highest[at] += (count - 1) * step
            left, gap = left // count, gap * count
        walks.append(walk)
    carries = any(digit >= room for digit, (room, _) in zip(highest, axes, strict=True))
    return None if carries else Composition(walks, offset)
