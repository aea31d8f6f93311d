"""Runs a graph one operator at a time, just as eager code would, and so on the same tape."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ndgrad._base.errors import REPORTED, InvalidValue
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.watch import in_node, is_watched
from ndgrad._graph.call import Call
from ndgrad._graph.infer_shapes import infer_shapes, is_complete, to_mxnet
from ndgrad._graph.ir import Graph, Node
from ndgrad.context import Context

Watcher = Callable[[Node, list[NDArray], list[NDArray]], None]  # takes a node, its inputs and its outputs


def _is_open(call: Call) -> bool:
    return call.facts.open_shape is not None and not is_complete(call.facts.open_shape(call.settings))


def _completions(graph: Graph, calls: dict[Node, Call], shapes: tuple[Shape, ...]) -> dict[Node, dict[str, Any]]:
    """The parameters that finish the nodes which leave their shapes to their consumers."""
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
        self.steps = []
        needed = set(self.heads)
        for node in reversed(order or graph.nodes):
            if node.call:
                inputs, outputs = graph.values(node.inputs), graph.results(node)
                dying = {*inputs, *outputs} - needed
                needed |= dying
                self.steps.append((node, node.call, inputs, outputs, tuple(dying)))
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
        completions = self.completions(tuple([each.shape for each in arrays])) if self.open else {}
        with context:
            for node, call, inputs, outputs, dying in self.steps:
                given = [values[value] for value in inputs]
                run = functools.partial(in_node, node.name, node.place, call.run) if is_watched() else call.run
                try:
                    if places:
                        with places[node] as place:
                            results = run([each.as_in_context(place) for each in given], completions.get(node))
                    else:
                        results = run(given, completions.get(node))
                except REPORTED as error:
                    raise node.failure(error) from None
                if watch:
                    watch(node, given, results)
                values[outputs.start : outputs.stop] = results
                for value in dying:
                    values[value] = None
        return [values[value] for value in self.heads]
