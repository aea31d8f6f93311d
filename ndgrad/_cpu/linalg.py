"""Kernels that hand batches of matrices to NumPy's LAPACK, in float64. Those in `LAPACK` take arrays on any device."""

import ctypes
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy
from numpy.linalg import LinAlgError, _umath_linalg

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.host import fill, host_view
from ndgrad._core.kernels import kernel
from ndgrad._cpu.systems import regular_cofactors, shared_kernel

Host = numpy.ndarray
LAPACK: dict[str, Callable[..., None]] = {}
DOUBLE_EPSILON = 2.0**-52
_WELL_CONDITIONED = 1e6
# OpenBLAS's threads spin long after their work, on the cores that ours need next. They repay that only from here on.
_THREADED_PRODUCTS = 1 << 28
# It gives the number that it replaces. Only OpenBLAS has it, which NumPy's wheels hold.
_set_blas_threads = getattr(ctypes.CDLL(_umath_linalg.__file__), "openblas_set_num_threads_local", lambda _: 1)


def _with_fit_threads(function: Callable[..., Any], a: Host, *others: Any) -> Any:
    sides = a.shape[-2:]
    before = _set_blas_threads(1) if math.prod(sides) * min(sides) < _THREADED_PRODUCTS else 1
    try:
        return function(a, *others)
    finally:
        if before != 1:  # or a call in another thread may have set it, and will put it back
            _set_blas_threads(before)


def on_host(function: Callable[..., Any]) -> Callable[..., Any]:
    def run(out: NDArray | tuple[NDArray, ...], *args: Any) -> None:
        hosts = [numpy.asarray(host_view(x), numpy.float64) if isinstance(x, NDArray) else x for x in args]
        with numpy.errstate(all="ignore"):
            results = _with_fit_threads(function, *hosts)
            for target, result in zip(out, results, strict=True) if isinstance(out, tuple) else [(out, results)]:
                fill(target, result)

    LAPACK[function.__name__] = kernel(function.__name__, FLOATS)(run)
    return function


def _only_where(fit: Host, function: Callable[[Host], Any], a: Host) -> list[Host]:
    """The results of `function`, which are NaN for each matrix that is not `fit` to be shown to LAPACK."""
    if fit.all():
        return list(function(a))
    results = function(numpy.where(fit[..., None, None], a, numpy.eye(*a.shape[-2:])))
    return [numpy.where(fit.reshape(fit.shape + (1,) * (x.ndim - fit.ndim)), x, numpy.nan) for x in results]


def _where_finite(function: Callable[[Host], Any], a: Host) -> list[Host]:
    if math.isfinite(a.sum()):
        return list(function(a))
    return _only_where(numpy.asarray(numpy.isfinite(a).all((-2, -1))), function, a)


@on_host
def qr(a: Host, complete: bool) -> Any:
    return numpy.linalg.qr(a, "complete" if complete else "reduced")


@on_host
def eigh(a: Host, vectors: bool) -> list[Host]:
    if not (vectors and a.size):
        return [*_where_finite(lambda x: [numpy.linalg.eigvalsh(x)], a), *[a] * vectors]
    w, v = _where_finite(numpy.linalg.eigh, a)
    # As in MXNet, the first of a vector's largest elements is positive. Rounding must not decide which that is.
    vectors_in_rows = v.swapaxes(-1, -2).reshape(-1, v.shape[-2])
    sizes = abs(vectors_in_rows)
    largest = (sizes >= sizes.max(1, keepdims=True) * (1 - 64 * DOUBLE_EPSILON)).argmax(1)
    signs = numpy.sign(vectors_in_rows[numpy.arange(w.size), largest])
    return [w, v * signs.reshape(w.shape)[..., None, :]]


@on_host
def eig(a: Host, split: float) -> Any:
    w, v = numpy.linalg.eig(a)
    if not numpy.iscomplexobj(w):
        return w, v
    unreal = abs(w.imag) > split * abs(w) + 8 * DOUBLE_EPSILON * abs(a).sum(-1).max(-1, keepdims=True)
    if unreal.any():
        raise LinAlgError(f"the result holds {w[unreal][0]:.6g}, but complex numbers are not supported")
    # Rounding made a conjugate pair of a repeated value. The two parts of its vector span the same plane.
    v = numpy.where(w.imag[..., None, :] < 0, v.imag, v.real)
    return w.real, v / numpy.linalg.norm(v, axis=-2, keepdims=True)


@on_host
def svd(a: Host, vectors: bool, complete: bool) -> list[Host]:
    if numpy.isnan(a).any():
        raise LinAlgError("SVD did not converge: the matrix holds NaN")
    if not vectors:
        return _where_finite(lambda x: [numpy.linalg.svd(x, compute_uv=False)], a)
    u, s, vt = _where_finite(lambda x: numpy.linalg.svd(x, complete), a)
    return [s, u, vt.swapaxes(-1, -2)]


