"""The characteristic polynomial and its derivatives.

The derivatives are sums of the matrix's powers, which cancel by more digits than any float has when the eigenvalues
differ in size. So they are computed in Python's integers, which are exact.
"""

import itertools
from collections.abc import Iterator
from fractions import Fraction

import numpy

from ndgrad._cpu.linalg import Host, on_host

_STEP_BITS = 128  # how much finer than the matrix's last place the steps of a finite difference are


def _integers(x: Host) -> tuple[Host, Fraction]:
    """Integers, and the unit that they count."""
    ratios = [Fraction(each) for each in x.ravel().tolist()]
    denominator = max([each.denominator for each in ratios], default=1)
    return numpy.array([int(each * denominator) for each in ratios], object).reshape(x.shape), Fraction(1, denominator)


def _leverrier(a: Host) -> Iterator[tuple[int, Host]]:
    """Each coefficient after the leading 1, and its gradient, by the recurrence of Faddeev and LeVerrier."""
    step = identity = numpy.eye(len(a), dtype=int).astype(object)
    for degree in range(1, len(a) + 1):
        product = a @ step
        coefficient = -product.trace() // degree
        yield coefficient, -step.T
        step = product + coefficient * identity


def _differences(a: Host, directions: Host) -> Iterator[tuple[Host, Fraction, Fraction]]:
    """The points of a central difference along all `directions`: an integer matrix, its unit, and its weight."""
    (centre, unit), (moves, move_unit) = _integers(a), _integers(directions)
    finer = int(abs(moves).max(initial=1)) << _STEP_BITS if len(moves) else 1
    step = unit / finer / move_unit
    for signs in itertools.product((1, -1), repeat=len(moves)):
        point = centre * finer + sum(sign * move for sign, move in zip(signs, moves, strict=True))
        yield point, unit / finer, Fraction((-1) ** signs.count(-1)) / (2 * step) ** len(moves)


def _rounded(x: Fraction) -> float:
    try:
        return float(x)
    except OverflowError:
        return numpy.inf if x > 0 else -numpy.inf


@on_host
def characteristic(a: Host, directions: Host) -> Host:
    if not len(directions):
        return numpy.poly(a).real
    if not numpy.isfinite(directions).all():
        return numpy.array([0] + [numpy.nan] * len(a))
    total = [Fraction(0)] * (len(a) + 1)
    for point, unit, weight in _differences(a, directions):
        for degree, (coefficient, _) in enumerate(_leverrier(point), 1):
            total[degree] += weight * unit**degree * coefficient
    return numpy.array([_rounded(each) for each in total])


@on_host
def characteristic_grad(head: Host, a: Host, directions: Host) -> Host:
    if not (numpy.isfinite(head[1:]).all() and numpy.isfinite(directions).all()):
        return numpy.full(a.shape, numpy.nan)
    total = numpy.zeros(a.shape, object)
    for point, unit, weight in _differences(a, directions):
        for degree, (_, gradient) in enumerate(_leverrier(point), 1):
            total += gradient * (weight * unit ** (degree - 1) * Fraction(head[degree]))
    return numpy.array([_rounded(each) for each in total.flat]).reshape(a.shape)
