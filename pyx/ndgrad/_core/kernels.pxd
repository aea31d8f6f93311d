from ndgrad._core.array cimport NDArray
from ndgrad._core.device cimport Device

cdef enum:
    BRIEF_BYTES = 1024  # a kernel on blocks this small is done before it would release the GIL

cdef dict listeners  # by thread, what is called in place of `launch`; see batched.pyx


cdef class Kernel:
    cdef readonly str name
    cdef public object function
    cdef unsigned int codes   # a bit for each dtype that it takes
    cdef bint strided
    cdef public bint takes_literals

    cdef int run(self, object out, tuple args) except -1


cdef Kernel find_kernel(str name)
cdef Kernel kernel_on(Device device, str name)
cdef int launch(Kernel kernel, object out, tuple args, int code, bint updates=*) except -1
cdef int copy_into(NDArray target, NDArray source) except -1
cdef NDArray copy_of(NDArray array, int code=*)
cdef NDArray contiguous(NDArray array)
cdef NDArray snapshot(NDArray array)
cdef NDArray widened(NDArray array)
cdef NDArray wide_like(NDArray array)
