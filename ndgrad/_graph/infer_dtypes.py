"""Dtype inference. Values that must share a dtype form a set, and each node's rule gives those of its results.

First comes all that follows. Only then does a variable that nobody typed get a dtype by choice, such as a label that of
the data, and what follows from each choice comes before the next. A result's dtype is never chosen.
"""

import functools
import heapq
from collections.abc import Callable, Mapping
from typing import Any

import numpy

from ndgrad._base.collector import collector_paused
from ndgrad._base.errors import REPORTED, UNTRACEABLE
from ndgrad._base.types import DType
from ndgrad._compiler.stand_in import TRACING
from ndgrad._core.dtypes import TABLE, as_dtype, loaded_name
from ndgrad._core.tracer import placeholder
from ndgrad._graph.call import Call
from ndgrad._graph.ir import Graph, Node
from ndgrad._ops.definition import Shapes
from ndgrad._ops.precision import without_autocast

Given = Mapping[Node, DType | None]
_BY_MXNET_CODE = {row.mxnet_code: row.name for row in TABLE}


class _Sets:
    def __init__(self, count: int) -> None:
        self.parents = list(range(count))
        # Of the roots:
        self.dtypes: list[DType | None] = [None] * count
        self.readers: list[list[int]] = [[] for _ in range(count)]  # the nodes whose rules wait for the dtype
        self.has_variable = [False] * count
        self.woken: list[int] = []  # readers whose wait is over

    def root(self, value: int) -> int:
        while self.parents[value] != value:
            self.parents[value] = value = self.parents[self.parents[value]]
        return value

    def __getitem__(self, value: int) -> DType | None:
        return self.dtypes[self.root(value)]

    def assign(self, value: int, dtype: DType | None) -> None:
        root = self.root(value)
        known = self.dtypes[root]
        if known and dtype and known is not dtype:
            raise TypeError(f"dtypes {known.__name__} and {dtype.__name__} must be equal")
        if dtype and not known:
            self.dtypes[root] = dtype
            self.woken += self.readers[root]

    def join(self, first: int, second: int) -> None:
        self.assign(first, self[second])
        self.assign(second, self[first])
        lesser, greater = sorted([self.root(second), self.root(first)], key=lambda root: len(self.readers[root]))
        if lesser != greater:
            self.parents[lesser] = greater
            self.readers[greater] += self.readers[lesser]
            self.has_variable[greater] |= self.has_variable[lesser]


def _stated(node: Node) -> DType | None:
    text = node.notes.get("__dtype__", "-1").strip()
    if text == "-1":
        return None
    if not text.isdecimal() or int(text) not in _BY_MXNET_CODE:
        raise TypeError(f"__dtype__ is {text!r}, which is not the code of a supported dtype")
    return as_dtype(loaded_name(_BY_MXNET_CODE[int(text)]))


def _needs_shapes(call: Call, given: list[Any]) -> bool:
    if call.facts.dtypes_need_shapes:
        return call.facts.dtypes_need_shapes(call.settings, given)
    return any(each.facts.dtypes_need_shapes for each in call.inner_calls())


class _Step:
    """An operator's node, with the numbers of its values."""

    __slots__ = ("call", "inputs", "node", "outputs", "shared")

    def __init__(self, graph: Graph, node: Node, call: Call) -> None:
        self.node, self.call, self.inputs, self.outputs = node, call, graph.values(node.inputs), graph.results(node)
        own = "all" if call.facts.solve_dtypes else call.facts.own_dtype
        self.shared = [] if own == "all" else [x for at, x in enumerate(self.inputs) if call.input_name(at) not in own]

    @property
    def has_rule(self) -> bool:
        return bool(self.call.facts.result_dtypes or self.call.facts.solve_dtypes)


