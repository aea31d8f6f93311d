"""Decompositions into several factors, and the pseudo-inverse.

Repeated values and lost rank leave some vectors undetermined. If the loss depends on those, the factors' gradients no
longer hold the matrix's, which is then NaN. docs/linalg.md lists the cases.
"""

import math

from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.engine import frozen
from ndgrad._cpu.linalg import DOUBLE_EPSILON
from ndgrad._primitives import layout, reduce
from ndgrad._primitives import matrices as mat
from ndgrad._primitives.elementwise import equal, logical_and, logical_not, nonzero, not_equal, where
from ndgrad._primitives.linalg import Gradients, attached, inverse, is_differentiated, solve_triangle
from ndgrad._primitives.matrices import as_column, as_row, columns, times, total, transposed
from ndgrad._types import Shape

_NOISE = 8  # in units of the last place: what is smaller than this may be nothing but rounding
_TOLERATED = 0.003  # the share of a gradient that may be rounding error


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


def unless(undefined: NDArray, gradient: NDArray) -> NDArray:
    """NaN throughout each matrix for which `undefined` holds anywhere. As a factor, it reaches higher orders too."""
    return gradient * where(total(undefined, -2, -1), math.nan, 1)


def _used(*gradients: NDArray) -> NDArray:
    """A row that says in which columns any of them is not zero."""
    return not_equal(sum([total(not_equal(g, 0), -2) for g in gradients]), 0)


def _noise(values: NDArray) -> NDArray:
    return as_row(mat.largest(values, -1)) * (_NOISE * mat.epsilon(values))


def _over_gaps(x: NDArray, values: NDArray, g_values: NDArray, *g_vectors: NDArray) -> NDArray:
    """`x[i, j] / (values[j] - values[i])` off the diagonal, for an `x` that was computed from `g_vectors`."""
    row, column, epsilon = as_row(values), as_column(values), mat.epsilon(values)
    gaps, reach = row - column, mat.largest(row, -1)
    # LAPACK errs in proportion to the greatest value, and rounding its results in proportion to each.
    tied = abs(gaps) <= (abs(row) + abs(column)) * (_NOISE * epsilon / 2) + reach * (
        (_NOISE + row.shape[-1]) * DOUBLE_EPSILON
    )
    result = where(tied, 0, x / where(tied, 1, gaps))
    # Over a gap that is real but narrow, the rounding errors of `x` may still swamp the result.
    errors = sum([mat.largest(g, -2) for g in g_vectors]) * epsilon
    tolerated = (mat.largest(result, -2, -1) + mat.largest(as_row(g_values), -1)) * _TOLERATED
    blurred = logical_and(abs(gaps) <= reach * (epsilon / _TOLERATED), errors > tolerated * abs(gaps))
    undetermined = logical_and(tied - mat.identity(gaps), _used(as_row(g_values), *g_vectors))
    return unless(where(tied, undetermined, blurred), result)


def _shared(g: NDArray, values: NDArray) -> NDArray:
    """Equal values share their gradient, as in `max`, so that it does not depend on which vectors LAPACK chose."""
    same = equal(as_row(values), as_column(values))
    return total(where(same, as_column(g), 0), -2) / total(same, -2)


def _leading(q: NDArray, g: NDArray, count: int) -> tuple[NDArray, NDArray]:
    """The first columns of an orthogonal `q`, and their gradient with that of the columns which complete them.

    Only the span of those is determined, so turning them within it must not change the loss.
    """
    width = q.shape[-1]
    if width == count:
        return q, g
    first, rest, g_rest = columns(q, 0, count), columns(q, count, width), columns(g, count, width)
    inside = times(transposed(rest), g_rest)
    turns = abs(inside - transposed(inside)) > mat.largest(g_rest, -2, -1) * (_NOISE * width * mat.epsilon(q))
    return first, unless(turns, columns(g, 0, count) - times(rest, times(transposed(g_rest), first)))


def _qr_rule(gradients: Gradients, a: NDArray, results: list[NDArray]) -> NDArray:
    (q, r), (gq, gr), width, least = results, _filled(gradients, results), a.shape[-1], min(a.shape[-2:])
    q, gq = _leading(q, gq, least)
    r, gr = (layout.narrow(each, a.ndim - 2, 0, least) for each in (r, mat.triangle(gr, False)))
    square, g_beyond = columns(r, 0, least), columns(gr, least, width)
    # Every column is undetermined from the first that depends on those before it.
    dependent = abs(as_row(mat.diagonal(square))) <= mat.largest(square, -2) * (_NOISE * mat.epsilon(a))
    lost = not_equal(reduce.cumsum(dependent, a.ndim - 1, False), 0)
    used = _used(gq, columns(gr, 0, least)) + total(_used(g_beyond), -1)
    gq = gq + times(columns(a, least, width), transposed(g_beyond))
    middle = mat.mirrored(times(square, transposed(columns(gr, 0, least))) - times(transposed(gq), q), True)
    solved = solve_triangle(where(lost, mat.identity(square), square), transposed(gq + times(q, middle)), False)
    return unless(logical_and(lost, used), layout.concat(transposed(solved), times(q, g_beyond), a.ndim - 1))


