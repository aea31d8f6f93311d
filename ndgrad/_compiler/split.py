"""Splits a graph into its forward and backward passes, and chooses what the first saves for the second."""

from collections.abc import Iterable, Sequence

import numpy

from ndgrad._base.ordering import in_order
from ndgrad._compiler import fuse
from ndgrad._compiler.ir import Graph, Launch, View
from ndgrad._compiler.simplify import drop_dead_code
from ndgrad._core.dtypes import NARROW_FLOATS
from ndgrad._primitives.layout import cast

LEAST_RECOMPUTED = 1 << 16  # elements; a smaller array waits in the cache
SAVING_COST = 16  # of writing an element to memory and reading it back, in additions


def forward_part(graph: Graph, input_count: int, saved: Iterable[int]) -> Graph:
    """The saved values follow its own outputs."""
    launches = [launch for launch in graph.launches if not launch.in_backward]
    outputs = [*graph.outputs, *[graph.values.wholes[value] for value in saved]]
    return drop_dead_code(Graph(graph.values, launches, graph.inputs[:input_count], outputs))


def backward_part(graph: Graph, saved: Sequence[int]) -> Graph:
    """The saved values follow its own inputs. What else it needs of forward, it computes again just before its use."""
    producers = graph.producers.copy()
    for value in saved:
        producers.pop(value, None)

    def producers_of(views: Iterable[View]) -> list[Launch]:
        return [producers[view.value] for view in views if view.value in producers]

    own = [launch for launch in graph.launches if launch.in_backward]
    launches = in_order(own + producers_of(graph.gradients), lambda launch: producers_of(launch.reads))
    return Graph(graph.values, launches, [*graph.inputs, *saved], graph.gradients)


def choose_saved(graph: Graph) -> list[int]:
    """What backward reads of forward, but for the insides of chains that are cheaper to compute again."""
    saved = _read_by_backward(graph)
    large = [value for value in saved if graph.values.wholes[value].size >= LEAST_RECOMPUTED]
    if any(_may_lie_inside_a_chain(graph, value) for value in large):
        forward = forward_part(graph, len(graph.inputs), saved)
        groups = fuse.grouped(forward)
        written_anyway = fuse.read_from_memory(groups) | {view.value for view in graph.outputs}
        for group in groups:
            if group.links and group.size >= LEAST_RECOMPUTED:
                saved = _saved_for_group(graph, group, saved, written_anyway)
    return sorted(_in_fewest_bits(graph, saved))


def _read_by_backward(graph: Graph) -> set[int]:
    made = {out.value for launch in graph.launches if not launch.in_backward for out in launch.outs}
    read = {view.value for launch in graph.launches if launch.in_backward for view in launch.reads}
    return made & (read | {view.value for view in graph.gradients})


def _in_fewest_bits(graph: Graph, saved: set[int]) -> set[int]:
    """A narrow value is saved in place of its widened copy, and no rounded copy beside the value that it came from."""

    def source_of(value: int, is_widened: bool) -> int | None:
        launch = graph.producers.get(value)
        if not launch or launch.primitive is not cast:
            return None
        [source], [out] = launch.args, launch.outs
        narrow, wide = (source, out) if is_widened else (out, source)
        is_such = narrow.dtype in NARROW_FLOATS and wide.dtype is numpy.float32
        return source.value if is_such and graph.values.wholes[source.value].size <= out.size else None

    narrow = {value if (source := source_of(value, True)) is None else source for value in saved}
    # Inputs and constants have no producer, and are at hand anyway.
    return {value for value in narrow if value in graph.producers and source_of(value, False) not in narrow}


def _may_lie_inside_a_chain(graph: Graph, value: int) -> bool:
    readers = [launch for launch in graph.consumers[value] if not launch.in_backward]
    return all(map(fuse.is_link, [graph.producers[value], *readers]))


def _saved_for_group(graph: Graph, group: fuse.Group, saved: set[int], written_anyway: set[int]) -> set[int]:
    """`saved`, with what the chain reads in place of what it makes on the way, if that moves less memory."""
    intermediates = ({link.outs[0].value for link in group.links} & saved) - written_anyway
    if not intermediates:
        return saved
    others = saved - intermediates
    needed, cost = set(intermediates), 0.0
    for link in reversed(group.links):
        value = link.outs[0].value
        if value in needed and value not in others:
            needed.remove(value)
            needed.update(view.value for view in link.reads)
            cost += fuse.cost_of(link)
    # Inputs and constants have no producer, and are at hand anyway.
    sources = {value for value in needed - saved if value in graph.producers}
    arrays_spared = len(intermediates) - sum(graph.values.wholes[value].size for value in sources) / group.size
    return others | sources if cost < SAVING_COST * arrays_spared else saved
