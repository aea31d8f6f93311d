"""The operators of `sym`, without its other functions."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

import ndgrad._ops.registry as _registry
from ndgrad.symbol._compose import functions as _functions
from ndgrad.symbol._functions import FUNCTIONS as _SPELLED

if _TYPE_CHECKING:
    from ndgrad._stubs.symbol_op import *  # noqa: F403

_ALL = {name: _SPELLED.get(name, each) for name, each in _functions(_registry.public()).items()}
globals().update(_ALL)
Custom = _SPELLED["Custom"]
