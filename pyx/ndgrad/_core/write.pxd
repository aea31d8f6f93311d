from ndgrad._core.array cimport NDArray
from ndgrad._core.dispatch cimport Primitive


cdef class Write:
    cdef list targets, sources


ctypedef int (*Writer)(list changes) except -1

cdef object writing()
cpdef bint is_live(object item) except -1
cpdef bint needs_gradient(object item) except -1
cdef int forget(NDArray target, Primitive prim=*, tuple rest=*) except -1
cdef int own(NDArray target, bint keep_values) except -1
cpdef int await_checks(NDArray target) except -1
cdef int check_write(NDArray target, NDArray value) except -1
cpdef overwrite(NDArray target, NDArray value)
cpdef write(NDArray target, NDArray value)
cdef int modify(NDArray target, Primitive prim, tuple rest) except -1
cdef int check_in_place(Write change) except -1
cdef int write_in_place(list changes, Writer writer) except -1
