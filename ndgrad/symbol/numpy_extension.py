"""The operators of `npx`, on symbols."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ndgrad._ops.np.extension import FROM_LEGACY as _FROM_LEGACY
from ndgrad._ops.registry import OPERATORS as _OPERATORS
from ndgrad.symbol import _compose, _numpy, image  # noqa: F401

if _TYPE_CHECKING:
    from ndgrad._stubs.symbol_numpy_extension import *  # noqa: F403

globals().update({name: _compose.function_for(name, _OPERATORS[legacy]) for name, legacy in _FROM_LEGACY.items()})
globals().update(_numpy.functions("npx"))
random = _numpy.namespace("npx.random")
_op = _import_module(__name__)  # MXNet's file for these names
