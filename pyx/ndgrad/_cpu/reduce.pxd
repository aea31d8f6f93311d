from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray

# What makes the elements of a reduction as they are needed: `fill` puts `count` of them, from `first` on, in `target`.
cdef struct Feed:
    void (*fill)(const Feed* feed, char* target, int64_t first, int64_t count) noexcept nogil
    const void* job
    double cost  # of an element

cdef int reduce_axes(str name, NDArray out, NDArray x, tuple axes) except -1
cdef int reduce_fed(str name, NDArray out, int64_t n, const Feed* feed) except -1
