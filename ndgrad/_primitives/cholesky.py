"""Symmetric matrices that one triangle describes, their Cholesky factors, and the inverses that follow from those."""

from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.replay import Replayed
from ndgrad._primitives import elementwise
from ndgrad._primitives import matrices as mat
from ndgrad._primitives.elementwise import is_finite, not_equal, where
from ndgrad._primitives.linalg import USES, square_shape, unless
from ndgrad._primitives.matmul_no_nan import matmul_no_nan
from ndgrad._primitives.matrices import transposed
from ndgrad._primitives.systems import solve_triangle, whole_triangles


def _mirrored(a: NDArray, lower: bool) -> NDArray:
    mat.side(a)
    return mat.mirrored(a, lower)


def _symmetric_vjp(g: NDArray, a: NDArray, lower: bool) -> NDArray:
    """Where `a` is symmetric already, both triangles share the gradient, as in MXNet. Elsewhere that would be wrong."""
    shared = (g + transposed(g)) * 0.5
    # Each pair has its own scale, so that a large element elsewhere hides no difference.
    sizes, roots = abs(a), elementwise.sqrt(abs(mat.diagonal(a)))
    scales = elementwise.minimum(sizes, transposed(sizes)) + mat.as_column(roots) * mat.as_row(roots)
    close = abs(a - transposed(a)) <= scales * mat.epsilon(a) ** 0.5
    alike = 1 - mat.largest(1 - close, -2, -1)
    return where(alike, shared, mat.triangle(shared, lower) * (2 - mat.identity(a)))


# The symmetric matrices that one triangle of `a` describes.
symmetric = Primitive(
    "symmetric", forward=Replayed(_mirrored), params=("lower",), vjp=dict(a=_symmetric_vjp), uses=USES
)


def _cholesky_grad_composed(g: NDArray, factor: NDArray, a: NDArray, lower: bool) -> NDArray:
    # The other elements do not depend on those that are not finite, so any stand-in will do unless the loss uses one.
    g, known = mat.triangle(g, True), is_finite(factor) * is_finite(mat.as_row(mat.diagonal(factor)))
    factor = where(known, factor, mat.identity(factor))
    middle = mat.mirrored(mat.times(transposed(factor), g), True) * 0.5
    gradient = solve_triangle(factor, solve_triangle(factor, middle, True, transposed=True), True, right=True)
    return _symmetric_vjp(unless(where(known, 0, not_equal(g, 0)), gradient), a, lower)


_cholesky_grad = Primitive(
    "cholesky_grad",
    shape=square_shape,
    inputs=("g", "factor", "a"),
    params=("lower",),
    composition=_cholesky_grad_composed,
)
# The lower factor of `symmetric(a, lower)`.
cholesky = Primitive(
    "cholesky",
    shape=square_shape,
    params=("lower",),
    vjp=dict(a=lambda g, out, a, lower: _cholesky_grad(g, out, a, lower)),
    uses=USES,
)


def _cholesky_inverse_vjp(g: NDArray, a: NDArray, out: NDArray, lower: bool) -> NDArray:
    # For a lower factor L, this is -out (g + g.T) out L, and out L is the inverse of L.T.
    pulled = matmul_no_nan(out, -g - transposed(g), sparse_b=True)
    solved = solve_triangle(a, pulled, lower, transposed=lower, right=True, sparse=True)
    return mat.triangle(solved if lower else transposed(solved), lower)


# The inverse of the matrix whose Cholesky factor is a triangle of `a`.
cholesky_inverse = Primitive(
    "cholesky_inverse",
    shape=square_shape,
    params=("lower",),
    vjp=dict(a=_cholesky_inverse_vjp),
    uses=dict(a=whole_triangles),
)
