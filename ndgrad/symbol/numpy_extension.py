"""The operators of `npx`, on symbols."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ndgrad._ops.registry import in_npx as _in_npx
from ndgrad.symbol import _compose, _numpy, image  # noqa: F401

if _TYPE_CHECKING:
    from ndgrad._stubs.symbol_numpy_extension import *  # noqa: F403

globals().update(_compose.functions(_in_npx()))
globals().update(_numpy.functions("npx"))
random = _numpy.namespace("npx.random")
_op = _import_module(__name__)  # MXNet's file for these names
