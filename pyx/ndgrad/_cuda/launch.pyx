"""How a kernel in Python starts one in CUDA. Every argument travels as 8-byte words, so nothing needs padding."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.long cimport PyLong_AsUnsignedLongLongMask
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from ndgrad._core.array cimport MAX_RANK, NDArray, data_of, device_under, new_array, new_scalar, size_of
from ndgrad._core.dtypes cimport UINT8, code_of, itemsize, name_of
from ndgrad._core.kernels cimport contiguous, copy_into, copy_of
from ndgrad._core.storage cimport Block, leading_zeros, new_block
from ndgrad._core.views cimport read_strides
from ndgrad._cuda.gpu cimport Gpu

import functools

from ndgrad._core import kernels
from ndgrad._cuda.compile import Source, load
from ndgrad._cuda.gpu import THREADS

cdef extern from *:
    """
    #define wide_quotient(high, divisor) ((uint64_t)(((unsigned __int128)(high) << 64) / (divisor)))
    """
    uint64_t wide_quotient(uint64_t high, uint64_t divisor)

cdef enum:
    MOST_WORDS = 512  # CUDA allows 4 KB

cdef int64_t block_threads = THREADS

NO_VIEW = bytes(sizeof(View))  # in place of a `Strided` that is absent
KERNELS = {}
kernel = functools.partial(kernels.kernel, table=KERNELS)


cdef void count_traffic(NDArray array) noexcept:
    """An element that is repeated counts once."""
    cdef int64_t size = array.size
    cdef Py_ssize_t axis
    for axis in range(0 if array.strides is None or not size else len(array.shape)):
        if array.strides[axis] == 0:
            size //= <int64_t>array.shape[axis]
    (<Gpu>device_under(array)).traffic += size * itemsize(array.code)


cdef Divider divider_for(int64_t by) noexcept:
    cdef int shift = 64 - leading_zeros(by - 1) if by > 1 else 0
    return Divider(by, wide_quotient((<uint64_t>1 << shift) - by, by) + 1 if by > 1 else 0, shift)


def divider(int64_t by):
    """The argument for a `Divider`."""
    cdef Divider made = divider_for(by)
    return PyBytes_FromStringAndSize(<char*>&made, sizeof(made))


cdef int merge_axes(NDArray array, tuple shape, int64_t[MAX_RANK] lengths, int64_t[MAX_RANK] strides) noexcept:
    """The fewest axes, from the last one back, that walk `array` broadcast to `shape`. Returns their number."""
    cdef int64_t given[MAX_RANK]
    cdef int64_t length, stride
    cdef int axis, rank = 0, added = len(shape) - len(array.shape)
    read_strides(array, given)
    lengths[0], strides[0] = 1, 1
    for axis in reversed(range(len(shape))):
        length = shape[axis]
        if length == 1:
            continue
        stride = 0 if axis < added or array.shape[axis - added] == 1 else given[axis - added]
        if rank and stride == strides[rank - 1] * lengths[rank - 1]:
            lengths[rank - 1] *= length
        else:
            lengths[rank], strides[rank], rank = length, stride, rank + 1
    return max(rank, 1)


cdef int describe(View* view, NDArray array, tuple shape, list held) except -1:
    """`held` gets any memory that must live until the launch."""
    cdef int64_t lengths[MAX_RANK]
    cdef int64_t strides[MAX_RANK]
    cdef ViewAxis axes[MAX_RANK]
    cdef Block far
    cdef int axis
    memset(view, 0, sizeof(View))
    if array.storage.block.literal:
        memcpy(&view.data, data_of(array), itemsize(array.code))
        return 0
    view.data, view.rank = data_of(array), merge_axes(array, shape, lengths, strides)
    for axis in range(view.rank):
        axes[axis].length = divider_for(lengths[axis])
        axes[axis].stride = strides[axis]
    memcpy(view.near, axes, min(view.rank, <int64_t>NEAR_AXES) * sizeof(ViewAxis))
    if view.rank > NEAR_AXES:
        far = new_block(view.rank * sizeof(ViewAxis), device_under(array))
        far.device.upload(far.data, axes, far.nbytes)
        view.far = <ViewAxis*>far.data
        held.append(far)
    return 0


cdef class Strided:
    """The argument for a `View` of an array: perhaps of only its first `rank` axes, or broadcast `like` another."""

    cdef View view
    cdef list held

    def __init__(self, NDArray array not None, rank=None, NDArray like=None):
        cdef NDArray part = array
        if rank is not None:
            part = NDArray.__new__(NDArray)
            part.storage, part.offset, part.code = array.storage, array.offset, array.code
            part.shape, part.strides = array.shape[:rank], strides_of(array)[:rank]
        self.held = [array]
        describe(&self.view, part, part.shape if like is None else like.shape, self.held)


cdef Py_ssize_t pack(uint64_t* words, Py_ssize_t used, object args) except -1:
    cdef Py_ssize_t count
    for item in args:
        if isinstance(item, tuple):
            used = pack(words, used, item)
            continue
        count = sizeof(View) // 8 if type(item) is Strided else len(item) // 8 if type(item) is bytes else 1
        if used + count > MOST_WORDS:
            raise ValueError("too many arguments for one kernel")
        if isinstance(item, NDArray):
            words[used] = <size_t>data_of(item)
            count_traffic(item)
        elif isinstance(item, float):
            (<double*>words)[used] = item
        elif type(item) is Strided:
            memcpy(words + used, &(<Strided>item).view, sizeof(View))
            count_traffic((<Strided>item).held[0])
        elif type(item) is bytes:
            memcpy(words + used, <char*>item, len(item))
        else:
            words[used] = 0 if item is None else PyLong_AsUnsignedLongLongMask(item)
        used += count
    return used


cdef class Family:
    """The kernels of one CUDA file. It takes the arguments of `compile.Source`."""

    def __init__(self, *args, **kwargs):
        self.source = Source(*args, **kwargs)

    cdef object function(self, Gpu gpu, str name, int code):
        key = self, name, code
        function = gpu.cache.get(key)
        if function is None:
            gpu.check_usable()  # a forked child could wait for ever for the compiler's lock
            function = gpu.cache[key] = load(gpu, self.source, name_of(code), name)
        return function

    def run(self, str name, NDArray like not None, int64_t blocks, *args):
        """Start the kernel `name` for the GPU and the dtype of `like`.

        An array is passed as a pointer, None as a null one, an int as an i64, a float as a double, and a tuple
        as a struct.
        """
        cdef uint64_t words[MOST_WORDS]
        cdef Gpu gpu = <Gpu?>device_under(like)
        if blocks:
            function = self.function(gpu, name, like.code)
            gpu.launch(function, blocks, PyBytes_FromStringAndSize(<char*>words, 8 * pack(words, 0, args)))

    def each(self, str name, NDArray like not None, int64_t count, *args):
        """Like `run`, with a thread for each of `count` items. The kernel's first argument is `count`."""
        self.run(name, like, blocks_for(count), count, *args)


