"""Kernels for softmax and its gradient. A unit is a tile of lines that stays in the cache between passes."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of, new_array
from ndgrad._core.dtypes cimport itemsize
from ndgrad._cpu.iterate cimport span
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, ceil_div, parallel_for

from ndgrad._core.kernels import kernel

cdef extern from "jobs/softmax.h":
    enum:
        MOST_LINES
        FUSED, SUMMARISE, MERGE, FINISH

    ctypedef struct SoftmaxJob:
        char* out
        const char* x
        const char* head
        char* peaks
        char* totals
        int64_t outer, length, inner, tile, tiles, segment, segments
        double scale
        int log, stage

cdef enum:
    ROW_TILE = 1024   # elements
    SHORT_ROW = 32    # shorter ones may be transposed, which takes many at a time
    # Longer lines are cut into segments, which bounds the rounding in a sum and shares a line among threads.
    ROW_SEGMENT = 16384
    COLUMN_SEGMENT = 256


cdef int run(str name, NDArray out, NDArray x, char* head, Py_ssize_t axis, double scale, bint log) except -1:
    cdef Task task = <Task>find_loop(name, out.code)
    cdef NDArray summaries
    cdef SoftmaxJob job
    cdef double work = 3.0 * out.size
    job.out, job.x, job.head, job.scale, job.log = data_of(out), data_of(x), head, scale, log
    job.outer, job.length = span(out.shape, 0, axis), out.shape[axis]
    job.inner = span(out.shape, axis + 1, len(out.shape))
    cdef bint rows = job.inner == 1
    job.segments = ceil_div(job.length, ROW_SEGMENT if rows else COLUMN_SEGMENT)
    job.segment = ROW_SEGMENT if rows else ceil_div(job.length, job.segments)
    job.segments = ceil_div(job.length, job.segment)
    job.tile = ceil_div(ROW_TILE, job.length) if rows and job.length >= SHORT_ROW else MOST_LINES
    job.tiles = ceil_div(job.outer if rows else job.inner, job.tile)
    cdef int64_t units = job.tiles * job.segments * (1 if rows else job.outer)
    if job.segments == 1:
        job.stage = FUSED
        parallel_for(task, &job, units, work)
        return 0
    summaries = new_array((2, job.outer, job.segments, job.inner), out.code, out.context)
    job.peaks = data_of(summaries)
    job.totals = job.peaks + summaries.size // 2 * itemsize(out.code)
    job.stage = SUMMARISE
    parallel_for(task, &job, units, work)
    job.stage = MERGE
    parallel_for(task, &job, job.outer * job.inner, 32.0 * summaries.size)
    job.stage = FINISH
    parallel_for(task, &job, units, work)
    return 0


@kernel("softmax", dtypes_with("softmax"))
def softmax(NDArray out, NDArray x, Py_ssize_t axis, double scale, bint log):
    run("softmax", out, x, NULL, axis, scale, log)


@kernel("softmax_grad", dtypes_with("softmax_grad"))
def softmax_grad(NDArray out, NDArray head, NDArray y, Py_ssize_t axis, double scale, bint log):
    run("softmax_grad", out, y, data_of(head), axis, scale, log)
