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
from ndgrad._core.storage cimport capacity, class_of

import atexit
import gc
import os
import time

from ndgrad._core.storage import POISON
from ndgrad._cuda.driver import FORKED
from ndgrad._base.errors import MXNetError, OutOfMemory

cdef enum:
    SMALLEST = 512  # the driver hands out no less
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


cdef inline int64_t rounded(int64_t nbytes) noexcept:
    return capacity(class_of(max(nbytes, <int64_t>SMALLEST))) if pooled else nbytes


cdef object reported(Gpu gpu, error):
    return (OutOfMemory if isinstance(error, gpu.driver.MemoryError) else MXNetError)(f"gpu({gpu.number}): {error}")


@cython.final
cdef class Gpu(Device):
    def __init__(self, driver, int number, dict kernels):
        Py_INCREF(self)
        device = driver.Device(number)
        self.driver, self.number, self.kernels = driver, number, kernels
        self.cache, self.allocations, self.spare = {}, {}, {}
        self.architecture = "sm_{}{}".format(*device.compute_capability())
        multiprocessors = device.get_attribute(driver.device_attribute.MULTIPROCESSOR_COUNT)
        self.most_blocks = BLOCKS_PER_MULTIPROCESSOR * multiprocessors
        self.context = device.retain_primary_context()
        self.push_context, self.pop_context = self.context.push, driver.Context.pop
        # A blocking stream keeps its order with the default one, which most other libraries use.
        self.stream = self.call(driver.Stream)
        self.stream_handle = self.stream.handle

    cpdef check_usable(self):
        if forked:
            raise MXNetError(f"cannot use gpu({self.number}): {FORKED}")
        if closer and closer != <size_t>PyThread_get_thread_ident():
            raise SystemExit  # which ends a thread quietly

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
                self._free_spare()
                return function(*args)
        except self.driver.Error as error:
            raise reported(self, error) from None
        finally:
            self.leave()

    cdef int launch(self, object function, int64_t blocks, bytes arguments) except -1:
        """Every kernel strides over its work, so it may get fewer blocks than it asks for."""
        # The public ways to launch cost 2 to 5 times as much.
        self.attempt(function._launch_kernel, ((min(blocks, self.most_blocks), 1), BLOCK, arguments, 0, self.stream))
        return 0

    cpdef synchronize(self):
        if not forked:  # a child has no work of its own here
            self.call(self.stream.synchronize)

    cdef char* allocate(self, int64_t nbytes) except NULL:
        # With one stream, memory can be handed out again while work on its old contents is still queued.
        cdef int64_t size = rounded(nbytes)
        cdef list addresses = self.spare.get(size)
        address = addresses.pop() if addresses and pooled else self.reserve(size)
        if poison:
            for at in range(0, nbytes, PIECE):
                self.call(self.driver.memset_d8_async, address + at, 0xFF, min(nbytes - at, PIECE), self.stream)
        return <char*><size_t>address

    cdef object reserve(self, int64_t size):
        if not pooled:
            self.empty_cache()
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
        self.allocations[int(allocation)] = allocation
        return int(allocation)

    cdef void release(self, char* data, int64_t nbytes) noexcept:
        self.spare.setdefault(rounded(nbytes) if pooled else 0, []).append(<size_t>data)

    def empty_cache(self):
        """Give the driver back the memory that no array uses."""
        if any(list(self.spare.values())):
            self.call(self._free_spare)

    def _free_spare(self):
        doomed = []
        for addresses in list(self.spare.values()):
            while addresses:
                doomed.append(addresses.pop())
        if doomed:
            self.stream.synchronize()
        for address in doomed:
            self.allocations.pop(address).free()

    def memory_info(self):
        return self.call(self.driver.mem_get_info)

    cdef int upload(self, char* target, const void* source, int64_t nbytes) except -1:
        # The wait is for sources in pinned memory, which the driver would read later.
        host = PyMemoryView_FromMemory(<char*>source, nbytes, PyBUF_READ)
        self.call(self.driver.memcpy_htod_async, <size_t>target, host, self.stream)
        self.synchronize()
        return 0

    cdef int download(self, void* target, const char* source, int64_t nbytes) except -1:
        host = PyMemoryView_FromMemory(<char*>target, nbytes, PyBUF_WRITE)
        self.call(self.driver.memcpy_dtoh_async, host, <size_t>source, self.stream)
        self.synchronize()
        return 0

    cdef int fetch(self, char* target, Device origin, const char* source, int64_t nbytes) except -1:
        # Addresses are unique across GPUs. PyCUDA's peer copy ignores the contexts that it is given.
        origin.synchronize()
        for at in range(0, nbytes, PIECE):
            self.call(self.driver.memcpy_dtod_async, <size_t>target + at, <size_t>source + at,
                      min(nbytes - at, PIECE), self.stream)
        self.synchronize()  # the origin's pool knows nothing of this stream
        return 0
