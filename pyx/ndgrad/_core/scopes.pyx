"""`with` blocks that change a setting of the thread. Threads may share one, and it may be entered again.

They are compiled because Python raises KeyboardInterrupt on entering any function, so a Ctrl-C during a block's last
kernel would skip an `__exit__` that is written in Python.
"""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident

from ndgrad._core.tape cimport mode

import threading

# By thread, the trace of hybrid_forward that it is making. A trace is told of each use of the tape's two switches.
cdef dict tracings = {}
TRACINGS = tracings


cpdef current_tracing():
    """This thread's, or None."""
    return tracings.get(PyThread_get_thread_ident()) if tracings else None


def is_recording():
    """Whether this thread records operators for backward."""
    if (tracing := current_tracing()) is not None:
        tracing.recording.read()
    return mode().recording


def is_training():
    """Whether operators such as Dropout act as in training on this thread."""
    if (tracing := current_tracing()) is not None:
        tracing.training.read()
    return mode().training


def set_recording(bint is_recording):
    """Switch recording for this thread, and return the old state."""
    if (tracing := current_tracing()) is not None:
        tracing.recording.set(is_recording)
    previous, mode().recording = mode().recording, is_recording
    mode().escapes += previous and not is_recording
    return previous


def set_training(bint train_mode):
    """Switch training mode for this thread, and return the old state."""
    if (tracing := current_tracing()) is not None:
        tracing.training.set(train_mode)
    previous, mode().training = mode().training, train_mode
    return previous


class Stack(threading.local):
    """`entered` has an item for each block that this thread is in, after those of `bottom`."""

    def __init__(self, *bottom):
        self.entered = list(bottom)


class Stacked:
    """An object that is the last item of its class's `_stack` during the block."""

    def __enter__(self):
        self._stack.entered.append(self)
        return self

    def __exit__(self, *_exception):
        self._stack.entered.pop()


@cython.final
cdef class Pushed:
    """A block during which `value` is the last item of `stack`."""

    cdef object stack, value

    def __init__(self, stack, value):
        self.stack, self.value = stack, value

    def __enter__(self):
        self.stack.entered.append(self.value)
        return self

    def __exit__(self, *_exception):
        self.stack.entered.pop()


@cython.final
cdef class ModeScope:
    """A block with the tape's two switches set. A `recording` of None leaves that one alone."""

    cdef object recording
    cdef bint training
    cdef list outer  # for each entry: the thread, and its switches before

    def __init__(self, recording, bint training):
        self.recording, self.training, self.outer = recording, training, []

    def __enter__(self):
        self.outer.append((PyThread_get_thread_ident(), mode().recording, mode().training))
        mode().training = self.training
        mode().blocks += 1
        if self.recording is not None:
            mode().recording = self.recording
        if (tracing := current_tracing()) is not None:
            tracing.enter_modes(self.recording, self.training)

    def __exit__(self, *_exception):
        cdef Py_ssize_t at
        thread = PyThread_get_thread_ident()
        for at in reversed(range(len(self.outer))):
            if self.outer[at][0] == thread:
                _, recording, mode().training = self.outer.pop(at)
                mode().blocks -= 1
                if self.recording is not None:
                    mode().recording = recording
                if (tracing := current_tracing()) is not None:
                    tracing.leave_modes(self.recording)
                return
