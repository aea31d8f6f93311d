"""A chain of modules."""

from ndgrad.module._sequential import SequentialModule

__all__ = ["SequentialModule"]
