cimport cython

from ndgrad._core.array cimport NDArray


@cython.final
cdef class Kernel:
    cdef object function
    cdef unsigned int codes   # a bit for each dtype that `function` takes
    cdef bint strided


cdef Kernel find_kernel(str name)
cdef int launch(Kernel kernel, object out, tuple args, int code, bint brief) except -1
cdef int copy_into(NDArray target, NDArray source) except -1
cdef NDArray copy_of(NDArray array, int code=*)
cdef NDArray contiguous(NDArray array)
cdef NDArray snapshot(NDArray array)
