"""The array classes: their fields, and the Python protocols, which the layers above fill in."""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from cpython.type cimport PyType_Modified
from libc.stdint cimport INT64_MAX, int64_t

from ndgrad._core.device cimport device_of
from ndgrad._core.dtypes cimport descriptor_of, itemsize, store_scalar, type_of
from ndgrad._core.storage cimport Block, Storage, new_block, new_storage, references
from ndgrad._core.tape cimport VARIABLE, PyObject_GC_UnTrack

from importlib import import_module

include "untracked.pxi"

cdef extern from *:
    """
    #define namespace_of(type) (((PyTypeObject*)(type))->tp_dict)
    #define set_type(array, type) Py_SET_TYPE(array, (PyTypeObject*)(type))
    """
    PyObject* namespace_of(object)
    void set_type(object, object)
    bint overflows "__builtin_mul_overflow"(int64_t, int64_t, int64_t*)

cdef dict legacy_specials = {}, numpy_specials = {}
cdef object before_grad = None
cdef Storage nothing = new_storage(new_block(0))


@cython.no_gc_clear
@cython.freelist(2048)
cdef class NDArray:
    """An n-dimensional array of one dtype. Make one with `nd.array`, `nd.zeros` or their kin."""

    __array_priority__ = 1000.0  # NumPy's operators then defer to ours, which keep the gradient

    def __cinit__(self):
        self.storage, self.shape = nothing, (0,)
        PyObject_GC_UnTrack(<void*>self)  # until `point_at` finds that it could be in a cycle

    def __init__(self, *args, **kwargs):
        if len(args) == 1 and args[0] is None and not kwargs:  # as MXNet's pickles call it, before `__setstate__`
            self.context = import_module("ndgrad.context").cpu()  # a layer above this one
        else:
            self._become(specials(self)["from_handle"](*args, **kwargs))

    def _become(self, NDArray other not None):
        if self.storage is not nothing:
            raise TypeError("only an array that is being unpickled takes a state")
        self.storage, self.offset, self.code = other.storage, other.offset, other.code
        self.shape, self.size, self.context = other.shape, other.size, other.context

    @property
    def ndim(self):
        return len(self.shape)

    @property
    def dtype(self):
        """The element type, as a NumPy scalar class."""
        return type_of(self.code)

    @property
    def _type(self):
        """The same for both classes."""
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
        if self.node is None or self.node.kind != VARIABLE:
            return None
        if before_grad is not None:
            before_grad()
        return like(self.node.origin, self)

    @property
    def _grad_buffer(self):
        """Always the same object, which `grad` is not for an ndarray."""
        return None if self.node is None or self.node.kind != VARIABLE else self.node.origin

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
        return specials(self)["getitem"](self, key)

    def __setitem__(self, key, value):
        cdef bint alone
        if self.storage.extracted:
            alone = is_only_holder(self, value)
            specials(self)["check_setitem"](self, alone)
        specials(self)["setitem"](self, key, value)

    def __repr__(self):
        return specials(self)["repr"](self)

    def __iter__(self):
        return specials(self)["iter"](self)

    def __bool__(self):
        return specials(self)["bool"](self)

    def __int__(self):
        return specials(self)["int"](self)

    def __float__(self):
        return specials(self)["float"](self)

    def __neg__(self):
        return specials(self)["neg"](self)

    def __pos__(self):
        return specials(self)["pos"](self)

    def __abs__(self):
        return specials(self)["abs"](self)

    def __invert__(self):
        return specials(self)["invert"](self)

    def __eq__(self, other):
        return specials(self)["eq"](self, other)

    def __ne__(self, other):
        return specials(self)["ne"](self, other)

    def __lt__(self, other):
        return specials(self)["lt"](self, other)

    def __le__(self, other):
        return specials(self)["le"](self, other)

    def __gt__(self, other):
        return specials(self)["gt"](self, other)

    def __ge__(self, other):
        return specials(self)["ge"](self, other)

    def __add__(self, other):
        return specials(self)["add"](self, other)

    def __radd__(self, other):
        return specials(self)["add"](other, self)

    def __iadd__(self, other):
        return specials(self)["iadd"](self, other)

    def __sub__(self, other):
        return specials(self)["sub"](self, other)

    def __rsub__(self, other):
        return specials(self)["sub"](other, self)

    def __isub__(self, other):
        return specials(self)["isub"](self, other)

    def __mul__(self, other):
        return specials(self)["mul"](self, other)

    def __rmul__(self, other):
        return specials(self)["mul"](other, self)

    def __imul__(self, other):
        return specials(self)["imul"](self, other)

    def __truediv__(self, other):
        return specials(self)["truediv"](self, other)

    def __rtruediv__(self, other):
        return specials(self)["truediv"](other, self)

    def __itruediv__(self, other):
        return specials(self)["itruediv"](self, other)

    def __floordiv__(self, other):
        return specials(self)["floordiv"](self, other)

    def __rfloordiv__(self, other):
        return specials(self)["floordiv"](other, self)

    def __ifloordiv__(self, other):
        return specials(self)["ifloordiv"](self, other)

    def __mod__(self, other):
        return specials(self)["mod"](self, other)

    def __rmod__(self, other):
        return specials(self)["mod"](other, self)

    def __imod__(self, other):
        return specials(self)["imod"](self, other)

    def __pow__(self, other):
        return specials(self)["pow"](self, other)

    def __rpow__(self, other):
        return specials(self)["pow"](other, self)

    def __matmul__(self, other):
        return specials(self)["matmul"](self, other)

    def __rmatmul__(self, other):
        return specials(self)["matmul"](other, self)

    def __and__(self, other):
        return specials(self)["and"](self, other)

    def __rand__(self, other):
        return specials(self)["and"](other, self)

    def __iand__(self, other):
        return specials(self)["iand"](self, other)

    def __or__(self, other):
        return specials(self)["or"](self, other)

    def __ror__(self, other):
        return specials(self)["or"](other, self)

    def __ior__(self, other):
        return specials(self)["ior"](self, other)

    def __xor__(self, other):
        return specials(self)["xor"](self, other)

    def __rxor__(self, other):
        return specials(self)["xor"](other, self)

    def __ixor__(self, other):
        return specials(self)["ixor"](self, other)


