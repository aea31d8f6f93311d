from libc.stdint cimport int64_t

# The table in _formulas/dtypes.h, which explains its columns, as an array that a dtype's code indexes.
cdef extern from "dtypes.h":
    """
    typedef struct {
        int8_t kind, size, compute_code, digits, mxnet_code, dlpack_code;
        const char *name, *cpp_type, *safetensors_name;
    } DtypeRow;

    #define DTYPE_ROW(CODE, name, kind, Type, Stored, COMPUTE, digits, mxnet, safetensors, dlpack) \
        {kind, sizeof(Stored), DTYPE_##COMPUTE, digits, mxnet, dlpack, #name, #Type, safetensors},
    static const DtypeRow DTYPE_ROWS[] = {FOR_EACH_DTYPE(DTYPE_ROW)};
    """
    enum:
        KIND_FLOAT, KIND_SIGNED, KIND_UNSIGNED, KIND_BOOL

    enum:
        FLOAT32 "DTYPE_FLOAT32"
        FLOAT64 "DTYPE_FLOAT64"
        FLOAT16 "DTYPE_FLOAT16"
        UINT8 "DTYPE_UINT8"
        INT32 "DTYPE_INT32"
        INT8 "DTYPE_INT8"
        INT64 "DTYPE_INT64"
        BOOL "DTYPE_BOOL"
        BFLOAT16 "DTYPE_BFLOAT16"
        DTYPE_COUNT

    ctypedef struct DtypeRow:
        int kind, size, compute_code, digits, mxnet_code, dlpack_code
        const char* name
        const char* cpp_type
        const char* safetensors_name

    const DtypeRow DTYPE_ROWS[]

cdef int code_of(object dtype) except -1
cdef int codes_of(object dtypes) except -1
cdef object type_of(int code)
cdef object descriptor_of(int code)
cdef str name_of(int code)
cpdef object compute_dtype(object dtype)
cdef int store_scalar(char* target, int code, object value) except -1


cdef inline int64_t itemsize(int code) noexcept nogil:
    return DTYPE_ROWS[code].size


cdef inline bint is_float(int code) noexcept nogil:
    return DTYPE_ROWS[code].kind == KIND_FLOAT


cdef inline int compute_code(int code) noexcept nogil:
    """The dtype that arithmetic on this one is done in."""
    return DTYPE_ROWS[code].compute_code


cdef inline bint is_narrow(int code) noexcept nogil:
    """Whether it is a float that is computed in a wider one."""
    return compute_code(code) != code
