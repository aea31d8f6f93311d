"""Batches of a dataset, made here or by workers."""

import functools as _functools
import itertools as _itertools
import pickle as _pickle
import weakref as _weakref
from collections.abc import Callable as _Callable
from collections.abc import Iterator as _Iterator
from multiprocessing.reduction import ForkingPickler  # noqa: F401  # for libraries' own loaders
from typing import Any as _Any

import numpy as _numpy

from ndgrad import context as _context
from ndgrad import ndarray as _nd
from ndgrad._base import checks as _checks
from ndgrad._base.borrowed import borrow as _borrow
from ndgrad._base.errors import InvalidType as _InvalidType
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._base.errors import MXNetError as _MXNetError
from ndgrad._core.dtypes import kind_of
from ndgrad._core.write import is_live as _is_live
from ndgrad._cuda.pinned import pinned as _pinned
from ndgrad._formats.identifiers import check_kept as _check_kept
from ndgrad._ops.shared.conversion import in_current_class as _in_current_class
from ndgrad.gluon.data import _seeds, _workers
from ndgrad.gluon.data import sampler as _sampler

__all__ = ["DataLoader", "default_batchify_fn", "default_mp_batchify_fn"]


def default_batchify_fn(data: _Any) -> _Any:
    """Stack samples along a new first axis, keeping their dtype. Tuples give a list with a batch for each field."""
    if not len(data):
        raise _InvalidValue("a batch needs at least one sample")
    if isinstance(data[0], tuple):
        if any(not isinstance(each, tuple) or len(each) != len(data[0]) for each in data):
            raise _InvalidValue(f"the first sample of a batch has {len(data[0])} fields, and another does not")
        return [default_batchify_fn(field) for field in zip(*data, strict=True)]
    if shapes := {each.shape for each in data if isinstance(each, _nd.NDArray | _numpy.ndarray)}:
        if len(shapes) > 1:
            shown = " and ".join(map(str, sorted(shapes)[:2]))
            raise _InvalidValue(f"samples of shapes {shown} do not stack; resize or pad them, or pass a batchify_fn")
        if isinstance(data[0], _nd.NDArray):
            return _in_current_class(_nd.stack(*data))
    try:
        host = _numpy.asarray(data)
    except ValueError:
        raise _InvalidValue("samples of different lengths do not stack; pad them, or pass a batchify_fn") from None
    if kind_of(host.dtype) not in "biuf":
        raise _InvalidType(f"samples of type {type(data[0]).__name__} do not make an array; pass a batchify_fn")
    if host.dtype == _numpy.float64 and not isinstance(data[0], _numpy.ndarray):
        _check_kept(data, host.dtype, "put identifiers in a field of their own, apart from the floats")
    return _in_current_class(_nd.array(host, dtype=host.dtype.name))


def default_mp_batchify_fn(data: _Any) -> _Any:
    """`default_batchify_fn`, with the batch on `cpu()`."""
    with _context.cpu():
        return _moved(default_batchify_fn(data), _context.cpu())


def _moved(batch: _Any, context: _context.Context | None) -> _Any:
    if context is None:
        return batch
    if isinstance(batch, _nd.NDArray):
        can_pin = not _is_live(batch) and context.device_id < _context.num_gpus()
        return _pinned(batch, context) if can_pin else batch.as_in_context(context)
    if isinstance(batch, dict):
        return {key: _moved(each, context) for key, each in batch.items()}
    if isinstance(batch, list | tuple):
        return getattr(batch, "_make", type(batch))([_moved(each, context) for each in batch])
    return batch


def _as_in_context(data: _Any, ctx: _context.Context) -> _Any:
    """For libraries' own loaders: the arrays in a batch, on `ctx`."""
    if isinstance(data, _nd.NDArray) and ctx.device_type != "cpu_pinned":
        return data.as_in_context(ctx)
    return [_as_in_context(each, ctx) for each in data] if isinstance(data, list | tuple) else _moved(data, ctx)


def _fetch(dataset: _Any, batchify_fn: _Callable[[_Any], _Any], indices: _Any) -> _Any:
    try:
        return batchify_fn([dataset[at] for at in indices])
    except StopIteration as error:  # which would end the epoch without a word
        raise _MXNetError("the dataset or batchify_fn raised StopIteration") from error


class _Epoch:
    """One epoch of a loader that has workers. It starts them, and they end with it."""

    def __init__(self, loader: "DataLoader") -> None:
        self._loader = _weakref.ref(loader)  # weak, as the loader may hold this iterator
        self._batch_sampler, self._pinned = loader._batch_sampler, loader._pinned
        self._prefetch, self._timeout = loader._prefetch, loader._timeout
        self._sent = self._received = 0
        self._finished = False
        fetch = loader._fetcher()
        seeds = _seeds.epoch_seeds(self._start_sampling, None if loader._thread_pool else fetch)
        self._pool = _workers.Pool(loader._num_workers, loader._thread_pool, fetch, seeds)
        self._send_ahead(self._prefetch)

    def _start_sampling(self) -> None:
        batches = iter(self._batch_sampler)
        self._batches = _itertools.chain(list(_itertools.islice(batches, 1)), batches)

    def _send_ahead(self, count: int) -> None:
        for indices in _itertools.islice(self._batches, max(0, self._received + count - self._sent)):
            self._pool.submit(self._sent, list(indices), self._received)
            self._sent += 1

    def _finish(self) -> None:
        self._finished = True
        self._pool.close()
        if (loader := self._loader()) is not None and loader._auto_reload and loader._ready is None:
            loader.refresh()

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> "_Epoch":
        return self

    def __next__(self) -> _Any:
        if self._finished:
            raise StopIteration
        if not self._pool.close.alive:
            raise _MXNetError("an earlier error stopped this iterator's workers; iterate over the loader anew")
        try:
            self._send_ahead(self._prefetch + 1)
            pending = self._received < self._sent
            batch, error = self._pool.answer(self._received, self._timeout) if pending else (None, None)
        except BaseException:
            self._pool.close()
            raise
        if not pending:
            self._finish()
            raise StopIteration
        self._received += 1
        if error is None:
            return _moved(batch, self._pinned)
        try:
            raise error
        finally:
            del error  # a cycle through the traceback would keep the workers alive

    next = __next__


