"""More orders in which a dataset is read."""

from collections.abc import Iterator as _Iterator

from ndgrad._base import checks as _checks
from ndgrad._base.borrowed import borrow as _borrow
from ndgrad._base.errors import Mismatch as _Mismatch
from ndgrad.gluon.data.sampler import Sampler as _Sampler

__all__ = ["IntervalSampler"]


class IntervalSampler(_Sampler):
    """The indices below `length`, `interval` apart from 0. With `rollover`, then from 1, and so on through them all."""

    def __init__(self, length: int, interval: int, rollover: bool = True) -> None:
        self._length, self._interval = _checks.whole("length", length), _checks.whole("interval", interval, 1)
        if interval > length:
            raise _Mismatch(f"interval must be at most the length, {length}, got {interval}")
        self._rollover = rollover

    def __iter__(self) -> _Iterator[int]:
        for start in range(self._interval if self._rollover else 1):
            yield from range(start, self._length, self._interval)

    def __len__(self) -> int:
        return self._length if self._rollover else -(-self._length // self._interval)


_borrow(globals(), "sampler")
