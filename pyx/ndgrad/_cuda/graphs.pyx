"""Decides when a program is replayed as a CUDA graph.

A graph reads its inputs at fixed addresses, and its results lie in its own memory. In a loop the same few addresses
recur, so a program keeps a graph for each set of them, and another while the results of one are still held. A small
input that keeps moving, as a slice of a dataset does, is copied first.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport INT64_MAX, int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._core.device cimport device_of
from ndgrad._core.dtypes cimport itemsize
from ndgrad._core.program cimport Program
from ndgrad._core.storage cimport Block, bytes_taken, references
from ndgrad._cuda.capture cimport Graph, bytes_of, capture
from ndgrad._cuda.gpu cimport Gpu
from ndgrad._cuda.matmul cimport allows_tf32

import os
import threading
import warnings
import weakref

from ndgrad._cuda import checks, graph_calls
from ndgrad._cuda.capture import Differs

cdef enum:
    MOST_GRAPHS = 8          # of one program
    MOST_PLACES = 2          # that an input may have lately had, or else it is staged
    MOST_BYTES = 256 << 20   # of one graph; the kernels of a larger one take longer than their launches
    SHARE_OF_MEMORY = 16     # all of a GPU's graphs may hold one part in so many
    MOST_STAGED = 1 << 20    # bytes of an input; copying more takes longer than a launch
    LEAST_RECURRENCES = 2    # of a key, before it gets a graph
    REMEMBERED = 16          # runs
    LONGEST_PAUSE = 1 << 30

cdef int64_t patience = INT64_MAX if "0" in map(os.environ.get, ("NDGRAD_GPU_GRAPHS", "NDGRAD_GPU_POOL")) else 8


def set_patience(int64_t runs):
    """How often a new program runs before it is captured; with 0, its keys need not recur. Returns the old number."""
    global patience
    previous, patience = patience, runs
    return previous


@cython.final
cdef class Shared:
    """What the programs on one GPU have in common."""

    cdef Gpu gpu
    cdef object programs, capturing
    cdef list retired
    cdef bint is_trusted

    def __init__(self, Gpu gpu):
        self.gpu, self.programs, self.capturing = gpu, weakref.WeakSet(), threading.Lock()
        self.retired, self.is_trusted = [], True
        gpu.caches.append(self.let_go)

    def let_go(self):
        for each in list(self.programs):
            (<Graphs>each).drop_all()
        self.destroy_retired()

    cdef destroy_retired(self):
        while self.retired:
            self.gpu.call(graph_calls.destroy, self.retired.pop())

    cdef int64_t room(self) except -1:
        """The bytes that a new graph may take. For a moment it takes twice as many."""
        free, total = self.gpu.memory_info()
        held = sum([(<Kept>kept).graph.nbytes for each in list(self.programs) for kept in (<Graphs>each).kept])
        return min(<int64_t>MOST_BYTES, total // SHARE_OF_MEMORY - held, free // 4)


@cython.final
cdef class Kept:
    cdef Graph graph
    cdef tuple key
    cdef int64_t last_run


@cython.final
cdef class Graphs:
    """Those of one program."""

    cdef object __weakref__
    cdef list inputs   # their registers
    cdef list staged   # those of the inputs that are copied first
    cdef set let_off   # those that were staged once, and then no longer
    cdef list kept
    cdef list history  # the inputs' places in the latest runs that had no graph, or copied an input
    cdef int64_t runs, next_capture, pause
    cdef int64_t nbytes  # at least those that a graph and its capture would hold, once a run has been measured

    def __init__(self, Program program):
        self.inputs, self.staged, self.kept, self.history = program.boundary()[0], [], [], []
        self.let_off, self.next_capture, self.pause = set(), patience, REMEMBERED

    def run(self, Program program, list registers, list arguments, context):
        """Whether it has done the program's steps."""
        cdef Kept kept
        self.runs += 1
        if not self.kept and self.runs < self.next_capture:
            return False
        if not self.nbytes:
            return self.measure(program, registers, arguments, context)
        cdef tuple places = self.places_in(registers)
        if places is None:
            return False
        if len(self.history) >= REMEMBERED:
            self.choose_staged(registers)
        cdef tuple key = self.key_for(places)
        for kept in self.kept:
            if kept.key == key and (not kept.graph.has_checks or checks.can_wait()) and kept.graph.is_free():
                kept.graph.launch(registers, arguments, context)
                kept.last_run = self.runs
                if self.staged:
                    self.history.append(places)
                return True
        cdef bint recurs = not patience or [self.key_for(each) for each in self.history].count(key) >= LEAST_RECURRENCES
        self.history.append(places)
        if recurs and self.runs >= self.next_capture and self.make_room():
            return self.add(key, program, registers, arguments, context)
        return False

    cdef bint measure(self, Program program, list registers, list arguments, object context) except -1:
        """In a plain run, since a survey holds the inputs that this frees as it goes."""
        cdef int64_t before = bytes_taken(), freed = 0
        for at in self.inputs:
            if references(<PyObject*>(<NDArray>registers[at]).storage.block) == 1:
                freed += bytes_of(registers[at])
        program.launch_steps(registers, arguments, context)
        self.nbytes = max(bytes_taken() - before + freed, 1)
        if self.nbytes > MOST_BYTES:
            self.next_capture = INT64_MAX
        return True

    cdef tuple places_in(self, list registers):
        """Each input's address, or its bytes if it is a literal. None if one is not aligned, since kernels then add in
        another order."""
        cdef NDArray array
        cdef list places = []
        for at in self.inputs:
            array = <NDArray>registers[at]
            if array.storage.block.literal:
                places.append(data_of(array)[:itemsize(array.code)])
            elif <size_t>data_of(array) % 16 == 0:
                places.append(<size_t>data_of(array))
            else:
                return None
        return tuple(places)

    cdef tuple key_for(self, tuple places):
        """All that a graph takes for granted."""
        if self.staged:
            places = tuple([place for at, place in zip(self.inputs, places) if at not in self.staged])
        return places, allows_tf32()

    cdef choose_staged(self, list registers):
        """The pool's addresses may settle and then move again, so a staged input stays so. Only another graph's results
        are sure to recur. Those go back to the pool if that graph is dropped, so an input is let off just once."""
        history, self.history = self.history, []
        staged = [at for at, *places in zip(self.inputs, *history)
                  if at in self.staged and at in self.let_off
                  or (at in self.staged or len(set(places)) > MOST_PLACES) and may_be_staged(registers[at])]
        if staged != self.staged:
            self.let_off.update(set(self.staged) - set(staged))
            self.kept, self.staged = [], staged

    cdef bint make_room(self) except -1:
        cdef Kept kept
        if len(self.kept) >= MOST_GRAPHS:
            self.kept = [kept for kept in self.kept if self.runs - kept.last_run <= self.pause]
            if len(self.kept) >= MOST_GRAPHS:
                return False
            self.pause *= 2  # so that a long loop spends ever less on capturing
        return True

    cdef back_off(self):
        self.next_capture, self.pause = self.runs + self.pause, min(2 * self.pause, <int64_t>LONGEST_PAUSE)

    cdef drop_all(self):
        if self.kept:
            self.kept = []
            self.back_off()

    cdef bint add(self, tuple key, Program program, list registers, list arguments, object context) except -1:
        cdef Gpu gpu = <Gpu>device_of(context)
        cdef Kept kept = Kept()
        cdef list staged = self.staged
        if "graphs" not in gpu.cache:
            gpu.cache.setdefault("graphs", Shared(gpu))
        cdef Shared shared = gpu.cache["graphs"]
        if not (shared.is_trusted and shared.capturing.acquire(False)):
            return False
        try:
            shared.destroy_retired()
            if self.nbytes > shared.room():
                return False
            kept.graph = capture(gpu, program, registers, arguments, context, staged, shared.retired)
        except Differs:
            shared.is_trusted = False
            shared.let_go()
            message = f"a CUDA graph gave other results than its kernels on {context}, so none is used"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        finally:
            shared.capturing.release()
            if kept.graph is None:
                self.back_off()
        if kept.graph is not None and staged is self.staged:  # which another thread may have changed
            kept.key, kept.last_run = key, self.runs
            self.kept.append(kept)
            shared.programs.add(self)
        return True


cdef bint may_be_staged(NDArray array) except -1:
    return bytes_of(array) <= MOST_STAGED and type(array.storage.block.owner) is not Block
