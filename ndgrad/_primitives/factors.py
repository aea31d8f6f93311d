"""Decompositions into several factors, and the pseudo-inverse.

Repeated values and lost rank leave some vectors undetermined. If the loss depends on those, the factors' gradients no
longer hold the matrix's, which is then NaN. docs/linalg.md lists the cases.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.engine import frozen
from ndgrad._primitives import layout, reduce, ties
from ndgrad._primitives import matrices as mat
from ndgrad._primitives.elementwise import equal, is_finite, logical_and, logical_not, nonzero, not_equal, where
from ndgrad._primitives.linalg import Gradients, attached, if_used, inverse, is_differentiated, solve_triangle, unless
from ndgrad._primitives.matmul_no_nan import matmul_no_nan
from ndgrad._primitives.matrices import as_column, as_row, columns, times, total, transposed
from ndgrad._primitives.ties import NOISE

Rule = Callable[[Gradients, NDArray, list[NDArray], float], NDArray]


def _qr_shapes(a: NDArray, complete: bool) -> list[Shape]:
    rows, width = mat.sides(a)
    inner = rows if complete else min(rows, width)
    return [(*a.shape[:-1], inner), (*a.shape[:-2], inner, width)]


def _eigen_shapes(a: NDArray, vectors: bool = True) -> list[Shape]:
    return [(*a.shape[:-2], mat.side(a)), *[a.shape] * vectors]


def _svd_shapes(a: NDArray, vectors: bool, complete: bool) -> list[Shape]:
    batch, least = a.shape[:-2], min(mat.sides(a))
    return [(*batch, least), *[(*batch, n, n if complete else least) for n in a.shape[-2:] if vectors]]


_qr = Primitive("qr", shape=_qr_shapes, params=("complete",), vjp=dict(a=None))
_eigh = Primitive("eigh", shape=_eigen_shapes, params=("vectors",), vjp=dict(a=None))
_eig = Primitive("eig", shape=lambda a, _: _eigen_shapes(a), params=("split",), vjp=dict(a=None))
_svd = Primitive("svd", shape=_svd_shapes, params=("vectors", "complete"), vjp=dict(a=None))


def _filled(gradients: Gradients, results: list[NDArray]) -> list[NDArray]:
    return [gradients[at] if at in gradients else mat.zeros(x.shape, x) for at, x in enumerate(results)]


def _epsilon(a: NDArray, dtype: DType | None) -> float:
    """The spacing of the results as the loss gets them, which is after they are rounded to `dtype`."""
    return float(numpy.finfo(numpy.float16).eps) if dtype is numpy.float16 else mat.epsilon(a)


def _tolerance(epsilon: float) -> float:
    """The share of a gradient that may be rounding error."""
    return max(0.003, epsilon**0.5)


def _recorded(a: NDArray, results: list[NDArray], rule: Rule, epsilon: float) -> list[NDArray]:
    """`attached`, where a matrix that the loss does not use gets zeros."""
    return attached(a, results, lambda heads, a, results: if_used(rule(heads, a, results, epsilon), *heads.values()))


def _used(*gradients: NDArray) -> NDArray:
    """A row that says in which columns any of them is not zero."""
    return not_equal(sum([total(not_equal(g, 0), -2) for g in gradients]), 0)


def _noise(values: NDArray) -> NDArray:
    return as_row(mat.largest(values, -1)) * (NOISE * mat.epsilon(values))


def _over_gaps(x: NDArray, values: NDArray, epsilon: float, g_values: NDArray, *g_vectors: NDArray) -> NDArray:
    """`x[i, j] / (values[j] - values[i])`, where `x` was computed from `g_vectors`, and `g_values` on the diagonal."""
    gaps, tied, tolerance = as_row(values) - as_column(values), ties.tied(values, epsilon), _tolerance(epsilon)
    quotients = x / where(tied, math.inf, gaps)  # a mask would hide NaN from `jvp`, which runs this rule backwards
    # Over a gap that is real but narrow, the rounding errors of `x` may still swamp the result.
    errors = sum([mat.largest(g, -2) for g in g_vectors]) * epsilon
    tolerated = (mat.largest(quotients, -2, -1) + mat.largest(as_row(g_values), -1)) * tolerance
    narrow = abs(gaps) <= mat.largest(as_row(values), -1) * (epsilon / tolerance)
    blurred = logical_and(narrow, errors > tolerated * abs(gaps))
    undetermined = logical_and(tied - mat.identity(gaps), _used(as_row(g_values), *g_vectors))
    return unless(where(tied, undetermined, blurred), quotients + mat.on_diagonal(g_values))


def _shared(g: NDArray, values: NDArray) -> NDArray:
    """Equal values share their gradient, as in `max`, so that it does not depend on which vectors LAPACK chose."""
    same = equal(as_row(values), as_column(values))
    # This is 0. In a second derivative it keeps the values' gradients from cancelling, as if they were unused.
    witness = as_row(g - layout.stop_gradient(g)) * mat.epsilon(g)
    return total(where(same, as_column(g), 0), -2) / total(same, -2) + witness


def _leading(q: NDArray, g: NDArray, count: int, epsilon: float) -> tuple[NDArray, NDArray]:
    """The first columns of an orthogonal `q`, and their gradient with that of the columns which complete them.

    Only the span of those is determined, so turning them within it must not change the loss.
    """
    width = q.shape[-1]
    if width == count:
        return q, g
    first, rest, g_rest = columns(q, 0, count), columns(q, count, width), columns(g, count, width)
    inside = times(transposed(rest), g_rest)
    turns = abs(inside - transposed(inside)) > mat.largest(g_rest, -2, -1) * min(
        NOISE * width * epsilon, _tolerance(epsilon)
    )
    return first, unless(turns, columns(g, 0, count) - times(rest, times(transposed(g_rest), first)))


def _independence(r: NDArray) -> NDArray:
    """A row with the share of each column that lies outside the span of those before it."""
    return abs(as_row(mat.diagonal(r))) / nonzero(mat.largest(columns(r, 0, min(r.shape[-2:])), -2))


def _lost_columns(r: NDArray) -> NDArray:
    """Every column is undetermined from the first that depends on those before it, or is not finite."""
    dependent = logical_not(_independence(r) > NOISE * mat.epsilon(r))
    return not_equal(reduce.cumsum(dependent, r.ndim - 1, False), 0)


def _qr_rule(gradients: Gradients, a: NDArray, results: list[NDArray], epsilon: float) -> NDArray:
    (q, r), (gq, gr), (rows, width) = results, _filled(gradients, results), mat.sides(a)
    count = min(max(rows - 1, 0), width)  # of the columns that give a vector; the last of a basis follows from them
    lost, gr = columns(_lost_columns(r), 0, count), mat.triangle(gr, False)
    used = _used(gq, transposed(gr))
    used = columns(used, 0, count) + total(columns(used, count, q.shape[-1]), -1)
    q, r = (where(is_finite(x), x, 0) for x in (q, r))  # such columns are lost, and must not spoil the others
    # The other columns of `a`, and the lost ones, are only projected on the vectors.
    others = layout.full((*lost.shape[:-1], width - count), 1, a.dtype, a.context)
    g_projected = where(layout.concat(lost, others, a.ndim - 1), gr, 0)
    direct = times(q, g_projected)
    q, gq = _leading(q, gq + matmul_no_nan(a, g_projected, False, True, sparse_b=True), count, epsilon)
    square, g_square = (columns(layout.narrow(x, a.ndim - 2, 0, count), 0, count) for x in (r, gr))
    g_square = where(lost, 0, g_square)
    stretch = times(square, transposed(g_square))
    middle = mat.mirrored(stretch - times(transposed(gq), q), True)
    solved = solve_triangle(where(lost, mat.identity(square), square), transposed(gq + times(q, middle)), False)
    # Near lost rank, the rounding errors of those terms may swamp the result.
    errors, tolerance = (mat.largest(gq, -2, -1) + mat.largest(stretch, -2, -1)) * epsilon, _tolerance(epsilon)
    swamped = errors > mat.largest(solved, -2, -1) * tolerance * abs(as_row(mat.diagonal(square)))
    blurred = logical_and(_independence(square) <= epsilon / tolerance, swamped)
    gradient = layout.concat(transposed(solved), mat.zeros((*a.shape[:-1], width - count), a), a.ndim - 1)
    undefined = where(lost, used, logical_and(blurred, used + _used(g_square)))
    return unless(undefined, gradient + direct)


def qr(a: NDArray, complete: bool, dtype: DType | None = None) -> list[NDArray]:
    """Here and below, `dtype` is the one that the caller will round the results to."""
    (q, r), epsilon = _qr(frozen(a), complete), _epsilon(a, dtype)
    if is_differentiated(a):
        q = ties.loosened(q, _lost_columns(r), epsilon)
    return _recorded(a, [q, r], _qr_rule, epsilon)


def _eigh_rule(gradients: Gradients, _: NDArray, results: list[NDArray], epsilon: float) -> NDArray:
    (w, v), (gw, gv) = results, _filled(gradients, results)
    if 1 not in gradients:
        return times(v * _shared(gw, w), transposed(v))
    turn = times(transposed(v), gv)
    middle = _over_gaps((turn - transposed(turn)) * 0.5, w, epsilon, gw, gv)
    return times(v, middle, transposed(v))


def eigh(a: NDArray, vectors: bool, dtype: DType | None = None) -> list[NDArray]:
    """Ascending eigenvalues of matrices that come from `symmetric`, and if wanted the vectors, as columns."""
    if not is_differentiated(a):
        return list(_eigh(frozen(a), vectors))
    (w, v), epsilon = _eigh(frozen(a), True), _epsilon(a, dtype)
    return _recorded(a, [w, ties.tilted(v, ties.tied(w, epsilon), epsilon)], _eigh_rule, epsilon)[: 1 + vectors]


def _eig_rule(gradients: Gradients, _: NDArray, results: list[NDArray], epsilon: float) -> NDArray:
    (w, v), (gw, gv), tolerance = results, _filled(gradients, results), _tolerance(epsilon)
    left = transposed(inverse(v, False))
    gaps, tied, errors = abs(as_row(w) - as_column(w)), ties.tied(w, epsilon), abs(as_row(gw))
    if 1 in gradients:
        along = gv - v * total(v * gv, -2)  # the vectors keep their length
        middle = _over_gaps(times(transposed(v), along), w, epsilon, gw, gv)
        errors = errors + where(tied, 0, mat.largest(gv, -2) / where(tied, 1, gaps))
    else:
        # A repeated value may split into complex ones, so only a loss that treats its copies alike is smooth.
        kink = logical_and(gaps <= _noise(w), abs(as_row(gw) - as_column(gw)) > _noise(gw))
        middle = unless(kink, mat.on_diagonal(gw))
    result = times(left, middle, transposed(v))
    # Near a defective matrix the vectors almost coincide, and their inverse magnifies the rounding errors.
    condition = mat.largest(left, -2, -1)
    swamped = mat.largest(errors, -2, -1) * condition * epsilon > mat.largest(result, -2, -1) * tolerance
    blurred, defective = logical_and(condition > epsilon**-0.25 / 2, swamped), condition > mat.epsilon(v) ** -0.75
    return unless(blurred + defective, result)


def eig(a: NDArray, split: float = 0, dtype: DType | None = None) -> list[NDArray]:
    """Real eigenvalues, and unit vectors as columns. An imaginary part up to `split` times the value is dropped."""
    (w, v), epsilon = _eig(frozen(a), split), _epsilon(a, dtype)
    if is_differentiated(a):
        v = ties.tilted(v, ties.tied(w, epsilon), epsilon, orthogonal=False)
    # Zero heads do not make a defective matrix unused, since its values move infinitely fast.
    return attached(a, [w, v], partial(_eig_rule, epsilon=epsilon))


def _svd_rule(gradients: Gradients, a: NDArray, results: list[NDArray], epsilon: float) -> NDArray:
    (s, u, v), (gs, gu, gv), least = results, _filled(gradients, results), min(a.shape[-2:])
    if list(gradients) == [0]:
        # A singular value of 0 is at a kink, and gets nothing. A smooth loss still has a second derivative there.
        weights = _shared(gs, s)
        weights = weights - where(as_row(s), 0, layout.stop_gradient(weights))
        return times(columns(u, 0, least) * weights, transposed(columns(v, 0, least)))
    (u, gu), (v, gv) = _leading(u, gu, least, epsilon), _leading(v, gv, least, epsilon)
    left, right = times(transposed(u), gu), times(transposed(v), gv)
    together, apart = ((x - transposed(x)) * 0.5 for x in (left + right, left - right))
    middle = _over_gaps(together, s, epsilon, gs, gu, gv) + apart / nonzero(as_row(s) + as_column(s))
    result = times(u, middle, transposed(v))
    if a.shape[-2] == a.shape[-1]:
        return result
    # The longer vectors can also turn out of their span.
    lost = as_row(s) <= _noise(s)
    if a.shape[-2] > a.shape[-1]:
        outward = times((gu - times(u, left)) / where(lost, 1, as_row(s)), transposed(v))
        return unless(logical_and(lost, _used(gu, as_row(gs))), result + outward)
    outward = times(u, transposed((gv - times(v, right)) / where(lost, 1, as_row(s))))
    return unless(logical_and(lost, _used(gv, as_row(gs))), result + outward)


def _tilted_svd(s: NDArray, u: NDArray, v: NDArray, epsilon: float) -> list[NDArray]:
    """Tied vectors turn together on both sides. Those of a value of 0 are also free on the longer side alone."""
    least, pairs, lost = s.shape[-1], ties.tied(s, epsilon), as_row(s) <= _noise(s)
    u, v = (
        layout.concat(ties.tilted(columns(x, 0, least), pairs, epsilon), columns(x, least, x.shape[-1]), x.ndim - 1)
        for x in (u, v)
    )
    if u.shape[-2] < v.shape[-2]:
        return [s, u, ties.loosened(v, lost, epsilon)]
    return [s, ties.loosened(u, lost, epsilon), v]


def svd(a: NDArray, vectors: bool, complete: bool = False, dtype: DType | None = None) -> list[NDArray]:
    """Descending singular values, and if wanted the left and the right vectors, both as columns."""
    if not is_differentiated(a):
        return list(_svd(frozen(a), vectors, complete and vectors))
    (s, u, v), epsilon = _svd(frozen(a), True, complete and vectors), _epsilon(a, dtype)
    return _recorded(a, _tilted_svd(s, u, v, epsilon), _svd_rule, epsilon)[: 1 + 2 * vectors]


def _reciprocals(s: NDArray, dropped: NDArray) -> NDArray:
    return where(dropped, 0, 1 / where(dropped, 1, s))


def _pinv_vjp(g: NDArray, a: NDArray, pt: NDArray) -> NDArray:
    """At constant rank, for the transposed pseudo-inverse `pt` and its gradient."""
    if a.shape[-2] < a.shape[-1]:  # so that no product is a square of the longer side
        return transposed(_pinv_vjp(transposed(g), transposed(a), transposed(pt)))
    p = transposed(pt)
    inner = times(p, g)
    outside = times(g - times(a, inner), times(p, pt))
    return outside + times(pt, inner - times(inner, times(p, a)) - transposed(inner))


def pinv(a: NDArray, cutoff: NDArray | float) -> list[NDArray]:
    """The pseudo-inverse without the singular values up to `cutoff` times the greatest, all values, and the rank.

    It has a rule of its own, because it is smooth where singular values repeat and their vectors are not.
    """
    (s, u, v), epsilon = _svd(frozen(a), True, False), mat.epsilon(a)
    limit, factors = mat.largest(s, -1) * cutoff, _tilted_svd(s, u, v, epsilon) if is_differentiated(a) else [s, u, v]
    dropped = s <= limit
    if dropped.shape != s.shape:
        raise ValueError(f"the cutoffs do not fit a batch of shape {a.shape[:-2]}")

    def rule(gradients: Gradients, a: NDArray, results: list[NDArray], epsilon: float) -> NDArray:
        g = transposed(gradients[0])
        # The gradient at constant rank takes the dropped values for 0. This is what they add.
        s, u, v = _recorded(a, factors, _svd_rule, epsilon)
        kept, small = _reciprocals(s, dropped), where(dropped, s, 0)
        ratio = as_column(small) * as_row(kept) + as_column(kept) * as_row(small)
        head, squares = times(transposed(u), g, v), as_row(kept * kept) + as_column(kept * kept)
        middle = squares * ratio * (ratio * head + transposed(head)) / (1 - ratio * ratio)
        jumps = as_row(equal(s, limit))  # as at a matrix of zeros, the least change would alter the rank
        return unless(jumps, _pinv_vjp(g, a, transposed(results[0])) + times(u, middle, transposed(v)))

    inverted = _recorded(a, [times(v * as_row(_reciprocals(s, dropped)), transposed(u))], rule, epsilon)[0]
    rank = layout.reshape(total(logical_not(dropped), -1), a.shape[:-2])
    return [inverted, _recorded(a, factors, _svd_rule, epsilon)[0], rank]
