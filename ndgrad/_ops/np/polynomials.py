"""Polynomials, as vectors of coefficients with the highest power first."""

import contextlib
import warnings
from typing import Any, Literal

import numpy

from ndgrad._base.errors import NeedsValues
from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.shapes import broadcast_shapes
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.linalg import double, fit_dtypes, least_squares, residuals, rounded, stated_residuals
from ndgrad._ops.np.promotion import float_dtype, precise, promote, promoted, result_dtype
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.scans import cumprod
from ndgrad._ops.np.stored import node
from ndgrad._ops.shared.conversion import values_of
from ndgrad._primitives import elementwise, factors, index, layout, reduce, systems
from ndgrad._primitives import linalg as prim
from ndgrad._primitives import matrices as mat
from ndgrad._primitives.characteristic import characteristic
from ndgrad._primitives.matrices import as_column, columns

_RankWarning = vars(numpy).get("RankWarning") or numpy.exceptions.RankWarning  # NumPy 2 moved it
_MOST_INTEGRALS = 1024  # each is a pass, and long before that many the coefficients underflow
_SPLIT = 1e-6  # how far rounding may move the copies of a double root apart, relative to its size


def _vector(p: NDArray) -> NDArray:
    if p.ndim > 1:
        raise ValueError(f"a polynomial is a vector of coefficients, got shape {p.shape}")
    return layout.reshape(p, (p.size,))


def _padded(p: NDArray, before: int, after: int = 0) -> NDArray:
    return layout.concat(mat.zeros((before, *p.shape[1:]), p), p, mat.zeros((after, *p.shape[1:]), p), 0)


def _trimmed(p: NDArray, negligible: float = 0) -> NDArray:
    """Without leading zeros, unless they are to get a gradient. At least one coefficient stays."""
    if not p.size:
        return _padded(p, 1)
    if prim.is_differentiated(p):
        return p
    small = elementwise.less_equal(elementwise.abs(layout.astype(p, numpy.float64)), negligible)
    first = reduce.argmin(layout.concat(columns(small, 0, p.size - 1), mat.zeros((1,), small), 0), 0)
    return columns(p, values_of(first).item(), p.size)


def _aligned(*polynomials: NDArray) -> list[NDArray]:
    given = [each if each.ndim else _vector(each) for each in promoted(*polynomials)]
    return [_padded(each, max(map(len, given)) - len(each)) for each in given]


@function("polyadd", dtypes=rules.promoted("a1 a2"))
def polyadd(a1: NDArray, a2: NDArray) -> NDArray:
    """The sum of two polynomials."""
    return elementwise.add(*_aligned(a1, a2))


@function("polysub", dtypes=rules.promoted("a1 a2"))
def polysub(a1: NDArray, a2: NDArray) -> NDArray:
    """The difference of two polynomials."""
    if result_dtype((a1, a2)) is numpy.bool_:
        raise TypeError("bools have no difference; use astype")
    return elementwise.subtract(*_aligned(a1, a2))


@function("polymul", dtypes=rules.promoted("a1 a2"))
def polymul(a1: NDArray, a2: NDArray) -> NDArray:
    """The product of two polynomials."""
    short, long = sorted([layout.widened(_trimmed(_vector(each))) for each in promoted(a1, a2)], key=len)
    result = mat.zeros((len(short) + len(long) - 1,), long)
    for at in range(len(short)):
        result = layout.add_window(result, columns(short, at, at + 1) * long, (at,), (1,))
    return layout.astype(result, result_dtype((a1, a2)))


@function("polydiv", dtypes=rules.float_of("u v"))
def polydiv(u: NDArray, v: NDArray) -> tuple[NDArray, NDArray]:
    """The quotient and the remainder of two polynomials."""
    dividend, divisor = double(_vector(u)), double(_vector(v))
    if not (dividend.size and divisor.size):
        raise IndexError("a polynomial needs at least one coefficient")
    leading, tail, digits = columns(divisor, 0, 1), columns(divisor, 1, len(divisor)), []
    rest = columns(dividend, 0, min(len(tail), len(dividend)))
    for at in range(len(tail), len(dividend)):  # as in long division, a step brings down one coefficient
        rest = layout.concat(rest, columns(dividend, at, at + 1), 0)
        digits.append(columns(rest, 0, 1) / leading)
        rest = columns(rest, 1, len(rest)) - digits[-1] * tail
    quotient = layout.concat(*digits, 0) if digits else mat.zeros((1,), rest)
    return rounded(quotient, u, v), rounded(_trimmed(rest, 1e-8), u, v)


