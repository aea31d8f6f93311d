"""Lets the profiler and the debugging tools see each operator, in forward and in backward.

With no watcher, an operator pays one test of an integer. What an operator calls in turn stays hidden, since it may
pass through an infinity on purpose, and so does what the watchers themselves call.
"""

cimport cython

import os
import sys
import threading
from collections import namedtuple
from functools import partial

import ndgrad

watcher_count = 0
cdef tuple everywhere = ()
cdef str PACKAGE = os.path.dirname(ndgrad.__file__) + os.sep, LAYERS = f"{PACKAGE}gluon{os.sep}nn{os.sep}"

# With `writes`, the result is in the first argument.
Call = namedtuple("Call", "site function args kwargs writes")


class Watcher:
    """Sees everything, and does nothing. A subclass overrides what it needs."""

    opens_graphs = True  # a graph then runs one operator at a time

    def operate(self, call, proceed):
        """Gives the result of `proceed(call)`."""
        return proceed(call)

    def differentiate(self, site, proceed):
        """`proceed()` runs one step of the backward pass of an operator."""
        proceed()

    def see_gradient(self, site, gradient):
        """The sum so far of the gradients of an input, after the operator added its own."""

    def see_clipping(self, site, indices, length):
        """Indices that are about to be clipped to an axis."""


class _Thread(threading.local):
    watchers, site, node, hidden = (), None, None, False


cdef object thread = _Thread()


@cython.final
cdef class Site:
    """One call of an operator: the user's `place`, and the name and place of the graph's `node`, if any.

    Unless it is `opaque`, it is made of users' code, whose operators are watched too.
    """

    def __init__(self, str name, tuple place=None, tuple node=None, bint opaque=True):
        self.name, self.place, self.node, self.opaque = name, place, node, opaque


def users_place():
    """The innermost file and line outside ndgrad, and the name of a layer of ndgrad's that lies between."""
    frame, layer = sys._getframe(), None
    while frame.f_back is not None and (<str>frame.f_code.co_filename).startswith(PACKAGE):
        if layer is None and watcher_count and (<str>frame.f_code.co_filename).startswith(LAYERS):
            layer = getattr(frame.f_locals.get("self"), "_name", None)
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno, layer


@cython.final
cdef class Watching:
    """A block in which `watcher` also sees this thread. With None, no watcher does."""

    cdef object watcher

    def __init__(self, watcher):
        self.watcher = watcher

    def __enter__(self):
        global watcher_count
        vars(thread).setdefault("outer", []).append((thread.watchers, thread.hidden))
        thread.hidden = self.watcher is None
        if self.watcher is not None:
            thread.watchers += (self.watcher,)
            watcher_count += 1

    def __exit__(self, *_exception):
        global watcher_count
        thread.watchers, thread.hidden = thread.outer.pop()
        watcher_count -= self.watcher is not None


def watch_every_thread(*given):
    """Replace the watchers that see the whole process."""
    global everywhere, watcher_count
    watcher_count += len(given) - len(everywhere)
    everywhere = given


cdef tuple watchers():
    """The outermost first. The profiler comes last, so that it does not time the others."""
    return thread.watchers + everywhere


cdef bint sees_this_thread() except -1:
    return not thread.hidden and len(watchers()) > 0


cpdef bint is_watched() except -1:
    return watching()


def opens_graphs():
    return watching() and any([each.opens_graphs for each in watchers()])


cdef Site current_site():
    return thread.site


def in_node(str name, tuple place, function, *args):
    """`function(*args)`, whose operators belong to a graph's node."""
    outer, thread.node = thread.node, (name, place)
    try:
        return function(*args)
    finally:
        thread.node = outer


cdef bint only_infers(tuple args) except -1:
    """Whether the arrays are stand-ins, which have no values."""
    for each in (ndgrad.current_context(), *[each.context for each in args if isinstance(each, ndgrad.nd.NDArray)]):
        if each.device_typeid == 0:
            return True
    return False


def _run(bint opaque, function, tuple args, dict kwargs):
    thread.hidden = opaque
    try:
        return function(*args, **kwargs)
    finally:
        thread.hidden = True


def _run_call(call):
    return _run(call.site.opaque, call.function, call.args, call.kwargs)


cpdef object watched(str name, function, tuple args, dict kwargs=None, bint writes=False, bint opaque=True):
    """`function(*args, **kwargs)`, as the watchers' operator `name`. If `opaque`, it finds itself unwatched."""
    outer = thread.site
    thread.site, thread.hidden = Site(name, users_place(), thread.node, opaque), True
    try:
        proceed = _run_call
        for watcher in () if only_infers(args) else reversed(watchers()):
            proceed = partial(watcher.operate, proceed=proceed)
        return proceed(Call(thread.site, function, args, kwargs or {}, writes))
    finally:
        thread.site, thread.hidden = outer, False


cdef int differentiate(Site site, step) except -1:
    """Run a step of a backward pass, which is hidden as a whole."""
    outer = thread.site, thread.node
    thread.site, thread.node = site, site.node
    try:
        proceed = partial(_run, site.opaque, step, (), {})
        for watcher in reversed(watchers()):
            proceed = partial(watcher.differentiate, site, proceed)
        proceed()
    finally:
        thread.site, thread.node = outer
    return 0


def note_clipping(indices, length, str mode="clip"):
    """For an operator that takes indices from users."""
    if watcher_count and mode == "clip" and thread.site is not None and not only_infers((indices,)):
        for watcher in watchers():
            watcher.see_clipping(thread.site, indices, length)
