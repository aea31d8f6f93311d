"""The hot steps of loading an image of bytes, which is height by width by channels. Other threads run meanwhile."""

from libc.stdint cimport int64_t, uint8_t

from ndgrad._core.dtypes cimport UINT8
from ndgrad._cpu.loops cimport find_loop

import numpy

cdef extern from "jobs/pixels.h":
    ctypedef struct Taps:
        const int64_t* sources
        const float* weights
        int64_t count, length

    ctypedef struct ResampleJob:
        uint8_t* out
        const uint8_t* image
        float* scratch
        int64_t row_step, width, channels
        Taps rows, columns

    ctypedef struct NormalizeJob:
        float* out
        const uint8_t* image
        const float* mean
        const float* gain
        const float* shift
        int64_t row_step, height, width, channels, mean_height, mirror

    ctypedef struct DropPaddingJob:
        uint8_t* out
        const uint8_t* padded
        int64_t count

    ctypedef void (*PixelLoop)(const void* job) noexcept nogil

MOST_CHANNELS = 4


cdef int run(str name, void* job) except -1:
    cdef PixelLoop loop = <PixelLoop>find_loop(name, UINT8)
    with nogil:
        loop(job)
    return 0


cdef const uint8_t[:, :, :] with_packed_rows(image):
    """A crop needs no copy."""
    return image if image[0].flags.c_contiguous else numpy.ascontiguousarray(image)


cdef Taps taps_of(const int64_t[:, ::1] sources, const float[:, ::1] weights):
    return Taps(&sources[0, 0], &weights[0, 0], sources.shape[0], sources.shape[1])


def resample(uint8_t[:, :, ::1] out, image, tuple rows, tuple columns):
    """`rows` and `columns` hold the old positions that each new one sums, and their weights, shaped (taps, new)."""
    cdef const uint8_t[:, :, :] old = with_packed_rows(image)
    cdef float[::1] scratch = numpy.zeros((old.shape[1] + out.shape[1]) * old.shape[2] + 2 * MOST_CHANNELS, "float32")
    cdef ResampleJob job = ResampleJob(&out[0, 0, 0], &old[0, 0, 0], &scratch[0], old.strides[0], old.shape[1],
                                       old.shape[2], taps_of(rows[0], rows[1]), taps_of(columns[0], columns[1]))
    run("resample_pixels", &job)


def normalize(float[:, :, ::1] out, image, const float[:, :, ::1] mean, const float[::1] gain, const float[::1] shift,
              bint mirror):
    """`(image - mean) * gain + shift` with its 1, 3 or 4 channels first. `mean` has the rows of `out`, or one row."""
    cdef const uint8_t[:, :, :] old = with_packed_rows(image)
    if (old.shape[2], old.shape[0], old.shape[1]) != (out.shape[0], out.shape[1], out.shape[2]):
        raise ValueError(f"an image of shape {image.shape} does not fit the batch")
    cdef NormalizeJob job = NormalizeJob(&out[0, 0, 0], &old[0, 0, 0], &mean[0, 0, 0], &gain[0], &shift[0],
                                         old.strides[0], old.shape[0], old.shape[1], old.shape[2], mean.shape[1],
                                         mirror)
    run("normalize_pixels", &job)


def drop_padding(const uint8_t[:, :, ::1] padded):
    """The first three of an image's four channels."""
    cdef uint8_t[:, :, ::1] out = numpy.empty((padded.shape[0], padded.shape[1], 3), numpy.uint8)
    cdef DropPaddingJob job = DropPaddingJob(&out[0, 0, 0], &padded[0, 0, 0], padded.shape[0] * padded.shape[1])
    run("drop_padding", &job)
    return out.base
