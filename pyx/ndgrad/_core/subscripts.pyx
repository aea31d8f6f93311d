"""The short way for the keys that loops use: integers, slices that select something, None and Ellipsis. Any other key,
and each key or value that is at fault, takes the long way through _ops/shared/indexing.py."""

cimport cython
from cpython.slice cimport PySlice_GetIndicesEx

from ndgrad._core.array cimport MAX_RANK, NDArray, classed_like, data_of, device_under, is_tracked, new_scalar
from ndgrad._core.composite cimport is_composite
from ndgrad._core.dispatch cimport apply, primitive
from ndgrad._core.dtypes cimport FLOAT32, FLOAT64, is_float
from ndgrad._core.masks cimport is_marked
from ndgrad._core.tape cimport mode
from ndgrad._core.views cimport expanded
from ndgrad._core.watch cimport watching
from ndgrad._core.write cimport modify, write

from ndgrad._base.errors import REPORTED, report
from ndgrad._core.extracts import sliced
from ndgrad._core.host import to_numpy
from ndgrad._core.write import clear_of


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Window:
    cdef tuple starts, steps, counts
    cdef tuple shape  # without the axes that integers index
    cdef bint is_whole


cdef inline bint is_plain_slice(object item) except -1:
    if type(item) is not slice:
        return False
    for end in (<slice>item).start, (<slice>item).stop:
        if end is not None and type(end) is not int:
            return False
    return (<slice>item).step is None or type((<slice>item).step) is int and (<slice>item).step != 0


cdef Window window_for(NDArray x, object key):
    """None unless the key is for the short way."""
    cdef tuple items = key if type(key) is tuple else (key,)
    cdef Py_ssize_t length, start, stop, step, count, axis = 0, rank = len(x.shape), spare = rank, ellipses = 0
    for item in items:
        spare -= item is not None and item is not Ellipsis
        ellipses += item is Ellipsis
    if not items or rank == 0 or x.size == 0 or spare < 0 or ellipses > 1 or rank + len(items) > MAX_RANK:
        return None
    cdef list starts = [0] * rank, steps = [1] * rank, counts = list(x.shape), shape = []
    cdef Window window = Window.__new__(Window)
    window.is_whole = True
    for item in items:
        if item is None or item is Ellipsis:
            shape += (1,) if item is None else x.shape[axis:axis + spare]
            axis += spare * (item is Ellipsis)
            continue
        length = x.shape[axis]
        if type(item) is int and -length <= item < length:
            start, step, count = item, 1, 1
            start += length * (start < 0)
        elif is_plain_slice(item):
            PySlice_GetIndicesEx(item, length, &start, &stop, &step, &count)
            if count == 0:
                return None
            shape.append(count)
        else:
            return None
        starts[axis], steps[axis], counts[axis] = start, step, count
        window.is_whole &= count == length and step > 0
        axis += 1
    window.starts, window.steps, window.counts = tuple(starts), tuple(steps), tuple(counts)
    window.shape = tuple(shape) + x.shape[axis:]
    return window


cdef inline NDArray reshaped_to(NDArray array, tuple shape):
    return array if array.shape == shape else apply(primitive("reshape"), (array, shape))


@cython.final
cdef class GetItem:
    """`lone` is the shape of a single element."""

    cdef tuple lone
    cdef object long_way

    def __init__(self, tuple lone, long_way):
        self.lone, self.long_way = lone, long_way

    def get(self, NDArray x not None, key):
        cdef Window window = None if watching() else window_for(x, key)
        if window is None:
            return self.long_way(x, key)
        cdef NDArray part = apply(primitive("window"), (x, window.starts, window.steps, window.counts))
        cdef NDArray result = reshaped_to(part, window.shape or self.lone)
        if part.strides is not None:
            return sliced(result, x)
        result.storage = x.storage  # a view
        return classed_like(result, x)


@cython.final
cdef class SetItem:
    cdef object long_way

    def __init__(self, long_way):
        self.long_way = long_way

    def set(self, NDArray x not None, key, value):
        cdef Window window = None if watching() or is_marked(x) or is_marked(value) else window_for(x, key)
        if window is None or not fits(value, x, window.shape):
            return self.long_way(x, key, value)
        try:
            assign(x, window, value)
        except REPORTED as error:
            raise report(error, "setitem", (x, key, value), {}) from None


cdef bint fits(object value, NDArray x, tuple shape) except -1:
    if isinstance(value, NDArray) and not is_composite(value):
        return (<NDArray>value).code == x.code and (<NDArray>value).context is x.context and value.shape == shape
    return is_float(x.code) and (type(value) is float or type(value) is int)


cdef int assign(NDArray x, Window window, object value) except -1:
    cdef NDArray values
    if isinstance(value, NDArray):
        values = reshaped_to(clear_of(x, value), window.counts)
    else:
        values = expanded(new_scalar(value, x.code, x.context), window.counts)
    if window.is_whole:
        write(x, values)
        return 0
    return modify(x, primitive("set_window"), (values, window.starts, window.steps))


def only_number(NDArray array not None):
    """The one element of an array, as a Python number."""
    if array.size != 1 or device_under(array) is not None or array.code != FLOAT32 and array.code != FLOAT64:
        return to_numpy(array).item()
    mode().escapes += mode().recording and is_tracked(array) and array.node.live != 0
    return (<float*>data_of(array))[0] if array.code == FLOAT32 else (<double*>data_of(array))[0]


def has_history(NDArray array not None):
    """Whether the tape knows of it, or of any view of its memory."""
    return array.node is not None or array.storage.has_history
