"""Decompositions into several factors, and the pseudo-inverse.

Repeated values and lost rank leave some vectors undetermined. If the loss depends on those, the factors' gradients no
longer hold the matrix's, which is then NaN. docs/linalg.md lists the cases.
"""

import math

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.dtypes import NARROW_FLOATS, row_of
from ndgrad._core.replay import Replayed
from ndgrad._primitives import layout, reduce, ties
from ndgrad._primitives import matrices as mat
from ndgrad._primitives.elementwise import equal, is_finite, logical_and, logical_not, nonzero, not_equal, where
from ndgrad._primitives.linalg import USES, Gradients, if_used, is_differentiated, present, unless
from ndgrad._primitives.matmul_no_nan import matmul_no_nan
from ndgrad._primitives.matrices import as_column, as_row, columns, times, total, transposed
from ndgrad._primitives.systems import inverse, solve_triangle
from ndgrad._primitives.ties import NOISE

Factors = tuple[NDArray, ...]


def _qr_shapes(a: NDArray, complete: bool) -> list[Shape | None]:
    rows, width = mat.sides(a)
    inner = rows if complete else min(rows, width)
    return [(*a.shape[:-1], inner), (*a.shape[:-2], inner, width)]


def _eigen_shapes(a: NDArray, vectors: bool = True) -> list[Shape | None]:
    return [(*a.shape[:-2], mat.side(a)), a.shape if vectors else None]


def _svd_shapes(a: NDArray, vectors: bool, complete: bool) -> list[Shape | None]:
    batch, least = a.shape[:-2], min(mat.sides(a))
    return [(*batch, least), *[(*batch, n, n if complete else least) if vectors else None for n in a.shape[-2:]]]


# LAPACK's factors. Where a gradient is needed, each is wrapped in a primitive that also tilts them; see ties.py.
_qr = Primitive("qr", shape=_qr_shapes, params=("complete",), outputs=("q", "r"), vjp=dict(a=None))
_eigh = Primitive("eigh", shape=_eigen_shapes, params=("vectors",), outputs=("w", "v"), vjp=dict(a=None))
_eig = Primitive("eig", shape=lambda a, _: _eigen_shapes(a), params=("split",), outputs=("w", "v"), vjp=dict(a=None))
_svd = Primitive("svd", shape=_svd_shapes, params=("vectors", "complete"), outputs=("s", "u", "v"), vjp=dict(a=None))


def _filled(g: Gradients, out: Factors) -> list[NDArray]:
    return [mat.zeros(x.shape, x) if gradient is None else gradient for gradient, x in zip(g, out, strict=True)]


def _epsilon(a: NDArray, dtype: DType | None) -> float:
    """The spacing of the results as the loss gets them, which is after they are rounded to `dtype`."""
    return 2.0 ** (1 - row_of(dtype).digits) if dtype in NARROW_FLOATS else mat.epsilon(a)


def _tolerance(epsilon: float) -> float:
    """The share of a gradient that may be rounding error."""
    return max(0.003, epsilon**0.5)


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
    anchor = as_row(g - layout.stop_gradient(g)) * mat.epsilon(g)
    return total(where(same, as_column(g), 0), -2) / total(same, -2) + anchor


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


def _qr_vjp(g: Gradients, a: NDArray, out: Factors, epsilon: float) -> NDArray:
    (q, r), (gq, gr), (rows, width) = out, _filled(g, out), mat.sides(a)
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
    return if_used(unless(undefined, gradient + direct), *present(g))


def _qr_forward(a: NDArray, complete: bool, epsilon: float) -> Factors:
    q, r = _qr(a, complete)
    return ties.loosened(q, _lost_columns(r), epsilon), r


_tilted_qr = Primitive(
    "tilted_qr",
    forward=Replayed(_qr_forward),
    params=("complete", "epsilon"),
    outputs=("q", "r"),
    vjp=dict(a=_qr_vjp),
    uses=USES,
)


def qr(a: NDArray, complete: bool, dtype: DType | None = None) -> list[NDArray]:
    """Here and below, `dtype` is the one that the caller will round the results to."""
    return list(_tilted_qr(a, complete, _epsilon(a, dtype)) if is_differentiated(a) else _qr(a, complete))


def _eigh_forward(a: NDArray, epsilon: float) -> Factors:
    w, v = _eigh(a, True)
    return w, ties.tilted(v, ties.tied(w, epsilon), epsilon)


