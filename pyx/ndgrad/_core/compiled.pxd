from ndgrad._core.program cimport Program


cdef class Version:
    cdef public Program forward
    cdef public dict backwards   # by the fields of a GradientRequest
    cdef public tuple result_marks, written, without_gradient
    cdef public Py_ssize_t result_count, stream_count
    cdef public bint has_poles
    cdef public bint is_closed   # its function holds nothing of the user's, so no reference cycle passes through it

    cpdef list run(self, list arrays, object context)
