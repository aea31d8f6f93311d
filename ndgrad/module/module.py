"""A symbol with its executors, parameters and optimizer."""

from ndgrad.module._module import Module

__all__ = ["Module"]
