"""A chain of modules."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.module._sequential import SequentialModule

__all__ = ["SequentialModule"]

_borrow(globals(), "BaseModule Uniform")
