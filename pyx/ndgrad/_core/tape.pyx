"""The tape: one Node for each recorded result, and each thread's recording and training switches.

Nodes point at their inputs' nodes and saved arrays carry no node, so the tape needs no cycle collector.
"""

cimport cython
from libc.stdint cimport int64_t

from ndgrad._core.watch cimport current_site, watcher_count

cdef extern from *:
    """
    static __thread int thread_switches[4];
    """
    int thread_switches[4]

cdef list doomed = []
cdef int depth = 0
cdef int64_t made = 0


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Node:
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


def node_count():
    """How many nodes the process has made."""
    return made


def escape_count():
    """Changes whenever this thread, while recording, hands NumPy the values of a recorded array."""
    return mode().escapes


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
