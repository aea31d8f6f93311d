"""The matrix product, by cuBLAS where there is one. Each dtype's first product on a GPU is checked against ours.

cuBLAS's matrices are column-major, so it is asked for the transpose, b' a'. A call holds the GIL, since a handle has
one workspace, which two threads would share.
"""

cimport cython
from libc.limits cimport INT_MAX
from libc.stdint cimport int64_t

from ndgrad._core.array cimport MAX_RANK, NDArray, data_of, device_under, new_array
from ndgrad._core.dtypes cimport (
    BFLOAT16, FLOAT16, FLOAT32, FLOAT64, UINT8, compute_code, is_narrow, itemsize, name_of, type_of
)
from ndgrad._core.kernels cimport Kernel, copy_of
from ndgrad._core.views cimport permuted, read_strides
from ndgrad._cuda.gpu cimport Gpu
from ndgrad._cuda.launch cimport count_traffic

import threading
import warnings

import numpy

from ndgrad._base.errors import MXNetError
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.host import from_host, to_numpy
from ndgrad._cpu import matmul_no_nan
from ndgrad._cuda import cublas, gemm
from ndgrad._cuda.launch import KERNELS, kernel

# cuBLAS's own numbers.
cdef enum:
    NOT_SUPPORTED = 15
    ANY_ALGORITHM = -1
    REAL_32 = 0
    REAL_64 = 1
    REAL_16 = 2
    BFLOAT = 14
    COMPUTE_32 = 68
    COMPUTE_64 = 70
    COMPUTE_TF32 = 77

cdef float[2] SINGLES = [0, 1]
cdef double[2] DOUBLES = [0, 1]
cdef bint tf32 = False
cdef object starting = threading.RLock()


def allow_tf32(bint allowed):
    """Returns the old state."""
    global tf32
    previous, tf32 = tf32, allowed
    return previous


def has_bfloat16(Gpu gpu):
    """Whether NVIDIA's libraries take it, as they do from Ampere on."""
    return int(gpu.architecture.removeprefix("sm_")) >= 80


cpdef bint allows_tf32() noexcept:
    return tf32


cdef bint describe(Factor* factor, NDArray x, bint transposed) noexcept:
    """False if neither its rows nor its columns are dense."""
    cdef int64_t strides[MAX_RANK]
    cdef Py_ssize_t axis, rank = len(x.shape) - 2
    cdef int64_t length, leading, span = 1
    read_strides(x, strides)
    factor.data, factor.is_even, factor.between = data_of(x), True, 0
    factor.is_aligned = <size_t>factor.data % 16 == 0
    for axis in reversed(range(rank)):
        length = x.shape[axis]
        if length != 1:
            factor.between = strides[axis] if span == 1 else factor.between
            factor.is_even &= strides[axis] == span * factor.between and strides[axis] >= 0
            factor.is_aligned &= strides[axis] * itemsize(x.code) % 16 == 0
            span *= length
    for axis in range(2):  # which is that of the lines that lie `leading` apart
        length = x.shape[rank + 1 - axis]
        leading = strides[rank + axis] if <int64_t>x.shape[rank + axis] > 1 else length
        if (length == 1 or strides[rank + 1 - axis] == 1) and length <= leading <= INT_MAX:
            factor.transposed, factor.leading = axis != transposed, leading
            return True
    return False


cdef int stored_as(int code) noexcept:
    return REAL_32 if code == FLOAT32 else REAL_64 if code == FLOAT64 else REAL_16 if code == FLOAT16 else BFLOAT


cdef int computed_as(int code) noexcept:
    return COMPUTE_64 if code == FLOAT64 else COMPUTE_TF32 if tf32 and code == FLOAT32 else COMPUTE_32


cdef const void* scalar(int code, bint is_one) noexcept:
    return <void*>&DOUBLES[is_one] if code == FLOAT64 else <void*>&SINGLES[is_one]


cdef NDArray readable(Factor* factor, NDArray x, bint transposed, bint must_be_even):
    """`x`, or else a copy that cuBLAS can read."""
    if not describe(factor, x, transposed) or must_be_even and not factor.is_even:
        x = copy_of(x)
        describe(factor, x, transposed)
    return x


