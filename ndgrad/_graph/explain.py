"""Reports what a run of a graph would compile to. It compiles afresh, since programs keep no record of their making."""

import itertools
from collections.abc import Sequence
from typing import Any

from ndgrad._base.collector import collector_paused
from ndgrad._base.errors import REPORTED, NeedsValues
from ndgrad._compiler.compiled import Specialization
from ndgrad._compiler.ir import Graph, Launch
from ndgrad._compiler.lower import Function
from ndgrad._compiler.passes import Optimized
from ndgrad._core import engine
from ndgrad._core.array import NDArray
from ndgrad._core.compiled import can_write
from ndgrad._core.dispatch import frozen
from ndgrad._core.masks import marks_of, restore_marks
from ndgrad._core.tape import is_training
from ndgrad._core.watch import Watching, opens_graphs
from ndgrad._core.write import needs_gradient
from ndgrad._graph.control import Flow
from ndgrad._graph.interpret import NodeNeedsValues, Step, run_steps
from ndgrad._graph.report import CompiledSegment, InterpretedNode, KernelLaunch, Report
from ndgrad._graph.runner import Runner
from ndgrad._graph.segments import Cut, Partition, Segment
from ndgrad._primitives.streams import supplied
from ndgrad.context import Context

Stage = CompiledSegment | InterpretedNode


class _NotCompiled(Exception):
    """Its message is the reason."""


def detached(array: NDArray) -> NDArray:
    """A copy to take the writes of a dry run. It needs a gradient, and is a mask, if `array` does and is."""
    copy = frozen(array)
    if needs_gradient(array):
        engine.mark_variable(copy, frozen(array), False)
    restore_marks([copy], marks_of([array]))
    return copy


def explain(name: str, runner: Runner, arrays: list[NDArray], context: Context) -> Report:
    """It follows the choices of `Runner.run`, but for those of `places` and `watch`, which its callers know."""
    if opens_graphs():
        return Report(name, reason="a debugging tool watches its operators")
    runner.prepare_for_sparse(arrays)
    interpreter, reason = runner.interpreter, runner.versions.reason_to_interpret(arrays, context)
    if runner.shares_batch and is_training():
        return Report(name, reason="a SyncBatchNorm in it waits for other devices")
    if reason and runner.partition is None:
        return Report(name, reason=reason)
    with supplied(itertools.count()), Watching(None):  # so that no generator moves, and no profiler sees it
        try:
            if not reason:
                return Report(name, (_compiled(interpreter.run, interpreter.steps, arrays, context),))
        except _NotCompiled as error:
            return Report(name, reason=str(error))
        except NodeNeedsValues:
            pass
        return Report(name, _stages(runner.partition or Partition(interpreter), arrays, context))


def _compiled(function: Function, steps: Sequence[Step], arrays: list[NDArray], context: Context) -> CompiledSegment:
    with collector_paused():
        try:
            trace = Specialization(function, arrays, context).traced()
        except NodeNeedsValues:
            raise
        except NeedsValues:
            raise _NotCompiled("a gradient rule needs values") from None
        except REPORTED as error:
            raise _NotCompiled(f"tracing it fails: {error}") from None
        if not can_write(arrays, trace.written):
            raise _NotCompiled("a state that it writes shares its memory")
        optimized = Optimized(trace)
        backward = _launches(optimized.backward()) if trace.differentiable else None
        return CompiledSegment(tuple([step.node.name for step in steps]), _launches(optimized.forward()), backward)


def _launches(graph: Graph) -> tuple[KernelLaunch, ...]:
    return tuple(map(_launch, graph.launches))


def _launch(launch: Launch) -> KernelLaunch:
    inputs, outputs = (tuple([view.shape for view in views]) for views in (launch.reads, launch.outs))
    if launch.chain is None:
        return KernelLaunch(launch.kernel, (), inputs, outputs)
    members = launch.chain.product, *[link.name for link in launch.chain.links], launch.chain.reduction
    return KernelLaunch("chain", tuple(filter(None, members)), inputs, outputs)


def _stages(partition: Partition, arrays: list[NDArray], context: Context) -> tuple[Stage, ...]:
    """Only values give the shapes after a cut, so each stage but the last is interpreted, on copies."""
    values, completions = partition.interpreter.start(list(map(detached, arrays)))
    found: list[Stage] = []
    at, stop = 0, len(partition.interpreter.steps)
    with context:
        while at < stop:
            stage = partition.stages[at]
            if isinstance(stage, Cut):
                found.append(_cut(stage, [values[value] for value in stage.steps[0].inputs], context))
            else:
                try:
                    found += _segment(stage, values, context)
                except NodeNeedsValues as obstacle:
                    partition.cut(stage, obstacle)
                    continue
            at = stage.stop
            if at < stop:
                run_steps(stage.steps, values, completions)
    return tuple(found)


def _segment(segment: Segment, values: list[Any], context: Context) -> list[Stage]:
    segment.check_dense(values)
    arrays = [values[value] for value in segment.inputs]
    try:
        compiled = _compiled(segment.function, segment.steps, arrays, context)
        reason = segment.versions.reason_to_interpret(arrays, context)
        if segment.is_too_small(values):
            if not compiled.forward:  # such as the identity that stands for a cond's condition
                return []
            reason = "its segment is too small to gain"
    except _NotCompiled as error:
        reason = str(error)
    if reason:
        return [InterpretedNode(step.node.name, step.call.schema.name, reason) for step in segment.steps]
    return [compiled]


def _cut(cut: Cut, arrays: list[NDArray], context: Context) -> InterpretedNode:
    [step], subgraphs = cut.steps, []
    if isinstance(step.call, Flow):
        for name, part, given in zip(step.call.PARTS, cut.parts, step.call.first_inputs(arrays), strict=True):
            try:
                subgraphs.append(Report(name, _stages(part, given, context)))
            except REPORTED as error:  # it may be the branch that these inputs do not take
                subgraphs.append(Report(name, reason=f"it fails on these inputs: {error}"))
    return InterpretedNode(step.node.name, step.call.schema.name, cut.reason, tuple(subgraphs))
