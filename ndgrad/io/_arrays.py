"""Batches from arrays in memory."""

from collections.abc import Mapping
from typing import Any

import numpy

from ndgrad import autograd
from ndgrad import ndarray as nd
from ndgrad._base.checks import check_choice, whole
from ndgrad._base.errors import InvalidType, Mismatch
from ndgrad._core.array import NDArray, as_nd, like
from ndgrad._formats.identifiers import dtype_for
from ndgrad._ops.shared.conversion import is_from_scipy
from ndgrad.io._base import DataBatch, DataDesc, DataIter

Named = list[tuple[str, NDArray]]


def _named(role: str, given: Any, name: str, keep_dtype: bool) -> Named:
    if given is None:
        return []
    if not isinstance(given, Mapping):
        arrays = given if isinstance(given, list | tuple) else [given]
        given = {name if len(arrays) == 1 else f"_{at}_{name}": each for at, each in enumerate(arrays)}
    named = []
    for key in sorted(given):
        array = given[key]
        if is_from_scipy(array):
            array = nd.array(array, dtype=dtype_for(array.tocsr().data))
        elif not isinstance(array, NDArray):
            if not isinstance(array, list | tuple) and not hasattr(array, "__array__"):
                raise InvalidType(f"{role} {key!r} must be an array with a row per sample, got {type(array).__name__}")
            array = nd.array(numpy.asarray(array), dtype=dtype_for(array))
        elif not keep_dtype:
            array = array.astype(dtype_for(array), copy=False)
        if not array.ndim:
            raise Mismatch(f"{role} {key!r} has no axis of samples")
        if array.stype == "row_sparse":  # which has no slices
            array = array.tostype("csr" if array.ndim == 2 else "default")
        named.append((key, array))
    return named


def _rows(array: NDArray, rows: Any) -> NDArray:
    return like(nd.take(as_nd(array), nd.array(rows, array.context, numpy.int64)), array)


class NDArrayIter(DataIter):
    """Batches along the first axis of `data` and `label`: each an array, a list of arrays, or a dict by name.

    Samples that do not fill a last batch are topped up from the start ('pad'), left out ('discard'), or put at the
    front of the next epoch ('roll_over'). `shuffle` follows `numpy.random.seed`. As in MXNet, values become
    float32, except those of an NDArray that is not shuffled, and those among which it would round a whole number.
    A sparse or SciPy matrix gives csr batches.
    """

    def __init__(
        self, data: Any, label: Any = None, batch_size: int = 1, shuffle: bool = False, last_batch_handle: str = "pad",
        data_name: str = "data", label_name: str = "softmax_label", layout: str = "NCHW",
    ) -> None:  # fmt: skip
        super().__init__(whole("batch_size", batch_size, 1))
        self.last_batch_handle = check_choice("last_batch_handle", last_batch_handle, "pad", "discard", "roll_over")
        self.data = _named("data", data, data_name, not shuffle)
        self.label = _named("label", label, label_name, not shuffle)
        if not self.data:
            raise Mismatch("data must hold at least one array")
        self.num_data, self.shuffle, self.layout = self.data[0][1].shape[0], shuffle, layout
        for name, array in self.data + self.label:
            if array.shape[0] != self.num_data:
                raise Mismatch(f"{name!r} has {array.shape[0]} samples, but {self.data[0][0]!r} has {self.num_data}")
        self.idx, self.num_source = numpy.arange(self.num_data), len(self.data + self.label)
        self._carried: dict[tuple[bool, str], NDArray] = {}
        self._first = 0  # where this epoch starts: below 0 by the number of carried samples
        self._restart(0)

    @property
    def data_list(self) -> list[NDArray]:
        return [array for _, array in self.data + self.label]

    def _described(self, named: Named) -> list[DataDesc]:
        return [DataDesc(name, (self.batch_size, *x.shape[1:]), x.dtype, self.layout) for name, x in named]

    @property
    def provide_data(self) -> list[DataDesc]:
        return self._described(self.data)

    @property
    def provide_label(self) -> list[DataDesc]:
        return self._described(self.label)

    def _restart(self, carried: int) -> None:
        self._carried = {
            (named is self.label, name): self._window(named, name, array, self.num_data - carried, carried).copy()
            for named in (self.data, self.label)
            for name, array in named
            if carried
        }
        self._first, self.cursor = -carried, -carried - self.batch_size
        if self.shuffle and self.num_data:
            numpy.random.shuffle(self.idx)
            with autograd.pause():
                self.data = [(name, _rows(array, self.idx)) for name, array in self.data]
                self.label = [(name, _rows(array, self.idx)) for name, array in self.label]

    def hard_reset(self) -> None:
        """Start a new epoch, without the samples that would roll over."""
        self._restart(0)

    def reset(self) -> None:
        """Start a new epoch."""
        ran_out = self.last_batch_handle == "roll_over" and self.cursor + self.batch_size > self.num_data
        self._restart((self.num_data - self._first) % self.batch_size if ran_out else 0)

    def next(self) -> DataBatch:
        batch = super().next()
        batch._is_rolled_over, batch._is_cut_by_rows = self.cursor < 0, DataDesc.get_batch_axis(self.layout) != 0
        return batch

    def iter_next(self) -> bool:
        self.cursor += self.batch_size
        return self.cursor + (1 if self.last_batch_handle == "pad" else self.batch_size) <= self.num_data

    def _window(self, named: Named, name: str, array: NDArray, start: int, count: int) -> NDArray:
        if start < 0:
            front = self._carried[named is self.label, name]
            return like(nd.concat(as_nd(front), as_nd(array)[: start + count], dim=0), array)
        if start + count <= self.num_data:
            return array[start : start + count]
        return _rows(array, numpy.arange(start, start + count) % self.num_data)

    def _batch(self, named: Named) -> list[NDArray]:
        if not self._first <= self.cursor < self.num_data:
            raise Mismatch("there is no present batch: call iter_next(), and reset() after the last")
        return [self._window(named, name, array, self.cursor, self.batch_size) for name, array in named]

    def getdata(self) -> list[NDArray]:
        return self._batch(self.data)

    def getlabel(self) -> list[NDArray]:
        return self._batch(self.label)

    def getpad(self) -> int:
        """How many samples were added at the end, or carried over from the last epoch."""
        return max(self.cursor + self.batch_size - self.num_data, -self.cursor, 0)
