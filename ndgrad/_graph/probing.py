"""Learns what a call does with unknown lengths, by tracing it with many lengths in their place."""

import functools
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ndgrad._base.errors import UNTRACEABLE
from ndgrad._base.types import DType, Shape
from ndgrad._compiler.stand_in import TRACING
from ndgrad._core.shapes import with_length
from ndgrad._core.tracer import placeholder
from ndgrad._graph.call import Call
from ndgrad._ops.definition import Partial

_DIVISIBLE, _OTHER_DIVISIBLE = 840, 1320  # most reshapes and splits take these for unknown lengths
_MOST_SIZES, _LONGEST = 8, 2**40  # of those that a call knows, at which it is tried


def traced(call: Call, shapes: Sequence[Shape], dtypes: Sequence[DType]) -> list[Shape]:
    arrays = [placeholder(shape, dtype, TRACING) for shape, dtype in zip(shapes, dtypes, strict=True)]
    return [each.shape for each in call.run(arrays)]


def _sizes(name: str, value: Any) -> Iterator[int]:
    """The lengths that a parameter may stand for. A scale leaves nothing of an axis shorter than its inverse."""
    if isinstance(value, str):  # such as a key of `np`
        yield from map(int, re.findall(r"\d+", value))
    elif isinstance(value, list | tuple):
        yield from itertools.chain.from_iterable(_sizes(name, each) for each in value)
    elif isinstance(value, int) and value:
        yield abs(value)
    elif isinstance(value, float) and name.startswith("scale_") and 1 / _LONGEST < value < 1:
        yield math.ceil(1 / value)


def _lengths_to_try(call: Call, shapes: Sequence[Partial]) -> list[int]:
    """The lengths to try. How a result's length follows from an input's can change only at a size that the call
    knows, such as a stride, a bound or another axis. So these lie below, at and beyond all of those."""
    sizes = {size for name, value in call.params.items() for size in _sizes(name, value)}
    data = shapes[:1] if call.facts.input_shapes else shapes  # the weights follow from the parameters
    sizes.update([length for shape in data for length in shape if length])
    largest = sorted(n for n in sizes if n < _LONGEST)[-_MOST_SIZES:]
    beyond = _DIVISIBLE * (1 + 2 * sum(largest) // _DIVISIBLE)
    return sorted({1, 2, 3, *largest, *[n + 1 for n in largest], beyond, 2 * beyond})


class Axis(NamedTuple):
    array: int  # among the inputs, or among the results
    axis: int


class _Run(NamedTuple):
    lengths: dict[int, int]  # by axis, what stood in for the unknown ones; empty if the inputs had different ones
    shapes: list[Shape]
    results: list[Shape]


class Probe:
    """The traces of a call that succeed. There are none unless the operator takes lengths that differ in every way."""

    def __init__(self, call: Call, shapes: tuple[Partial, ...], dtypes: tuple[DType, ...]) -> None:
        self.call, self.shapes, self.dtypes = call, shapes, dtypes
        axes = sorted({axis for shape in shapes for axis, length in enumerate(shape) if length is None})
        first, second = ({axis: base * (1 + axis) for axis in axes} for base in (_DIVISIBLE, _OTHER_DIVISIBLE))
        self._runs: list[_Run] = []
        for lengths in first, second:
            self._try(lengths, self._filled(lengths))
        if len(self._runs) < 2:
            self._runs = []
            return
        self._vary_each_axis(first)
        self._vary_each_input(first, second)

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def of(call: Call, shapes: tuple[Partial, ...], dtypes: tuple[DType, ...], is_np_shape: bool) -> "Probe":
        """Some operators act on the mode of shapes, so the cache tells the two apart."""
        return Probe(call, shapes, dtypes)

    def _filled(self, lengths: dict[int, int]) -> list[Shape]:
        return [tuple([lengths[axis] if n is None else n for axis, n in enumerate(shape)]) for shape in self.shapes]

    def _results(self, shapes: list[Shape]) -> list[Shape] | None:
        try:
            return traced(self.call, shapes, self.dtypes)
        except UNTRACEABLE:
            return None

    def _try(self, lengths: dict[int, int], shapes: list[Shape]) -> None:
        if (results := self._results(shapes)) is not None:
            self._runs.append(_Run(lengths, shapes, results))

    def _vary_each_axis(self, usual: dict[int, int]) -> None:
        """One at a time, since the operator may refuse a length on another axis, and then all together."""
        for length in _lengths_to_try(self.call, self.shapes):
            together = [dict.fromkeys(usual, length)] if len(usual) > 1 else []
            for lengths in [usual | {axis: length} for axis in usual] + together:
                self._try(lengths, self._filled(lengths))

    def _vary_each_input(self, usual: dict[int, int], other: dict[int, int]) -> None:
        open_inputs = [place for place, shape in enumerate(self.shapes) if None in shape]
        for place in open_inputs[:_MOST_SIZES] if len(open_inputs) > 1 else ():
            shapes = self._filled(usual)
            shapes[place] = self._filled(other)[place]
            self._try({}, shapes)

    def _rank(self, output: int) -> int | None:
        ranks = {len(run.results[output]) for run in self._runs}
        return ranks.pop() if len(ranks) == 1 else None

    def steady_shape(self, output: int) -> Partial | None:
        """What all traces agree on."""
        if self._rank(output) is None:
            return None
        columns = zip(*[run.results[output] for run in self._runs], strict=True)
        return tuple([lengths[0] if len(set(lengths)) == 1 else None for lengths in columns])

    def repeated_axes(self, result: Axis) -> list[int]:
        """The unknown axes of the inputs whose length this axis of a result has in every trace."""
        if result.axis >= (self._rank(result.array) or 0):
            return []
        runs = [run for run in self._runs if run.lengths]
        seen = [run.results[result.array][result.axis] for run in runs]
        return [axis for axis in runs[0].lengths if [run.lengths[axis] for run in runs] == seen]

    def decides(self, source: Axis, result: Axis) -> bool:
        """Whether a result has its length from that axis of an input, which may instead broadcast or vanish."""
        run = self._runs[0]
        shapes = list(run.shapes)
        shapes[source.array] = with_length(shapes[source.array], source.axis, 1)
        results = self._results(shapes)
        if results is None:
            return True
        return results[result.array][result.axis : result.axis + 1] != (run.results[result.array][result.axis],)
