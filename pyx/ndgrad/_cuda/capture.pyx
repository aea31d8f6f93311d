"""Makes a CUDA graph of a program, for inputs at given addresses.

A survey runs the program as usual, and notes its allocations. They get a static plan in one block, on which the program
runs again while a stream captures it. The graph must then give the survey's bits.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._core.dtypes cimport INT64, itemsize
from ndgrad._core.kernels cimport copy_into
from ndgrad._core.program cimport Program
from ndgrad._core.storage cimport Block, new_block, new_storage, references
from ndgrad._cuda.gpu cimport Gpu, Recording

import struct

from ndgrad._base.collector import collector_paused
from ndgrad._base.errors import MXNetError, OutOfMemory
from ndgrad._cuda import checks, graph_calls
from ndgrad._cuda.memory_plan import ALIGNMENT, plan_offsets

cdef enum:
    STREAM_BYTES = 16  # a key and a count


class Differs(Exception):
    """A graph gave other results than its program."""


@cython.final
cdef class Place:
    """Where in a graph's block a register's array lies."""

    cdef Py_ssize_t register
    cdef int64_t offset, size
    cdef tuple shape
    cdef int code

    def __init__(self, Py_ssize_t register, int64_t offset, tuple shape, int64_t size, int code):
        self.register, self.offset, self.shape, self.size, self.code = register, offset, shape, size, code


cdef Place place_like(Py_ssize_t register, int64_t offset, NDArray array):
    return Place(register, offset, array.shape, array.size, array.code)


@cython.final
@cython.no_gc
cdef class Graph:
    """The inputs that are `staged` may lie anywhere, since each is copied into its block first."""

    def __dealloc__(self):
        if self.executable is not None:
            self.retired.append(self.executable)

    cdef bint is_free(self) noexcept:
        """Whether its last results are gone."""
        return references(<PyObject*>self.home) == 1

    cdef NDArray array_at(self, object place, object context):
        cdef Place at = <Place>place
        cdef Block block = Block.__new__(Block)
        cdef NDArray array = NDArray.__new__(NDArray)
        block.data, block.nbytes = self.home.data + at.offset, at.size * itemsize(at.code)
        block.device, block.owner = self.gpu, self.home
        array.storage, array.context = new_storage(block), context
        array.shape, array.size, array.code = at.shape, at.size, at.code
        return array

    cdef int launch(self, list registers, list arguments, object context) except -1:
        """It must be free."""
        cdef Place place
        cdef bytes streams
        cdef Block _taken = self.home  # so that no other thread starts it meanwhile
        for place in self.staged:
            copy_into(self.array_at(place, context), registers[place.register])
        if arguments:
            streams = struct.pack(f"{len(arguments)}Q", *arguments)
            self.gpu.upload(self.home.data + self.streams_at, <char*>streams, len(streams))
        if self.has_checks:
            checks.expect(self.gpu)
        self.gpu.attempt(graph_calls.launch, (self.executable, self.gpu.stream.handle))
        for place in self.results:
            registers[place.register] = self.array_at(place, context)
        return 0


cdef Graph capture(Gpu gpu, Program program, list registers, list arguments, object context, list staged,
                   int64_t most_bytes, list retired):
    """Runs the program in any case. None if no graph of up to `most_bytes` can stand for it, or none would gain."""
    cdef list given = registers[:]  # while these hold the inputs, no result overwrites one
    cdef Recording survey = Recording()
    survey.events = []
    record(gpu, survey, program, registers, arguments, context)
    if survey.needs_host or survey.launches <= 1 + len(staged) + bool(arguments):
        return None
    plan, outputs = plan_offsets(survey.events), program.boundary()[1]
    if set(plan.kept) != {address_of(registers[at]) for at in outputs} - {0}:  # a kernel has kept something for itself
        return None

    cdef Graph graph = Graph()
    cdef int64_t size = plan.size
    graph.gpu, graph.retired, graph.has_checks, graph.staged = gpu, retired, survey.has_checks, []
    graph.results = [place_like(at, plan.kept.get(address_of(registers[at]), 0), registers[at]) for at in outputs]
    for at in staged:
        graph.staged.append(place_like(at, size, given[at]))
        size += (bytes_of(given[at]) + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
    graph.streams_at, size = size, size + 8 * len(arguments or ())
    if not 0 < size <= most_bytes:
        return None
    try:
        graph.home = new_block(size, gpu)
    except OutOfMemory:
        return None
    if not captured(graph, plan, program, given[:], len(arguments or ()) // 2, context):
        return None

    graph.launch(given, arguments, context)
    for at in outputs:
        if contents(gpu, given[at]) != contents(gpu, registers[at]):
            raise Differs
    for at in outputs:  # so that the next program meets the addresses that will recur
        registers[at] = given[at]
    return graph


cdef int record(Gpu gpu, Recording recording, Program program, list registers, list arguments,
                object context) except -1:
    gpu.recording = recording
    try:
        with collector_paused():  # a finalizer's work would pass for the program's
            program.launch_steps(registers, arguments, context)
    finally:
        gpu.recording = None
    return 0


cdef bint captured(Graph graph, object plan, Program program, list registers, Py_ssize_t streams,
                   object context) except -1:
    """Give the graph its executable. No kernel runs."""
    cdef Gpu gpu = graph.gpu
    cdef Recording recording = Recording()
    cdef Place place
    cdef list arguments = []
    if "capturing" not in gpu.cache:
        gpu.cache["capturing"] = gpu.call(gpu.driver.Stream, graph_calls.NON_BLOCKING)
    recording.stream, recording.home = gpu.cache["capturing"], graph.home
    recording.planned = [(<size_t>graph.home.data + offset, nbytes) for offset, nbytes in reversed(plan.allocations)]
    for place in graph.staged:
        registers[place.register] = graph.array_at(place, context)
    cdef list _inputs = registers[:]
    for at in range(streams):  # see `stream_argument` in random.py
        arguments += graph.array_at(Place(0, graph.streams_at + STREAM_BYTES * at, (2,), 2, INT64), context), None
    try:
        gpu.call(graph_calls.begin_capture, recording.stream.handle)
        record(gpu, recording, program, registers, arguments, context)
    except MXNetError:
        return False
    finally:
        graph.executable = gpu.call(graph_calls.end_capture, recording.stream.handle)
    for place in graph.results:
        if place.size and address_of(registers[place.register]) != <size_t>graph.home.data + place.offset:
            return False
    return graph.executable is not None


cdef size_t address_of(NDArray array):
    return <size_t>data_of(array)


cdef int64_t bytes_of(NDArray array):
    return array.size * itemsize(array.code)


cdef bytearray contents(Gpu gpu, NDArray array):
    cdef bytearray host = bytearray(bytes_of(array))
    if host:
        gpu.read(host, address_of(array))
    return host
