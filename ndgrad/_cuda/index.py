"""Kernels that follow an index: gather, scatter, and the conversion that makes an index safe."""

import math
from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS, NUMBERS, compute_dtype
from ndgrad._core.views import reshaped
from ndgrad._cpu.index import MODES, refusal, rounding_limit
from ndgrad._cuda import lines, sort
from ndgrad._cuda.checks import check_of, run_checked
from ndgrad._cuda.launch import Family, address_of, divider, empty, itemsize_of, kernel

_FAMILY = Family("index")
_MOST_SEARCHED = 128  # a longer index is sorted


@kernel("as_index")
def as_index(out: NDArray, x: NDArray, length: int, mode: str, operator: str | None = None) -> None:
    limit = rounding_limit(x, length, mode)
    args = out, x, length, MODES[mode], limit
    if length and mode in ("clip", "wrap") and x.dtype not in FLOATS:  # nothing can be refused
        _FAMILY.each("as_index", x, x.size, (None, 0), *args)
    else:  # an empty axis has no position that could stand in for a refused one
        run_checked(_FAMILY, "as_index", x, check_of(x, operator, refusal, limit), *args, at_once=length == 0)


@kernel("iota")
def iota(out: NDArray, *_: Any) -> None:
    _FAMILY.each("iota", out, out.size, out)


@kernel("ramp")
def ramp(out: NDArray, start: float, step: float, last: float, *_: Any) -> None:
    _FAMILY.each("ramp", out, out.size, out, float(start), float(step), float(last))


def _picks(table: NDArray, picked: NDArray, index: NDArray, length: int, width: int) -> tuple[Any, ...]:
    return table, picked, index, length, divider(index.size), divider(width)


@kernel("gather")
def gather(out: NDArray, x: NDArray, index: NDArray, axis: int) -> None:
    slabs, length, width = lines.around(x.shape, axis)
    row = width * itemsize_of(x)
    word = math.gcd(16, row, address_of(x), address_of(out))
    _FAMILY.each(f"gather_{word}", x, slabs * index.size * row // word, _picks(x, out, index, length, row // word))


def _stable_order(index: NDArray) -> NDArray | None:
    if index.size <= _MOST_SEARCHED:
        return None
    order = empty((index.size,), index)
    sort.order(order, reshaped(index, order.shape), index.size, False)
    return order


@kernel("put")
def put(out: NDArray, index: NDArray, values: NDArray) -> None:
    if values.size:
        width = values.size // index.size
        _FAMILY.each(
            "put", out, values.size, _picks(out, values, index, out.size // width, width), _stable_order(index)
        )


@kernel("scatter_add", NUMBERS)
def scatter_add(out: NDArray, index: NDArray, values: NDArray, axis: int) -> None:
    slabs, length, width = lines.around(out.shape, axis)
    picks, order = _picks(out, values, index, length, width), _stable_order(index)
    if order is None:
        _FAMILY.each("add_searched", out, values.size, picks)
        return
    chunk_bits = index.size.bit_length() // 2  # then no thread adds more than about the root of the count
    chunks = -(-index.size >> chunk_bits)
    carries = empty((slabs, chunks, width), out, compute_dtype(out.dtype))
    runs = order, carries, chunk_bits, divider(chunks)
    _FAMILY.each("add_carries", out, carries.size, picks, runs)
    _FAMILY.each("add_runs", out, values.size, picks, runs)


def _picks_along(flat: NDArray, picked: NDArray, index: NDArray, axis: int) -> tuple[Any, ...]:
    slabs, count, width = lines.around(index.shape, axis)
    return flat, picked, index, flat.size // (slabs * width), divider(count), divider(width)


@kernel("gather_along")
def gather_along(out: NDArray, flat: NDArray, index: NDArray, axis: int) -> None:
    _FAMILY.each("gather_along", out, out.size, _picks_along(flat, out, index, axis))


@kernel("scatter_along", NUMBERS)
def scatter_along(out: NDArray, index: NDArray, values: NDArray, axis: int) -> None:
    picks = _picks_along(out, values, index, axis)
    if index.shape[axis] == 1:
        _FAMILY.each("add_along", out, index.size, picks)
        return
    positions = empty(index.shape, index)
    _FAMILY.each("positions_along", out, index.size, picks, positions)
    scatter_add(reshaped(out, (out.size,)), positions, values, 0)
