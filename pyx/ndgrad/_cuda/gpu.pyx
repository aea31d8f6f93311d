"""One GPU: its primary context, its stream and its pool of memory.

PyCUDA aborts the process if a thread ends with a context pushed, or if some of its objects die without one.
So the context is pushed only for the length of a call, and PyCUDA's objects die only inside such a call.
"""

cimport cython
from cpython.buffer cimport PyBUF_READ, PyBUF_WRITE
from cpython.memoryview cimport PyMemoryView_FromMemory
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t

from ndgrad._core.device cimport Device
from ndgrad._core.storage cimport Block
from ndgrad._cuda.memory_pool cimport Pool, segment_size

import atexit
import contextlib
import gc
import os
import time

from ndgrad._core.storage import POISON
from ndgrad._cuda.driver import FORKED
from ndgrad._cuda.pinned import Lease, PinnedMemory
from ndgrad._base.errors import MXNetError, OutOfMemory

cdef enum:
    MOST_INLINE = 64 << 10  # bytes from pageable memory that CUDA uploads without a wait
    MOST_STAGED = 16 << 20  # at a time, so that one piece travels while the host copies the next
    BLOCKS_PER_MULTIPROCESSOR = 256

THREADS = 256  # in every block of every kernel
cdef object PIECE = 1 << 30  # some calls of older PyCUDAs count bytes in 32 bits
cdef tuple BLOCK = (THREADS, 1, 1)
cdef bint pooled = os.environ.get("NDGRAD_GPU_POOL") != "0", poison = POISON
cdef bint forked = False
cdef size_t closer = 0  # the thread that is ending the interpreter
cdef int busy = 0       # calls that have a context pushed


def _close():
    """Python stops daemon threads wherever they are, so let them finish their calls and start no more."""
    global closer
    closer = PyThread_get_thread_ident()
    while busy and not forked:
        time.sleep(0.001)


def _note_fork():
    global forked
    forked = True


atexit.register(_close)
os.register_at_fork(after_in_child=_note_fork)


cdef object reported(Gpu gpu, error):
    return (OutOfMemory if isinstance(error, gpu.driver.MemoryError) else MXNetError)(f"gpu({gpu.number}): {error}")


@cython.final
cdef class Recording:
    def __cinit__(self):
        self.thread = PyThread_get_thread_ident()


