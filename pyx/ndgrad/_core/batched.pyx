"""Runs a function of one array once, and then replays its launches for many such arrays at a time.

Only the launches that depend on the array are kept. What else they read was computed in that one run, and is held as a
constant. In a replay, each value that varies has a leading axis more, with a *row* for each of the arrays.

The function must reach the elements of those values through `launch` alone, as gradient rules do.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport PyThread_get_thread_ident
from libc.stdint cimport int64_t

from ndgrad._core.array cimport MAX_RANK, NDArray, device_under, fills_block, new_array, share
from ndgrad._core.dispatch cimport Primitive
from ndgrad._core.kernels cimport Kernel, contiguous, copy_into, copy_of, launch, snapshot
from ndgrad._core.storage cimport Block
from ndgrad._core.views cimport permuted, read_strides, reshaped

from ndgrad._core.dispatch import PRIMITIVES
from ndgrad._core.kernels import LISTENERS


@cython.final
cdef class Value:
    """What a Block holds after a launch, if that varies."""

    cdef int64_t size, nbytes
    cdef Py_ssize_t last_use  # a position among the launches; the results' is past the end
    cdef NDArray rows         # contiguous, and only during a replay


@cython.final
cdef class Tag:
    """The owner of a Block's memory, by which the Block names its value. A table of Blocks would have to hold them,
    and then the engine could neither free one nor add to it in place."""

    cdef Block memory
    cdef Value value


cdef Value value_of(NDArray array):
    owner = array.storage.block.owner
    return (<Tag>owner).value if type(owner) is Tag and array.size else None


cdef Value new_value(NDArray array):
    cdef Block block = array.storage.block
    cdef Value value = Value.__new__(Value)
    cdef Tag tag
    if type(block.owner) is not Tag:
        tag = Tag.__new__(Tag)
        tag.memory = Block.__new__(Block)
        tag.memory.data, tag.memory.nbytes, tag.memory.device = block.data, block.nbytes, block.device
        tag.memory.size_class, tag.memory.owner = block.size_class, block.owner
        block.size_class, block.owner = 0, tag
    value.size, value.nbytes = array.size, block.nbytes
    (<Tag>block.owner).value = value
    return value


@cython.final
cdef class View:
    """The layout of an array over a value, which is None for an empty result."""

    cdef Value value
    cdef tuple shape, strides
    cdef int64_t offset, size
    cdef int code

    def __cinit__(self, Value value, NDArray array):
        cdef int64_t strides[MAX_RANK]
        self.value, self.shape, self.size = value, array.shape, array.size
        self.offset, self.code = array.offset, array.code
        if value is not None and (array.strides is not None or array.size != value.size):
            read_strides(array, strides)
            self.strides = (value.size, *[strides[axis] for axis in range(len(array.shape))])

    cdef NDArray rows(self, int64_t count):
        cdef NDArray view = share(self.value.rows)
        view.shape, view.size, view.strides = (count,) + self.shape, count * self.size, self.strides
        view.offset += self.offset
        return view if self.strides is None else permuted(view, tuple(range(len(view.shape))))  # drops needless strides


cdef NDArray row_of(NDArray rows, int64_t at):
    cdef NDArray row = share(rows)
    row.shape, row.size = rows.shape[1:], rows.size // <int64_t>rows.shape[0]
    row.offset += at * (row.size if rows.strides is None else <int64_t>rows.strides[0])
    if rows.strides is None:
        return row
    row.strides = rows.strides[1:]
    return permuted(row, tuple(range(len(row.shape))))


@cython.final
cdef class Launch:
    """One that varies. A batching rule gets it and its arguments, of which those that `vary` come as rows."""

    cdef Kernel kernel
    cdef int code
    cdef tuple args, outs
    cdef object base  # what an updating kernel starts from
    cdef object context
    cdef bint returns_tuple
    cdef list ended   # the values that no later launch reads
    cdef NDArray updated
    cdef readonly str name
    cdef readonly bint elementwise, changes_dtype
    cdef readonly tuple vary
    cdef readonly tuple shape  # of the first result, with its rows

    def run(self, tuple shape, *args):
        """The result of the same kernel on other arguments. Its rows must have the elements of the original's."""
        cdef NDArray out
        if self.base is None:
            out = new_array(shape, (<View>self.outs[0]).code, self.context)
        else:
            out = reshaped(self.updated, shape)
        launch(self.kernel, out, args, self.code, self.base is not None)
        return out

    cdef NDArray start(self, int64_t count):
        """The rows that an updating kernel changes. It takes over those of a base that nothing else will read."""
        cdef View base = self.base if type(self.base) is View else None
        if base is not None and base.value in self.ended:
            if not any([type(each) is View and (<View>each).value is base.value for each in self.args]):
                return base.rows(count)
        cdef NDArray out = new_array(self.shape, (<View>self.outs[0]).code, self.context)
        copy_into(out, self.base if base is None else base.rows(count))
        return out

    cdef NDArray broadcast(self, list args):
        cdef NDArray rows
        for at in range(len(args)):
            if self.vary[at] and len((<NDArray>args[at]).shape) < len(self.shape):
                rows = args[at]
                args[at] = reshaped(rows, rows.shape[:1] + (1,) * (len(self.shape) - len(rows.shape)) + rows.shape[1:])
        return self.run(self.shape, *args)

    cdef list row_by_row(self, list args, int64_t count):
        cdef View out
        cdef int64_t at
        cdef list results = [self.updated]
        if self.base is None:
            results = [new_array((count,) + out.shape, out.code, self.context) for out in self.outs]
        for at in range(count):
            places = tuple([row_of(each, at) for each in results])
            # A GPU's kernel counts on the alignment of a new array.
            outs = places if device_under(results[0]) is None else tuple([copy_of(each) for each in places])
            row_args = tuple([row_of(each, at) if varies else each for each, varies in zip(args, self.vary)])
            launch(self.kernel, outs if self.returns_tuple else outs[0], row_args, self.code, self.base is not None)
            for place, result in () if outs is places else zip(places, outs):
                copy_into(place, result)
            PyErr_CheckSignals()
        return results

    cdef int replay(self, int64_t count, dict rules) except -1:
        cdef list args = [(<View>each).rows(count) if type(each) is View else each for each in self.args]
        cdef View out
        cdef Value value
        self.shape = (count,) + (<View>self.outs[0]).shape
        self.updated = None if self.base is None else self.start(count)
        if self.elementwise:
            result = self.broadcast(args)
        else:
            result = rules[self.name](self, *args) if self.name in rules else None
        for out, rows in zip(self.outs, self.row_by_row(args, count) if result is None else [result]):
            if out.value is not None:
                out.value.rows = contiguous(rows)
        self.updated = None
        for value in self.ended:
            value.rows = None
        return 0


