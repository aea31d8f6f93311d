"""Kernels for the means of bilinear samples in the bins of regions, and their gradients."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of, new_array
from ndgrad._core.dtypes cimport INT64
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, ceil_div, parallel_for, threads_for

from ndgrad._core.kernels import kernel

cdef extern from "jobs/roi_align.h":
    enum:
        WIDE

    ctypedef struct BinAxis:
        int64_t length, bins, room
        int64_t* counts
        int64_t* pixels
        char* weights

    ctypedef struct RoiAlignJob:
        char* planes
        char* bins
        const char* rois
        int64_t* owners
        char* scratch
        int64_t images, channels, regions, ratio, scratch_length, group
        BinAxis down, across
        double scale
        int aligned, slope_for

    ctypedef int64_t (*LanesLoop)() noexcept nogil


cdef char* space(list held, tuple shape, int code, NDArray like) except? NULL:
    """Memory that lasts as long as `held`."""
    held.append(new_array(shape, code, like.context))
    return data_of(held[-1])


cdef BinAxis axis_of(list held, NDArray rois, int64_t length, int64_t bins, int64_t ratio) except *:
    cdef int64_t room = min(2 * min(ratio, length), length) if ratio > 0 else length
    cdef tuple shape = (rois.shape[0], bins, room)
    return BinAxis(length, bins, room, <int64_t*>space(held, shape[:2], INT64, rois),
                   <int64_t*>space(held, shape, INT64, rois), space(held, shape, rois.code, rois))


cdef int run(str name, NDArray planes, NDArray bins, NDArray rois, object binning, int slope_for) except -1:
    cdef RoiAlignJob job
    cdef list held = []
    job.planes, job.bins, job.rois, job.slope_for = data_of(planes), data_of(bins), data_of(rois), slope_for
    job.images, job.channels, height, width = planes.shape
    (rows, columns), job.scale, job.ratio, job.aligned = binning
    job.regions, job.owners = rois.shape[0], <int64_t*>space(held, rois.shape[:1], INT64, rois)
    job.down, job.across = axis_of(held, rois, height, rows, job.ratio), axis_of(held, rois, width, columns, job.ratio)
    parallel_for(<Task>find_loop("roi_taps", rois.code), &job, job.regions, 200.0 * job.regions * (rows + columns))

    cdef int64_t lanes = (<LanesLoop>find_loop("roi_lanes", rois.code))()
    job.group = WIDE * lanes if job.channels >= WIDE * lanes and job.images * job.channels > WIDE * lanes else lanes
    cdef int64_t units = job.images * ceil_div(job.channels, job.group)
    cdef double work = 8.0 * bins.size + planes.size
    # The margin keeps threads off each other's cache lines, and is too large for a block that is not aligned.
    job.scratch_length = (height * width + rows * columns + 4) * job.group
    job.scratch = space(held, (threads_for(units, work), job.scratch_length), rois.code, rois)
    parallel_for(<Task>find_loop(name, rois.code), &job, units, work)
    return 0


@kernel("roi_align", dtypes_with("roi_align"))
def roi_align(NDArray out, NDArray x, NDArray rois, binning):
    run("roi_align", x, out, rois, binning, 0)


@kernel("roi_slopes", dtypes_with("roi_align"))
def roi_slopes(NDArray out, NDArray x, NDArray rois, binning, int column):
    run("roi_align", x, out, rois, binning, column)


@kernel("roi_spread", dtypes_with("roi_spread"))
def roi_spread(NDArray out, NDArray head, NDArray rois, binning, _shape):
    run("roi_spread", out, head, rois, binning, 0)
