"""Batches from CSV files."""

import functools
import math
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy

from ndgrad._formats import files, tables
from ndgrad.io import _options
from ndgrad.io._rows import Rows, ready_in_both
from ndgrad.io._stream import MXDataIter, Samples


def _blocks(shape: tuple[int, ...], dtype: Any, name: str, source: BinaryIO | None) -> Iterator[numpy.ndarray]:
    return (block.reshape(len(block), *shape) for block in tables.read_csv(name, math.prod(shape), dtype, source))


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
        self._data = Rows(data_csv, functools.partial(_blocks, _options.shape("data_shape", data_shape), dtype))
        self._labels = None
        if label_csv is not None and label_csv != "NULL":
            self._labels = Rows(
                label_csv, functools.partial(_blocks, _options.shape("label_shape", label_shape), dtype)
            )
        super().__init__(batch_size, round_batch, data_name, label_name, self._data.name)

    def _rewind(self) -> None:
        self._data.rewind()
        if self._labels:
            self._labels.rewind()

    def _take(self, count: int) -> Samples | None:
        data, labels = self._data, self._labels
        if not (count := min(count, ready_in_both(data, labels))):
            return None
        index, rows = numpy.arange(data.taken, data.taken + count), data.take(count)
        return rows, labels.take(count) if labels else numpy.zeros(count, rows.dtype), index
