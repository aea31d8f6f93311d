"""A CSR matrix times a dense one."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport parallel_for

from ndgrad._core.kernels import kernel

cdef extern from "jobs/sparse.h":
    ctypedef struct SparseJob:
        char* out
        const char* values
        const char* dense
        const int64_t* indices
        const int64_t* indptr
        int64_t rows, width

    ctypedef void (*SparseLoop)(const SparseJob* job, int64_t begin, int64_t end) noexcept nogil

cdef struct Job:
    SparseLoop loop
    SparseJob product


cdef int64_t row_at(const SparseJob* job, int64_t work) noexcept nogil:
    """The first row that has so much work before it. Each row and each stored element counts as one."""
    cdef int64_t middle, low = 0, high = job.rows
    while low < high:
        middle = (low + high) // 2
        if middle + job.indptr[middle] < work:
            low = middle + 1
        else:
            high = middle
    return low


cdef void multiply_share(void* data, int64_t begin, int64_t end, int _thread) noexcept nogil:
    cdef Job* job = <Job*>data
    job.loop(&job.product, row_at(&job.product, begin), row_at(&job.product, end))


@kernel("csr_matmul", dtypes_with("csr_matmul"))
def csr_matmul(NDArray out, NDArray values, NDArray dense, NDArray indices, NDArray indptr, _pattern):
    cdef int64_t rows = out.shape[0], width = out.size // rows, work = rows + indices.size
    cdef Job job
    job.loop = <SparseLoop>find_loop("csr_matmul", out.code)
    job.product = SparseJob(data_of(out), NULL, data_of(dense), <int64_t*>data_of(indices), <int64_t*>data_of(indptr),
                            rows, width)
    if values is not None:
        job.product.values = data_of(values)
    parallel_for(multiply_share, &job, work, work * (width + 8.0))
