"""Kernels that follow an index: gather, scatter, and the conversion that makes an index safe."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of, fills_block
from ndgrad._core.dtypes cimport (
    BOOL, DTYPE_COUNT, DTYPE_ROWS, FLOAT32, FLOAT64, INT64, UINT8, compute_code, is_narrow, itemsize
)
from ndgrad._core.kernels cimport copy_of
from ndgrad._cpu.iterate cimport Operand, call_loop, span
from ndgrad._cpu.layout cimport cast_loop
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport ceil_div, parallel_for

from ndgrad._core.dtypes import NARROW_FLOATS
from ndgrad._core.host import to_numpy
from ndgrad._core.kernels import kernel

cdef extern from "jobs/index.h":
    enum:
        CLIP, WRAP, RAISE, FROM_END, CLIP_BELOW, RAMP_BLOCK

    ctypedef struct IndexJob:
        char* table
        char* picked
        const int64_t* index
        int64_t slabs, length, count, width

    ctypedef void (*GatherLoop)(const IndexJob* job) noexcept nogil
    ctypedef void (*GatherAlongLoop)(const IndexJob* job, int64_t begin, int64_t end) noexcept nogil
    ctypedef void (*ScatterLoop)(const IndexJob* job, int64_t first, int64_t last) noexcept nogil
    ctypedef void (*RampLoop)(void* out, double first, double start, double step) noexcept nogil
    ctypedef int64_t (*ResolveLoop)(int64_t* out, const void* given, int64_t count, int64_t length,
                                    int mode) noexcept nogil

MODES = {"clip": CLIP, "wrap": WRAP, "raise": RAISE, "from_end": FROM_END, "clip_below": CLIP_BELOW}

cdef void* gathers[DTYPE_COUNT]
cdef void* gathers_along[DTYPE_COUNT]
cdef void* puts[DTYPE_COUNT]
cdef void* adds[DTYPE_COUNT]
cdef void* resolves[DTYPE_COUNT]
cdef int code
for code in range(DTYPE_COUNT):
    gathers[code], puts[code] = find_loop("gather", code), find_loop("put", code)
    gathers_along[code] = find_loop("gather_along", code)
    adds[code], resolves[code] = find_loop("scatter_add", code), find_loop("as_index", UINT8 if code == BOOL else code)

cdef struct Job:
    void* loop
    IndexJob picks
    int64_t itemsize

cdef enum:
    LEAST_SHARED = 4096  # indices that are worth checking before they are copied

cdef struct Ramp:
    RampLoop loop
    void* cast
    char* out
    int64_t itemsize, count
    double start, step, last

cdef struct Resolution:
    ResolveLoop loop
    int64_t* out
    const char* given
    int64_t itemsize, length
    int mode
    bint refused


cdef inline IndexJob slabs_from(const Job* job, int64_t at, int64_t end, int64_t rows) noexcept nogil:
    """The slabs of `rows` rows that lie whole in [at, end), or else just the one that holds row `at`."""
    cdef IndexJob picks = job.picks
    cdef int64_t slab = at // rows, row = picks.width * job.itemsize
    picks.table += slab * picks.length * row
    picks.picked += slab * picks.count * row
    picks.slabs = max(1, (end - at) // rows) if at % rows == 0 else 1
    return picks


cdef void gather_rows(void* data, int64_t begin, int64_t end, int _thread) noexcept nogil:
    cdef Job* job = <Job*>data
    cdef IndexJob picks
    cdef int64_t first
    while begin < end:
        picks, first = slabs_from(job, begin, end, job.picks.count), begin % job.picks.count
        picks.index += first
        picks.picked += first * picks.width * job.itemsize
        picks.count = min(picks.count - first, end - begin)
        (<GatherLoop>job.loop)(&picks)
        begin += picks.slabs * picks.count


cdef void scatter_rows(void* data, int64_t begin, int64_t end, int _thread) noexcept nogil:
    """Each thread owns rows of the table and reads the whole index, so repeats add up in index order."""
    cdef Job* job = <Job*>data
    cdef IndexJob picks
    cdef int64_t first, last
    while begin < end:
        picks, first = slabs_from(job, begin, end, job.picks.length), begin % job.picks.length
        last = min(picks.length, first + end - begin)
        (<ScatterLoop>job.loop)(&picks, first, last)
        begin += picks.slabs * (last - first)


cdef Job along(void* loop, NDArray table, NDArray picked, NDArray index, Py_ssize_t axis) noexcept:
    cdef tuple shape = table.shape
    return Job(loop, IndexJob(data_of(table), data_of(picked), <int64_t*>data_of(index), span(shape, 0, axis),
                              span(shape, axis, axis + 1), index.size, span(shape, axis + 1, len(shape))),
               itemsize(table.code))


cdef inline double work_of(const IndexJob* picks) noexcept:
    return picks.slabs * picks.count * (picks.width + 4)


cdef void scatter(Job* job) noexcept:
    cdef IndexJob* picks = &job.picks
    # Sharing out one slab of single elements would cost each thread a mispredicted branch for each.
    cdef bint alone = picks.slabs == picks.width == 1
    if picks.count and picks.width:
        parallel_for(scatter_rows, job, picks.slabs * picks.length, 0 if alone else work_of(picks))


@kernel("gather")
def gather(NDArray out, NDArray x, NDArray index, Py_ssize_t axis):
    cdef Job job = along(gathers[out.code], x, out, index, axis)
    parallel_for(gather_rows, &job, job.picks.slabs * job.picks.count, work_of(&job.picks))


cdef void run_along(void* data, int64_t begin, int64_t end, int _thread) noexcept nogil:
    cdef Job* job = <Job*>data
    (<GatherAlongLoop>job.loop)(&job.picks, begin, end)


cdef Job elementwise_along(void* loop, NDArray flat, NDArray picked, NDArray index, Py_ssize_t axis) noexcept:
    cdef int64_t slabs = span(index.shape, 0, axis), width = span(index.shape, axis + 1, len(index.shape))
    return Job(loop, IndexJob(data_of(flat), data_of(picked), <int64_t*>data_of(index), slabs,
                              flat.size // (slabs * width), span(index.shape, axis, axis + 1), width),
               itemsize(flat.code))


@kernel("gather_along")
def gather_along(NDArray out, NDArray flat, NDArray index, Py_ssize_t axis):
    cdef Job job = elementwise_along(gathers_along[out.code], flat, out, index, axis)
    parallel_for(run_along, &job, out.size, 4 * out.size)


@kernel("scatter_along", dtypes_with("scatter_along"))
def scatter_along(NDArray out, NDArray index, NDArray values, Py_ssize_t axis):
    cdef Job job = elementwise_along(find_loop("scatter_along", out.code), out, values, index, axis)
    parallel_for(run_along, &job, job.picks.slabs, 4 * values.size)


@kernel("scatter_add", dtypes_with("scatter_add"))
def scatter_add(NDArray out, NDArray index, NDArray values, Py_ssize_t axis):
    cdef Job job = along(adds[out.code], out, values, index, axis)
    scatter(&job)


@kernel("put")
def put(NDArray out, NDArray index, NDArray values):
    cdef Job job = along(puts[out.code], out, values, index, 0)
    if values.size:
        job.picks.width = values.size // index.size
        job.picks.length = out.size // job.picks.width
        scatter(&job)


cpdef int64_t rounding_limit(NDArray x, int64_t length, str mode):
    """The size from which an index in `x` may be a rounded one that names the wrong position; 0 if there is none."""
    cdef int64_t limit = 1 << DTYPE_ROWS[x.code].digits if compute_code(x.code) == FLOAT32 else 0
    return limit if length - 1 > limit or mode == "wrap" else 0


cdef void resolve_share(void* data, int64_t begin, int64_t end, int _thread) noexcept nogil:
    cdef Resolution* job = <Resolution*>data
    cdef int64_t* out = job.out + begin if job.out else NULL
    if job.loop(out, job.given + begin * job.itemsize, end - begin, job.length, job.mode) < end - begin:
        job.refused = True


cdef bint is_index_already(NDArray x, int64_t length) noexcept:
    if x.code != INT64 or x.size < LEAST_SHARED or not fills_block(x) or x.storage.block.exports:
        return False
    cdef Resolution job = Resolution(<ResolveLoop>resolves[x.code], NULL, data_of(x), 8, length, RAISE, False)
    parallel_for(resolve_share, &job, x.size, x.size)
    return not job.refused


@kernel("as_index", dtypes_with("as_index") + ("bool", *NARROW_FLOATS))
def as_index(NDArray out, NDArray given, int64_t length, str mode):
    cdef NDArray x = copy_of(given, compute_code(given.code)) if is_narrow(given.code) else given
    cdef int64_t at, limit = rounding_limit(given, length, mode)
    cdef const float* values = <float*>data_of(x)
    cdef bint clips = mode == "clip"
    if fills_block(out) and is_index_already(x, length):
        out.storage.block = x.storage.block  # a lazy copy
        return
    for at in range(x.size if limit else 0):
        if values[at] >= limit or values[at] <= -limit and not clips:
            raise refusal(to_numpy(given).flat[at], length, limit)
    cdef Resolution job = Resolution(<ResolveLoop>resolves[x.code], <int64_t*>data_of(out), data_of(x),
                                     itemsize(x.code), length, MODES[mode], False)
    parallel_for(resolve_share, &job, x.size, 2 * x.size)
    if job.refused:
        at = job.loop(job.out, job.given, x.size, length, job.mode)  # the first, whichever thread met it
        raise refusal(to_numpy(x).flat[at], length, limit)


def refusal(index, length, limit):
    if limit and abs(float(index)) >= limit:
        return IndexError(f"index {float(index):.0f} may have been rounded, since {index.dtype} counts only up to "
                          f"{limit}; on an axis of length {length}, use int32 or int64 indices")
    return IndexError(f"index {index} is out of range for an axis of length {length}")


cdef void count_up(void* out, int64_t begin, int64_t end, int _thread) noexcept nogil:
    cdef int64_t at
    for at in range(begin, end):
        (<int64_t*>out)[at] = at


@kernel("iota")
def iota(NDArray out, _length, _context):
    parallel_for(count_up, data_of(out), out.size, out.size)


cdef void fill_ramp(void* data, int64_t begin, int64_t end, int _thread) noexcept nogil:
    cdef Ramp job = (<Ramp*>data)[0]
    cdef double values[RAMP_BLOCK]
    cdef Operand[2] row = [Operand(NULL, 0, 1), Operand(<char*>values, 0, 1)]
    cdef int64_t block, first
    for block in range(begin, end):
        first = block * RAMP_BLOCK
        job.loop(values, first, job.start, job.step)
        if job.count - first <= RAMP_BLOCK:
            values[job.count - first - 1] = job.last
        row[0].data = job.out + first * job.itemsize
        call_loop(job.cast, 1, min(<int64_t>RAMP_BLOCK, job.count - first), row)


@kernel("ramp")
def ramp(NDArray out, double start, double step, double last, _length, _dtype, _context):
    cdef Ramp job = Ramp(<RampLoop>find_loop("ramp", FLOAT64), cast_loop(out.code, FLOAT64), data_of(out),
                         itemsize(out.code), out.size, start, step, last)
    parallel_for(fill_ramp, &job, ceil_div(out.size, RAMP_BLOCK), 2 * out.size)
