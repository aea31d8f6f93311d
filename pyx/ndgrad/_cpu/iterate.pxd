from libc.stdint cimport int64_t

from ndgrad._core.array cimport MAX_RANK, NDArray
from ndgrad._cpu.parallel cimport ceil_div

cdef extern from "jobs/common.h":
    ctypedef struct Operand:
        char* data
        int64_t row, step

    ctypedef void (*TileLoop)(int64_t rows, int64_t cols, const Operand* operands) noexcept nogil

cdef enum:
    MAX_OPERANDS = 6

# Arrays broadcast to the shape of operand 0, with axes merged where all allow it. The rank is at least 2.
cdef struct Layout:
    int rank, count
    int64_t size
    int64_t shape[MAX_RANK]
    int64_t strides[MAX_OPERANDS][MAX_RANK]
    int64_t itemsizes[MAX_OPERANDS]
    char* data[MAX_OPERANDS]

ctypedef void (*Visit)(void* job, int64_t rows, int64_t cols, const Operand* operands) noexcept nogil

cdef int describe(Layout* layout, NDArray out, tuple inputs) except -1
cdef void for_tiles(const Layout* layout, int64_t area, int64_t widest, double cost, Visit visit,
                    void* job) noexcept
cdef void call_loop(void* loop, int64_t rows, int64_t cols, const Operand* operands) noexcept nogil
cdef int64_t span(tuple shape, Py_ssize_t begin, Py_ssize_t end) noexcept


cdef inline int64_t even_share(int64_t length, int64_t most) noexcept nogil:
    """A piece length of at most `most` that leaves no sliver, in whole vectors where it can be."""
    if length <= most:
        return length
    return min(most, (ceil_div(length, ceil_div(length, most)) + 15) & ~15)
