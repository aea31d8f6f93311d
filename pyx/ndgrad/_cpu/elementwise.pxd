cimport cython

from ndgrad._core.array cimport NDArray
from ndgrad._core.dtypes cimport DTYPE_COUNT
from ndgrad._core.kernels cimport Kernel


@cython.final
cdef class Formula(Kernel):
    cdef void* loops[DTYPE_COUNT]
    cdef void* streamed  # for float32; see simd/streamed.hpp
    cdef int computed_in[DTYPE_COUNT]
    cdef readonly double cost

    cdef bint run_short(self, NDArray out, tuple inputs, int code) noexcept
