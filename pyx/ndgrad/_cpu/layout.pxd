from ndgrad._core.array cimport NDArray

cdef int copy(NDArray target, NDArray source) except -1
cdef int densify_rows(NDArray out, list inputs) except -1
cdef void* cast_loop(int target, int source) noexcept nogil
