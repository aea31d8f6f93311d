"""Our own matrix product: the fallback for cuBLAS, and its reference."""

import math
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS, compute_dtype
from ndgrad._core.views import narrowed, reshaped
from ndgrad._cuda.launch import Family, Strided, address_of, assign, divider, empty, itemsize_of, strides_of
from ndgrad._cuda.reduce import reduce_axes

_SMALL_TILE, LARGE_ROW_BYTES = 32, 512
_FAMILY = Family("matmul", FLOATS, SMALL_TILE=_SMALL_TILE, LARGE_ROW_BYTES=LARGE_ROW_BYTES)
_LEAST_LARGE_TILES = 64  # fewer would leave most multiprocessors idle
_ENOUGH_TILES, _LEAST_PART = 512, 256  # with fewer tiles, a long summed axis is cut into parts
_LONG_PART, _MOST_PARTIAL = 4096, 1 << 26  # so is a very long one, for accuracy, within this many scratch elements


def large_tile(out: NDArray) -> int:
    return LARGE_ROW_BYTES // numpy.dtype(compute_dtype(out.dtype)).itemsize


class Tiling:
    """Shares out `matrices` products of `rows` x `depth` by `depth` x `columns`. The kernel writes to `target`."""

    def __init__(self, out: NDArray, small_tile: int, matrices: int, rows: int, columns: int, depth: int) -> None:
        large = large_tile(out)
        self.is_large = 2 * min(rows, columns) > large and matrices * rows * columns >= _LEAST_LARGE_TILES * large**2
        tile = large if self.is_large else small_tile
        down, along = -(-rows // tile), -(-columns // tile)
        tiles = matrices * down * along
        for_speed = 1 if self.is_large else min(_ENOUGH_TILES // tiles, depth // _LEAST_PART)
        parts = max(1, for_speed, min(-(-depth // _LONG_PART), _MOST_PARTIAL // out.size))
        self.out, self.units = out, parts * tiles
        self.target = empty((parts, out.size), out, compute_dtype(out.dtype)) if parts > 1 else out
        self._work = self.units, depth, -(-depth // parts), divider(along), divider(down), divider(matrices), out.size

    def argument(self, factor: NDArray) -> tuple[Any, ...]:
        """For a `Tiling` of kernels/tiles.cuh, in a kernel for the dtype of `factor`."""
        is_final = self.target is self.out and self.out.dtype is factor.dtype
        return (*self._work, self.out, None) if is_final else (*self._work, None, self.target)

    def finish(self) -> None:
        if self.target is not self.out:
            add_up(self.out, self.target)


def add_up(out: NDArray, terms: NDArray) -> None:
    """Sum along the first axis. The terms have the dtype to compute in, so only the total is rounded."""
    total = out if out.dtype is terms.dtype else empty(out.shape, terms)
    reduce_axes("sum", reshaped(total, (1, out.size)), reshaped(terms, (len(terms), out.size)), (0,))
    if total is not out:
        assign(out, total)


def multiply(out: NDArray, a: NDArray, b: NDArray) -> None:
    """`out = a @ b`, for factors with any strides. `out` is contiguous, and for float16 factors may be float32."""
    (rows, depth), columns, rank = a.shape[-2:], b.shape[-1], out.ndim - 2
    tiling = Tiling(out, _SMALL_TILE, out.size // (rows * columns), rows, columns, depth)
    (a_row, a_column), (b_row, b_column) = strides_of(a)[-2:], strides_of(b)[-2:]
    factors = Strided(a, rank), rows, a_row, a_column, Strided(b, rank), columns, b_column, b_row
    _FAMILY.run("multiply_large" if tiling.is_large else "multiply_small", a, tiling.units, tiling.argument(a), factors)
    tiling.finish()


def addresses(out: NDArray, a: NDArray, b: NDArray) -> NDArray:
    """For cuBLAS: those of each matrix of `b`, then of `a`, and then of `out`."""
    rank, matrix = out.ndim - 2, math.prod(out.shape[-2:])
    lists = empty((3, out.size // matrix), out, numpy.int64)
    factors = [Strided(narrowed(narrowed(x, rank, 0, 1), rank + 1, 0, 1)) for x in (b, a)]
    _FAMILY.each("addresses", a, lists.shape[1], lists, *factors, address_of(out), matrix * itemsize_of(out))
    return lists
