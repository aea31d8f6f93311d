"""MXNet's Gluon: networks as blocks with parameters, and what trains them."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from ndgrad.gluon import block, parameter
from ndgrad.gluon.block import Block, HybridBlock, SymbolBlock
from ndgrad.gluon.parameter import Constant, DeferredInitializationError, Parameter, ParameterDict, tensor_types

if _TYPE_CHECKING:
    from ndgrad._stubs.gluon import *  # noqa: F403

_LATER = "contrib", "data", "loss", "model_zoo", "nn", "rnn", "trainer", "utils"  # imported on first use
__all__ = ["Block", "Constant", "DeferredInitializationError", "HybridBlock", "Parameter", "ParameterDict"]
__all__ += ["SymbolBlock", "block", "parameter", "tensor_types"]
__all__ += [*_LATER, *["Trainer"]]


def __getattr__(name: str) -> _Any:
    if name == "Trainer":
        return _import_module(f"{__name__}.trainer").Trainer
    if name not in _LATER:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _import_module(f"{__name__}.{name}")
