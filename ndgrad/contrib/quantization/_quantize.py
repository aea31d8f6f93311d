"""The steps from a float32 graph to a quantized one."""

import itertools
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy

from ndgrad import autograd
from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidType, InvalidValue
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.composite import as_dense
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.host import host_view
from ndgrad._graph import lookup
from ndgrad._graph.casts import without_casts
from ndgrad._graph.infer_shapes import infer_shapes, is_complete
from ndgrad._graph.interpret import Interpreter
from ndgrad._graph.ir import Entry, Graph, Node
from ndgrad.context import Context
from ndgrad.contrib.quantization._calibration import Moments, arrays_for, collect
from ndgrad.contrib.quantization._layers import Layer, Model, int8_values, operator_of
from ndgrad.contrib.quantization._report import Report, measured
from ndgrad.contrib.quantization._rewrite import Calibration, Rewriter, Weights
from ndgrad.symbol import Symbol

Named = dict[str, NDArray]
_REPORTED_EXAMPLES = 64
_CHOICES = dict(
    calib_mode=("none", "naive", "entropy"),
    quantized_dtype=("auto", "int8", "uint8"),
    quantize_mode=("full", "smart", "weights"),
    quantize_granularity=("tensor-wise", "channel-wise"),
)


class Quantized(NamedTuple):
    symbol: Symbol
    params: Named
    report: Report | None


def check_choices(**given: Any) -> None:
    for name, value in given.items():
        if value not in _CHOICES[name]:
            raise InvalidValue(f"{name} must be one of {', '.join(_CHOICES[name])}, got {value!r}")


def _texts(name: str, given: Any) -> Collection[str]:
    if given is not None and not (isinstance(given, list | tuple | set) and all(isinstance(x, str) for x in given)):
        raise InvalidType(f"{name} must be a list of names, got {given!r}")
    return given or ()


def exclusion(graph: Graph, names: Any, operators: Any, parts: Any = None) -> Callable[[Node], bool]:
    """By a node's name, which is a Gluon layer's with '_fwd'; by its operator; or by a part of its name."""
    names, parts = set(_texts("the excluded layers", names)), _texts("exclude_layers_match", parts)
    try:
        kinds = {lookup.find(each).definition.name for each in _texts("the excluded operators", operators)}
    except ValueError as error:
        raise InvalidValue(f"the excluded operators: {error}") from None
    if unknown := names - {each for node in graph.nodes for each in (node.name, node.name.removesuffix("_fwd"))}:
        warnings.warn(f"no layer is named {min(unknown)!r}, so that name excludes nothing", stacklevel=3)

    def is_excluded(node: Node) -> bool:
        is_named = not names.isdisjoint((node.name, node.name.removesuffix("_fwd")))
        return is_named or operator_of(node) in kinds or any(each in node.name for each in parts)

    return is_excluded


def _with_labels(graph: Graph, params: Named, batch: Named, labels: Collection[str], context: Context) -> Named:
    """A loss layer predicts the same whatever its labels are."""
    given = params | batch
    missing = [node for node in graph.variables if node.name not in given]
    if not missing:
        return batch
    shapes = infer_shapes(graph, {node: given[node.name].shape for node in graph.variables if node.name in given})
    for node in missing:
        shape: Any = shapes[graph.first_value[node]]
        if not (node.name in labels or node.name.endswith("label")) or not is_complete(shape):
            raise InvalidValue(f"{node.name!r} is neither a parameter nor in the calibration data")
        batch = batch | {node.name: nd.zeros(shape, context)}
    return batch


def _shapes(graph: Graph, arrays: list[NDArray], context: Context) -> dict[Entry, Shape]:
    shapes = {(node, 0): array.shape for node, array in zip(graph.variables, arrays, strict=True)}

    def watch(node: Node, inputs: list[NDArray], outputs: list[NDArray]) -> None:
        shapes.update(zip(node.outputs(), [each.shape for each in outputs], strict=True))

    Interpreter(graph).run(arrays, context, watch=watch)
    return shapes


def _check_found(layers: list[Layer], model: Model) -> None:
    if not layers and any(each._type in FLOATS and each._type is not numpy.float32 for each in model.params.values()):
        raise InvalidValue("only float32 layers are quantized, and this model has none; cast it to float32")


def quantize(
    symbol: Symbol, params: Mapping[str, NDArray], is_excluded: Callable[[Node], bool], batches: Iterator[Named] | None,
    calib_mode: str, weights_alone: bool, labels: Collection[str], context: Context,
) -> Quantized:  # fmt: skip
    calibrates = calib_mode != "none" and not weights_alone
    if calibrates and batches is None:
        raise InvalidValue(f"calib_mode={calib_mode!r} needs calib_data; with 'none', the data is scaled at run time")
    graph = Graph(without_casts(symbol._graph))
    held = {name: as_nd(each).as_in_context(context) for name, each in params.items()}
    with autograd.pause():
        model, calibration, first = Model(graph, held, is_excluded), None, list[Named]()
        filled = (_with_labels(graph, held, each, labels, context) for each in batches or ())
        for batch in filled:
            first.append(batch)
            if sum(len(next(iter(each.values()))) for each in first) >= _REPORTED_EXAMPLES:
                break
        if calibrates and not any(host_view(as_dense(x)).any() for batch in first for x in batch.values()):
            raise InvalidValue("calib_data starts with only zeros, which say nothing of the ranges of real data")
        shapes = _shapes(graph, arrays_for(graph, held, first[0]), context) if calibrates else None
        layers = model.layers(shapes)
        _check_found(layers, model)
        moments = {each: Moments(each) for each in layers if first and each.groups == 1}
        takers: list[tuple[Entry, Any]] = [(layer.data, each.add) for layer, each in moments.items()]
        if shapes is not None:
            exact = [each for each in layers if each.in_integers]
            calibration = Calibration(shapes, int8_values(model, exact, shapes), exact, calib_mode == "entropy")
            takers += [(entry, each.add) for (entry, _), each in calibration.statistics.items()]
        collect(graph, held, itertools.chain(first, filled), takers, context)
        weights = Weights(moments)

        def new_rewriter() -> Rewriter:
            return Rewriter(model, weights, calibration, weights_alone)

        rewriter = new_rewriter()
        result = type(symbol)(rewriter.heads(layers))
        every_param = {**params, **rewriter.builder.params}
        kept = {name: as_nd(every_param[name]) for name in result.list_inputs() if name in every_param}
        report = measured(model, layers, new_rewriter, result._graph, kept, first, context) if first else None
    return Quantized(result, kept, report)
