"""The back end that computes nothing. An operator on its arrays checks its arguments, and gives shapes and dtypes."""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memset

from ndgrad._core.array cimport new_array
from ndgrad._core.device cimport Device
from ndgrad._core.dtypes cimport code_of
from ndgrad._core.kernels cimport Kernel, find_kernel


@cython.final
cdef class NoOpKernel(Kernel):
    cdef int run(self, object out, tuple args) except -1:
        return 0


@cython.final
cdef class Tracer(Device):
    cdef char nowhere
    cdef readonly double allocated  # bytes, in all

    def __init__(self):
        self.kernels = {}

    cdef object kernel_for(self, str name):
        cdef Kernel kernel = self.kernels.get(name)
        if kernel is None:
            kernel = self.kernels[name] = NoOpKernel()
            kernel.name, kernel.codes, kernel.strided, kernel.takes_literals = name, find_kernel(name).codes, True, True
        return kernel

    cdef char* allocate(self, int64_t nbytes, object block) except NULL:
        self.allocated += nbytes
        return &self.nowhere

    cdef int upload(self, char* target, const void* source, int64_t nbytes) except -1:
        return 0

    cdef int download(self, void* target, const char* source, int64_t nbytes) except -1:
        """Operators read only the flags of their checks, which zeros pass."""
        memset(target, 0, nbytes)
        return 0

    cpdef drain(self):
        pass


def placeholder(tuple shape, dtype, context):
    """An array with unset elements."""
    return new_array(shape, code_of(dtype), context)
