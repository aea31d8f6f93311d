"""Models in int8, for inference; see docs/precision.md."""

import itertools as _itertools
from collections.abc import Mapping as _Mapping
from collections.abc import Sequence as _Sequence
from typing import Any as _Any

from ndgrad import ndarray as _nd
from ndgrad._base.errors import InvalidType as _InvalidType
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._core.array import NDArray as _NDArray
from ndgrad._core.array import as_nd as _as_nd
from ndgrad._ops.shared.conversion import in_current_class as _in_current_class
from ndgrad.context import Context as _Context
from ndgrad.context import cpu as _cpu
from ndgrad.contrib import _blocks
from ndgrad.contrib.quantization import _data, _quantize
from ndgrad.contrib.quantization._report import Report
from ndgrad.gluon import SymbolBlock as _SymbolBlock
from ndgrad.symbol import Symbol as _Symbol

__all__ = ["Report", "quantize_model", "quantize_model_mkldnn", "quantize_net", "quantize_net_v2"]
_Params = dict[str, _NDArray]


def _show(report: Report | None, logger: _Any) -> None:
    if report:
        (logger.info if logger else print)(str(report))


def _context(ctx: _Any) -> _Context:
    if not isinstance(ctx, _Context | None):
        raise _InvalidType(f"ctx must be one context, got {type(ctx).__name__}")
    return ctx or _cpu()


def quantize_model(
    sym: _Symbol, arg_params: _Params, aux_params: _Params, data_names: _Sequence[str] = ("data",),
    label_names: _Sequence[str] | None = ("softmax_label",), ctx: _Context | None = None,
    excluded_sym_names: _Any = None, excluded_op_names: _Any = None, calib_mode: str | None = "entropy",
    calib_data: _Any = None, num_calib_examples: int | None = None, quantized_dtype: str = "int8",
    quantize_mode: str = "smart", quantize_granularity: str = "tensor-wise", logger: _Any = None,
) -> tuple[_Symbol, _Params, _Params]:  # fmt: skip
    """A graph and its parameters with each convolution and dense layer in int8. The settings are `quantize_net`'s.

    Each batch of `calib_data` starts with an array for each of `data_names`.
    """
    calib_mode, context = calib_mode or "none", _context(ctx)
    _quantize.check_choices(
        calib_mode=calib_mode, quantized_dtype=quantized_dtype, quantize_mode=quantize_mode,
        quantize_granularity=quantize_granularity,
    )  # fmt: skip
    if not (isinstance(sym, _Symbol) and isinstance(arg_params, _Mapping) and isinstance(aux_params, _Mapping)):
        raise _InvalidType("quantize_model needs a Symbol, and two dicts of arrays")
    names, own = [data_names] if isinstance(data_names, str) else list(data_names), _data.names_in(calib_data)
    names = own if own and set(names) <= set(own) else names
    batches = None
    if calib_data is not None:
        listed = _data.batches(calib_data, num_calib_examples, len(names), context)
        batches = (dict(zip(names, map(_as_nd, arrays), strict=False)) for arrays in listed)
    is_excluded, params = (
        _quantize.exclusion(sym._graph, excluded_sym_names, excluded_op_names),
        {**arg_params, **aux_params},
    )
    done = _quantize.quantize(
        sym, params, is_excluded, batches, calib_mode, quantize_mode == "weights", label_names or (), context
    )
    _show(done.report, logger)
    states = {name: done.params.pop(name) for name in done.symbol.list_auxiliary_states() if name in done.params}
    return done.symbol, done.params, states


quantize_model_mkldnn = quantize_model


def _exported(network: _Any, arrays: _Sequence[_NDArray]) -> _blocks.Exported:
    """A DataLoader's batch may end with labels, which the network does not take."""
    if traces := list(getattr(network, "_traces_by_form", {}).values()):
        return _blocks.exported(network, arrays[: sum(each is not None for each in traces[-1].inputs)])
    for count in range(len(arrays), 1, -1):
        try:
            return _blocks.exported(network, arrays[:count])
        except TypeError:
            continue
    return _blocks.exported(network, arrays[:1])


