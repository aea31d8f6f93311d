"""Copies to and from NumPy and between devices, and the views that files are read and written through."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_FillInfo, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ndgrad._core.array cimport NDArray, classed_like, data_of, device_under, is_tracked, new_array, share
from ndgrad._core.device cimport Device, device_of
from ndgrad._core.dtypes cimport UINT8, code_of, is_float, itemsize, type_of
from ndgrad._core.kernels cimport contiguous
from ndgrad._core.storage cimport Block, zero_block
from ndgrad._core.tape cimport mode

import numpy

from ndgrad._core.dtypes import DTYPES, MXNET_BFLOAT16

cdef enum:
    LARGE = 1 << 18  # bytes that are worth sharing among threads
    LONG = 1 << 13   # and that are worth a call of our own loop, which never crawls as `memcpy` may

cdef object move_large = None


def move_large_with(function):
    """The CPU back end gives its `function(target, target_code, source, source_code, count)`, which takes addresses."""
    global move_large
    move_large = function
    return function


cdef int move(char* target, Device to, const char* source, Device origin, int64_t nbytes) except -1:
    if nbytes == 0:
        return 0
    if to is not None:
        return to.upload(target, source, nbytes) if origin is None else to.fetch(target, origin, source, nbytes)
    if origin is not None:
        return origin.download(target, source, nbytes)
    if nbytes >= LONG and move_large is not None:
        move_large(<size_t>target, UINT8, <size_t>source, UINT8, nbytes)
    else:
        memcpy(target, source, nbytes)
    return 0


cdef inline Device holder(NDArray array):
    return None if array.storage.block.literal else device_under(array)


cdef int exchange(NDArray array, object host, bint outward) except -1:
    cdef Py_buffer buffer
    PyObject_GetBuffer(host, &buffer, PyBUF_WRITABLE if outward else PyBUF_SIMPLE)
    try:
        if outward:
            return move(<char*>buffer.buf, None, data_of(array), holder(array), buffer.len)
        return move(data_of(array), holder(array), <char*>buffer.buf, None, buffer.len)
    finally:
        PyBuffer_Release(&buffer)


def to_numpy(NDArray array not None):
    """A NumPy array with a copy of the elements."""
    mode().escapes += mode().recording and is_tracked(array) and array.node.live != 0
    host = numpy.empty(array.shape, type_of(array.code))
    exchange(share(contiguous(array)), host, True)
    return host


cdef bint casts_on_threads(source, int code, context) except -1:
    """Only casts to floats give the same values here as in NumPy."""
    if type(source) is not numpy.ndarray or source.nbytes < LARGE or move_large is None or not is_float(code):
        return False
    is_plain = source.flags.c_contiguous and source.flags.aligned and source.dtype.isnative
    return is_plain and source.dtype.type in DTYPES and device_of(context) is None


cdef NDArray cast_from_host(source, int code, context):
    cdef NDArray array = new_array(source.shape, code, context)
    cdef Py_buffer buffer
    PyObject_GetBuffer(source, &buffer, PyBUF_SIMPLE)
    try:
        move_large(<size_t>data_of(array), code, <size_t>buffer.buf, code_of(source.dtype.type), array.size)
    finally:
        PyBuffer_Release(&buffer)
    return array


def from_host(source, dtype, context):
    """An array with a copy of anything that NumPy can read as `dtype`."""
    cdef int code = code_of(dtype)
    if type(source) is numpy.ndarray and source.dtype.names and source.dtype == MXNET_BFLOAT16:  # which holds bits
        source = source.view(type_of(code_of(MXNET_BFLOAT16)))
    if casts_on_threads(source, code, context):
        return cast_from_host(source, code, context)
    host = numpy.asarray(source, type_of(code), order="C")
    if host.dtype.kind == "b":  # NumPy takes any byte but 0 for True, and kernels count on 1
        host = numpy.asarray(host.view(numpy.uint8) != 0, order="C")
    cdef NDArray array = new_array(host.shape, code, context)
    exchange(array, host, False)
    return array


def fill(NDArray out not None, source):
    """For a kernel: copy as many elements as its `out` has into it."""
    exchange(out, numpy.asarray(source, type_of(out.code), order="C").reshape(out.shape), False)


cdef class Bytes:
    """An array's host memory as a buffer. It holds the block as a lazy copy does, so nothing is exported."""

    cdef NDArray array
    cdef bint readonly

    def __cinit__(self, NDArray array not None, bint readonly):
        self.array, self.readonly = share(array), readonly

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        cdef int64_t nbytes = self.array.size * itemsize(self.array.code)
        PyBuffer_FillInfo(buffer, self, data_of(self.array), nbytes, self.readonly, flags)


cdef object numpy_over(NDArray array, bint readonly):
    return numpy.frombuffer(Bytes(array, readonly), type_of(array.code)).reshape(array.shape)


def host_view(NDArray array not None):
    """The elements as a NumPy array to read from. Only those on a device are copied."""
    return numpy_over(contiguous(array), True) if device_under(array) is None else to_numpy(array)


def unfilled(tuple shape not None, dtype, context):
    """A new array on the host, and a NumPy array over it: fill that and drop it before the array is used."""
    if device_of(context) is not None:
        raise ValueError(f"{context} is not the host")
    cdef NDArray array = new_array(shape, code_of(dtype), context)
    return array, numpy_over(array, False)


def to_fill(NDArray out not None):
    """For a kernel on the host: a NumPy array over its `out`."""
    return numpy_over(out, False)


def untouched_zeros(NDArray like not None):
    """Zeros on the host that take no memory until they are written, as a gradient may never be."""
    cdef NDArray zeros = share(like)
    zeros.storage.block, zeros.offset, zeros.strides = zero_block(like.size * itemsize(like.code)), 0, None
    return zeros


def relocated(NDArray x, context):
    """`x` on `context`. CPU contexts share one memory, so a move between them changes only the label."""
    cdef NDArray moved
    if device_of(context) is device_under(x):
        moved = share(x)
        moved.context = context
        return moved
    x, moved = share(contiguous(x)), new_array(x.shape, x.code, context)
    if device_under(x) is None and x.size:
        device_under(moved).upload_from(data_of(moved), data_of(x), x.size * itemsize(x.code), x.storage.block)
    else:
        move(data_of(moved), holder(moved), data_of(x), holder(x), x.size * itemsize(x.code))
    return moved


def copied_into(NDArray x not None, memory, owner, context):
    """A copy of an array in the host's buffer `memory`, which lasts as long as `owner` and which nothing else uses."""
    cdef Py_buffer buffer
    cdef NDArray source = share(contiguous(x)), copy = share(source)
    cdef Block block = Block.__new__(Block)
    PyObject_GetBuffer(memory, &buffer, PyBUF_WRITABLE)
    block.data, block.nbytes, block.owner = <char*>buffer.buf, x.size * itemsize(x.code), owner
    PyBuffer_Release(&buffer)
    move(block.data, None, data_of(source), holder(source), block.nbytes)
    copy.storage.block, copy.offset, copy.context = block, 0, context
    return classed_like(copy, x)


def wait_for(NDArray array not None):
    if device_under(array) is not None:
        device_under(array).synchronize()
