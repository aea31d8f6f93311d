"""Products along an axis, and their gradient, by a tree that never divides.

`fold` climbs from the elements to the root. `spread` comes down again, handing each node the product
of everything outside it.
"""

cimport cython
from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of, new_array, new_scalar
from ndgrad._core.dtypes cimport FLOAT64, is_float, itemsize
from ndgrad._core.kernels cimport contiguous, copy_into
from ndgrad._core.views cimport permuted, reshaped
from ndgrad._cpu.iterate cimport span
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, ceil_div, parallel_for
from ndgrad._cpu.reduce cimport reduce_axes

from ndgrad._core.kernels import kernel

cdef extern from "jobs/product.h":
    enum:
        TILE, SHORT

    ctypedef struct Level:
        char* values
        double* exponents
        int64_t length, spacing

    ctypedef struct ProductRowsJob:
        char* out
        char* x
        const char* head
        int64_t length

    ctypedef void (*LevelLoop)(int64_t count, const Level* children, double* mantissas, double* exponents,
                               const Level* results) noexcept nogil
    ctypedef void (*RootLoop)(int64_t count, const double* mantissas, const double* exponents, void* out) noexcept nogil
    ctypedef void (*ClearLoop)(void* out, const void* head, int64_t outer, int64_t n, int64_t inner) noexcept nogil

cdef struct Job:
    LevelLoop loop
    Level children, parents, results
    int64_t itemsize, width


@cython.final
cdef class Scaled:
    """An (outer, n, inner) array of values times two to the exponents, which the elements themselves lack."""

    cdef NDArray values, exponents

    def __init__(self, NDArray values, NDArray exponents):
        self.values, self.exponents = values, exponents

    cdef Level level(self, int64_t spacing) noexcept:
        cdef double* exponents = NULL if self.exponents is None else <double*>data_of(self.exponents)
        return Level(data_of(self.values), exponents, span(self.values.shape, 1, 3), spacing)

    cdef Scaled each(self, function):
        return Scaled(function(self.values), None if self.exponents is None else function(self.exponents))


cdef inline Level shifted(Level level, int64_t slab, int64_t start, int64_t width) noexcept nogil:
    cdef int64_t offset = slab * level.length + start
    level.values += offset * width
    level.length -= start
    if level.exponents != NULL:
        level.exponents += offset
    return level


cdef void run_tiles(void* data, int64_t begin, int64_t end, int _thread) noexcept nogil:
    cdef Job* job = <Job*>data
    cdef int64_t unit, slab, start, tiles = ceil_div(job.parents.length, job.width)
    cdef Level children, parents, results
    cdef Level* wanted = NULL
    for unit in range(begin, end):
        slab, start = unit // tiles, unit % tiles * job.width
        children, parents = shifted(job.children, slab, start, job.itemsize), shifted(job.parents, slab, start, 8)
        if job.results.values != NULL:
            results, wanted = shifted(job.results, slab, start, job.itemsize), &results
        job.loop(min(job.width, parents.length), &children, <double*>parents.values, parents.exponents, wanted)


cdef int run(str loop, Scaled children, Scaled parents, Scaled results) except -1:
    cdef NDArray x = children.values
    cdef int64_t spacing = span(parents.values.shape, 1, 3), tiles = 2 * ceil_div(spacing, 2 * TILE)
    cdef Job job
    job.loop, job.itemsize = <LevelLoop>find_loop(loop, x.code), itemsize(x.code)
    job.children, job.parents = children.level(spacing), parents.level(0)
    job.width = TILE if spacing <= SHORT else (ceil_div(spacing, tiles) + 15) & ~15
    job.results.values = NULL
    if results is not None:
        job.results = results.level(spacing)
    parallel_for(run_tiles, &job, x.shape[0] * ceil_div(spacing, job.width), x.size * itemsize(x.code))
    return 0


