"""Our own matrix product: the fallback for cuBLAS, and its reference."""

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.views import reshaped
from ndgrad._cuda.launch import Family, Strided, assign, divider, empty, strides_of
from ndgrad._cuda.reduce import reduce_axes

_SMALL_TILE, _LARGE_ROW_BYTES = 32, 512
_FAMILY = Family("matmul", FLOATS, SMALL_TILE=_SMALL_TILE, LARGE_ROW_BYTES=_LARGE_ROW_BYTES)
_LEAST_LARGE_TILES = 64  # fewer would leave most multiprocessors idle
_ENOUGH_TILES, _LEAST_PART = 512, 256  # with fewer tiles, a long summed axis is cut into parts
_LONG_PART, _MOST_PARTIAL = 4096, 1 << 26  # so is a very long one, for accuracy, within this many scratch elements


def multiply(out: NDArray, a: NDArray, b: NDArray) -> None:
    """`out = a @ b`, for a contiguous `out` and factors with any strides."""
    (rows, depth), columns, rank = a.shape[-2:], b.shape[-1], out.ndim - 2
    wide = numpy.float64 if out.dtype is numpy.float64 else numpy.float32
    matrices, large = out.size // (rows * columns), _LARGE_ROW_BYTES // wide().itemsize
    fills = 2 * min(rows, columns) > large and out.size >= _LEAST_LARGE_TILES * large**2
    name, tile = ("multiply_large", large) if fills else ("multiply_small", _SMALL_TILE)
    down, along = -(-rows // tile), -(-columns // tile)
    tiles = matrices * down * along
    for_speed = 1 if fills else min(_ENOUGH_TILES // tiles, depth // _LEAST_PART)
    parts = max(1, for_speed, min(-(-depth // _LONG_PART), _MOST_PARTIAL // out.size))
    partial = empty((parts, out.size), out, wide) if parts > 1 else None
    (a_row, a_column), (b_row, b_column) = strides_of(a)[-2:], strides_of(b)[-2:]
    factors = Strided(a, rank), rows, a_row, a_column, Strided(b, rank), columns, b_column, b_row
    job = parts * tiles, out.size, out, partial, factors, depth, -(-depth // parts)
    _FAMILY.run(name, out, parts * tiles, job, divider(along), divider(down), divider(matrices))
    if partial is not None:
        total = out if out.dtype is wide else empty(out.shape, partial)
        reduce_axes("sum", reshaped(total, (1, out.size)), partial, (0,))
        if total is not out:
            assign(out, total)
