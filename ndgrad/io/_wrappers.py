"""Iterators over other iterators."""

import atexit
import copy
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from ndgrad._base.checks import whole
from ndgrad._base.errors import Mismatch
from ndgrad._core.array import NDArray
from ndgrad.context import current_context
from ndgrad.io._base import DataDesc, DataIter, forget_wrap


class _WholeBatchIter(DataIter):
    """`iter_next` leaves a whole batch in `current_batch`."""

    current_batch: Any = None

    def next(self) -> Any:
        if not self.iter_next():
            raise StopIteration
        return self.current_batch

    def getdata(self) -> Any:
        return self.current_batch.data

    def getlabel(self) -> Any:
        return self.current_batch.label

    def getindex(self) -> Any:
        return self.current_batch.index

    def getpad(self) -> Any:
        return self.current_batch.pad


def _next_of(source: Any) -> Any:
    """None at the end. Iterators written for Python 2 have only `next`."""
    try:
        return source.next() if hasattr(source, "next") else next(source)
    except StopIteration:
        return None


class ResizeIter(_WholeBatchIter):
    """Epochs of `size` batches. `data_iter` starts again when it runs out, and with `reset_internal` at `reset`."""

    def __init__(self, data_iter: Any, size: float, reset_internal: bool = True) -> None:
        super().__init__(getattr(data_iter, "batch_size", 0))
        self.size = whole("size", int(size) if isinstance(size, float) and size.is_integer() else size)
        self.data_iter, self.reset_internal, self.cur = data_iter, reset_internal, 0
        for name in "provide_data", "provide_label", "default_bucket_key":
            if hasattr(data_iter, name):
                setattr(self, name, getattr(data_iter, name))

    def _forget_wrap(self) -> None:
        if self.reset_internal:
            forget_wrap(self.data_iter)

    def reset(self) -> None:
        self.cur = 0
        if self.reset_internal:
            self.data_iter.reset()

    def iter_next(self) -> bool:
        if self.cur >= self.size:
            return False
        if (batch := _next_of(self.data_iter)) is None:
            self.data_iter.reset()
            if (batch := _next_of(self.data_iter)) is None:
                raise Mismatch("the iterator to resize gives no batch, even after reset()")
        self.current_batch, self.cur = batch, self.cur + 1
        return True


_UNFINISHED: "weakref.WeakSet[_Fetch]" = weakref.WeakSet()


class _Fetch(threading.Thread):
    """One batch. No thread waits for work, so a dropped iterator leaves none behind."""

    def __init__(self, source: Any) -> None:
        super().__init__(daemon=True)
        self._source, self._place = source, copy.copy(current_context())
        self.batch: Any = None
        self.error: BaseException | None = Mismatch("a PrefetchingIter from another process needs reset() first")
        _UNFINISHED.add(self)
        self.start()

    def run(self) -> None:
        try:
            with self._place:
                self.batch, self.error = _next_of(self._source), None
        except BaseException as error:
            self.error = error


@atexit.register
def _let_fetches_finish() -> None:
    for each in list(_UNFINISHED):
        each.join(timeout=1)  # a kernel should not outlive Python, but a stuck source must not hold it up


def _joined(lists: list[Any]) -> list[Any]:
    """Lazy copies, since a source may fill the same arrays for its next batch."""
    return [each.copy() if isinstance(each, NDArray) else each for arrays in lists for each in arrays or ()]


class PrefetchingIter(_WholeBatchIter):
    """Joins the batches of `iters`, which threads read one step ahead. `next` raises what a source raised.

    `rename_data` and `rename_label` have a dict of new names for each source.
    """

    def __init__(
        self, iters: Any, rename_data: Sequence[Mapping[str, str]] | None = None,
        rename_label: Sequence[Mapping[str, str]] | None = None,
    ) -> None:  # fmt: skip
        self.iters = list(iters) if isinstance(iters, list | tuple) else [iters]
        self.n_iter, self.rename_data, self.rename_label = len(self.iters), rename_data, rename_label
        if not self.iters or any(each and len(each) != self.n_iter for each in (rename_data, rename_label)):
            raise Mismatch("PrefetchingIter needs at least one iterator, and a dict of new names for each or for none")
        first = self.provide_data[0]
        super().__init__(first[1][max(DataDesc.get_batch_axis(getattr(first, "layout", None)), 0)])
        if hasattr(self.iters[0], "default_bucket_key"):
            self.default_bucket_key = self.iters[0].default_bucket_key
        self._fetches = [_Fetch(each) for each in self.iters]

    def _described(self, role: str, owners: list[Any]) -> list[Any]:
        def renamed(desc: Any, names: Mapping[str, str]) -> Any:
            if desc[0] not in names:
                return desc
            extras = (desc.dtype, desc.layout) if isinstance(desc, DataDesc) else ()
            return DataDesc(names[desc[0]], desc[1], *extras)

        renames = getattr(self, f"rename_{role}") or [{}] * len(owners)
        return [
            renamed(desc, names)
            for owner, names in zip(owners, renames, strict=True)
            for desc in getattr(owner, f"provide_{role}", None) or ()
        ]

    @property
    def provide_data(self) -> list[Any]:
        return self._described("data", self.iters)

    @property
    def provide_label(self) -> list[Any]:
        return self._described("label", self.iters)

    def _finished(self) -> list[_Fetch]:
        for each in self._fetches:
            each.join()
        return self._fetches

    def _forget_wrap(self) -> None:
        self._finished()
        for each in self.iters:
            forget_wrap(each)

    def reset(self) -> None:
        self._finished()
        for each in self.iters:
            each.reset()
        self._fetches = [_Fetch(each) for each in self.iters]

    def iter_next(self) -> bool:
        """After an error or the last batch, each call gives the same answer until `reset`."""
        for each in self._finished():
            if each.error is not None:
                raise each.error
        batches = [each.batch for each in self._fetches]
        if all(each is None for each in batches):
            return False
        if any(each is None for each in batches) or len({getattr(each, "pad", None) or 0 for each in batches}) > 1:
            raise Mismatch("the iterators of a PrefetchingIter must have equally many samples")
        self.current_batch = batch = copy.copy(batches[0])
        batch.data, batch.label = _joined([x.data for x in batches]), _joined([x.label for x in batches])
        for role in "data", "label":
            is_stated = all(getattr(each, f"provide_{role}", None) is not None for each in batches)
            setattr(batch, f"provide_{role}", self._described(role, batches) if is_stated else None)
        self._fetches = [_Fetch(each) for each in self.iters]
        return True
