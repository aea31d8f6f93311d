"""What worker processes need and Python lacks: mappings that hold no descriptor, and an exit that needs no GIL."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.exc cimport PyErr_SetFromErrno
from libc.stdint cimport int64_t
from posix.mman cimport MADV_SEQUENTIAL, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE, madvise, mmap, munmap
from posix.unistd cimport _exit, getppid, usleep

from ndgrad._core.array cimport NDArray, size_of
from ndgrad._core.dtypes cimport code_of, itemsize
from ndgrad._core.storage cimport foreign_block, new_storage

cdef extern from "pythread.h":
    const unsigned long PYTHREAD_INVALID_THREAD_ID
    unsigned long PyThread_start_new_thread(void (*function)(void*) noexcept nogil, void* argument)

cdef extern from *:
    """
    #ifdef __linux__
    #include <linux/memfd.h>
    #include <sys/syscall.h>
    #define create_memory_file() syscall(SYS_memfd_create, "ndgrad batch", MFD_CLOEXEC)
    #else
    #define create_memory_file() (errno = ENOSYS, -1)
    #endif
    """
    int create_memory_file()  # a Python that was built for an old glibc has no os.memfd_create

cdef int64_t mapped = 0


def memory_file():
    """The descriptor of a new file in memory. It has no name, and ends with its last descriptor or mapping."""
    cdef int descriptor = create_memory_file()
    if descriptor < 0:
        PyErr_SetFromErrno(OSError)
    return descriptor


@cython.final
cdef class Mapping:
    """A file's bytes, to read and write. No other process sees a write, not even a fork."""

    cdef char* data
    cdef int64_t nbytes

    def __cinit__(self, int descriptor, int64_t nbytes):
        global mapped
        cdef void* data = mmap(NULL, nbytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor, 0)
        if data == MAP_FAILED:
            PyErr_SetFromErrno(OSError)
        madvise(data, nbytes, MADV_SEQUENTIAL)  # or unmapping marks each page as used, which doubles its cost
        self.data, self.nbytes = <char*>data, nbytes
        mapped += 1

    def __dealloc__(self):
        global mapped
        if self.data != NULL:
            munmap(self.data, self.nbytes)
            mapped -= 1

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        PyBuffer_FillInfo(buffer, self, self.data, self.nbytes, False, flags)

    def as_array(self, tuple shape not None, dtype, context):
        """An ordinary array on the host, which takes this memory for its own. Nothing else may use it after that."""
        cdef NDArray array = NDArray.__new__(NDArray)
        array.shape, array.size, array.code, array.context = shape, size_of(shape), code_of(dtype), context
        if array.size * itemsize(array.code) != self.nbytes:
            raise ValueError(f"{self.nbytes} bytes do not make an array of shape {shape}")
        array.storage = new_storage(foreign_block(self.data, self.nbytes, None, self, False))
        array.storage.block.exports = 0  # no outsider writes here, so lazy copies and the tape may share it
        return array


def mapping_count():
    return mapped


cdef void watch_parent(void* parent) noexcept nogil:
    while getppid() == <Py_ssize_t>parent:
        usleep(100_000)
    _exit(0)


def exit_with_parent(Py_ssize_t parent):
    """End this process when the process `parent` ends, even during a call that holds the GIL.

    Linux's PR_SET_PDEATHSIG would end it with the thread that forked it.
    """
    if PyThread_start_new_thread(watch_parent, <void*>parent) == PYTHREAD_INVALID_THREAD_ID:
        raise RuntimeError("cannot start a thread to watch the parent process")
