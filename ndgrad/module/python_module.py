"""Modules that compute in Python."""

from ndgrad.module._python import PythonLossModule, PythonModule

__all__ = ["PythonLossModule", "PythonModule"]
