from libc.stdint cimport int64_t

cdef enum:
    MOST_ARRAYS = 80  # the inputs and the results of a chain; _compiler/fuse.py keeps below it

cdef struct Run:
    const void* plan
    char* data[MOST_ARRAYS]


# A chain that follows a product, whose kernel calls `finish` on each part of its result while that is in the cache.
cdef class Epilogue:
    cdef Run run


cdef void finish(void* run, int64_t row, int64_t rows, int64_t col, int64_t cols) noexcept nogil
cdef void finish_all(Run* run) noexcept
cdef int64_t least_streamed() noexcept
