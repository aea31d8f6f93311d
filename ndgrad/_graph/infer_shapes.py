"""Shape inference: operators run on the tracer, and their facts pass shapes sideways and back, to a fixed point.

A shape is None if even its rank is unknown, and holds None for each unknown length.
"""

import contextlib
import functools
import heapq
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy

from ndgrad._base.collector import collector_paused
from ndgrad._base.errors import REPORTED, UNTRACEABLE, NeedsValues
from ndgrad._base.types import DType
from ndgrad._compiler.stand_in import TRACING
from ndgrad._core.array import NDArray
from ndgrad._core.modes import is_np_shape
from ndgrad._core.shapes import normalize_axis, with_length
from ndgrad._core.tracer import placeholder
from ndgrad._graph.call import Call
from ndgrad._graph.ir import INTERFACE, Graph, Node
from ndgrad._ops.arguments import as_shape
from ndgrad._ops.definition import Partial

Known = Partial | None
_DIVISIBLE, _OTHER_DIVISIBLE = 840, 1320  # most reshapes and splits take these for unknown lengths
_MOST_SIZES, _LONGEST = 8, 2**40  # of those that a call knows, at which it is tried


def is_complete(shape: Known) -> bool:
    return shape is not None and None not in shape


def _stated(shape: Any) -> Known:
    return None if shape is None else tuple([each if each > 0 else None for each in as_shape(shape)]) or None


def _stated_for_numpy(shape: Any) -> Known:
    return tuple([each if each >= 0 else None for each in as_shape(shape)])


def has_ambiguous_shape(notes: Mapping[str, str]) -> bool:
    """Whether `__shape__` has no axes or a 0, which only with NumPy shapes mean what they say."""
    return bool(re.search(r"[(\[]\s*[)\]]|\b0", notes.get("__shape__", "")))


def stated_shape(node: Node) -> Known:
    """What a variable's `__shape__` says."""
    if node.notes.get(INTERFACE) == "np" and has_ambiguous_shape(node.notes):
        return _stated_for_numpy(node.notes["__shape__"])
    return _stated(node.notes.get("__shape__", "None").replace("None", "()"))


def from_mxnet(shape: Any) -> Known:
    """MXNet writes 0 for an unknown length and () for an unknown rank; with NumPy shapes, -1 and None."""
    return _stated_for_numpy(shape) if shape is not None and is_np_shape() else _stated(shape)


def to_mxnet(shape: Known) -> Any:
    if is_np_shape():
        return shape and tuple([-1 if each is None else each for each in shape])
    return tuple([each or 0 for each in shape or ()])


def merged(old: Known, new: Known) -> Known:
    if old is None or new is None or old == new:
        return new if old is None else old
    pairs = list(zip(old, new, strict=False))
    if len(old) != len(new) or any(None not in pair and pair[0] != pair[1] for pair in pairs):
        raise ValueError(f"shapes {to_mxnet(old)} and {to_mxnet(new)} must be equal")
    return tuple([b if a is None else a for a, b in pairs])


def _broadcast(shapes: Sequence[Any]) -> Partial:
    """A known length other than 1 is the result's, whatever the unknown ones turn out to be."""
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple([max(set(each) - {None, 1}, default=None if None in each else 1) for each in columns])[::-1]


def _traced(call: Call, shapes: Sequence[Any], dtypes: Sequence[DType | None] = ()) -> list[NDArray]:
    """Only `np` looks at `dtypes`: a mask picks other elements than an index, and some functions refuse floats."""
    if not call.promotes:
        return call.run([placeholder(shape, numpy.float32, TRACING) for shape in shapes])
    pairs = list(itertools.zip_longest(shapes, dtypes))
    for guess in numpy.float32, numpy.int64, numpy.uint8, numpy.bool_:
        with contextlib.suppress(TypeError):
            return call.run([placeholder(shape, dtype or guess, TRACING) for shape, dtype in pairs])
    return call.run([placeholder(shape, dtype or numpy.float32, TRACING) for shape, dtype in pairs])


def _attempt(call: Call, shapes: Sequence[Any]) -> list[Any] | None:
    try:
        return [each.shape for each in _traced(call, shapes)]
    except UNTRACEABLE:
        return None


class _Run(NamedTuple):
    lengths: dict[int, int]  # by axis, what stood in for the unknown ones; empty if the inputs had different ones
    shapes: list[Any]
    results: list[Any]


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


