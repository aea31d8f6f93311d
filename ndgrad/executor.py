"""Executors: a symbol, with an array for each of its variables."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.symbol._executor import Executor

__all__ = ["Executor"]

_borrow(globals(), "NDArray ndarray")
