"""Executors: a symbol, with an array for each of its variables."""

from ndgrad.symbol._executor import Executor

__all__ = ["Executor"]
