"""`np.linalg`, but for its norms: systems, decompositions and chains of products, on batches of matrices."""

import itertools
import math
from typing import Literal

import numpy
from numpy.linalg import LinAlgError

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._ops.arguments import normalize_axes
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.products import dot, matmul
from ndgrad._ops.np.promotion import Operand, as_array, float_dtype, precise, promoted, result_dtype
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.stored import is_number, node
from ndgrad._ops.shared.conversion import values_of
from ndgrad._ops.signature import Arrays
from ndgrad._primitives import determinants, elementwise, factors, layout, systems
from ndgrad._primitives import matrices as mat
from ndgrad._primitives.cholesky import cholesky as cholesky_factor
from ndgrad._primitives.cholesky import symmetric
from ndgrad._primitives.matmul_no_nan import matmul_no_nan

MODULE = "np.linalg"
Triangle = Literal["L", "U", "l", "u"]
Pair = tuple[NDArray, NDArray]


def double(x: NDArray) -> NDArray:
    return layout.astype(x, numpy.float64)


def rounded(x: NDArray, *inputs: NDArray) -> NDArray:
    """A result, in the float dtype that goes with the inputs."""
    if layout.is_float(x) and all(each.dtype is x.dtype for each in inputs):
        return x
    return layout.astype(x, float_dtype(result_dtype(inputs)))


# Systems and determinants.


def _solved(a: NDArray, b: NDArray, vectors: bool) -> NDArray:
    side = mat.side(a)
    if not b.ndim or b.shape[-1 if vectors else -2] != side:
        raise ValueError(f"matrices of shape {a.shape} do not fit right-hand sides of shape {b.shape}")
    left, right = promoted(precise(a), precise(mat.as_column(b) if vectors else b))
    if left.ndim == 2 < right.ndim:  # one factorization serves the whole batch
        stacked = mat.transposed(right)
        rows = layout.reshape(stacked, (math.prod(stacked.shape[:-1]), side))
        x = mat.transposed(layout.reshape(mat.transposed(systems.solve(left, mat.transposed(rows))), stacked.shape))
    else:
        x = systems.solve(*mat.in_one_batch(left, right))
    return rounded(layout.reshape(x, x.shape[:-1]) if vectors else x, a, b)


@function("solve", module=MODULE, dtypes=rules.float_of("a b"), stored=[node("_npi_solve", "a b")])
def solve(a: NDArray, b: NDArray) -> NDArray:
    """The x for which `a @ x` is `b`. As in MXNet, a `b` of shape `a.shape[:-1]` holds a vector for each matrix."""
    return _solved(a, b, b.ndim == 1 or b.shape == a.shape[:-1])


@function("inv", module=MODULE, dtypes=rules.float_of("a"), stored=[node("_linalg_inverse _npi_inv", "a")])
def inv(a: NDArray) -> NDArray:
    """The inverse."""
    return rounded(systems.inverse(precise(a), True), a)


@function(
    "det", module=MODULE, dtypes=rules.float_of("a"), outputs=["output0"], stored=[node("_linalg_det _npi_det", "a")]
)
def det(a: NDArray) -> NDArray:
    """The determinant. All its derivatives are right at singular matrices too."""
    return rounded(determinants.det(precise(a)), a)


@function("slogdet", module=MODULE, dtypes=rules.float_of("a"), stored=[node("_linalg_slogdet _npi_slogdet", "a")])
def slogdet(a: NDArray) -> Pair:
    """The determinant's sign, and the logarithm of its magnitude."""
    sign, logarithm = determinants.slogdet(precise(a))
    return rounded(sign, a), rounded(logarithm, a)


@function("tensorinv", module=MODULE, dtypes=rules.float_of("a"), stored=[node("_npi_tensorinv", "a", "ind")])
def tensorinv(a: NDArray, ind: int = 2) -> NDArray:
    """The inverse of `a` as a matrix whose rows run over its first `ind` axes. The other axes come first in it."""
    if ind <= 0:
        raise ValueError(f"ind must be positive, got {ind}")
    rows, columns = a.shape[:ind], a.shape[ind:]
    return layout.reshape(inv(layout.reshape(a, (math.prod(rows), math.prod(columns)))), columns + rows)


