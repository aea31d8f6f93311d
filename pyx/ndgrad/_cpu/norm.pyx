"""Kernels that normalise the lines along an axis, or the channels of (outer, channels, inner)."""

from libc.math cimport sqrt
from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of, new_array
from ndgrad._core.dtypes cimport FLOAT32, FLOAT64, itemsize
from ndgrad._cpu.iterate cimport span
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, ceil_div, parallel_for

from ndgrad._core.kernels import kernel

cdef extern from "jobs/norm.h":
    enum:
        MOST_LINES

    ctypedef struct LineJob:
        char* out
        const char* x
        const char* gamma
        const char* beta
        const char* head
        char* partials
        char* gamma_grad
        char* beta_grad
        int64_t units, length, inner, tile, tiles, padded, chunks
        double eps

    ctypedef struct ChannelJob:
        char* out
        const char* x
        const char* head
        const char* centre
        const char* scale
        const char* shift
        const char* weight
        double* partials
        int64_t outer, channels, inner, chunk, tile, tiles

    ctypedef void (*FactorsLoop)(void* factors, const void* gamma, const void* beta, const void* rest,
                                 const void* spread, int64_t channels, double eps, int own) noexcept nogil
    ctypedef void (*FinishMomentsLoop)(const void* job, void* mean, void* rest, void* variance, void* deviation,
                                       double eps) noexcept nogil
    ctypedef void (*RedoGradsLoop)(const void* job, void* gamma_grad, void* beta_grad, const void* gamma,
                                   const void* spread, double eps, int own) noexcept nogil

cdef enum:
    WIDEST_VECTOR = 16


cdef LineJob over_lines(NDArray out, NDArray x, NDArray gamma, Py_ssize_t axis, double eps) noexcept:
    cdef LineJob job
    job.out, job.x, job.gamma, job.eps = data_of(out), data_of(x), data_of(gamma), eps
    job.head, job.length, job.inner = NULL, gamma.size, span(x.shape, axis + 1, len(x.shape))
    job.tile = MOST_LINES if job.length <= 128 else MOST_LINES // 4
    job.tiles = ceil_div(job.inner, job.tile)
    job.units = span(x.shape, 0, axis) * job.tiles
    return job


@kernel("layer_norm", dtypes_with("layer_norm"))
def layer_norm(NDArray out, NDArray x, NDArray gamma, NDArray beta, Py_ssize_t axis, double eps):
    cdef LineJob job = over_lines(out, x, gamma, axis, eps)
    job.beta = data_of(beta)
    parallel_for(<Task>find_loop("layer_norm", x.code), &job, job.units, 2.0 * x.size)


cdef int64_t chunks_for(int64_t units, int64_t lines) noexcept:
    """Enough for the threads and for short sums, yet few beside the lines, since each costs two more."""
    cdef int64_t chunks = 2
    while chunks * 64 <= lines and (chunks < 64 or chunks * 512 < units):
        chunks *= 2
    return min(chunks, units)


