"""Finds what a graph has to quantize, and which values can stay int8 between those layers."""

import collections
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy

from ndgrad._base.errors import InvalidValue
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._graph.infer_dtypes import infer_dtypes
from ndgrad._graph.ir import Entry, Graph, Node
from ndgrad._primitives.int8 import MOST_TERMS

Array = numpy.ndarray
_ADDITIONS = "elemwise_add", "broadcast_add", "np.add"
# Usually. A wrong guess would only make the rounding less apt.
_KEEPING_COLUMNS = (
    "dropout", "identity", "reshape", "flatten", "squeeze", "expand_dims", "swapaxes", "transpose", "slice",
    "slice_axis", "take", "sequencelast", "gather_nd",
)  # fmt: skip
# Every later layer amplifies the rounding of an image, and in a deep network that of the first layer's result too. In
# a ResNet those two cause half of the error, so the few products that read them take float32 data.
_MOST_COLOURS, _DEEP = 4, 16


def operator_of(node: Node) -> str:
    """The name of its record, which is one for all its spellings."""
    return getattr(node.call.facts, "name", "") if node.call else ""


def settings_of(node: Node) -> Any:
    assert node.call
    return node.call.settings


@dataclass(eq=False)
class Layer:
    """A convolution or a dense layer, and the nodes after it that its kernel does too.

    It gives `clip(factor * product(data, weight) + bias + residual, low, high)`.
    """

    nodes: list[Node]
    weight: Array
    factor: Array
    bias: Array
    residual: Entry | None = None
    low: float = -math.inf
    high: float = math.inf
    data_sizes: Array | None = None  # of the columns of its data, if the graph itself tells them
    in_integers: bool = True  # or else only its weights are int8
    settings: Any = field(init=False)

    def __post_init__(self) -> None:
        self.settings = settings_of(self.nodes[0])

    @property
    def name(self) -> str:
        return self.nodes[0].name

    @property
    def is_conv(self) -> bool:
        return operator_of(self.nodes[0]) == "Convolution"

    @property
    def axis(self) -> int:
        """Along which its data and its result have their channels."""
        return 1 if self.is_conv or self.settings.flatten else -1

    @property
    def data(self) -> Entry:
        return self.nodes[0].inputs[0]

    @property
    def result(self) -> Entry:
        return self.nodes[-1], 0

    @property
    def groups(self) -> int:
        return self.settings.num_group if self.is_conv else 1

    @property
    def gains_from_bounded_pairs(self) -> bool:
        """The kernels for depthwise layers, and by Winograd's method, take any weights as quickly."""
        is_winograds = self.weight.shape[2:] == (3, 3) and max(self.settings.stride, default=1) == 1
        return self.weight.shape[:2] != (self.groups, 1) and not (is_winograds and min(self.weight.shape[:2]) >= 32)


