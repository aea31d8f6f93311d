cimport cython
from libc.stdint cimport int64_t

from ndgrad._core.device cimport Device


@cython.final
cdef class Gpu(Device):
    cdef readonly object driver, stream, stream_handle
    cdef readonly str architecture
    cdef readonly dict cache    # whatever is made once for each GPU; it is never freed
    cdef object context, push_context, pop_context
    cdef int64_t most_blocks
    cdef dict allocations       # by address
    cdef dict spare             # lists of addresses that no array uses, by size

    cpdef check_usable(self)
    cdef int enter(self) except -1
    cdef int leave(self) except -1
    cdef object attempt(self, object function, tuple args)
    cdef int launch(self, object function, int64_t blocks, bytes arguments) except -1
    cdef object reserve(self, int64_t size)
