cimport cython
from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray
from ndgrad._core.dtypes cimport DTYPE_COUNT
from ndgrad._cuda.gpu cimport Gpu

cdef enum Verdict:
    UNTRIED, AGREES, DIFFERS

ctypedef int (*SetStream)(void* handle, void* stream) noexcept
ctypedef int (*SetWorkspace)(void* handle, void* workspace, size_t nbytes) noexcept
ctypedef int (*StridedProduct)(void* handle, int transpose_a, int transpose_b, int m, int n, int k, const void* alpha,
                               const void* a, int a_type, int lda, long long a_stride,
                               const void* b, int b_type, int ldb, long long b_stride, const void* beta,
                               void* c, int c_type, int ldc, long long c_stride,
                               int count, int compute, int algorithm) noexcept
ctypedef int (*ListedProduct)(void* handle, int transpose_a, int transpose_b, int m, int n, int k, const void* alpha,
                              const void* a, int a_type, int lda, const void* b, int b_type, int ldb, const void* beta,
                              void* c, int c_type, int ldc, int count, int compute, int algorithm) noexcept

# How cuBLAS reads the matrices of one factor.
cdef struct Factor:
    char* data
    int transposed, leading
    bint is_even      # they lie `between` apart; or else their addresses must be listed
    bint is_aligned   # each starts on 16 bytes
    int64_t between


@cython.final
cdef class Blas:
    cdef void* handle
    cdef SetStream set_stream
    cdef SetWorkspace set_workspace
    cdef StridedProduct strided
    cdef ListedProduct listed
    cdef Verdict verdicts[DTYPE_COUNT]
    cdef object stream      # that the handle is on
    cdef NDArray workspace  # ours, or else cuBLAS would allocate within a CUDA graph

    cdef int follow(self, object stream) except -1
    cdef int multiply(self, Gpu gpu, NDArray out, NDArray a, NDArray b, bint transpose_a, bint transpose_b) except -1
    cdef int call(self, Gpu gpu, NDArray out, const Factor* a, const Factor* b, int code, int m, int n, int k,
                  int count, NDArray lists) except -1
    cdef bint agrees(self, Gpu gpu, NDArray like) except -1


cpdef bint allows_tf32() noexcept
cdef int stored_as(int code) noexcept
cdef int computed_as(int code) noexcept
cdef const void* scalar(int code, bint is_one) noexcept
cdef NDArray readable(Factor* factor, NDArray x, bint transposed, bint must_be_even)
cdef NDArray whole_numbers(tuple shape, NDArray like)
cdef Blas blas_for(Gpu gpu, NDArray like)
cpdef matmul(NDArray out, NDArray a, NDArray b, bint transpose_a=*, bint transpose_b=*)
