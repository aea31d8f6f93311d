from libc.stdint cimport int64_t


cdef class Device:
    cdef readonly int number
    cdef dict kernels
    cdef public object observer  # None, or `observer(primitive, args, out)`, which gives the call's result
    cdef public object checks    # None, or a function that raises what queued kernels have refused; it waits for them
    cdef public object graphs    # None, or `graphs(program)`, which gives an object whose `run` may stand for its steps

    cdef object kernel_for(self, str name)
    cdef char* allocate(self, int64_t nbytes, object block) except NULL
    cdef void release(self, char* data, int64_t nbytes) noexcept
    cdef int upload(self, char* target, const void* source, int64_t nbytes) except -1
    cdef int upload_from(self, char* target, const void* source, int64_t nbytes, object block) except -1
    cdef int download(self, void* target, const char* source, int64_t nbytes) except -1
    cdef int fetch(self, char* target, Device origin, const char* source, int64_t nbytes) except -1
    cpdef drain(self)
    cpdef synchronize(self)


cpdef Device device_of(object context)