class _Inference:
    def __init__(self, graph: Graph, shapes: Callable[[], Shapes] | None = None, exact: bool = False) -> None:
        self.graph, self.shapes, self.exact = graph, shapes and functools.cache(shapes), exact
        self.sets = _Sets(graph.value_count)
        self.steps = [_Step(graph, node, node.call) for node in graph.nodes if node.call]
        self.is_choosing = False
        self.awaited: set[int] = set()  # the roots of sets that hold a result which is yet to follow

    def fail(self, node: Node, error: Exception) -> None:
        raise node.failure(error) from None

    def attempt(self, action: Callable[[_Step], None], step: _Step) -> None:
        try:
            action(step)
        except REPORTED as error:
            self.fail(step.node, error)

    def dtypes(self) -> list[DType | None]:
        return [self.sets[value] for value in range(self.graph.value_count)]

    # What follows.

    def deduce(self, given: Given, stated: bool) -> None:
        for node in self.graph.variables:
            value = self.graph.first_value[node]
            self.sets.has_variable[value] = True
            try:
                self.sets.assign(value, given.get(node) or (_stated(node) if stated else None))
            except REPORTED as error:
                self.fail(node, error)
        for at, step in enumerate(self.steps):
            self.attempt(self.connect, step)
            if step.has_rule:
                self.attempt(self.apply_rule, step)
                for root in {self.sets.root(value) for value in step.inputs if not self.sets[value]}:
                    self.sets.readers[root].append(at)
        self.propagate()

    def connect(self, step: _Step) -> None:
        for value in step.shared[1:]:
            self.sets.join(step.shared[0], value)
        if step.has_rule:
            return
        dtype = getattr(step.call.settings, "dtype", None) or (None if step.inputs else numpy.float32)
        for value in step.outputs:
            if dtype:
                self.sets.assign(value, dtype)
            elif step.shared:
                self.sets.join(step.shared[0], value)

    def propagate(self) -> None:
        """In the graph's order, so that a node with many inputs is visited once for all that have become known."""
        waiting: list[int] = []
        while self.sets.woken or waiting:
            while self.sets.woken:
                heapq.heappush(waiting, self.sets.woken.pop())
            at = heapq.heappop(waiting)
            if at not in waiting[:1]:
                self.attempt(self.apply_rule, self.steps[at])

    def apply_rule(self, step: _Step) -> None:
        results = self.solved(step) if step.call.facts.solve_dtypes else self.usual_results(step)
        given = [self.sets[value] for value in step.inputs]
        if self.shapes and _needs_shapes(step.call, given):
            results = self.traced(step, given) or ([] if self.exact or None in given else results)
        for value, dtype in zip(step.outputs, results, strict=False):
            # A subgraph's or a user's own check reports a clash better.
            self.sets.assign(value, (step.call.facts.solve_dtypes and self.sets[value]) or dtype)

    def ruled(self, step: _Step) -> list[Any]:
        assert step.call.facts.result_dtypes
        try:
            return step.call.facts.result_dtypes(step.call.settings, [self.sets[x] for x in step.inputs]) or []
        except TypeError:
            if self.is_choosing:  # the variable may yet be fed another dtype; if not, the operator itself refuses
                return []
            raise

    def usual_results(self, step: _Step) -> list[Any]:
        shared = self.sets[step.shared[0]] if step.shared else None
        return [dtype or shared for dtype in self.ruled(step)]

    def solved(self, step: _Step) -> list[Any]:
        """For subgraphs and Python operators, which make choices of their own for the inputs that are unknown."""
        assert step.call.facts.solve_dtypes
        given = [self.sets[value] for value in step.inputs]
        if None in given and not self.is_choosing:
            return []
        of_inputs, of_outputs = step.call.facts.solve_dtypes(given)
        for value, dtype in zip(step.inputs, of_inputs, strict=False):
            self.choose(value, dtype)
        rests_on_guess = any(dtype and not self.sets[x] for x, dtype in zip(step.inputs, of_inputs, strict=False))
        return [] if rests_on_guess else of_outputs

    def traced(self, step: _Step, given: list[Any]) -> list[DType]:
        """The operator's own answer, or none."""
        assert self.shapes
        if None in given:
            return []
        shapes: list[Any] = [self.shapes()[value] for value in step.inputs]
        if any(shape is None or None in shape for shape in shapes):
            return []
        try:
            with TRACING, without_autocast():
                arrays = [placeholder(shape, dtype, TRACING) for shape, dtype in zip(shapes, given, strict=True)]
                return [each._type for each in step.call.run(arrays)]
        except UNTRACEABLE:
            return []

    # Choices for variables.

    def choose(self, value: int, dtype: DType | None) -> None:
        root = self.sets.root(value)
        if self.sets.has_variable[root] and root not in self.awaited and not self.sets[root]:
            self.sets.assign(root, dtype)

    def make_choices(self, default: DType | None) -> None:
        self.is_choosing = True
        ruled = [step for step in self.steps if step.has_rule]
        for step in ruled:
            self.attempt(self.pass_back, step)
            self.propagate()
        results = [value for step in ruled for value in step.outputs if not self.shares_with_input(step, value)]
        # A variable that shares its dtype with a result waits for that, unless the result waits for the variable.
        for awaited in {self.sets.root(value) for value in results}, set[int]():
            self.awaited = awaited
            self.sets.woken += [at for at, step in enumerate(self.steps) if step.call.facts.solve_dtypes]
            self.propagate()
            for step in self.steps:
                if not all(self.sets[value] for value in step.inputs):
                    self.choose_inputs(step, default)
        for node in self.graph.variables:
            self.choose(self.graph.first_value[node], default)

    def pass_back(self, step: _Step) -> None:
        """An operator such as `x * 0.5` keeps most dtypes, so an untyped `x` is best given that of the result."""
        if not step.shared or self.sets[step.shared[0]] or self.ruled(step)[:1] != [None]:
            return
        source, result = step.shared[0], step.outputs[0]
        if self.shapes and step.call.facts.dtypes_need_shapes:
            self.choose(source, self.sets[result])
        elif self.sets.has_variable[self.sets.root(source)]:
            self.sets.join(source, result)  # the rule checks whatever dtype they get

    def shares_with_input(self, step: _Step, result: int) -> bool:
        return bool(step.shared) and self.sets.root(step.shared[0]) == self.sets.root(result)

    def choose_inputs(self, step: _Step, default: DType | None) -> None:
        call = step.call
        not_floats = None if call.promotes else call.facts.stand_in_dtypes  # `np` would take several
        self.choose(
            step.inputs[0], not_floats(call.settings).get(call.input_name(0), default) if not_floats else default
        )
        self.propagate()
        if call.facts.input_dtypes:
            wanted = call.facts.input_dtypes(call.settings, self.sets[step.inputs[0]])
            for name, value in zip(call.inputs, step.inputs, strict=True):
                self.choose(value, wanted.get(name))
            self.propagate()
        for value in step.inputs:
            self.choose(value, default)
        self.propagate()


