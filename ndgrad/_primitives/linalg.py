"""Linear systems and determinants, on batches of square matrices."""

import math
from collections.abc import Callable

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.write import needs_gradient
from ndgrad._cpu.linalg import DOUBLE_EPSILON
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives import matrices as mat
from ndgrad._primitives.elementwise import is_finite, logical_or, multiply_no_nan, not_equal, where
from ndgrad._primitives.matmul_no_nan import matmul_no_nan
from ndgrad._primitives.matrices import total, transposed

Gradients = tuple[NDArray | None, ...]  # of several outputs
SINGULAR = 1 / (64 * DOUBLE_EPSILON)  # from this condition number on, LAPACK's inverse may be mostly rounding error


def is_differentiated(*arrays: NDArray) -> bool:
    return any(map(needs_gradient, arrays))


def _any_per_matrix(shape: Shape, *results: NDArray) -> NDArray:
    """For each matrix in an array of `shape`, whether any of its `results` is not zero."""
    batch = shape[:-2]
    rows = [layout.reshape(x, (*batch, 1, math.prod(x.shape[len(batch) :]))) for x in results]
    return not_equal(sum([total(not_equal(row, 0), -1) for row in rows]), 0)


def whole_matrices(used: NDArray | Gradients, input_shape: Shape) -> NDArray:
    """The `uses` rule of a primitive with one output or several, each of whose elements reads all of its matrix."""
    results = present(used) if isinstance(used, tuple) else [used]
    return layout.broadcast_to(_any_per_matrix(input_shape, *results), input_shape)


def present(gradients: Gradients) -> list[NDArray]:
    return [each for each in gradients if each is not None]


def unless(undefined: NDArray, gradient: NDArray) -> NDArray:
    """NaN throughout each matrix for which `undefined` holds anywhere. As a factor, it reaches higher orders too."""
    return gradient * where(total(undefined, -2, -1), math.nan, 1)


def if_used(gradient: NDArray, *heads: NDArray) -> NDArray:
    """Zero in place of NaN for each matrix whose `heads` are all zero. Finite elements keep their derivatives."""
    return where(logical_or(_any_per_matrix(gradient.shape, *heads), is_finite(gradient)), gradient, 0)


def _square(a: NDArray, *_: object) -> Shape:
    mat.side(a)
    return a.shape


def _solution_shape(a: NDArray, b: NDArray, *_: object) -> Shape:
    if b.shape[:-1] != _square(a)[:-1]:
        raise ValueError(f"matrices of shape {a.shape} do not fit right-hand sides of shape {b.shape}")
    return b.shape


def _solve_vjp(g: NDArray, a: NDArray, out: NDArray) -> list[NDArray]:
    back = if_used(solve(transposed(a), g), g)
    return [-matmul_no_nan(back, out, False, True, sparse_a=True), back]


def _substitute_vjp(g: NDArray, a: NDArray, out: NDArray) -> list[NDArray]:
    back = solve_triangle(transposed(a), g, True, sparse=True)
    return [-matmul_no_nan(back, out, False, True, sparse_a=True), back]


def _inverse_vjp(g: NDArray, out: NDArray) -> NDArray:
    return -matmul_no_nan(out, matmul_no_nan(g, out, False, True, sparse_a=True), True, False, sparse_b=True)


_USES = dict(a=whole_matrices, b=whole_matrices)
solve = Primitive("solve", shape=_solution_shape, inputs=("a", "b"), vjp=_solve_vjp, uses=_USES)
# `solve` for an upper triangle.
_substitute = Primitive(
    "substitute", shape=_solution_shape, inputs=("a", "b"), params=("sparse",), vjp=_substitute_vjp, uses=_USES
)
# Unless it is `strict`, a singular matrix gives NaN and no error.
inverse = Primitive("inverse", shape=_square, params=("strict",), vjp=dict(a=_inverse_vjp), uses=_USES)


