"""MXNet's error classes."""

from ndgrad.base import MXNetError, register_error

__all__ = ["InternalError", "MXNetError", "register"]

register = register_error


@register
class InternalError(MXNetError):
    """A fault of a library, and not of its user."""