@kernel("layer_norm_grad", dtypes_with("layer_norm_grad"))
def layer_norm_grad(tuple outs, NDArray head, NDArray x, NDArray gamma, Py_ssize_t axis, double eps):
    cdef LineJob job = over_lines(outs[0], x, gamma, axis, eps)
    job.head, job.gamma_grad, job.beta_grad = data_of(head), data_of(outs[1]), data_of(outs[2])
    job.padded = ceil_div(job.length, WIDEST_VECTOR) * WIDEST_VECTOR
    job.chunks = chunks_for(job.units, x.size // job.length) if x.size else 0
    cdef NDArray partials = new_array((job.chunks, 2, job.padded), x.code, x.context)
    job.partials = data_of(partials)
    parallel_for(<Task>find_loop("layer_norm_grad", x.code), &job, job.chunks, 4.0 * x.size)
    parallel_for(<Task>find_loop("parameter_grads", x.code), &job, job.length, partials.size)


cdef inline double get(NDArray array, int64_t at) noexcept:
    return (<float*>data_of(array))[at] if array.code == FLOAT32 else (<double*>data_of(array))[at]


cdef inline void put(NDArray array, int64_t at, double value) noexcept:
    if array.code == FLOAT32:
        (<float*>data_of(array))[at] = value
    else:
        (<double*>data_of(array))[at] = value


cdef ChannelJob over_channels(NDArray x, NDArray centre) except *:
    cdef ChannelJob job
    job.x, job.head, job.centre = data_of(x), NULL, data_of(centre)
    job.outer, job.channels, job.inner = x.shape
    return job


cdef NDArray sum_channels(ChannelJob* job, NDArray x):
    """A float64 array that starts with each channel's pair of sums, which `channel_sums` describes."""
    job.chunk = 128 if job.inner <= 1 else min(ceil_div(2048, job.inner), <int64_t>32)
    job.tile = MOST_LINES if job.inner == 1 else 1
    job.tiles = ceil_div(job.channels, job.tile)
    cdef int64_t chunk, at, chunks = ceil_div(job.outer, job.chunk) if x.size else 0
    cdef NDArray sums = new_array((chunks + 1, job.channels, 2), FLOAT64, x.context)
    cdef double* totals = <double*>data_of(sums)
    job.partials = totals + 2 * job.channels
    parallel_for(<Task>find_loop("channel_sums", x.code), job, chunks * job.tiles, x.size)
    for at in range(2 * job.channels):
        totals[at] = 0
    for chunk in range(chunks):
        for at in range(2 * job.channels):
            totals[at] += job.partials[2 * job.channels * chunk + at]
    return sums


cdef int map_channels(ChannelJob* job, NDArray out, NDArray factors) except -1:
    """Run `channel_map`, with the rows of `factors` as its scale, shift and weight."""
    cdef int64_t row = job.channels * itemsize(out.code), units = job.outer * (1 if job.inner == 1 else job.channels)
    job.out, job.scale = data_of(out), data_of(factors)
    job.shift, job.weight = job.scale + row, job.scale + 2 * row
    parallel_for(<Task>find_loop("channel_map", out.code), job, units if out.size else 0, out.size)
    return 0


@kernel("channel_moments", dtypes_with("channel_sums"))
def channel_moments(tuple outs, NDArray x, double eps):
    cdef NDArray sums, mean = outs[0], rest = outs[1], variance = outs[2]
    cdef ChannelJob job = over_channels(x, mean)
    cdef double distance, spread, count = <double>job.outer * job.inner
    cdef int64_t at
    for at in range(job.channels):
        put(mean, at, get(x, at * job.inner) if x.size else 0)
    sums = sum_channels(&job, x)
    for at in range(job.channels):
        put(mean, at, get(mean, at) + get(sums, 2 * at) / count)
    sums = sum_channels(&job, x)
    for at in range(job.channels):
        distance = get(sums, 2 * at) / count
        spread = get(sums, 2 * at + 1) / count - distance * distance
        put(rest, at, distance)
        put(variance, at, 0 if spread < 0 else spread)
    cdef FinishMomentsLoop finish = <FinishMomentsLoop>find_loop("finish_moments", x.code)
    finish(&job, data_of(mean), data_of(rest), data_of(variance), data_of(outs[3]), eps)


@kernel("batch_norm", dtypes_with("channel_map"))
def batch_norm(NDArray out, NDArray x, NDArray gamma, NDArray beta, NDArray mean, NDArray rest, NDArray spread,
               double eps, bint own):
    cdef ChannelJob job = over_channels(x, mean)
    cdef NDArray factors = new_array((3, job.channels), x.code, x.context)
    cdef FactorsLoop fill = <FactorsLoop>find_loop("channel_factors", x.code)
    fill(data_of(factors), data_of(gamma), data_of(beta), data_of(rest), data_of(spread), job.channels, eps, own)
    map_channels(&job, out, factors)


@kernel("batch_norm_grad", dtypes_with("channel_map"))
def batch_norm_grad(tuple outs, NDArray head, NDArray x, NDArray gamma, NDArray mean, NDArray rest, NDArray spread,
                    double eps, bint own):
    cdef ChannelJob job = over_channels(x, mean)
    job.head = data_of(head)
    cdef NDArray sums = sum_channels(&job, x), factors = new_array((3, job.channels), x.code, x.context)
    cdef NDArray gamma_grads = outs[1], beta_grads = outs[2]
    cdef double inverse, weight, gamma_grad, beta_grad, scale, count = <double>job.outer * job.inner
    cdef int64_t at
    for at in range(job.channels):
        inverse = 1 / (get(spread, at) if own else sqrt(get(spread, at) + eps))
        weight, beta_grad = get(gamma, at) * inverse, get(sums, 2 * at)
        if own and count == 1:
            weight = 0  # a lone element's terms cancel only up to rounding
        gamma_grad = (get(sums, 2 * at + 1) - get(rest, at) * beta_grad) * inverse if count else 0
        scale = -weight * inverse * gamma_grad / count
        put(gamma_grads, at, gamma_grad)
        put(beta_grads, at, beta_grad)
        put(factors, at, scale)
        put(factors, job.channels + at, -weight * beta_grad / count - get(rest, at) * scale)
        put(factors, 2 * job.channels + at, weight)
    if not own:
        job.x = NULL
    map_channels(&job, outs[0], factors)
    job.x = data_of(x)
    cdef RedoGradsLoop redo = <RedoGradsLoop>find_loop("redo_extreme_grads", x.code)
    redo(&job, data_of(gamma_grads), data_of(beta_grads), data_of(gamma), data_of(spread), eps, own)