@function(
    "tensorsolve", module=MODULE, dtypes=rules.float_of("a b"), stored=[node("_npi_tensorsolve", "a b", "a_axes=axes")]
)
def tensorsolve(a: NDArray, b: NDArray, axes: Shape | None = None) -> NDArray:
    """The x for which `tensordot(a, x, x.ndim)` is `b`, after the `axes` of `a` are moved to its end."""
    moved = normalize_axes(axes or (), a.ndim)
    a = layout.transpose(a, (*[axis for axis in range(a.ndim) if axis not in moved], *moved))
    shape = a.shape[b.ndim - a.ndim :]
    if a.size != math.prod(shape) ** 2:
        raise LinAlgError(f"shape {a.shape} is not a square matrix with {b.ndim} axes for its rows")
    matrix = layout.reshape(a, (math.prod(shape),) * 2)
    return layout.reshape(_solved(matrix, layout.reshape(b, (b.size,)), True), shape)


# Decompositions.


@function("cholesky", module=MODULE, dtypes=rules.float_of("a"), stored=[node("_npi_cholesky", "a")])
def cholesky(a: NDArray, *, upper: bool = False) -> NDArray:
    """The lower triangle L of a positive definite `a = L @ L.T`. With `upper`, it reads and gives upper triangles."""
    factor = cholesky_factor(precise(a), not upper)
    return rounded(mat.transposed(factor) if upper else factor, a)


@function("qr", module=MODULE, dtypes=rules.float_of("a"), outputs=lambda p: ["output"] if p.mode == "r" else 2)
def qr(a: NDArray, mode: Literal["reduced", "complete", "r"] = "reduced") -> NDArray | Pair:
    """q, with orthonormal columns, and an upper triangle r, so that `a = q @ r`. A 'complete' q is square."""
    q, r = factors.qr(precise(a), mode == "complete", a.dtype)
    return rounded(r, a) if mode == "r" else (rounded(q, a), rounded(r, a))


@function(
    "eigh",
    module=MODULE,
    dtypes=rules.float_of("a"),
    stored=[node("_npi_eigh", "a", "UPLO", only=lambda p: p.UPLO.isupper())],
)
def eigh(a: NDArray, UPLO: Triangle = "L") -> Pair:
    """The ascending eigenvalues of the symmetric matrix that one triangle describes, and its vectors as columns."""
    w, v = factors.eigh(symmetric(precise(a), UPLO in "Ll"), True, a.dtype)
    return rounded(w, a), rounded(v, a)


@function(
    "eigvalsh",
    module=MODULE,
    dtypes=rules.float_of("a"),
    stored=[node("_npi_eigvalsh", "a", "UPLO", only=lambda p: p.UPLO.isupper())],
)
def eigvalsh(a: NDArray, UPLO: Triangle = "L") -> NDArray:
    """The values of `eigh` alone."""
    return rounded(factors.eigh(symmetric(precise(a), UPLO in "Ll"), False, a.dtype)[0], a)


@function("eig", module=MODULE, dtypes=rules.float_of("a"), stored=[node("_npi_eig", "a")])
def eig(a: NDArray) -> Pair:
    """The eigenvalues, in no order, and vectors of length 1 as columns. A complex value is an error."""
    w, v = factors.eig(precise(a), dtype=a.dtype)
    return rounded(w, a), rounded(v, a)


@function("eigvals", module=MODULE, dtypes=rules.float_of("a"), stored=[node("_npi_eigvals", "a")])
def eigvals(a: NDArray) -> NDArray:
    """The values of `eig` alone."""
    return rounded(factors.eig(precise(a), dtype=a.dtype)[0], a)


def _read(a: NDArray, hermitian: bool) -> NDArray:
    return symmetric(a, True) if hermitian else a


