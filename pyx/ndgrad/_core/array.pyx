"""The array class: its fields, and the Python protocols, which the layers above fill in."""

cimport cython
from cpython.object cimport PyObject
from cpython.type cimport PyType_Modified
from libc.stdint cimport INT64_MAX, int64_t

from ndgrad._core.device cimport device_of
from ndgrad._core.dtypes cimport itemsize, store_scalar, type_of
from ndgrad._core.storage cimport Block, Storage, new_block, new_storage
from ndgrad._core.tape cimport VARIABLE

cdef extern from *:
    """
    #define namespace_of(type) (((PyTypeObject*)(type))->tp_dict)
    """
    PyObject* namespace_of(object)
    bint overflows "__builtin_mul_overflow"(int64_t, int64_t, int64_t*)

cdef dict special = {}
cdef Storage nothing = new_storage(new_block(0))


@cython.no_gc
@cython.freelist(64)
cdef class NDArray:
    """An n-dimensional array of one dtype. Make one with `nd.array`, `nd.zeros` or their kin."""

    __array_priority__ = 1000.0  # NumPy's operators then defer to ours, which keep the gradient

    def __cinit__(self):
        self.storage, self.shape = nothing, (0,)

    def __init__(self, *args, **kwargs):
        raise TypeError("NDArray cannot be constructed directly; use nd.array")

    @property
    def ndim(self):
        return len(self.shape)

    @property
    def dtype(self):
        """The element type, as a NumPy scalar class."""
        return type_of(self.code)

    @property
    def ctx(self):
        return self.context

    @property
    def writable(self):
        """False only over read-only memory from another library."""
        return not self.storage.block.readonly

    @property
    def grad(self):
        """The buffer that backward fills; None before `attach_grad`."""
        return self.node.origin if self.node is not None and self.node.kind == VARIABLE else None

    @property
    def _fresh_grad(self):
        return self.node is not None and self.node.fresh != 0

    @_fresh_grad.setter
    def _fresh_grad(self, bint fresh):
        if self.node is not None:
            self.node.fresh = fresh

    def __hash__(self):
        return id(self) >> 4

    def __len__(self):
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __getitem__(self, key):
        return special["getitem"](self, key)

    def __setitem__(self, key, value):
        special["setitem"](self, key, value)

    def __repr__(self):
        return special["repr"](self)

    def __iter__(self):
        return special["iter"](self)

    def __bool__(self):
        return special["bool"](self)

    def __int__(self):
        return special["int"](self)

    def __float__(self):
        return special["float"](self)

    def __neg__(self):
        return special["neg"](self)

    def __pos__(self):
        return special["pos"](self)

    def __abs__(self):
        return special["abs"](self)

    def __invert__(self):
        return special["invert"](self)

    def __eq__(self, other):
        return special["eq"](self, other)

    def __ne__(self, other):
        return special["ne"](self, other)

    def __lt__(self, other):
        return special["lt"](self, other)

    def __le__(self, other):
        return special["le"](self, other)

    def __gt__(self, other):
        return special["gt"](self, other)

    def __ge__(self, other):
        return special["ge"](self, other)

    def __add__(self, other):
        return special["add"](self, other)

    def __radd__(self, other):
        return special["add"](other, self)

    def __iadd__(self, other):
        return special["iadd"](self, other)

    def __sub__(self, other):
        return special["sub"](self, other)

    def __rsub__(self, other):
        return special["sub"](other, self)

    def __isub__(self, other):
        return special["isub"](self, other)

    def __mul__(self, other):
        return special["mul"](self, other)

    def __rmul__(self, other):
        return special["mul"](other, self)

    def __imul__(self, other):
        return special["imul"](self, other)

    def __truediv__(self, other):
        return special["truediv"](self, other)

    def __rtruediv__(self, other):
        return special["truediv"](other, self)

    def __itruediv__(self, other):
        return special["itruediv"](self, other)

    def __floordiv__(self, other):
        return special["floordiv"](self, other)

    def __rfloordiv__(self, other):
        return special["floordiv"](other, self)

    def __ifloordiv__(self, other):
        return special["ifloordiv"](self, other)

    def __mod__(self, other):
        return special["mod"](self, other)

    def __rmod__(self, other):
        return special["mod"](other, self)

    def __imod__(self, other):
        return special["imod"](self, other)

    def __pow__(self, other):
        return special["pow"](self, other)

    def __rpow__(self, other):
        return special["pow"](other, self)

    def __matmul__(self, other):
        return special["matmul"](self, other)

    def __rmatmul__(self, other):
        return special["matmul"](other, self)

    def __and__(self, other):
        return special["and"](self, other)

    def __rand__(self, other):
        return special["and"](other, self)

    def __iand__(self, other):
        return special["iand"](self, other)

    def __or__(self, other):
        return special["or"](self, other)

    def __ror__(self, other):
        return special["or"](other, self)

    def __ior__(self, other):
        return special["ior"](self, other)

    def __xor__(self, other):
        return special["xor"](self, other)

    def __rxor__(self, other):
        return special["xor"](other, self)

    def __ixor__(self, other):
        return special["ixor"](self, other)


def define_special(str name, function):
    """Supply the behaviour of NDArray's `__<name>__`."""
    special[name] = function


def define_member(str name, member):
    """Add a method or property to NDArray, which as an extension type refuses `setattr`."""
    (<dict>namespace_of(NDArray))[name] = member
    PyType_Modified(NDArray)


cdef int64_t size_of(tuple shape) except -1:
    """The number of elements, after checking that an array may have this shape."""
    cdef int64_t length, span = 8  # counted in the widest dtype's bytes, so that no cast overflows
    cdef bint empty = False
    if len(shape) > MAX_RANK:
        raise ValueError(f"an array has at most {<int>MAX_RANK} axes, not {len(shape)}")
    for each in shape:
        try:
            length = each
        except OverflowError:
            length = INT64_MAX if each > 0 else -1
        if length < 0:
            raise ValueError(f"shape {shape} has a negative length")
        if length == 0:
            empty = True
        elif overflows(span, length, &span):
            raise MemoryError(f"shape {shape} is too large for an array")
    return 0 if empty else span // 8


cdef NDArray new_array(tuple shape, int code, object context):
    """A contiguous array with unset elements."""
    cdef NDArray array = NDArray.__new__(NDArray)
    cdef int64_t size = size_of(shape)
    array.storage = new_storage(new_block(size * itemsize(code), device_of(context)))
    array.shape, array.size, array.code, array.context = shape, size, code, context
    return array


cdef NDArray new_scalar(object value, int code, object context):
    cdef NDArray array = NDArray.__new__(NDArray)
    cdef Block block = new_block(itemsize(code))
    store_scalar(block.data, code, value)
    block.device = device_of(context)
    block.literal = block.device is not None
    array.storage, array.shape, array.size, array.code, array.context = new_storage(block), (), 1, code, context
    return array


cdef NDArray over(Storage storage, NDArray like):
    """An array with the layout of `like` and no history."""
    cdef NDArray array = NDArray.__new__(NDArray)
    array.storage, array.offset, array.strides = storage, like.offset, like.strides
    array.shape, array.size, array.code, array.context = like.shape, like.size, like.code, like.context
    return array


cdef NDArray share(NDArray array):
    """A lazy copy: the same block, until either side is written."""
    return over(new_storage(array.storage.block), array)


cdef int check_together(NDArray first, NDArray second) except -1:
    if first.storage.block.device is not second.storage.block.device:
        raise ValueError(f"the arrays are on different devices, {first.context} and {second.context}; "
                         "use as_in_context")
    return 0
