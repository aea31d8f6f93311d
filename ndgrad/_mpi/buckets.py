"""Sums and broadcasts of many arrays. Small ones travel together, and all buckets are under way at once.

They belong inside a `World.exchange`.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy

from ndgrad._core import dlpack
from ndgrad._core.array import NDArray, as_legacy
from ndgrad._core.device import device_of
from ndgrad._core.operator import published
from ndgrad._mpi.world import world
from ndgrad._primitives import layout

BUCKET = 1 << 20  # elements
_pinned: dict[int, list[numpy.ndarray]] = {}  # spare buffers by their size, since pinning is slow


class _Bucket:
    """A flat copy of some arrays, in `memory` that MPI can reach: pinned host memory, if it cannot read a GPU's."""

    def __init__(self, arrays: list[NDArray], widen: bool) -> None:
        context, self.arrays = arrays[0].context, arrays
        parts = [layout.reshape(as_legacy(each).as_in_context(context), (each.size,)) for each in arrays]
        flat = layout.concat(*parts, 0)
        self.flat = published(layout.widened(flat) if widen else flat)
        self.dtype, self.gpu = numpy.dtype(self.flat._type), device_of(context)
        self.address, nbytes = dlpack.export_address(self.flat), self.flat.size * self.dtype.itemsize
        self.staging = self._pinned(nbytes) if self.gpu and nbytes and not world().is_cuda_aware else None
        self.memory = (
            world().mpi.buffer.fromaddress(self.address, nbytes) if self.staging is None else self.staging[:nbytes]
        )
        if self.staging is not None:
            self._copy("memcpy_dtoh_async", self.memory, self.address)
        if self.gpu:
            self.gpu.synchronize()

    def _pinned(self, nbytes: int) -> numpy.ndarray:
        gpu: Any = self.gpu
        spare = _pinned.setdefault(size := 1 << (nbytes - 1).bit_length(), [])
        portable = gpu.driver.host_alloc_flags.PORTABLE
        return spare.pop() if spare else gpu.call(gpu.driver.pagelocked_empty, size, numpy.uint8, "C", portable)

    def _copy(self, function: str, target: Any, source: Any) -> None:
        gpu: Any = self.gpu
        gpu.call(getattr(gpu.driver, function), target, source, gpu.stream)

    def results(self) -> Iterator[NDArray]:
        if self.gpu and self.staging is not None:
            self._copy("memcpy_htod_async", self.address, self.memory)
            self.gpu.synchronize()
            _pinned[self.staging.size].append(self.staging)
        for like, end in zip(self.arrays, itertools.accumulate(each.size for each in self.arrays), strict=True):
            part = published(layout.reshape(layout.part(self.flat, 0, end - like.size, like.size), like.shape))
            yield part.astype(like._type, copy=False).as_in_context(like.context)


def _sorted_into_buckets(arrays: Sequence[NDArray]) -> list[list[int]]:
    """By sizes and dtypes alone, on which the ranks have agreed."""
    buckets: list[list[int]] = []
    filling: dict[Any, tuple[list[int], int]] = {}
    for at, array in enumerate(arrays):
        members, size = filling.get(array._type, ([], 0))
        if not members or size + array.size > BUCKET:
            members, size = [], 0
            buckets.append(members)
        members.append(at)
        filling[array._type] = members, size + array.size
    return buckets


def _exchanged(
    arrays: Sequence[NDArray], widen: bool, start: Callable[[_Bucket], Any]
) -> Iterator[tuple[int, NDArray]]:
    started = []
    for members in _sorted_into_buckets(arrays):
        bucket = _Bucket([arrays[at] for at in members], widen)
        world().lent.append(bucket)
        started.append((members, bucket, start(bucket)))
    for members, bucket, request in started:
        world().wait(request)
        yield from zip(members, bucket.results(), strict=True)


def summed(arrays: Sequence[NDArray]) -> Iterator[tuple[int, NDArray]]:
    """Each array's position and its sum over the ranks, as its bucket arrives. float16 adds up in float32."""
    mpi, comm = world().mpi, world().comm

    def start(bucket: _Bucket) -> Any:
        operation = mpi.LOR if bucket.dtype == bool else mpi.SUM
        return comm.Iallreduce(mpi.IN_PLACE, [bucket.memory, mpi.Datatype.fromcode(bucket.dtype.char)], operation)

    return _exchanged(arrays, True, start)


def from_first(arrays: Sequence[NDArray]) -> Iterator[tuple[int, NDArray]]:
    """Each array's position, and rank 0's values for it."""
    return _exchanged(arrays, False, lambda bucket: world().comm.Ibcast([bucket.memory, world().mpi.BYTE]))
