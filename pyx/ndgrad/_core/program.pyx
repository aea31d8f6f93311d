"""Replays a compiled list of kernels. A program holds only constants, so any number of runs may be under way."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_New
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ndgrad._core.array cimport NDArray, fills_block, new_scalar, share, size_of
from ndgrad._core.composite cimport is_composite
from ndgrad._core.device cimport Device, device_of
from ndgrad._core.dispatch cimport publish
from ndgrad._core.dtypes cimport code_of, itemsize
from ndgrad._core.kernels cimport Kernel, copy_into, copy_of, kernel_on
from ndgrad._core.storage cimport Storage, is_reusable, new_block, new_storage, references
from ndgrad._core.tape cimport mode
from ndgrad._core.tuples cimport put
from ndgrad._core.write cimport needs_gradient


cdef inline bint is_spare(list registers, Py_ssize_t at) noexcept:
    """Whether nothing but the register can see its memory."""
    cdef PyObject* array = PyList_GET_ITEM(registers, at)
    return (references(array) == 1 and references(<PyObject*>(<NDArray>array).storage) == 1
            and is_reusable((<NDArray>array).storage) and fills_block(<NDArray>array))


cdef inline bint is_plain(Storage storage) noexcept:
    """Whether it remembers nothing, as that of an input which a result has overwritten may."""
    return storage.writes is None and storage.lineage is None and not (storage.has_history or storage.truth)


@cython.final
cdef class RegisterView:
    """A layout over the array in a register."""

    cdef Py_ssize_t register
    cdef int64_t offset, size
    cdef tuple shape, strides
    cdef int code

    def __init__(self, Py_ssize_t register, dtype, tuple shape, tuple strides=None, int64_t offset=0):
        self.register, self.code, self.shape, self.strides = register, code_of(dtype), shape, strides
        self.offset, self.size = offset, size_of(shape)

    cdef inline NDArray over(self, Storage storage, int64_t offset, object context):
        cdef NDArray array = NDArray.__new__(NDArray)
        array.storage, array.offset, array.strides = storage, offset + self.offset, self.strides
        array.shape, array.size, array.code, array.context = self.shape, self.size, self.code, context
        return array

    cdef inline NDArray read(self, list registers, object context):
        cdef NDArray whole = <NDArray>registers[self.register]
        return whole if self.is_all_of(whole, context) else self.over(whole.storage, whole.offset, context)

    cdef inline bint is_all_of(self, NDArray whole, object context) except -1:
        if self.strides is not None or whole.strides is not None or self.offset or whole.context is not context:
            return False
        return whole.code == self.code and (whole.shape is self.shape or whole.shape == self.shape)

    cdef NDArray result(self, list registers, object context):
        """An array of its own. A register that nothing else sees gives up its Storage."""
        cdef bint spare = is_spare(registers, self.register) and (<NDArray>registers[self.register]).node is None
        cdef NDArray array = self.read(registers, context)
        return publish(array if spare and is_plain(array.storage) else share(array))


@cython.final
cdef class RuntimeArgument:
    """An argument that changes from run to run, as a random key does: the one at `index` of each run's `arguments`."""

    cdef readonly Py_ssize_t index

    def __init__(self, Py_ssize_t index):
        self.index = index

    def __repr__(self):
        return f"RuntimeArgument({self.index})"


