"""The back end that writes down each launch of a kernel, for the compiler. Its addresses only number the blocks."""

cimport cython
from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray
from ndgrad._core.device cimport Device
from ndgrad._core.kernels cimport Kernel, kernel_on
from ndgrad._core.recording cimport history

from ndgrad._base.errors import NeedsValues


@cython.final
cdef class RecordingKernel(Kernel):
    cdef object listener

    cdef int run(self, object out, tuple args) except -1:
        self.listener.launched(self.name, out, args)
        return 0


@cython.final
cdef class Recorder(Device):
    """Stands in for the device `real`. The `listener` must keep none of its arrays: no collector frees that cycle."""

    cdef readonly Device real
    cdef object listener
    cdef size_t blocks

    def __init__(self, Device real, listener):
        self.real, self.listener, self.kernels = real, listener, {}

    cdef object kernel_for(self, str name):
        cdef Kernel real
        cdef RecordingKernel kernel = self.kernels.get(name)
        if kernel is None:
            kernel, real = RecordingKernel(), kernel_on(self.real, name)
            kernel.name, kernel.codes, kernel.strided, kernel.takes_literals = name, real.codes, real.strided, True
            kernel.listener, self.kernels[name] = self.listener, kernel
        return kernel

    cdef char* allocate(self, int64_t nbytes, object block) except NULL:
        self.blocks += 1
        return <char*>self.blocks

    cdef int upload(self, char* target, const void* source, int64_t nbytes) except -1:
        self.listener.uploaded(<size_t>target, (<const char*>source)[:nbytes])
        return 0

    cdef int download(self, void* target, const char* source, int64_t nbytes) except -1:
        raise NeedsValues("it reads values in Python")

    cpdef drain(self):
        pass


def layout_of(NDArray array not None):
    """Its block's number, or a literal's bytes; its offset; and its strides, which are None if it is contiguous."""
    if array.storage.block.literal:
        return array.storage.block.data[:array.storage.block.nbytes], 0, array.strides
    return <size_t>array.storage.block.data, array.offset, array.strides


def identity_of(NDArray array not None):
    """Equal for contiguous arrays that have the same elements and the same history, while one of them is held."""
    return None if array.strides is not None else (array.storage.block, array.offset, array.size, history(array))
