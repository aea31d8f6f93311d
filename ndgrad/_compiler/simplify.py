"""The classic passes, which know no primitive: dead code, common subexpressions and constant folding."""

from typing import Any

from ndgrad._base.errors import REPORTED, Anomaly
from ndgrad._compiler.ir import Graph, Launch, Rewriter, Values, View
from ndgrad._compiler.plan import plan_memory
from ndgrad._core.device import device_of
from ndgrad._core.program import RuntimeArgument

MOST_FOLDED = 1 << 14  # elements; a program holds its constants for good


def drop_dead_code(graph: Graph) -> Graph:
    """A launch stays if a result needs it, or if it may raise an error."""
    needed = {view.value for view in (*graph.outputs, *graph.gradients)}
    kept = []
    for launch in reversed(graph.launches):
        if launch.primitive.raises or _makes_any(launch, needed):
            kept.append(launch)
            for view in launch.reads:
                needed.add(view.value)
    return graph.with_launches(kept[::-1])


def _makes_any(launch: Launch, values: set[int]) -> bool:
    return launch.outs[0].value in values or any(out.value in values for out in launch.outs[1:])


def merge_common_subexpressions(graph: Graph) -> Graph:
    """A launch that repeats an earlier one takes its results."""
    rewriter, first_with = Rewriter(graph), dict[Any, Launch]()
    for launch in rewriter:
        first = first_with.setdefault(_expression(launch), launch)
        if first is launch:
            rewriter.keep(launch)
        else:
            rewriter.replace(launch, first.outs)
    return rewriter.finished()


def _expression(launch: Launch) -> tuple[Any, ...]:
    """All that decides the results."""
    if launch.elementwise:
        return launch.primitive, launch.outs[0].dtype, launch.args
    layouts = [(out.dtype, out.shape) for out in launch.outs]
    args = [each if type(each) is View else repr(each) for each in launch.args]  # as text, since 0.0 equals -0.0
    return launch.primitive, *layouts, launch.base, *args


def fold_constants(graph: Graph) -> Graph:
    """A small launch that reads only constants runs now, and its results are constants too."""
    kept = []
    for launch in graph.launches:
        if not (_is_foldable(launch, graph.values) and _fold(launch, graph.values)):
            kept.append(launch)
    return graph.with_launches(kept)


def _is_foldable(launch: Launch, values: Values) -> bool:
    if launch.primitive.raises and device_of(values.context) is not None:  # a GPU would not fail until later
        return False
    for view in launch.reads:
        if view.value not in values.constants:
            return False
    is_small = all(out.size <= MOST_FOLDED for out in launch.outs)
    return is_small and not any(type(each) is RuntimeArgument for each in launch.args)


def _fold(launch: Launch, values: Values) -> bool:
    """Whether it ran. One that fails stays in the program, to raise its error there."""
    try:
        results = plan_memory(Graph(values, [launch], [], launch.outs)).run([], [], values.context)
    except Anomaly:  # an earlier call's
        raise
    except REPORTED:
        return False
    for out, array in zip(launch.outs, results, strict=True):
        values.constants[out.value] = array
    return True