@cython.final
@cython.boundscheck(False)
@cython.wraparound(False)
cdef class Step:
    """One launch. Each of `outs` takes the buffer of the register that `overwritten` gives it, if that is spare.

    An updating kernel starts from the elements of `base`. The registers in `cleared` are not used after this step.
    """

    cdef readonly Kernel kernel
    cdef tuple outs, args, overwritten, cleared
    cdef RegisterView base
    cdef bint returns_tuple

    def __init__(self, Kernel kernel, tuple outs, bint returns_tuple, tuple args, RegisterView base,
                 tuple overwritten, tuple cleared):
        self.kernel, self.outs, self.returns_tuple = kernel, outs, returns_tuple
        self.args, self.base, self.overwritten, self.cleared = args, base, overwritten, cleared

    cdef NDArray make(self, Py_ssize_t at, list registers, object context, Device device):
        cdef RegisterView view = <RegisterView>self.outs[at]
        cdef NDArray out
        old = self.overwritten[at]
        if old is not None and (<NDArray>registers[old]).size == view.size and is_spare(registers, old):
            return view.over((<NDArray>registers[old]).storage, 0, context)
        out = view.over(new_storage(new_block(view.size * itemsize(view.code), device)), 0, context)
        if self.base is not None:
            copy_into(out, self.base.read(registers, context))
        return out

    cdef int run(self, list registers, list arguments, object context, Device device) except -1:
        cdef tuple args = PyTuple_New(len(self.args)), outs = PyTuple_New(len(self.outs))
        cdef Py_ssize_t at
        for at in range(len(self.outs)):
            put(outs, at, self.make(at, registers, context, device))
        for at in range(len(self.args)):
            item = self.args[at]
            if type(item) is RegisterView:
                item = (<RegisterView>item).read(registers, context)
                if (<NDArray>item).storage.block.literal and not self.kernel.takes_literals:
                    item = copy_of(item)
            elif type(item) is RuntimeArgument:
                item = arguments[(<RuntimeArgument>item).index]
            put(args, at, item)
        self.kernel.run(outs if self.returns_tuple else outs[0], args)
        for at in range(len(self.outs)):
            registers[(<RegisterView>self.outs[at]).register] = outs[at]
        for item in self.cleared:
            registers[item] = None
        return 0


@cython.final
cdef class Program:
    """`registers` starts with a None for each input, and also holds the constants."""

    def __init__(self, list registers, tuple steps, tuple outputs):
        self.registers, self.steps, self.outputs = registers, steps, outputs

    cpdef list run(self, list inputs, list arguments, object context):
        """The outputs, which are fit for users. `inputs` is emptied, so that each can be freed after its last use."""
        cdef list registers = self.registers.copy()
        cdef Py_ssize_t at
        for at in range(len(inputs)):
            registers[at] = inputs[at]
        del inputs[:]
        self.run_steps(registers, arguments, context)
        return [self.output(at, registers, context) for at in range(len(self.outputs))]

    cdef int run_steps(self, list registers, list arguments, object context) except -1:
        cdef Device device = device_of(context)
        if device is not None and device.graphs is not None:
            if self.graphs is None:
                self.graphs = device.graphs(self)
            if self.graphs.run(self, registers, arguments, context):
                return 0
        return self.launch_steps(registers, arguments, context)

    cdef int launch_steps(self, list registers, list arguments, object context) except -1:
        cdef Device device = device_of(context)
        for step in self.steps:
            (<Step>step).run(registers, arguments, context, device)
            PyErr_CheckSignals()
        return 0

    cdef NDArray output(self, Py_ssize_t at, list registers, object context):
        return (<RegisterView>self.outputs[at]).result(registers, context)

    def boundary(self):
        """The registers of the inputs that the steps read, and those of the outputs that they make."""
        cdef RegisterView view
        cdef Step step
        cdef set made = {view.register for step in self.steps for view in step.outs}, read = set()
        for step in self.steps:
            read.update([view.register for view in filter(is_view, (*step.args, step.base))])
        inputs = [at for at in sorted(read - made) if self.registers[at] is None]
        return inputs, sorted(made & {view.register for view in self.outputs})


def is_view(item):
    return type(item) is RegisterView


def kernel_named(str name, context):
    return kernel_on(device_of(context), name)


def literal(bytes data, dtype, context):
    """The 0-d array with these bytes, which a GPU's kernel may take by value."""
    cdef NDArray array = new_scalar(0, code_of(dtype), context)
    memcpy(array.storage.block.data, <char*>data, itemsize(array.code))
    return array


def signature(list arrays, context):
    """All that a program depends on; or None if an array lies on another context, or is sparse."""
    cdef NDArray array
    cdef bint recording = mode().recording
    cdef list parts = [context.device_typeid, context.device_id, mode().training]
    same = context
    for array in arrays:
        if is_composite(array):
            return None
        if array.context is not same:
            same = array.context
            if same.device_typeid != parts[0] or same.device_id != parts[1]:
                return None
        parts.append(array.shape)
        parts.append(array.code | (recording and needs_gradient(array)) << 5 | array.storage.truth << 6)
    return tuple(parts)


def without_shapes(tuple signature):
    return signature[:3] + signature[4::2]
