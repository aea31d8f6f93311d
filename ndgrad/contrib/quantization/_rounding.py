"""Rounds a layer's weights to int8, with a scale for each filter.

The inputs of a layer are correlated, so the nearest whole numbers are not the best: one weight's error can be made up
for by the others'. In a ResNet that leaves a fraction of the error.
"""

import math
from collections.abc import Sequence

import numpy

Array = numpy.ndarray
# AVX2's quickest product adds two terms in 16 bits. It cannot saturate if their weights add up to no more than this,
# which the kernel checks.
_MOST_IN_PAIR = 128
_DAMPING = 0.01
_RUN = 64  # columns whose errors are passed on together


def _partners(shape: Sequence[int]) -> Array:
    """For each weight of a filter, the other of its pair. Kernels take them as (taps, channels)."""
    order = numpy.arange(math.prod(shape[1:])).reshape(shape[1], -1).T.reshape(-1)
    partners, paired = numpy.full(len(order), -1), len(order) // 2 * 2
    partners[order[0:paired:2]], partners[order[1:paired:2]] = order[1:paired:2], order[0:paired:2]
    return partners


def _scales(rows: Array, partners: Array | None) -> Array:
    most = numpy.maximum(rows.max(1), -rows.min(1))
    if partners is not None:
        [firsts] = numpy.nonzero(partners > numpy.arange(len(partners)))
        most = numpy.maximum(most, abs(rows[:, firsts] + rows[:, partners[firsts]]).max(1, initial=0))
    scale = most / 127
    scale[scale < numpy.finfo(numpy.float32).tiny] = 1
    return scale


def _within_bounds(whole: Array, other: Array | int) -> Array:
    """Beside the `other` weight of each pair."""
    return numpy.clip(whole, numpy.maximum(-127, -_MOST_IN_PAIR - other), numpy.minimum(127, _MOST_IN_PAIR - other))


def _balanced(exact: Array, taps: int) -> Array:
    """With no data: neighbouring pixels are alike, so the errors of each kernel should cancel. The weights that were
    nearest to a half go the other way."""
    whole = numpy.rint(exact)
    if taps > 1:
        errors = (exact - whole).reshape(-1, taps)
        missing = numpy.rint(errors.sum(1, keepdims=True))
        ranks = numpy.argsort(numpy.argsort(-errors * numpy.sign(missing), 1), 1)
        whole += (numpy.sign(missing) * (ranks < abs(missing))).reshape(whole.shape)
    return whole


def _shares(moments: Array) -> Array:
    """Element (i, j) says how much of the error of weight i the later weight j should take on, by least squares."""
    damped = moments + numpy.diag(_DAMPING * (moments.diagonal() + (moments.diagonal().mean() or 1)))
    upper = numpy.linalg.cholesky(damped[::-1, ::-1])[::-1, ::-1]
    return (upper / upper.diagonal()).astype(numpy.float32)


def _compensated(exact: Array, moments: Sequence[Array], partners: Array | None) -> Array:
    """A column at a time, each after the errors of those before it in its block: Babai's nearest plane."""
    columns = numpy.ascontiguousarray(exact.T, numpy.float32)
    whole, errors, first = numpy.zeros_like(columns), numpy.empty_like(columns), 0
    for shares in map(_shares, moments):
        for start in range(0, len(shares), _RUN):
            begin, stop = first + start, min(start + _RUN, len(shares))
            wanted = columns[begin : first + stop] + shares[:start, start:stop].T @ errors[first:begin]
            for at, column in enumerate(range(begin, first + stop)):
                nearest = numpy.rint(wanted[at] + shares[start : start + at, start + at] @ errors[begin:column])
                is_paired = partners is not None and 0 <= partners[column] < column
                whole[column] = _within_bounds(nearest, whole[partners[column]] if is_paired else 0)  # type: ignore[index]
                errors[column] = columns[column] - whole[column]
        first += len(shares)
    return whole.T


def rounded(weight: Array, moments: Sequence[Array] | None, bounds_pairs: bool) -> tuple[Array, Array]:
    """`moments` are the blocks on the diagonal of the mean of x x', for the inputs x that a filter sees."""
    rows, partners = weight.reshape(len(weight), -1), _partners(weight.shape) if bounds_pairs else None
    scale = _scales(rows, partners)
    if moments:
        whole = _compensated(rows / scale[:, None], moments, partners)
    else:
        whole = _balanced(rows / scale[:, None], math.prod(weight.shape[2:])).clip(-127, 127)
        if partners is not None and weight.ndim > 2:  # the nearest whole numbers would be within the bound
            [seconds] = numpy.nonzero((partners >= 0) & (partners < numpy.arange(len(partners))))
            whole[:, seconds] = _within_bounds(whole[:, seconds], whole[:, partners[seconds]])
    return numpy.ascontiguousarray(whole, numpy.int8).reshape(weight.shape), scale
