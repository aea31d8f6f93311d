cimport cython
from libc.stdint cimport int64_t

from ndgrad._core.device cimport Device
from ndgrad._cuda.memory_pool cimport Pool


@cython.final
cdef class Gpu(Device):
    cdef readonly object driver, stream, stream_handle
    cdef readonly str architecture
    cdef readonly dict cache    # whatever is made once for each GPU; it is never freed
    cdef object context, push_context, pop_context
    cdef int64_t most_blocks
    cdef Pool pool              # None if memory is not to be reused
    cdef list retired           # without it, the addresses that no array uses any more
    cdef dict segments          # PyCUDA's allocations, by address
    cdef readonly object pinned
    cdef set peers              # the GPUs that it has copied from
    cdef object event           # which marks a place in the stream for another GPU
    cdef public int64_t traffic  # the bytes of all the arrays that launches have been given, for bench/gpu_counts.py

    cpdef check_usable(self)
    cdef int enter(self) except -1
    cdef int leave(self) except -1
    cdef object attempt(self, object function, tuple args)
    cdef int launch(self, object function, int64_t blocks, bytes arguments) except -1
    cdef object reserve(self, int64_t size)
    cdef int wait_for(self, Gpu other) except -1
