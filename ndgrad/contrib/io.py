"""A Gluon loader as an iterator for `mod.Module`."""

from typing import Any as _Any

from ndgrad import ndarray as _nd
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._formats.identifiers import check_kept as _check_kept
from ndgrad.io import DataDesc, DataIter

__all__ = ["DataLoaderIter"]


class DataLoaderIter(DataIter):
    """`loader` gives pairs of data and labels, which are cast to `dtype`. Zeros fill up a short batch."""

    def __init__(
        self, loader: _Any, data_name: str = "data", label_name: str = "softmax_label", dtype: _Any = "float32"
    ) -> None:
        self._loader, self.dtype = loader, dtype
        self.reset()
        self._ahead = next(self._batches, None)
        if self._ahead is None or len(self._ahead) != 2:
            raise _InvalidValue("DataLoaderIter needs a loader that gives pairs of data and labels")
        data, label = self._ahead
        super().__init__(len(data))
        self.provide_data = [DataDesc(data_name, data.shape, dtype)]
        self.provide_label = [DataDesc(label_name, label.shape, dtype)]

    def reset(self) -> None:
        self._batches, self._ahead = iter(self._loader), None

    def iter_next(self) -> bool:
        self._batch: _Any = next(self._batches, None) if self._ahead is None else self._ahead
        self._ahead = None
        return self._batch is not None

    def _filled(self, array: _nd.NDArray) -> list[_nd.NDArray]:
        if self.getpad() < 0:
            raise _InvalidValue(f"a batch has {len(array)} samples, more than the {self.batch_size} of the first")
        _check_kept(array, self.dtype, "give DataLoaderIter a wider dtype")
        whole = _nd.zeros((self.batch_size, *array.shape[1:]), array.context, self.dtype)
        whole[: len(array)] = array.astype(self.dtype)
        return [whole]

    def getdata(self) -> list[_nd.NDArray]:
        return self._filled(self._batch[0])

    def getlabel(self) -> list[_nd.NDArray]:
        return self._filled(self._batch[1])

    def getpad(self) -> int:
        return self.batch_size - len(self._batch[0])