@function(
    "svd",
    module=MODULE,
    dtypes=rules.float_of("a"),
    outputs=lambda p: 3 if p.compute_uv else ["output"],
    stored=[node("_npi_svd", "a")],
)
def svd(
    a: NDArray, full_matrices: bool = False, compute_uv: bool = True, hermitian: bool = False
) -> NDArray | tuple[NDArray, NDArray, NDArray]:
    """u, the descending singular values s, and vt, so that `a = u * s @ vt`. The default is MXNet's reduced form."""
    results = factors.svd(_read(precise(a), hermitian), compute_uv, full_matrices, a.dtype)
    s, *vectors = (rounded(x, a) for x in results)
    return (vectors[0], s, mat.transposed(vectors[1])) if compute_uv else s


# Ranks and least squares.


def _limit(limit: Operand, like: NDArray) -> NDArray:
    """One for each matrix, to compare with its singular values."""
    return mat.as_column(layout.stop_gradient(as_array(limit, like.dtype, like.context)))


@function(
    "pinv",
    module=MODULE,
    dtypes=rules.float_of("a"),
    stored=[
        node("_npi_pinv", "a rcond", "hermitian"),
        node("_npi_pinv_scalar_rcond", "a", "rcond hermitian", only=lambda p: is_number(p.rcond)),
    ],
)
def pinv(a: NDArray, rcond: Operand | None = 1e-15, hermitian: bool = False) -> NDArray:
    """The pseudo-inverse, in which singular values up to `rcond` times the greatest count as 0."""
    x = _read(double(a), hermitian)
    return rounded(factors.pinv(x, _limit(1e-15 if rcond is None else rcond, x))[0], a)


@function("matrix_rank", module=MODULE, dtypes=rules.INT64)
def matrix_rank(
    A: NDArray, tol: Operand | None = None, hermitian: bool = False, *, rtol: Operand | None = None
) -> NDArray:
    """How many singular values exceed `tol`, or `rtol` times the greatest, or by default what rounding could make."""
    if tol is not None and rtol is not None:
        raise ValueError("takes tol or rtol, not both")
    x = precise(layout.stop_gradient(A))
    if x.ndim < 2:
        return elementwise.minimum(_count(elementwise.is_not_equal(layout.reshape(x, (x.size,)), 0)), 1)
    [s] = factors.svd(_read(x, hermitian), False)
    if tol is None:
        tol = mat.largest(s, -1) * _limit(max(x.shape[-2:]) * mat.epsilon(s) if rtol is None else rtol, s)
        return _count(elementwise.is_less(tol, s))
    return _count(elementwise.is_less(_limit(tol, s), s))


def _count(truths: NDArray) -> NDArray:
    return layout.reshape(mat.total(layout.cast(truths, numpy.int64), -1), truths.shape[:-1])


def least_squares(a: NDArray, b: NDArray, rcond: float) -> list[NDArray]:
    """For float64 arrays: the solution, the singular values and the rank."""
    if b.ndim < 1 or mat.sides(a)[0] != b.shape[-2:][0]:
        raise LinAlgError(f"matrices of shape {a.shape} do not fit right-hand sides of shape {b.shape}")
    cutoff = rcond if 0 < rcond < 1 else mat.epsilon(a) / 2  # LAPACK's meaning of rcond
    x, s, rank = factors.lstsq(a, mat.as_column(b) if b.ndim == 1 else b, cutoff)
    return [layout.reshape(x, x.shape[:-1]) if b.ndim == 1 else x, s, layout.cast(rank, numpy.int32)]


def residuals(a: NDArray, b: NDArray, x: NDArray) -> NDArray:
    """The sum of squared errors for each column of `b`."""
    b, x = (mat.as_column(b), mat.as_column(x)) if b.ndim == 1 else (b, x)
    sums = mat.total(elementwise.square(b - matmul_no_nan(*mat.in_one_batch(a, x))), -2)
    return layout.reshape(sums, (*sums.shape[:-2], sums.shape[-1]))


