from libc.stdint cimport int64_t, uint64_t

from ndgrad._core.array cimport MAX_RANK, NDArray
from ndgrad._cuda.gpu cimport Gpu

cdef extern from "arguments.h":
    enum:
        NEAR_AXES

    ctypedef struct Divider:
        int64_t by
        uint64_t magic
        int64_t shift

    ctypedef struct ViewAxis:
        Divider length
        int64_t stride

    ctypedef struct View:
        char* data
        int64_t rank
        const ViewAxis* far
        ViewAxis near[NEAR_AXES]


cdef class Family:
    cdef readonly object source
    cdef object function(self, Gpu gpu, str name, int code)


cdef void count_traffic(NDArray array) noexcept
cdef int merge_axes(NDArray array, tuple shape, int64_t[MAX_RANK] lengths, int64_t[MAX_RANK] strides) noexcept
cdef int describe(View* view, NDArray array, tuple shape, list held) except -1
cpdef int64_t blocks_for(int64_t threads) noexcept
