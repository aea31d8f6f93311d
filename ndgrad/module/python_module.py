"""Modules that compute in Python."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.module._python import PythonLossModule, PythonModule

__all__ = ["PythonLossModule", "PythonModule"]

_borrow(globals(), "BaseModule nd Uniform")
