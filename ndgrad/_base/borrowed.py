"""Names that one of MXNet's modules only imports, and that programs then import from it.

Many belong to a layer above that module, so each is imported on its first use.
"""

import functools
import importlib
import operator
from typing import Any

from ndgrad._base.missing import no_attribute

# The module that has each name.
_HOMES = {
    "": """autograd base context image init initializer io metric nd ndarray random recordio registry sym symbol
        Context MXNetError cpu gpu is_np_array is_np_shape np_array np_shape""",
    "base": "NDArrayHandle _as_list mx_uint string_types",
    "callback": "LogValidationMetricsCallback",
    "contrib.text._wikitext": "WikiText2 WikiText103",
    "gluon": "Block HybridBlock Parameter ParameterDict Trainer nn",
    "gluon.contrib.nn": "HybridConcurrent Identity",
    "gluon.data": "DataLoader dataset sampler",
    "gluon.nn": "Activation BatchNorm HybridSequential LeakyReLU Sequential",
    "gluon.parameter": "DeferredInitializationError",
    "gluon.rnn": "BidirectionalCell HybridRecurrentCell ModifierCell SequentialRNNCell rnn_cell",
    "gluon.utils": "HookHandle _brief_print_list _get_repo_file_url _indent check_sha1 download replace_file "
    "shape_is_known split_and_load",
    "image": "Augmenter CastAug ColorJitterAug ColorNormalizeAug ForceResizeAug HueJitterAug ImageIter LightingAug "
    "RandomGrayAug RandomOrderAug ResizeAug fixed_crop",
    "initializer": "InitDesc Uniform Xavier",
    "io": "DataBatch DataDesc DataIter",
    "kvstore": "KVStore",
    "kvstore._steps": "_create_kvstore _initialize_kvstore _update_params _update_params_on_kvstore",
    "metric": "CompositeEvalMetric EvalMetric",
    "model": "BatchEndParam load_checkpoint load_params save_checkpoint",
    "module": "BaseModule Module",
    "module._feed_forward": "FeedForward",
    "name": "NameManager",
    "ndarray": "CachedOp NDArray",
    "optimizer": "Optimizer get_updater",
    "symbol": "Symbol load_json",
    "symbol._from_tape": "get_symbol",
}
_RENAMED = dict(
    opt="optimizer", kvs="kvstore", _cvimdecode="image.imdecode", _cvimread="image.imread", _cvimresize="image.imresize"
)


def _find(name: str) -> Any:
    home = next((home for home, names in _HOMES.items() if name in names.split()), "")
    return operator.attrgetter(_RENAMED.get(name, name))(importlib.import_module(f"ndgrad.{home}".rstrip(".")))


def _get(namespace: dict[str, Any], names: list[str], name: str) -> Any:
    if name not in names:
        raise no_attribute(namespace["__name__"], name)
    namespace[name] = found = _find(name)
    return found


def borrow(namespace: dict[str, Any], names: str, starred: bool = False) -> None:
    """Give `names` to the module whose globals are `namespace`. If they are `starred`, `import *` brings them too."""
    listed = names.split()
    namespace["__getattr__"] = functools.partial(_get, namespace, listed)
    namespace["__dir__"] = lambda: sorted({*namespace, *listed})
    if starred:
        namespace["__all__"] += [name for name in listed if name[0] != "_"]
