"""MXNet's `npx`: what networks need beyond NumPy. See docs/numpy.md."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

import ndgrad.numpy as _numpy  # noqa: F401
from ndgrad._ops.registry import in_npx as _in_npx
from ndgrad._ops.registry import public as _public
from ndgrad.context import Context, cpu, cpu_pinned, current_context, gpu, gpu_memory_info, num_gpus
from ndgrad.ndarray import waitall
from ndgrad.numpy_extension import image, random
from ndgrad.numpy_extension._files import load, save
from ndgrad.util import is_np_array, is_np_shape, reset_np, set_np, use_np, use_np_array, use_np_shape

_FUNCTIONS = _in_npx() | _public("npx")
globals().update(_FUNCTIONS)
__all__ = ["Context", "cpu", "cpu_pinned", "current_context", "gpu", "gpu_memory_info", "num_gpus", "waitall"]
__all__ += ["is_np_array", "is_np_shape", "reset_np", "set_np", "use_np", "use_np_array", "use_np_shape"]
__all__ += ["image", "load", "random", "save", *_FUNCTIONS]
_op = utils = _import_module(__name__)  # MXNet's files for these names

if _TYPE_CHECKING:
    from ndgrad._stubs.numpy_extension import *  # noqa: F403

    def __getattr__(name: str) -> _Any: ...
