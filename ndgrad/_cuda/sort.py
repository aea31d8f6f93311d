"""Kernels that order rows, and that search ordered rows."""

from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import NUMBERS
from ndgrad._cuda.launch import Family, divider, empty, itemsize_of, kernel

_TILE, _SHARE = 1024, 8
_FAMILY = Family("sort", TILE=_TILE, SHARE=_SHARE)


@kernel("order")
def order(out: NDArray, x: NDArray, k: int, descending: bool) -> None:
    rows, length = out.size // k, x.shape[-1]

    def runs_of(span: int) -> tuple[int, int, tuple[Any, ...]]:
        """How many runs there are in all, their width, and the argument for `Runs`."""
        count, width = -(-length // span), min(k, span)
        shape, keys, places = (rows, count, width), None, out
        if count > 1:
            keys, places = empty(shape, x, numpy.int64 if itemsize_of(x) == 8 else numpy.int32), empty(shape, out)
        return rows * count, width, (keys, places, span, width, divider(count))

    span = min(_TILE, 1 << (length - 1).bit_length())
    total, _, runs = runs_of(span)
    _FAMILY.run("order_tiles", x, -(-total * span // _TILE), total, runs, x, length, descending)
    while span < length:
        span, halves = 2 * span, runs
        total, width, runs = runs_of(span)
        shares = -(-width // _SHARE)
        _FAMILY.each("merge_runs", x, total * shares, runs, halves, length, divider(shares))


@kernel("search", NUMBERS)
def search(out: NDArray, table: NDArray, values: NDArray, left: bool = False) -> None:
    _FAMILY.each("search", values, out.size, out, table, values, table.shape[-1], divider(values.shape[-1]), left)


@kernel("search_left", NUMBERS)
def search_left(out: NDArray, table: NDArray, values: NDArray) -> None:
    search(out, table, values, True)
