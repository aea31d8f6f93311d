"""Copies to and from NumPy."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memcpy

from ndgrad._core.array cimport NDArray, data_of, new_array
from ndgrad._core.dtypes cimport code_of, type_of
from ndgrad._core.kernels cimport contiguous

import numpy


cdef int exchange(NDArray array, object host, bint outward) except -1:
    cdef Py_buffer buffer
    PyObject_GetBuffer(host, &buffer, PyBUF_WRITABLE if outward else PyBUF_SIMPLE)
    if outward:
        memcpy(buffer.buf, data_of(array), buffer.len)
    else:
        memcpy(data_of(array), buffer.buf, buffer.len)
    PyBuffer_Release(&buffer)
    return 0


def to_numpy(NDArray array not None):
    """A NumPy array with a copy of the elements."""
    host = numpy.empty(array.shape, type_of(array.code))
    exchange(contiguous(array), host, True)
    return host


def from_host(source, dtype, context):
    """An array with a copy of anything that NumPy can read as `dtype`."""
    cdef int code = code_of(dtype)
    host = numpy.asarray(source, type_of(code), order="C")
    cdef NDArray array = new_array(host.shape, code, context)
    exchange(array, host, False)
    return array
