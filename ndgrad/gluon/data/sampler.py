"""The orders in which a dataset is read."""

from collections.abc import Callable as _Callable
from collections.abc import Iterator as _Iterator
from typing import Any as _Any

from ndgrad import _checks
from ndgrad._errors import InvalidValue as _InvalidValue
from ndgrad.gluon.data import _seeds

__all__ = ["BatchSampler", "FilterSampler", "RandomSampler", "Sampler", "SequentialSampler"]


class Sampler:
    """An iterable of indices. A subclass defines `__iter__` and `__len__`."""

    def __iter__(self) -> _Iterator[_Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")


class SequentialSampler(Sampler):
    """`length` indices in order, from `start`."""

    def __init__(self, length: int, start: int = 0) -> None:
        self._length, self._start = _checks.whole("length", length), start

    def __iter__(self) -> _Iterator[int]:
        return iter(range(self._start, self._start + self._length))

    def __len__(self) -> int:
        return self._length


class RandomSampler(Sampler):
    """The indices below `length`, in a new order each time."""

    def __init__(self, length: int) -> None:
        self._length = _checks.whole("length", length)

    def __iter__(self) -> _Iterator[int]:
        return iter(_seeds.permutation(self._length))

    def __len__(self) -> int:
        return self._length


class FilterSampler(Sampler):
    """The indices of the samples for which `fn(sample)` is true. It reads the whole dataset at once."""

    def __init__(self, fn: _Callable[[_Any], _Any], dataset: _Any) -> None:
        self._indices = [at for at in range(len(dataset)) if fn(dataset[at])]

    def __iter__(self) -> _Iterator[int]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._indices)


class BatchSampler(Sampler):
    """The indices of `sampler` in lists of `batch_size`.

    `last_batch` says whether to 'keep' a short last list, 'discard' it, or have it 'rollover' into the next pass.
    """

    def __init__(self, sampler: _Any, batch_size: int, last_batch: str = "keep") -> None:
        if last_batch not in ("keep", "discard", "rollover"):
            raise _InvalidValue(f"last_batch must be 'keep', 'discard' or 'rollover', got {last_batch!r}")
        self._sampler, self._last_batch = sampler, last_batch
        self._batch_size = _checks.whole("batch_size", batch_size, 1)
        self._left_over: list[_Any] = []

    def __iter__(self) -> _Iterator[list[_Any]]:
        batch, self._left_over = self._left_over, []
        for index in self._sampler:
            batch.append(index)
            if len(batch) == self._batch_size:
                yield batch
                batch = []
        if self._last_batch == "rollover":
            self._left_over = batch
        elif batch and self._last_batch == "keep":
            yield batch

    def __len__(self) -> int:
        full, rest = divmod(len(self._left_over) + len(self._sampler), self._batch_size)
        return full + bool(rest and self._last_batch == "keep")
