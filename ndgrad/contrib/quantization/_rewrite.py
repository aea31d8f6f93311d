"""Makes the quantized nodes and their parameters."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidValue
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import row_of
from ndgrad._graph.call import schema_of
from ndgrad._graph.ir import Entries, Entry, Node
from ndgrad._ops.registry import OPERATORS
from ndgrad.context import cpu
from ndgrad.contrib.quantization._calibration import Form, Moments, Place, Statistics, column_units
from ndgrad.contrib.quantization._layers import Layer, Model, operator_of, settings_of
from ndgrad.contrib.quantization._rounding import rounded

Array = numpy.ndarray
Int8 = tuple[Entry, Form]
_GEOMETRY = "kernel", "stride", "dilate", "pad", "num_filter", "num_group"


def _by_weight(layer: Layer, by_channel: Array) -> Array:
    """From something for each channel of the data, to the same for each weight; it broadcasts to those."""
    if not layer.is_conv:  # a flattened channel is several columns
        return numpy.repeat(by_channel, layer.weight.shape[1] // len(by_channel))
    groups = layer.settings.num_group
    by_filter = numpy.repeat(by_channel.reshape(groups, -1), len(layer.weight) // groups, 0)
    return by_filter.reshape(by_filter.shape + (1,) * (layer.weight.ndim - 2))


class Weights:
    """Rounds each layer's weights once, by the `moments` of its data if those are known."""

    def __init__(self, moments: Mapping[Layer, Moments]) -> None:
        self._moments, self._known = moments, dict[Layer, tuple[Array, Array]]()

    def of(self, layer: Layer, units: Array | None = None, in_integers: bool = True) -> tuple[Array, Array]:
        """As int8, with a scale for each filter. If the data's channels have `units`, the weights take those on."""
        if layer not in self._known:
            factors = numpy.ones(1) if units is None else _by_weight(layer, units)
            exact = layer.weight if units is None else layer.weight * factors
            by_column = numpy.broadcast_to(factors, layer.weight.shape)[0].reshape(-1)
            moments = self._moments[layer].blocks(by_column) if layer in self._moments else None
            self._known[layer] = rounded(exact, moments, in_integers and layer.gains_from_bounded_pairs)
        return self._known[layer]