def _eigh_vjp(g: Gradients, out: Factors, epsilon: float) -> NDArray:
    (w, v), (gw, gv) = out, _filled(g, out)
    if g[1] is None:
        return if_used(times(v * _shared(gw, w), transposed(v)), gw)
    turn = times(transposed(v), gv)
    middle = _over_gaps((turn - transposed(turn)) * 0.5, w, epsilon, gw, gv)
    return if_used(times(v, middle, transposed(v)), *present(g))


_tilted_eigh = Primitive(
    "tilted_eigh",
    forward=Replayed(_eigh_forward),
    params=("epsilon",),
    outputs=("w", "v"),
    vjp=dict(a=_eigh_vjp),
    uses=USES,
)


def eigh(a: NDArray, vectors: bool, dtype: DType | None = None) -> list[NDArray]:
    """Ascending eigenvalues of matrices that come from `symmetric`, and if wanted the vectors, as columns."""
    factors = _tilted_eigh(a, _epsilon(a, dtype)) if is_differentiated(a) else _eigh(a, vectors)
    return list(factors[: 1 + vectors])


def _eig_forward(a: NDArray, split: float, epsilon: float) -> Factors:
    w, v = _eig(a, split)
    return w, ties.tilted(v, ties.tied(w, epsilon), epsilon, orthogonal=False)


def _eig_vjp(g: Gradients, out: Factors, epsilon: float) -> NDArray:
    """Zero gradients do not make a defective matrix unused, since its values move infinitely fast."""
    (w, v), (gw, gv), tolerance = out, _filled(g, out), _tolerance(epsilon)
    left = transposed(inverse(v, False))
    gaps, tied, errors = abs(as_row(w) - as_column(w)), ties.tied(w, epsilon), abs(as_row(gw))
    if g[1] is not None:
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


_tilted_eig = Primitive(
    "tilted_eig",
    forward=Replayed(_eig_forward),
    params=("split", "epsilon"),
    outputs=("w", "v"),
    vjp=dict(a=_eig_vjp),
    uses=USES,
)


def eig(a: NDArray, split: float = 0, dtype: DType | None = None) -> list[NDArray]:
    """Real eigenvalues, and unit vectors as columns. An imaginary part up to `split` times the value is dropped."""
    return list(_tilted_eig(a, split, _epsilon(a, dtype)) if is_differentiated(a) else _eig(a, split))


def _svd_gradient(g: Gradients, a: NDArray, out: Factors, epsilon: float) -> NDArray:
    (s, u, v), (gs, gu, gv), least = out, _filled(g, out), min(a.shape[-2:])
    if g[1] is None and g[2] is None:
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


def _svd_vjp(g: Gradients, a: NDArray, out: Factors, epsilon: float) -> NDArray:
    return if_used(_svd_gradient(g, a, out, epsilon), *present(g))


def _with_tilted_vectors(s: NDArray, u: NDArray, v: NDArray, epsilon: float) -> Factors:
    """Tied vectors turn together on both sides. Those of a value of 0 are also free on the longer side alone."""
    least, pairs, lost = s.shape[-1], ties.tied(s, epsilon), as_row(s) <= _noise(s)
    u, v = (
        layout.concat(ties.tilted(columns(x, 0, least), pairs, epsilon), columns(x, least, x.shape[-1]), x.ndim - 1)
        for x in (u, v)
    )
    if u.shape[-2] < v.shape[-2]:
        return s, u, ties.loosened(v, lost, epsilon)
    return s, ties.loosened(u, lost, epsilon), v


def _svd_forward(a: NDArray, complete: bool, epsilon: float) -> Factors:
    s, u, v = _svd(a, True, complete)
    return _with_tilted_vectors(s, u, v, epsilon)


_tilted_svd = Primitive(
    "tilted_svd",
    forward=Replayed(_svd_forward),
    params=("complete", "epsilon"),
    outputs=("s", "u", "v"),
    vjp=dict(a=_svd_vjp),
    uses=USES,
)


def svd(a: NDArray, vectors: bool, complete: bool = False, dtype: DType | None = None) -> list[NDArray]:
    """Descending singular values, and if wanted the left and the right vectors, both as columns."""
    complete = complete and vectors
    factors = _tilted_svd(a, complete, _epsilon(a, dtype)) if is_differentiated(a) else _svd(a, vectors, complete)
    return list(factors[: 1 + 2 * vectors])


def _reciprocals(s: NDArray, dropped: NDArray) -> NDArray:
    return where(dropped, 0, 1 / where(dropped, 1, s))


