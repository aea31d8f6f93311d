"""Reductions and scans, each over the middle axis of an (outer, n, inner) array."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport MAX_RANK, NDArray, data_of, new_array
from ndgrad._core.dtypes cimport BOOL, INT32, UINT8, compute_code, itemsize
from ndgrad._core.kernels cimport copy_into, copy_of
from ndgrad._cpu.iterate cimport span
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport ceil_div, parallel_sweep

import numpy

from ndgrad._core.kernels import kernel

cdef extern from "jobs/reduce.h":
    enum:
        ROW_BLOCK, WIDEST, NARROW

    ctypedef void (*SlabLoop)(void* out, const void* x, int64_t count, int64_t n, int64_t width,
                              int64_t stride) noexcept nogil

cdef enum:
    COLUMN_BLOCK = 128  # as ROW_BLOCK, for rows, which have no lanes to share the rounding
    FED_BYTES = 8192    # of short rows that are made at a time

cdef struct Job:
    SlabLoop loop
    char* out
    const char* x
    int64_t out_itemsize, itemsize, n, inner
    int64_t block, blocks   # rows in a block, and blocks in a slab
    int64_t width, tiles    # columns in a tile, and tiles in a row
    int64_t out_rows        # rows written for each block

cdef struct FedJob:
    SlabLoop loop
    const Feed* feed
    char* out
    int64_t itemsize, n, blocks


cdef void run_blocks(void* data, int64_t begin, int64_t end, int _thread) noexcept nogil:
    cdef Job* job = <Job*>data
    cdef int64_t unit, block, row, column, count = 1
    if job.blocks == job.tiles == 1:
        count, end = end - begin, begin + 1
    for unit in range(begin, end):
        block, column = unit // job.tiles, unit % job.tiles * job.width
        row = block % job.blocks * job.block
        job.loop(job.out + (block * job.out_rows * job.inner + column) * job.out_itemsize,
                 job.x + ((block // job.blocks * job.n + row) * job.inner + column) * job.itemsize,
                 count, min(job.block, job.n - row), min(job.width, job.inner - column), job.inner)


cdef void run(void* loop, NDArray out, NDArray x, int64_t outer, int64_t n, int64_t inner, int64_t block,
              double cost) noexcept:
    cdef int64_t blocks = ceil_div(n, block) if n > block else 1, tiles = ceil_div(inner, WIDEST)
    if outer * blocks < 8:
        tiles = ceil_div(inner, WIDEST // 8)
    cdef int64_t width = min(inner, (ceil_div(inner, tiles) + 15) & ~15)
    cdef Job job = Job(<SlabLoop>loop, data_of(out), data_of(x), itemsize(out.code), itemsize(x.code), n, inner,
                       block, blocks, width, ceil_div(inner, width), out.size // (outer * blocks * inner))
    parallel_sweep(run_blocks, &job, outer * blocks * job.tiles, (x.size + 8 * out.size) * cost)


cdef void* loop_for(str name, NDArray x) except NULL:
    """That for a narrow float gives float32."""
    return find_loop(name, UINT8 if x.code == BOOL else x.code)


cdef int reduce_middle(str name, NDArray out, NDArray x, int64_t outer, int64_t n, int64_t inner) except -1:
    cdef int64_t block = ROW_BLOCK if inner == 1 else COLUMN_BLOCK * (16 if inner < NARROW else 1)
    cdef NDArray partial
    while n > block:
        partial = new_array((outer, ceil_div(n, block), inner), out.code, x.context)
        run(loop_for(name, x), partial, x, outer, n, inner, block, 0.5)
        x, n = partial, ceil_div(n, block)
    run(loop_for(name, x), out, x, outer, n, inner, block, 0.5)
    return 0


cdef void run_fed_blocks(void* data, int64_t begin, int64_t end, int _thread) noexcept nogil:
    """A unit is a whole row, or one block of a long row."""
    cdef FedJob* job = <FedJob*>data
    cdef double space[ROW_BLOCK + 8]
    cdef char* elements = <char*>((<size_t>&space[0] + 63) & ~63)
    cdef int64_t start, length, rows, together = max(1, FED_BYTES // job.itemsize // job.n) if job.blocks == 1 else 1
    while begin < end:
        start, rows = begin % job.blocks * ROW_BLOCK, min(together, end - begin)
        length = min(<int64_t>ROW_BLOCK, job.n - start)
        job.feed.fill(job.feed, elements, begin // job.blocks * job.n + start, rows * length)
        job.loop(job.out + begin * job.itemsize, elements, rows, length, 1, 1)
        begin += rows


cdef int reduce_fed(str name, NDArray out, int64_t n, const Feed* feed) except -1:
    """Reduce rows of `n` elements that are never in memory all at once. The bits are those of `reduce_middle`."""
    cdef int64_t blocks = ceil_div(n, ROW_BLOCK)
    cdef NDArray partial = out if blocks == 1 else new_array((out.size, blocks), out.code, out.context)
    cdef FedJob job = FedJob(<SlabLoop>loop_for(name, out), feed, data_of(partial), itemsize(out.code), n, blocks)
    parallel_sweep(run_fed_blocks, &job, partial.size, out.size * n * (feed.cost + 0.5))
    return 0 if blocks == 1 else reduce_middle(name, out, partial, out.size, blocks, 1)


cdef int reduce_axes(str name, NDArray out, NDArray x, tuple axes) except -1:
    """Reduce each run of adjacent axes in turn, the longest first."""
    cdef int64_t lengths[MAX_RANK + 3]  # of the kept and the reduced runs, alternately
    cdef int64_t outer, inner
    cdef int axis, at, count = 1
    cdef NDArray result
    lengths[0] = 1
    for axis in range(len(x.shape)):
        if x.shape[axis] != 1:
            if (axis in axes) == (count % 2 == 1):
                lengths[count], count = 1, count + 1
            lengths[count - 1] *= <int64_t>x.shape[axis]
    while count % 2 == 0 or count < 3:
        lengths[count], count = 1, count + 1
    while True:
        at = outer = inner = 1
        for axis in range(3, count, 2):
            at = axis if lengths[axis] > lengths[at] else at
        for axis in range(count):
            outer *= lengths[axis] if axis < at else 1
            inner *= lengths[axis] if axis > at else 1
        result = out if count == 3 else new_array((outer, inner), out.code, x.context)
        if result.size:
            reduce_middle(name, result, x, outer, lengths[at], inner)
        if result is out:
            return 0
        x, count = result, count - 2
        lengths[at - 1] *= lengths[at + 1]
        for axis in range(at, count):
            lengths[axis] = lengths[axis + 2]


def provide_reduction(str name, tuple dtypes):
    @kernel(name, dtypes)
    def reduce(NDArray out, NDArray x, tuple axes):
        if x.code == BOOL and name == "sum":
            x = copy_of(x, INT32)
        if compute_code(x.code) != out.code:
            total = new_array(out.shape, compute_code(x.code), out.context)
            reduce_axes(name, total, x, axes)
            copy_into(out, total)
        else:
            reduce_axes(name, out, x, axes)


cdef int whole_axis(str name, NDArray out, NDArray x, Py_ssize_t axis) except -1:
    cdef int64_t n = x.shape[axis]
    run(find_loop(name, UINT8 if x.code == BOOL else x.code), out, x, span(x.shape, 0, axis), n,
        span(x.shape, axis + 1, len(x.shape)), n, 2)
    return 0


cdef int search_vector(str name, NDArray out, NDArray x) except -1:
    """In one pass that threads share: each block's extreme, then the first block with the best, then its element."""
    cdef int code = UINT8 if x.code == BOOL else x.code
    cdef NDArray extremes = new_array((ceil_div(x.size, ROW_BLOCK),), code, x.context)
    cdef SlabLoop locate = <SlabLoop>find_loop(name, code)
    cdef int64_t block, at
    run(find_loop(name[3:], code), extremes, x, 1, x.size, 1, ROW_BLOCK, 0.5)
    locate(&block, data_of(extremes), 1, extremes.size, 1, 1)
    cdef int64_t start = block * ROW_BLOCK
    locate(&at, data_of(x) + start * itemsize(code), 1, min(ROW_BLOCK, x.size - start), 1, 1)
    (<int64_t*>data_of(out))[0] = start + at
    return 0


def provide_search(str name):
    @kernel(name, dtypes_with(name) + (numpy.bool_,))
    def search(NDArray out, NDArray x, Py_ssize_t axis):
        if out.size == 1 and x.size > 2 * ROW_BLOCK:
            search_vector(name, out, x)
        else:
            whole_axis(name, out, x, axis)


@kernel("cumsum", dtypes_with("cumsum"))
def cumsum(NDArray out, NDArray x, Py_ssize_t axis, bint reverse):
    whole_axis("cumsum_reverse" if reverse else "cumsum", out, x, axis)


for each in "sum", "max", "min":
    provide_reduction(each, dtypes_with(each) + (numpy.bool_,))
for each in "nanmax", "nanmin", "norm":
    provide_reduction(each, dtypes_with(each))
provide_search("argmax")
provide_search("argmin")
