"""Batches from LibSVM files."""

import functools
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidValue
from ndgrad._core.array import NDArray
from ndgrad._formats import files, libsvm
from ndgrad.context import cpu
from ndgrad.io import _options
from ndgrad.io._rows import Rows, ready_in_both
from ndgrad.io._stream import MXDataIter, Samples


def _width(name: str, shape: Any) -> int:
    lengths = _options.shape(name, shape)
    if len(lengths) != 1:
        raise InvalidValue(f"{name} must have one length, got {lengths}")
    return lengths[0]


def _matrix(block: libsvm.Block, width: int) -> NDArray:
    stored = slice(block.indptr[0], block.indptr[-1])
    components = block.values[stored], block.indices[stored], block.indptr - stored.start
    return nd.sparse.csr_matrix(components, (len(block), width), cpu())


class LibSVMIter(MXDataIter):
    """Each line of `data_libsvm`, a file or a folder of them, is a sample: a label, and `index:value` pairs.

    The data comes as csr matrices. Indices count from 0, and the values for one index add up. With `label_libsvm`, the
    labels are that file's pairs. `num_parts` and `part_index` choose one of some equal runs of the lines.
    """

    def __init__(
        self, *, data_libsvm: files.Path, data_shape: Any, batch_size: int, label_libsvm: files.Path | None = "NULL",
        label_shape: Any = (1,), num_parts: int = 1, part_index: int = 0, round_batch: bool = True, dtype: Any = None,
        data_name: str = "data", label_name: str = "softmax_label", **hints: Any,
    ) -> None:  # fmt: skip
        _options.refuse_others(self, hints)
        dtype = _options.dtype(dtype, "float16 float32 float64 int8 uint8 int32 int64")
        self._width, self._label_width = _width("data_shape", data_shape), _width("label_shape", label_shape)
        self._data, self._labels = Rows(data_libsvm, functools.partial(libsvm.read, self._width, dtype)), None
        if label_libsvm is not None and label_libsvm != "NULL":
            if self._label_width == 1:
                raise InvalidValue("label_libsvm is for index:value pairs, and needs a label_shape above 1")
            self._labels = Rows(label_libsvm, functools.partial(libsvm.read, self._label_width, dtype))
        elif self._label_width != 1:
            raise InvalidValue(f"a line has one label, so a label_shape of {self._label_width} needs label_libsvm")
        self._part = _options.part(2**62, num_parts, part_index)
        if len(self._part) < 2**62:
            self._part = _options.part(self._skip(2**62), num_parts, part_index)
        super().__init__(batch_size, round_batch, data_name, label_name, self._data.name)

    def _skip(self, count: int) -> int:
        """Go to the row after the first `count`, or to the end. Gives how many were passed."""
        sources = [each for each in (self._data, self._labels) if each]
        for each in sources:
            each.rewind()
        while passed := min(count - self._data.taken, ready_in_both(self._data, self._labels)):
            for each in sources:
                each.take(passed)
        return self._data.taken

    def _rewind(self) -> None:
        self._skip(self._part.start)

    def _take(self, count: int) -> Samples | None:
        data, labels = self._data, self._labels
        if not (count := min(count, self._part.stop - data.taken, ready_in_both(data, labels))):
            return None
        index, block = numpy.arange(data.taken, data.taken + count) - self._part.start, data.take(count)
        label = block.labels if labels is None else _matrix(labels.take(count), self._label_width)
        return _matrix(block, self._width), label, index