def solve_triangle(a: NDArray, b: NDArray, lower: bool, sparse: bool = False) -> NDArray:
    """Each row of the result reads only the rows before it. If `sparse`, zeros in `b` cancel a NaN in `a`."""
    if not lower:
        return _substitute(mat.triangle(a, False), b, sparse)
    return mat.backwards(solve_triangle(mat.backwards(a, -2, -1), mat.backwards(b, -2), False, sparse), -2)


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
symmetric = Primitive("symmetric", forward=_mirrored, params=("lower",), vjp=dict(a=_symmetric_vjp), uses=_USES)


def _cholesky_vjp(g: NDArray, out: NDArray) -> NDArray:
    # The other elements do not depend on those that are not finite, so any stand-in will do unless the loss uses one.
    g, known = mat.triangle(g, True), is_finite(out) * is_finite(mat.as_row(mat.diagonal(out)))
    upper = transposed(where(known, out, mat.identity(out)))
    middle = mat.mirrored(mat.times(upper, g), True) * 0.5
    gradient = solve_triangle(upper, transposed(solve_triangle(upper, middle, False)), False)
    return unless(where(known, 0, not_equal(g, 0)), gradient)


# Of matrices that come from `symmetric`.
cholesky = Primitive("cholesky", shape=_square, vjp=dict(a=_cholesky_vjp), uses=_USES)


def _as_direction(g: NDArray) -> NDArray:
    return layout.reshape(g, (*g.shape[:-2], 1, *g.shape[-2:]))


def with_direction(directions: NDArray, g: NDArray) -> NDArray:
    return layout.concat(directions, _as_direction(g), g.ndim - 2)


def for_each_direction(gradient: Callable[[NDArray], NDArray], directions: NDArray) -> NDArray:
    """The gradient of `directions`, where that of each is `gradient` of all the others."""
    axis, count = directions.ndim - 3, directions.shape[-3]
    ring = layout.concat(directions, directions, axis)
    others = [layout.narrow(ring, axis, at + 1, count - 1) for at in range(count)]
    return layout.concat(*[_as_direction(gradient(each)) for each in others], axis) if count else directions


def _cofactors_vjp(g: NDArray, a: NDArray, directions: NDArray) -> NDArray:
    return if_used(cofactors(a, with_direction(directions, g)), g)


def _directions_vjp(g: NDArray, a: NDArray, directions: NDArray) -> NDArray:
    return for_each_direction(lambda others: _cofactors_vjp(g, a, others), directions)


# The determinant's gradient, differentiated once along each matrix on the last axis but two of `directions`.
# Higher derivatives are symmetric in their directions, so every order is this one primitive, at any rank.
cofactors = Primitive("cofactors", shape=_square, vjp=dict(a=_cofactors_vjp, directions=_directions_vjp))


def _for_each_matrix(g: NDArray) -> NDArray:
    return layout.reshape(g, (*g.shape, 1, 1))


def _det_vjp(g: NDArray, a: NDArray) -> NDArray:
    return multiply_no_nan(_for_each_matrix(g), cofactors(a, mat.zeros((*a.shape[:-2], 0, *a.shape[-2:]), a)))


det = Primitive("det", shape=lambda a: _square(a)[:-2], vjp=dict(a=_det_vjp), uses=_USES)


def _slogdet_vjp(g: Gradients, a: NDArray) -> NDArray | None:
    _, g_logarithm = g
    if g_logarithm is None:
        return None
    slopes = transposed(inverse(a, False))
    condition = total(abs(layout.stop_gradient(a * slopes)), -2, -1)  # of the determinant; no scaling changes it
    return multiply_no_nan(_for_each_matrix(g_logarithm), unless(condition > SINGULAR, slopes))


_slogdet = Primitive(
    "slogdet",
    shape=lambda a: [_square(a)[:-2]] * 2,
    outputs=("sign", "logarithm"),
    vjp=dict(a=_slogdet_vjp),
    uses=_USES,
)


def slogdet(a: NDArray) -> list[NDArray]:
    sign, logarithm = _slogdet(a)
    return [layout.stop_gradient(sign), logarithm]
