"""Mixed precision for a model that is already trained."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any

from ndgrad._base.errors import InvalidType, InvalidValue
from ndgrad._core.array import NDArray
from ndgrad._graph.casts import Conversion
from ndgrad.context import Context
from ndgrad.contrib._blocks import exported
from ndgrad.contrib.amp._policy import policy_for, target
from ndgrad.gluon import SymbolBlock
from ndgrad.module import BucketingModule
from ndgrad.symbol import Symbol

Params = dict[str, NDArray]


def _converted(
    sym: Any, params: Mapping[str, NDArray], optional: Collection[str], excluded: Any, dtype: Any, *lists: Any
) -> tuple[Symbol, set[str]]:
    """With the names of those `optional` variables that it takes in 16 bits."""
    if not isinstance(sym, Symbol):
        raise InvalidType(f"sym must be a Symbol, got {type(sym).__name__}")
    if not isinstance(excluded, list | tuple | set | None):
        raise InvalidType(f"excluded_sym_names must be a list of names, got {type(excluded).__name__}")
    graph, excluded = sym._graph, set(excluded or ())
    if unknown := excluded - {node.name for node in graph.nodes}:
        warnings.warn(f"excluded_sym_names has {min(unknown)!r}, but no node has that name", stacklevel=3)
    dtypes = {name: each._type for name, each in params.items()}
    policy = policy_for(dtype, "target_dtype_ops", *lists)
    conversion = Conversion(graph, policy, excluded, dtypes, lambda node: node.name in optional)
    return type(sym)(conversion.heads), conversion.narrowed


def convert_symbol(
    sym: Symbol, target_dtype: Any = "float16", target_dtype_ops: Any = None, fp32_ops: Any = None,
    conditional_fp32_ops: Any = None, excluded_sym_names: Any = None, data_names: Any = None,
    cast_optional_params: bool = False,
) -> Symbol:  # fmt: skip
    """A copy of a graph with the casts of mixed precision. Its results keep their dtypes.

    Each list of operators that is given replaces the usual one, and the nodes in `excluded_sym_names` stay float32.
    With `cast_optional_params`, the weights of 16-bit layers, which are all their variables but the `data_names`, are
    themselves taken in 16 bits.
    """
    optional = set[str]()
    if cast_optional_params and isinstance(sym, Symbol):
        nodes = [node for node in sym._graph.nodes if node.call]
        inputs = {node.inputs[0][0].name for node in nodes if node.inputs} if data_names is None else set(data_names)
        optional = set(sym.list_inputs()) - inputs
    lists = target_dtype_ops, fp32_ops, conditional_fp32_ops
    return _converted(sym, {}, optional, excluded_sym_names, target_dtype, *lists)[0]


def _stored(params: Mapping[str, Any], narrowed: Collection[str], dtype: Any) -> Params:
    found = {name: each.astype(dtype) if name in narrowed else each for name, each in params.items()}
    for name in set(params) & set(narrowed):
        before, after = (abs(each[name].astype("float32")).max().asnumpy().item() for each in (params, found))
        if before < after == float("inf"):
            raise InvalidValue(f"{name} holds {before:g}, which {dtype.__name__} cannot; exclude its layer")
    return found


def convert_model(
    sym: Symbol, arg_params: Params, aux_params: Params, target_dtype: Any = "float16", target_dtype_ops: Any = None,
    fp32_ops: Any = None, conditional_fp32_ops: Any = None, excluded_sym_names: Any = None,
    cast_optional_params: bool = False,
) -> tuple[Symbol, Params, Params]:  # fmt: skip
    """`convert_symbol`, with new dicts of the parameters in the dtypes that the new graph takes."""
    if not (isinstance(arg_params, Mapping) and isinstance(aux_params, Mapping)):
        raise InvalidType("arg_params and aux_params must be dicts of arrays")
    params, lists = {**arg_params, **aux_params}, (target_dtype_ops, fp32_ops, conditional_fp32_ops)
    optional = params if cast_optional_params else ()
    graph, narrowed = _converted(sym, params, optional, excluded_sym_names, target_dtype, *lists)
    dtype = target(target_dtype)
    return graph, _stored(arg_params, narrowed, dtype), _stored(aux_params, narrowed, dtype)


def convert_hybrid_block(
    block: Any, target_dtype: Any = "float16", target_dtype_ops: Any = None, fp32_ops: Any = None,
    conditional_fp32_ops: Any = None, excluded_sym_names: Any = None, ctx: Context | list[Context] | None = None,
    cast_optional_params: bool = False,
) -> SymbolBlock:  # fmt: skip
    """`convert_model` for a block that has been hybridized and run. The result has its own parameters, on `ctx`, or
    else where the block's are."""
    model = exported(block)
    lists = target_dtype_ops, fp32_ops, conditional_fp32_ops
    graph, params, _ = convert_model(
        model.symbol, model.params, {}, target_dtype, *lists, excluded_sym_names, cast_optional_params
    )
    own = next((each.list_ctx() for each in model.trace.parameters.values()), None)
    return model.as_block(graph, params, ctx or own)


def convert_bucketing_module(
    bucketing_mod: BucketingModule, target_dtype: Any = "float16", target_dtype_ops: Any = None, fp32_ops: Any = None,
    conditional_fp32_ops: Any = None, excluded_sym_names: Any = None, cast_optional_params: bool = False,
) -> BucketingModule:  # fmt: skip
    """A new module, yet to be bound, with `convert_model` of each bucket that this one has."""
    if not isinstance(bucketing_mod, BucketingModule) or not bucketing_mod.params_initialized:
        raise InvalidValue("bucketing_mod must be a BucketingModule whose parameters are initialized")
    settings = target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names, cast_optional_params
    args, states = bucketing_mod.get_params()
    models = {key: convert_model(each.symbol, args, states, *settings) for key, each in bucketing_mod._buckets.items()}
    key = bucketing_mod._default_bucket_key
    return BucketingModule.load_dict(
        {each: model[0] for each, model in models.items()}, bucketing_mod._sym_gen, key, *models[key][1:],
        **bucketing_mod._options,
    )  # fmt: skip
