from libc.stdint cimport int64_t

# The codes that MXNet's files use. simd/common.hpp gives the same ones to the C++ types.
cdef enum:
    FLOAT32, FLOAT64, FLOAT16, UINT8, INT32, INT8, INT64, BOOL, DTYPE_COUNT

cdef int code_of(object dtype) except -1
cdef object type_of(int code)
cdef object descriptor_of(int code)
cdef str name_of(int code)
cdef int store_scalar(char* target, int code, object value) except -1


cdef inline int64_t itemsize(int code) noexcept nogil:
    if code == FLOAT32 or code == INT32:
        return 4
    if code == FLOAT64 or code == INT64:
        return 8
    return 2 if code == FLOAT16 else 1


cdef inline bint is_float(int code) noexcept nogil:
    return code <= FLOAT16