@cython.final
cdef class Trace:
    """The launches of `function(example)`, which gives the list `results`. `example` must be an array of its own.

    Only one that `is_complete` may be replayed. For each row it makes `bytes_made`, and holds at most `bytes_held`.
    """

    cdef Value given
    cdef list outputs
    cdef readonly list launches, results
    cdef readonly bint is_complete
    cdef readonly int64_t bytes_made, bytes_held

    def __init__(self, function, NDArray example not None):
        self.given, self.launches, self.is_complete = new_value(example), [], True
        LISTENERS[PyThread_get_thread_ident()] = self.launched
        try:
            self.results = function(example)
        finally:
            LISTENERS.pop(PyThread_get_thread_ident(), None)
        self.outputs = [self.operand(each, None) for each in self.results]
        self.plan()

    def launched(self, Kernel kernel, out, tuple args, int code, bint updates):
        listener = LISTENERS.pop(PyThread_get_thread_ident())  # a kernel's own launches are part of it
        try:
            self.note(kernel, out, args, code, updates)
            return launch(kernel, out, args, code, updates)
        finally:
            LISTENERS[PyThread_get_thread_ident()] = listener

    cdef object operand(self, object item, NDArray out):
        """A View, or else a constant that the writes to `out` and all later ones leave as it is."""
        if not isinstance(item, NDArray):
            return item
        cdef NDArray array = item
        cdef Value value = value_of(array)
        if value is None:
            return copy_of(array) if out is not None and array.storage.block is out.storage.block else snapshot(array)
        value.last_use = len(self.launches)
        self.is_complete &= len(array.shape) < MAX_RANK - 1  # room for the rows, and for a rule's own axis
        return View(value, array)

    cdef int note(self, Kernel kernel, object out, tuple args, int code, bint updates) except -1:
        cdef tuple outs = out if type(out) is tuple else (out,)
        cdef tuple vary = tuple([isinstance(each, NDArray) and value_of(each) is not None for each in args])
        cdef NDArray array, first = outs[0]
        cdef Primitive prim = PRIMITIVES.get(kernel.name)
        if True not in vary and not (updates and value_of(first) is not None):
            self.is_complete &= value_of(first) is None
            return 0
        cdef Launch step = Launch.__new__(Launch)
        step.kernel, step.name, step.code, step.context = kernel, kernel.name, code, first.context
        step.vary, step.returns_tuple, step.ended = vary, out is outs, []
        step.elementwise, step.changes_dtype = prim is not None and prim.elementwise, first.code != code
        self.is_complete &= prim is None or not prim.raises  # the function may put its error in other words
        step.args = tuple([self.operand(each, first) for each in args])
        step.base = self.operand(first, first) if updates else None
        step.outs = tuple([View(new_value(array) if array.size else None, array) for array in outs])
        for array in outs:
            self.is_complete &= (fills_block(array) or not array.size) and len(array.shape) < MAX_RANK - 1
            if array.size:
                value_of(array).last_use = len(self.launches)
        self.launches.append(step)
        return 0

    cdef int plan(self) except -1:
        """Each value ends at its last use."""
        cdef Launch step
        cdef View out
        cdef Value value
        cdef int64_t held = self.given.nbytes
        self.bytes_made = self.bytes_held = held
        self.end_at_last_use(self.given)
        for step in self.launches:
            for out in step.outs:
                if out.value is not None:
                    self.end_at_last_use(out.value)
                    held += out.value.nbytes
                    self.bytes_made += out.value.nbytes
            self.bytes_held = max(self.bytes_held, held)
            for value in step.ended:
                held -= value.nbytes
        return 0

    cdef int end_at_last_use(self, Value value) except -1:
        if value.last_use < len(self.launches):
            (<Launch>self.launches[value.last_use]).ended.append(value)
        return 0

    def replay(self, NDArray rows not None, dict rules):
        """For each of `results` its rows, or one array for all if it does not vary. `rows` may be overwritten.

        `rules` has a function for some kernels, by name. It gives the rows of the result in any shape, or else None.
        Other kernels run once for each row, unless they are elementwise.
        """
        cdef int64_t count = rows.shape[0]
        self.given.rows = contiguous(rows)
        for step in self.launches:
            (<Launch>step).replay(count, rules)
            PyErr_CheckSignals()
        found = [(<View>each).rows(count) if type(each) is View else each for each in self.outputs]
        for each in self.outputs:
            if type(each) is View:
                (<View>each).value.rows = None
        return found


def write_rows(NDArray whole not None, int64_t start, int64_t count, NDArray rows not None):
    """Fill `count` rows of a new array that nothing else holds yet. `rows` may broadcast."""
    cdef NDArray part = share(whole)
    cdef int64_t size = whole.size // <int64_t>whole.shape[0]
    part.shape, part.size, part.offset = (count,) + whole.shape[1:], count * size, whole.offset + start * size
    copy_into(part, rows)