def _countdown(start: int, like: NDArray) -> NDArray:
    return layout.astype(start - index.iota(start, like.context), like.dtype)


def _derivative(p: NDArray) -> NDArray:
    degree = max(len(p) - 1, 0)
    return columns(p, 0, degree) * _countdown(degree, p)


def _check_order(m: int) -> None:
    if m < 0:
        raise ValueError(f"the order m must not be negative, got {m}")


def _wide_dtype(x: NDArray) -> DType:
    """For multiples and powers, in which narrow integers would wrap."""
    return promote(x.dtype, numpy.int64)


@function("polyder", dtypes=lambda p: _wide_dtype(p.p) if p.m else p.p.dtype)
def polyder(p: NDArray, m: int = 1) -> NDArray:
    """The `m`-th derivative of a polynomial."""
    _check_order(m)
    dtype = _wide_dtype(p) if m else p.dtype
    result = layout.widened(layout.astype(_vector(p), dtype))
    for _ in range(min(m, p.size)):
        result = _derivative(result)
    return layout.astype(result, dtype)


@function("polyint", dtypes=lambda p: float_dtype(p.p.dtype) if p.m else p.p.dtype)
def polyint(p: NDArray, m: int = 1, k: NDArray | None = None) -> NDArray:
    """The `m`-th antiderivative of a polynomial. `k` has the constant of each step, or one for all; by default 0."""
    _check_order(m)
    if m > _MOST_INTEGRALS:
        raise ValueError(f"the order m must be at most {_MOST_INTEGRALS}, got {m}")
    result = precise(_vector(p))
    constants = mat.zeros((1,), result) if k is None else layout.astype(_vector(k), result.dtype)
    if constants.size < m and constants.size != 1:
        raise ValueError(f"k needs 1 constant or {m}, got {constants.size}")
    for at in range(m):
        constant = layout.narrow(constants, 0, at % constants.size, 1)
        result = layout.concat(result / _countdown(len(result), result), constant, 0)
    return rounded(result, p) if m else p


def _horner(p: NDArray, x: NDArray) -> NDArray:
    result = mat.zeros(broadcast_shapes(x.shape, p.shape[1:]), x)
    for at in range(len(p)):
        result = result * x + layout.reshape(layout.narrow(p, 0, at, 1), p.shape[1:])
    return result


@function("polyval", dtypes=rules.promoted("p x"), stored=[node("_npi_polyval", "p x")])
def polyval(p: NDArray, x: NDArray) -> NDArray:
    """A polynomial's value at each element of `x`. Further axes of `p` broadcast with `x`."""
    if not p.ndim:
        raise TypeError("p needs an axis of coefficients")
    return layout.astype(_horner(*map(layout.widened, promoted(p, x))), result_dtype((p, x)))


@function("poly", dtypes=rules.float_of("seq_of_zeros"))
def poly(seq_of_zeros: NDArray) -> NDArray:
    """The polynomial with these roots and a leading 1, or a square matrix's characteristic polynomial."""
    x = double(seq_of_zeros)
    if x.ndim == 2 and len(x) == x.shape[1] > 0:
        return rounded(characteristic(x), seq_of_zeros)
    if x.ndim > 1:
        raise ValueError(f"needs a vector or a square matrix that is not empty, got shape {x.shape}")
    result = layout.full((1,) if x.size else (), 1, x.dtype, x.context)
    for at in range(x.size):
        result = _padded(result, 0, 1) - _padded(columns(_vector(x), at, at + 1) * result, 1)
    return rounded(result, seq_of_zeros)


def _roots_vjp(g: NDArray, p: NDArray, out: NDArray) -> NDArray:
    # p(root) stays 0 as p changes. That also holds for the zero coefficients that were left out.
    row = mat.as_row(out)
    repeated = (abs(row - mat.transposed(row)) <= abs(row) * _SPLIT) - mat.identity(mat.zeros((row.size,) * 2, row))
    gradient = mat.times(-g / _horner(_derivative(p), row), _powers(out, len(p)))
    return layout.reshape(prim.unless(repeated, gradient), p.shape)


def _every_coefficient(used: NDArray, input_shape: Shape) -> NDArray:
    return layout.broadcast_to(mat.total(used, 0), input_shape)


