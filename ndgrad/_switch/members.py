"""For `check`: the members that MXNet's objects have, and ndgrad's may not."""

import dis
import functools
from types import FunctionType

import ndgrad

# What a program may reach for, by class. Only those that the class lacks count, so a name may stay once it exists.
_IN_MXNET = {
    "nd.NDArray": """handle _at _get_index_nd _get_nd_advanced_indexing _get_nd_basic_indexing _prepare_value_nd
        _scatter_set_nd _set_nd_advanced_indexing _set_nd_basic_indexing _slice _sync_copyfrom _to_shared_mem
        _tvm_handle""",
    "nd.sparse.BaseSparseNDArray": "_aux_data _aux_type _aux_types _num_aux",
    "sym.Symbol": """handle optimize_for _compose _gen_atomic_symbol _get_ndarray_inputs _infer_shape_impl
        _infer_type_impl _set_handle""",
    "Context": "_default_ctx _old_ctx",
    "executor.Executor": "handle _arg_dict _aux_dict _grad_dict _group2ctx _monitor_callback _output_dict",
    "io.NDArrayIter": "_batchify _cache_data _cache_label _getdata _shuffle_data",
    "recordio.MXRecordIO": "handle _check_pid",
    "image.ImageDetIter": "draw_next _check_valid_label",
    "init.Initializer": "_legacy_init _verbose_print",
    "optimizer.Optimizer": "_all_index_update_counts _set_current_context _update_impl",
    "optimizer.Updater": "aggregate_updates states_synced",
    "kv.KVStore": "handle set_gradient_compression _send_command_to_servers _updater_func",
    "mod.Module": "_compression_params _group2ctxs _params_dirty _reset_bind _total_exec_bytes _work_load_list",
    "gluon.Parameter": "_check_and_get _ctx_map _get_row_sparse _init_grad _init_impl _set_trainer _trainer",
    "gluon.ParameterDict": "_get_impl",
    "gluon.Block": "_check_container_with_block _scope",
    "gluon.HybridBlock": """optimize_for _backend_opts _build_cache _cached_op_args _call_cached_op
        _deferred_infer_shape _infer_attrs""",
    "gluon.rnn.RecurrentCell": "_modified",
    "gluon.rnn.LSTM": """skip_states _forward_kernel _h2h_bias_initializer _h2h_weight_initializer
        _i2h_bias_initializer _i2h_weight_initializer _register_param _unfuse""",
    "gluon.Trainer": """_allreduce_grads _check_and_rescale_grad _check_contexts _contains_sparse_grad
        _contains_sparse_weight _init_kvstore _init_optimizer _init_params _kv_initialized _kvstore_params _param2idx
        _params_to_init _reset_kvstore _row_sparse_pull _update _update_on_kvstore""",
    "gluon.data.DataLoader": "_prefetch_iter _worker_pool",
    "gluon.data.vision.ImageFolderDataset": "_list_images",
    "gluon.data.vision.MNIST": "_get_data",
    "gluon.contrib.estimator.Estimator": "_categorize_handlers _get_data_and_label _prepare_default_handlers",
}


@functools.cache
def members_of(kind: type) -> frozenset[str]:
    """Those of the class, and those that its methods assign."""
    found = set(dir(kind))
    for base in kind.__mro__:
        found.update(getattr(base, "__annotations__", ()))
        for method in vars(base).values():
            if isinstance(method, FunctionType):
                found.update(each.argval for each in dis.get_instructions(method) if each.opname == "STORE_ATTR")
    return frozenset(found)


@functools.cache
def _owners() -> dict[type, set[str]]:
    return {functools.reduce(getattr, path.split("."), ndgrad): set(names.split()) for path, names in _IN_MXNET.items()}  # type: ignore[misc]


def only_in_mxnet(kind: type, name: str) -> bool:
    """Whether the class is known to have the member there, and lacks it here."""
    is_listed = any(name in names and issubclass(kind, owner) for owner, names in _owners().items())
    return is_listed and name not in members_of(kind)


def lacks(kind: type, name: str) -> bool:
    """A public name that is not listed passes, since a layer has an attribute for each of its parts."""
    is_private = name.startswith("_") and not name.startswith("__")
    return only_in_mxnet(kind, name) or (is_private and name not in members_of(kind))


def likely_owner(name: str) -> type | None:
    """For an object of unknown class: the one that lacks `name`, if that is too unusual a name to be another's."""
    if "_" not in name or any(name in members_of(each) for each in _owners()):
        return None
    return next((owner for owner, names in _owners().items() if name in names), None)
