"""The matrix product."""

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.views import permuted
from ndgrad._cpu import matmul_no_nan
from ndgrad._cuda import cublas, gemm
from ndgrad._cuda.launch import KERNELS, kernel


def _flipped(x: NDArray) -> NDArray:
    return permuted(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


@kernel("matmul", FLOATS, strided=True)
def matmul(out: NDArray, a: NDArray, b: NDArray, transpose_a: bool = False, transpose_b: bool = False) -> None:
    a, b = _flipped(a) if transpose_a else a, _flipped(b) if transpose_b else b
    if not cublas.multiply(out, a, b):
        gemm.multiply(out, a, b)


matmul_no_nan.provide(KERNELS)
