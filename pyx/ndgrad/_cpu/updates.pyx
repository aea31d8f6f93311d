"""The kernel of the fused optimizer steps in _formulas/updates.hpp."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._core.dtypes cimport FLOAT16
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, ceil_div, parallel_for

from ndgrad._core.kernels import kernel

cdef enum:
    UNIT = 4096  # elements

cdef struct Job:
    int64_t size
    char* arrays[4]
    char* grad
    double rates[7]
    int64_t follows

cdef Task tasks[FLOAT16 + 1]
for code in range(FLOAT16 + 1):
    tasks[code] = <Task>find_loop("descend", code)


@kernel("descend", dtypes_with("descend"))
def descend(tuple out, NDArray grad, tuple rates, bint follows):
    cdef Job job
    cdef int at, passes = 1
    job.size, job.grad, job.follows = grad.size, data_of(grad), follows
    for at in range(4):
        job.arrays[at] = NULL if out[at] is None else data_of(<NDArray>out[at])
        passes += out[at] is not None
    for at in range(7):
        job.rates[at] = rates[at]
    parallel_for(tasks[grad.code], &job, ceil_div(job.size, UNIT), <double>passes * job.size)
