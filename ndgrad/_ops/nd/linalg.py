"""`nd.linalg`: BLAS and LAPACK routines on the last two axes. The axes before them are a batch."""

import math
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.host import from_host
from ndgrad._core.shapes import normalize_axis
from ndgrad._ops.registry import Body, operator
from ndgrad._primitives import cholesky, determinants, elementwise, factors, index, layout, systems
from ndgrad._primitives import matrices as mat
from ndgrad._primitives.matmul import matmul
from ndgrad._primitives.matmul_no_nan import matmul_no_nan


def _routine(name: str, **facts: Any) -> Callable[[Body], Body]:
    return operator(f"linalg_{name}", f"linalg.{name}", stored_as=f"_linalg_{name}", precision="wide", **facts)


def _working(*arrays: NDArray) -> list[NDArray]:
    dtype = arrays[0].dtype
    if not layout.is_float(arrays[0]) or any(each.dtype is not dtype for each in arrays[1:]):
        names = sorted({each.dtype.__name__ for each in arrays})
        raise TypeError(f"needs arrays of one floating-point dtype, got {' and '.join(names)}; use astype")
    return [layout.widened(each) for each in arrays]


def _result(x: NDArray, like: NDArray, alpha: float = 1) -> NDArray:
    """Back in the input's dtype. A single number has shape (1,)."""
    x = layout.astype(x if alpha == 1 else x * alpha, like.dtype)
    return x if x.ndim else layout.reshape(x, (1,))


def _rows_at(x: NDArray, axis: int, back: bool = False) -> NDArray:
    """`x` with its matrices' rows moved from `axis` to the last axis but one, or `back`."""
    mat.sides(x)
    axis = normalize_axis(axis, x.ndim)
    if axis == x.ndim - 1:
        raise ValueError("axis names the rows, so it cannot be the last axis, which holds the columns")
    if axis == x.ndim - 2:
        return x
    order = [*range(axis), *range(axis + 1, x.ndim - 1), axis, x.ndim - 1]
    return layout.transpose(x, tuple(map(order.index, range(x.ndim)) if back else order))


def _product(a: NDArray, b: NDArray, transpose_a: bool, transpose_b: bool, axis: int) -> NDArray:
    return _rows_at(matmul(_rows_at(a, axis), _rows_at(b, axis), transpose_a, transpose_b), axis, True)


@_routine("gemm2")
def gemm2(
    A: NDArray, B: NDArray, transpose_a: bool = False, transpose_b: bool = False, alpha: float = 1.0, axis: int = -2
) -> NDArray:
    """`alpha * A @ B`, with either transposed first. The rows run along `axis`, and the columns along the last."""
    a, b = _working(A, B)
    return _result(_product(a, b, transpose_a, transpose_b, axis), A, alpha)


@_routine("gemm")
def gemm(
    A: NDArray,
    B: NDArray,
    C: NDArray,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1.0,
    beta: float = 1.0,
    axis: int = -2,
) -> NDArray:
    """`gemm2` plus `beta * C`. If `beta` is 0, what `C` holds does not matter."""
    a, b, c = _working(A, B, C)
    product = _product(a, b, transpose_a, transpose_b, axis)
    if product.shape != c.shape:
        raise ValueError(f"C must have the product's shape {product.shape}, got {c.shape}")
    return _result(product * alpha + (c * beta if beta else elementwise.where(0, c, 0)), A)


@_routine("syrk")
def syrk(A: NDArray, transpose: bool = False, alpha: float = 1.0) -> NDArray:
    """`alpha * A @ A.T`, or with `transpose`, `alpha * A.T @ A`."""
    return _result(mat.gram(_working(A)[0], transpose), A, alpha)


@_routine("trmm")
def trmm(
    A: NDArray, B: NDArray, transpose: bool = False, rightside: bool = False, lower: bool = True, alpha: float = 1.0
) -> NDArray:
    """`alpha * A @ B` for one triangle of `A`, which may be transposed, or stand on the right side."""
    a, b = _working(A, B)
    mat.side(a)
    a = mat.triangle(a, lower)
    if rightside:
        return _result(matmul_no_nan(b, a, False, transpose, sparse_b=True), A, alpha)
    return _result(matmul_no_nan(a, b, transpose, False, sparse_a=True), A, alpha)


@_routine("trsm")
def trsm(
    A: NDArray, B: NDArray, transpose: bool = False, rightside: bool = False, lower: bool = True, alpha: float = 1.0
) -> NDArray:
    """`trmm` with the triangle's inverse: the X for which `A @ X`, or `X @ A`, is `alpha * B`."""
    a, b = _working(A, B)
    if mat.side(a) != mat.sides(b)[rightside] or a.shape[:-2] != b.shape[:-2]:
        raise ValueError(f"triangles of shape {a.shape} do not fit B of shape {b.shape}")
    return _result(systems.solve_triangle(a, b, lower, transpose, rightside), A, alpha)