class Builder:
    """New nodes, whose parameters gather in `params`. No new name is among the `taken` ones."""

    def __init__(self, taken: set[str], weights: Weights) -> None:
        self._rounded = weights.of
        self.params: dict[str, NDArray] = {}
        self._taken, self._weights = set(taken), dict[Any, Entry]()

    def _variable(self, name: str, values: Array, dtype: Any = numpy.float32) -> Entry:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        with numpy.errstate(over="ignore"):
            values = values.astype(dtype)
        if not numpy.isfinite(values).all():
            raise InvalidValue(f"{name} does not fit float32; exclude that layer")
        self.params[name] = nd.array(values, cpu(), dtype)
        return Node(name, dict(__shape__=str(values.shape), __dtype__=str(row_of(dtype).mxnet_code))), 0

    def _weight(self, layer: Layer, values: Array) -> Entry:
        """Layers that shared a weight still do, if it comes out the same."""
        key = values.shape, hashlib.sha256(values.tobytes()).digest()
        if key not in self._weights:
            self._weights[key] = self._variable(f"{layer.nodes[0].inputs[1][0].name}_quantize", values, numpy.int8)
        return self._weights[key]

    @staticmethod
    def node(operator: str, name: str, inputs: list[Entry], **settings: Any) -> Entry:
        return Node(name, {}, schema_of(OPERATORS[f"_ndgrad_v1_{operator}"]).call(settings), tuple(inputs)), 0

    def quantize(self, entry: Entry, axis: int, form: Form) -> Int8:
        name = f"{entry[0].output_name(entry[1])}_quantize"
        inputs = [entry, self._variable(f"{name}_scale", 1 / form.scale)]
        return self.node("quantize", name, inputs, zero=form.zero, axis=axis), form

    def _layer(
        self, layer: Layer, data: Entry, weight: Array, scale: Array, bias: Array, *more: Entry, **settings: Any
    ) -> Entry:
        vectors = self._variable(f"{layer.name}_scale", scale), self._variable(f"{layer.name}_shift", bias)
        names = _GEOMETRY if layer.is_conv else ("num_hidden", "flatten")
        settings |= {name: getattr(layer.settings, name) for name in names}
        operator = settings.pop("operator", "int8_conv" if layer.is_conv else "int8_dense")
        return self.node(
            operator, f"quantized_{layer.name}", [data, self._weight(layer, weight), *vectors, *more], **settings
        )

    def _data_scale(self, layer: Layer, units: Array | None) -> list[Entry]:
        return [] if units is None else [self._variable(f"{layer.name}_data_scale", 1 / units)]

    def _uncalibrated(self, layer: Layer, data: Entry, in_integers: bool, **settings: Any) -> Entry:
        units = None if layer.data_sizes is None else column_units(layer.data_sizes, layer.weight)
        (weight, scale), more = self._rounded(layer, units, in_integers), self._data_scale(layer, units)
        settings |= dict(with_data_scale=True) if more else {}
        return self._layer(layer, data, weight, scale * layer.factor, layer.bias, *more, **settings)

    def dynamic(self, layer: Layer, data: Entry) -> Entry:
        """Its data is float32, and is quantized as it comes."""
        return self._uncalibrated(layer, data, True, low=layer.low, high=layer.high)

    def weight_alone(self, layer: Layer, data: Entry) -> Entry:
        if layer.is_conv:
            weight, scale = self._rounded(layer, in_integers=False)
            inputs = [self._weight(layer, weight), self._variable(f"{layer.name}_scale", scale * layer.factor)]
            inputs = [data, self.node("dequantize", f"{layer.name}_dequantize", inputs)]
            call = layer.nodes[0].call
            assert call
            inputs.append(self._variable(f"{layer.name}_shift", layer.bias))
            result = (
                Node(f"quantized_{layer.name}", {}, call.schema.call(call.attrs | dict(no_bias=False)), tuple(inputs)),
                0,
            )
        else:
            result = self._uncalibrated(layer, data, False, operator="int8_weight_dense")
        return result if layer.low < 0 else (layer.nodes[-1].copy((result,)), 0)

    def calibrated(
        self, layer: Layer, data: Entry, units: Array, zero: int | None, mean: Array, residual: Int8 | None,
        form: Form | None,
    ) -> Entry:  # fmt: skip
        """The data's channels come in `units`, and have that `mean`. With no `zero` it is float32, and is scaled at
        run time. The result has that `form`, or is float32."""
        weight, scale = self._rounded(layer, units)
        # On average, the bias makes up for the rounding of the weights.
        errors = layer.weight - weight * scale.reshape((-1,) + (1,) * (weight.ndim - 1)) / _by_weight(layer, units)
        missed = (errors * _by_weight(layer, mean)).reshape(len(weight), -1).sum(1)
        scale, bias = scale * layer.factor, layer.bias + missed * layer.factor
        settings: dict[str, Any] = dict(zero=zero or 0, low=layer.low, high=layer.high)
        step, more = 1 if form is None else form.scale, []
        if residual:
            bias = bias - residual[1].zero * residual[1].scale
            more = [residual[0], self._variable(f"{layer.name}_residual_scale", residual[1].scale / step)]
            settings.update(with_residual=True)
        if zero is None:
            more += self._data_scale(layer, units)
            settings.update(with_data_scale=True)
        if form:  # whose range ends within the activation's
            settings.update(out_type="int8", low=-math.inf, high=math.inf)
        bias = bias / step + (form.zero if form else 0)
        return self._layer(layer, data, weight, scale / step, bias, *more, **settings)


