"""A graph that cannot be one program, cut at the nodes that stand in the way. What lies between them is compiled.

Segments and cuts run in the interpreter's order, so they draw the same numbers and write states at the same times.
"""

import functools
from collections.abc import Sequence
from typing import Any

from ndgrad._base.errors import REPORTED, NeedsValues
from ndgrad._compiler.compiled import CompiledVersion
from ndgrad._compiler.versions import VersionCache
from ndgrad._core.array import NDArray
from ndgrad._core.composite import is_sparse
from ndgrad._graph.call import Call
from ndgrad._graph.control import Flow
from ndgrad._graph.custom import CustomCall
from ndgrad._graph.interpret import INNER_CUT, Completions, Interpreter, NodeNeedsValues, Step, run_steps
from ndgrad.context import Context

# A recorded call of a program costs as much as two or three operators. Fewer gain only if their arrays are large.
LEAST_OPERATORS, LEAST_ELEMENTS = 3, 1 << 14


def reason_to_cut(call: Call) -> str:
    """One that holds for all shapes, or ''. Tracing finds the other cuts."""
    if isinstance(call, CustomCall):
        return call.RUNS_PYTHON
    if isinstance(call, Flow):
        inner_calls = [step.call for part in call.interpreters for step in part.steps]
        return call.READS_VALUES or (INNER_CUT if any(map(reason_to_cut, inner_calls)) else "")
    return ""


def _run_alone(
    steps: Sequence[Step], inputs: list[int], outputs: list[int], count: int, arrays: list[NDArray], context: Context
) -> list[NDArray]:
    """The `outputs` of some steps from their `inputs`, in a graph of `count` values."""
    values: list[Any] = [None] * count
    for value, array in zip(inputs, arrays, strict=True):
        values[value] = array
    with context:
        run_steps(steps, values, {})
    return [values[value] for value in outputs]


class Segment:
    """The interpreter's steps from `start` up to `stop`, as a function of the values that they read from outside."""

    def __init__(self, interpreter: Interpreter, start: int, stop: int) -> None:
        self.start, self.stop, self.steps = start, stop, interpreter.steps[start:stop]
        made = {value for step in self.steps for value in step.outputs}
        last_used = {value for step in self.steps for value in step.last_used}
        self.inputs = list({value: None for step in self.steps for value in step.inputs if value not in made})
        self.outputs, self._last_used = sorted(made - last_used), last_used - made
        count = interpreter.graph.value_count
        self.function = functools.partial(_run_alone, self.steps, self.inputs, self.outputs, count)
        self.versions = VersionCache(self.function, len(self.steps))
        self._is_short = len(self.steps) < LEAST_OPERATORS and not any(step.call.subgraphs for step in self.steps)

    def is_too_small(self, values: list[Any]) -> bool:
        if not self._is_short:
            return False
        for value in self.inputs:  # noqa: SIM110 (a generator would cost half as much as an operator)
            if values[value].size >= LEAST_ELEMENTS:
                return False
        return True

    def run(self, values: list[Any], completions: Completions, context: Context) -> None:
        """If it must be cut, it raises NodeNeedsValues before anything has run."""
        version = None if self.is_too_small(values) else self._version_for(values, context)
        if version is None:
            run_steps(self.steps, values, completions)
            return
        results = version.run([values[value] for value in self.inputs], context)
        for value, array in zip(self.outputs, results, strict=True):
            values[value] = array
        for value in self._last_used:
            values[value] = None

    def _version_for(self, values: list[Any], context: Context) -> CompiledVersion | None:
        try:
            version = self.versions.version_for([values[value] for value in self.inputs], context)
        except NodeNeedsValues:
            raise
        except NeedsValues:  # in a gradient rule, so there is no node to cut at
            return None
        if version is None:
            self.check_dense(values)
        return version

    def check_dense(self, values: list[Any]) -> None:
        """It raises NodeNeedsValues for the first node that reads a sparse array."""
        if sparse := {value for value in self.inputs if is_sparse(values[value])}:
            node = next(step.node for step in self.steps if not sparse.isdisjoint(step.inputs))
            raise NodeNeedsValues(node, NeedsValues("it reads a sparse array"))


class Cut:
    """A node that is interpreted. If it holds graphs, those are compiled in turn."""

    def __init__(self, interpreter: Interpreter, at: int, reason: str) -> None:
        self.stop, self.steps, self.reason = at + 1, interpreter.steps[at : at + 1], reason
        call = self.steps[0].call
        self.parts = [Partition(each) for each in call.interpreters] if isinstance(call, Flow) else []

    def run(self, values: list[Any], completions: Completions, context: Context) -> None:
        [(node, call, inputs, outputs, last_used)] = self.steps
        if not isinstance(call, Flow):
            run_steps(self.steps, values, completions)
            return
        try:
            values[outputs.start : outputs.stop] = call.run_with(self.parts, [values[value] for value in inputs])
        except REPORTED as error:
            raise node.failure(error) from None
        for value in last_used:
            values[value] = None


class Partition:
    """Runs a graph as an Interpreter does, with each segment between two cuts compiled."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter = interpreter
        self.stages: dict[int, Segment | Cut] = {}  # by their first steps
        start = 0
        for at, step in enumerate(interpreter.steps):
            # A segment's programs may depend only on its own inputs.
            is_open = step.node in interpreter.open
            if reason := "its shape is inferred from the whole graph" if is_open else reason_to_cut(step.call):
                self._add_segment(start, at)
                self.stages[at], start = Cut(interpreter, at, reason), at + 1
        self._add_segment(start, len(interpreter.steps))

    def _add_segment(self, start: int, stop: int) -> None:
        if start < stop:
            self.stages[start] = Segment(self.interpreter, start, stop)

    def cut(self, segment: Segment, found: NodeNeedsValues) -> None:
        """The later stages are added first, so that another thread always finds the one that follows its own."""
        at = segment.start + [step.node for step in segment.steps].index(found.node)
        self._add_segment(at + 1, segment.stop)
        self.stages[at] = Cut(self.interpreter, at, found.reason)
        self._add_segment(segment.start, at)

    def run_on(self, arrays: Sequence[NDArray], context: Context) -> list[NDArray]:
        with context:
            return self.run(arrays, context)

    def run(self, arrays: Sequence[NDArray], context: Context) -> list[NDArray]:
        """`context` must be the current one, as it is for a subgraph. Entering it costs as much as an operator."""
        values, completions = self.interpreter.start(arrays)
        at, stop = 0, len(self.interpreter.steps)
        while at < stop:
            stage = self.stages[at]
            try:
                stage.run(values, completions, context)
                at = stage.stop
            except NodeNeedsValues as found:
                if not isinstance(stage, Segment):
                    raise
                self.cut(stage, found)
        return [values[value] for value in self.interpreter.heads]
