from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray

cdef void read_strides(NDArray array, int64_t* strides) noexcept
cpdef NDArray reshaped(NDArray x, tuple shape)
cpdef NDArray permuted(NDArray x, tuple axes)
cpdef NDArray expanded(NDArray x, tuple shape)
cpdef NDArray windowed(NDArray x, tuple starts, tuple steps, tuple shape)
cdef int join(NDArray out, tuple parts, Py_ssize_t axis, int (*copy)(NDArray, NDArray) except -1) except -1
