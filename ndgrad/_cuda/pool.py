"""Pooling kernels."""

import functools
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS, compute_dtype
from ndgrad._cuda.launch import Family, divider, empty, kernel

Axes = tuple[tuple[int, ...], ...]

_FAMILY = Family("pool", FLOATS)
_UNIT = (1, 1, 1, 1, 0, 0)


@functools.lru_cache(maxsize=256)
def _pooling(axes: Axes) -> tuple[Any, ...]:
    padded = (_UNIT,) * (3 - len(axes)) + axes
    return tuple((axis, divider(axis[0]), divider(axis[1]), divider(axis[3])) for axis in padded)


@kernel("sum_pool", FLOATS)
def sum_pool(out: NDArray, x: NDArray, axes: Axes, average: bool) -> None:
    _FAMILY.each("sum_pool", out, out.size, _pooling(axes), out, x, average)


@kernel("sum_spread", FLOATS)
def sum_spread(out: NDArray, values: NDArray, axes: Axes, average: bool) -> None:
    _FAMILY.each("sum_spread", out, out.size, _pooling(axes), out, values, average)


@kernel("max_pool", FLOATS)
def max_pool(out: NDArray, x: NDArray, axes: Axes) -> None:
    lowest = numpy.finfo(compute_dtype(x.dtype).__name__).min
    _FAMILY.each("max_pick", out, out.size, _pooling(axes), out, x, x, float(lowest))


@kernel("max_pick", FLOATS)
def max_pick(out: NDArray, values: NDArray, x: NDArray, axes: Axes) -> None:
    _FAMILY.each("max_pick", out, out.size, _pooling(axes), out, values, x, 0.0)


@kernel("max_spread", FLOATS)
def max_spread(out: NDArray, values: NDArray, x: NDArray, axes: Axes) -> None:
    winners = empty(values.shape, x, numpy.int64)
    _FAMILY.each("winners", out, winners.size, _pooling(axes), winners, x)
    _FAMILY.each("max_spread", out, out.size, _pooling(axes), out, values, winners)