cdef Scaled fold(Scaled children, Scaled results):
    """The parents: as few as still fill the vector lanes and, where slabs are few, the threads."""
    cdef int64_t outer, n, inner
    outer, n, inner = children.values.shape
    cdef int64_t size = n * inner
    cdef int64_t lanes = 16 if size < 2048 else 64 if outer >= 16 or size < 1 << 16 else 8 * TILE
    cdef int64_t count = 1 if 2 * inner > lanes or size < SHORT else ceil_div(lanes, inner)
    shape, context = (outer, count, inner), children.values.context
    parents = Scaled(new_array(shape, FLOAT64, context), new_array(shape, FLOAT64, context))
    run("product_fold", children, parents, results)
    return parents


cdef bint too_short(tuple shape):
    return shape[0] > 1 and shape[1] * shape[2] < SHORT


def side_by_side(NDArray x):
    return contiguous(reshaped(permuted(x, (1, 0, 2)), (1, x.shape[1], x.shape[0] * x.shape[2])))


cdef Scaled root(Scaled x):
    while x.exponents is None or x.values.shape[1] > 1:
        x = fold(x.each(side_by_side) if too_short(x.values.shape) else x, None)
    return x


cdef Scaled blank(Scaled like):
    return like.each(lambda each: new_array(each.shape, (<NDArray>each).code, each.context))


cdef int spread(NDArray head, Scaled x, Scaled results) except -1:
    cdef Scaled parents, outside
    outer, n, inner = x.values.shape
    if too_short(x.values.shape):
        x = x.each(side_by_side)
        outside = blank(x)
        spread(head, x, outside)
        outside = outside.each(lambda each: permuted(reshaped(each, (n, outer, inner)), (1, 0, 2)))
        copy_into(results.values, outside.values)
        if results.exponents is not None:
            copy_into(results.exponents, outside.exponents)
        return 0
    parents = fold(x, results)
    outside = blank(parents)
    if parents.values.shape[1] > 1:
        spread(head, parents, outside)
    else:
        copy_into(outside.values, reshaped(head, (outer, 1, inner)))
        copy_into(outside.exponents, new_scalar(0, FLOAT64, head.context))
    return run("product_spread", x, outside, results)


cdef bint by_rows(NDArray out, NDArray head, NDArray x, Py_ssize_t axis) except -1:
    """Do each row whole, if the axis is the last and the rows fill the threads."""
    cdef int64_t length = x.shape[axis], rows = span(x.shape, 0, axis)
    if rows * length != x.size or x.size == 0 or rows < 16 and length > 1 << 16:
        return False
    cdef ProductRowsJob job = ProductRowsJob(data_of(out), data_of(x), NULL, length)
    if head is not None:
        job.head = data_of(head)
    parallel_for(<Task>find_loop("product_rows", x.code), &job, rows, x.size * itemsize(x.code))
    return True


cdef Scaled around(NDArray x, Py_ssize_t axis):
    shape = (span(x.shape, 0, axis), x.shape[axis], span(x.shape, axis + 1, len(x.shape)))
    return Scaled(reshaped(x, shape), None)


@kernel("prod", dtypes_with("product_fold") + dtypes_with("prod"))
def prod(NDArray out, NDArray x, Py_ssize_t axis):
    cdef Scaled top
    if not is_float(x.code):
        reduce_axes("prod", out, x, (axis,))
    elif x.size == 0:
        copy_into(out, new_scalar(1, out.code, out.context))
    elif not by_rows(out, None, x, axis):
        top = root(around(x, axis))
        (<RootLoop>find_loop("product_finish", out.code))(
            out.size, <double*>data_of(top.values), <double*>data_of(top.exponents), data_of(out))


@kernel("prod_grad", dtypes_with("product_spread"))
def prod_grad(NDArray out, NDArray head, NDArray x, Py_ssize_t axis):
    if not by_rows(out, head, x, axis):
        spread(head, around(x, axis), around(out, axis))
        outer, n, inner = around(x, axis).values.shape
        (<ClearLoop>find_loop("product_clear_unused", out.code))(data_of(out), data_of(head), outer, n, inner)
