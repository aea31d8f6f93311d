"""Walks broadcast, strided arrays together, as 2-d tiles of their last two axes."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport MAX_RANK, NDArray, data_of
from ndgrad._core.dtypes cimport itemsize
from ndgrad._core.views cimport read_strides
from ndgrad._cpu.parallel cimport ceil_div, parallel_sweep

cdef struct Tiling:
    const Layout* layout
    int64_t rows, cols
    Visit visit
    void* job


cdef int64_t span(tuple shape, Py_ssize_t begin, Py_ssize_t end) noexcept:
    """The number of elements in axes [begin, end)."""
    cdef int64_t count = 1
    cdef Py_ssize_t axis
    for axis in range(begin, end):
        count *= <int64_t>shape[axis]
    return count


cdef int describe(Layout* layout, NDArray out, tuple inputs) except -1:
    cdef int64_t given[MAX_OPERANDS][MAX_RANK]
    cdef int k, axis, added, last = -1, rank = len(out.shape)
    cdef int64_t length
    cdef bint merges, flat = True
    cdef NDArray array
    layout.count, layout.size = len(inputs) + 1, out.size
    for k in range(layout.count):
        array = <NDArray>inputs[k - 1] if k else out
        layout.data[k], layout.itemsizes[k] = data_of(array), itemsize(array.code)
        layout.strides[k][0], layout.strides[k][1] = 0, array.size == out.size
        flat = flat and array.strides is None and (array.size == out.size or array.size == 1)
    layout.rank, layout.shape[0], layout.shape[1] = 2, 1, out.size
    if flat:
        return 0
    for k in range(layout.count):
        array = <NDArray>inputs[k - 1] if k else out
        added = rank - len(array.shape)
        read_strides(array, given[k] + added)
        for axis in range(rank):
            if axis < added or <int64_t>array.shape[axis - added] == 1:
                given[k][axis] = 0
    for axis in range(rank):
        length = out.shape[axis]
        if length == 1:
            continue
        merges = last >= 0
        for k in range(layout.count):
            merges = merges and layout.strides[k][last] == given[k][axis] * length
        if merges:
            layout.shape[last] *= length
        else:
            last += 1
            layout.shape[last] = length
        for k in range(layout.count):
            layout.strides[k][last] = given[k][axis]
    layout.rank = max(last + 1, 2)
    if last == 0:
        layout.shape[0], layout.shape[1] = 1, layout.shape[0]
        for k in range(layout.count):
            layout.strides[k][0], layout.strides[k][1] = 0, layout.strides[k][0]
    return 0


cdef void visit_tiles(void* job, int64_t begin, int64_t end, int _thread) noexcept nogil:
    cdef Tiling* tiling = <Tiling*>job
    cdef const Layout* layout = tiling.layout
    cdef int k, axis, down = layout.rank - 2, across = layout.rank - 1
    cdef int64_t position[MAX_RANK]
    cdef int64_t steps[MAX_RANK]
    cdef int64_t offset, rest = begin
    cdef Operand operands[MAX_OPERANDS]
    for axis in range(across, -1, -1):
        steps[axis] = tiling.cols if axis == across else tiling.rows if axis == down else 1
        position[axis] = 0
        if rest:
            position[axis] = rest % ceil_div(layout.shape[axis], steps[axis]) * steps[axis]
            rest //= ceil_div(layout.shape[axis], steps[axis])
    for _ in range(begin, end):
        for k in range(layout.count):
            offset = 0
            for axis in range(layout.rank):
                offset += position[axis] * layout.strides[k][axis]
            operands[k].data = layout.data[k] + offset * layout.itemsizes[k]
            operands[k].row, operands[k].step = layout.strides[k][down], layout.strides[k][across]
        tiling.visit(tiling.job, min(tiling.rows, layout.shape[down] - position[down]),
                     min(tiling.cols, layout.shape[across] - position[across]), operands)
        for axis in range(across, -1, -1):
            position[axis] += steps[axis]
            if position[axis] < layout.shape[axis]:
                break
            position[axis] = 0


cdef void for_tiles(const Layout* layout, int64_t area, int64_t widest, double cost, Visit visit,
                    void* job) noexcept:
    """Visit tiles of up to `area` elements and `widest` columns. `cost` is the work for each element."""
    cdef int64_t rows = layout.shape[layout.rank - 2], cols = layout.shape[layout.rank - 1], count = 1
    cdef Tiling tiling = Tiling(layout, rows, cols, visit, job)
    cdef int axis
    if rows * cols > area or cols > widest:
        tiling.cols = even_share(cols, widest)
        tiling.rows = even_share(rows, area // tiling.cols)
        count = ceil_div(rows, tiling.rows) * ceil_div(cols, tiling.cols)
    for axis in range(layout.rank - 2):
        count *= layout.shape[axis]
    parallel_sweep(visit_tiles, &tiling, count, layout.size * cost)


cdef void call_loop(void* loop, int64_t rows, int64_t cols, const Operand* operands) noexcept nogil:
    """The Visit whose job is just a TileLoop."""
    (<TileLoop>loop)(rows, cols, operands)