def qr(a: NDArray, complete: bool) -> list[NDArray]:
    return attached(a, _qr(frozen(a), complete), _qr_rule)


def _eigh_rule(gradients: Gradients, _: NDArray, results: list[NDArray]) -> NDArray:
    (w, v), (gw, gv) = results, _filled(gradients, results)
    if 1 not in gradients:
        return times(v * _shared(gw, w), transposed(v))
    turn = times(transposed(v), gv)
    middle = _over_gaps((turn - transposed(turn)) * 0.5, w, gw, gv)
    return times(v, middle + mat.on_diagonal(gw), transposed(v))


def eigh(a: NDArray, vectors: bool) -> list[NDArray]:
    """Ascending eigenvalues of matrices that come from `symmetric`, and if wanted the vectors, as columns."""
    return attached(a, _eigh(frozen(a), vectors or is_differentiated(a)), _eigh_rule)[: 1 + vectors]


def _eig_rule(gradients: Gradients, _: NDArray, results: list[NDArray]) -> NDArray:
    (w, v), (gw, gv) = results, _filled(gradients, results)
    left, middle = transposed(inverse(v, False)), mat.on_diagonal(gw)
    if 1 in gradients:
        along = gv - v * total(v * gv, -2)  # the vectors keep their length
        middle = middle + _over_gaps(times(transposed(v), along), w, gw, gv)
    else:
        # A repeated value may split into complex ones, so only a loss that treats its copies alike is smooth.
        tied = abs(as_row(w) - as_column(w)) <= _noise(w)
        middle = unless(logical_and(tied, abs(as_row(gw) - as_column(gw)) > _noise(gw)), middle)
    defective = abs(left) > mat.epsilon(v) ** -0.75
    return unless(defective, times(left, middle, transposed(v)))


def eig(a: NDArray, split: float = 0) -> list[NDArray]:
    """Real eigenvalues, and unit vectors as columns. An imaginary part up to `split` times the value is dropped."""
    return attached(a, _eig(frozen(a), split), _eig_rule)


def _svd_rule(gradients: Gradients, a: NDArray, results: list[NDArray]) -> NDArray:
    (s, u, v), (gs, gu, gv), least = results, _filled(gradients, results), min(a.shape[-2:])
    if list(gradients) == [0]:
        # A singular value of 0 is at a kink, and gets nothing. A smooth loss still has a second derivative there.
        weights = _shared(gs, s)
        weights = weights - where(as_row(s), 0, layout.stop_gradient(weights))
        return times(columns(u, 0, least) * weights, transposed(columns(v, 0, least)))
    (u, gu), (v, gv) = _leading(u, gu, least), _leading(v, gv, least)
    left, right = times(transposed(u), gu), times(transposed(v), gv)
    together, apart = ((x - transposed(x)) * 0.5 for x in (left + right, left - right))
    middle = _over_gaps(together, s, gs, gu, gv) + apart / nonzero(as_row(s) + as_column(s)) + mat.on_diagonal(gs)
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


def svd(a: NDArray, vectors: bool, complete: bool = False) -> list[NDArray]:
    """Descending singular values, and if wanted the left and the right vectors, both as columns."""
    results = _svd(frozen(a), vectors or is_differentiated(a), complete and vectors)
    return attached(a, results, _svd_rule)[: 1 + 2 * vectors]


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
    factors = _svd(frozen(a), True, False)
    s, u, v = factors
    dropped = s <= mat.largest(s, -1) * cutoff
    if dropped.shape != s.shape:
        raise ValueError(f"the cutoffs do not fit a batch of shape {a.shape[:-2]}")

    def rule(gradients: Gradients, a: NDArray, results: list[NDArray]) -> NDArray:
        g = transposed(gradients[0])
        # The gradient at constant rank takes the dropped values for 0. This is what they add.
        s, u, v = attached(a, factors, _svd_rule)
        kept, small = _reciprocals(s, dropped), where(dropped, s, 0)
        ratio = as_column(small) * as_row(kept) + as_column(kept) * as_row(small)
        head, squares = times(transposed(u), g, v), as_row(kept * kept) + as_column(kept * kept)
        middle = squares * ratio * (ratio * head + transposed(head)) / (1 - ratio * ratio)
        return _pinv_vjp(g, a, transposed(results[0])) + times(u, middle, transposed(v))

    inverted = attached(a, [times(v * as_row(_reciprocals(s, dropped)), transposed(u))], rule)[0]
    rank = layout.reshape(total(logical_not(dropped), -1), a.shape[:-2])
    return [inverted, attached(a, factors, _svd_rule)[0], rank]
