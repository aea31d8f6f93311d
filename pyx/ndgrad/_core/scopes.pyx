"""`with` blocks that change a setting of the thread. Threads may share one, and it may be entered again.

They are compiled because Python raises KeyboardInterrupt on entering any function, so a Ctrl-C during a block's last
kernel would skip an `__exit__` that is written in Python.
"""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident

from ndgrad._core.tape cimport mode

import threading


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
cdef class Switched:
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

    def __exit__(self, *_exception):
        cdef Py_ssize_t at
        thread = PyThread_get_thread_ident()
        for at in reversed(range(len(self.outer))):
            if self.outer[at][0] == thread:
                _, recording, mode().training = self.outer.pop(at)
                mode().blocks -= 1
                if self.recording is not None:
                    mode().recording = recording
                return
