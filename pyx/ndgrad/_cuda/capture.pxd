cimport cython
from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray
from ndgrad._core.program cimport Program
from ndgrad._core.storage cimport Block
from ndgrad._cuda.gpu cimport Gpu


@cython.final
cdef class Graph:
    cdef Gpu gpu
    cdef object executable   # the driver's handle
    cdef list retired        # which gets that in the end, since only a thread with the context can destroy it
    cdef Block home          # all the memory that it writes. Each of its results holds this.
    cdef list results, staged
    cdef int64_t streams_at  # where in `home` the random streams lie
    cdef bint has_checks

    cdef bint is_free(self) noexcept
    cdef NDArray array_at(self, object place, object context)
    cdef int launch(self, list registers, list arguments, object context) except -1


cdef int64_t bytes_of(NDArray array)
cdef Graph capture(Gpu gpu, Program program, list registers, list arguments, object context, list staged,
                   int64_t most_bytes, list retired)
