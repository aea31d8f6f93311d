cdef void* find_loop(str name, int code) except? NULL
cdef tuple dtypes_with(str name)
