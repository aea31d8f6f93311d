"""Products of two matrices that do more in the same pass over memory, by cuBLASLt. Only the compiler calls them.

Each epilogue's first use in a dtype is checked against separate kernels, which also take any shape that it refuses.
"""

cimport cython
from libc.limits cimport INT_MAX
from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of, device_under, new_array
from ndgrad._core.dtypes cimport code_of, name_of
from ndgrad._core.kernels cimport Kernel, contiguous
from ndgrad._cuda.gpu cimport Gpu
from ndgrad._cuda.launch cimport count_traffic
from ndgrad._cuda.matmul cimport Blas, Factor, blas_for, computed_as, matmul, readable, scalar, stored_as, whole_numbers

import functools
import warnings

import numpy

from ndgrad._core.dtypes import FLOATS
from ndgrad._core.host import to_numpy
from ndgrad._cuda import cublas_lt
from ndgrad._cuda.launch import KERNELS, kernel
from ndgrad._cuda.reduce import reduce_axes

ctypedef int (*SetAttribute)(void* product, int attribute, const void* value, size_t nbytes) noexcept
ctypedef int (*Multiply)(void* handle, void* product, const void* alpha, const void* a, void* a_layout, const void* b,
                         void* b_layout, const void* beta, const void* c, void* c_layout, void* d, void* d_layout,
                         const void* algorithm, void* workspace, size_t nbytes, void* stream) noexcept

cdef int PLAIN = cublas_lt.PLAIN, BIAS = cublas_lt.BIAS, SUMS_OF_B = cublas_lt.SUMS_OF_B, VECTOR = cublas_lt.VECTOR
cdef size_t ALIGNMENT = cublas_lt.ALIGNMENT


@cython.final
cdef class Plan:
    cdef object held
    cdef size_t product, a, b, out, algorithm
    cdef SetAttribute set_attribute
    cdef Multiply multiply

    def __init__(self, held):
        self.held = held
        self.product, self.a, self.b, self.out, self.algorithm = held.addresses
        self.set_attribute = <SetAttribute><size_t>cublas_lt.address_of("MatmulDescSetAttribute")
        self.multiply = <Multiply><size_t>cublas_lt.address_of("Matmul")


@functools.lru_cache(maxsize=4096)
def plan_for(Gpu gpu, Blas blas, *problem):
    made = gpu.call(cublas_lt.Plan, <size_t>blas.handle, cublas_lt.Problem(*problem), blas.workspace.size)
    return Plan(made) if made.is_one else None


cdef inline char* address(NDArray array) noexcept:
    return NULL if array is None else data_of(array)


cdef bint fused(int epilogue, NDArray out, NDArray a, NDArray b, bint transpose_a, bint transpose_b, NDArray vector,
                NDArray addend) except -1:
    """Whether cuBLASLt has done it. As in matmul.pyx, it is asked for the transpose, and the call holds the GIL."""
    cdef Gpu gpu = <Gpu>device_under(out)
    cdef Blas blas = blas_for(gpu, a)
    cdef Factor left, right
    cdef int64_t m = out.shape[0], n = out.shape[1], k = a.shape[1 - transpose_a]
    if blas is None or max(m, n, k) > INT_MAX:
        return False
    a, b = readable(&right, a, transpose_a, True), readable(&left, b, transpose_b, True)
    cdef tuple arrays = tuple([each for each in (out, a, b, vector, addend) if each is not None])
    if any([<size_t>data_of(each) % ALIGNMENT for each in arrays]):
        return False
    cdef Plan plan = plan_for(gpu, blas, stored_as(a.code), computed_as(a.code), epilogue, n, m, k,
                              left.transposed, left.leading, right.transposed, right.leading)
    if plan is None:
        return False
    for each in arrays:
        count_traffic(each)
    cdef void* stream = <void*><size_t>gpu.stream_for_launch().handle
    cdef void* pointer = address(vector)
    gpu.enter()
    cdef int status = pointer != NULL and plan.set_attribute(<void*>plan.product, VECTOR, &pointer, sizeof(pointer))
    status = status or plan.multiply(
        blas.handle, <void*>plan.product, scalar(a.code, True), left.data, <void*>plan.a, right.data, <void*>plan.b,
        scalar(a.code, addend is not None), data_of(out if addend is None else addend), <void*>plan.out,
        data_of(out), <void*>plan.out, <void*>plan.algorithm, data_of(blas.workspace), blas.workspace.size, stream)
    gpu.leave()
    return status == 0  # after a failure, cuBLAS's plain product raises its own error, if that lasts