def _probes(call: Call, shapes: Sequence[Partial]) -> list[int]:
    """The lengths to try. How a result's length follows from an input's can change only at a size that the call
    knows, such as a stride, a bound or another axis. So these lie below, at and beyond all of those."""
    sizes = {size for name, value in call.params.items() for size in _sizes(name, value)}
    data = shapes[:1] if call.facts.input_shapes else shapes  # the weights follow from the parameters
    sizes.update([length for shape in data for length in shape if length])
    largest = sorted(n for n in sizes if n < _LONGEST)[-_MOST_SIZES:]
    beyond = _DIVISIBLE * (1 + 2 * sum(largest) // _DIVISIBLE)
    return sorted({1, 2, 3, *largest, *[n + 1 for n in largest], beyond, 2 * beyond})


@functools.lru_cache(maxsize=1024)
def _runs(call: Call, shapes: tuple[Partial, ...], is_numpy: bool) -> list[_Run]:
    """The traces that succeed. There are none unless the operator takes lengths that differ in every way."""
    axes = sorted({axis for shape in shapes for axis, length in enumerate(shape) if length is None})

    def filled(lengths: dict[int, int]) -> list[Any]:
        return [tuple([lengths[axis] if n is None else n for axis, n in enumerate(shape)]) for shape in shapes]

    def run(lengths: dict[int, int], given: list[Any]) -> list[_Run]:
        results = _attempt(call, given)
        return [] if results is None else [_Run(lengths, given, results)]

    first, second = ({axis: base * (1 + axis) for axis in axes} for base in (_DIVISIBLE, _OTHER_DIVISIBLE))
    runs = run(first, filled(first)) + run(second, filled(second))
    if len(runs) < 2:
        return []
    for length in _probes(call, shapes):
        # One axis at a time, since the operator may refuse this length on another.
        for lengths in [first | {axis: length} for axis in axes] + [dict.fromkeys(axes, length)] * (len(axes) > 1):
            runs += run(lengths, filled(lengths))
    open_inputs = [place for place, shape in enumerate(shapes) if None in shape]
    for place in open_inputs[:_MOST_SIZES] if len(open_inputs) > 1 else ():
        given = filled(first)
        given[place] = filled(second)[place]
        runs += run({}, given)
    return runs


def _decides(call: Call, run: _Run, source: tuple[int, int], result: tuple[int, int]) -> bool:
    """Whether an axis of a result has its length from an axis of an input, which may instead broadcast or vanish."""
    (place, axis), (at, echo), shapes = source, result, run.shapes
    probe = _attempt(call, [*shapes[:place], with_length(shapes[place], axis, 1), *shapes[place + 1 :]])
    return probe is None or probe[at][echo : echo + 1] != (run.results[at][echo],)


class _Inference:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.shapes: list[Known] = [None] * graph.value_count
        self.dtypes: list[DType | None] = [None] * graph.value_count  # where a trace has shown more than float32
        self.users: list[list[int]] = [[] for _ in self.shapes]  # the nodes that make or read each value
        self.inputs = [graph.values(node.inputs) for node in graph.nodes]
        self.changed: list[int] = []
        for at, node in enumerate(graph.nodes):
            for value in (*self.inputs[at], *graph.results(node)) if node.call else ():
                self.users[value].append(at)

    def learn(self, value: int, shape: Known) -> None:
        shape = merged(self.shapes[value], shape)
        if shape != self.shapes[value]:
            self.shapes[value] = shape
            self.changed.append(value)

    def suggest(self, value: int, shape: Known) -> None:
        """If this does not fit, the operator itself gives the better message, or it accepts both."""
        with contextlib.suppress(ValueError):
            self.learn(value, shape)

    def solve(self) -> None:
        """Sweep forward and backward in turn. A sweep visits each node once at most, and only those that may learn."""
        waiting, direction = {at for at, node in enumerate(self.graph.nodes) if node.call}, 1
        finished: set[int] = set()
        while waiting:
            sweep = sorted(direction * at for at in waiting)
            while sweep:
                at = direction * heapq.heappop(sweep)
                node = self.graph.nodes[at]
                try:
                    if self.visit(node, self.inputs[at]):
                        finished.add(at)
                except REPORTED as error:
                    raise node.failure(error) from None
                waiting.remove(at)
                while self.changed:
                    for user in self.users[self.changed.pop()]:
                        if user not in waiting and user not in finished:
                            waiting.add(user)
                            if direction * user > direction * at:
                                heapq.heappush(sweep, direction * user)
            direction = -direction

    def visit(self, node: Node, inputs: list[int]) -> bool:
        """Whether the node has nothing more to learn."""
        assert node.call
        call, outputs, shapes = node.call, self.graph.results(node), self.shapes
        if call.facts.open_shape and not is_complete(stated := call.facts.open_shape(call.settings)):
            self.learn(outputs[0], stated)
            return True
        if not all(is_complete(shapes[value]) for value in inputs):
            self.apply_facts(call, inputs, outputs[0])
            if call.facts.solve_shapes:
                of_inputs, of_outputs = call.facts.solve_shapes([shapes[value] for value in inputs])
                for value, shape in [*zip(inputs, of_inputs, strict=True), *zip(outputs, of_outputs, strict=False)]:
                    self.suggest(value, shape)
        given = [shapes[value] for value in inputs]
        if all(map(is_complete, given)):
            with contextlib.suppress(NeedsValues):
                for value, result in zip(outputs, _traced(call, given, [self.dtypes[x] for x in inputs]), strict=True):
                    self.learn(value, result.shape)
                    self.dtypes[value] = None if result._type is numpy.float32 else result._type
            return True
        if None not in given and not call.facts.solve_shapes:
            self.trace_partly(call, inputs, outputs)
        return False

    def apply_facts(self, call: Call, inputs: list[int], output: int) -> None:
        facts, shapes = call.facts, self.shapes
        if alike := inputs[facts.same_shape]:
            for value in alike:
                self.learn(output, shapes[value])
            for value in alike:
                self.learn(value, shapes[output])
        if facts.from_output and (result := shapes[output]) is not None:
            self.suggest(inputs[0], facts.from_output(call.settings, shapes[inputs[0]], result))
        if facts.broadcasts and None not in (operands := [shapes[value] for value in inputs]):
            self.suggest(output, _broadcast(operands))
        if facts.joins_along and (axis := facts.joins_along(call.settings)) is not None:
            self.join(inputs, output, axis)
        if facts.summed_axes and len(inputs) == 2 and all(shapes[value] for value in inputs):
            self.match(inputs, facts.summed_axes(call.settings, len(shapes[inputs[1]] or ())))
        if facts.input_shapes and (data := shapes[inputs[0]]) is not None:
            try:
                wanted = facts.input_shapes(call.settings, data)
            except (IndexError, ZeroDivisionError):
                raise ValueError(
                    f"{call.schema.name}{call.attrs} does not fit data of shape {to_mxnet(data)}"
                ) from None
            for name, value in zip(call.inputs, inputs, strict=False):
                self.suggest(value, wanted.get(name))

    def match(self, inputs: list[int], axes: tuple[Any, Any]) -> None:
        """Give the pairs of `axes` equal lengths. The operator itself reports any that do not fit."""
        shapes: list[Any] = [self.shapes[value] for value in inputs]
        for pair in zip(*map(as_shape, axes), strict=False):
            if all(-len(shape) <= axis < len(shape) for shape, axis in zip(shapes, pair, strict=True)):
                length = max(
                    [shape[axis] for shape, axis in zip(shapes, pair, strict=True)], key=lambda n: n is not None
                )
                for value, shape, axis in zip(inputs, shapes, pair, strict=True):
                    self.suggest(value, with_length(shape, axis % len(shape), length))

    def join(self, inputs: list[int], output: int, axis: int) -> None:
        common = None
        for value in *inputs, output:
            if (shape := self.shapes[value]) is not None:
                axis = normalize_axis(axis, len(shape))
                common = merged(common, with_length(shape, axis, None))  # type: ignore[arg-type]
        if common is None:
            return
        for value in *inputs, output:
            self.learn(value, common)
        *lengths, total = [self.shapes[value][axis] for value in (*inputs, output)]  # type: ignore[index]
        if total is not None and lengths.count(None) == 1 and (rest := total - sum(filter(None, lengths))) > 0:
            self.learn(inputs[lengths.index(None)], with_length(common, axis, rest))  # type: ignore[arg-type]

    def trace_partly(self, call: Call, inputs: list[int], outputs: range) -> None:
        """Trace with many lengths in place of the unknown ones; see `_probes`.

        A length of a result that stays the same is known. One that always repeats an unknown one may be that very axis.
        """
        if call.promotes and call.schema.operator._name == "np._getitem" and len(inputs) > 1:
            return  # its key may turn out to hold a mask
        given: tuple[Any, ...] = tuple([self.shapes[value] for value in inputs])
        runs = _runs(call, given, is_np_shape())
        if not runs:
            return
        echoes: dict[int, tuple[int, int]] = {}  # for an axis of the inputs, an output and an axis of that
        for at, value in enumerate(outputs):
            results = [each.results[at] for each in runs]
            if len(set(map(len, results))) > 1:
                continue
            self.suggest(value, tuple([x[0] if len(set(x)) == 1 else None for x in zip(*results, strict=True)]))
            for echo, length in enumerate((self.shapes[value] or ())[: len(results[0])]):
                for axis in runs[0].lengths if length is not None else ():
                    if all(each.results[at][echo] == each.lengths[axis] for each in runs if each.lengths):
                        echoes[axis] = at, echo
        if call.facts.joins_along:  # `join` has done the rest
            return
        for place, (value, shape) in enumerate(zip(inputs, given, strict=True)):
            for axis in [axis for axis in echoes if axis < len(shape) and shape[axis] is None]:
                at, echo = echoes[axis]
                if call.schema.variadic or _decides(call, runs[0], (place, axis), (at, echo)):
                    length = self.shapes[outputs[at]][echo]  # type: ignore[index]
                    self.learn(value, with_length(shape, axis, length))  # type: ignore[arg-type]


@collector_paused()
def infer_shapes(graph: Graph, given: Mapping[Node, Known], dtypes: Mapping[Node, DType] | None = None) -> list[Known]:
    """What is known of each value. A variable that is not `given` starts from its `__shape__`."""
    inference = _Inference(graph)
    for node in graph.variables:
        try:
            shape = given.get(node)
            stated = stated_shape(node) if shape is None else shape
        except REPORTED as error:
            raise node.failure(error) from None
        inference.shapes[graph.first_value[node]] = stated
        inference.dtypes[graph.first_value[node]] = (dtypes or {}).get(node)
    with TRACING:
        inference.solve()
    return inference.shapes
