"""Batches from CSV files."""

import math
import os
from collections.abc import Iterator
from typing import Any

import numpy

from ndgrad._base.errors import InvalidValue
from ndgrad._formats import files, tables
from ndgrad._formats.held import HeldFile
from ndgrad.io import _options
from ndgrad.io._stream import MXDataIter, Samples

_MOST_HELD = 64  # files kept open; a folder can have more than a process may open


def _files(path: str) -> list[str]:
    if os.path.isdir(path):
        found = [os.path.join(path, name) for name in sorted(os.listdir(path)) if name[0] not in "._"]
        return [os.path.abspath(each) for each in found if os.path.isfile(each)]
    if ";" in path and not os.path.exists(path):
        return [name for each in path.split(";") if each for name in _files(each)]
    return [os.path.abspath(path)]


class _Rows:
    """The rows of some files, of which only a block is in memory."""

    def __init__(self, path: files.Path, shape: tuple[int, ...], dtype: Any) -> None:
        self.name, self._shape, self._dtype = files.name_of(path), shape, dtype
        self._files = _files(self.name)
        self._held = {name: HeldFile(name) for name in self._files[:_MOST_HELD] if os.path.isfile(name)}
        self._opened: set[str] = set()

    def _read(self) -> Iterator[numpy.ndarray]:
        for name in self._files:
            if name in self._opened and files.can_be_read_once(name):
                advice = "save it as a file, or give round_batch=False if only the last batch is short"
                raise InvalidValue(f"{name}: a pipe cannot be read again; {advice}")
            self._opened.add(name)
            source = self._held[name].reader() if name in self._held else None
            yield from tables.read_csv(name, math.prod(self._shape), self._dtype, source)

    def rewind(self) -> None:
        self._blocks = self._read()
        self._block, self.taken = numpy.empty(0), 0
        self._fault: Exception | None = None

    def ready(self) -> int:
        """How many rows can be taken now, which is 0 only at the end."""
        if self._fault:  # the rows after it must not pass for an ordinary end
            raise self._fault
        if not len(self._block):
            try:
                self._block = next(self._blocks, self._block)
            except Exception as error:
                self._fault = error
                raise
        return len(self._block)

    def take(self, count: int) -> numpy.ndarray:
        rows, self._block = self._block[:count], self._block[count:]
        self.taken += count
        return rows.reshape(count, *self._shape)


class CSVIter(MXDataIter):
    """Each row of `data_csv`, a file or a folder of them, is a sample. Without `label_csv` the labels are 0."""

    def __init__(
        self,
        *,
        data_csv: files.Path,
        data_shape: Any,
        batch_size: int,
        label_csv: files.Path | None = "NULL",
        label_shape: Any = (1,),
        round_batch: bool = True,
        dtype: Any = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        **hints: Any,
    ) -> None:
        _options.refuse_others(self, hints)
        dtype = _options.dtype(dtype, "float16 float32 float64 int8 uint8 int32 int64")
        self._data = _Rows(data_csv, _options.shape("data_shape", data_shape), dtype)
        self._labels = None
        if label_csv is not None and label_csv != "NULL":
            self._labels = _Rows(label_csv, _options.shape("label_shape", label_shape), dtype)
        super().__init__(batch_size, round_batch, data_name, label_name, self._data.name)

    def _rewind(self) -> None:
        self._data.rewind()
        if self._labels:
            self._labels.rewind()

    def _take(self, count: int) -> Samples | None:
        data, labels = self._data, self._labels
        if labels and bool(data.ready()) != bool(labels.ready()):
            short, long = (labels, data) if data.ready() else (data, labels)
            raise InvalidValue(f"{short.name} ends after {short.taken} rows, but {long.name} has more")
        if not (count := min(count, data.ready(), (labels or data).ready())):
            return None
        index, rows = numpy.arange(data.taken, data.taken + count), data.take(count)
        return rows, labels.take(count) if labels else numpy.zeros(count, rows.dtype), index
