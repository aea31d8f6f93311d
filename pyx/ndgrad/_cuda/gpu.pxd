cimport cython
from libc.stdint cimport int64_t

from ndgrad._core.device cimport Device
from ndgrad._cuda.memory_pool cimport Pool


# Follows one thread's work while a program is surveyed or captured; see capture.pyx.
@cython.final
cdef class Recording:
    cdef size_t thread
    cdef object stream      # that captures; None in a survey, whose work runs as usual
    cdef list events        # of a survey: (address, bytes) for each allocation, and (address, 0) for each release
    cdef list planned       # of a capture: (address, bytes, Block) for each allocation to come, from the last back
    cdef object executable  # that a capture has made
    cdef int launches
    cdef public bint has_checks
    cdef bint needs_host    # it has copied to or from the host, or waited


@cython.final
cdef class Gpu(Device):
    cdef readonly object driver, stream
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
    cdef Recording recording    # None, or that of one thread
    cdef public list caches     # functions that let go of memory which only saves time
    cdef public int64_t traffic  # the bytes of all the arrays that launches have been given, for bench/gpu_counts.py

    cpdef check_usable(self)
    cpdef Recording own_recording(self)
    cpdef object stream_for_launch(self)
    cdef int note_host_work(self) except -1
    cdef size_t take(self, int64_t nbytes) except 0
    cdef int enter(self) except -1
    cdef int leave(self) except -1
    cdef object attempt(self, object function, tuple args)
    cdef int launch(self, object function, int64_t blocks, bytes arguments) except -1
    cdef object reserve(self, int64_t size)
    cdef int wait_for(self, Gpu other) except -1
