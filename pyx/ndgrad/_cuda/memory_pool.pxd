cimport cython
from libc.stdint cimport int64_t

cdef enum:
    BIN_COUNT = 8 * 64

# A stretch of one segment, which is what the driver hands out.
cdef struct Chunk:
    size_t address
    int64_t size
    Chunk* before    # its neighbours in the segment
    Chunk* after
    Chunk* previous  # and in its bin, if it is free
    Chunk* next
    bint is_free, is_small


@cython.final
cdef class Pool:
    cdef Chunk* bins[2][BIN_COUNT]  # the free chunks, by `is_small` and then by size class
    cdef dict taken                 # the chunks in use, by address

    cdef size_t take(self, int64_t nbytes) except? 0
    cdef size_t take_from_new(self, size_t address, int64_t size, int64_t nbytes) except 0
    cdef void give_back(self, size_t address) noexcept
    cdef list drop_free_segments(self)


cdef int64_t segment_size(int64_t nbytes) noexcept
