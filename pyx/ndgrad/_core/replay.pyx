"""Replays an eager call that keeps recurring from a program, which spares its Python and fuses its elementwise steps.

A signature is the shapes, dtypes and device of a call's arrays, the values of its other arguments, and the mode. It is
compiled once its calls would have repaid that. A program gives the function's bits, so no one can tell when that was.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from ndgrad._core.array cimport NDArray, device_under, fills_block, is_tracked, ndarray, share, turned_numpy, twin
from ndgrad._core.compiled cimport Version
from ndgrad._core.device cimport device_of
from ndgrad._core.dispatch cimport apply, primitive
from ndgrad._core.dtypes cimport BFLOAT16, DTYPE_COUNT, FLOAT32, FLOAT64, descriptor_of, type_of
from ndgrad._core.extracts cimport mark
from ndgrad._core.kernels cimport listeners
from ndgrad._core.program cimport Program
from ndgrad._core.recording cimport history
from ndgrad._core.storage cimport bytes_taken, references
from ndgrad._core.tape cimport Node, clock, mode
from ndgrad._core.tuples cimport put
from ndgrad._core.watch cimport watcher_count

from ndgrad._base.errors import REPORTED, Anomaly

cdef extern from "Python.h":
    const char* PyUnicode_AsUTF8AndSize(object text, Py_ssize_t* size) except NULL
    bint PyUnicode_IS_ASCII(object text)

cdef enum:
    MOST_WORDS = 192
    TALLIES = 4096
    MOST_ENTRIES = 1024
    LEAST_NODES = 3  # of a call whose backward pass a program could shorten

cdef enum Tag:
    ARRAY, NONE, FLAG, INTEGER, REAL, TEXT, TUPLE, LIST, SLICE, ELLIPSIS, DTYPE, KEYWORD

# In microseconds: compiling; and what a program saves on a call, on a node of the tape, and on an intermediate byte.
cdef double COMPILING = 400, SAVED_BY_CALL = 4, SAVED_BY_NODE = 0.5, SAVED_BY_BYTE = 1.0 / 12000

cdef struct Key:
    int64_t words[MOST_WORDS]
    int length

# What a program would have saved so far, for the signature with this hash.
cdef struct Tally:
    uint64_t hashed
    double saved

cdef Tally tallies[TALLIES]  # of a fixed size, since most signatures never recur
cdef dict entries = {}       # by hash, the signatures that have been tried
cdef int64_t replayables = 0
cdef double patience = COMPILING
cdef object compile_call = None, current_context = None
cdef dict dtype_words = {id(named): 2 * code + kind for code in range(DTYPE_COUNT)
                         for kind, named in enumerate((type_of(code), descriptor_of(code))) if code != BFLOAT16}


def provide_compiler(compiler, context_getter):
    """`compiler(function, args, kwargs, context)` gives a Replay, or None."""
    global compile_call, current_context
    compile_call, current_context = compiler, context_getter


def restart(microseconds=None):
    """Drop every program. From now on, compile what would have saved this long. Returns the old time."""
    global patience
    for entry in list(entries.values()):
        (<Entry>entry).replay, (<Entry>entry).key = None, b""
    entries.clear()
    memset(tallies, 0, sizeof(tallies))
    previous, patience = patience, patience if microseconds is None else microseconds
    return previous


def program_count():
    return sum([(<Entry>entry).replay is not None for entry in list(entries.values())])


# Signatures.

cdef inline bint add(Key* key, Tag tag, int64_t value) noexcept:
    if key.length + 2 > MOST_WORDS:
        return False
    key.words[key.length], key.words[key.length + 1] = tag, value
    key.length += 2
    return True


@cython.boundscheck(False)
@cython.wraparound(False)
cdef inline bint add_array(Key* key, NDArray array) except -1:
    cdef Py_ssize_t axis, rank = len(array.shape)
    cdef int kind = array.code | (type(array) is ndarray) << 5 | array.storage.truth << 6
    cdef int64_t place = 0
    if device_under(array) is not None:
        if device_under(array).graphs is None:  # it is only traced
            return False
        place = device_under(array).number + 1
    if array.strides is not None or key.length + 2 + rank > MOST_WORDS:
        return False
    add(key, ARRAY, kind | (mode().recording and array.node is not None) << 8 | rank << 9 | place << 32)
    for axis in range(rank):
        key.words[key.length + axis] = array.shape[axis]
    key.length += rank
    return True


cdef bint add_text(Key* key, Tag tag, object text) except -1:
    cdef Py_ssize_t size
    if not PyUnicode_IS_ASCII(text):
        return False
    cdef const char* letters = PyUnicode_AsUTF8AndSize(text, &size)
    if not add(key, tag, size) or key.length + size // 8 + 1 > MOST_WORDS:
        return False
    key.words[key.length + size // 8] = 0
    memcpy(&key.words[key.length], letters, size)
    key.length += size // 8 + 1
    return True


cdef bint add_value(Key* key, object value, list arrays) except -1:
    """False if it has no place in a signature. Its arrays join `arrays`."""
    cdef int beyond
    cdef int64_t word
    cdef double real
    if type(value) is NDArray or type(value) is ndarray:
        arrays.append(value)
        return add_array(key, <NDArray>value)
    if value is None or value is True or value is False:
        return add(key, NONE if value is None else FLAG, value is True)
    if type(value) is int:
        word = PyLong_AsLongLongAndOverflow(value, &beyond)
        return not beyond and add(key, INTEGER, word)
    if type(value) is float:
        real = value
        memcpy(&word, &real, 8)
        return add(key, REAL, word)
    if type(value) is str:
        return add_text(key, TEXT, value)
    if type(value) is tuple or type(value) is list:
        if not add(key, TUPLE if type(value) is tuple else LIST, len(value)):
            return False
        for item in value:
            if not add_value(key, item, arrays):
                return False
        return True
    if type(value) is slice:  # the trace would not find an array in it
        count = len(arrays)
        return (add(key, SLICE, 0) and add_value(key, (value.start, value.stop, value.step), arrays)
                and len(arrays) == count)
    if value is Ellipsis:
        return add(key, ELLIPSIS, 0)
    found = dtype_words.get(id(value))
    if found is None and value is type_of(BFLOAT16):  # which was not imported when the table was made
        found = 2 * BFLOAT16
    return found is not None and add(key, DTYPE, found)


cdef bint add_call(Key* key, tuple args, dict kwargs, list arrays) except -1:
    for value in args:
        if not add_value(key, value, arrays):
            return False
    if kwargs:
        for name, value in kwargs.items():
            if type(name) is not str or not add_text(key, KEYWORD, name) or not add_value(key, value, arrays):
                return False
    return True


cdef inline uint64_t hash_of(const Key* key) noexcept:
    cdef uint64_t hashed = 0
    cdef int at
    for at in range(key.length):
        hashed = (hashed ^ <uint64_t>key.words[at]) * <uint64_t>0x9E3779B97F4A7C15
        hashed ^= hashed >> 29
    return hashed


cdef object shared_context(list arrays, bint reads_context):
    """That of all the arrays, which is also the current one if that counts; or else None.

    Only arrays put a device in the signature, so a call without any is replayed on the host alone.
    """
    context = current_context() if reads_context or not arrays else (<NDArray>arrays[0]).context
    for array in arrays:
        if (<NDArray>array).context is not context and (<NDArray>array).context != context:
            return None
    return context if arrays or device_of(context) is None else None


cdef int count_recorded(list arrays) noexcept:
    cdef int count = 0
    for array in arrays:
        count += (<NDArray>array).node is not None
    return count


# Gradients.

cdef NDArray only_recorded(tuple values):
    """The array among them that needs a gradient in float32 or float64, if no other has a history; or else None."""
    cdef NDArray found = None
    for value in values:
        if isinstance(value, NDArray) and (<NDArray>value).node is not None:
            if found is not None:
                return None
            found = <NDArray>value
    if found is None or history(found) is None or not is_tracked(found) or not found.node.live:
        return None
    return found if found.code == FLOAT32 or found.code == FLOAT64 else None


cdef int join_uses(object result, NDArray source, int64_t since) except -1:
    """Put one node between `source` and the nodes behind `result` that were made `since` and read it.

    Their gradients are then added up before they meet any other, as a program's are. It is no reshape, since the engine
    adds some gradients straight through those.
    """
    cdef Node node, parent, joint = None
    cdef Py_ssize_t at
    if not isinstance(result, NDArray) or not is_tracked(<NDArray>result) or clock() - since < 2:
        return 0
    cdef list pending = [(<NDArray>result).node] if (<NDArray>result).node.serial > since else []
    cdef set seen = set()
    while pending:
        node = pending.pop()
        for at, parent in enumerate(node.parents or ()):
            if parent is source.node:
                joint = joint or (<NDArray>apply(primitive("broadcast_to"), (source, source.shape))).node
                put(node.parents, at, joint)
                Py_DECREF(parent)
            elif parent is not None and parent.serial > since and parent not in seen:
                seen.add(parent)
                pending.append(parent)
    return 0


cdef object call_as_one(object function, tuple args, dict kwargs, tuple given):
    """Call a function that may be replayed. `given` has all its arguments."""
    cdef NDArray source = only_recorded(given) if mode().recording else None
    cdef int64_t since = clock(), holders = 0 if source is None else references(<PyObject*>source.node)
    result = function(*args, **kwargs) if kwargs else function(*args)
    if source is not None and source.node is not None and references(<PyObject*>source.node) > holders + 1:
        join_uses(result, source, since)
    return result


# Calls.

@cython.final
cdef class Model:
    """What an eager result has beyond its elements."""

    cdef bint in_numpy
    cdef char truth, extracted

    def __init__(self, NDArray result not None):
        self.in_numpy = type(result) is ndarray
        self.truth, self.extracted = result.storage.truth, result.storage.extracted

    cdef inline NDArray given_to(self, NDArray result, list inputs):
        result.storage.truth = self.truth
        if self.extracted:
            mark(result, inputs[0], self.extracted)
        return turned_numpy(result) if self.in_numpy else result


@cython.final
@cython.boundscheck(False)
@cython.wraparound(False)
cdef class Replay:
    """A compiled call. `program` is a Program, or for a call with a gradient, a Version.

    `draw(context)` gives the program's random streams. `results` are those of the trace.
    """

    cdef object program, draw
    cdef type container  # None for a single result
    cdef list models

    def __init__(self, program, draw, results):
        self.program, self.draw = program, draw
        self.container = None if isinstance(results, NDArray) else type(results)
        self.models = list(map(Model, [results] if self.container is None else results))

    cdef object run(self, list arrays, object context):
        """None after an error, which the function itself must raise."""
        cdef Py_ssize_t at
        if type(self.program) is not Program:
            [result] = (<Version>self.program).run([twin(each, False) for each in arrays], context)
            result = (<Model>self.models[0]).given_to(result, arrays)
            return result if self.container is None else self.container([result])
        cdef list registers = (<Program>self.program).registers[:]
        for at in range(len(arrays)):
            registers[at] = share(<NDArray>arrays[at])
        try:
            (<Program>self.program).run_steps(registers, None if self.draw is None else self.draw(context), context)
        except Anomaly:  # an earlier call's, which the function would not meet again
            raise
        except REPORTED:
            return None
        if self.container is None:
            return self.result(0, registers, arrays, context)
        return self.container([self.result(at, registers, arrays, context) for at in range(len(self.models))])

    cdef inline NDArray result(self, Py_ssize_t at, list registers, list arrays, object context):
        return (<Model>self.models[at]).given_to((<Program>self.program).output(at, registers, context), arrays)


def can_replay(list results, list inputs):
    """Whether a Replay could give such results: each is an array of its own, and an extract only of the first input."""
    cdef NDArray array
    cdef set storages = {array.storage for array in inputs}
    for array in results:
        if array.storage in storages or not fills_block(array):
            return False
        storages.add(array.storage)
        if array.storage.extracted:
            lineage = (<NDArray>inputs[0]).storage.lineage if inputs else None
            if lineage is None or array.storage.lineage.source is not (<NDArray>inputs[0]).storage.lineage.own:
                return False
    return True


@cython.final
cdef class Entry:
    cdef bytes key
    cdef Replay replay  # None if no program can stand for the call

    cdef inline bint is_for(self, const Key* key) noexcept:
        cdef Py_ssize_t nbytes = 8 * key.length
        return PyBytes_GET_SIZE(self.key) == nbytes and memcmp(PyBytes_AS_STRING(self.key), key.words, nbytes) == 0


cdef class Replayable:
    """A subclass supplies `run`, which must depend on nothing but its arguments and the mode; and on the current
    context, if it has no arrays or `_reads_context`."""

    def __cinit__(self):
        global replayables
        replayables += 1
        self.number, self._replays = replayables, True

    cdef object run(self, tuple args, dict kwargs):
        raise NotImplementedError

    def _run(self, tuple args, dict kwargs):
        return self.run(args, kwargs)

    cdef object run_or_replay(self, tuple args, dict kwargs):
        cdef Key key
        cdef list arrays = []
        key.words[0], key.length = self.number << 2 | mode().recording << 1 | mode().training, 1
        if not self._replays or watcher_count or listeners or not add_call(&key, args, kwargs, arrays):
            return self.run(args, kwargs)
        cdef bint recorded = mode().recording and count_recorded(arrays)
        if recorded and only_recorded(tuple(arrays)) is None:
            return self.run(args, kwargs)
        cdef Entry entry = <Entry>self.last_entry
        cdef Tally* tally
        cdef uint64_t hashed
        if entry is None or not entry.is_for(&key):
            hashed = hash_of(&key)
            entry, tally = entries.get(hashed), &tallies[hashed % TALLIES]
            if entry is None and (tally.saved if tally.hashed == hashed else 0) < patience:
                return run_counted(self, args, kwargs, hashed, recorded)
            if entry is None:
                entry = new_entry(self, &key, args, kwargs, arrays)
            if entry is None or not entry.is_for(&key):
                return self.run(args, kwargs)
            self.last_entry = entry
        cdef Replay replay = entry.replay
        context = None if replay is None else shared_context(arrays, self._reads_context)
        result = None if context is None else replay.run(arrays, context)
        return self.run(args, kwargs) if result is None else result


cdef object run_counted(Replayable callee, tuple args, dict kwargs, uint64_t hashed, bint recorded):
    cdef int64_t taken = bytes_taken(), since = clock()
    result = callee.run(args, kwargs)
    cdef int64_t nodes = clock() - since, intermediate = bytes_taken() - taken
    if isinstance(result, NDArray):
        intermediate = max(intermediate - (<NDArray>result).storage.block.nbytes, 0)
    if not recorded or nodes >= LEAST_NODES:
        add_to_tally(hashed, (SAVED_BY_NODE * nodes if recorded else SAVED_BY_CALL) + SAVED_BY_BYTE * intermediate)
    return result


cdef void add_to_tally(uint64_t hashed, double saved) noexcept:
    """A signature wears down another that has its place, but too slowly to keep a frequent one from its program."""
    cdef Tally* tally = &tallies[hashed % TALLIES]
    if tally.hashed == hashed:
        tally.saved += saved
    elif tally.saved > saved / 2:
        tally.saved -= saved / 2
    else:
        tally[0] = Tally(hashed, saved)


cdef Entry new_entry(Replayable callee, const Key* key, tuple args, dict kwargs, list arrays):
    """None if the call has no `shared_context`."""
    context = shared_context(arrays, callee._reads_context)
    if context is None:
        return None
    if len(entries) >= MOST_ENTRIES:
        restart()
    cdef Entry entry = Entry.__new__(Entry)
    entry.key = PyBytes_FromStringAndSize(<const char*>key.words, 8 * key.length)
    entries[hash_of(key)], tallies[hash_of(key) % TALLIES].saved = entry, 0  # other threads go on without it meanwhile
    entry.replay = compile_call(callee._run, args, kwargs or {}, context)
    return entry


@cython.final
cdef class Replayed(Replayable):
    """A function of arrays and settings, which is replayed as an operator is."""

    cdef object function

    def __init__(self, function):
        self.function = function

    def __call__(self, *args):
        return self.run_or_replay(args, None)

    cdef object run(self, tuple args, dict kwargs):
        return call_as_one(self.function, args, None, args)
