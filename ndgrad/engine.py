"""MXNet's hints for grouping operators. They have no effect, since an operator here runs when it is called."""

import operator as _operator
import threading as _threading

__all__ = ["bulk", "set_bulk_size"]


class _Hints(_threading.local):
    bulk_size = 0


_hints = _Hints()


def set_bulk_size(size: int) -> int:
    """Note this thread's hint, and return the one before."""
    previous, _hints.bulk_size = _hints.bulk_size, _operator.index(size)
    return previous


class _Bulk:
    def __init__(self, size: int) -> None:
        self._size, self._outer = size, list[int]()

    def __enter__(self) -> "_Bulk":
        self._outer.append(set_bulk_size(self._size))
        return self

    def __exit__(self, *exception: object) -> None:
        set_bulk_size(self._outer.pop())


def bulk(size: int) -> _Bulk:
    """A `with` block under `set_bulk_size(size)`."""
    return _Bulk(size)
