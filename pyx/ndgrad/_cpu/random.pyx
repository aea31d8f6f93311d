"""Kernels that draw random numbers. Each is a pure function of its `key` and `call`."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._core.dtypes cimport FLOAT32, itemsize
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport ceil_div, parallel_for

from ndgrad._core.kernels import kernel

cdef extern from "jobs/random.h":
    enum:
        TILE

    ctypedef struct Stream:
        uint64_t key, call

    ctypedef struct DrawJob:
        Stream stream
        void* out
        const void* input
        double numbers[4]
        int64_t low, last, repeats

    ctypedef void (*DrawLoop)(const DrawJob* job, int64_t begin, int64_t count) noexcept nogil

cdef struct Job:
    DrawJob draw
    DrawLoop fill
    int64_t size


cdef void fill_tiles(void* data, int64_t begin, int64_t end, int _thread) noexcept nogil:
    cdef Job* job = <Job*>data
    cdef int64_t tile
    for tile in range(begin, end):
        job.fill(&job.draw, tile * TILE, min(<int64_t>TILE, job.size - tile * TILE))


cdef int run(Job* job, str loop, NDArray out, uint64_t key, uint64_t call, double cost) except -1:
    job.fill, job.size = <DrawLoop>find_loop(loop, out.code), out.size
    if job.fill == NULL:
        raise TypeError(f"there is no {loop} for {out.dtype.__name__}")
    job.draw.stream, job.draw.out = Stream(key, call), data_of(out)
    parallel_for(fill_tiles, job, ceil_div(out.size, TILE), cost * out.size)
    return 0


@kernel("draw", dtypes_with("draw_uniform") + dtypes_with("draw_integers"))
def draw(NDArray out, str distribution, tuple numbers, _shape, _dtype, _context, key, call):
    cdef Job job
    cdef Py_ssize_t at
    if distribution == "integers":
        job.draw.low, job.draw.last = numbers
    else:
        for at in range(min(len(numbers), 4)):
            job.draw.numbers[at] = numbers[at]
    run(&job, "draw_" + distribution, out, key, call, 4 if distribution == "uniform" else 8)


@kernel("sample", dtypes_with("draw_gamma"))
def sample(NDArray out, NDArray parameter, str distribution, _shape, key, call):
    cdef Job job
    job.draw.input, job.draw.repeats = data_of(parameter), out.size // parameter.size
    run(&job, "draw_" + distribution, out, key, call, 200)


@kernel("dropout", dtypes_with("dropout"))
def dropout(NDArray out, NDArray x, double p, key, call):
    cdef Job job
    job.draw.input, job.draw.numbers[0] = data_of(x), p
    run(&job, "dropout", out, key, call, 4)


@kernel("bounded", ("float32", "float64"))
def bounded(NDArray out, NDArray x, double low, double high, str demand):
    cdef const char* values = data_of(x)
    cdef int64_t at
    cdef double value
    for at in range(x.size):
        value = (<float*>values)[at] if x.code == FLOAT32 else (<double*>values)[at]
        if not low <= value <= high:
            raise ValueError(f"{demand}, got {value}")
    memcpy(data_of(out), values, x.size * itemsize(x.code))
