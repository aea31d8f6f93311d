"""Runs a graph one operator at a time, just as eager code would, and so on the same tape."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ndgrad._base.errors import REPORTED, InvalidValue, NeedsValues
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.watch import in_node, is_watched
from ndgrad._graph.call import Call
from ndgrad._graph.infer_shapes import infer_shapes, is_complete, to_mxnet
from ndgrad._graph.ir import Graph, Node
from ndgrad._ops.precision import without_autocast
from ndgrad.context import Context

Watcher = Callable[[Node, list[NDArray], list[NDArray]], None]  # takes a node, its inputs and its outputs
Completions = Mapping[Node, dict[str, Any]]  # the parameters that finish the nodes which leave their shapes open

INNER_CUT = "a node of its body cannot be compiled"


class NodeNeedsValues(NeedsValues):
    """Says which node of the outermost graph cannot run without values, and why."""

    def __init__(self, node: Node, cause: NeedsValues) -> None:
        self.node = node
        self.reason = INNER_CUT if isinstance(cause, NodeNeedsValues) else str(cause) or "its shape depends on values"
        super().__init__(f"node {node.name!r}: {self.reason}")


class Step(NamedTuple):
    """A node, with the numbers of its values."""

    node: Node
    call: Call
    inputs: list[int]
    outputs: range
    last_used: tuple[int, ...]  # no later step reads these


def _is_open(call: Call) -> bool:
    return call.facts.open_shape is not None and not is_complete(call.facts.open_shape(call.settings))


def _completions(graph: Graph, calls: dict[Node, Call], shapes: tuple[Shape, ...]) -> Completions:
    inferred, completions = infer_shapes(graph, dict(zip(graph.variables, shapes, strict=True))), {}
    for node, call in calls.items():
        shape = inferred[graph.first_value[node]]
        if is_complete(shape):
            completions[node] = call.facts.completed(call.settings, shape)
        elif shape is not None:
            raise InvalidValue(f"node {node.name!r}: nothing gives the unknown lengths in its shape {to_mxnet(shape)}")
    return completions


class Interpreter:
    """It runs the nodes in the graph's order, or else in the given `order`."""

    def __init__(self, graph: Graph, order: Sequence[Node] = ()) -> None:
        self.graph = graph
        self.open = {node: node.call for node in graph.nodes if node.call and _is_open(node.call)}
        self.completions = functools.lru_cache(maxsize=64)(functools.partial(_completions, graph, self.open))
        self.variables, self.heads = graph.values([(node, 0) for node in graph.variables]), graph.values(graph.heads)
        self.steps: list[Step] = []
        used_later = set(self.heads)
        for node in reversed(order or graph.nodes):
            if node.call:
                inputs, outputs = graph.values(node.inputs), graph.results(node)
                last_used = {*inputs, *outputs} - used_later
                used_later |= last_used
                self.steps.append(Step(node, node.call, inputs, outputs, tuple(last_used)))
        self.steps.reverse()

    def start(self, arrays: Sequence[NDArray]) -> tuple[list[Any], Completions]:
        """What `run_steps` needs, from an array for each variable."""
        values: list[Any] = [None] * self.graph.value_count
        for value, array in zip(self.variables, arrays, strict=True):
            values[value] = array
        return values, self.completions(tuple([each.shape for each in arrays])) if self.open else {}

    def run(
        self,
        arrays: Sequence[NDArray],
        context: Context,
        places: Mapping[Node, Context] | None = None,
        watch: Watcher | None = None,
    ) -> list[NDArray]:
        """The heads, from an array for each variable."""
        values, completions = self.start(arrays)
        with context:
            run_steps(self.steps, values, completions, places, watch)
        return [values[value] for value in self.heads]


def run_steps(
    steps: Sequence[Step],
    values: list[Any],
    completions: Completions,
    places: Mapping[Node, Context] | None = None,
    watch: Watcher | None = None,
) -> None:
    """Update `values`, which holds the arrays by number. With `places`, each node takes its inputs to its context."""
    with without_autocast():
        _run_steps(steps, values, completions, places, watch)


def _run_steps(
    steps: Sequence[Step],
    values: list[Any],
    completions: Completions,
    places: Mapping[Node, Context] | None,
    watch: Watcher | None,
) -> None:
    value_at = values.__getitem__
    for node, call, inputs, outputs, last_used in steps:
        given = [*map(value_at, inputs)]
        run = functools.partial(in_node, node.name, node.place, call.run) if is_watched() else call.run
        try:
            if places:
                with places[node] as place:
                    results = run([each.as_in_context(place) for each in given], completions.get(node))
            else:
                results = run(given, completions.get(node))
        except REPORTED as error:
            raise node.failure(error) from None
        except NeedsValues as error:
            raise NodeNeedsValues(node, error) from None
        if watch:
            watch(node, given, results)
        values[outputs.start : outputs.stop] = results
        for value in last_used:
            values[value] = None
