from libc.stdint cimport int64_t

from ndgrad._core.device cimport Device
from ndgrad._core.dtypes cimport itemsize
from ndgrad._core.storage cimport Storage
from ndgrad._core.tape cimport FREED, VARIABLE, Node, show_to_collector

cdef enum:
    MAX_RANK = 32


cdef class NDArray:
    cdef Storage storage
    cdef int64_t offset     # in elements
    cdef tuple strides      # in elements; None when contiguous, as every array that users see is
    cdef Node node
    cdef int code
    cdef readonly tuple shape
    cdef readonly int64_t size
    cdef readonly object context
    cdef object __weakref__


cdef class ndarray(NDArray):
    pass


cdef int64_t size_of(tuple shape) except -1
cdef NDArray new_array(tuple shape, int code, object context)
cdef NDArray new_on_host(NDArray like)
cdef NDArray new_scalar(object value, int code, object context)
cdef NDArray over(Storage storage, NDArray like)
cdef NDArray share(NDArray array)
cdef NDArray turned_numpy(NDArray fresh)
cdef NDArray twin(NDArray array, bint numpy)
cdef int check_together(NDArray first, NDArray second) except -1


cdef inline char* data_of(NDArray array) noexcept:
    return array.storage.block.data + array.offset * itemsize(array.code)


cdef inline Device device_under(NDArray array):
    return array.storage.block.device


cdef inline bint fills_block(NDArray array) noexcept:
    return (array.strides is None and array.size * itemsize(array.code) == array.storage.block.nbytes
            and not array.storage.block.literal)


cdef inline bint is_tracked(NDArray array) noexcept:
    return array.node is not None and array.node.kind != FREED


cdef inline NDArray classed_like(NDArray fresh, NDArray model):
    return turned_numpy(fresh) if isinstance(model, ndarray) else fresh


cdef inline bint is_released(NDArray array) noexcept:
    """Whether it had a gradient until a backward pass freed its graph."""
    return array.node is not None and array.node.kind == FREED and array.node.live


cdef inline void point_at(NDArray array, Node node) noexcept:
    array.node = node
    if node is not None and node.collected:
        show_to_collector(array)


cdef inline void set_history(NDArray array, Node node) noexcept:
    """For an array with a Storage of its own. Unlike `point_at`, it lets later writes there cut that history."""
    point_at(array, node)
    array.storage.has_history = node is not None and node.kind != VARIABLE


cdef inline Node stamp(Node node, NDArray array):
    """Make a new `node` the history of `array`."""
    node.shape, node.code, node.context = array.shape, array.code, array.context
    set_history(array, node)
    return node
