"""Page-locked memory on the host, from which a GPU copies while the host goes on.

Locking pages is slow, so buffers are kept for reuse. The methods of PinnedMemory need the GPU's context.
"""

import collections
import threading
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.device import device_of
from ndgrad._core.host import copied_into

MOST_IDLE = 1 << 30  # bytes that wait for reuse, and likewise for their copies


class Lease:
    """A buffer, until the last reference to this goes, which may be on any thread and with no context."""

    def __init__(self, buffer: numpy.ndarray, spare: list[numpy.ndarray]) -> None:
        self.buffer, self._spare = buffer, spare

    def __del__(self) -> None:
        self._spare.append(self.buffer)


class PinnedMemory:
    def __init__(self, gpu: Any) -> None:
        self._gpu, self._lock = gpu, threading.RLock()
        self._spare: dict[int, list[numpy.ndarray]] = collections.defaultdict(list)  # by size
        self._events: list[Any] = []  # that are free
        # For each copy under way: the event that follows it, what holds its source, and its bytes.
        self._sending: collections.deque[tuple[Any, Any, int]] = collections.deque()
        self._bytes_sending = 0

    def lease(self, nbytes: int) -> Lease:
        driver, size = self._gpu.driver, 1 << (nbytes - 1).bit_length()
        with self._lock:
            self._drop_finished()
            spare = self._spare[size]
            if spare:
                return Lease(spare.pop(), spare)
            if sum([each * len(buffers) for each, buffers in self._spare.items()]) > MOST_IDLE:
                self.free_spare()
            return Lease(driver.pagelocked_empty(size, numpy.uint8, mem_flags=driver.host_alloc_flags.PORTABLE), spare)

    def stage(self, target: int, source: memoryview) -> None:
        """Upload memory that may change once this returns."""
        lease = self.lease(source.nbytes)
        lease.buffer[: source.nbytes] = source
        self.send(target, lease.buffer[: source.nbytes], lease)

    def send(self, target: int, source: Any, holder: Any) -> None:
        """Upload pinned memory, which stays as it is while `holder` lives."""
        driver, stream = self._gpu.driver, self._gpu.stream
        with self._lock:
            self._drop_finished()
            event = self._events.pop() if self._events else driver.Event(driver.event_flags.DISABLE_TIMING)
            driver.memcpy_htod_async(target, source, stream)
            event.record(stream)
            self._sending.append((event, holder, source.nbytes))
            self._bytes_sending += source.nbytes

    def _drop_finished(self) -> None:
        """A host that is very far ahead of the GPU waits here."""
        while self._sending and (self._bytes_sending > MOST_IDLE or self._sending[0][0].query()):
            if self._bytes_sending > MOST_IDLE:
                self._sending[0][0].synchronize()
            event, _, nbytes = self._sending.popleft()
            self._events.append(event)
            self._bytes_sending -= nbytes

    def free_spare(self) -> None:
        with self._lock:
            self._drop_finished()
            for buffers in self._spare.values():
                while buffers:
                    buffers.pop().base.free()  # type: ignore[union-attr]


def pinned(x: NDArray, context: Any) -> NDArray:
    """A copy with no history on `context`, a `cpu_pinned` one, in memory that the GPU of that number has locked."""
    gpu: Any = device_of(type(context)("gpu", context.device_id))
    lease = gpu.call(gpu.pinned.lease, max(x.size * numpy.dtype(x.dtype).itemsize, 1))
    return copied_into(x, lease.buffer, lease, context)
