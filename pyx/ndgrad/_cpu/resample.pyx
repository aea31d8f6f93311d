"""Kernels that multiply one axis by a fixed sparse matrix, or by its transpose."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of, new_array
from ndgrad._core.dtypes cimport type_of
from ndgrad._cpu.iterate cimport span
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, ceil_div, parallel_for, threads_for

import functools

import numpy

from ndgrad._core.kernels import kernel

cdef extern from "jobs/resample.h":
    enum:
        ROWS_IN_LANES

    ctypedef struct ResampleJob:
        char* out
        const char* x
        const int64_t* starts
        const int64_t* sources
        const char* weights
        char* scratch
        int64_t outer, length, wanted, inner

cdef enum:
    LONGEST_KEPT = 4096  # the matrices of longer axes would hold too much memory


def compressed_rows(matrix, dtype, bint transposed):
    """The bytes of a job's `starts`, `sources` and `weights`. A weight of zero is left out, so it reads no NaN."""
    targets, sources, weights = matrix.terms(dtype)
    if transposed:
        targets, sources = sources, targets
    order = numpy.argsort(targets, kind="stable")
    order = order[weights[order] != 0]
    starts = numpy.searchsorted(targets[order], numpy.arange((matrix.length if transposed else matrix.wanted) + 1))
    parts = starts.astype(numpy.int64), sources[order].astype(numpy.int64), weights[order].astype(dtype)
    return tuple([each.tobytes() for each in parts])


kept_rows = functools.lru_cache(maxsize=256)(compressed_rows)


cdef int run(NDArray out, NDArray x, Py_ssize_t axis, object matrix, bint transposed) except -1:
    cdef ResampleJob job
    cdef bytes starts, sources, weights
    job.out, job.x, job.length, job.wanted = data_of(out), data_of(x), x.shape[axis], out.shape[axis]
    job.outer, job.inner = span(x.shape, 0, axis), span(x.shape, axis + 1, len(x.shape))
    rows_of = kept_rows if max(job.length, job.wanted) <= LONGEST_KEPT else compressed_rows
    starts, sources, weights = rows_of(matrix, type_of(x.code), transposed)
    job.starts, job.sources, job.weights = <int64_t*><char*>starts, <int64_t*><char*>sources, weights
    cdef double work = 2.0 * (x.size + out.size)
    if job.inner > 1:
        parallel_for(<Task>find_loop("resample_across_rows", x.code), &job, job.outer * job.wanted, work)
        return 0
    cdef int64_t units = ceil_div(job.outer, ROWS_IN_LANES)
    cdef tuple shape = (threads_for(units, work), job.length + job.wanted, ROWS_IN_LANES)
    cdef NDArray scratch = new_array(shape, x.code, x.context)
    job.scratch = data_of(scratch)
    parallel_for(<Task>find_loop("resample_along_rows", x.code), &job, units, work)
    return 0


@kernel("resample", dtypes_with("resample_along_rows"))
def resample(NDArray out, NDArray x, Py_ssize_t axis, matrix):
    run(out, x, axis, matrix, False)


@kernel("resample_transposed", dtypes_with("resample_along_rows"))
def resample_transposed(NDArray out, NDArray x, Py_ssize_t axis, matrix):
    run(out, x, axis, matrix, True)
