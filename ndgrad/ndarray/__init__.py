"""MXNet's `nd`: the array class, and every operator as a function."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

import ndgrad._ops.registry as _registry
from ndgrad._base.missing import no_attribute as _no_attribute
from ndgrad._core.array import NDArray
from ndgrad.ndarray import _arithmetic, _internal, _methods, _reshaping, contrib, image, linalg, op, random, sparse  # noqa: F401
from ndgrad.ndarray._cached_op import CachedOp
from ndgrad.ndarray._custom import Custom
from ndgrad.ndarray._exchange import (
    array,
    from_dlpack,
    from_numpy,
    to_dlpack_for_read,
    to_dlpack_for_write,
    waitall,
)
from ndgrad.ndarray._files import load, load_frombuffer, save

if _TYPE_CHECKING:
    from ndgrad._stubs.ndarray import *  # noqa: F403

__all__ = ["NDArray", "array", "from_dlpack", "from_numpy", "to_dlpack_for_read", "to_dlpack_for_write", "waitall"]
__all__ += ["CachedOp", "Custom", "load", "load_frombuffer", "onehot_encode", "save"]

globals().update(_registry.public())
__all__ += ["contrib", "image", "linalg", "op", "random", "sparse", *_registry.public()]
ndarray = utils = _import_module(__name__)  # MXNet's files for these names
gen_contrib, gen_image, gen_linalg, gen_op, gen_random = contrib, image, linalg, op, random  # as editors import them

# These wait for their first use, which keeps `import ndgrad` fast.
_LATER = dict(np="numpy", npx="numpy_extension", numpy="numpy", numpy_extension="numpy_extension")


def onehot_encode(indices: NDArray, out: NDArray) -> NDArray:
    """Fill the matrix `out` with a row for each index, which has 1 there and 0 elsewhere."""
    return _registry.OPERATORS["_onehot_encode"](indices, out, out=out)


def __getattr__(name: str) -> _Any:
    if name not in _LATER:
        raise _no_attribute(__name__, name)
    globals()[name] = module = _import_module(f"ndgrad.{_LATER[name]}")
    return module