def stated_residuals(a: NDArray, b: NDArray, x: NDArray, rank: NDArray) -> NDArray:
    """As in NumPy, there are none unless there are more rows than columns, and those are independent."""
    rows, columns = mat.sides(a)
    return residuals(a, b, x) if rows > columns and (values_of(rank) == columns).all() else mat.zeros((0,), a)


def fit_dtypes(names: str) -> list[rules.Rule]:
    """Floats, but for the third result, which is a rank."""
    floats = rules.float_of(names)
    return [floats, floats, rules.INT32, floats]


@function("lstsq", module=MODULE, dtypes=fit_dtypes("a b"))
def lstsq(
    a: NDArray, b: NDArray, rcond: float | Literal["warn"] | None = None
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """The shortest x that brings `a @ x` closest to `b`, the squared errors, the rank, and the singular values."""
    left, right = double(a), double(b)
    cutoff = mat.epsilon(left) * max(mat.sides(a)) if rcond is None else -1 if isinstance(rcond, str) else rcond
    x, s, rank = least_squares(left, right, cutoff)
    return rounded(x, a, b), rounded(stated_residuals(left, right, x, rank), a, b), rank, rounded(s, a, b)


# Chains of products.


@function("matrix_power", module=MODULE, dtypes=lambda p: float_dtype(p.a.dtype) if p.n < 0 else p.a.dtype)
def matrix_power(a: NDArray, n: int) -> NDArray:
    """The product of `n` copies of `a`, or of `-n` copies of its inverse."""
    mat.side(a)
    if n == 0:
        return layout.broadcast_to(mat.identity(a), a.shape)
    result = base = systems.inverse(precise(a), True) if n < 0 else layout.widened(a)
    for bit in f"{abs(n):b}"[1:]:
        result = matmul(result, result)
        result = matmul(result, base) if bit == "1" else result
    return rounded(result, a) if n < 0 else layout.astype(result, a.dtype)


def _cheapest_cuts(lengths: list[int]) -> dict[tuple[int, int], int]:
    """For each run of a chain's matrices, where its last product divides it."""
    count = len(lengths) - 1
    costs, cuts = {(at, at + 1): 0 for at in range(count)}, {}
    for span in range(2, count + 1):
        for start, stop in zip(range(count), range(span, count + 1), strict=False):
            costs[start, stop], _, cuts[start, stop] = min(
                (
                    costs[start, at] + costs[at, stop] + lengths[start] * lengths[at] * lengths[stop],
                    abs(start + stop - 2 * at),
                    at,
                )
                for at in range(start + 1, stop)
            )
    return cuts


@function("multi_dot", module=MODULE, dtypes=rules.promoted("arrays"))
def multi_dot(arrays: Arrays) -> NDArray:
    """The product of a chain of matrices, in the cheapest order. The first and the last may be vectors."""
    if len(arrays) < 2:
        raise ValueError("needs at least two arrays")
    if len(arrays) == 2:
        return dot(*arrays)
    first, *middle, last = (layout.widened(each) for each in promoted(*arrays))
    chain = [mat.as_row(first) if first.ndim == 1 else first, *middle, mat.as_column(last) if last.ndim == 1 else last]
    if any(each.ndim != 2 for each in chain):
        raise LinAlgError("needs matrices, with perhaps a vector at either end")
    if any(a.shape[1] != b.shape[0] for a, b in itertools.pairwise(chain)):
        raise ValueError(f"the shapes {[each.shape for each in arrays]} do not form a chain")
    cuts = _cheapest_cuts([len(chain[0]), *[each.shape[1] for each in chain]])

    def product(start: int, stop: int) -> NDArray:
        at = cuts.get((start, stop))
        return chain[start] if at is None else dot(product(start, at), product(at, stop))

    result = layout.reshape(product(0, len(chain)), first.shape[:-1] + last.shape[1:])
    return layout.astype(result, result_dtype(arrays))
