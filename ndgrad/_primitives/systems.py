"""Linear systems and inverses, on batches of square matrices.

A primitive that works from LU factors takes their matrix too. The factors are constants, and the matrix gets the whole
gradient. So one factorization serves every order of derivative.
"""

from typing import Any

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._primitives import matrices as mat
from ndgrad._primitives.linalg import USES, is_differentiated, square_shape, whole_matrices
from ndgrad._primitives.matmul_no_nan import matmul_no_nan

PIVOTS: dict[str, Any] = dict(pivots=numpy.int64)


def _solution_shape(a: NDArray, b: NDArray, right: bool = False) -> Shape:
    if b.shape[:-2] != a.shape[:-2] or mat.sides(b)[right] != mat.side(a):
        raise ValueError(f"matrices of shape {a.shape} do not fit right-hand sides of shape {b.shape}")
    return b.shape


def _system_grad_composed(back: NDArray, x: NDArray, lower: bool | None, transposed: bool, right: bool) -> NDArray:
    if transposed == right:
        gradient = matmul_no_nan(-back, x, right, not right, sparse_a=True)
    else:
        gradient = matmul_no_nan(x, -back, right, not right, sparse_b=True)
    return gradient if lower is None else mat.triangle(gradient, lower)


def _factor_vjp(g: NDArray, other: NDArray, lower: bool | None, turned: bool, right: bool, sparse: bool) -> NDArray:
    g = -g if lower is None else -mat.triangle(g, lower)
    if right:
        return matmul_no_nan(other, g, False, not turned, sparse_a=sparse, sparse_b=True)
    return matmul_no_nan(g, other, turned, False, sparse_a=True, sparse_b=sparse)


# The gradient of a system's matrix, from its solution `x` and the gradient `back` of its right-hand side.
_system_grad = Primitive(
    "system_grad",
    shape=lambda _, x, lower, transposed, right: x.shape[:-2] + (x.shape[right - 2],) * 2,
    params=("lower", "transposed", "right"),
    vjp=dict(
        back=lambda g, x, lower, transposed, right: _factor_vjp(g, x, lower, transposed != right, right, False),
        x=lambda g, back, lower, transposed, right: _factor_vjp(g, back, lower, transposed == right, right, True),
    ),
    linear=("back", "x"),
    uses=dict(back=whole_matrices, x=whole_matrices),
    composition=_system_grad_composed,
)


def _triangular_vjp(
    g: NDArray, a: NDArray, out: NDArray, lower: bool, transposed: bool, right: bool, for_a: bool
) -> list[NDArray | None]:
    back = solve_triangle(a, g, lower, not transposed, right, sparse=True)
    return [_system_grad(back, out, lower, transposed, right) if for_a else None, back]


def whole_triangles(used: NDArray, lower: bool, input_shape: Shape) -> NDArray:
    return mat.triangle(whole_matrices(used, input_shape), lower)


# `for_a` says whether `a` needs its gradient, which may cost far more than that of `b`.
_triangular_solve = Primitive(
    "triangular_solve",
    shape=lambda a, b, lower, transposed, right, *_: _solution_shape(a, b, right),
    inputs=("a", "b"),
    params=("lower", "transposed", "right", "sparse", "for_a"),
    vjp=_triangular_vjp,
    uses=dict(a=whole_triangles, b=whole_matrices),
)


def solve_triangle(
    a: NDArray, b: NDArray, lower: bool, transposed: bool = False, right: bool = False, sparse: bool = False
) -> NDArray:
    """The x for which a triangle of `a`, perhaps `transposed`, times x is `b`; or with `right`, x times that.

    Each element reads only those that are solved before it. If `sparse`, zeros in `b` cancel a NaN in `a`.
    """
    return _triangular_solve(a, b, lower, transposed, right, sparse, is_differentiated(a))


def lu_shapes(a: NDArray) -> list[Shape | None]:
    return [square_shape(a), a.shape[:-1]]


_lu = Primitive("lu", shape=lu_shapes, outputs=("factors", "pivots"), dtype=[None, numpy.int64], vjp=dict(a=None))


def _solve_vjp(
    g: NDArray, a: NDArray, factors: NDArray, pivots: NDArray, out: NDArray, transposed: bool, for_a: bool
) -> list[NDArray | None]:
    back = _lu_solve(a, g, factors, pivots, not transposed, True, for_a)
    return [_system_grad(back, out, None, transposed, False) if for_a else None, back, None, None]


_lu_solve = Primitive(
    "lu_solve",
    shape=lambda a, b, *_: _solution_shape(a, b),
    inputs=("a", "b", "factors", "pivots"),
    params=("transposed", "sparse", "for_a"),
    dtypes=PIVOTS,
    vjp=_solve_vjp,
    uses=dict(a=whole_matrices, b=whole_matrices),
)


def solve(a: NDArray, b: NDArray) -> NDArray:
    return _lu_solve(a, b, *_lu(a), False, False, is_differentiated(a))


def _inverse_vjp(g: NDArray, out: NDArray) -> NDArray:
    # -out.T g out.T
    return _system_grad(_system_grad(-g, out, None, False, True), out, None, False, False)


_lu_inverse = Primitive(
    "lu_inverse",
    shape=square_shape,
    params=("strict",),
    dtypes=PIVOTS,
    vjp=dict(a=_inverse_vjp, factors=None, pivots=None),
    uses=USES,
)


def inverse(a: NDArray, strict: bool) -> NDArray:
    """Unless it is `strict`, a singular matrix gives NaN and no error."""
    return _lu_inverse(a, *_lu(a), strict)
