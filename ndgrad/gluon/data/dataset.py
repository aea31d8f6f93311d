"""Collections of samples that are read by index."""

import functools as _functools
from collections.abc import Callable as _Callable
from collections.abc import Sequence as _Sequence
from typing import Any as _Any

from ndgrad._base import checks as _checks
from ndgrad._base.borrowed import borrow as _borrow
from ndgrad._base.errors import InvalidType as _InvalidType
from ndgrad._base.errors import Mismatch as _Mismatch
from ndgrad._core.array import NDArray as _NDArray
from ndgrad._core.host import to_numpy as _to_numpy
from ndgrad._formats import files as _files
from ndgrad._formats import recordio as _recordio
from ndgrad.gluon.data import sampler as _sampler

__all__ = ["ArrayDataset", "Dataset", "RecordFileDataset", "SimpleDataset"]


def _on_first(fn: _Callable[[_Any], _Any], first: _Any, *rest: _Any) -> _Any:
    return (fn(first), *rest) if rest else fn(first)


class Dataset:
    """A subclass defines `__getitem__` and `__len__`. A sample with several fields is a tuple."""

    def __getitem__(self, idx: _Any) -> _Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def filter(self, fn: _Callable[[_Any], _Any]) -> "Dataset":
        """The samples for which `fn(sample)` is true."""
        return self.sample(_sampler.FilterSampler(fn, self))

    def sample(self, sampler: _sampler.Sampler) -> "Dataset":
        """The samples that one pass of `sampler` names."""
        if not isinstance(sampler, _sampler.Sampler):
            raise _InvalidType(f"sampler must be a gluon.data.Sampler, got {type(sampler).__name__}")
        return _Selection(self, list(iter(sampler)))

    def shard(self, num_shards: int, index: int) -> "Dataset":
        """Part `index` of `num_shards` consecutive parts. The first ones are longer by one if need be."""
        if not 0 <= index < _checks.whole("num_shards", num_shards, 1):
            raise _Mismatch(f"index must be from 0 to {num_shards - 1}, got {index}")
        length, longer = divmod(len(self), num_shards)
        start, stop = (at * length + min(at, longer) for at in (index, index + 1))
        return _Selection(self, range(start, stop))

    def take(self, count: int | None) -> "Dataset":
        """At most `count` samples from the start, or with None all."""
        return _Selection(self, range(len(self))[: None if count is None else _checks.whole("count", count)])

    def transform(self, fn: _Callable[..., _Any], lazy: bool = True) -> "Dataset":
        """`fn` of each sample's fields: computed at every read, or with `lazy=False` once and now."""
        mapped = _Mapped(self, fn)
        return mapped if lazy else SimpleDataset([mapped[at] for at in range(len(mapped))])

    def transform_first(self, fn: _Callable[[_Any], _Any], lazy: bool = True) -> "Dataset":
        """Like `transform`, for the first field alone."""
        return self.transform(_functools.partial(_on_first, fn), lazy)


class SimpleDataset(Dataset):
    """A list, or anything else with a length and items, as a dataset."""

    def __init__(self, data: _Any) -> None:
        self._data = data

    def __getitem__(self, idx: _Any) -> _Any:
        return self._data[idx]

    def __len__(self) -> int:
        return len(self._data)


class _Mapped(SimpleDataset):
    def __init__(self, data: Dataset, fn: _Callable[..., _Any]) -> None:
        if not callable(fn):
            raise _InvalidType(f"a transform must be callable, got {type(fn).__name__}")
        self._data, self._fn = data, fn

    def __getitem__(self, idx: _Any) -> _Any:
        sample = self._data[idx]
        return self._fn(*sample) if isinstance(sample, tuple) else self._fn(sample)


class _Selection(Dataset):
    def __init__(self, data: Dataset, indices: _Sequence[int]) -> None:
        self._data, self._indices = data, indices

    def __getitem__(self, idx: _Any) -> _Any:
        return self._data[self._indices[idx]]

    def __len__(self) -> int:
        return len(self._indices)


class ArrayDataset(Dataset):
    """Sample `i` is the tuple of every argument's item `i`, or with one argument that item."""

    def __init__(self, *args: _Any) -> None:
        lengths = [len(each) for each in args]
        if len(set(lengths)) != 1:
            raise _Mismatch(f"ArrayDataset needs one or more arrays of the same length, got lengths {lengths}")
        # An item of a vector would have shape (1,), and a batch of labels (n, 1).
        self._data = [_to_numpy(each) if isinstance(each, _NDArray) and each.ndim == 1 else each for each in args]
        self._length = lengths[0]

    def __getitem__(self, idx: _Any) -> _Any:
        fields = tuple([each[idx] for each in self._data])
        return fields if len(fields) > 1 else fields[0]

    def __len__(self) -> int:
        return self._length


class RecordFileDataset(Dataset):
    """The records of a RecordIO file as bytes, in the order of the `.idx` file beside it, or else in their own."""

    def __init__(self, filename: _files.Path) -> None:
        self.filename = _files.name_of(filename)
        self.idx_file = _recordio.index_name(self.filename)
        self._records = _recordio.Records(self.filename)

    def __getitem__(self, idx: _Any) -> _Any:
        return self._records[idx]

    def __len__(self) -> int:
        return len(self._records)


_borrow(globals(), "ndarray recordio")
