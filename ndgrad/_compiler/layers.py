"""In inference, makes one launch with its channels last of each convolution and what follows it.

Each stands between two transposing copies. `channels_last` then moves those toward each other, until they cancel.
"""

import math
from typing import Any

import numpy

from ndgrad._compiler import strides
from ndgrad._compiler.channels_last import as_image, copied_to_first, copied_to_last, copy_of, last_view, permuted
from ndgrad._compiler.ir import Graph, Launch, Values, View
from ndgrad._compiler.widening import as_stored
from ndgrad._primitives import elementwise
from ndgrad._primitives.conv import Geometry, conv, conv_input_grad
from ndgrad._primitives.int8 import int8_layer
from ndgrad._primitives.nhwc import MOST_PARTS, Layer, conv_nhwc, may_suit_winograd
from ndgrad._primitives.norm import batch_norm
from ndgrad._primitives.pool import Axes, max_pool

LEAST_CHANNELS = 8  # in a vector with AVX2; fewer are gathered from where they lie, and leave a group's lanes idle
LEAST_POSITIONS = 1024  # that repay packing a weight which is computed in each call
LEAST_LONE_WEIGHT = 1 << 15  # elements
LEAST_POOLED = 1024  # positions in a plane; the sums of a smaller one wait for their pooling in the cache anyway


def unfold_transposed(graph: Graph) -> Graph:
    """A transposed convolution whose windows just tile its result is a pointwise one, with a filter for each tap."""
    if not any(launch.primitive is conv for launch in graph.launches):
        return graph
    launches = []
    for launch in graph.launches:
        launches += _as_pointwise(launch, graph.values) if _tiles_its_result(launch) else [launch]
    return graph.with_launches(launches)


def _tiles_its_result(launch: Launch) -> bool:
    if launch.primitive is not conv_input_grad:
        return False
    y, weight, geometry, shape = launch.args
    if y.dtype is not numpy.float32 or len(shape) != 4 or not weight.size or y.size // y.shape[1] < LEAST_POSITIONS:
        return False
    taps = weight.shape[2:]
    return geometry == (taps, (0, 0), (1, 1), 1) and shape[2:] == (y.shape[2] * taps[0], y.shape[3] * taps[1])


