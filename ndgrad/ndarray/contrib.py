"""The operators that MXNet keeps under `contrib`."""

import sys as _sys
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

import ndgrad._ops.registry as _registry
from ndgrad._base.missing import no_attribute as _no_attribute
from ndgrad._ops.contrib.wrappers import wrappers_for as _recipes
from ndgrad.ndarray._control import cond, foreach, while_loop

if _TYPE_CHECKING:
    from ndgrad._stubs.ndarray_contrib import *  # noqa: F403

globals().update(_registry.public("contrib"))
__all__ = ["cond", "foreach", "while_loop", *_registry.public("contrib")]

_COMPOSED = _recipes(_sys.modules["ndgrad.ndarray"])
globals().update(_COMPOSED)
__all__ += list(_COMPOSED)


def __getattr__(name: str) -> _Any:
    raise _no_attribute(__name__, name)