def as_words(args):
    """The bytes of arguments, as `Family.run` would pass them, for a table in the GPU's memory."""
    cdef uint64_t words[MOST_WORDS]
    return PyBytes_FromStringAndSize(<char*>words, 8 * pack(words, 0, args))


def uploaded(bytes data, NDArray like not None):
    cdef NDArray table = new_array((len(data),), UINT8, like.context)
    device_under(table).upload(data_of(table), <char*>data, len(data))
    return table


cpdef int64_t blocks_for(int64_t threads) noexcept:
    return (threads + block_threads - 1) // block_threads


def empty(tuple shape, NDArray like not None, dtype=None):
    """Scratch memory on the GPU of `like`, by default of its dtype."""
    return new_array(shape, like.code if dtype is None else code_of(dtype), like.context)


def dense(NDArray array not None, dtype=None):
    """The array if it is contiguous and of that dtype, or else such a copy."""
    return contiguous(array) if dtype is None or code_of(dtype) == array.code else copy_of(array, code_of(dtype))


def assign(NDArray target not None, NDArray source not None):
    """Broadcast and cast `source` into `target`, which may be strided."""
    copy_into(target, source)


def clear(NDArray target not None):
    copy_into(target, new_scalar(0, target.code, target.context))


def laid_out(NDArray whole not None, tuple shape, tuple strides, int64_t offset):
    """A view of a contiguous array."""
    cdef NDArray view = NDArray.__new__(NDArray)
    view.storage, view.offset, view.code, view.context = whole.storage, whole.offset + offset, whole.code, whole.context
    view.shape, view.strides, view.size = shape, strides, size_of(shape)
    return view


def gpu_under(NDArray array not None):
    return device_under(array)


def address_of(NDArray array not None):
    return <size_t>data_of(array)


def itemsize_of(NDArray array not None):
    return itemsize(array.code)


cpdef tuple strides_of(NDArray array):
    cdef int64_t strides[MAX_RANK]
    read_strides(array, strides)
    return tuple([strides[axis] for axis in range(len(array.shape))])
