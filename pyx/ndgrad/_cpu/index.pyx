"""Kernels that follow an index: gather, scatter, and the conversion that makes an index safe."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._core.dtypes cimport BOOL, DTYPE_COUNT, UINT8, itemsize
from ndgrad._cpu.iterate cimport span
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport ceil_div, parallel_for

from ndgrad._core.host import to_numpy
from ndgrad._core.kernels import kernel

ctypedef void (*Gather)(void*, const void*, const int64_t*, int64_t, int64_t, int64_t) noexcept nogil
ctypedef void (*Scatter)(void*, const void*, const int64_t*, int64_t, int64_t, int64_t, int64_t) noexcept nogil
ctypedef int64_t (*Resolve)(int64_t*, const void*, int64_t, int64_t, int) noexcept nogil

cdef dict MODES = {"clip": 0, "wrap": 1, "raise": 2, "from_end": 3}

cdef void* gathers[DTYPE_COUNT]
cdef void* puts[DTYPE_COUNT]
cdef void* adds[DTYPE_COUNT]
cdef void* resolves[DTYPE_COUNT]
cdef int code
for code in range(DTYPE_COUNT):
    gathers[code], puts[code] = find_loop("gather", code), find_loop("put", code)
    adds[code], resolves[code] = find_loop("scatter_add", code), find_loop("as_index", UINT8 if code == BOOL else code)

# A table of (outer, length, inner) elements, and the (outer, count, inner) that the index picks from it.
cdef struct Job:
    void* loop
    char* table
    char* picked
    const int64_t* index
    int64_t outer, length, count, inner, itemsize


cdef void gather_rows(void* data, int64_t begin, int64_t end, int _thread) noexcept nogil:
    cdef Job* job = <Job*>data
    cdef int64_t slab = begin // job.count, first = begin % job.count, count, row = job.inner * job.itemsize
    while begin < end:
        count = min(job.count - first, end - begin)
        (<Gather>job.loop)(job.picked + begin * row, job.table + slab * job.length * row, job.index + first,
                           count, job.inner, job.inner)
        begin, slab, first = begin + count, slab + 1, 0


cdef void scatter_rows(void* data, int64_t begin, int64_t end, int _thread) noexcept nogil:
    """Each thread owns rows of the table and reads the whole index, so repeats add up in index order."""
    cdef Job* job = <Job*>data
    cdef int64_t slab, row = job.inner * job.itemsize
    for slab in range(begin // job.length, ceil_div(end, job.length)):
        (<Scatter>job.loop)(job.table + slab * job.length * row, job.picked + slab * job.count * row, job.index,
                            job.count, job.inner, begin - slab * job.length, end - slab * job.length)


cdef Job along(void* loop, NDArray table, NDArray picked, NDArray index, Py_ssize_t axis) noexcept:
    return Job(loop, data_of(table), data_of(picked), <int64_t*>data_of(index), span(table.shape, 0, axis),
               span(table.shape, axis, axis + 1), index.size, span(table.shape, axis + 1, len(table.shape)),
               itemsize(table.code))


cdef void scatter(Job* job) noexcept:
    cdef double work = job.outer * job.count * (job.inner + 4)
    # Sharing out one slab of single elements would cost each thread a mispredicted branch for each.
    if job.count and job.inner:
        parallel_for(scatter_rows, job, job.outer * job.length, 0 if job.outer == job.inner == 1 else work)


@kernel("gather")
def gather(NDArray out, NDArray x, NDArray index, Py_ssize_t axis):
    cdef Job job = along(gathers[out.code], x, out, index, axis)
    parallel_for(gather_rows, &job, job.outer * job.count, job.outer * job.count * (job.inner + 4))


@kernel("scatter_add", dtypes_with("scatter_add"))
def scatter_add(NDArray out, NDArray index, NDArray values, Py_ssize_t axis):
    cdef Job job = along(adds[out.code], out, values, index, axis)
    scatter(&job)


@kernel("put")
def put(NDArray out, NDArray index, NDArray values):
    cdef Job job = along(puts[out.code], out, values, index, 0)
    if values.size:
        job.inner = values.size // index.size
        job.length = out.size // job.inner
        scatter(&job)


@kernel("as_index", dtypes_with("as_index") + ("bool",))
def as_index(NDArray out, NDArray x, int64_t length, str mode):
    cdef int64_t done = (<Resolve>resolves[x.code])(<int64_t*>data_of(out), data_of(x), x.size, length, MODES[mode])
    if done < x.size:
        raise IndexError(f"index {to_numpy(x).flat[done]} is out of range for an axis of length {length}")


cdef void count_up(void* out, int64_t begin, int64_t end, int _thread) noexcept nogil:
    cdef int64_t at
    for at in range(begin, end):
        (<int64_t*>out)[at] = at


@kernel("iota")
def iota(NDArray out, _length, _context):
    parallel_for(count_up, data_of(out), out.size, out.size)
