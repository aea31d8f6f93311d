from libc.stdint cimport int64_t


cdef class Device:
    cdef readonly int number
    cdef dict kernels
    cdef public object observer  # None, or `observer(primitive, args, out)`, which gives the call's result

    cdef object kernel_for(self, str name)
    cdef char* allocate(self, int64_t nbytes) except NULL
    cdef void release(self, char* data, int64_t nbytes) noexcept
    cdef int upload(self, char* target, const void* source, int64_t nbytes) except -1
    cdef int download(self, void* target, const char* source, int64_t nbytes) except -1
    cdef int fetch(self, char* target, Device origin, const char* source, int64_t nbytes) except -1
    cpdef synchronize(self)


cpdef Device device_of(object context)
