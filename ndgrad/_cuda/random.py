"""Kernels that draw random numbers. Each is a pure function of its `key` and `call`."""

from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS, NARROW_FLOATS, NUMBERS
from ndgrad._cuda.checks import check_of, run_checked
from ndgrad._cuda.launch import Family, blocks_for, divider, kernel

# A narrow float is drawn in the dtype that it is computed in, as on the CPU.
_DTYPES = tuple(each for each in NUMBERS if each not in NARROW_FLOATS)
_REALS = numpy.float32, numpy.float64
_FAMILY = Family("random", _DTYPES, exact=True)


def stream_argument(key: int | NDArray, call: int | None) -> tuple[Any, ...]:
    """For a `Draws`. While a CUDA graph is captured, `key` is the array that will hold both numbers."""
    return (key, 0, 0) if call is None else (None, key, call)


def _fill(name: str, out: NDArray, per_thread: int, *args: Any) -> None:
    _FAMILY.run(name, out, blocks_for(-(-out.size // per_thread)), out.size, out, *args)


@kernel("draw", _DTYPES)
def draw(out: NDArray, distribution: str, numbers: tuple[float, ...], *rest: Any) -> None:
    if (distribution == "integers") == (out.dtype in FLOATS):
        raise TypeError(f"there is no draw_{distribution} for {out.dtype.__name__}")
    numbers = numbers if distribution == "integers" else tuple(map(float, numbers))
    _fill(distribution, out, 4 if out.dtype is numpy.float32 else 2, stream_argument(*rest[-2:]), numbers)


@kernel("sample", (numpy.float64,))
def sample(out: NDArray, parameter: NDArray, distribution: str, _shape: Any, key: int, call: int) -> None:
    _fill(distribution, out, 1, stream_argument(key, call), parameter, divider(out.size // parameter.size))


@kernel("dropout", _REALS)
def dropout(out: NDArray, x: NDArray, p: float, key: int, call: int) -> None:
    _fill("dropout", out, 4, stream_argument(key, call), x, float(p))


def _out_of_bounds(element: Any, _length: int, demand: str) -> ValueError:
    return ValueError(f"{demand}, got {float(element)}")


@kernel("bounded", _REALS)
def bounded(out: NDArray, x: NDArray, low: float, high: float, demand: str, operator: str | None = None) -> None:
    run_checked(_FAMILY, "bounded", x, check_of(x, operator, _out_of_bounds, demand), out, x, float(low), float(high))
