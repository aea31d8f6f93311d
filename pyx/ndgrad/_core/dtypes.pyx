"""The element types. Python code names them by NumPy's scalar classes, Cython code by number.

bfloat16's class comes from ml_dtypes, which takes longer to import than all of ndgrad. So `code_of` imports it on first
use, and the tuples here hold a stand-in that equals it.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from collections import namedtuple
from importlib import import_module
from importlib.util import find_spec

import numpy

# A row of _formulas/dtypes.h, for Python.
Row = namedtuple("Row", "name kind size compute_type digits mxnet_code safetensors_name cpp_type")


@cython.final
cdef class LazyBfloat16:
    __hash__ = None  # a dict could not find the class by it

    @property
    def __name__(self):
        return "bfloat16"

    def __eq__(self, other):
        return other is self or other is types[BFLOAT16]

    def __repr__(self):
        return "<bfloat16>"


cdef object LAZY = LazyBfloat16()
cdef dict KINDS = {KIND_FLOAT: "float", KIND_SIGNED: "signed", KIND_UNSIGNED: "unsigned", KIND_BOOL: "bool"}
cdef tuple names = tuple([DTYPE_ROWS[code].name.decode() for code in range(DTYPE_COUNT)])
cdef list descriptors = [None if name == "bfloat16" else numpy.dtype(name) for name in names]
cdef list types = [LAZY if each is None else each.type for each in descriptors]
cdef dict codes = {key: code for keys in (types, names, descriptors) for code, key in enumerate(keys)
                   if code != BFLOAT16}
cdef object info_of = numpy.finfo


cdef object python_row(int code):
    cdef const DtypeRow* row = &DTYPE_ROWS[code]
    return Row(names[code], KINDS[row.kind], row.size, types[row.compute_code], row.digits, row.mxnet_code,
               row.safetensors_name.decode(), row.cpp_type.decode())


TABLE = tuple([python_row(code) for code in range(DTYPE_COUNT)])
DTYPES = tuple(types)
NUMBERS = tuple([each for each, row in zip(types, TABLE) if row.kind != "bool"])
FLOATS = tuple([each for each, row in zip(types, TABLE) if row.kind == "float"])
NARROW_FLOATS = tuple([each for each, row in zip(types, TABLE) if row.compute_type is not each])
# The least and the greatest value of each integer dtype.
INTEGER_RANGES = {each: (-(1 << row.digits) if row.kind == "signed" else 0, (1 << row.digits) - 1)
                  for each, row in zip(types, TABLE) if row.kind in ("signed", "unsigned")}
MXNET_BFLOAT16 = numpy.dtype([("bfloat16", numpy.uint16)])  # its spelling


cdef int import_bfloat16() except -1:
    global info_of
    try:
        ml_dtypes = import_module("ml_dtypes")
    except ImportError:
        raise TypeError("bfloat16 needs ml_dtypes; install ndgrad with its extra, as 'ndgrad[bfloat16]'") from None
    descriptor = numpy.dtype(ml_dtypes.bfloat16)
    types[BFLOAT16], descriptors[BFLOAT16], info_of = descriptor.type, descriptor, ml_dtypes.finfo
    codes.update(dict.fromkeys([descriptor.type, "bfloat16", descriptor], BFLOAT16))
    return BFLOAT16


cdef int code_of(object dtype) except -1:
    try:
        return codes[dtype]
    except (KeyError, TypeError):
        pass
    if dtype is None:  # which NumPy would read as float64
        return FLOAT32
    if not isinstance(dtype, type) and hasattr(dtype, "_type"):  # NumPy 1 took an array of MXNet's for its dtype
        return code_of(dtype._type)
    try:
        if not (dtype is LAZY or isinstance(dtype, str) and dtype in ("bfloat16", str(MXNET_BFLOAT16))):
            descriptor = numpy.dtype(dtype)
            if descriptor.name != "bfloat16" and descriptor != MXNET_BFLOAT16:
                return codes[descriptor.name]
    except (KeyError, TypeError, ValueError, SyntaxError):
        raise TypeError(f"dtype {dtype!r} is not one of {', '.join(names)}") from None
    return import_bfloat16()


cdef int codes_of(object dtypes) except -1:
    """A bit for each. It imports nothing."""
    cdef int bits = 0
    for dtype in dtypes:
        bits |= 1 << (BFLOAT16 if dtype is LAZY else code_of(dtype))
    return bits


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


def loaded_name(str name):
    """Of the dtype that a file's is loaded as. Without ml_dtypes, float32 holds the values of bfloat16."""
    return "float32" if name == "bfloat16" and find_spec("ml_dtypes") is None else name


def kind_of(descriptor):
    """The letter for the kind of any NumPy dtype, but "f" for bfloat16, whose kind NumPy does not know."""
    return "f" if descriptor.kind == "V" and descriptor.name == "bfloat16" else descriptor.kind


def float_info(dtype):
    """`numpy.finfo`, which may not know bfloat16."""
    scalar = as_dtype(dtype)
    return info_of(scalar)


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
