"""Kernels over boxes: greedy suppression and matching, and the greatest element of a region."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, parallel_for

import numpy

from ndgrad._core.kernels import kernel

cdef extern from "jobs/boxes.h":
    ctypedef struct SuppressJob:
        int64_t* out
        const void* boxes
        const int64_t* groups
        int64_t length
        double threshold

    ctypedef struct RegionJob:
        int64_t* out
        const void* images
        const void* regions
        int64_t height, width, channels, if_empty

cdef struct Matching:
    int64_t* out
    const int64_t* candidates
    const int64_t* ranking
    int64_t rows, columns, depth


@kernel("suppress", dtypes_with("suppress"))
def suppress(NDArray out, NDArray boxes, NDArray index, double threshold):
    cdef SuppressJob job = SuppressJob(<int64_t*>data_of(out), data_of(boxes), <int64_t*>data_of(index),
                                       out.shape[1], threshold)
    parallel_for(<Task>find_loop("suppress", boxes.code), &job, out.shape[0], <double>out.size * job.length)


cdef void match_tables(void* data, int64_t begin, int64_t end, int _thread) noexcept nogil:
    cdef Matching* job = <Matching*>data
    cdef int64_t table, at, candidate, row, column, pairs, count = job.rows * job.depth
    cdef int64_t* column_of
    cdef int64_t* row_of
    for table in range(begin, end):
        column_of = job.out + table * (job.rows + job.columns)
        row_of, pairs = column_of + job.rows, 0
        for at in range(job.rows + job.columns):
            column_of[at] = -1
        for at in range(count):
            candidate = job.ranking[table * count + at]
            row, column = candidate // job.depth, job.candidates[table * count + candidate]
            if column < 0 or pairs == job.depth:
                break
            if column_of[row] < 0 and row_of[column] < 0:
                column_of[row], row_of[column] = column, row
                pairs += 1


@kernel("match", (numpy.int64,))
def match(NDArray out, NDArray candidates, NDArray index, int64_t columns):
    cdef Matching job = Matching(<int64_t*>data_of(out), <int64_t*>data_of(candidates), <int64_t*>data_of(index),
                                 candidates.shape[1], columns, candidates.shape[2])
    parallel_for(match_tables, &job, out.shape[0], 8.0 * candidates.size + out.size)


@kernel("region_argmax", dtypes_with("region_argmax"))
def region_argmax(NDArray out, NDArray x, NDArray index):
    cdef RegionJob job = RegionJob(<int64_t*>data_of(out), data_of(x), data_of(index),
                                   x.shape[1], x.shape[2], x.shape[3], x.size)
    parallel_for(<Task>find_loop("region_argmax", x.code), &job, out.shape[0], 8.0 * out.size)
