"""The interface to a back end: its table of kernels, and how one is called. Callers hold the CPU's kernel."""

from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.tuple cimport PyTuple_New

from ndgrad._core.array cimport NDArray, check_together, device_under, new_array, share, size_of
from ndgrad._core.device cimport Device, device_of
from ndgrad._core.dtypes cimport DTYPE_COUNT, code_of, codes_of, compute_code, is_narrow, itemsize, name_of, type_of
from ndgrad._core.tuples cimport put

from ndgrad._core.dtypes import DTYPES

cdef extern from "Python.h":
    object PyObject_Vectorcall(object function, PyObject** args, size_t count, PyObject* names)

cdef enum:
    MOST_ON_STACK = 12

cdef dict host_table = {}
KERNELS = host_table
listeners = {}
LISTENERS = listeners


cdef class Kernel:
    """Calls a function. The hottest kernels override `run` instead, which spares them a Python call."""

    def __call__(self, out, *args):
        """Run it, on arguments that are known to suit it."""
        self.run(out, args)

    @property
    def dtypes(self):
        """Those that it serves."""
        return tuple([type_of(code) for code in range(DTYPE_COUNT) if serves(self, code)])

    cdef int run(self, object out, tuple args) except -1:
        cdef PyObject* stack[MOST_ON_STACK]
        cdef Py_ssize_t at
        if len(args) >= MOST_ON_STACK:
            self.function(out, *args)
            return 0
        stack[0] = <PyObject*>out
        for at in range(len(args)):
            stack[at + 1] = <PyObject*>args[at]
        PyObject_Vectorcall(self.function, stack, len(args) + 1, NULL)
        return 0


cdef bint serves(Kernel kernel, int code) noexcept:
    return kernel.codes & (1 << code | 1 << compute_code(code))


def kernel(str name, dtypes=DTYPES, bint strided=False, bint literals=False, dict table=KERNELS):
    """Register the decorated function, or a Kernel, in a back end's `table` for the primitive `name`.

    It is called as `function(out, *inputs, *params)`, and writes every element of `out`, which is
    contiguous and not empty. The inputs are contiguous too, unless the kernel is `strided`.
    With several results, `out` is a tuple of those that are present, and any may be empty. A residual is empty, and
    must be left alone, when no gradient is needed.
    `dtypes` are those that the inputs may share. A kernel that lists float32 serves the narrow floats that it does not
    list as well, and then gets each such array as float32.
    A device's kernel gets constants in its own memory, unless it takes `literals` (see Block).
    """
    def register(function):
        cdef Kernel entry = function if isinstance(function, Kernel) else Kernel()
        entry.name, entry.function, entry.strided = name, None if entry is function else function, strided
        entry.takes_literals = literals
        entry.codes |= codes_of(dtypes)
        table[name] = entry
        return function

    return register


def is_listening():
    """Whether this thread's launches are being traced, which a program's would escape."""
    return PyThread_get_thread_ident() in listeners


cdef Kernel find_kernel(str name):
    return host_table[name]


cdef Kernel kernel_on(Device device, str name):
    return host_table[name] if device is None else device.kernel_for(name)


def has_kernel(str name, context, dtype):
    cdef Device device = device_of(context)
    try:
        return serves(kernel_on(device, name), code_of(dtype))
    except KeyError:
        return False


cdef inline bint is_ready(Kernel kernel, NDArray array) noexcept:
    return array.storage.block.nbytes <= BRIEF_BYTES and (kernel.strided or array.strides is None)


cdef tuple pinned(Kernel kernel, tuple args):
    """Holding an input's block keeps it alive if another thread writes the array while the kernel runs."""
    cdef tuple held = PyTuple_New(len(args))
    cdef Py_ssize_t at
    for at in range(len(args)):
        item = args[at]
        if isinstance(item, NDArray):
            if (<NDArray>item).storage.block.literal and not kernel.takes_literals:
                item = copy_of(item)
            item = share(item if kernel.strided else contiguous(item))
        put(held, at, item)
    return held


cdef int launch(Kernel kernel, object out, tuple args, int code, bint updates=False) except -1:
    """Fill `out`, an array or a tuple of them. A kernel that `updates` it reads it too."""
    if listeners and PyThread_get_thread_ident() in listeners:
        return listeners[PyThread_get_thread_ident()](kernel, out, args, code, updates)
    cdef NDArray first = <NDArray>((<tuple>out)[0] if type(out) is tuple else out)
    cdef bint ready = first is out and is_ready(kernel, first)
    for item in args:
        if isinstance(item, NDArray):
            ready = ready and is_ready(kernel, <NDArray>item)
            if (<NDArray>item).storage.block.device is not first.storage.block.device:
                check_together(first, item)
    if first.storage.block.device is not None:
        kernel, ready = device_under(first).kernel_for(kernel.name), False
    if not kernel.codes & (1 << code):
        if not serves(kernel, code):
            raise TypeError(f"{name_of(code)} arrays are not supported")
        return launch_widened(kernel, out, args, compute_code(code), updates)
    if first is out and first.size == 0:
        return 0
    return kernel.run(out, args if ready else pinned(kernel, args))


cdef bint is_narrow_array(object item):
    return isinstance(item, NDArray) and is_narrow((<NDArray>item).code)


cdef NDArray widened(NDArray array):
    """A float32 copy of a narrow array, in which what was broadcast still is."""
    cdef NDArray source = share(array)
    if array.strides is not None:
        source.shape = tuple([length if step else min(length, 1) for length, step in zip(array.shape, array.strides)])
        source.size = size_of(source.shape)
    if source.size == array.size:
        return copy_of(array, compute_code(array.code))
    cdef NDArray copy = copy_of(source, compute_code(array.code))
    steps, dense = [], 1
    for length in reversed(source.shape):
        steps.insert(0, 0 if length == 1 else dense)
        dense *= length
    copy.shape, copy.size, copy.strides = array.shape, array.size, tuple(steps)
    return copy


cdef NDArray wide_like(NDArray array):
    return new_array(array.shape, compute_code(array.code), array.context)


cdef int launch_widened(Kernel kernel, object out, tuple args, int code, bint updates) except -1:
    cdef tuple outs = out if type(out) is tuple else (out,)
    cdef tuple wide = tuple([(widened(x) if updates else wide_like(x)) if is_narrow_array(x) else x for x in outs])
    args = tuple([widened(item) if is_narrow_array(item) else item for item in args])
    launch(kernel, wide if type(out) is tuple else wide[0], args, code)
    for narrow, result in zip(outs, wide):
        if narrow is not result:
            copy_into(narrow, result)
    return 0


cdef int copy_into(NDArray target, NDArray source) except -1:
    """Broadcast and cast `source` into a contiguous array."""
    return launch(host_table["cast"], target, (source,), source.code)


cdef NDArray copy_of(NDArray array, int code=-1):
    cdef NDArray copy = new_array(array.shape, array.code if code < 0 else code, array.context)
    copy_into(copy, array)
    return copy


cdef NDArray contiguous(NDArray array):
    return array if array.strides is None else copy_of(array)


cdef NDArray snapshot(NDArray array):
    """The present values, safe from every later write, also by another library."""
    if array.storage.block.exports:
        return copy_of(array)
    # Holding a row would make the next write copy all the rows.
    if array.storage.block.piecemeal and 2 * array.size * itemsize(array.code) <= array.storage.block.nbytes:
        return copy_of(array)
    return share(array)
