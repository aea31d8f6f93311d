"""Sums and broadcasts of many arrays. Small ones travel together, and all buckets are under way at once.

They belong inside a `World.exchange`.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy

from ndgrad._base.types import DType
from ndgrad._core import dlpack
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.device import device_of
from ndgrad._core.dtypes import compute_dtype
from ndgrad._core.operator import published
from ndgrad._mpi.world import world
from ndgrad._primitives import layout
from ndgrad.context import Context

BUCKET = 1 << 20  # elements
PIECE = 1 << 30  # bytes in one call, since counts have 32 bits before MPI 4
_pinned: dict[int, list[numpy.ndarray]] = {}  # spare buffers by their size, since pinning is slow


def _on(context: Context, array: NDArray) -> NDArray:
    return array if array.context is context else array.as_in_context(context)


class _Bucket:
    """A flat copy of some arrays, in `memory` that MPI can reach: pinned host memory, if it cannot read a GPU's."""

    def __init__(self, arrays: list[NDArray], dtype: DType) -> None:
        context, self.arrays = arrays[0].context, arrays
        parts = [layout.reshape(_on(context, as_nd(each)), (each.size,)) for each in arrays]
        self.flat = published(layout.astype(layout.concat(*parts, 0), dtype))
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
        world().lent.append(self)

    def _pinned(self, nbytes: int) -> numpy.ndarray:
        gpu: Any = self.gpu
        spare = _pinned.setdefault(size := 1 << (nbytes - 1).bit_length(), [])
        if not spare:
            portable = gpu.driver.host_alloc_flags.PORTABLE
            spare.append(gpu.call(gpu.driver.pagelocked_empty, size, numpy.uint8, "C", portable))
            gpu.cache.setdefault("pinned", []).append(spare[-1])  # PyCUDA cannot free it on just any thread
        return spare.pop()

    def _copy(self, function: str, target: Any, source: Any) -> None:
        gpu: Any = self.gpu
        gpu.call(getattr(gpu.driver, function), target, source, gpu.stream)

    def pieces(self) -> list[Any]:
        return [self.memory[at : at + PIECE] for at in range(0, len(self.memory), PIECE)]

    def results(self, divisor: int = 1) -> Iterator[NDArray]:
        if self.gpu and self.staging is not None:
            self._copy("memcpy_htod_async", self.address, self.memory)
            self.gpu.synchronize()
            _pinned[self.staging.size].append(self.staging)
        flat, start = layout.astype(self.flat / divisor if divisor > 1 else self.flat, self.arrays[0]._type), 0
        for like in self.arrays:
            yield _on(like.context, published(layout.reshape(layout.part(flat, 0, start, like.size), like.shape)))
            start += like.size


def _sorted_into_buckets(arrays: Sequence[NDArray], places: range) -> list[list[int]]:
    """By sizes and dtypes alone, on which the ranks have agreed."""
    buckets: list[list[int]] = []
    filling: dict[Any, tuple[list[int], int]] = {}
    for at in places:
        dtype, count = arrays[at]._type, arrays[at].size
        members, size = filling.get(dtype, ([], 0))
        if not members or size + count > BUCKET:
            members, size = [], 0
            buckets.append(members)
        members.append(at)
        filling[dtype] = members, size + count
    return buckets


def _finished(started: list[tuple[list[int], _Bucket, list[Any], int]]) -> Iterator[tuple[int, NDArray]]:
    for members, bucket, requests, divisor in started:
        for request in requests:
            world().wait(request)
        yield from zip(members, bucket.results(divisor), strict=True)


def summed(arrays: Sequence[NDArray], averaged: int = 0) -> Iterator[tuple[int, NDArray]]:
    """Each array's position and its sum over the ranks, as its bucket arrives; for the last `averaged` ones, the mean.

    float16 adds up in float32. A mean is taken in float64, so that equal values stay as they are.
    """
    mpi, comm, started, count = world().mpi, world().comm, [], len(arrays) - averaged
    for members in _sorted_into_buckets(arrays, range(count)) + _sorted_into_buckets(arrays, range(count, len(arrays))):
        is_mean, dtype = members[0] >= count, arrays[members[0]]._type
        wide = numpy.float64 if is_mean else compute_dtype(dtype)
        bucket = _Bucket([arrays[at] for at in members], wide)
        datatype, operation = mpi.Datatype.fromcode(bucket.dtype.char), mpi.LOR if dtype is numpy.bool_ else mpi.SUM
        requests = [comm.Iallreduce(mpi.IN_PLACE, [piece, datatype], operation) for piece in bucket.pieces()]
        started.append((members, bucket, requests, comm.size if is_mean else 1))
    return _finished(started)


def from_first(arrays: Sequence[NDArray]) -> Iterator[tuple[int, NDArray]]:
    """Each array's position, and rank 0's values for it."""
    started = []
    for members in _sorted_into_buckets(arrays, range(len(arrays))):
        bucket = _Bucket([arrays[at] for at in members], arrays[members[0]]._type)
        requests = [world().comm.Ibcast([piece, world().mpi.BYTE]) for piece in bucket.pieces()]
        started.append((members, bucket, requests, 1))
    return _finished(started)
