cimport cython
from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray
from ndgrad._core.program cimport Program
from ndgrad._core.storage cimport Block
from ndgrad._cuda.gpu cimport Gpu


@cython.final
cdef class Graph:
    cdef Gpu gpu
    cdef object executable  # the driver's handle
    cdef list retired       # which gets that in the end, since only a thread with the context can destroy it
    cdef Block scratch
    cdef dict results       # by register, an array whose memory each launch writes and then lends out
    cdef dict staged        # by register, the array that an input is first copied into
    cdef NDArray streams    # the key and the count of each random draw
    cdef int64_t nbytes     # of all those
    cdef bint has_checks

    cdef bint is_free(self) except -1
    cdef int launch(self, list registers, list arguments, object context) except -1


cdef int64_t bytes_of(NDArray array)
cdef Graph capture(Gpu gpu, Program program, list registers, list arguments, object context, list staged, list retired)
