cimport cython


@cython.final
cdef class Program:
    cdef list registers
    cdef readonly tuple steps
    cdef tuple outputs

    cpdef list run(self, list inputs, list arguments, context)
