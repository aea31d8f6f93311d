"""Kernels that repeat each pixel in a block, and that sum such blocks."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, parallel_for

from ndgrad._core.kernels import kernel

cdef extern from "jobs/enlarge.h":
    ctypedef struct EnlargeJob:
        char* small
        char* large
        int64_t width, down, across


cdef int run(str name, NDArray small, NDArray large, int64_t down, int64_t across) except -1:
    cdef EnlargeJob job = EnlargeJob(data_of(small), data_of(large), small.shape[3], down, across)
    parallel_for(<Task>find_loop(name, small.code), &job, small.size // job.width, large.size)
    return 0


@kernel("enlarge", dtypes_with("enlarge"))
def enlarge(NDArray out, NDArray x, int64_t down, int64_t across):
    run("enlarge", x, out, down, across)


@kernel("sum_blocks", dtypes_with("sum_blocks"))
def sum_blocks(NDArray out, NDArray x, int64_t down, int64_t across):
    run("sum_blocks", out, x, down, across)
