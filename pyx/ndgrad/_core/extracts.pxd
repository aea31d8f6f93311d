from ndgrad._core.array cimport NDArray

# How an extract was made.
cdef enum:
    NOT_EXTRACTED, REARRANGED, SLICED, PICKED

cdef int mark(NDArray extract, NDArray source, char kind) except -1
cdef int mark_extracts(object result, tuple operands) except -1
cdef int check_out(object out, Py_ssize_t holders) except -1
cdef int check_update(NDArray target) except -1
