"""Kernels over boxes: greedy suppression, and the greatest element of a region."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, parallel_for

from ndgrad._core.kernels import kernel

# Both mirror simd/boxes.cpp.
cdef struct Suppression:
    int64_t* out
    const void* boxes
    const int64_t* groups
    int64_t length
    double threshold

cdef struct Regions:
    int64_t* out
    const void* images
    const void* regions
    int64_t height, width, channels, nowhere


@kernel("suppress", dtypes_with("suppress"))
def suppress(NDArray out, NDArray boxes, NDArray index, double threshold):
    cdef Suppression job = Suppression(<int64_t*>data_of(out), data_of(boxes), <int64_t*>data_of(index),
                                       out.shape[1], threshold)
    parallel_for(<Task>find_loop("suppress", boxes.code), &job, out.shape[0], <double>out.size * job.length)


@kernel("region_argmax", dtypes_with("region_argmax"))
def region_argmax(NDArray out, NDArray x, NDArray index):
    cdef Regions job = Regions(<int64_t*>data_of(out), data_of(x), data_of(index),
                               x.shape[1], x.shape[2], x.shape[3], x.size)
    parallel_for(<Task>find_loop("region_argmax", x.code), &job, out.shape[0], 8.0 * out.size)
