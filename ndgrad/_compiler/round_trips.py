"""A narrow gradient is gathered in float32. Where its pieces only tile it, as those of a split do, that is needless."""

import numpy

from ndgrad._compiler.ir import Graph, Launch, View, with_replacements
from ndgrad._compiler.widening import as_stored
from ndgrad._primitives.layout import cast, concat


def join_narrow_pieces(graph: Graph) -> Graph:
    """Rounding a concatenation of widened arrays gives the concatenation of those arrays."""
    replacements: dict[Launch, list[Launch]] = {}
    for join in graph.launches:
        if join.primitive is not concat or join.outs[0].dtype is not numpy.float32:
            continue
        rounding = graph.only_reader(join.outs[0].value)
        if not rounding or rounding.primitive is not cast:
            continue
        [out], (*wide, axis) = rounding.outs, join.args
        parts = [as_stored(part, graph) for part in wide]
        if all(part.dtype is out.dtype for part in parts):
            joined = View(out.value, out.dtype, join.outs[0].shape)
            replacements[rounding] = [Launch(concat, (joined,), (*parts, axis), None, rounding.in_backward)]
    return with_replacements(graph, replacements)
