"""MXNet's `np`: NumPy's interface, with gradients, devices, and float32 as the default. See docs/numpy.md."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

import ndgrad._ops.np as _operators  # noqa: F401
import ndgrad._ops.registry as _registry
from ndgrad._core.array import ndarray
from ndgrad.numpy import _at, _calls, _in_place, _methods, _plain, _protocols, linalg, random  # noqa: F401

globals().update(_registry.public("np") | _plain.NAMES)
globals()["add"].at = _at.add_at
__all__ = ["linalg", "ndarray", "random", *_registry.public("np"), *_plain.NAMES]
# MXNet's files for these names.
_op = arrayprint = fallback = function_base = io = multiarray = stride_tricks = utils = _import_module(__name__)
fallback_linalg = linalg

if _TYPE_CHECKING:
    from ndgrad._stubs.numpy import *  # noqa: F403

    def __getattr__(name: str) -> _Any: ...
