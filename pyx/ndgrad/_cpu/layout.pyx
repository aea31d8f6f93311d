"""Kernels that move elements: casts, strided copies, windows and concatenation."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._core.dtypes cimport DTYPE_COUNT, itemsize, name_of
from ndgrad._core.kernels cimport contiguous
from ndgrad._core.views cimport join, windowed
from ndgrad._cpu.iterate cimport Layout, Operand, call_loop, describe, for_tiles
from ndgrad._cpu.loops cimport find_loop
from ndgrad._cpu.parallel cimport parallel_for

from ndgrad._core.host import move_large_with
from ndgrad._core.kernels import kernel

cdef enum:
    AREA = 8192
    TRANSPOSED_WIDTH = 64
    SMALL_TILE = 128  # elements; a call of a loop costs more than copying them
    SMALL_TRANSPOSE = 24
    FOLDED_AREA = 2048  # it is passed over many times, so it must stay in the first cache

# Short axes that were taken out of a layout, as the offsets in bytes of each of their places.
cdef struct Folded:
    void* loop
    int count
    int64_t offsets[SMALL_TILE][2]

cdef struct Span:
    void* loop
    char* target
    char* source
    int64_t target_size, source_size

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


cdef void fold_short_axes(Layout* layout, Folded* folded, int64_t small) noexcept:
    """While the last two axes make a `small` tile, take out the first of them, so that a longer one gives the rows."""
    cdef int k, at, down = layout.rank - 2
    folded.count, folded.offsets[0][0], folded.offsets[0][1] = 1, 0, 0
    while down and folded.count * layout.shape[down] * layout.shape[down + 1] <= small:
        if layout.shape[down] >= 16 or down == 1 and layout.shape[0] <= layout.shape[1]:
            return
        for k in range(2):
            for at in range(folded.count, folded.count * layout.shape[down]):
                folded.offsets[at][k] = (folded.offsets[at - folded.count][k] +
                                         layout.strides[k][down] * layout.itemsizes[k])
            layout.strides[k][down] = layout.strides[k][down + 1]
        folded.count *= layout.shape[down]
        layout.shape[down] = layout.shape[down + 1]
        layout.rank, down = layout.rank - 1, down - 1


cdef void copy_folded(void* job, int64_t rows, int64_t cols, const Operand* operands) noexcept nogil:
    cdef Folded* folded = <Folded*>job
    cdef Operand[2] moved = [operands[0], operands[1]]
    cdef int k, at
    for at in range(folded.count):
        for k in range(2):
            moved[k].data = operands[k].data + folded.offsets[at][k]
        call_loop(folded.loop, rows, cols, moved)


cdef int copy(NDArray target, NDArray source) except -1:
    """Broadcast `source` into `target`. Both may be strided, and they have one dtype."""
    cdef Layout layout
    cdef Folded folded
    cdef int64_t widest = AREA
    cdef Operand[2] row = [Operand(data_of(target), 0, 1), Operand(data_of(source), 0, source.size > 1)]
    if target.size == 0:
        return 0
    if target.size <= AREA and target.strides is source.strides is None and source.size in (1, target.size):
        call_loop(loops[target.code][source.code], 1, target.size, row)
        return 0
    describe(&layout, target, (source,))
    cdef bint transposes = tile_as_transpose(&layout)
    fold_short_axes(&layout, &folded, SMALL_TRANSPOSE if transposes else SMALL_TILE)
    if folded.count > 1:
        folded.loop = loops[target.code][source.code]
        for_tiles(&layout, FOLDED_AREA // folded.count, AREA, 2, copy_folded, &folded)
        return 0
    if transposes:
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


cdef void move_span(void* job, int64_t begin, int64_t end, int _thread) noexcept nogil:
    cdef Span* span = <Span*>job
    cdef Operand[2] row = [Operand(span.target + begin * span.target_size, 0, 1),
                           Operand(span.source + begin * span.source_size, 0, 1)]
    call_loop(span.loop, 1, end - begin, row)


@move_large_with
def move_on_threads(size_t target, int target_code, size_t source, int source_code, int64_t count):
    """Not by `memcpy`, which on AMD's processors crawls when NumPy's memory starts a few bytes into a page."""
    cdef Span span = Span(cast_loop(target_code, source_code), <char*>target, <char*>source, itemsize(target_code),
                          itemsize(source_code))
    parallel_for(move_span, &span, count, count * max(span.target_size, span.source_size) / 4)


@kernel("set_window", strided=True)
def set_window(NDArray out, NDArray values, tuple starts, tuple steps):
    copy(windowed(out, starts, steps, values.shape), values)


@kernel("concat", strided=True)
def concat(NDArray out, *args):
    join(out, args[:-1], args[-1], copy)
