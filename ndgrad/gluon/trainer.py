"""Applies an optimizer to parameters."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon._trainer import Trainer

__all__ = ["Trainer"]

Trainer.__module__ = __name__  # pickles name this

_borrow(globals(), "KVStore opt Parameter ParameterDict")
