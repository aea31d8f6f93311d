"""N-dimensional arrays with automatic differentiation and Apache MXNet's API."""

import pkgutil as _pkgutil
from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

__version__ = "0.1.0"

try:
    import ndgrad._core.array
except ModuleNotFoundError as error:
    if error.name != "ndgrad._core.array":
        raise
    raise ImportError(
        "ndgrad's compiled modules are not built for this Python. In the checkout, run `make build`, "
        "or run `pip install .` and import ndgrad from another folder."
    ) from None

from ndgrad import (
    attribute,
    autograd,
    base,
    context,
    executor,
    model,
    name,
    ndarray,
    random,
    runtime,
    symbol,
    util,
    visualization,
)
from ndgrad import ndarray as nd
from ndgrad import random as rnd
from ndgrad import symbol as sym
from ndgrad import visualization as viz
from ndgrad._base.missing import no_attribute as _no_attribute
from ndgrad._mpi.failure import watch_launched_job as _watch_launched_job
from ndgrad._switch import install_as_mxnet
from ndgrad.attribute import AttrScope
from ndgrad.base import MXNetError
from ndgrad.context import Context, cpu, cpu_pinned, current_context, gpu
from ndgrad.util import is_np_array, is_np_shape, np_array, np_shape, set_np_shape, use_np, use_np_array, use_np_shape

if _TYPE_CHECKING:
    from ndgrad._stubs.top import *  # noqa: F403

__all__ = [
    "AttrScope",
    "Context",
    "MXNetError",
    "attribute",
    "autograd",
    "base",
    "context",
    "cpu",
    "cpu_pinned",
    "current_context",
    "executor",
    "gpu",
    "install_as_mxnet",
    "is_np_array",
    "is_np_shape",
    "model",
    "name",
    "nd",
    "ndarray",
    "np_array",
    "np_shape",
    "random",
    "rnd",
    "runtime",
    "set_np_shape",
    "sym",
    "symbol",
    "use_np",
    "use_np_array",
    "use_np_shape",
    "util",
    "visualization",
    "viz",
]

del ndgrad
_watch_launched_job()

# The other public modules wait for their first use, which keeps `import ndgrad` fast.
_SHORT = dict(
    img="image", init="initializer", kv="kvstore", mod="module", mon="monitor", np="numpy", npx="numpy_extension"
)
_LATER = {each.name: each.name for each in _pkgutil.iter_modules(__path__) if each.name[0] != "_"} | _SHORT  # noqa: F405
__all__ += sorted(_LATER.keys() - __all__)


def __getattr__(attribute: str) -> _Any:
    if attribute not in _LATER:
        raise _no_attribute(__name__, attribute)
    globals()[attribute] = module = _import_module(f"ndgrad.{_LATER[attribute]}")
    return module


def __dir__() -> list[str]:
    return sorted({*globals(), *_LATER})