class Model:
    """A float32 graph with its parameters. `is_excluded` says which of its nodes must stay as they are."""

    def __init__(self, graph: Graph, params: Mapping[str, NDArray], is_excluded: Callable[[Node], bool]) -> None:
        self.graph, self.params, self._is_excluded = graph, params, is_excluded
        self.readers: dict[Entry, list[Node]] = collections.defaultdict(list)
        for node in graph.nodes:
            for entry in node.inputs:
                self.readers[entry].append(node)
        given = {node: params[node.name]._type for node in graph.variables if node.name in params}
        self._dtypes = infer_dtypes(graph, given, numpy.float32)

    def may_change(self, node: Node) -> bool:
        is_single = self._dtypes[self.graph.first_value[node]] is numpy.float32
        return is_single and node.output_count == 1 and not self._is_excluded(node)

    def _values(self, entries: tuple[Entry, ...]) -> list[Array] | None:
        """None unless all are parameters."""
        if any(node.call or node.name not in self.params for node, _ in entries):
            return None
        return [self.params[node.name].asnumpy() for node, _ in entries]

    def _next(self, layer: Layer) -> Node | None:
        readers = self.readers[layer.result]
        is_alone = len(readers) == 1 and layer.result not in self.graph.heads
        return readers[0] if is_alone and self.may_change(readers[0]) else None

    def _start(self, node: Node) -> Layer | None:
        name = operator_of(node)
        if name not in ("Convolution", "FullyConnected") or not self.may_change(node):
            return None
        settings, values = settings_of(node), self._values(node.inputs[1:])
        if values is None or not values[0].size:
            return None
        if name == "Convolution" and (len(settings.kernel) > 2 or (settings.layout or "").endswith("C")):
            return None
        weight, ones = values[0], numpy.ones(len(values[0]))
        layer = Layer([node], weight, ones, values[1] * ones if len(values) > 1 else 0 * ones)
        layer.data_sizes = None if layer.is_conv else self._normalized_sizes(layer)
        self._take_batch_norm(layer)
        if not all(numpy.isfinite(each).all() for each in (weight, layer.factor, layer.bias)):
            raise InvalidValue(f"layer {node.name!r} has parameters that are not finite, which int8 cannot hold")
        return layer

    def _normalized_sizes(self, layer: Layer) -> Array | None:
        """After a LayerNorm. In GPT-2 a few such columns are hundreds of times the others."""
        node = layer.data[0]
        while operator_of(node).rpartition(".")[2].lower() in _KEEPING_COLUMNS:
            node = node.inputs[0][0]
        vectors = self._values(node.inputs[1:]) if operator_of(node) == "LayerNorm" else None
        sizes = numpy.hypot(*vectors) if vectors else numpy.empty(0)
        return sizes if sizes.shape == layer.weight.shape[1:] and numpy.isfinite(sizes).all() else None

    def _take_batch_norm(self, layer: Layer) -> None:
        node = self._next(layer)
        if not node or operator_of(node) != "BatchNorm" or (layer.axis, settings_of(node).axis) != (1, 1):
            return
        if values := self._values(node.inputs[1:]):
            gamma, beta, mean, variance = (each.astype(numpy.float64) for each in values)
            with numpy.errstate(all="ignore"):
                layer.factor = (1 if settings_of(node).fix_gamma else gamma) / numpy.sqrt(
                    variance + settings_of(node).eps
                )
                layer.bias = (layer.bias - mean) * layer.factor + beta
            layer.nodes.append(node)

    def _take_activation(self, layer: Layer) -> None:
        node = self._next(layer)
        if node and (high := _ceiling(node)):
            layer.low, layer.high = 0, high
            layer.nodes.append(node)

    def _take_residual(self, layer: Layer, starts: Mapping[Node, Layer], shapes: Mapping[Entry, Shape]) -> None:
        """Only of a sum that a layer will read, so that a float32 stream, as in a transformer, stays one."""
        node = self._next(layer)
        if not node or operator_of(node) not in _ADDITIONS or len(node.inputs) != 2 or not layer.is_conv:
            return
        if any(node in each.nodes for each in starts.values()) or len({shapes.get(x) for x in node.inputs}) > 1:
            return
        other = node.inputs[node.inputs[0] == layer.result]
        # A projected shortcut, which nothing else reads, spans several times the sum's range. It is added in float32.
        if len(self.readers[other]) > 1 and any(each in starts or _ceiling(each) for each in self.readers[node, 0]):
            layer.residual = other
            layer.nodes.append(node)

    def layers(self, shapes: Mapping[Entry, Shape] | None) -> list[Layer]:
        """Without the `shapes` of the values, none takes a residual sum."""
        starts = {node: layer for node in self.graph.nodes if (layer := self._start(node))}
        stems = [node for node, x in starts.items() if x.is_conv and x.weight.shape[1] * x.groups <= _MOST_COLOURS]
        for node, layer in starts.items():
            is_early = node in stems or (len(starts) >= _DEEP and _source(layer, starts) in stems)
            lacks_channels = shapes is not None and layer.axis == len(shapes[layer.data])
            layer.in_integers = not (is_early or lacks_channels) and layer.weight[0].size <= MOST_TERMS
            if shapes is not None and layer.in_integers:
                self._take_residual(layer, starts, shapes)
            self._take_activation(layer)
        return list(starts.values())


def _source(layer: Layer, starts: Mapping[Node, Layer]) -> Node:
    """The layer whose result it reads, through normalizing, activations and pooling; or whatever else is there."""
    node = layer.data[0]
    while node not in starts and (operator_of(node) in ("BatchNorm", "Pooling") or _ceiling(node)):
        node = node.inputs[0][0]
    return node


def _ceiling(node: Node) -> float | None:
    """Of an activation that clips at 0 from below."""
    name = operator_of(node)
    if name == "relu" or (name == "Activation" and settings_of(node).act_type == "relu"):
        return math.inf
    return (
        settings_of(node).a_max if name == "clip" and settings_of(node).a_min == 0 < settings_of(node).a_max else None
    )


def _passes_int8(node: Node, shapes: Mapping[Entry, Shape]) -> bool:
    name = operator_of(node)
    if name == "Pooling":
        p, rank = settings_of(node), len(shapes[node, 0]) - 2
        return p.pool_type == "max" and rank <= 2 and not p.global_pool and not (p.layout or "").endswith("C")
    if name == "Dropout":
        return settings_of(node).mode != "always"
    return name in ("Flatten", "identity") or (name == "Concat" and settings_of(node).dim == 1)


def int8_values(model: Model, layers: list[Layer], shapes: Mapping[Entry, Shape]) -> dict[Entry, int]:
    """Those that a layer makes and only layers read, perhaps through pooling or joins; with their channels' axis."""
    results, axes, is_signed = {layer.result: layer for layer in layers}, dict[Entry, int](), dict[Entry, bool]()
    for node in model.graph.nodes:
        entry = node, 0
        if layer := results.get(entry):
            axes[entry], is_signed[entry] = layer.axis % len(shapes[entry]), layer.low < 0
        elif node.inputs and all(axes.get(x) == 1 for x in node.inputs) and model.may_change(node):
            signed = any(is_signed[each] for each in node.inputs)
            # The parts of a join must share their zero.
            if _passes_int8(node, shapes) and not (signed and len(node.inputs) > 1):
                axes[entry], is_signed[entry] = 1, signed
    taken = collections.Counter(
        entry
        for layer in layers
        for entry in (layer.data, layer.residual)
        if entry in axes and axes[entry] == layer.axis % len(shapes[entry])
    )

    def holds(entry: Entry) -> bool:
        passed = sum((each, 0) in axes and (each, 0) not in results for each in model.readers[entry])
        is_made = entry in results or all(each in axes for each in entry[0].inputs)
        return is_made and entry not in model.graph.heads and taken[entry] + passed == len(model.readers[entry])

    while failing := [entry for entry in axes if not holds(entry)]:
        for entry in failing:
            del axes[entry]
    return axes
