cimport cython
from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray
from ndgrad._core.declaration cimport Declaration


@cython.final
cdef class Primitive(Declaration):
    pass


cdef Primitive primitive(str name)
cdef int64_t call_count() noexcept
cdef object apply(Primitive prim, tuple args)
cdef int apply_into(Primitive prim, NDArray out, tuple args) except -1
cpdef NDArray tie(NDArray array, tuple others)
cdef NDArray publish(NDArray array)
cpdef NDArray frozen(NDArray array)
