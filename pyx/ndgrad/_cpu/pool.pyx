"""Pooling kernels. A unit is one plane, so overlapping windows always add up in the same order."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of, new_array
from ndgrad._cpu.iterate cimport span
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, parallel_for, threads_for

from ndgrad._core.kernels import kernel

cdef extern from "jobs/pool.h":
    ctypedef struct Windows:
        int64_t length, count, kernel, stride, pad, margin

    ctypedef struct PoolJob:
        char* out
        const char* x
        const char* values
        char* scratch
        int64_t planes, scratch_size
        Windows depth, height, width
        int average

cdef enum:
    SLACK = 256  # a vector past the end, and a gap that keeps threads off each other's cache lines


cdef Windows windows_of(tuple axes, Py_ssize_t back) except *:
    """Those of the axis `back` from the end. An axis that the pooling lacks has one window over one element."""
    cdef Windows axis = Windows(1, 1, 1, 1, 0, 0)
    if back <= len(axes):
        axis.length, axis.count, axis.kernel, axis.stride, axis.pad, axis.margin = axes[-back]
    return axis


cdef inline double taps_along(const Windows* axis) noexcept:
    return <double>axis.count * axis.kernel


cdef int run(str name, NDArray out, char* x, char* values, tuple axes, bint average) except -1:
    cdef PoolJob job
    job.out, job.x, job.values, job.average = data_of(out), x, values, average
    job.planes = span(out.shape, 0, len(out.shape) - len(axes))
    job.depth, job.height, job.width = windows_of(axes, 3), windows_of(axes, 2), windows_of(axes, 1)
    cdef double work = job.planes * taps_along(&job.width) * taps_along(&job.height) * taps_along(&job.depth)
    rows = <object>job.depth.count * job.height.count if name == "sum_spread" else 0
    job.scratch_size = job.width.count + rows * (job.width.length + job.width.kernel) + SLACK
    cdef NDArray scratch = new_array((threads_for(job.planes, 2 * work), job.scratch_size), out.code, out.context)
    job.scratch = data_of(scratch)
    parallel_for(<Task>find_loop(name, out.code), &job, job.planes, 2 * work)
    return 0


@kernel("sum_pool", dtypes_with("sum_pool"))
def sum_pool(NDArray out, NDArray x, tuple axes, bint average):
    run("sum_pool", out, data_of(x), NULL, axes, average)


@kernel("sum_spread", dtypes_with("sum_spread"))
def sum_spread(NDArray out, NDArray values, tuple axes, bint average):
    run("sum_spread", out, NULL, data_of(values), axes, average)


@kernel("max_pool", dtypes_with("max_pool"))
def max_pool(NDArray out, NDArray x, tuple axes):
    run("max_pool", out, data_of(x), NULL, axes, False)


@kernel("max_pick", dtypes_with("max_pick"))
def max_pick(NDArray out, NDArray values, NDArray x, tuple axes):
    run("max_pick", out, data_of(x), data_of(values), axes, False)


@kernel("max_spread", dtypes_with("max_spread"))
def max_spread(NDArray out, NDArray values, NDArray x, tuple axes):
    run("max_spread", out, data_of(x), data_of(values), axes, False)
