"""Kernels for running products of floats, and their gradient."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._core.storage cimport Block, new_block
from ndgrad._cpu.iterate cimport span
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, ceil_div, parallel_for, threads_for

from ndgrad._core.kernels import kernel

cdef extern from "jobs/cumprod.h":
    enum:
        ROWS_TOGETHER, COLUMNS_TOGETHER

    ctypedef struct CumprodJob:
        char* out
        const char* x
        const char* head
        double* scratch
        int64_t outer, length, inner, scratch_length


cdef int run(NDArray out, NDArray head, NDArray x, Py_ssize_t axis) except -1:
    cdef int64_t outer = span(x.shape, 0, axis), inner = span(x.shape, axis + 1, len(x.shape)), units, lines
    cdef CumprodJob job = CumprodJob(data_of(out), data_of(x), NULL, NULL, outer, x.shape[axis], inner, 0)
    cdef double work = (3.0 if head is None else 8.0) * x.size
    cdef Block scratch
    if inner == 1:
        units, lines = ceil_div(outer, ROWS_TOGETHER), min(outer, <int64_t>ROWS_TOGETHER)
    else:
        units, lines = outer * ceil_div(inner, COLUMNS_TOGETHER), min(inner, <int64_t>COLUMNS_TOGETHER)
    if head is not None:
        job.scratch_length = lines * job.length + 16  # with a gap that keeps threads off each other's cache lines
        scratch = new_block(job.scratch_length * sizeof(double) * threads_for(units, work))
        job.head, job.scratch = data_of(head), <double*>scratch.data
    parallel_for(<Task>find_loop("cumprod", x.code), &job, units, work)
    return 0


@kernel("cumprod", dtypes_with("cumprod"))
def cumprod(NDArray out, NDArray x, Py_ssize_t axis):
    run(out, None, x, axis)


@kernel("cumprod_grad", dtypes_with("cumprod"))
def cumprod_grad(NDArray out, NDArray head, NDArray x, Py_ssize_t axis):
    run(out, head, x, axis)
