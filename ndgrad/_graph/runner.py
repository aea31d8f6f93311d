"""Runs a graph: compiled, unless something watches its operators or they lie on several devices."""

import functools
from collections.abc import Mapping, Sequence

from ndgrad._base.errors import NeedsValues
from ndgrad._compiler.compiled import VersionCache, interpreted
from ndgrad._core.array import NDArray
from ndgrad._core.watch import is_watched, opens_graphs, watched
from ndgrad._graph.interpret import Interpreter, Watcher
from ndgrad._graph.ir import Graph, Node
from ndgrad.context import Context

# Compiling takes as long as some tens of runs on small arrays, which for a graph this large is seconds.
LARGE_GRAPH, LARGE_PATIENCE = 5000, 2


class Runner:
    def __init__(self, graph: Graph, order: Sequence[Node] = ()) -> None:
        self.interpreter = Interpreter(graph, order)
        self.versions = VersionCache(self.interpreter.run, LARGE_PATIENCE * (len(self.interpreter.steps) > LARGE_GRAPH))

    def run(
        self, arrays: list[NDArray], context: Context, places: Mapping[Node, Context] | None, watch: Watcher | None
    ) -> list[NDArray]:
        """The heads, each an array of its own, from an array for each variable."""
        if places or watch or (is_watched() and opens_graphs()):
            return interpreted(functools.partial(self.interpreter.run, places=places, watch=watch), arrays, context)
        if is_watched():
            return watched("compiled_graph", self._run_compiled, (arrays, context))
        return self._run_compiled(arrays, context)

    def _run_compiled(self, arrays: list[NDArray], context: Context) -> list[NDArray]:
        try:
            version = self.versions.version_for(arrays, context)
        except NeedsValues:
            version = None
        return version.run(arrays, context) if version else interpreted(self.interpreter.run, arrays, context)
