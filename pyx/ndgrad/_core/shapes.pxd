cdef tuple common_shape(tuple arrays)