@cython.no_gc_clear
cdef class ndarray(NDArray):
    """An array that behaves as NumPy's do. Make one with `np.array`, `np.zeros` or their kin."""

    # It has no fields of its own, so that a fresh NDArray can become one where it lies.

    @property
    def dtype(self):
        """The element type, as a `numpy.dtype`."""
        return descriptor_of(self.code)

    def __str__(self):
        return numpy_specials["str"](self)

    def __index__(self):
        return numpy_specials["index"](self)

    def __contains__(self, value):
        return numpy_specials["contains"](self, value)

    def __ipow__(self, other):
        return numpy_specials["ipow"](self, other)

    def __imatmul__(self, other):
        return numpy_specials["imatmul"](self, other)

    def __divmod__(self, other):
        return numpy_specials["divmod"](self, other)

    def __rdivmod__(self, other):
        return numpy_specials["divmod"](other, self)

    def __lshift__(self, other):
        return numpy_specials["lshift"](self, other)

    def __rlshift__(self, other):
        return numpy_specials["lshift"](other, self)

    def __ilshift__(self, other):
        return numpy_specials["ilshift"](self, other)

    def __rshift__(self, other):
        return numpy_specials["rshift"](self, other)

    def __rrshift__(self, other):
        return numpy_specials["rshift"](other, self)

    def __irshift__(self, other):
        return numpy_specials["irshift"](self, other)


cdef inline dict specials(NDArray array):
    return numpy_specials if isinstance(array, ndarray) else legacy_specials


cdef inline bint is_only_holder(NDArray target, object value) noexcept:
    """Whether only the assignment holds the memory of `target`. In `target[key] += 1`, so does `value`, a view."""
    cdef bint through_value = (isinstance(value, NDArray) and (<NDArray>value).storage is target.storage
                               and references(<PyObject*>value) == 1)
    return references(<PyObject*>target) == 1 and references(<PyObject*>target.storage) == 1 + through_value


def define_special(str name, function, kind=NDArray):
    """Supply the behaviour of `__<name>__`. That of NDArray also serves ndarray, until it gets its own."""
    numpy_specials[name] = function
    if kind is NDArray:
        legacy_specials[name] = function


def guard_grads(check):
    """From now on, `check()` comes before each read of `grad`."""
    global before_grad
    before_grad = check


def define_member(str name, member, kind=NDArray):
    """Add a method or property to an array class, which as an extension type refuses `setattr`."""
    (<dict>namespace_of(kind))[name] = member
    PyType_Modified(kind)


cdef NDArray turned_numpy(NDArray fresh):
    """Change the class of an array that no one else holds yet."""
    set_type(fresh, ndarray)
    return fresh


cdef NDArray twin(NDArray array, bint numpy):
    """The same memory and history, in the class that `numpy` chooses."""
    if isinstance(array, ndarray) == numpy:
        return array
    cdef NDArray other = over(array.storage, array)
    point_at(other, array.node)
    return turned_numpy(other) if numpy else other


def as_nd(NDArray array not None):
    """`array` as a plain NDArray, which is what operators, rules and formats work on."""
    return twin(array, False)


def as_numpy(NDArray array not None):
    return twin(array, True)


def like(NDArray array not None, model):
    """`array` in the class of `model`."""
    return twin(array, isinstance(model, ndarray))


cdef int64_t size_of(tuple shape) except -1:
    """The number of elements, after checking that an array may have this shape."""
    cdef int64_t length, span = 8  # counted in the widest dtype's bytes, so that no cast overflows
    cdef bint empty = False
    cdef int beyond
    if len(shape) > MAX_RANK:
        raise ValueError(f"an array has at most {<int>MAX_RANK} axes, not {len(shape)}")
    for each in shape:
        length = PyLong_AsLongLongAndOverflow(each, &beyond)
        if beyond > 0:
            length = INT64_MAX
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


cdef NDArray new_on_host(NDArray like):
    """The same for the shape, dtype and context of an array on the host."""
    cdef NDArray array = NDArray.__new__(NDArray)
    array.storage = new_storage(new_block(like.size * itemsize(like.code)))
    array.shape, array.size, array.code, array.context = like.shape, like.size, like.code, like.context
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
        for device in first.storage.block.device, second.storage.block.device:
            if hasattr(device, "refuse"):  # see composite.pyx
                device.refuse()
        raise ValueError(f"the arrays are on different devices, {first.context} and {second.context}; "
                         "use as_in_context")
    return 0
