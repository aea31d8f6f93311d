"""Runs a graph: compiled whole or in segments, unless its operators are watched, or involve several devices."""

import functools
from collections.abc import Mapping, Sequence

from ndgrad._base.errors import NeedsValues
from ndgrad._compiler.compiled import interpreted
from ndgrad._compiler.versions import VersionCache
from ndgrad._core.array import NDArray
from ndgrad._core.composite import first_composite
from ndgrad._core.derived import serve
from ndgrad._core.notes import new_note
from ndgrad._core.tape import is_recording, is_training
from ndgrad._core.watch import is_watched, opens_graphs, watched
from ndgrad._graph.interpret import Interpreter, NodeNeedsValues, Watcher
from ndgrad._graph.ir import Graph, Node
from ndgrad._graph.segments import Partition
from ndgrad._ops.shared.pending import Pending
from ndgrad.context import Context


class Runner:
    def __init__(self, graph: Graph, order: Sequence[Node] = ()) -> None:
        self.interpreter = Interpreter(graph, order)
        self.versions = VersionCache(self.interpreter.run, len(self.interpreter.steps))
        calls = [each for step in self.interpreter.steps for each in (step.call, *step.call.inner_calls())]
        self.shares_batch = any(x.facts.shares_batch and x.facts.shares_batch(x.settings) for x in calls)
        self.partition: Partition | None = None  # once the graph has failed to compile whole

    def run(
        self, arrays: list[NDArray], context: Context, places: Mapping[Node, Context] | None, watch: Watcher | None
    ) -> list[NDArray]:
        """The heads, each an array of its own, from an array for each variable."""
        if self.shares_batch and is_training():
            return self._with_pending(arrays, context, places, watch)
        if places or watch or is_watched():
            if places or watch or opens_graphs():
                return interpreted(functools.partial(self.interpreter.run, places=places, watch=watch), arrays, context)
            return watched("compiled_graph", self.run, (arrays, context, None, None))  # inside which nothing watches
        try:
            version = self.versions.version_for(arrays, context)
        except NodeNeedsValues:
            version, self.partition = None, self.partition or Partition(self.interpreter)
        except NeedsValues:  # in a gradient rule, so there is no node to cut at
            version = None
        if version is None:
            if type(first_composite(arrays)) is Pending:
                return self._with_pending(arrays, context, None, None)
            self.prepare_for_sparse(arrays)
        run = version.run if version else self._interpreted
        if is_recording():
            return new_note(self.interpreter.graph, (arrays,), None).attach(serve(run, arrays, context))
        return serve(run, arrays, context)

    def _with_pending(
        self, arrays: list[NDArray], context: Context, places: Mapping[Node, Context] | None, watch: Watcher | None
    ) -> list[NDArray]:
        """Only an operator can be put off until the other devices have come."""
        return [each.copy() for each in self.interpreter.run(arrays, context, places, watch)]

    def prepare_for_sparse(self, arrays: list[NDArray]) -> None:
        """No program reads a sparse array, so the graph is cut at the nodes that do."""
        if self.partition is None and first_composite(arrays) is not None:
            self.partition = Partition(self.interpreter)

    def _interpreted(self, arrays: list[NDArray], context: Context) -> list[NDArray]:
        return interpreted(self.partition.run_on if self.partition else self.interpreter.run, arrays, context)