class Calibration:
    """What was seen of a model's values, and so which of them are int8, and in which form."""

    def __init__(
        self, shapes: Mapping[Entry, Shape], int8: Mapping[Entry, int], layers: list[Layer], samples: bool
    ) -> None:
        self.shapes, self.int8 = shapes, int8
        self._makers = {layer.result: layer for layer in layers}
        read = [self.place(layer, each) for layer in layers for each in (layer.data, layer.residual) if each]
        places = [*read, *[each for each in int8.items() if each[0] in self._makers]]
        self.statistics = {place: Statistics(place, samples) for place in places}
        self._forms: dict[Place, Form] = {}

    def place(self, layer: Layer, entry: Entry) -> Place:
        return entry, layer.axis % len(self.shapes[entry])

    def form(self, place: Place) -> Form:
        if place not in self._forms:
            self._forms[place] = self._new_form(place)
        return self._forms[place]

    def _new_form(self, place: Place) -> Form:
        entry = place[0]
        if entry not in self.int8:
            return self.statistics[place].form()
        if entry in self._makers:
            return self.statistics[place].form(self._makers[entry].high)
        parts = [self.form((each, 1)) for each in entry[0].inputs]
        scale = numpy.concatenate([each.scale for each in parts])
        return Form(numpy.repeat(scale, self.shapes[entry][1] // len(scale)), parts[0].zero)


class Rewriter:
    """With a `calibration`, layers read int8 in a fixed form. Else they quantize their data, unless `weights_alone`."""

    def __init__(self, model: Model, weights: Weights, calibration: Calibration | None, weights_alone: bool) -> None:
        self._model, self._calibration, self._weights_alone = model, calibration, weights_alone
        self.builder = Builder({node.name for node in model.graph.variables}, weights)
        self._quantized: dict[Place, Int8] = {}

    def layer(self, layer: Layer, new: Mapping[Entry, Entry], int8: Mapping[Entry, int]) -> Entry:
        """`new` stands for each of its inputs. Those that are `int8` are so already, and its result is if that is."""
        calibration = self._calibration
        if self._weights_alone or not layer.in_integers:
            return self.builder.weight_alone(layer, new[layer.data])
        if calibration is None:
            return self.builder.dynamic(layer, new[layer.data])

        def as_int8(entry: Entry) -> Int8:
            form, key = calibration.form(calibration.place(layer, entry)), (new[entry], layer.axis)
            if entry in int8:
                return new[entry], form
            if key not in self._quantized:
                self._quantized[key] = self.builder.quantize(new[entry], layer.axis, form)
            return self._quantized[key]

        seen = calibration.statistics[calibration.place(layer, layer.data)]
        form = calibration.form(calibration.place(layer, layer.result)) if layer.result in int8 else None
        if not layer.is_conv and layer.data not in calibration.int8:  # it costs no more, and clips nothing
            return self.builder.calibrated(
                layer, new[layer.data], seen.units(layer.weight), None, seen.mean, None, form
            )
        (data, given), residual = as_int8(layer.data), layer.residual and as_int8(layer.residual)
        return self.builder.calibrated(layer, data, given.scale, given.zero, seen.mean, residual, form)

    def heads(self, layers: list[Layer]) -> Entries:
        int8 = self._calibration.int8 if self._calibration else {}
        lasts, inner = {each.nodes[-1]: each for each in layers}, {node for each in layers for node in each.nodes[:-1]}
        new: dict[Entry, Entry] = {}
        for node in self._model.graph.nodes:
            if node in lasts:
                new[node, 0] = self.layer(lasts[node], new, int8)
            elif (node, 0) in int8:
                new[node, 0] = _on_int8(node, [new[each] for each in node.inputs])
            elif node not in inner:
                copy = node.copy(tuple([new[each] for each in node.inputs]))
                new.update(zip(node.outputs(), copy.outputs(), strict=True))
        return tuple([new[each] for each in self._model.graph.heads])


def _on_int8(node: Node, inputs: list[Entry]) -> Entry:
    if operator_of(node) == "Pooling":
        names = "kernel", "stride", "pad", "pooling_convention"
        settings = {name: getattr(settings_of(node), name) for name in names}
        return Builder.node("int8_max_pool", f"quantized_{node.name}", inputs, **settings)
    return inputs[0] if operator_of(node) in ("Dropout", "identity") else (node.copy(tuple(inputs)), 0)
