"""MXNet's `nd`: the array class, and every operator as a function."""

from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

import ndgrad._ops.registry as _registry
from ndgrad._core.array import NDArray
from ndgrad.ndarray import _arithmetic, _indexing, _internal, _methods, _reshaping, op, random  # noqa: F401
from ndgrad.ndarray._exchange import (
    array,
    from_dlpack,
    from_numpy,
    to_dlpack_for_read,
    to_dlpack_for_write,
    waitall,
)
from ndgrad.ndarray._files import load, load_frombuffer, save

__all__ = ["NDArray", "array", "from_dlpack", "from_numpy", "to_dlpack_for_read", "to_dlpack_for_write", "waitall"]
__all__ += ["load", "load_frombuffer", "save"]

globals().update(_registry.public())
__all__ += ["op", "random", *_registry.public()]

if _TYPE_CHECKING:

    def __getattr__(name: str) -> _Any: ...
