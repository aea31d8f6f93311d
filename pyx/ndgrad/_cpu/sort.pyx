"""Kernels that order rows, and that search ordered rows."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._core.dtypes cimport itemsize
from ndgrad._core.kernels cimport copy_into
from ndgrad._core.storage cimport Block, new_block
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, parallel_for, threads_for

from ndgrad._core.host import to_fill
from ndgrad._core.kernels import kernel

cdef extern from "jobs/sort.h":
    ctypedef struct OrderJob:
        const char* values
        int64_t* out
        int64_t* scratch
        int64_t length, k, capacity, parts, descending

    ctypedef void (*SearchLoop)(int64_t* out, const void* table, int64_t length, const void* values,
                                int64_t count) noexcept nogil

cdef enum:
    LONG_ROW = 16384  # from here on, threads can share one row
    MOST_PARTS = 16   # each part reads the whole row
    MOST_LANES = 16

cdef struct Searching:
    SearchLoop loop
    int64_t* out
    const char* table
    const char* values
    int64_t length, count, itemsize


@kernel("order")
def order(NDArray out, NDArray x, int64_t k, bint descending):
    cdef int64_t _row, rows = out.size // k, length = x.size // rows
    cdef double work = 4.0 * length + 32.0 * k
    cdef int team = threads_for(rows, rows * work), parts = threads_for(MOST_PARTS, work)
    # The order is unique, so this choice may depend on the number of threads.
    cdef bint shared = length >= LONG_ROW and 8 * k >= length and 2 * rows <= parts
    cdef int64_t capacity = length + MOST_LANES * (parts if shared else 1)
    cdef Block scratch = new_block(4 * capacity * sizeof(int64_t) * (1 if shared else team))
    cdef OrderJob job = OrderJob(data_of(x), <int64_t*>data_of(out), <int64_t*>scratch.data,
                                 length, k, capacity, parts, descending)
    if not shared:
        parallel_for(<Task>find_loop("order_rows", x.code), &job, rows, rows * work)
        return
    for _row in range(rows):
        parallel_for(<Task>find_loop("order_parts", x.code), &job, parts, work)
        job.values += length * itemsize(x.code)
        job.out += k


cdef void sort_rows(void* rows, int64_t begin, int64_t end, int _thread) noexcept with gil:
    (<object>rows)[begin:end].sort()  # which releases the GIL


cdef void sort_parts(void* parts, int64_t begin, int64_t end, int _thread) noexcept with gil:
    for part in (<list>parts)[begin:end]:
        part.sort()


@kernel("sort", strided=True)
def sort(NDArray out, NDArray x):
    """Without positions to carry along, NumPy's vectorised sort is the faster one. Here it gets our threads."""
    copy_into(out, x)
    rows = to_fill(out).reshape(-1, x.shape[-1])
    if len(rows) > 1 or x.size < LONG_ROW:
        parallel_for(sort_rows, <void*>rows, len(rows), 16.0 * x.size)
        return
    middle = x.size // 2
    rows.partition(middle)
    halves = [rows[0, :middle], rows[0, middle:]]
    parallel_for(sort_parts, <void*>halves, 2, 16.0 * x.size)


cdef void search_values(void* data, int64_t begin, int64_t end, int _thread) noexcept nogil:
    cdef Searching* job = <Searching*>data
    cdef int64_t row, count
    while begin < end:
        row = begin // job.count
        count = min((row + 1) * job.count, end) - begin
        job.loop(job.out + begin, job.table + row * job.length * job.itemsize, job.length,
                 job.values + begin * job.itemsize, count)
        begin += count


cdef int run_search(SearchLoop loop, NDArray out, NDArray table, NDArray values) except -1:
    cdef Searching job = Searching(loop, <int64_t*>data_of(out), data_of(table),
                                   data_of(values), table.shape[-1], values.shape[-1], itemsize(table.code))
    parallel_for(search_values, &job, out.size, 16.0 * out.size)
    return 0


@kernel("search", dtypes_with("search"))
def search(NDArray out, NDArray table, NDArray values):
    run_search(<SearchLoop>find_loop("search", table.code), out, table, values)


@kernel("search_left", dtypes_with("search_left"))
def search_left(NDArray out, NDArray table, NDArray values):
    run_search(<SearchLoop>find_loop("search_left", table.code), out, table, values)
