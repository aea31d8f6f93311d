from ndgrad._core.write cimport Write


# A run of a flat chain, whose inputs are the targets, the sources and then `numbers`.
cdef class Pass(Write):
    cdef object kernel
    cdef tuple numbers


cdef int run_together(list passes) except -1
