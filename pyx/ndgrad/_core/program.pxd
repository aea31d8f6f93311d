cimport cython

from ndgrad._core.array cimport NDArray


@cython.final
cdef class Program:
    cdef list registers
    cdef readonly tuple steps
    cdef tuple outputs
    cdef object graphs  # see Device

    cpdef list run(self, list inputs, list arguments, object context)
    cdef int run_steps(self, list registers, list arguments, object context) except -1
    cdef int launch_steps(self, list registers, list arguments, object context) except -1
    cdef NDArray output(self, Py_ssize_t at, list registers, object context)