@cython.final
cdef class Gpu(Device):
    def __init__(self, driver, int number, dict kernels, graphs):
        Py_INCREF(self)
        device = driver.Device(number)
        self.driver, self.number, self.kernels, self.graphs = driver, number, kernels, graphs
        self.cache, self.segments, self.retired, self.peers, self.caches = {}, {}, [], set(), []
        self.pool, self.pinned = Pool() if pooled else None, PinnedMemory(self)
        self.architecture = "sm_{}{}".format(*device.compute_capability())
        multiprocessors = device.get_attribute(driver.device_attribute.MULTIPROCESSOR_COUNT)
        self.most_blocks = BLOCKS_PER_MULTIPROCESSOR * multiprocessors
        self.context = device.retain_primary_context()
        self.push_context, self.pop_context = self.context.push, driver.Context.pop
        # A blocking stream keeps its order with the default one, which most other libraries use.
        self.stream = self.call(driver.Stream)
        self.event = self.call(driver.Event, driver.event_flags.DISABLE_TIMING)

    @property
    def is_inherited(self):
        """Whether this process is a forked child, to which none of its work belongs."""
        return forked

    cpdef check_usable(self):
        if forked:
            raise MXNetError(f"cannot use gpu({self.number}): {FORKED}")
        if closer and closer != <size_t>PyThread_get_thread_ident():
            raise SystemExit  # which ends a thread quietly

    cpdef Recording own_recording(self):
        cdef Recording recording = self.recording
        return recording if recording is not None and recording.thread == <size_t>PyThread_get_thread_ident() else None

    cpdef object stream_for_launch(self):
        """That on which this thread's next kernel, or call of a library, must go."""
        cdef Recording recording = self.own_recording()
        if recording is None:
            return self.stream
        recording.launches += 1
        return self.stream if recording.stream is None else recording.stream

    cdef int note_host_work(self) except -1:
        cdef Recording recording = self.own_recording()
        if recording is not None:
            recording.needs_host = True
            if recording.stream is not None:
                raise MXNetError("a CUDA graph cannot work with the host")
        return 0

    cdef int enter(self) except -1:
        global busy
        self.check_usable()
        try:
            self.push_context()
        except self.driver.Error as error:
            raise reported(self, error) from None
        busy += 1
        return 0

    cdef int leave(self) except -1:
        global busy
        busy -= 1
        self.pop_context()
        return 0

    def call(self, function, *args):
        """`function(*args)` with this GPU's context current. If memory runs out, it is tried again with the pool's."""
        return self.attempt(function, args)

    cdef object attempt(self, object function, tuple args):
        self.enter()
        try:
            try:
                return function(*args)
            except self.driver.MemoryError:  # loading a module or starting a kernel takes memory too
                self._free_all_spare()
                return function(*args)
        except self.driver.Error as error:
            raise reported(self, error) from None
        finally:
            self.leave()

    cdef int launch(self, object function, int64_t blocks, bytes arguments) except -1:
        """Every kernel strides over its work, so it may get fewer blocks than it asks for."""
        # The public ways to launch cost 2 to 5 times as much.
        grid = min(blocks, self.most_blocks), 1
        self.attempt(function._launch_kernel, (grid, BLOCK, arguments, 0, self.stream_for_launch()))
        return 0

    cpdef drain(self):
        self.note_host_work()
        if not forked:  # a child has no work of its own here
            self.call(self.stream.synchronize)

    cdef char* allocate(self, int64_t nbytes, object block) except NULL:
        cdef Recording recording = self.own_recording()
        cdef size_t address
        if recording is None or recording.stream is None:
            address = self.take(nbytes)
            if recording is not None:
                recording.events.append((address, nbytes))
        elif recording.planned and recording.planned[-1][1] == nbytes:
            address, _, (<Block>block).owner = recording.planned.pop()
        else:
            raise MXNetError("a CUDA graph needs memory that was not planned")
        return <char*>address

    cdef size_t take(self, int64_t nbytes) except 0:
        # With one stream, memory can be handed out again while work on its old contents is still queued.
        cdef size_t address = 0 if self.pool is None else self.pool.take(nbytes)
        if self.pool is None:
            if self.retired:
                self.call(self._free_spare)
            address = self.reserve(nbytes)
        elif not address:
            address = self.pool.take_from_new(self.reserve(segment_size(nbytes)), segment_size(nbytes), nbytes)
        if poison:
            for at in range(0, nbytes, PIECE):
                self.call(self.driver.memset_d8_async, address + at, 0xFF, min(nbytes - at, PIECE), self.stream)
        return address

    cdef object reserve(self, int64_t size):
        for retried in False, True:
            try:
                return self.call(self._claim, size)
            except OutOfMemory:
                if not retried and size <= self.memory_info()[1]:
                    gc.collect()
        free, total = self.memory_info()
        raise OutOfMemory(f"out of memory on gpu({self.number}): cannot allocate {size} bytes, with {free} of "
                          f"{total} free")

    def _claim(self, size):
        allocation = self.driver.mem_alloc(size)
        self.segments[int(allocation)] = allocation
        return int(allocation)

    cdef void release(self, char* data, int64_t nbytes) noexcept:
        if self.recording is not None and self.recording.stream is None:
            self.recording.events.append((<size_t>data, 0))
        if self.pool is None:
            self.retired.append(<size_t>data)
        else:
            self.pool.give_back(<size_t>data)

    def empty_cache(self):
        """Give the driver back the memory that no array uses."""
        if not forked:
            self.call(self._free_all_spare)
            self.call(self.pinned.free_spare)

    def _free_all_spare(self):
        for let_go in self.caches:
            let_go()
        self._free_spare()

    def _free_spare(self):
        doomed = [] if self.pool is None else self.pool.drop_free_segments()
        while self.retired:
            doomed.append(self.retired.pop())
        if doomed:
            self.stream.synchronize()
        for address in doomed:
            self.segments.pop(address).free()

    def memory_info(self):
        return self.call(self.driver.mem_get_info)

    cdef int upload(self, char* target, const void* source, int64_t nbytes) except -1:
        cdef int64_t at
        self.note_host_work()
        if nbytes <= MOST_INLINE:  # from a copy, since the driver would read later what another library has pinned
            self.call(self.driver.memcpy_htod_async, <size_t>target, (<const char*>source)[:nbytes], self.stream)
            return 0
        for at in range(0, nbytes, MOST_STAGED):
            host = PyMemoryView_FromMemory(<char*>source + at, min(nbytes - at, <int64_t>MOST_STAGED), PyBUF_READ)
            self.call(self.pinned.stage, <size_t>target + at, host)
        return 0

    cdef int upload_from(self, char* target, const void* source, int64_t nbytes, object block) except -1:
        if type((<Block>block).owner) is not Lease or (<Block>block).exports:
            return self.upload(target, source, nbytes)
        self.note_host_work()
        # While the block is held, a write to its array takes another one.
        self.call(self.pinned.send, <size_t>target, PyMemoryView_FromMemory(<char*>source, nbytes, PyBUF_READ), block)
        return 0

    cdef int download(self, void* target, const char* source, int64_t nbytes) except -1:
        host = PyMemoryView_FromMemory(<char*>target, nbytes, PyBUF_WRITE)
        self.read(host, <size_t>source)
        if self.checks is not None:
            self.checks()
        return 0

    def read(self, host, size_t address):
        """Fill a buffer, whatever the checks before it have found."""
        self.note_host_work()
        self.call(self.driver.memcpy_dtoh_async, host, address, self.stream)
        self.drain()

    cdef int fetch(self, char* target, Device origin, const char* source, int64_t nbytes) except -1:
        cdef Gpu other = <Gpu?>origin
        self.note_host_work()
        if other.checks is not None:  # its flag could not stop an update here
            other.checks()
        if other not in self.peers:
            self.peers.add(other)
            self.call(self._open_peer, other)
        self.wait_for(other)
        # Addresses are unique across GPUs. PyCUDA's peer copy ignores the contexts that it is given.
        for at in range(0, nbytes, PIECE):
            self.call(self.driver.memcpy_dtod_async, <size_t>target + at, <size_t>source + at,
                      min(nbytes - at, PIECE), self.stream)
        return other.wait_for(self)  # its pool may hand the source out again at once

    cdef int wait_for(self, Gpu other) except -1:
        """Have later work here follow what is queued there. The host goes on."""
        other.call(other.event.record, other.stream)
        self.call(self.stream.wait_for_event, other.event)
        return 0

    def _open_peer(self, Gpu other):
        """Without it a copy still works, but through the host's memory."""
        if self.driver.Device(self.number).can_access_peer(self.driver.Device(other.number)):
            with contextlib.suppress(self.driver.Error):  # as when another library has opened it
                self.driver.Context.enable_peer_access(other.context)
