from ndgrad._core.array cimport NDArray


cdef class Composite(NDArray):
    pass


cdef inline bint is_composite(object item) noexcept:
    return type(item) is not NDArray and isinstance(item, Composite)


cpdef Composite first_composite(object items)
