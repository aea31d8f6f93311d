"""Kernels for bilinear samples at given points, and their gradients."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, ceil_div, parallel_for, thread_count

from ndgrad._core.kernels import kernel

cdef extern from "jobs/sample.h":
    enum:
        POINTS_TOGETHER

    cpdef enum Reading:
        GRID, FADING, CUT

    ctypedef struct SampleJob:
        char* planes
        char* samples
        const char* points
        char* points_gradient
        int64_t images, channels, height, width, sets, count, group
        int reading

cdef enum:
    MOST_CHANNELS = 32  # that share one computation of the weights


cdef SampleJob describe(NDArray planes, NDArray samples, NDArray points, int reading) except *:
    cdef SampleJob job
    job.planes, job.samples, job.points, job.reading = data_of(planes), data_of(samples), data_of(points), reading
    job.images, job.channels, job.height, job.width = planes.shape
    job.sets, job.count, job.group = points.shape[1], points.shape[3], MOST_CHANNELS
    return job


cdef inline int64_t runs_in(const SampleJob* job) noexcept:
    return job.images * job.sets * ceil_div(job.count, POINTS_TOGETHER)


@kernel("sample_points", dtypes_with("sample_points"))
def sample_points(NDArray out, NDArray x, NDArray points, int reading):
    cdef SampleJob job = describe(x, out, points, reading)
    cdef int64_t units = runs_in(&job) * ceil_div(job.channels, job.group)
    parallel_for(<Task>find_loop("sample_points", out.code), &job, units, 6.0 * (out.size + points.size))


@kernel("spread_points", dtypes_with("spread_points"))
def spread_points(NDArray out, NDArray head, NDArray points, int reading, _shape):
    cdef SampleJob job = describe(out, head, points, reading)
    # A plane adds its terms in one order, whatever its group.
    job.group = min(job.group, ceil_div(job.channels, ceil_div(thread_count(), job.images)))
    cdef int64_t units = job.images * ceil_div(job.channels, job.group)
    parallel_for(<Task>find_loop("spread_points", out.code), &job, units, 12.0 * head.size + out.size)


@kernel("points_grad", dtypes_with("points_grad"))
def points_grad(NDArray out, NDArray head, NDArray x, NDArray points, int reading):
    cdef SampleJob job = describe(x, head, points, reading)
    job.points_gradient = data_of(out)
    parallel_for(<Task>find_loop("points_grad", out.code), &job, runs_in(&job), 8.0 * (head.size + out.size))
