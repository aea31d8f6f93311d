"""Runs a graph one operator at a time, just as eager code would, and so on the same tape."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._errors import REPORTED, InvalidValue
from ndgrad._graph.ir import Graph, Node
from ndgrad._graph.shapes import infer_shapes, is_complete, to_mxnet
from ndgrad._types import Shape
from ndgrad.context import Context

Watcher = Callable[[Node, list[NDArray], list[NDArray]], None]  # takes a node, its inputs and its outputs


def _completions(graph: Graph, shapes: Sequence[Shape]) -> dict[Node, dict[str, Any]]:
    """The parameters that finish each node which leaves its shape to its consumers."""
    calls = {node: node.call for node in graph.nodes if node.call and node.call.traits.open_shape}
    stated = {node: call.traits.open_shape(call.settings) for node, call in calls.items() if call.traits.open_shape}
    unfinished = [node for node, shape in stated.items() if not is_complete(shape)]
    inferred = infer_shapes(graph, dict(zip(graph.variables, shapes, strict=True))) if unfinished else []
    completions = {}
    for node in unfinished:
        shape = inferred[graph.first_value[node]]
        if is_complete(shape):
            completions[node] = calls[node].traits.completed(calls[node].settings, shape)
        elif shape is not None:
            raise InvalidValue(f"node {node.name!r}: nothing gives the unknown lengths in its shape {to_mxnet(shape)}")
    return completions


class Interpreter:
    """For one graph, and one shape for each of its variables."""

    def __init__(self, graph: Graph, shapes: Sequence[Shape]) -> None:
        self.graph, completions = graph, _completions(graph, shapes)
        self.variables, self.heads = graph.values([(node, 0) for node in graph.variables]), graph.values(graph.heads)
        self.steps = []
        needed = set(self.heads)
        for node in reversed(graph.nodes):
            if node.call:
                inputs, outputs = graph.values(node.inputs), graph.results(node)
                dying = {*inputs, *outputs} - needed
                needed |= dying
                self.steps.append((node, node.call, completions.get(node, {}), inputs, outputs, tuple(dying)))
        self.steps.reverse()

    def run(
        self,
        arrays: Sequence[NDArray],
        context: Context,
        places: Mapping[Node, Context] | None = None,
        watch: Watcher | None = None,
    ) -> list[NDArray]:
        """The heads, from an array for each variable. With `places`, each node takes its inputs to its own context."""
        values: list[Any] = [None] * self.graph.value_count
        for value, array in zip(self.variables, arrays, strict=True):
            values[value] = array
        with context:
            for node, call, completion, inputs, outputs, dying in self.steps:
                given = [values[value] for value in inputs]
                try:
                    with places[node] if places else contextlib.nullcontext() as place:
                        given = [each.as_in_context(place) for each in given] if place else given
                        results = call.run(given, **completion)
                except REPORTED as error:
                    raise node.failure(error) from None
                if watch:
                    watch(node, given, results)
                values[outputs.start : outputs.stop] = results
                for value in dying:
                    values[value] = None
        return [values[value] for value in self.heads]
