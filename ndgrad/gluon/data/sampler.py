"""The orders in which a dataset is read."""

from collections.abc import Callable as _Callable
from collections.abc import Iterator as _Iterator
from typing import Any as _Any

import numpy as _numpy

from ndgrad._base import checks as _checks
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad.gluon.data import _seeds

__all__ = ["BatchSampler", "FilterSampler", "RandomSampler", "Sampler", "SequentialSampler", "ShardedSampler"]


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


class ShardedSampler(Sampler):
    """Part `part_index` of the indices below `length`, dealt out in turn. Every part has as many.

    The last round is filled up from the start, or with `drop_last` left out. With `shuffle`, the order follows from
    `seed` and `epoch` alone, so the parts never overlap. Each pass adds 1 to `epoch`; set it to resume.
    """

    def __init__(
        self,
        length: int,
        num_parts: int,
        part_index: int,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self._length, self._parts = _checks.whole("length", length), _checks.whole("num_parts", num_parts, 1)
        self._part, self._seed = _checks.whole("part_index", part_index), _checks.whole("seed", seed)
        if part_index >= num_parts:
            raise _InvalidValue(f"part_index must be below num_parts, which is {num_parts}, got {part_index}")
        self._shuffle, self._drop_last, self.epoch = shuffle, drop_last, 0

    def __iter__(self) -> _Iterator[int]:
        order = _numpy.arange(self._length)
        if self._shuffle:  # this generator's streams are the same in every NumPy
            _numpy.random.RandomState([*divmod(self._seed, 2**32), self.epoch]).shuffle(order)
        self.epoch += 1
        return iter(_numpy.resize(order, len(self) * self._parts)[self._part :: self._parts].tolist())

    def __len__(self) -> int:
        return (self._length + (0 if self._drop_last else self._parts - 1)) // self._parts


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
