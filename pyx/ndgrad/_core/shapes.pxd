cdef tuple common_shape(tuple arrays)
cpdef tuple with_length(tuple shape, Py_ssize_t axis, length)