cdef add_separately(NDArray out, NDArray a, NDArray b, bint transpose_a, bint transpose_b, NDArray bias,
                    NDArray addend):
    matmul(out, a, b, transpose_a, transpose_b)
    for each in bias, addend:
        if each is not None:
            KERNELS["add"](out, out, each)


cdef sum_separately(NDArray out, NDArray sums, NDArray a, NDArray b):
    matmul(out, a, b, True, False)
    reduce_axes("sum", sums, contiguous(a), (0,))


@cython.final
cdef class ProductPlus(Kernel):
    """`a @ b + bias + addend`. The bias is a row, and either may be None."""

    cdef int run(self, object out, tuple args) except -1:
        a, b, transpose_a, transpose_b, bias, addend = args
        if not fused(PLAIN if bias is None else BIAS, out, a, b, transpose_a, transpose_b, bias, addend):
            add_separately(out, a, b, transpose_a, transpose_b, bias, addend)
        return 0


@cython.final
cdef class ProductAndSums(Kernel):
    """`a.T @ b`, and the sums of the columns of `a`: the gradients of a dense layer's weight and bias."""

    cdef int run(self, object outs, tuple args) except -1:
        (out, sums), (a, b) = outs, args
        if not fused(SUMS_OF_B, out, a, b, True, False, sums, None):
            sum_separately(out, sums, a, b)
        return 0


kernel("product_plus", FLOATS, strided=True)(ProductPlus())
kernel("product_and_sums", FLOATS, strided=True)(ProductAndSums())


cdef object agrees(str name, NDArray like):
    """On small whole numbers, which every order of adding gets exactly. None if cuBLASLt refuses them."""
    cdef NDArray a = whole_numbers((32, 16), like), b = whole_numbers((32, 24), like)
    cdef NDArray bias = whole_numbers((24,), like), addend = whole_numbers((16, 24), like)
    cdef list theirs, ours
    if name == "product_plus":
        theirs, ours = [[new_array((16, 24), like.code, like.context) for _ in range(2)] for _ in range(2)]
        add_separately(ours[0], a, b, True, False, bias, None)
        add_separately(ours[1], a, b, True, False, None, addend)
        ran = (fused(BIAS, theirs[0], a, b, True, False, bias, None)
               and fused(PLAIN, theirs[1], a, b, True, False, None, addend))
    else:
        theirs, ours = [[new_array(each, like.code, like.context) for each in ((16, 24), (1, 16))] for _ in range(2)]
        sum_separately(ours[0], ours[1], a, b)
        ran = fused(SUMS_OF_B, theirs[0], a, b, True, False, theirs[1], None)
    return all(map(numpy.array_equal, map(to_numpy, theirs), map(to_numpy, ours))) if ran else None


def is_available(str name, context, dtype):
    """Whether cuBLASLt runs the kernel of that name."""
    cdef NDArray like = new_array((0,), code_of(dtype), context)
    cdef Gpu gpu = <Gpu>device_under(like)
    key = "cublasLt", name, like.code
    if key not in gpu.cache:
        verdict = agrees(name, like) if blas_for(gpu, like) is not None and cublas_lt.functions() else None
        if verdict is False:
            message = f"cuBLASLt differs from ndgrad's own {name_of(like.code)} kernels on {context}, so ours are used"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        gpu.cache[key] = bool(verdict)
    return gpu.cache[key]
