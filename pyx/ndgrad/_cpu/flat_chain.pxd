from ndgrad._core.array cimport NDArray
from ndgrad._core.write cimport Write

cdef enum:
    MOST_INPUTS = 40


cdef class Numbers:
    cdef double values[MOST_INPUTS]
    cdef Py_ssize_t count

    cdef tuple listed(self)
    cdef void append(self, double value) noexcept


# A run of a flat chain, whose inputs are the targets, the sources and then the numbers.
cdef class Pass(Write):
    cdef object kernel
    cdef Numbers numbers
    cdef NDArray rows  # if it runs on only these distinct rows of the targets, which the sources have in turn


cdef int run_together(list passes) except -1