class _Lenient(_Inference):
    def fail(self, node: Node, error: Exception) -> None:
        pass


def deduced_dtypes(graph: Graph, given: Given) -> list[DType | None]:
    """Only what follows from the `given` and the stated dtypes, for shape inference. That leaves clashes to others."""
    inference = _Lenient(graph)
    inference.deduce(given, stated=True)
    return inference.dtypes()


def likely_dtypes(graph: Graph, given: Given, default: DType) -> Given:
    """Those that `infer_dtypes` will give the variables, unless a shape widens one. It too leaves clashes to others."""
    inference = _Lenient(graph)
    inference.deduce(given, stated=True)
    inference.make_choices(default)
    return {node: inference.sets[graph.first_value[node]] for node in graph.variables}


@collector_paused()
def infer_dtypes(
    graph: Graph,
    given: Given,
    default: DType | None = None,
    stated: bool = True,
    shapes: Callable[[], Shapes] | None = None,
    exact: bool = False,
) -> list[DType | None]:
    """What is known of each value. A variable that is not `given` starts from its `stated` `__dtype__`.

    A few dtypes depend on shapes, and only for those is `shapes` called. Where it does not tell, such a dtype is that
    for the usual shapes, or with `exact` unknown.
    """
    inference = _Inference(graph, shapes, exact)
    inference.deduce(given, stated)
    inference.make_choices(default)
    return inference.dtypes()
