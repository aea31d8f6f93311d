"""The element types. Python code names them by NumPy's scalar classes, Cython code by number."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from collections import namedtuple

import numpy

# A row of _formulas/dtypes.h, for Python.
Row = namedtuple("Row", "name type kind size compute_type digits mxnet_code safetensors_name cpp_type")

cdef dict KINDS = {KIND_FLOAT: "float", KIND_SIGNED: "signed", KIND_UNSIGNED: "unsigned", KIND_BOOL: "bool"}
cdef tuple names = tuple([DTYPE_ROWS[code].name.decode() for code in range(DTYPE_COUNT)])
cdef tuple descriptors = tuple([numpy.dtype(name) for name in names])
cdef tuple types = tuple([each.type for each in descriptors])
cdef dict codes = {key: code for keys in (types, names, descriptors) for code, key in enumerate(keys)}


cdef object python_row(int code):
    cdef const DtypeRow* row = &DTYPE_ROWS[code]
    return Row(names[code], types[code], KINDS[row.kind], row.size, types[row.compute_code], row.digits,
               row.mxnet_code, row.safetensors_name.decode(), row.cpp_type.decode())


TABLE = tuple([python_row(code) for code in range(DTYPE_COUNT)])
DTYPES = types
NUMBERS = tuple([row.type for row in TABLE if row.kind != "bool"])
FLOATS = tuple([row.type for row in TABLE if row.kind == "float"])
NARROW_FLOATS = tuple([row.type for row in TABLE if row.compute_type is not row.type])
# The least and the greatest value of each integer dtype.
INTEGER_RANGES = {row.type: (-(1 << row.digits) if row.kind == "signed" else 0, (1 << row.digits) - 1)
                  for row in TABLE if row.kind in ("signed", "unsigned")}
BY_MXNET_CODE = {row.mxnet_code: row.type for row in TABLE}


cdef int code_of(object dtype) except -1:
    try:
        return codes[dtype]
    except (KeyError, TypeError):
        pass
    if dtype is None:  # which NumPy would read as float64
        return FLOAT32
    try:
        return codes[numpy.dtype(dtype).name]
    except (KeyError, TypeError, ValueError, SyntaxError):
        raise TypeError(f"dtype {dtype!r} is not one of {', '.join(names)}") from None


cdef object type_of(int code):
    return types[code]


cdef object descriptor_of(int code):
    return descriptors[code]


cdef str name_of(int code):
    return names[code]


def as_dtype(dtype):
    """The scalar class for any spelling of a supported dtype."""
    return types[code_of(dtype)]


def row_of(dtype):
    return TABLE[code_of(dtype)]


cpdef object compute_dtype(object dtype):
    """The scalar class that arithmetic on `dtype` is done in: a wider one for a narrow float, and else its own."""
    return types[compute_code(code_of(dtype))]


cdef int store_scalar(char* target, int code, object value) except -1:
    """Cast a Python number as C would: toward zero, and wrapping in the small integers."""
    cdef int64_t whole
    if code == FLOAT32:
        (<float*>target)[0] = <double>value
    elif code == FLOAT64:
        (<double*>target)[0] = value
    elif is_narrow(code):  # C has no such type
        with numpy.errstate(over="ignore"):
            bits = types[code](<double>value).tobytes()
        memcpy(target, <char*>bits, itemsize(code))
    elif code == BOOL:
        target[0] = value != 0
    else:
        try:
            whole = value if type(value) is int else int(value)
        except (OverflowError, ValueError):
            raise ValueError(f"{value!r} does not fit in {names[code]}") from None
        if code == INT64:
            (<int64_t*>target)[0] = whole
        elif code == INT32:
            (<int32_t*>target)[0] = <int32_t>whole
        else:
            (<uint8_t*>target)[0] = <uint8_t>whole
    return 0