@cython.final
cdef class Blas:
    def __init__(self, addresses, NDArray workspace):
        self.handle, self.workspace = <void*><size_t>addresses.handle, workspace
        self.set_stream = <SetStream><size_t>addresses.set_stream
        self.set_workspace = <SetWorkspace><size_t>addresses.set_workspace
        self.strided = <StridedProduct><size_t>addresses.strided_product
        self.listed = <ListedProduct><size_t>addresses.listed_product

    cdef int follow(self, object stream) except -1:
        """cuBLAS's status. Setting a stream drops the workspace."""
        cdef int status = 0
        if stream is not self.stream:
            status = self.set_stream(self.handle, <void*><size_t>stream.handle)
            status = status or self.set_workspace(self.handle, data_of(self.workspace), self.workspace.size)
            self.stream = None if status else stream
        return status

    cdef int multiply(self, Gpu gpu, NDArray out, NDArray a, NDArray b, bint transpose_a, bint transpose_b) except -1:
        """cuBLAS's status."""
        cdef Py_ssize_t rank = len(out.shape) - 2
        cdef int64_t m = out.shape[rank], n = out.shape[rank + 1], k = a.shape[rank + 1 - transpose_a]
        cdef int64_t count = out.size // (m * n)
        cdef Factor left, right
        cdef NDArray lists = None
        if k == 0 or max(m, n, k, count) > INT_MAX:
            return NOT_SUPPORTED
        a, b = readable(&right, a, transpose_a, False), readable(&left, b, transpose_b, False)
        if (is_narrow(a.code) or tf32) and not (left.is_even and right.is_even):
            # On tensor cores, cuBLAS takes listed addresses to be aligned.
            if not (left.is_aligned and right.is_aligned) or (<size_t>data_of(out) | m * n * itemsize(out.code)) % 16:
                a, b = readable(&right, a, transpose_a, True), readable(&left, b, transpose_b, True)
        if not (left.is_even and right.is_even):
            lists = gemm.addresses(out, a, b)
        for each in a, b, out:
            count_traffic(each)
        cdef int status = self.call(gpu, out, &left, &right, a.code, n, m, k, count, lists)
        if status == 0 or status == NOT_SUPPORTED:
            return status
        gpu.empty_cache()  # it needs memory that the pool may hold, and has several statuses for the lack of it
        return self.call(gpu, out, &left, &right, a.code, n, m, k, count, lists)

    cdef int call(self, Gpu gpu, NDArray out, const Factor* a, const Factor* b, int code, int m, int n, int k,
                  int count, NDArray lists) except -1:
        """In cuBLAS's terms. `lists` has the addresses of the matrices of `a`, of `b` and of `out`, if need be."""
        cdef int kind = stored_as(code), out_kind = stored_as(out.code), compute = computed_as(code)
        cdef const void* one = scalar(code, True)
        cdef const void* zero = scalar(code, False)
        cdef void** listed = NULL if lists is None else <void**>data_of(lists)
        gpu.enter()
        cdef int status = self.follow(gpu.stream_for_launch())
        if not status and lists is None:
            status = self.strided(self.handle, a.transposed, b.transposed, m, n, k, one,
                                  a.data, kind, a.leading, a.between, b.data, kind, b.leading, b.between,
                                  zero, data_of(out), out_kind, m, <int64_t>m * n, count, compute, ANY_ALGORITHM)
        elif not status:
            status = self.listed(self.handle, a.transposed, b.transposed, m, n, k, one,
                                 listed, kind, a.leading, listed + count, kind, b.leading,
                                 zero, listed + 2 * <int64_t>count, out_kind, m, count, compute, ANY_ALGORITHM)
        gpu.leave()
        return status

    cdef bint agrees(self, Gpu gpu, NDArray like) except -1:
        """On small whole numbers, which every order of adding gets exactly, in both forms of the call."""
        cdef NDArray a, theirs, ours, b = whole_numbers((2, 3, 6, 8), like)
        if like.code == BFLOAT16 and not has_bfloat16(gpu):
            return False
        for a in whole_numbers((2, 3, 4, 8), like), permuted(whole_numbers((3, 2, 4, 8), like), (1, 0, 2, 3)):
            for code in {like.code, compute_code(like.code)}:
                theirs, ours = new_array((2, 3, 4, 6), code, like.context), new_array((2, 3, 4, 6), code, like.context)
                gemm.multiply(ours, a, flipped(b))
                status = self.multiply(gpu, theirs, a, b, False, True)
                if status or not numpy.array_equal(to_numpy(theirs), to_numpy(ours)):
                    message = f"cuBLAS differs from ndgrad's own {name_of(like.code)} product on {like.context}"
                    warnings.warn(f"{message}, so ours is used", RuntimeWarning, stacklevel=1)
                    return False
        return True


cdef NDArray whole_numbers(tuple shape, NDArray like):
    return from_host(numpy.arange(numpy.prod(shape)).reshape(shape) ** 2 % 11 - 4, type_of(like.code), like.context)


cdef NDArray flipped(NDArray x):
    cdef Py_ssize_t rank = len(x.shape)
    return permuted(x, (*range(rank - 2), rank - 1, rank - 2))


cdef Blas blas_for(Gpu gpu, NDArray like):
    """None if it is not to be used for this dtype."""
    blas = gpu.cache.get("cublas", False)
    if blas is False or blas is not None and (<Blas>blas).verdicts[like.code] == UNTRIED:
        gpu.check_usable()  # a forked child could wait for ever for the lock
        with starting:
            if "cublas" not in gpu.cache:
                addresses = cublas.start(gpu)
                shape = (cublas.workspace_size(gpu),)
                gpu.cache["cublas"] = addresses and Blas(addresses, new_array(shape, UINT8, like.context))
            blas = gpu.cache["cublas"]
            if blas is not None and (<Blas>blas).verdicts[like.code] == UNTRIED:
                (<Blas>blas).verdicts[like.code] = AGREES if (<Blas>blas).agrees(gpu, like) else DIFFERS
    return blas if blas is not None and (<Blas>blas).verdicts[like.code] == AGREES else None


def uses_cublas(NDArray like not None):
    """For the GPU and the dtype of `like`."""
    return blas_for(<Gpu?>device_under(like), like) is not None


cpdef matmul(NDArray out, NDArray a, NDArray b, bint transpose_a=False, bint transpose_b=False):
    """For narrow factors, `out` may be float32."""
    cdef Gpu gpu = <Gpu>device_under(out)
    cdef Blas blas = blas_for(gpu, a)
    cdef int status = NOT_SUPPORTED if blas is None else blas.multiply(gpu, out, a, b, transpose_a, transpose_b)
    if status == NOT_SUPPORTED:
        gemm.multiply(out, flipped(a) if transpose_a else a, flipped(b) if transpose_b else b)
    elif status:
        raise MXNetError(f"cuBLAS failed with {cublas.said(status)} on {out.context}; NDGRAD_CUBLAS=0 turns it off")


@cython.final
cdef class Product(Kernel):
    cdef int run(self, object out, tuple args) except -1:
        matmul(out, args[0], args[1], args[2], args[3])
        return 0


kernel("matmul", FLOATS, strided=True)(Product())
matmul_no_nan.provide(KERNELS)
