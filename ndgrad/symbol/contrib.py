"""The operators that MXNet keeps under `contrib`."""

from typing import Any as _Any

import ndgrad._ops.registry as _registry
from ndgrad._missing import no_attribute as _no_attribute
from ndgrad.symbol._compose import functions as _functions
from ndgrad.symbol._control import cond, foreach, while_loop

globals().update(_functions(_registry.public("contrib")))
__all__ = ["cond", "foreach", "while_loop", *_registry.public("contrib")]


def __getattr__(name: str) -> _Any:
    raise _no_attribute(__name__, name)
