"""Passes that spare a layer with its channels last the writing of its input to memory."""

import math

from ndgrad._compiler import strides
from ndgrad._compiler.ir import Graph, Launch, View
from ndgrad._primitives.layout import cast, concat
from ndgrad._primitives.nhwc import (
    DEPTHWISE_MOST_TAPS,
    MOST_PARTS,
    WINOGRAD_MULTIPLE,
    conv_depthwise_nhwc,
    conv_nhwc,
    may_suit_winograd,
)

_RESIDUAL = conv_nhwc.inputs.index("residual")


def read_parts(graph: Graph) -> Graph:
    """A layer reads the parts of a concatenation where they lie, and an enlarged image before it was enlarged."""
    return graph.with_launches(
        [_reading_parts(each, graph) if each.primitive is conv_nhwc else each for each in graph.launches]
    )


def _reading_parts(launch: Launch, graph: Graph) -> Launch:
    x, (*others, layer) = launch.args[0], launch.args[MOST_PARTS:]
    if layer.geometry.groups > 1 or not graph.values.is_whole(x):
        return launch
    parts, repeats = zip(*[_before_enlarging(each, graph) for each in _parts_of(x, graph)], strict=True)
    return launch.with_operands((*parts, *[None] * (MOST_PARTS - len(parts)), *others, layer._replace(repeats=repeats)))


def _parts_of(x: View, graph: Graph) -> list[View]:
    producer = graph.producers.get(x.value)
    if producer is None or producer.primitive is not concat:
        return [x]
    *parts, axis = producer.args
    joins_channels = producer.outs[0].shape[axis:] == x.shape[3:]
    if (
        not joins_channels
        or len(parts) > MOST_PARTS
        or any(x.strides or x.shape[-1] % WINOGRAD_MULTIPLE for x in parts)
    ):
        return [x]
    return [part._replace(shape=(*x.shape[:3], part.shape[-1])) for part in parts if part.size]


def _before_enlarging(x: View, graph: Graph) -> tuple[View, int]:
    producer = graph.producers.get(x.value)
    if producer is None or producer.primitive is not cast or not graph.values.is_whole(x):
        return x, 1
    [source], (images, rows, columns, channels) = producer.args, x.shape
    times = next((length for length, stride in strides.walk_of(source) if stride == 0), 0)
    if not times or rows % times or columns % times or source.dtype is not x.dtype:
        return x, 1
    small = source._replace(shape=(images, rows // times, 1, columns // times, 1, channels), strides=None)
    if strides.merged(small, (images, rows // times, times, columns // times, times, channels)) != source:
        return x, 1
    return small._replace(shape=(images, rows // times, columns // times, channels)), times


def join_depthwise(graph: Graph) -> Graph:
    """A depthwise layer takes the rows of the layer before it as they are made."""
    firsts = {launch: first for launch in graph.launches if (first := _layer_before_depthwise(launch, graph))}
    joined = set(firsts.values())
    return graph.with_launches([_pair(firsts[x], x) if x in firsts else x for x in graph.launches if x not in joined])


def _layer_before_depthwise(launch: Launch, graph: Graph) -> Launch | None:
    if launch.primitive is not conv_nhwc:
        return None
    x, weight, (geometry, *_) = launch.args[0], launch.args[MOST_PARTS], launch.args[-1]
    first, taps = graph.producers.get(x.value), weight.shape[2:]
    if not weight.shape[0] == x.shape[3] == geometry.groups > 1 or math.prod(taps) > DEPTHWISE_MOST_TAPS:
        return None
    if any(pad > (length - 1) * gap for length, pad, gap in zip(taps, geometry.pad, geometry.dilate, strict=True)):
        return None
    if first is None or first.primitive is not conv_nhwc or first.outs[0] != x:
        return None
    if len(graph.consumers[x.value]) > 1 or x.value in graph.output_values or first.args[_RESIDUAL]:
        return None
    layer = first.args[-1]
    return None if layer.pool or layer.geometry.groups > 1 or may_suit_winograd(first.args[MOST_PARTS].shape) else first


def _pair(first: Launch, second: Launch) -> Launch:
    args = *first.args[:-1], *second.args[MOST_PARTS:-1], first.args[-1], second.args[-1]
    return Launch(conv_depthwise_nhwc, second.outs, args)