@_routine("potrf")
def potrf(A: NDArray, lower: bool = True) -> NDArray:
    """The Cholesky factor L of a positive definite `A = L @ L.T`. Unless `lower`, both triangles are upper ones."""
    factor = cholesky.cholesky(_working(A)[0], lower)
    return _result(factor if lower else mat.transposed(factor), A)


@_routine("potri")
def potri(A: NDArray, lower: bool = True) -> NDArray:
    """The inverse of the matrix whose Cholesky factor is `A`."""
    return _result(cholesky.cholesky_inverse(_working(A)[0], lower), A)


@_routine("inverse")
def inverse(A: NDArray) -> NDArray:
    """The inverse. A singular matrix is an error."""
    return _result(systems.inverse(_working(A)[0], True), A)


@_routine("det", outputs=["output0"])
def det(A: NDArray) -> NDArray:
    """The determinant. All its derivatives are right at singular matrices too."""
    return _result(determinants.det(_working(A)[0]), A)


@_routine("slogdet", outputs=2)
def slogdet(A: NDArray) -> list[NDArray]:
    """The determinant's sign, and the logarithm of its magnitude."""
    return [_result(each, A) for each in determinants.slogdet(_working(A)[0])]


@_routine("sumlogdiag")
def sumlogdiag(A: NDArray) -> NDArray:
    """The sum of the logarithms of the diagonal."""
    [a] = _working(A)
    mat.side(a)
    return _result(layout.reshape(mat.total(elementwise.log(mat.diagonal(a)), -1), a.shape[:-2]), A)


@_routine("gelqf", outputs=2)
def gelqf(A: NDArray) -> list[NDArray]:
    """Q, with orthonormal rows, and a lower triangle L, so that `A = L @ Q`."""
    rows, columns = mat.sides(A)
    if rows > columns:
        raise ValueError(f"needs no more rows than columns, got shape {A.shape}")
    return [_result(mat.transposed(each), A) for each in factors.qr(mat.transposed(_working(A)[0]), False, A.dtype)]


@_routine("syevd", outputs=2)
def syevd(A: NDArray) -> list[NDArray]:
    """U, whose rows are eigenvectors, and the ascending eigenvalues L, of a symmetric `A = U.T @ diag(L) @ U`."""
    values, vectors = factors.eigh(cholesky.symmetric(_working(A)[0], True), True, A.dtype)
    return [_result(mat.transposed(vectors), A), _result(values, A)]


# Diagonals and triangles, as vectors.


def _places(side: int, offset: int, lower: bool | None, like: NDArray) -> NDArray:
    """Flat positions in a matrix: of a diagonal if `lower` is None, and else of a triangle."""
    if abs(offset) >= max(side, 1):
        raise ValueError(f"offset {offset} is outside a matrix of side {side}")
    if lower is None:
        return index.iota(side - abs(offset), like.context) * (side + 1) + max(offset, -offset * side)
    below = offset < 0 or (lower and not offset)
    rows, columns = numpy.tril_indices(side, -abs(offset))
    return from_host(rows * side + columns if below else columns * side + rows, numpy.int64, like.context)


def _extracted(a: NDArray, offset: int, lower: bool | None) -> NDArray:
    side = mat.side(a)
    return index.gather(layout.reshape(a, (*a.shape[:-2], side * side)), _places(side, offset, lower, a), a.ndim - 2)


def _made(v: NDArray, length: int, offset: int, lower: bool | None) -> NDArray:
    side = length + abs(offset)
    flat = mat.zeros((*v.shape[:-1], side * side), v)
    if length:
        flat = index.scatter_add(flat, _places(side, offset, lower, v), v, v.ndim - 1)
    return layout.reshape(flat, (*v.shape[:-1], side, side))


def _length(v: NDArray) -> int:
    if not v.ndim:
        raise ValueError("needs at least 1 dimension")
    return v.shape[-1]


@_routine("extractdiag")
def extractdiag(A: NDArray, offset: int = 0) -> NDArray:
    """The diagonal `offset` places above the main one."""
    return _extracted(A, offset, None)


@_routine("makediag")
def makediag(A: NDArray, offset: int = 0) -> NDArray:
    """Square matrices that are zero but for the diagonal that `extractdiag` would read."""
    return _made(A, _length(A), offset, None)


@_routine("extracttrian")
def extracttrian(A: NDArray, offset: int = 0, lower: bool = True) -> NDArray:
    """The triangle from diagonal `offset` outwards, whose side `lower` chooses if `offset` is 0.

    A lower triangle is read row by row, and an upper one column by column.
    """
    return _extracted(A, offset, lower)


@_routine("maketrian")
def maketrian(A: NDArray, offset: int = 0, lower: bool = True) -> NDArray:
    """Square matrices that are zero but for the triangle that `extracttrian` would read."""
    side = math.isqrt(2 * _length(A))
    if side * (side + 1) != 2 * _length(A):
        raise ValueError(f"{_length(A)} elements do not fill a triangle")
    return _made(A, side, offset, lower)
