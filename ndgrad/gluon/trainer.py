"""Applies an optimizer to parameters."""

from ndgrad.gluon._trainer import Trainer

__all__ = ["Trainer"]

Trainer.__module__ = __name__  # pickles name this
