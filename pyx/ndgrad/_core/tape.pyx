"""The tape: one Node for each recorded result, and each thread's recording and training switches.

Nodes point at their inputs' nodes and saved arrays carry no node, so only the Python code in a CALL can close a cycle.
The cycle collector is shown just the nodes and arrays that lead to one.
"""

cimport cython
from libc.stdint cimport int64_t

from ndgrad._core.storage cimport Writes
from ndgrad._core.watch cimport current_site, watcher_count

include "untracked.pxi"

cdef extern from *:
    """
    #include <stdint.h>
    static __thread int64_t thread_switches[3];
    """
    int64_t thread_switches[3]

cdef enum:
    MOST_BITS = 4096  # later variables share the last bit, so that a pass over very many of them stays linear

cdef list doomed = []
cdef int depth = 0
cdef int64_t made = 0


@cython.final
@cython.no_gc
cdef class Release:
    pass


@cython.final
@cython.no_gc_clear
@cython.freelist(2048)
cdef class Node:
    def __cinit__(self):
        PyObject_GC_UnTrack(<void*>self)

    def __dealloc__(self):
        free_node(self)


cdef Mode* mode() noexcept:
    return <Mode*>thread_switches


cdef Node new_node(Kind kind, object origin, tuple parents):
    global made
    cdef Node node = Node.__new__(Node)
    made += 1
    node.kind, node.origin, node.parents, node.serial = kind, origin, parents, made
    if watcher_count:
        node.site = current_site()
    return node


cdef void free_node(Node node) noexcept:
    """Drop what a node holds. Past some depth a queue takes over, since a long chain would overflow the stack."""
    global depth
    if depth > 32:
        doomed.append((node.parents, node.origin))
    depth += 1
    node.kind = FREED
    node.origin = node.parents = node.saved = None
    while depth == 1 and doomed:
        doomed.pop()
    depth -= 1


cdef int64_t clock() noexcept:
    return made


cdef int64_t tick() noexcept:
    """A time later than that of every node so far."""
    global made
    made += 1
    return made


cdef object bit_of_variable(Py_ssize_t position):
    cdef object one = 1
    return one << min(position, <Py_ssize_t>MOST_BITS - 1)


cdef bint has_expired(Node freed) except -1:
    """Whether its value has become a constant: a variable behind it has been updated, or all of those are gone."""
    cdef Release release = freed.origin
    cdef Writes writes
    cdef bint all_gone = True
    cdef Py_ssize_t position
    for position, writes in enumerate(release.variables):
        if freed.behind & bit_of_variable(position):
            if writes.last > release.time:
                return True
            all_gone &= writes.life.ended
    return all_gone


def node_count():
    """The tape's clock, which moves with each node that the process makes."""
    return made


def escape_count():
    """Changes whenever this thread, while recording, pauses or takes a recorded array's values off the tape."""
    return mode().escapes


def note_escape():
    mode().escapes += mode().recording


def running_operator():
    """The name of the one whose body this thread is in, or None."""
    return None if mode().name == NULL else <object>mode().name


def has_chosen_mode():
    """Whether this thread has said if it is training."""
    return mode().recording or mode().training or mode().blocks > 0


def is_recording():
    """Whether this thread records operators for backward."""
    return mode().recording


def is_training():
    """Whether operators such as Dropout act as in training on this thread."""
    return mode().training


def set_recording(bint is_recording):
    """Switch recording for this thread, and return the old state."""
    previous, mode().recording = mode().recording, is_recording
    return previous


def set_training(bint train_mode):
    """Switch training mode for this thread, and return the old state."""
    previous, mode().training = mode().training, train_mode
    return previous
