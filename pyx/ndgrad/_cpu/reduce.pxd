from ndgrad._core.array cimport NDArray

cdef int reduce_axes(str name, NDArray out, NDArray x, tuple axes) except -1
