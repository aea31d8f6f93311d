"""Which call of an operator made each recorded result, for `autograd.get_symbol`. The tape itself holds primitives.

A note lies in its node's `site`, unless a watcher has put a Site there. It keeps no array and no other node alive.
"""

cimport cython
from cpython.weakref cimport PyWeakref_NewRef

from ndgrad._core.array cimport NDArray, is_tracked, ndarray
from ndgrad._core.dtypes cimport type_of
from ndgrad._core.recording cimport history
from ndgrad._core.storage cimport writes_of
from ndgrad._core.tape cimport FREED, PRIMITIVE, VARIABLE, Node, clock
from ndgrad._core.watch cimport Site

from collections import namedtuple

import numpy

cdef object HostArray = numpy.ndarray

# A node of the tape. `parents` has a serial number or None for each input, and `output` is a place among the results
# of the `note`'s call. `params` is None if the tape did not keep those of the `primitive`. Without a note, `operand`
# may stand for a parent that is None.
Step = namedtuple("Step", "is_variable primitive params parents operand shape dtype note output")


@cython.final
@cython.no_gc
@cython.freelist(256)
cdef class Input:
    """An array among a call's arguments: its node's `serial`, or else a weak reference that tells it from others.

    A constant that is overwritten gets another `version`.
    """

    cdef readonly int64_t serial, version
    cdef readonly object constant
    cdef readonly bint in_numpy


@cython.final
@cython.no_gc
@cython.freelist(256)
cdef class Note:
    @property
    def args(self):
        return (self.first, self.second, *(self.others or ()))[:self.count]

    cpdef attach(self, result):
        """Give it to the nodes that the call has made, and return the call's result."""
        if isinstance(result, NDArray):
            mark(<NDArray>result, self, self.time)
        elif type(result) is list or type(result) is tuple:
            for at, each in enumerate(result):
                if isinstance(each, NDArray):
                    mark(<NDArray>each, (self, at), self.time)
        return result


cdef inline void mark(NDArray result, object note, int64_t since) noexcept:
    if is_tracked(result) and result.node.serial > since and type(result.node.site) is not Site:
        result.node.site = note


cdef object outline(object value):
    cdef Input found
    if type(value) is float or type(value) is int:
        return value
    if isinstance(value, NDArray) or type(value) is HostArray:
        found = Input.__new__(Input)
        found.in_numpy = isinstance(value, ndarray)
        if type(value) is not HostArray and is_tracked(<NDArray>value):
            found.serial = (<NDArray>value).node.serial
        else:
            found.constant = PyWeakref_NewRef(value, None)
            found.version = 0 if type(value) is HostArray else writes_of((<NDArray>value).storage).last
        return found
    if type(value) is list or type(value) is tuple and value and isinstance((<tuple>value)[0], NDArray):
        return [outline(each) for each in value]
    return value


cpdef Note new_note(maker, tuple args, dict kwargs):
    """For a call that is about to run."""
    cdef Note note = Note.__new__(Note)
    note.maker, note.time, note.count = maker, clock(), len(args)
    if note.count > 0:
        note.first = outline(args[0])
    if note.count > 1:
        note.second = outline(args[1])
    if note.count > 2:
        note.others = [outline(each) for each in args[2:]]
    if kwargs:
        note.kwargs = {key: outline(each) for key, each in kwargs.items()}
    return note


cdef NDArray note_operand(NDArray result, primitive, a, b):
    """Cheaper than a Note, where the tape holds all of a call but an operand that is a number or a constant."""
    if is_tracked(result) and result.node.origin is primitive and result.node.site is None:
        if result.node.parents[0] is None or (<Node>result.node.parents[0]).kind == FREED:
            result.node.site = outline(a)
        elif result.node.parents[1] is None or (<Node>result.node.parents[1]).kind == FREED:
            result.node.site = outline(b)
    return result


cdef inline object serial_of(Node node):
    return None if node is None or node.kind == FREED else node.serial


cdef object step_of(Node node):
    primitive, params = node.origin if node.kind == PRIMITIVE else None, None
    if primitive is not None and node.saved is not None:
        params = node.saved[len(node.parents) : len(node.parents) + len(primitive.params)]
    note, output = node.site if type(node.site) is tuple else (node.site if type(node.site) is Note else None, None)
    parents = [serial_of(each) for each in node.parents or ()]
    operand = node.site if type(node.site) in (Input, float, int) else None
    dtype = type_of(node.code)
    return Step(node.kind == VARIABLE, primitive, params, parents, operand, node.shape, dtype, note, output)


def steps_behind(NDArray head not None):
    """The Steps that led to `head` by their serial numbers, its own first. There are none for a constant."""
    cdef dict steps = {}
    cdef list waiting = [history(head)]
    cdef Node node
    while waiting:
        node = waiting.pop()
        if serial_of(node) is not None and node.serial not in steps:
            steps[node.serial] = step_of(node)
            waiting.extend(node.parents or ())
    return steps
