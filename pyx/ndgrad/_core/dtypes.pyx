"""The element types. Python code names them by NumPy's scalar classes, Cython code by number."""

from libc.stdint cimport int32_t, int64_t, uint16_t, uint8_t

import numpy

DTYPES = (numpy.float32, numpy.float64, numpy.float16, numpy.uint8,
          numpy.int32, numpy.int8, numpy.int64, numpy.bool_)
FLOATS, NUMBERS = DTYPES[:FLOAT16 + 1], DTYPES[:BOOL]

cdef tuple types = DTYPES
cdef tuple names = tuple([numpy.dtype(each).name for each in DTYPES])
cdef tuple descriptors = tuple([numpy.dtype(each) for each in DTYPES])
cdef dict codes = {key: code for keys in (types, names, descriptors) for code, key in enumerate(keys)}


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


cdef int store_scalar(char* target, int code, object value) except -1:
    """Cast a Python number as C would: toward zero, and wrapping in the narrow integers."""
    cdef int64_t whole
    if code == FLOAT32:
        (<float*>target)[0] = <double>value
    elif code == FLOAT64:
        (<double*>target)[0] = value
    elif code == FLOAT16:
        with numpy.errstate(over="ignore"):
            (<uint16_t*>target)[0] = numpy.float16(<double>value).view(numpy.uint16)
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
