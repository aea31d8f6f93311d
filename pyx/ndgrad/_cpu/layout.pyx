"""Kernels that move elements: casts, strided copies, windows and concatenation."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._core.dtypes cimport DTYPE_COUNT, name_of
from ndgrad._core.kernels cimport contiguous
from ndgrad._core.views cimport join, windowed
from ndgrad._cpu.iterate cimport Layout, Operand, call_loop, describe, for_tiles
from ndgrad._cpu.loops cimport find_loop

from ndgrad._core.kernels import kernel

cdef enum:
    AREA = 8192
    TRANSPOSED_WIDTH = 64

cdef void* loops[DTYPE_COUNT][DTYPE_COUNT]
cdef int to, origin
for to in range(DTYPE_COUNT):
    for origin in range(DTYPE_COUNT):
        loops[to][origin] = find_loop("copy" if to == origin else "to_" + name_of(to), origin)


cdef void* cast_loop(int target, int source) noexcept nogil:
    return loops[target][source]


cdef int densify_rows(NDArray out, list inputs) except -1:
    """Copy those inputs whose step along a row is not the 0 or 1 that the vector loops take."""
    cdef Layout layout
    cdef int k
    cdef bint changed = True
    while changed:
        describe(&layout, out, tuple(inputs))
        changed = False
        for k in range(1, layout.count):
            if not 0 <= layout.strides[k][layout.rank - 1] <= 1:
                inputs[k - 1], changed = contiguous(inputs[k - 1]), True
    return 0


cdef bint tile_as_transpose(Layout* layout) noexcept:
    """Bring the source's dense axis next to the target's, so that tiles read and write whole cache lines."""
    cdef int k, axis, down = layout.rank - 2
    if -1 <= layout.strides[1][down + 1] <= 1:
        return False
    for axis in range(down + 1):
        if layout.strides[1][axis] == 1:
            layout.shape[axis], layout.shape[down] = layout.shape[down], layout.shape[axis]
            for k in range(2):
                layout.strides[k][axis], layout.strides[k][down] = layout.strides[k][down], layout.strides[k][axis]
            return True
    return False


cdef int copy(NDArray target, NDArray source) except -1:
    """Broadcast `source` into `target`. Both may be strided, and they have one dtype."""
    cdef Layout layout
    cdef int64_t widest = AREA
    cdef Operand[2] row = [Operand(data_of(target), 0, 1), Operand(data_of(source), 0, source.size > 1)]
    if target.size == 0:
        return 0
    if target.size <= AREA and target.strides is source.strides is None and source.size in (1, target.size):
        call_loop(loops[target.code][source.code], 1, target.size, row)
        return 0
    describe(&layout, target, (source,))
    if tile_as_transpose(&layout):
        widest = max(TRANSPOSED_WIDTH, AREA // layout.shape[layout.rank - 2])
    for_tiles(&layout, AREA, widest, 1 if widest == AREA else 2, call_loop, loops[target.code][source.code])
    return 0


@kernel("cast", strided=True)
def cast(NDArray out, NDArray x, _dtype=None):
    cdef Layout layout
    if out.code == x.code:
        copy(out, x)
        return
    inputs = [x]
    densify_rows(out, inputs)
    describe(&layout, out, tuple(inputs))
    for_tiles(&layout, AREA, AREA, 1, call_loop, loops[out.code][x.code])


@kernel("set_window", strided=True)
def set_window(NDArray out, NDArray values, tuple starts, tuple steps):
    copy(windowed(out, starts, steps, values.shape), values)


@kernel("concat", strided=True)
def concat(NDArray out, *args):
    join(out, args[:-1], args[-1], copy)
