"""Kernels that move elements: casts, strided copies, windows and concatenation."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ndgrad._core.array cimport MAX_RANK, NDArray, data_of, device_under, share
from ndgrad._core.dtypes cimport DTYPE_COUNT, itemsize, name_of
from ndgrad._core.kernels cimport Kernel, copy_into
from ndgrad._core.views cimport permuted, windowed
from ndgrad._cuda.gpu cimport Gpu
from ndgrad._cuda.launch cimport NEAR_AXES, Family, View, blocks_for, count_traffic, describe, merge_axes

import math

from ndgrad._core.views import narrowed
from ndgrad._cuda.launch import Strided, divider, kernel, strides_of

cdef extern from "arguments.h":
    ctypedef struct FlatJob:
        int64_t size, constants
        void* operands[]

    ctypedef struct StridedJob:
        int64_t size, packable, formula
        View operands[]

cdef enum:
    TILE = 32
    LEAST_TILED = 8  # a shorter side would leave most of a tile's threads idle
    FEW_PARTS = 8    # of a concatenation; each takes room among the kernel's arguments
    MOST_PARTS = 160

cdef Family family = Family("layout", half=True, TILE=TILE, FEW_PARTS=FEW_PARTS, MOST_PARTS=MOST_PARTS)
cdef tuple casts = tuple([(f"to_{name_of(code)}", f"strided_to_{name_of(code)}") for code in range(DTYPE_COUNT)])


cdef bytes as_flat(tuple operands, int64_t size, int64_t packed):
    cdef FlatJob job
    cdef NDArray array
    cdef int at
    job.size, job.constants = size, 0
    for at in range(len(operands)):
        array = <NDArray>operands[at]
        job.operands[at] = data_of(array)
        if array.storage.block.literal:
            job.constants |= 1 << (at - 1)
            memcpy(&job.operands[at], data_of(array), sizeof(job.operands[at]))
        elif (array.strides is not None or array.size != size
              or <size_t>data_of(array) % (packed * itemsize(array.code))):
            return None
    return PyBytes_FromStringAndSize(<char*>&job, <char*>&job.operands[len(operands)] - <char*>&job)


cdef bint takes_packs(const View* out, int64_t packed, int64_t size) noexcept:
    cdef int axis
    if out.rank > NEAR_AXES or out.near[0].stride != 1 or <size_t>out.data % (packed * size):
        return False
    for axis in range(1, out.rank):
        if out.near[0].length.by % packed or out.near[axis].stride % packed:
            return False
    return True


cdef int map_arrays(Family family, str flat, str strided, int formula, NDArray out, tuple inputs) except -1:
    """Run whichever of two kernels that are built on kernels/map.cuh suits the operands."""
    cdef Gpu gpu = <Gpu>device_under(out)
    cdef int at, code = (<NDArray>inputs[0]).code
    cdef int64_t packed = 16 // max(itemsize(code), itemsize(out.code)), threads = (out.size + packed - 1) // packed
    cdef tuple operands = (out,) + inputs
    cdef bytes arguments = as_flat(operands, out.size, packed)
    for each in operands:
        count_traffic(each)
    if arguments is not None:
        return gpu.launch(family.function(gpu, flat, code), blocks_for(threads), arguments)
    cdef list held = []
    cdef StridedJob job
    for at in range(len(operands)):
        describe(&job.operands[at], <NDArray>operands[at], out.shape, held)
    job.size, job.packable, job.formula = out.size, takes_packs(&job.operands[0], packed, itemsize(out.code)), formula
    for at in range(1, len(operands)):
        job.packable &= job.operands[at].rank == 0 or job.operands[at].near[0].length.by >= packed
    arguments = PyBytes_FromStringAndSize(<char*>&job, <char*>&job.operands[len(operands)] - <char*>&job)
    return gpu.launch(family.function(gpu, strided, code), blocks_for(threads if job.packable else out.size), arguments)


cdef int crosswise_axis(NDArray array, tuple shape) noexcept:
    """The merged axis along which `array` is dense, if it is worth reading in tiles; else 0."""
    cdef int64_t lengths[MAX_RANK]
    cdef int64_t strides[MAX_RANK]
    cdef int axis
    if array.strides is not None:
        for axis in range(1, merge_axes(array, shape, lengths, strides)):
            if strides[axis] == 1 and min(lengths[0], lengths[axis], abs(strides[0])) >= LEAST_TILED:
                return axis
    return 0


cdef int transpose(NDArray out, NDArray x, int across) except -1:
    cdef int64_t lengths[MAX_RANK]
    cdef int64_t strides[MAX_RANK]
    cdef int axis, rank = merge_axes(x, out.shape, lengths, strides)
    cdef int64_t rows = lengths[across], columns = lengths[0]
    x, out = share(x), share(out)
    x.shape = out.shape = tuple([lengths[axis] for axis in reversed(range(rank))])
    x.strides = tuple([strides[axis] for axis in reversed(range(rank))])
    across = rank - 1 - across
    order = (*[axis for axis in range(rank - 1) if axis != across], across, rank - 1)
    x, out = permuted(x, order), permuted(out, order)
    cdef int64_t down = (rows + TILE - 1) // TILE, along = (columns + TILE - 1) // TILE
    cdef int64_t tiles = out.size // (rows * columns) * down * along
    family.run("transpose", out, tiles, tiles, Strided(out, rank - 2), Strided(x, rank - 2), rows, columns,
               strides_of(out)[rank - 2], strides[0], divider(down), divider(along))
    return 0


@cython.final
cdef class Cast(Kernel):
    cdef int run(self, object result, tuple args) except -1:
        cdef NDArray out = <NDArray>result, x = <NDArray>args[0]
        cdef int across = crosswise_axis(x, out.shape) if x.code == out.code and out.strides is None else 0
        if across:
            return transpose(out, x, across)
        return map_arrays(family, casts[out.code][0], casts[out.code][1], 0, out, (x,))


kernel("cast", strided=True, literals=True)(Cast())


@kernel("set_window", strided=True, literals=True)
def set_window(NDArray out, NDArray values, tuple starts, tuple steps):
    copy_into(windowed(out, starts, steps, values.shape), values)


cdef int join_dense(NDArray out, list parts, list places, Py_ssize_t axis) except -1:
    """In one launch. Each of `places` is where its part starts along the axis."""
    cdef NDArray part
    cdef int64_t word, end = 0, inner = math.prod(out.shape[axis + 1:]) * itemsize(out.code)
    cdef int64_t row = inner * out.shape[axis], rows = out.size * itemsize(out.code) // row
    word = math.gcd(16, row, <size_t>data_of(out), *[inner * each for each in places])
    for part in parts:
        word = math.gcd(word, inner * part.shape[axis], <size_t>data_of(part))
    table = []
    for part, place in zip(parts, places):
        end += inner * part.shape[axis] // word
        table.append((part, end, inner * place // word))
    cdef int room = FEW_PARTS if len(parts) <= FEW_PARTS else MOST_PARTS
    job = <size_t>data_of(out), word, row // word, divider(end), len(parts), *table, bytes(24 * (room - len(parts)))
    (<Gpu>device_under(out)).traffic += rows * end * word
    family.each(f"join_{'few' if room == FEW_PARTS else 'many'}", out, rows * end, job)
    return 0


@kernel("concat", strided=True, literals=True)
def concat(NDArray out, *args):
    cdef NDArray part
    cdef Py_ssize_t first, axis = args[-1]
    cdef int64_t place = 0
    cdef list dense = [], places = []
    axis += len(out.shape) if axis < 0 else 0
    for part in args[:-1]:
        if part.size and (part.strides is not None or part.storage.block.literal or len(args) == 2):
            copy_into(narrowed(out, axis, place, part.shape[axis]), part)
        elif part.size:
            dense.append(part)
            places.append(place)
        place += part.shape[axis]
    for first in range(0, len(dense), MOST_PARTS):
        join_dense(out, dense[first:first + MOST_PARTS], places[first:first + MOST_PARTS], axis)
