"""The operators of `sym`, without its other functions."""

import ndgrad._ops.registry as _registry
from ndgrad.symbol._compose import functions as _functions
from ndgrad.symbol._functions import FUNCTIONS as _SPELLED

_ALL = {name: _SPELLED.get(name, each) for name, each in _functions(_registry.public()).items()}
globals().update(_ALL)
Custom = _SPELLED["Custom"]
