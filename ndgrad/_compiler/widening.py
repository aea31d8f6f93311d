"""In inference, has convolutional layers on a narrow float run in float32, from one to the next.

They would compute in float32 anyway. So this only spares the roundings between them, and lets `layers` fuse them.
Whatever else reads one of their results gets it rounded.
"""

import numpy

from ndgrad._compiler.ir import Graph, Launch, Rewriter, View
from ndgrad._compiler.simplify import drop_dead_code
from ndgrad._core.dtypes import NARROW_FLOATS
from ndgrad._primitives import elementwise
from ndgrad._primitives.conv import conv
from ndgrad._primitives.layout import astype, cast, concat
from ndgrad._primitives.norm import batch_norm
from ndgrad._primitives.pool import max_pool

_IN_LAYERS = conv, elementwise.add, elementwise.relu, elementwise.clip, elementwise.leaky, batch_norm, max_pool, concat


def widen_layers(graph: Graph) -> Graph:
    starts = {
        each for each in graph.launches if each.primitive is conv and as_stored(each.args[1], graph) != each.args[1]
    }
    return drop_dead_code(_Widening(graph, starts).finished()) if len(starts) > 1 else graph


def _cast_of(source: View, out: View) -> Launch:
    return Launch(cast, (View(out.value, out.dtype, (out.size,)),), (View(source.value, source.dtype, (source.size,)),))


class _Widening:
    """A kernel that lacks a narrow dtype is traced between casts to float32 and back, and a formula is not."""

    def __init__(self, graph: Graph, starts: set[Launch]) -> None:
        self._graph, self._values, self._rewriter = graph, graph.values, Rewriter(graph)
        self._in_layers = {each.outs[0].value for each in starts}  # float32 values that stand for narrow ones
        self._unrounded: dict[int, int] = {}  # by the narrow values that those were cast to
        self._copies: dict[int, int] = {}  # in float32, of the other narrow values

    def finished(self) -> Graph:
        for launch in self._rewriter:
            out, reads = launch.outs[0], [view.value for view in launch.reads]
            if launch.primitive is cast:
                self._take_cast(launch)
            elif launch.primitive not in _IN_LAYERS:
                self._rewriter.keep(launch)
            elif out.dtype in NARROW_FLOATS and not self._unrounded.keys().isdisjoint(reads):
                args, result = launch.with_each_read(self._wide).args, self._values.new(numpy.float32, out.shape)
                self._rewriter.keep(Launch(launch.primitive, (result,), args))
                self._in_layers.add(result.value)
                self._take_cast(_cast_of(result, out))
            else:
                self._in_layers.update([out.value] * (not self._in_layers.isdisjoint(reads)))
                self._rewriter.keep(launch)
        return self._rewriter.finished()

    def _take_cast(self, launch: Launch) -> None:
        [source], [out] = launch.args, launch.outs
        is_whole, readers = self._values.is_whole(source), self._graph.consumers[out.value]
        if is_whole and source.value in self._in_layers and out.dtype in NARROW_FLOATS:
            self._unrounded[out.value] = source.value
        feeds_layers = out.value not in self._graph.output_values and all(x.primitive in _IN_LAYERS for x in readers)
        if is_whole and source.value in self._unrounded and out.dtype is numpy.float32 and feeds_layers:
            self._rewriter.replace(launch, [self._wide(source)])
        else:
            self._rewriter.keep(launch)

    def _wide(self, view: View) -> View:
        if view.dtype not in NARROW_FLOATS:
            return view
        if view.value in self._unrounded:
            return view._replace(value=self._unrounded[view.value], dtype=numpy.float32)
        if view.value not in self._copies:
            whole, constant = self._values.wholes[view.value], self._values.constants.get(view.value)
            if constant is None:
                copy = self._values.new(numpy.float32, whole.shape)
                self._rewriter.keep(_cast_of(whole, copy))
            else:
                copy = self._values.new_constant(astype(constant, numpy.float32))
            self._copies[view.value] = copy.value
        return view._replace(value=self._copies[view.value], dtype=numpy.float32)


def as_stored(weight: View, graph: Graph) -> View:
    """The narrow array that a weight was just widened from, since packing can read that; or else the weight."""
    launch = graph.producers.get(weight.value)
    if not launch or launch.primitive is not cast:
        return weight
    [source] = launch.args
    if source.dtype not in NARROW_FLOATS or source.strides is not None:
        return weight
    return weight.moved(source.value, source.offset)._replace(dtype=source.dtype)
