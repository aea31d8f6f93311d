"""N-dimensional arrays with automatic differentiation and Apache MXNet's API."""

from importlib import import_module as _import_module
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
from ndgrad.attribute import AttrScope
from ndgrad.base import MXNetError
from ndgrad.context import Context, cpu, cpu_pinned, current_context, gpu
from ndgrad.util import is_np_array, is_np_shape, np_array, np_shape, set_np_shape, use_np, use_np_array, use_np_shape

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

# These wait for their first use, which keeps `import ndgrad` fast.
_LATER = dict(contrib="contrib", image="image", img="image", init="initializer", np="numpy", npx="numpy_extension") | {
    each: each for each in ["gluon", "initializer", "lr_scheduler", "metric", "numpy", "numpy_extension", "optimizer"]
}
__all__ += list(_LATER)


def __getattr__(attribute: str) -> _Any:
    if attribute not in _LATER:
        raise AttributeError(f"module 'ndgrad' has no attribute {attribute!r}")
    globals()[attribute] = module = _import_module(f"ndgrad.{_LATER[attribute]}")
    return module


def __dir__() -> list[str]:
    return sorted({*globals(), *_LATER})
