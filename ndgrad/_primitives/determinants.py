"""Determinants of batches of matrices. As in systems.py, gradients reuse the LU factors."""

from collections.abc import Callable

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._primitives import layout
from ndgrad._primitives.elementwise import multiply_no_nan
from ndgrad._primitives.layout import stop_gradient
from ndgrad._primitives.linalg import SINGULAR, USES, Gradients, if_used, square_shape
from ndgrad._primitives.matmul_no_nan import matmul_no_nan
from ndgrad._primitives.systems import PIVOTS, lu_shapes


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
cofactors = Primitive("cofactors", shape=square_shape, vjp=dict(a=_cofactors_vjp, directions=_directions_vjp))


def _for_each_matrix(g: NDArray) -> NDArray:
    return layout.reshape(g, (*g.shape, 1, 1))


def _lu_cofactors_vjp(g: NDArray, a: NDArray) -> NDArray:
    return if_used(cofactors(a, _as_direction(g)), g)


# `cofactors` without directions.
_lu_cofactors = Primitive(
    "lu_cofactors",
    shape=square_shape,
    dtypes=PIVOTS,
    vjp=dict(a=_lu_cofactors_vjp, factors=None, pivots=None, determinant=None),
)


def _det_vjp(g: Gradients, a: NDArray, factors: NDArray, pivots: NDArray, determinant: NDArray) -> NDArray | None:
    if g[2] is None:
        return None
    slopes = _lu_cofactors(a, stop_gradient(factors), pivots, stop_gradient(determinant))
    return multiply_no_nan(_for_each_matrix(g[2]), slopes)


_det = Primitive(
    "det",
    shape=lambda a: [*lu_shapes(a), a.shape[:-2]],
    outputs=("factors", "pivots", "determinant"),
    dtype=[None, numpy.int64, None],
    vjp=dict(a=_det_vjp),
    uses=USES,
)


def det(a: NDArray) -> NDArray:
    _, _, determinant = _det(a)
    return determinant


def _slopes_vjp(g: NDArray, out: NDArray) -> NDArray:
    return -matmul_no_nan(matmul_no_nan(out, g, False, True, sparse_b=True), out, sparse_a=True)


# The transposed inverse, or NaN if the determinant's condition is over the `limit`.
_log_det_slopes = Primitive(
    "log_det_slopes",
    shape=square_shape,
    params=("limit",),
    dtypes=PIVOTS,
    vjp=dict(a=_slopes_vjp, factors=None, pivots=None),
    uses=USES,
)


def _slogdet_vjp(g: Gradients, a: NDArray, factors: NDArray, pivots: NDArray) -> NDArray | None:
    if g[3] is None:
        return None
    return multiply_no_nan(_for_each_matrix(g[3]), _log_det_slopes(a, stop_gradient(factors), pivots, SINGULAR))


_slogdet = Primitive(
    "slogdet",
    shape=lambda a: [*lu_shapes(a), a.shape[:-2], a.shape[:-2]],
    outputs=("factors", "pivots", "sign", "logarithm"),
    dtype=[None, numpy.int64, None, None],
    vjp=dict(a=_slogdet_vjp),
    uses=USES,
)


def slogdet(a: NDArray) -> list[NDArray]:
    _, _, sign, logarithm = _slogdet(a)
    return [stop_gradient(sign), logarithm]
