"""Shape inference: operators run on the tracer, and their facts pass shapes sideways and back, to a fixed point.

A shape is None if even its rank is unknown, and holds None for each unknown length.
"""

import contextlib
import heapq
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from ndgrad._base.collector import collector_paused
from ndgrad._base.errors import REPORTED, NeedsValues
from ndgrad._base.types import DType
from ndgrad._compiler.stand_in import TRACING
from ndgrad._core.modes import is_np_shape
from ndgrad._core.shapes import normalize_axis, with_length
from ndgrad._graph.call import Call
from ndgrad._graph.infer_dtypes import Given, deduced_dtypes
from ndgrad._graph.ir import INTERFACE, Graph, Node
from ndgrad._graph.probing import Axis, Probe, traced
from ndgrad._ops.arguments import as_shape
from ndgrad._ops.definition import Partial

Known = Partial | None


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


def shapes_need_dtypes(graph: Graph) -> bool:
    """For most graphs stand-ins do, which spares inferring dtypes. Subgraphs of `np` and users' code may mind."""
    calls = [node.call for node in graph.nodes if node.call and node.call.promotes]
    return any(call.facts.may_be_masks or call.facts.solve_dtypes for call in calls)


def _minds_dtypes(call: Call) -> bool:
    """Whether float32 could not stand in for every input."""
    stand_ins = call.facts.stand_in_dtypes(call.settings).values() if call.facts.stand_in_dtypes else ()
    return bool(call.facts.may_be_masks) or any(each is not numpy.float32 for each in stand_ins)


def _traceable_dtypes(call: Call, known: list[DType | None]) -> tuple[Any, ...] | None:
    """The inputs' dtypes for a trace, with stand-ins for the unknown ones. None if a shape depends on one of those."""
    if not call.promotes:
        known = [None] * len(known)
    unknown = {call.input_name(at) for at, dtype in enumerate(known) if dtype is None}
    is_unclear = unknown.intersection(call.facts.may_be_masks) or any(map(_minds_dtypes, call.inner_calls()))
    if call.promotes and unknown and is_unclear:
        return None
    stand_ins = call.facts.stand_in_dtypes(call.settings) if call.facts.stand_in_dtypes else {}
    return tuple([dtype or stand_ins.get(call.input_name(at), numpy.float32) for at, dtype in enumerate(known)])


