"""Values that are put together from pieces, as are a recurrent layer's parameters and the gradient of a split."""

import bisect
import dataclasses
import math
from typing import NamedTuple

import numpy

from ndgrad._compiler import strides
from ndgrad._compiler.ir import Graph, Launch, Rewriter, Values, View, with_replacements
from ndgrad._compiler.widening import as_stored
from ndgrad._primitives.layout import add_window, cast, concat

MOST_NESTED = 8  # concatenations that a read looks through; one that grows in a loop has no end of them
MOST_WINDOWS = 256  # of one value, since each is compared with all the others


class _Piece(NamedTuple):
    """The elements of a value from `start` up to `stop` equal those of the contiguous `view`."""

    start: int
    stop: int
    view: View


def forward_pieces(graph: Graph) -> Graph:
    """A read that lies within one piece goes to that piece. Windows that tile an array become a concatenation."""
    rewriter, known = Rewriter(graph), _KnownPieces(graph.values)
    for launch in rewriter:
        launch = known.reading_pieces(launch)
        if launch.primitive is add_window and (tiles := known.add_window(launch)):
            if len(tiles) == 1:
                rewriter.replace(launch, tiles)
                continue
            [out] = launch.outs
            launch = Launch(concat, (View(out.value, out.dtype, (out.size,)),), (*tiles, 0), None, launch.in_backward)
        if launch.primitive is concat:
            known.add_concatenation(launch)
        rewriter.keep(launch)
    graph = rewriter.finished()
    outputs, gradients = list(map(known.in_piece, graph.outputs)), list(map(known.in_piece, graph.gradients))
    return dataclasses.replace(graph, outputs=outputs, gradients=gradients)


class _KnownPieces:
    def __init__(self, values: Values) -> None:
        self._values = values
        self._pieces: dict[int, list[_Piece]] = {}  # by value, in order
        self._zero_elsewhere: set[int] = set()

    def reading_pieces(self, launch: Launch) -> Launch:
        for view in launch.reads:
            if view.value in self._pieces:
                return launch.with_each_read(self.in_piece)
        return launch

    def in_piece(self, view: View) -> View:
        """`view`, or the same elements in the piece that holds them all."""
        for _ in range(MOST_NESTED):
            if not (pieces := self._pieces.get(view.value)):
                break
            lowest, highest = strides.extent(view)
            piece = pieces[max(bisect.bisect(pieces, lowest, key=lambda each: each.start) - 1, 0)]
            if lowest < piece.start or highest >= piece.stop:
                break
            view = view.moved(piece.view.value, piece.view.offset - piece.start)
        return view

    def add_concatenation(self, launch: Launch) -> None:
        *parts, axis = launch.args
        [out] = launch.outs
        if math.prod(out.shape[:axis]) != 1:  # the parts are interleaved
            return
        pieces, start = [], 0
        for part in parts:
            stop = start + part.size
            if stop > start and part.strides is None:
                pieces.append(_Piece(start, stop, part))
            start = stop
        self._pieces[out.value] = pieces

    def add_window(self, launch: Launch) -> list[View]:
        """Note a window that is added to zeros only. If that fills the array, the views that tile it."""
        assert launch.base
        [out], base = launch.outs, launch.base
        continues = base.value in self._zero_elsewhere and self._values.is_whole(base)
        if not (continues or self._values.is_zero(base)):
            return []
        earlier, piece = self._pieces[base.value] if continues else [], _window_as_piece(launch)
        if piece is None or len(earlier) >= MOST_WINDOWS or any(_overlap(piece, each) for each in earlier):
            return []
        pieces = sorted([*earlier, piece], key=lambda each: each.start)
        if sum(each.stop - each.start for each in pieces) == out.size:
            return [each.view for each in pieces]
        self._pieces[out.value] = pieces
        self._zero_elsewhere.add(out.value)
        return []


def _window_as_piece(launch: Launch) -> _Piece | None:
    """None unless the window and what is added to it are both contiguous."""
    added, starts, steps = launch.args
    if added.strides or not added.size:
        return None
    gaps = strides.dense(launch.outs[0].shape)
    window = added._replace(strides=tuple([step * gap for step, gap in zip(steps, gaps, strict=True)]))
    if strides.merged(window, added.shape).strides:
        return None
    start = sum(first * gap for first, gap in zip(starts, gaps, strict=True))
    return _Piece(start, start + added.size, added._replace(shape=(added.size,)))


def _overlap(a: _Piece, b: _Piece) -> bool:
    return a.start < b.stop and b.start < a.stop


def join_narrow_pieces(graph: Graph) -> Graph:
    """A narrow gradient is gathered in float32. Where its pieces only tile it, they are joined as they are."""
    replacements: dict[Launch, list[Launch]] = {}
    for join in graph.launches:
        if join.primitive is not concat or join.outs[0].dtype is not numpy.float32:
            continue
        rounding = graph.only_reader(join.outs[0].value)
        if not rounding or rounding.primitive is not cast:
            continue
        [out], (*wide, axis) = rounding.outs, join.args
        parts = [as_stored(part, graph) for part in wide]
        if all(part.dtype is out.dtype for part in parts):
            joined = View(out.value, out.dtype, join.outs[0].shape)
            replacements[rounding] = [Launch(concat, (joined,), (*parts, axis), None, rounding.in_backward)]
    return with_replacements(graph, replacements)