@on_host
def lstsq(a: Host, b: Host, cutoff: float) -> list[Host]:
    """For one matrix. LAPACK applies the singular vectors as it finds them, which is far quicker than forming them."""
    if not numpy.isfinite(a).all():
        [s] = svd(a, False, False)
        return [numpy.full((a.shape[1], b.shape[1]), numpy.nan), s, numpy.array(s.size)]
    fit = numpy.isfinite(b).all(0)  # LAPACK is shown no other column, which would spoil the rest
    x, _, rank, s = numpy.linalg.lstsq(a, numpy.where(fit, b, 0), cutoff)
    return [numpy.where(fit, x, numpy.nan), s, numpy.array(rank)]


def _products_without(s: Host, count: int, log_scale: Host) -> Host:
    """For every `count` different places in a row of `s`, the product of the other elements; 0 if places repeat."""
    places: Any = numpy.ix_(*[range(s.shape[1])] * count)
    logs, zeros = numpy.log(numpy.where(s == 0, 1, s)), (s == 0).astype(int)
    spread = (-1,) + (1,) * count
    total = (logs.sum(1) + log_scale).reshape(spread) - sum(logs[:, at] for at in places)
    vanishes = zeros.sum(1).reshape(spread) > sum(zeros[:, at] for at in places)
    for first, second in itertools.combinations(places, 2):
        vanishes = vanishes | (first == second)
    return numpy.where(vanishes, 0, numpy.exp(total))


def _cofactors_by_svd(a: Host, directions: Host, log_scale: Host) -> Host:
    """In the basis where a matrix is diagonal, each derivative of Leibniz's formula has few terms, and no quotient."""
    u, s, vt = numpy.linalg.svd(a)
    turned = u.swapaxes(1, 2)[:, None] @ directions @ vt.swapaxes(1, 2)[:, None]
    count = directions.shape[1] + 1
    weights, total = _products_without(s, count, log_scale), numpy.zeros_like(a)
    for order in itertools.permutations(range(count)):
        sign = (-1) ** sum(first > second for first, second in itertools.combinations(order, 2))
        terms: list[Any] = [weights, [..., *range(count)]]
        for at in range(1, count):
            terms += [turned[:, at - 1], [..., at, order[at]]]
        if order[0]:
            total += sign * numpy.einsum(*terms, [..., 0, order[0]])
        else:
            total += sign * numpy.einsum(*terms, [..., 0])[:, None] * numpy.eye(a.shape[1])
    return (numpy.linalg.slogdet(u)[0] * numpy.linalg.slogdet(vt)[0])[:, None, None] * (u @ total @ vt)


def _balanced_cofactors(a: Host, directions: Host) -> list[Host]:
    # An SVD would lose a row or a column that is far smaller than the others, so they are brought to one size.
    rows = numpy.frexp(abs(a).max(2, keepdims=True))[1]
    columns = numpy.frexp(abs(numpy.ldexp(a, -rows)).max(1, keepdims=True))[1]
    shifts, log_scale = -rows - columns, (rows.sum((1, 2)) + columns.sum((1, 2))) * numpy.log(2)
    a, directions = numpy.ldexp(a, shifts), numpy.ldexp(directions, shifts[:, None])
    result, hard = numpy.empty_like(a), numpy.ones(len(a), bool)
    if not directions.shape[1]:
        sign, log = numpy.linalg.slogdet(a)
        [inverted] = _only_where(sign != 0, lambda x: [numpy.linalg.inv(x)], a)
        result = (sign * numpy.exp(log + log_scale))[:, None, None] * inverted.swapaxes(1, 2)
        hard = ~(abs(inverted).max((1, 2)) < _WELL_CONDITIONED)
    if hard.any():
        result[hard] = _cofactors_by_svd(a[hard], directions[hard], log_scale[hard])
    return [numpy.ldexp(result, shifts)]


@on_host
def cofactors(a: Host, directions: Host) -> Host:
    a = a.reshape(-1, *a.shape[-2:])
    directions = directions.reshape(len(a), *directions.shape[-3:])
    return _where_finite(lambda x: _balanced_cofactors(x, directions), a)[0]


@shared_kernel("lu_cofactors")
def lu_cofactors(out: NDArray, a: NDArray, factors: NDArray, pivots: NDArray, determinant: NDArray) -> None:
    try:
        regular_cofactors(out, a, factors, pivots, determinant)
    except LinAlgError:
        result, matrices = (host_view(x).reshape(-1, *a.shape[-2:]).astype(numpy.float64) for x in (out, a))
        hard = numpy.isnan(result[:, 0, 0])
        with numpy.errstate(all="ignore"):
            result[hard] = _with_fit_threads(cofactors, matrices[hard], numpy.zeros((hard.sum(), 0, *a.shape[-2:])))
            fill(out, result)
