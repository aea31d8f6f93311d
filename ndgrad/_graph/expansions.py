"""Nodes that MXNet's fusing and quantizing leave in files, which load as several plain ones.

Each becomes its float32 operators, after a `dequantize` of each input that has a range, and before a `quantize_v2` if
it gives one. The compiler then fuses them in its own way.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from ndgrad._graph import lookup
from ndgrad._graph.ir import Entries, Entry, Graph, Node, connect, sort_attributes
from ndgrad._ops.arguments import converter

_FUSED = "_sg_mkldnn_conv", "_sg_mkldnn_fully_connected", "_sg_mkldnn_selfatt_qk", "_sg_mkldnn_selfatt_valatt"
# The operator in float32, and how many of its inputs, from the first on, have a range.
_QUANTIZED = {
    "_contrib_quantized_batch_norm": ("BatchNorm", 1),
    "_contrib_quantized_elemwise_add": ("elemwise_add", 2),
    "_contrib_quantized_elemwise_mul": ("elemwise_mul", 2),
    "_contrib_quantized_rnn": ("RNN", 1),
}
_ASYMMETRIC = "_contrib_quantize_asym"  # only a quantized RNN reads it, so a range can stand for its scale and shift
EXPANDED = frozenset([*_FUSED, *_QUANTIZED, _ASYMMETRIC])
_CALIBRATION = "min_calib_range", "max_calib_range"


def _made(op: str, name: str, attrs: Mapping[str, Any], inputs: Sequence[Entry]) -> Node:
    schema = lookup.find(op)
    params, notes = sort_attributes(schema, attrs)
    call = schema.call(params)
    if len(inputs) != len(call.inputs):
        raise ValueError(f"{op} needs the inputs {', '.join(call.inputs)}, but has {len(inputs)}")
    return connect(name, call, notes, inputs)


def _is_set(attrs: dict[str, str], key: str) -> bool:
    return converter(key, bool, False)(attrs.pop(key, False))


def _dequantized(name: str, inputs: Entries, count: int, places: Sequence[int]) -> list[Entry]:
    """The first `count` inputs. The others are the ends of the ranges of those at `places`."""
    arrays, ends = list(inputs[:count]), inputs[count:]
    if len(ends) != 2 * len(places) or not all(0 <= at < len(arrays) for at in places):
        raise ValueError(f"its {len(inputs)} inputs are not its arrays and then the ends of their ranges")
    for at, low, high in zip(places, ends[::2], ends[1::2], strict=True):
        arrays[at] = _made("_contrib_dequantize", f"{name}_dequantize{at}", {}, [arrays[at], low, high]), 0
    return arrays


def _for_inference(node: Node) -> Node:
    """MXNet's fused and quantized nodes use the moving statistics in training too."""
    if node.call and node.call.schema.name == "BatchNorm":
        node.call = node.call.schema.call(node.call.attrs | dict(use_global_stats=True))
    return node


def _inlined(op: str, name: str, subgraphs: Sequence[Graph], inputs: Entries) -> Node:
    if len(subgraphs) != 1 or len(subgraphs[0].heads) != 1 or not subgraphs[0].heads[0][0].call:
        raise ValueError(f"{op} needs one subgraph, with one operator's result")
    [graph], count = subgraphs, len(subgraphs[0].variables)
    if len(inputs) < count:
        raise ValueError(f"its subgraph has {count} variables, but it has {len(inputs)} inputs")
    places = list(range((len(inputs) - count) // 2))
    if op == "_sg_mkldnn_conv" and len(places) == 2:  # its weights are floats, and what it adds comes last
        places[1] = count - 1
    arrays = _dequantized(name, inputs, count, places)
    [(last, at)] = graph.rebuilt(dict(zip(graph.variables, arrays, strict=True)), adapt=_for_inference)
    if at:
        raise ValueError(f"{op} must give the first result of its last operator")
    return last


def expanded(op: str, name: str, attrs: dict[str, str], inputs: Entries, subgraphs: Sequence[Graph]) -> Node:
    """The last of its nodes, which has its name and its outputs."""
    calibration = {key: attrs.pop(key) for key in _CALIBRATION if key in attrs}
    if op == _ASYMMETRIC:
        return _made("_contrib_quantize_v2", name, calibration | dict(out_type="uint8"), inputs)
    has_range = _is_set(attrs, "quantized") or op in _QUANTIZED
    gives_floats = _is_set(attrs, "enable_float_output") or not has_range or op == "_contrib_quantized_rnn"
    if op in _FUSED:
        last = _inlined(op, name, subgraphs, inputs)
    else:
        plain, ranged = _QUANTIZED[op]
        arrays = _dequantized(name, inputs, len(inputs) - 2 * ranged, range(ranged))
        last = _for_inference(_made(plain, f"{name}_float32", attrs, arrays))
    if gives_floats:
        last.name = name
        return last
    is_requantized = not calibration and op != "_contrib_quantized_batch_norm"  # by a node of its own
    settings = calibration | dict(out_type="int32" if is_requantized else "auto")
    return _made("_contrib_quantize_v2", name, settings, [(last, 0)])
