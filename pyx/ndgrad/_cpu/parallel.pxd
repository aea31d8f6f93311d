from libc.stdint cimport int64_t

cdef extern from "jobs/common.h":
    ctypedef void (*Task)(void* job, int64_t begin, int64_t end, int thread) noexcept nogil

cpdef int thread_count() noexcept nogil

# `work` is the whole job's cost, counted in elements of a simple pass such as an addition.
# A Task's `thread` is below threads_for(count, work).
cdef int threads_for(int64_t count, double work) noexcept nogil
cdef void parallel_for(Task task, void* job, int64_t count, double work) noexcept
cdef void parallel_sweep(Task task, void* job, int64_t count, double work) noexcept


cdef inline int64_t ceil_div(int64_t a, int64_t b) noexcept nogil:
    return (a + b - 1) // b