def _as_pointwise(launch: Launch, values: Values) -> list[Launch]:
    y, weight, *_ = launch.args
    (images, channels, *space), (_, filters, *taps) = y.shape, weight.shape
    by_tap = values.new(y.dtype, (weight.size // channels, channels, 1, 1))
    sums = values.new(y.dtype, (images, by_tap.shape[0], *space))
    spread = permuted(sums._replace(shape=(images, *taps, filters, *space)), (0, 3, 4, 1, 5, 2))
    return [
        copy_of(permuted(weight, (2, 3, 1, 0)), by_tap.value),
        Launch(conv, (sums,), (y, by_tap, Geometry((1, 1), (0, 0), (1, 1), 1))),
        copy_of(spread, launch.outs[0].value),
    ]


def fuse_layers(graph: Graph) -> Graph:
    convolutions = [launch for launch in graph.launches if launch.primitive is conv and _suits(launch, graph)]
    has_int8 = any(launch.primitive is int8_layer for launch in graph.launches)  # whose channels are last anyway
    if not (has_int8 or _repay_the_copies(convolutions)):
        return graph
    taken: dict[Launch, _Match] = {}
    for launch in convolutions:
        match = _Match(launch, graph, taken)
        taken.update(dict.fromkeys(match.launches, match))
    launches = []
    for launch in graph.launches:
        if launch not in taken:
            launches.append(launch)
        elif launch is taken[launch].launches[-1]:  # by then the residual has been computed
            launches += taken[launch].fused()
    return graph.with_launches(launches)


def _repay_the_copies(convolutions: list[Launch]) -> bool:
    """Depthwise layers alone do not, nor does a single layer, unless packing its weight is the larger cost."""
    if len(convolutions) == 1:
        [x, weight, _], [out] = convolutions[0].args, convolutions[0].outs
        return weight.size >= max(x.size + out.size, LEAST_LONE_WEIGHT)
    return not all(map(_is_depthwise, convolutions))


def _is_depthwise(launch: Launch) -> bool:
    _, weight, geometry = launch.args
    return weight.shape[1] == 1 and weight.shape[0] == geometry.groups > 1


def _suits(launch: Launch, graph: Graph) -> bool:
    (x, weight, geometry), [out] = launch.args, launch.outs
    if x.dtype is not numpy.float32 or len(x.shape) > 4 or not (x.size and weight.size):
        return False
    if as_stored(weight, graph).value in graph.producers and out.size // out.shape[1] < LEAST_POSITIONS:
        return False
    lanes = geometry.groups if _is_depthwise(launch) else weight.shape[0] // geometry.groups
    return geometry.groups == 1 or lanes >= LEAST_CHANNELS


class _Match:
    """A convolution, and the launches after it that its kernel can do. Only the last one's result is read elsewhere."""

    def __init__(self, launch: Launch, graph: Graph, taken: dict[Launch, "_Match"]) -> None:
        self._graph, self._taken, self.launches = graph, taken, [launch]
        self._x, self._weight = as_image(launch.args[0]), as_image(as_stored(launch.args[1], graph))
        self._shape = self._stored_shape = as_image(launch.outs[0]).shape
        self._layer = Layer(launch.args[2].in_two_axes())
        self._operands: dict[str, View] = {}
        for take in self._take_bias, self._take_batch_norm, self._take_residual, self._take_activation, self._take_pool:
            if (reader := self._only_reader()) and take(reader):
                self.launches.append(reader)

    @property
    def _value(self) -> int:
        return self.launches[-1].outs[0].value

    def _only_reader(self) -> Launch | None:
        reader = self._graph.only_reader(self._value)
        return None if reader in self._taken else reader

    def _addend(self, reader: Launch) -> View | None:
        return reader.args[reader.args[0].value == self._value] if reader.primitive is elementwise.add else None

    def _by_channel(self, operand: View) -> View | None:
        """The vector that an elementwise launch's operand repeats over the images and the pixels."""
        channels = self._shape[1]
        vector = View(operand.value, operand.dtype, (channels,), None, operand.offset)
        return vector if strides.merged(vector._replace(shape=(channels, 1, 1)), self._shape) == operand else None

    def _number(self, operand: View) -> float:
        """NaN unless it is one constant."""
        constant = self._graph.values.constants.get(operand.value)
        return float(constant.asnumpy().item()) if constant is not None and constant.size == 1 else math.nan

    def _take_bias(self, reader: Launch) -> bool:
        addend = self._addend(reader)
        if bias := addend and self._by_channel(addend):
            self._operands["bias"] = bias
        return bool(bias)

    def _take_batch_norm(self, reader: Launch) -> bool:
        if reader.primitive is not batch_norm:
            return False
        # With statistics that are not its own, it has nothing left over from their rounding.
        x, gamma, beta, mean, _, variance, eps, own = reader.args
        if own or x.value != self._value or x.shape[:2] != self._shape[:2]:
            return False
        self._operands.update(gamma=gamma, beta=beta, mean=mean, variance=variance)
        self._layer = self._layer._replace(eps=eps)
        return True

    def _take_residual(self, reader: Launch) -> bool:
        addend = self._addend(reader)
        if addend is None or addend.strides is not None:
            return False
        self._operands["residual"] = addend._replace(shape=self._shape)
        return True

    def _take_activation(self, reader: Launch) -> bool:
        x, *others = reader.args
        if not reader.elementwise or x.value != self._value:
            return False
        if reader.primitive is elementwise.leaky:
            [slope] = others
            slope = slope._replace(shape=(1,), strides=None) if slope.strides == (0,) else self._by_channel(slope)
            if slope:
                self._operands["slope"] = slope
            return bool(slope)
        if reader.primitive not in (elementwise.relu, elementwise.clip):
            return False
        low, high = map(self._number, others) if others else (0, math.inf)
        if low <= high:
            self._layer = self._layer._replace(low=low, high=high)
        return low <= high

    def _take_pool(self, reader: Launch) -> bool:
        if reader.primitive is not max_pool or "residual" in self._operands or self._layer.geometry.groups > 1:
            return False
        x, axes = reader.args
        if x.shape != self._shape or len(axes) != 2 or math.prod(x.shape[2:]) < LEAST_POOLED:
            return False
        if any(axis.has_empty_window for axis in axes) or (may_suit_winograd(self._weight.shape) and not _halves(axes)):
            return False
        self._layer, self._stored_shape = self._layer._replace(pool=axes), reader.outs[0].shape
        return True

    def fused(self) -> list[Launch]:
        values, launches, operands = self._graph.values, list[Launch](), dict[str, Any](self._operands)

        def copied(view: View) -> View:
            launches.append(copied_to_last(view, values))
            return launches[-1].outs[0]._replace(shape=last_view(view).shape)

        x = last_view(self._x) if self._x.shape[1] < LEAST_CHANNELS else copied(self._x)
        if "residual" in operands:
            operands["residual"] = copied(operands["residual"])
        result = View(self._value, x.dtype, self._stored_shape)
        out = values.new(x.dtype, last_view(result).shape)
        args = x, *[None] * (MOST_PARTS - 1), self._weight, *map(operands.get, conv_nhwc.inputs[MOST_PARTS + 1 :])
        return [*launches, Launch(conv_nhwc, (out,), (*args, self._layer)), copied_to_first(out, result.value)]


def _halves(axes: Axes) -> bool:
    """Whether Winograd's tiles hold its windows whole."""
    return all((axis.kernel, axis.stride, axis.pad, axis.windows) == (2, 2, 0, axis.length // 2) for axis in axes)
