"""What the iterators over files share: cutting a stream of samples into batches."""

from collections.abc import Sequence
from typing import Any

import numpy

from ndgrad._base.errors import InvalidValue
from ndgrad._core.array import NDArray
from ndgrad._core.composite import is_sparse
from ndgrad._core.host import from_host, host_view
from ndgrad._ops.registry import OPERATORS
from ndgrad.context import cpu
from ndgrad.io import _options
from ndgrad.io._base import DataBatch, DataDesc, DataIter

Samples = tuple[numpy.ndarray | NDArray, numpy.ndarray | NDArray, numpy.ndarray]  # data, labels and numbers


def _joined(parts: Sequence[numpy.ndarray | NDArray]) -> NDArray:
    """A whole batch that is an NDArray already is not copied."""
    if len(parts) == 1 and isinstance(parts[0], NDArray):
        return parts[0]
    if is_sparse(parts[0]):
        return OPERATORS["concat"](*parts, dim=0)
    hosts = [host_view(each) if isinstance(each, NDArray) else each for each in parts]
    host = hosts[0] if len(hosts) == 1 else numpy.concatenate(hosts)
    return from_host(host, host.dtype.type, cpu())


class MXDataIter(DataIter):
    """The base of the iterators over files. Its getters give arrays, not lists of them.

    The last batch is filled up from the start. With `round_batch`, the next epoch goes on from there.
    """

    def __init__(self, batch_size: Any, round_batch: Any, data_name: str, label_name: str, source: str) -> None:
        super().__init__(_options.count("batch_size", batch_size))
        self._round, self._source = _options.number("round_batch", round_batch, bool), source
        self._rewind()
        self._started = self._wrapped = False
        self._batch: DataBatch | None = None
        # Reading ahead finds a bad file at once.
        self._ahead = self._read()
        if self._ahead is None:
            raise InvalidValue(f"{source}: it has too few samples for a batch")
        self.provide_data, self.provide_label = (
            [DataDesc(name, arrays[0].shape, arrays[0].dtype)]
            for name, arrays in ((data_name, self._ahead.data), (label_name, self._ahead.label))
        )

    def _rewind(self) -> None:
        raise NotImplementedError

    def _take(self, count: int) -> Samples | None:
        """From 1 to `count` further samples, or None at the end."""
        raise NotImplementedError

    def _gather(self, count: int) -> list[Samples]:
        parts = []
        while count and (part := self._take(count)) is not None:
            parts.append(part)
            count -= len(part[0])
        return parts

    def _read(self) -> DataBatch | None:
        if self._wrapped:
            return None
        parts = self._gather(self.batch_size)
        if not parts and not self._started:  # filling the last batch took every sample
            self._rewind()
            parts = self._gather(self.batch_size)
        if not parts:
            return None
        self._started = True
        pad = missing = self.batch_size - sum(len(part[0]) for part in parts)
        while missing:
            self._rewind()
            self._wrapped = True
            if not (more := self._gather(missing)):
                raise InvalidValue(f"{self._source}: it was emptied while it was being read")
            parts += more
            missing -= sum(len(part[0]) for part in more)
        data, labels, indices = zip(*parts, strict=True)
        label = _joined([each[:, 0] if each.shape[1:] == (1,) else each for each in labels])
        return DataBatch([_joined(data)], [label], pad, numpy.concatenate(indices).astype(numpy.uint64))

    def reset(self) -> None:
        if self._ahead is None:
            if not (self._wrapped and self._round):
                self._rewind()
            self._started = self._wrapped = False

    def _forget_wrap(self) -> None:
        self._wrapped = False

    def iter_next(self) -> bool:
        batch, self._ahead = self._ahead or self._read(), None
        self._batch = batch or self._batch
        return batch is not None

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        return DataBatch([self.getdata()], [self.getlabel()], self.getpad(), self.getindex())

    def _present(self) -> Any:
        return self._batch or self._ahead

    def getdata(self) -> NDArray:
        return self._present().data[0]

    def getlabel(self) -> NDArray:
        return self._present().label[0]

    def getindex(self) -> numpy.ndarray:
        return self._present().index

    def getpad(self) -> int:
        return self._present().pad