class _MultiWorkerIter:
    """The base of an iterator over a library's own `multiprocessing.Pool`, such as GluonCV's.

    `worker_fn` gives a pickled batch. A subclass's `_push_next` puts the pool's promise of one into `_data_buffer`.
    """

    def __init__(
        self, worker_pool: _Any, batchify_fn: _Any, batch_sampler: _Any, pin_memory: bool = False,
        pin_device_id: int = 0, *, worker_fn: _Any, prefetch: int = 0, timeout: float | None = 120,
    ) -> None:  # fmt: skip
        self._worker_pool, self._worker_fn, self._batchify_fn = worker_pool, worker_fn, batchify_fn
        self._pin_memory, self._pin_device_id, self._timeout = pin_memory, pin_device_id, timeout
        self._batch_sampler, self._iter = batch_sampler, iter(batch_sampler)
        self._data_buffer: dict[int, _Any] = {}
        self._sent_idx = 0
        for _ in range(prefetch):
            self._push_next()

    def _push_next(self) -> None:
        for indices in _itertools.islice(self._iter, 1):
            job = indices, self._batchify_fn
            self._data_buffer[self._sent_idx] = self._worker_pool.apply_async(self._worker_fn, job)
            self._sent_idx += 1

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> "_MultiWorkerIter":
        return self

    def __next__(self) -> _Any:
        self._push_next()
        if not self._data_buffer:
            raise StopIteration
        batch = _pickle.loads(self._data_buffer.pop(min(self._data_buffer)).get(self._timeout))
        return _moved(batch, _context.cpu_pinned(self._pin_device_id) if self._pin_memory else None)

    next = __next__


class DataLoader:
    """Iterates over batches of `dataset`.

    The indices come from `batch_sampler`, or from `batch_size`, `last_batch`, and `shuffle` or `sampler`.
    `batchify_fn` joins a list of samples. `num_workers` forked processes, or threads with `thread_pool`, make up to
    `prefetch` batches ahead, by default two each; `timeout` limits the seconds spent waiting for one. With
    `auto_reload` they start on an epoch before it is asked for. `pin_memory` puts batches on `cpu_pinned`.
    """

    def __init__(
        self,
        dataset: _Any,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: _Any = None,
        last_batch: str | None = None,
        batch_sampler: _Any = None,
        batchify_fn: _Callable[[_Any], _Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float | None = 120,
        auto_reload: bool = False,
    ) -> None:
        if batch_sampler is not None:
            if shuffle or any(each is not None for each in (batch_size, sampler, last_batch)):
                raise _InvalidValue("batch_sampler takes the place of batch_size, shuffle, sampler and last_batch")
        elif batch_size is None:
            raise _InvalidValue("a DataLoader needs either batch_size or batch_sampler")
        elif shuffle and sampler is not None:
            raise _InvalidValue("sampler sets the order, so shuffle must be False")
        else:
            if sampler is None:
                sampler = (_sampler.RandomSampler if shuffle else _sampler.SequentialSampler)(len(dataset))
            batch_sampler = _sampler.BatchSampler(sampler, batch_size, last_batch or "keep")
        self._dataset, self._batch_sampler = dataset, batch_sampler
        self._num_workers = _checks.whole("num_workers", num_workers)
        self._prefetch = 2 * num_workers if prefetch is None else _checks.whole("prefetch", prefetch)
        self._timeout = None if timeout is None else _checks.within("timeout", timeout)
        self._batchify_fn = default_batchify_fn if batchify_fn is None else batchify_fn
        self._pinned = _context.cpu_pinned(pin_device_id) if pin_memory else None
        self._pin_memory, self._pin_device_id = pin_memory, pin_device_id  # subclasses read these
        self._thread_pool, self._auto_reload = thread_pool, auto_reload
        self._ready: _Epoch | None = None
        if auto_reload:
            self.refresh()

    def __getstate__(self) -> dict[str, _Any]:
        return vars(self) | dict(_ready=None)

    def _fetcher(self) -> _workers.Fetch:
        return _functools.partial(_fetch, self._dataset, self._batchify_fn)

    def __iter__(self) -> _Iterator[_Any]:
        if not self._num_workers:
            fetch = self._fetcher()
            return (_moved(fetch(indices), self._pinned) for indices in self._batch_sampler)
        ready, self._ready = self._ready, None
        return _Epoch(self) if ready is None else ready

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def refresh(self) -> None:
        """Have the workers start on the next epoch now, from the dataset as it is now."""
        self.clean()
        if self._num_workers:
            self._ready = _Epoch(self)

    def clean(self) -> None:
        """Drop an epoch that was started ahead, with its workers."""
        self._ready = None


_borrow(globals(), "context is_np_array is_np_shape nd")
