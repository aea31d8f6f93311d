"""Shape arithmetic that small calls would feel if it ran in Python."""

cimport cython
from cpython.tuple cimport PyTuple_New
from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray
from ndgrad._core.tuples cimport put

from ndgrad._base.errors import AxisError


def same_shape(NDArray x, *_rest):
    """The shape rule of a primitive whose result is shaped like its first input."""
    return x.shape


def broadcast(*arrays):
    """The shape rule of an elementwise primitive."""
    return common_shape(arrays)


@cython.wraparound(False)
cdef tuple common_shape(tuple arrays):
    cdef tuple shape = (<NDArray?>arrays[0]).shape
    cdef NDArray array
    for array in arrays:
        if array.shape is not shape and array.shape:
            shape = broadcast_shapes(shape, array.shape)
    return shape


@cython.boundscheck(False)
@cython.wraparound(False)
cpdef tuple broadcast_shapes(tuple a, tuple b):
    cdef tuple longer = a if len(a) >= len(b) else b, shorter = b if len(a) >= len(b) else a
    cdef Py_ssize_t axis, added = len(longer) - len(shorter)
    cdef list merged = None
    for axis in range(len(shorter)):
        if <int64_t>shorter[axis] != <int64_t>longer[added + axis] and shorter[axis] != 1:
            if longer[added + axis] != 1:
                raise ValueError(f"shapes {a} and {b} do not broadcast")
            merged = merged or list(longer)
            merged[added + axis] = shorter[axis]
    return longer if merged is None else tuple(merged)


cpdef normalize_axis(axis, ndim):
    """`axis` counted from the front."""
    if 0 <= axis < ndim:
        return axis
    if not -ndim <= axis < 0:
        raise AxisError(f"axis {axis} is out of range for {ndim} dimensions")
    return axis + ndim


cdef tuple spliced(tuple shape, Py_ssize_t axis, tuple lengths):
    """`shape` with `lengths` in place of one axis."""
    cdef Py_ssize_t at, end = axis + len(lengths)
    if not 0 <= axis < len(shape):
        raise IndexError(f"axis {axis} is out of range for shape {shape}")
    cdef tuple result = PyTuple_New(len(shape) - 1 + len(lengths))
    for at in range(len(result)):
        put(result, at, shape[at] if at < axis else lengths[at - axis] if at < end else shape[at - len(lengths) + 1])
    return result


cpdef tuple with_length(tuple shape, Py_ssize_t axis, length):
    cdef Py_ssize_t at
    cdef tuple result = PyTuple_New(len(shape))
    axis = axis if 0 <= axis < len(shape) else normalize_axis(axis, len(shape))
    for at in range(len(shape)):
        put(result, at, length if at == axis else shape[at])
    return result


def with_new_axis(tuple shape, axis):
    """`shape` with a length of 1 at place `axis` of the result."""
    cdef Py_ssize_t at, place = normalize_axis(axis, len(shape) + 1)
    cdef tuple result = PyTuple_New(len(shape) + 1)
    for at in range(len(shape) + 1):
        put(result, at, 1 if at == place else shape[at - (at > place)])
    return result


def gathered_shape(NDArray x, NDArray index, Py_ssize_t axis):
    return spliced(x.shape, axis, index.shape)


def scattered_shape(NDArray base, NDArray index, NDArray values, Py_ssize_t axis):
    if values.shape != spliced(base.shape, axis, index.shape):
        raise ValueError(f"values of shape {values.shape} do not fit indices of shape {index.shape}")
    return base.shape


def joined_shape(*args):
    """The shape rule of `concat(*arrays, axis)`."""
    cdef Py_ssize_t at, axis = args[-1]
    cdef tuple first = (<NDArray?>args[0]).shape
    cdef NDArray part
    total = 0
    for part in args[:-1]:
        for at in range(len(first)):
            if len(part.shape) != len(first) or at != axis and part.shape[at] != first[at]:
                raise ValueError(f"shapes {first} and {part.shape} differ outside axis {axis}")
        if axis >= len(first):
            raise ValueError(f"shape {first} has no axis {axis} to join along")
        total += part.shape[axis]
    return with_length(first, axis, total)


def window_along(tuple shape, Py_ssize_t axis, start, length, step):
    """The starts, steps and shape of a window that is cut along one axis only."""
    cdef tuple starts = PyTuple_New(len(shape)), steps = PyTuple_New(len(shape))
    cdef Py_ssize_t at
    for at in range(len(shape)):
        put(starts, at, start if at == axis else 0)
        put(steps, at, step if at == axis else 1)
    return starts, steps, with_length(shape, axis, length)
