"""MXNet's hints for grouping operators. They have no effect, since an operator here runs when it is called."""

import operator as _operator

from ndgrad._core import scopes as _scopes

__all__ = ["bulk", "set_bulk_size"]

_sizes = _scopes.Stack(0)


def set_bulk_size(size: int) -> int:
    """Note this thread's hint, and return the one before."""
    previous, _sizes.entered[-1] = _sizes.entered[-1], _operator.index(size)
    return previous


def bulk(size: int) -> _scopes.Pushed:
    """A `with` block under `set_bulk_size(size)`."""
    return _scopes.Pushed(_sizes, _operator.index(size))
