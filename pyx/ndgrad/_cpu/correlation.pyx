"""Kernels for the mean products of one map with shifts of another, and their gradients."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, parallel_for

from ndgrad._core.kernels import kernel

cdef extern from "jobs/correlation.h":
    ctypedef struct CorrelationJob:
        char* first
        char* second
        char* products
        int64_t channels, height, width, rows, columns, origin, shifts, stride


cdef int run(str name, NDArray first, NDArray second, NDArray products, object shifts, int64_t units) except -1:
    cdef CorrelationJob job
    job.first, job.second, job.products = data_of(first), data_of(second), data_of(products)
    job.channels, job.height, job.width = first.shape[1:]
    job.rows, job.columns = shifts.size
    job.origin, job.shifts, job.stride = shifts.margin - shifts.pad, shifts.per_axis, shifts.stride
    parallel_for(<Task>find_loop(name, first.code), &job, units, <double>products.size * job.channels)
    return 0


@kernel("correlate", dtypes_with("correlate"))
def correlate(NDArray out, NDArray a, NDArray b, shifts):
    run("correlate", a, b, out, shifts, out.shape[0] * out.shape[2] * shifts.per_axis)


@kernel("correlate_grad", dtypes_with("correlate"))
def correlate_grad(NDArray out, NDArray head, NDArray other, shifts, bint second):
    if second:
        run("correlate_second_grad", other, out, head, shifts, out.shape[0] * out.shape[2])
    else:
        run("correlate_first_grad", out, other, head, shifts, out.shape[0] * out.shape[2])
