"""Fourier transforms along the last axis, as products with small matrices.

Here a batch of complex lines has shape (lines, length, 2), with the real part first.
"""

import math

import numpy

from ndgrad._core.array import NDArray
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.checks import check_float, check_rank
from ndgrad._primitives import elementwise, index
from ndgrad._primitives.layout import astype, concat, full, narrow, reshape, transpose, widened
from ndgrad._primitives.matmul import matmul

_DIRECT = 128  # up to this length, one matrix does the transform


def _roots(steps: NDArray, period: int, like: NDArray) -> NDArray:
    """`exp(-2j * pi * steps / period)`. Reducing the integers first keeps large angles exact."""
    angles = reshape(astype(steps % period, numpy.float64), (*steps.shape, 1)) * (-math.tau / period)
    return astype(concat(elementwise.cos(angles), elementwise.sin(angles), steps.ndim), like.dtype)


def _table(rows: int, columns: int, period: int, like: NDArray) -> NDArray:
    return _roots(index.positions((rows, 1), 0, like) * index.iota(columns, like.context), period, like)


def _parts(z: NDArray) -> list[NDArray]:
    return [narrow(z, z.ndim - 1, at, 1) for at in range(2)]


def _times(a: NDArray, b: NDArray) -> NDArray:
    (p, q), (r, s) = _parts(a), _parts(b)
    return concat(p * r - q * s, p * s + q * r, a.ndim - 1)


def _conjugate(z: NDArray) -> NDArray:
    real, imaginary = _parts(z)
    return concat(real, -imaginary, z.ndim - 1)


def _by_matrix(z: NDArray) -> NDArray:
    lines, n, _ = z.shape
    table = _table(n, n, n, z)
    real, imaginary = _parts(table)
    matrix = reshape(concat(table, concat(-imaginary, real, 2), 1), (2 * n, 2 * n))
    return reshape(matmul(reshape(z, (lines, 2 * n)), matrix, False, False), z.shape)


def _by_factors(z: NDArray, a: int, b: int) -> NDArray:
    """Cooley and Tukey's split: transforms down the columns of an `a` by `b` grid, and then along its rows."""
    lines = z.shape[0]

    def across(grid: NDArray) -> NDArray:
        _, rows, columns, _ = grid.shape
        turned = reshape(transpose(grid, (0, 2, 1, 3)), (lines * columns, rows, 2))
        return reshape(_transform(turned), (lines, columns, rows, 2))

    twisted = _times(across(reshape(z, (lines, a, b, 2))), _table(b, a, a * b, z))
    return reshape(transpose(across(twisted), (0, 2, 1, 3)), z.shape)


def _by_convolution(z: NDArray) -> NDArray:
    """Bluestein's method, for a prime length: a convolution with a chirp, done at a power of two."""
    lines, n, _ = z.shape
    size, steps = 1 << (2 * n - 2).bit_length(), index.iota(n, z.context)
    chirp = _roots(steps * steps, 2 * n, z)
    around = index.iota(size, z.context)
    distance = elementwise.minimum(around, size - around)
    kernel = _transform(reshape(_roots(-(distance * distance), 2 * n, z), (1, size, 2))) / size
    padded = concat(_times(z, chirp), full((lines, size - n, 2), 0, z.dtype, z.context), 1)
    convolved = _conjugate(narrow(_transform(_conjugate(_times(_transform(padded), kernel))), 1, 0, n))
    return _times(convolved, chirp)


def _transform(z: NDArray) -> NDArray:
    n = z.shape[1]
    if n <= _DIRECT:
        return _by_matrix(z)
    factor = next(each for each in range(math.isqrt(n), 0, -1) if n % each == 0)
    return _by_factors(z, factor, n // factor) if factor > 1 else _by_convolution(z)


def _length(data: NDArray) -> int:
    check_float(data)
    check_rank(data, 1)
    if not data.shape[-1]:
        raise ValueError("the last axis is empty")
    return data.shape[-1]


@operator("_contrib_fft", "contrib.fft", precision="wide")
def fft(data: NDArray, compute_size: int = 128) -> NDArray:
    """The transform of real lines, as real and imaginary parts in turn. `compute_size` has no effect."""
    n = _length(data)
    real = reshape(widened(data), (data.size // n, n, 1))
    spectrum = _transform(concat(real, full(real.shape, 0, real.dtype, real.context), 2))
    return astype(reshape(spectrum, (*data.shape[:-1], 2 * n)), data.dtype)


@operator("_contrib_ifft", "contrib.ifft", precision="wide")
def ifft(data: NDArray, compute_size: int = 128) -> NDArray:
    """The real part of the inverse of `fft`, not divided by the length. `compute_size` has no effect."""
    n, odd = divmod(_length(data), 2)
    if odd:
        raise ValueError(f"the last axis must hold pairs of real and imaginary parts, got shape {data.shape}")
    lines = _transform(_conjugate(reshape(widened(data), (data.size // (2 * n), n, 2))))
    return astype(reshape(_parts(lines)[0], (*data.shape[:-1], n)), data.dtype)
