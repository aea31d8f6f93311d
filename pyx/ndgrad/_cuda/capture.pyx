"""Makes a CUDA graph of a program, for inputs at given addresses.

A survey runs the program as usual, and notes its allocations. They get a static plan, on which the program runs again
while a stream captures it. The graph must then give the survey's bits.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of, new_array, over
from ndgrad._core.dtypes cimport INT64, itemsize
from ndgrad._core.kernels cimport copy_into, copy_of
from ndgrad._core.program cimport Program
from ndgrad._core.storage cimport Block, new_block, new_storage, references
from ndgrad._cuda.gpu cimport Gpu, Recording

import struct

from ndgrad._base.collector import collector_paused
from ndgrad._base.errors import MXNetError
from ndgrad._base.signals import handlers_deferred
from ndgrad._core.views import narrowed
from ndgrad._cuda import checks, graph_calls
from ndgrad._cuda.memory_plan import plan_offsets


class Differs(Exception):
    """A graph gave other results than its program."""


cdef NDArray lent(NDArray array, object context):
    """One over the same memory, which its holder may write in place, and which keeps that memory from the graph."""
    cdef Block block = Block.__new__(Block), owner = array.storage.block
    block.data, block.nbytes, block.device, block.owner = owner.data, owner.nbytes, owner.device, owner
    array = over(new_storage(block), array)
    array.context = context
    return array


@cython.final
@cython.no_gc
cdef class Graph:
    def __dealloc__(self):
        if self.executable is not None:
            self.retired.append(self.executable)

    cdef bint is_free(self) except -1:
        """Whether its last results are gone, and no other thread is starting it."""
        for array in self.results.values():
            if references(<PyObject*>(<NDArray>array).storage.block) > 1:
                return False
        return references(<PyObject*>self.scratch) == 1

    cdef int launch(self, list registers, list arguments, object context) except -1:
        """It must be free."""
        cdef bytes streams
        cdef Block _taken = self.scratch
        for at, array in self.staged.items():
            copy_into(array, registers[at])
        if arguments:
            streams = struct.pack(f"{len(arguments)}Q", *arguments)
            self.gpu.upload(data_of(self.streams), <char*>streams, len(streams))
        if self.has_checks:
            checks.expect(self.gpu)
        self.gpu.attempt(graph_calls.launch, (self.executable, self.gpu.stream.handle, self.gpu.driver.MemoryError))
        for at, array in self.results.items():
            registers[at] = lent(array, context)
        return 0


cdef Graph capture(Gpu gpu, Program program, list registers, list arguments, object context, list staged, list retired):
    """Runs the program in any case. None if no graph can stand for it, or none would gain."""
    cdef Graph graph = Graph()
    graph.gpu, graph.retired, graph.staged = gpu, retired, {at: copy_of(registers[at]) for at in staged}
    cdef list given = registers[:]
    for at, array in graph.staged.items():
        registers[at] = array
    cdef list inputs = registers[:]  # while these hold them, no result overwrites one
    cdef Recording survey = Recording()
    survey.events = []
    record(gpu, survey, program, registers, arguments, context)
    for at in staged:  # an output may be a view of an input
        registers[at] = given[at]
    if survey.needs_host or survey.launches < 2 * (1 + len(staged) + bool(arguments)):  # it must halve the calls
        return None
    cdef list outputs = program.boundary()[1]
    try:
        if not captured(graph, survey, program, inputs, {at: registers[at] for at in outputs}, arguments, context):
            return None
        graph.launch(given, arguments, context)
    except MXNetError:  # as when memory is short; the survey has the results
        return None
    for at in outputs:
        if contents(gpu, given[at]) != contents(gpu, registers[at]):
            raise Differs
    for at in outputs:  # so that the next program meets the addresses that will recur
        registers[at] = given[at]
    return graph


cdef int record(Gpu gpu, Recording recording, Program program, list registers, list arguments,
                object context) except -1:
    with handlers_deferred(), collector_paused():  # the work of either would pass for the program's
        gpu.recording = recording
        try:
            if recording.stream is not None:
                gpu.call(graph_calls.begin_capture, recording.stream.handle)
            program.launch_steps(registers, arguments, context)
        finally:
            gpu.recording = None
            if recording.stream is not None:
                recording.executable = gpu.call(graph_calls.end_capture, recording.stream.handle)
    return 0


cdef list planned(Graph graph, object plan, dict results, object context):
    """Give the graph its memory. None if a kernel has kept some for itself."""
    cdef NDArray array
    cdef Block block
    cdef dict blocks = {}
    cdef list places = []
    graph.results = {at: new_array(array.shape, array.code, context) for at, array in results.items()}
    for at, array in results.items():
        if array.size:
            blocks[address_of(array)] = (<NDArray>graph.results[at]).storage.block
    if set(blocks) != {each.address for each in plan.allocations if each.offset is None}:
        return None
    graph.scratch = new_block(plan.size, graph.gpu)
    for address, nbytes, offset in reversed(plan.allocations):
        block = blocks[address] if offset is None else graph.scratch
        places.append((<size_t>block.data + (offset or 0), nbytes, block))
    graph.nbytes = plan.size + sum([bytes_of(each) for each in (*results.values(), *graph.staged.values())])
    return places


cdef bint captured(Graph graph, Recording survey, Program program, list inputs, dict results, list arguments,
                   object context) except -1:
    """Give the graph its executable. No kernel runs."""
    cdef Gpu gpu = graph.gpu
    cdef Recording recording = Recording()
    cdef list registers = inputs[:], streams = []
    if "capturing" not in gpu.cache:
        gpu.cache["capturing"] = gpu.call(gpu.driver.Stream, graph_calls.NON_BLOCKING)
    recording.stream, graph.has_checks = gpu.cache["capturing"], survey.has_checks
    recording.planned = planned(graph, plan_offsets(survey.events), results, context)
    if recording.planned is None:
        return False
    graph.streams = new_array((len(arguments or ()),), INT64, context)
    for at in range(0, graph.streams.size, 2):  # see `stream_argument` in random.py
        streams += narrowed(graph.streams, 0, at, 2), None
    try:
        record(gpu, recording, program, registers, streams, context)
    finally:
        graph.executable = recording.executable
    is_same = not recording.planned and recording.launches == survey.launches
    is_in_place = all([address_of(registers[at]) == address_of(each) for at, each in graph.results.items()])
    return is_same and is_in_place and graph.executable is not None


cdef size_t address_of(NDArray array):
    return <size_t>data_of(array)


cdef int64_t bytes_of(NDArray array):
    return array.size * itemsize(array.code)


cdef bytearray contents(Gpu gpu, NDArray array):
    cdef bytearray host = bytearray(bytes_of(array))
    if host:
        gpu.read(host, address_of(array))
    return host
