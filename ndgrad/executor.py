"""Executors: a symbol, with an array for each of its variables."""

from ndgrad._executor import Executor

__all__ = ["Executor"]
