"""Attention and its gradients. _primitives/attention.py describes the arguments. The results may be strided too."""

import itertools
import math
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._cuda.launch import (
    NO_VIEW,
    Family,
    Strided,
    clear,
    divider,
    empty,
    itemsize_of,
    kernel,
    laid_out,
    strides_of,
)
from ndgrad._cuda.random import stream_argument

_DTYPES = numpy.float32, numpy.float64
_STEPS = "multiply", "divide", "add", "subtract", "keep_if", "keep_unless"
_MOST_OPERANDS, _TILE_BYTES, _ROW_BYTES = 6, 256, 16
_FAMILY = Family(
    "attention",
    _DTYPES,
    MOST_OPERANDS=_MOST_OPERANDS,
    TILE_BYTES=_TILE_BYTES,
    ROW_BYTES=_ROW_BYTES,
    **{name.upper(): number for number, name in enumerate(_STEPS)},
)


def _matrices(array: NDArray | None) -> tuple[Any, ...]:
    return (NO_VIEW, 0, 0) if array is None else (Strided(array, array.ndim - 2), *strides_of(array)[-2:])


def _job(q: NDArray, k: NDArray, v: NDArray, ends: NDArray | None, *rest: Any) -> tuple[Any, ...]:
    """The argument for an `Attention`."""
    *operands, scoring, key, call = rest
    names = scoring.steps + scoring.gates
    firsts = itertools.accumulate([1 + name.startswith("keep") for name in names], initial=0)
    steps = [*zip(map(_STEPS.index, names), firsts, strict=False), *[(0, 0)] * (_MOST_OPERANDS - len(names))]
    sizes = len(scoring.steps), len(names), q.shape[-2], k.shape[-2], q.shape[-1], v.shape[-1]
    settings = ends is not None, scoring.zero_if_blind, float(scoring.scale), float(scoring.dropout)
    return *map(_matrices, (q, k, v, ends, *operands)), *steps, sizes, settings, stream_argument(key, call)


def _run(name: str, like: NDArray, columns: int, job: tuple[Any, ...], *args: Any) -> None:
    """With a block for each tile of matrices that have the rows of `like`."""
    tile = _TILE_BYTES // itemsize_of(like)
    down, along = -(-like.shape[-2] // tile), -(-columns // tile)
    units = math.prod(like.shape[:-2]) * down * along
    _FAMILY.run(name, like, units, job, units, divider(along), divider(down), *args)


@kernel("attention", _DTYPES, strided=True, literals=True)
def attention(outs: tuple[NDArray, ...], *args: Any) -> None:
    out, statistics = outs
    _run("attend", out, out.shape[-1], _job(*args), _matrices(out), statistics if statistics.size else None)


@kernel("attention_grad", _DTYPES, strided=True, literals=True)
def attention_grad(outs: tuple[NDArray, ...], head: NDArray, result: NDArray, statistics: NDArray, *args: Any) -> None:
    q_grad, k_grad, v_grad, *bias_grad = outs
    for each in bias_grad:
        clear(each)
    job, rows = _job(*args), empty((*q_grad.shape[:-1], _ROW_BYTES), q_grad, numpy.uint8)
    shared = _matrices(head), _matrices(statistics), rows
    bias = _matrices(bias_grad[0] if bias_grad else None), args[-3].bias_step if bias_grad else -1
    _run("query_grad", q_grad, q_grad.shape[-1], job, shared, _matrices(result), _matrices(q_grad), bias)
    _run("key_grad", k_grad, max(k_grad.shape[-1], v_grad.shape[-1]), job, shared, _matrices(k_grad), _matrices(v_grad))


def _placed(outs: tuple[NDArray, ...], places: tuple[Any, ...]) -> tuple[NDArray, ...]:
    """A place is the position of one of `outs`, and a layout over that."""
    return tuple([laid_out(outs[at], *layout) if layout else outs[at] for at, *layout in places])


# The compiler has these write straight into a transposed copy.
for _name, _kernel in ("attention", attention), ("attention_grad", attention_grad):
    kernel(f"placed_{_name}", _DTYPES, strided=True, literals=True)(
        lambda outs, places, *args, run=_kernel: run(_placed(outs, places), *args)
    )
