"""`HybridBlock.explain`. It calls the block, since subclasses prepare their arguments, and notes each graph."""

import contextlib
import copy
import dataclasses
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

from ndgrad._base.errors import InvalidType
from ndgrad._base.nests import mapped
from ndgrad._core.array import NDArray
from ndgrad._core.modes import STATES_HELD
from ndgrad._graph.explain import detached, explain
from ndgrad._graph.interpret import Watcher
from ndgrad._graph.report import Report
from ndgrad._primitives.streams import supplied
from ndgrad.context import Context
from ndgrad.gluon._trace import Trace

HybridBlock = Any  # its module imports this one
Run = Callable[[Sequence[Any], Context, Watcher | None], Any]

EXPLANATIONS: dict[int, "Explanation"] = {}  # those under way, by thread


class _Finished(BaseException):
    """The call has reached the graph of the block itself. No handler in users' code should take this for an error."""


def _blocks_in(root: HybridBlock) -> list[HybridBlock]:
    found: list[Any] = []
    root.apply(found.append)
    return found


def _copied(block: HybridBlock) -> HybridBlock:
    try:
        return copy.deepcopy(block)
    except TypeError as error:
        cause = f"explain would run a copy of {block.name}, which cannot be copied ({error})"
        raise InvalidType(f"{cause}; hybridize it and call it first") from None


class Explanation:
    def __init__(self, block: HybridBlock) -> None:
        # Eager code may change anything in its block, and a first call initializes parameters.
        is_deferred = any(each._deferred_init for each in block.collect_params().values())
        self._root = _copied(block) if is_deferred or not block._runs_a_graph() else block
        for each in self._root.collect_params().values():
            if each._deferred_init:  # a real initializer would draw from the generators
                each._deferred_init = "ones", *each._deferred_init[1:]
        self._originals = dict(zip(map(id, _blocks_in(self._root)), _blocks_in(block), strict=True))
        reason = "its forward runs no graph" if block._runs_a_graph() else "it is not hybridized"
        self._own, self._children = Report(block.name, reason=reason), list[Report]()

    def report(self, inputs: Sequence[Any]) -> Report:
        EXPLANATIONS[threading.get_ident()] = self
        try:
            # A closure may lead from the copy back to the block's own layers.
            with supplied(itertools.count()), STATES_HELD.scope(True), contextlib.suppress(_Finished):
                self._root(*mapped(detached, list(inputs), NDArray))
        finally:
            EXPLANATIONS.pop(threading.get_ident(), None)
        return dataclasses.replace(self._own, children=tuple(dict.fromkeys(self._children)))

    def noting(self, block: HybridBlock, args: Sequence[Any], trace: Trace, run: Run) -> Run:
        """`run`, which first adds a report on `block`."""
        if trace.tracing.is_eager:
            deed = trace.tracing.flaw or "does with autograd's modes what a graph cannot"
            self._add(block, Report(block.name, reason=f"its hybrid_forward {deed}"))
        # The original's runner knows which versions are taken.
        original: Any = self._originals.get(id(block), block)
        kept = original._kept_trace(tuple(map(type, args)))
        runner = (kept or trace).runner

        def noted(flat: Sequence[Any], context: Context, watch: Watcher | None) -> Any:
            arrays = trace.arrays_for(flat, context)
            if watch:
                self._add(block, Report(block.name, reason="an operator hook watches it"))
            else:
                self._add(block, explain(block.name, runner, arrays, context))
            return run(flat, context, None)

        return noted

    def _add(self, block: HybridBlock, report: Report) -> None:
        if block is self._root:
            self._own = report
            raise _Finished
        self._children.append(report)


def explain_block(block: HybridBlock, inputs: Sequence[Any]) -> Report:
    if not any(each._runs_a_graph() for each in _blocks_in(block)):
        return Report(block.name, reason="it is not hybridized")
    return Explanation(block).report(inputs)