def _zeros_like(described: _Any, context: _Context) -> _NDArray:
    """From a DataDesc, or a name and a shape."""
    return _in_current_class(_nd.zeros(described[1], context, getattr(described, "dtype", None)))


def quantize_net_v2(
    network: _Any, quantized_dtype: str = "auto", quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise", exclude_layers: _Any = None, exclude_layers_match: _Any = None,
    exclude_operators: _Any = None, calib_data: _Any = None, data_shapes: _Any = None, calib_mode: str | None = "none",
    num_calib_examples: int | None = None, ctx: _Context | None = None, LayerOutputCollector: None = None,
    logger: _Any = None,
) -> _SymbolBlock:  # fmt: skip
    """`quantize_net`, with two more of MXNet's arguments. Weights are scaled by channel under either
    `quantize_granularity`, and a `LayerOutputCollector` is refused."""
    calib_mode, context = calib_mode or "none", _context(ctx)
    _quantize.check_choices(
        calib_mode=calib_mode, quantized_dtype=quantized_dtype, quantize_mode=quantize_mode,
        quantize_granularity=quantize_granularity,
    )  # fmt: skip
    if LayerOutputCollector is not None:
        raise _InvalidValue("a LayerOutputCollector gives one range to a layer, and calibration needs each channel's")
    batches = None
    if calib_data is not None:
        listed = _data.batches(calib_data, num_calib_examples, len(data_shapes) if data_shapes else None, context)
        first = next(listed)
        model = _exported(network, list(map(_in_current_class, first)))
        every = _itertools.chain([first], listed)
        batches = (dict(zip(model.input_names, map(_as_nd, arrays), strict=False)) for arrays in every)
    elif data_shapes:
        model = _exported(network, [_zeros_like(each, context) for each in data_shapes])
    elif getattr(network, "_traces_by_form", True):
        model = _blocks.exported(network)
    else:
        raise _InvalidValue("quantize_net needs calib_data or data_shapes, or a network that has run hybridized")
    is_excluded = _quantize.exclusion(model.symbol._graph, exclude_layers, exclude_operators, exclude_layers_match)
    done = _quantize.quantize(
        model.symbol, model.params, is_excluded, batches, calib_mode, quantize_mode == "weights", (), context
    )
    _show(done.report, logger)
    block = model.as_block(done.symbol, done.params, context)
    block.quantization_report = done.report
    return block


def quantize_net(
    network: _Any, quantized_dtype: str = "auto", quantize_mode: str = "full", exclude_layers: _Any = None,
    exclude_layers_match: _Any = None, exclude_operators: _Any = None, calib_data: _Any = None,
    data_shapes: _Any = None, calib_mode: str | None = "none", num_calib_examples: int | None = None,
    ctx: _Context | None = None, logger: _Any = None,
) -> _SymbolBlock:  # fmt: skip
    """A copy of a HybridBlock for inference on `ctx`, with each convolution and dense layer in int8.

    `calib_mode` says how activations are scaled: 'none' by each example's own range at run time; 'naive' by their
    ranges on `calib_data`; and 'entropy' likewise, but without outliers. With `quantize_mode='weights'` they stay
    float32. `calib_data` is a DataLoader, a DataIter or a list of batches, of which about `num_calib_examples` are
    read. Without it, `data_shapes` describes the inputs, unless the network has run hybridized.

    Layers stay float32 if `exclude_layers` has their name, `exclude_layers_match` a part of it, or `exclude_operators`
    their operator. Each `quantized_dtype` gives int8 with a zero point, which covers uint8's range too.

    With `calib_data`, a `Report` goes to `logger` or is printed, and is the result's `quantization_report`.
    """
    excluded = exclude_layers, exclude_layers_match, exclude_operators
    return quantize_net_v2(
        network, quantized_dtype, quantize_mode, "channel-wise", *excluded, calib_data, data_shapes, calib_mode,
        num_calib_examples, ctx, None, logger,
    )  # fmt: skip
