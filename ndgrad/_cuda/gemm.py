"""Our own matrix product: the fallback for cuBLAS, and its reference."""

import math

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.views import narrowed, reshaped
from ndgrad._cuda.launch import Family, Strided, address_of, assign, divider, empty, itemsize_of, strides_of
from ndgrad._cuda.reduce import reduce_axes

_SMALL_TILE, _LARGE_ROW_BYTES = 32, 512
_FAMILY = Family("matmul", FLOATS, SMALL_TILE=_SMALL_TILE, LARGE_ROW_BYTES=_LARGE_ROW_BYTES)
_LEAST_LARGE_TILES = 64  # fewer would leave most multiprocessors idle
_ENOUGH_TILES, _LEAST_PART = 512, 256  # with fewer tiles, a long summed axis is cut into parts
_LONG_PART, _MOST_PARTIAL = 4096, 1 << 26  # so is a very long one, for accuracy, within this many scratch elements


def multiply(out: NDArray, a: NDArray, b: NDArray) -> None:
    """`out = a @ b`, for factors with any strides. `out` is contiguous, and for float16 factors may be float32."""
    (rows, depth), columns, rank = a.shape[-2:], b.shape[-1], out.ndim - 2
    wide = numpy.float64 if out.dtype is numpy.float64 else numpy.float32
    matrices, large = out.size // (rows * columns), _LARGE_ROW_BYTES // wide().itemsize
    fills = 2 * min(rows, columns) > large and out.size >= _LEAST_LARGE_TILES * large**2
    name, tile = ("multiply_large", large) if fills else ("multiply_small", _SMALL_TILE)
    down, along = -(-rows // tile), -(-columns // tile)
    tiles = matrices * down * along
    for_speed = 1 if fills else min(_ENOUGH_TILES // tiles, depth // _LEAST_PART)
    parts = max(1, for_speed, min(-(-depth // _LONG_PART), _MOST_PARTIAL // out.size))
    partial = empty((parts, out.size), out, wide) if parts > 1 else None if out.dtype is a.dtype else out
    (a_row, a_column), (b_row, b_column) = strides_of(a)[-2:], strides_of(b)[-2:]
    factors = Strided(a, rank), rows, a_row, a_column, Strided(b, rank), columns, b_column, b_row
    job = parts * tiles, out.size, out, partial, factors, depth, -(-depth // parts)
    _FAMILY.run(name, a, parts * tiles, job, divider(along), divider(down), divider(matrices))
    if partial is not None and partial is not out:
        total = out if out.dtype is wide else empty(out.shape, partial)
        reduce_axes("sum", reshaped(total, (1, out.size)), partial, (0,))
        if total is not out:
            assign(out, total)


def addresses(out: NDArray, a: NDArray, b: NDArray) -> NDArray:
    """For cuBLAS: those of each matrix of `b`, then of `a`, and then of `out`."""
    rank, matrix = out.ndim - 2, math.prod(out.shape[-2:])
    lists = empty((3, out.size // matrix), out, numpy.int64)
    factors = [Strided(narrowed(narrowed(x, rank, 0, 1), rank + 1, 0, 1)) for x in (b, a)]
    _FAMILY.each("addresses", a, lists.shape[1], lists, *factors, address_of(out), matrix * itemsize_of(out))
    return lists