def _find_roots(x: NDArray) -> NDArray:
    places = numpy.flatnonzero(values_of(x)).tolist() or [x.size - 1]
    degree, found = places[-1] - places[0], mat.zeros((0,), x)
    if degree:
        core = columns(x, places[0], places[-1] + 1)
        top = mat.as_row(-columns(core, 1, degree + 1) / columns(core, 0, 1))
        found = factors.eig(layout.concat(top, mat.identity(mat.zeros((degree - 1, degree), x)), 0), _SPLIT / 2)[0]
    return _padded(found, 0, x.size - 1 - places[-1])


_roots = Primitive("roots", forward=_find_roots, vjp=dict(p=_roots_vjp), uses=dict(p=_every_coefficient))


@function("roots", dtypes=rules.float_of("p"))
def roots(p: NDArray) -> NDArray:
    """A polynomial's roots, in no order. A complex root is an error."""
    return rounded(_roots(double(_vector(p))), p)


def _powers(x: NDArray, count: int) -> NDArray:
    """A row for each element, from power `count - 1` down to 0."""
    ones = layout.full((len(x), min(count, 1)), 1, x.dtype, x.context)
    copies = layout.broadcast_to(as_column(x), (len(x), max(count - 1, 0)))
    return mat.backwards(cumprod(layout.concat(ones, copies, 1), 1), 1)


@function("vander", dtypes=lambda p: _wide_dtype(p.x))
def vander(x: NDArray, N: int | None = None, increasing: bool = False) -> NDArray:
    """A row of the first `N` powers of each element, by default as many as there are elements, the highest first."""
    if x.ndim != 1 or (N or 0) < 0:
        raise ValueError(f"needs a vector, and an N that is not negative, got shape {x.shape} and {N}")
    powers = _powers(layout.astype(x, _wide_dtype(x)), len(x) if N is None else N)
    return mat.backwards(powers, 1) if increasing else powers


def _check_fit(x: NDArray, y: NDArray, deg: int, w: NDArray | None) -> None:
    if deg < 0:
        raise ValueError(f"deg must not be negative, got {deg}")
    if x.ndim != 1 or not x.size:
        raise TypeError(f"x must be a vector that is not empty, got shape {x.shape}")
    if y.ndim not in (1, 2) or len(y) != len(x):
        raise TypeError(f"y must be a vector or a matrix of length {len(x)}, got shape {y.shape}")
    if w is not None and w.shape != x.shape:
        raise TypeError(f"w must have the shape of x, {x.shape}, got {w.shape}")


@function(
    "polyfit", replays=False, dtypes=fit_dtypes("x y"), outputs=lambda p: 5 if p.full else 2 if p.cov else ["output"]
)
def polyfit(
    x: NDArray,
    y: NDArray,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: NDArray | None = None,
    cov: bool | Literal["unscaled"] = False,
) -> Any:
    """The polynomial of degree `deg` with the least squared error, times `w` squared, for each column of `y`.

    `full` adds the other results of `lstsq`, and `rcond`. Otherwise `cov` adds the coefficients' covariance.
    """
    _check_fit(x, y, deg, w)
    rcond = len(x) * mat.epsilon(precise(x)) if rcond is None else rcond
    a, b = _powers(double(x), deg + 1), double(y)
    if w is not None:
        a, b = a * as_column(double(w)), b * (double(w) if b.ndim == 1 else as_column(double(w)))
    lengths = elementwise.nonzero(reduce.norm(a, (0,)))  # columns of one length condition the system far better
    a = a / lengths
    solution, s, rank = least_squares(a, b, rcond)
    coefficients = rounded(solution / layout.reshape(lengths, (deg + 1, 1)[: b.ndim]), x, y)
    if full:
        errors, cutoff = stated_residuals(a, b, solution, rank), layout.full((), rcond, a.dtype, a.context)
        return coefficients, rounded(errors, x, y), rank, rounded(s, x, y), rounded(cutoff, x, y)
    with contextlib.suppress(NeedsValues):
        if values_of(rank) <= deg:
            warnings.warn("polyfit: the points do not determine every coefficient", _RankWarning, stacklevel=2)
    if not cov:
        return coefficients
    if cov != "unscaled" and len(x) <= deg + 1:
        raise ValueError(f"scaling the covariance needs more than {deg + 1} points, got {len(x)}")
    spread = systems.inverse(mat.times(mat.transposed(a), a), True) / lengths / mat.transposed(lengths)
    spread = spread if b.ndim == 1 else as_column(spread)
    if cov != "unscaled":
        spread = spread * residuals(a, b, solution) / (len(x) - deg - 1)
    return coefficients, rounded(spread, x, y)