class _Inference:
    def __init__(self, graph: Graph, dtypes: list[DType | None]) -> None:
        self.graph, self.dtypes = graph, dtypes
        self.shapes: list[Known] = [None] * graph.value_count
        self.users: list[list[int]] = [[] for _ in self.shapes]  # the nodes that make or read each value
        self.inputs = [graph.values(node.inputs) for node in graph.nodes]
        self.changed: list[int] = []  # values whose users have yet to hear of it
        self.finished: set[int] = set()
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
        """Sweep forward and backward in turn, until nothing is left to learn."""
        waiting, direction = {at for at, node in enumerate(self.graph.nodes) if node.call}, 1
        while waiting:
            self.sweep(waiting, direction)
            direction = -direction

    def sweep(self, waiting: set[int], direction: int) -> None:
        """Visit each waiting node once. One that starts to wait behind the sweep is left for the next."""
        ahead = sorted(direction * at for at in waiting)  # a heap
        while ahead:
            at = direction * heapq.heappop(ahead)
            node = self.graph.nodes[at]
            try:
                if self.visit(node, self.inputs[at]):
                    self.finished.add(at)
            except REPORTED as error:
                raise node.failure(error) from None
            waiting.remove(at)
            while self.changed:
                for user in self.users[self.changed.pop()]:
                    if user not in waiting and user not in self.finished:
                        waiting.add(user)
                        if direction * user > direction * at:
                            heapq.heappush(ahead, direction * user)

    def visit(self, node: Node, inputs: list[int]) -> bool:
        """Whether the node has nothing more to learn."""
        assert node.call
        call, outputs = node.call, self.graph.results(node)
        if call.facts.open_shape and not is_complete(stated := call.facts.open_shape(call.settings)):
            self.learn(outputs[0], stated)
            return True
        dtypes = _traceable_dtypes(call, [self.dtypes[value] for value in inputs])
        if dtypes is None or not all(is_complete(self.shapes[value]) for value in inputs):
            self.apply_facts(call, inputs, outputs)
        if dtypes is None:
            return False
        given: list[Any] = [self.shapes[value] for value in inputs]
        if all(map(is_complete, given)):
            with contextlib.suppress(NeedsValues):
                for value, shape in zip(outputs, traced(call, given, dtypes), strict=True):
                    self.learn(value, shape)
            return True
        if None not in given and not call.facts.solve_shapes:
            self.trace_partly(call, inputs, outputs, Probe.of(call, tuple(given), dtypes, is_np_shape()))
        return False

    def apply_facts(self, call: Call, inputs: list[int], outputs: range) -> None:
        facts, shapes, output = call.facts, self.shapes, outputs[0]
        self.equate(inputs[facts.same_shape], output)
        for given, made in zip(inputs if facts.pairs_shapes else (), outputs, strict=False):
            self.equate([given], made)
        if facts.from_output and (result := shapes[output]) is not None:
            self.suggest(inputs[0], facts.from_output(call.settings, shapes[inputs[0]], result))
        if facts.broadcasts and None not in (operands := [shapes[value] for value in inputs]):
            self.suggest(output, _broadcast(operands))
        if facts.joins_along and (axis := facts.joins_along(call.settings)) is not None:
            self.join(inputs, output, axis)
        if facts.summed_axes and len(inputs) == 2 and all(shapes[value] for value in inputs):
            self.match(inputs, facts.summed_axes(call.settings, len(shapes[inputs[1]] or ())))
        if facts.input_shapes and (data := shapes[inputs[0]]) is not None:
            self.shape_weights(call, inputs, data)
        if facts.solve_shapes:
            of_inputs, of_outputs = facts.solve_shapes([shapes[value] for value in inputs])
            for value, shape in [*zip(inputs, of_inputs, strict=True), *zip(outputs, of_outputs, strict=False)]:
                self.suggest(value, shape)

    def equate(self, inputs: list[int], output: int) -> None:
        for value in inputs:
            self.learn(output, self.shapes[value])
        for value in inputs:
            self.learn(value, self.shapes[output])

    def shape_weights(self, call: Call, inputs: list[int], data: Partial) -> None:
        assert call.facts.input_shapes
        try:
            wanted = call.facts.input_shapes(call.settings, data)
        except (IndexError, ZeroDivisionError):
            raise ValueError(f"{call.schema.name}{call.attrs} does not fit data of shape {to_mxnet(data)}") from None
        for name, value in zip(call.inputs, inputs, strict=False):
            self.suggest(value, wanted.get(name))

    def match(self, inputs: list[int], axes: tuple[Any, Any]) -> None:
        """Give the pairs of `axes` equal lengths. The operator itself reports any that do not fit."""
        shapes: list[Any] = [self.shapes[value] for value in inputs]
        for pair in zip(*map(as_shape, axes), strict=False):
            if all(-len(shape) <= axis < len(shape) for shape, axis in zip(shapes, pair, strict=True)):
                first, second = (shape[axis] for shape, axis in zip(shapes, pair, strict=True))
                length = second if first is None else first
                for value, shape, axis in zip(inputs, shapes, pair, strict=True):
                    self.suggest(value, with_length(shape, axis % len(shape), length))

    def join(self, inputs: list[int], output: int, axis: int) -> None:
        """All are alike but on `axis`, where one unknown length is what the others leave of the total."""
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

    def trace_partly(self, call: Call, inputs: list[int], outputs: range, probe: Probe) -> None:
        """A length of a result that is the same in every trace is known."""
        for at, value in enumerate(outputs):
            self.suggest(value, probe.steady_shape(at))
        if not call.facts.joins_along:  # `join` has done the rest
            self.pass_lengths_back(call, inputs, outputs, probe)

    def pass_lengths_back(self, call: Call, inputs: list[int], outputs: range, probe: Probe) -> None:
        """A known length of a result that always repeats an unknown one of an input may be that very axis."""
        copies = {
            axis: (Axis(at, result_axis), length)
            for at, value in enumerate(outputs)
            for result_axis, length in enumerate(self.shapes[value] or ())
            if length is not None
            for axis in probe.repeated_axes(Axis(at, result_axis))
        }
        for place, (value, shape) in enumerate(zip(inputs, probe.shapes, strict=True)):
            for axis, (result, length) in copies.items():
                is_open = axis < len(shape) and shape[axis] is None
                if is_open and (call.schema.variadic or probe.decides(Axis(place, axis), result)):
                    self.learn(value, with_length(shape, axis, length))  # type: ignore[arg-type]


@collector_paused()
def infer_shapes(graph: Graph, given: Mapping[Node, Known], dtypes: Given | None = None) -> list[Known]:
    """What is known of each value. A variable that is not `given` starts from its `__shape__`."""
    known: list[Any] = deduced_dtypes(graph, dtypes or {}) if shapes_need_dtypes(graph) else [None] * graph.value_count
    inference = _Inference(graph, known)
    for node in graph.variables:
        try:
            shape = given.get(node)
            stated = stated_shape(node) if shape is None else shape
        except REPORTED as error:
            raise node.failure(error) from None
        inference.shapes[graph.first_value[node]] = stated
    with TRACING:
        inference.solve()
    return inference.shapes
