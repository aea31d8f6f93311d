"""Builds the list of launches. Each is simplified as it comes: no work is repeated, and constants and copies fold."""

import bisect
import math
from typing import Any

from ndgrad._base.errors import REPORTED
from ndgrad._base.types import DType, Shape
from ndgrad._compiler import strides
from ndgrad._compiler.ir import Op, View, is_elementwise
from ndgrad._compiler.plan import planned
from ndgrad._core.array import NDArray
from ndgrad._core.program import Hole
from ndgrad.context import Context

MOST_FOLDED = 1 << 14  # elements; a program holds its constants for good
MOST_NESTED = 8  # concatenations that a slice looks through; one that grows in a loop has no end of them
LEAST_ROW = 16  # shorter rows would leave the vectors empty

_MULTIPLYING = "multiply", "multiply_no_nan", "multiply_mask"

Like = list[tuple[DType, Shape]]


class Code:
    def __init__(self, context: Context) -> None:
        self.context, self.count = context, 0
        self.wholes: list[View] = []  # of each value
        self.makers: dict[int, Op] = {}
        self.constants: dict[int, NDArray] = {}
        self.zeros: set[int] = set()
        self.ones: set[int] = set()
        self._known: dict[Any, tuple[View, ...]] = {}
        # Stretches of a value that equal other, contiguous views, as (start, view) in order.
        self._pieces: dict[int, list[tuple[int, View]]] = {}
        self._zero_elsewhere: set[int] = set()

    def fresh(self, dtype: DType, shape: Shape) -> View:
        self.wholes.append(View(len(self.wholes), dtype, shape))
        return self.wholes[-1]

    def constant(self, array: NDArray) -> View:
        view = self.fresh(array._type, array.shape)
        self.constants[view.value] = array
        return view

    def is_whole(self, view: View) -> bool:
        return view.strides is None and view.size == self.wholes[view.value].size

    def emit(
        self, name: str, like: Like, args: tuple[Any, ...], base: View | None = None, several: bool = False
    ) -> tuple[View, ...]:
        """Contiguous views with the results of a launch. They may be parts of earlier values."""
        dtype, shape = like[0]
        if is_elementwise(name):
            args = self._operands(name, shape, [each for each in args if type(each) is View])
            if same := self._unchanged(name, dtype, args):
                return (same,)
            like = [(dtype, (args[0].size,))]
        elif name == "matmul":
            like, args = self._product(dtype, shape, *args)
        elif base is not None:
            source = self._source(base) if self.is_whole(base) else None
            base = strides.laid_on(source, shape) if source and source.strides == (0,) else base
            if name == "add_window" and (joined := self._add_window(like, base, args)):
                return (joined,)
        outs = self._launch(name, like, args, base, several)
        if name == "concat" and math.prod(shape[: args[-1]]) == 1:
            starts = [0]
            for each in args[:-2]:
                starts.append(starts[-1] + each.size)
            parts = zip(starts, args[:-1], strict=True)
            self._pieces[outs[0].value] = [(at, each) for at, each in parts if each.size and not each.strides]
        return outs

    def _launch(
        self, name: str, like: Like, args: tuple[Any, ...], base: View | None = None, several: bool = False
    ) -> tuple[View, ...]:
        # A parameter goes by its text, since 0.0 equals -0.0.
        key = name, *like, base, *[each if type(each) is View else repr(each) for each in args]
        outs = self._known.get(key)
        if outs is None:
            outs = self._known[key] = tuple([self.fresh(*each) for each in like])
            op = Op(name, outs, args, base, several)
            op.number, self.count = self.count, self.count + 1
            self.makers.update((out.value, op) for out in outs)
            if all(each.value in self.constants for each in op.reads):
                self._fold(op)
        return outs

    def _fold(self, op: Op) -> None:
        if any(type(each) is Hole for each in op.args) or any(out.size > MOST_FOLDED for out in op.outs):
            return
        try:
            results = planned([op], [], op.outs, self.constants, self.context).run([], [], self.context)
        except REPORTED:  # it is raised if the program needs the result
            return
        self.constants.update(zip([out.value for out in op.outs], results, strict=True))

    # Copies.

    def _source(self, view: View) -> View | None:
        """What the value under `view` is a copy of."""
        op = self.makers.get(view.value)
        return op.args[0] if op and op.name == "cast" and op.args[0].dtype is view.dtype else None

    def _operands(self, name: str, shape: Shape, views: list[View]) -> tuple[View, ...]:
        given = [strides.merged(view, shape) for view in views]
        direct = list(given)
        for at, view in enumerate(given):
            if (source := self._source(view)) and (found := strides.composed(view, source)):
                other = strides.along(source, [axis for walk in found[0] for axis in walk], found[1])
                in_rows = (other.strides or (1,))[-1] in (0, 1) and other.shape[-1] >= min(LEAST_ROW, view.shape[-1])
                direct[at] = other if in_rows or (name == "cast" and view.strides) else view
        return tuple(direct if direct == given or strides.refined(strides.cuts_of(x.shape for x in direct)) else given)

    def _unchanged(self, name: str, dtype: DType, args: tuple[View, ...]) -> View | None:
        """The operand that is also the result, if there is one."""
        if name in _MULTIPLYING:
            args = tuple([each for each in args if each.value not in self.ones])
        same = name in ("cast", *_MULTIPLYING) and len(args) == 1 and args[0].dtype is dtype and args[0].strides is None
        return args[0] if same else None

    def _product(self, dtype: DType, shape: Shape, a: View, b: View, *flags: bool) -> tuple[Like, tuple[Any, ...]]:
        """A product reads a transposed operand where it lies. That may split its batch axes."""
        options = []
        for view in a, b:
            source = self._source(view)
            walks, offset = (source and strides.composed(view, source)) or ([], 0)
            matrix = [stride for walk in walks[:2] for _, stride in walk]
            if source and len(matrix) == 2 and 1 in matrix and min(matrix) >= 0:
                options.append((source, [axis for walk in walks for axis in walk], offset))
            else:
                options.append((view, strides.walk_of(view), view.offset))
        cuts = strides.cuts_of(tuple([length for length, _ in walk[:1:-1]]) for _, walk, _ in options) - {1}
        batch = strides.refined(cuts) if a.size and b.size else None
        if batch is None or (options[0][0] is a and options[1][0] is b):
            return [(dtype, shape)], (a, b, *flags)
        operands = [
            View(view.value, dtype, (*batch, rows, cols), (*strides.split(rest, batch), down, across), offset)
            for view, ((cols, across), (rows, down), *rest), offset in options
        ]
        return [(dtype, batch + shape[-2:])], (*operands, *flags)

    # Values that are put together from pieces, as are a recurrent layer's parameters and the gradient of a split.

    def nearest(self, view: View) -> View:
        """`view`, or the same elements in the piece that holds them."""
        for _ in range(MOST_NESTED):
            if not (pieces := self._pieces.get(view.value)):
                break
            reaches = [(length - 1) * stride for length, stride in strides.walk_of(view)]
            low, high = (view.offset + sum(pick(each, 0) for each in reaches) for pick in (min, max))
            start, piece = pieces[max(bisect.bisect(pieces, low, key=lambda each: each[0]) - 1, 0)]
            if low < start or high >= start + piece.size:
                break
            view = view._replace(value=piece.value, offset=piece.offset + view.offset - start)
        return view

    def _add_window(self, like: Like, base: View, args: tuple[Any, ...]) -> View | None:
        """Separate stretches that are added to zeros need no addition."""
        (dtype, shape), (values, starts, steps) = like[0], args
        sparse = base.value in self._zero_elsewhere and self.is_whole(base)
        if not (sparse or base.value in self.zeros) or values.strides or not values.size:
            return None
        gaps = strides.dense(shape)
        start = sum(first * gap for first, gap in zip(starts, gaps, strict=True))
        window = View(0, dtype, values.shape, tuple([step * gap for step, gap in zip(steps, gaps, strict=True)]))
        pieces = self._pieces[base.value] if sparse else []
        overlaps = any(at < start + values.size and start < at + each.size for at, each in pieces)
        if overlaps or strides.merged(window, values.shape).strides or len(pieces) >= 256:
            return None
        pieces = sorted([*pieces, (start, values._replace(shape=(values.size,)))], key=lambda each: each[0])
        if sum(each.size for _, each in pieces) == math.prod(shape):
            flat = [each for _, each in pieces]
            return flat[0] if len(flat) == 1 else self.emit("concat", [(dtype, (math.prod(shape),))], (*flat, 0))[0]
        [out] = self._launch("add_window", like, args, base)
        self._pieces[out.value] = pieces
        self._zero_elsewhere.add(out.value)
        return out
