"""New layouts over an array's block. Nothing here touches an element or the tape."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport MAX_RANK, NDArray, share, size_of
from ndgrad._core.kernels cimport contiguous
from ndgrad._core.shapes cimport with_length


cdef void read_strides(NDArray array, int64_t* strides) noexcept:
    cdef int64_t step = 1
    cdef Py_ssize_t axis
    for axis in reversed(range(len(array.shape))):
        strides[axis] = step if array.strides is None else array.strides[axis]
        step *= <int64_t>array.shape[axis]


cdef NDArray laid_out(NDArray x, tuple shape, const int64_t* strides):
    cdef NDArray view = share(x)
    cdef int64_t length, step = 1
    cdef Py_ssize_t axis
    view.shape, view.size, view.strides = shape, size_of(shape), None
    if view.size == 0:
        return view
    for axis in reversed(range(len(shape))):
        length = shape[axis]
        if length != 1 and strides[axis] != step:
            view.strides = tuple([strides[axis] for axis in range(len(shape))])
            break
        step *= length
    return view


cpdef NDArray reshaped(NDArray x, tuple shape):
    cdef int64_t strides[MAX_RANK]
    cdef NDArray view
    cdef Py_ssize_t axis
    if size_of(shape) != x.size:
        raise ValueError(f"cannot reshape {x.shape} to {shape}")
    if x.strides is not None:
        # Neither a repeated element nor a change in the axes of length 1 needs a copy.
        steps = [step for length, step in zip(x.shape, x.strides) if length != 1]
        if not any(steps) or [n for n in x.shape if n != 1] == [n for n in shape if n != 1]:
            for axis in reversed(range(len(shape))):
                strides[axis] = steps.pop() if steps and shape[axis] != 1 else 0
            return laid_out(x, shape, strides)
    view = share(contiguous(x))
    view.shape = shape
    return view


cpdef NDArray permuted(NDArray x, tuple axes):
    cdef int64_t old[MAX_RANK]
    cdef int64_t strides[MAX_RANK]
    cdef Py_ssize_t axis
    if sorted(axes) != list(range(len(x.shape))):
        raise ValueError(f"axes {axes} are not a permutation of the {len(x.shape)} axes of shape {x.shape}")
    read_strides(x, old)
    for axis in range(len(axes)):
        strides[axis] = old[<Py_ssize_t>axes[axis]]
    return laid_out(x, tuple([x.shape[each] for each in axes]), strides)


cpdef NDArray expanded(NDArray x, tuple shape):
    cdef int64_t strides[MAX_RANK]
    cdef Py_ssize_t axis, added = len(shape) - len(x.shape)
    size_of(shape)
    if added < 0:
        raise ValueError(f"cannot broadcast shape {x.shape} to {shape}")
    read_strides(x, strides + added)
    for axis in range(len(shape)):
        if axis < added or x.shape[axis - added] == 1:
            strides[axis] = 0
        elif x.shape[axis - added] != shape[axis]:
            raise ValueError(f"cannot broadcast shape {x.shape} to {shape}")
    return laid_out(x, shape, strides)


cpdef NDArray windowed(NDArray x, tuple starts, tuple steps, tuple shape):
    """Along each axis, `shape` elements from `starts` on, `steps` apart."""
    cdef int64_t strides[MAX_RANK]
    cdef int64_t start, step, count, length, offset = 0
    cdef Py_ssize_t axis
    if not len(starts) == len(steps) == len(shape) == len(x.shape):
        raise ValueError(f"a window of shape {shape} does not fit shape {x.shape}")
    read_strides(x, strides)
    for axis in range(len(shape)):
        count, length = shape[axis], x.shape[axis]
        if count > 0:
            start, step = starts[axis], steps[axis] if count > 1 else 1
            if not (0 <= start < length and 0 <= start + (count - 1) * step < length):
                raise IndexError(f"{count} elements from {start} do not fit axis {axis} of shape {x.shape}")
            offset += start * strides[axis]
            strides[axis] *= step
    cdef NDArray view = laid_out(x, shape, strides)
    if view.size:
        view.offset += offset
    return view


cdef int join(NDArray out, tuple parts, Py_ssize_t axis, int (*copy)(NDArray, NDArray) except -1) except -1:
    """Has a back end's `copy` write the parts one after another along `axis`."""
    cdef NDArray part
    cdef list starts = [0] * len(out.shape)
    cdef tuple steps = (1,) * len(out.shape)
    for part in parts:
        copy(windowed(out, tuple(starts), steps, part.shape), part)
        starts[axis] += part.shape[axis]
    return 0


def narrowed(NDArray x, Py_ssize_t axis, int64_t start, count):
    """`count` adjacent slices along one axis."""
    cdef int64_t strides[MAX_RANK]
    cdef tuple shape = with_length(x.shape, axis, count)
    if not 0 <= start <= <int64_t>x.shape[axis] - <int64_t>count:
        raise IndexError(f"{count} elements from {start} do not fit axis {axis} of shape {x.shape}")
    read_strides(x, strides)
    cdef NDArray view = laid_out(x, shape, strides)
    if view.size:
        view.offset += start * strides[axis if axis >= 0 else axis + len(shape)]
    return view