def _at_constant_rank(g: NDArray, a: NDArray, pt: NDArray) -> NDArray:
    """The gradient of `a`, for its transposed pseudo-inverse `pt` and its gradient."""
    if a.shape[-2] < a.shape[-1]:  # so that no product is a square of the longer side
        return transposed(_at_constant_rank(transposed(g), transposed(a), transposed(pt)))
    p = transposed(pt)
    inner = times(p, g)
    outside = times(g - times(a, inner), times(p, pt))
    return outside + times(pt, inner - times(inner, times(p, a)) - transposed(inner))


def _limit(s: NDArray, cutoff: NDArray | float) -> NDArray:
    """The greatest singular value that is dropped."""
    return mat.largest(s, -1) * cutoff


def _pinv_and_svd(a: NDArray, cutoff: NDArray | float) -> Factors:
    s, u, v = _svd(a, True, False)
    dropped = s <= _limit(s, cutoff)
    if dropped.shape != s.shape:
        raise ValueError(f"the cutoffs do not fit a batch of shape {a.shape[:-2]}")
    return times(v * as_row(_reciprocals(s, dropped)), transposed(u)), s, u, v


def _pinv_forward(a: NDArray, cutoff: NDArray) -> Factors:
    inverted, s, u, v = _pinv_and_svd(a, cutoff)
    return inverted, *_with_tilted_vectors(s, u, v, mat.epsilon(a))


def _pinv_gradient(g_inverted: NDArray, a: NDArray, cutoff: NDArray, out: Factors) -> NDArray:
    (inverted, s, u, v), g = out, transposed(g_inverted)
    limit = _limit(s, cutoff)
    dropped = s <= limit
    # The gradient at constant rank takes the dropped values for 0. This is what they add.
    kept, small = _reciprocals(s, dropped), where(dropped, s, 0)
    ratio = as_column(small) * as_row(kept) + as_column(kept) * as_row(small)
    head, squares = times(transposed(u), g, v), as_row(kept * kept) + as_column(kept * kept)
    middle = squares * ratio * (ratio * head + transposed(head)) / (1 - ratio * ratio)
    jumps = as_row(equal(s, limit))  # as at a matrix of zeros, the least change would alter the rank
    gradient = _at_constant_rank(g, a, transposed(inverted)) + times(u, middle, transposed(v))
    return if_used(unless(jumps, gradient), g_inverted)


def _pinv_vjp(g: Gradients, a: NDArray, cutoff: NDArray, out: Factors) -> NDArray:
    terms = [] if g[0] is None else [_pinv_gradient(g[0], a, cutoff, out)]
    if present(g[1:]):
        terms.append(_svd_vjp(g[1:], a, out[1:], mat.epsilon(a)))
    return sum(terms[1:], terms[0])


# It has a rule of its own, because it is smooth where singular values repeat and their vectors are not. That rule reads
# the vectors, so they are outputs, through which higher orders pass.
_pinv = Primitive(
    "pinv",
    forward=Replayed(_pinv_forward),
    outputs=("inverted", "s", "u", "v"),
    vjp=dict(a=_pinv_vjp, cutoff=None),
    uses=USES,
)


def pinv(a: NDArray, cutoff: NDArray | float) -> list[NDArray]:
    """The pseudo-inverse without the singular values up to `cutoff` times the greatest, all values, and the rank."""
    inverted, s, _, _ = _pinv(a, cutoff) if is_differentiated(a) else _pinv_and_svd(a, cutoff)
    rank = total(logical_not(s <= _limit(s, cutoff)), -1)
    return [inverted, s, layout.reshape(rank, a.shape[:-2])]


_lstsq = Primitive(
    "lstsq",
    shape=lambda a, b, _: [(a.shape[1], b.shape[1]), (min(a.shape),), ()],
    params=("cutoff",),
    outputs=("x", "s", "rank"),
    vjp=dict(a=None, b=None),
)


def lstsq(a: NDArray, b: NDArray, cutoff: float) -> list[NDArray]:
    """`pinv(a, cutoff)`, with its product with the matrices `b` in place of the pseudo-inverse."""
    if a.ndim == b.ndim == 2 and a.size and b.size and not is_differentiated(a, b):
        return list(_lstsq(a, b, cutoff))
    inverted, s, rank = pinv(a, cutoff)
    return [matmul_no_nan(*mat.in_one_batch(inverted, b)), s, rank]
