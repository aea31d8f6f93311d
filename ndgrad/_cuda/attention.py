"""Attention and its gradients. _primitives/attention.py describes the arguments."""

import itertools
import math
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import constant
from ndgrad._cuda.launch import NO_VIEW, Family, Strided, assign, divider, empty, itemsize_of, kernel, strides_of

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
    settings = ends is not None, scoring.zero_if_blind, float(scoring.scale), float(scoring.dropout), key, call
    return *map(_matrices, (q, k, v, ends, *operands)), *steps, sizes, settings


def _run(name: str, like: NDArray, columns: int, job: tuple[Any, ...], *args: Any) -> None:
    """With a block for each tile of matrices that have the rows of `like`."""
    tile = _TILE_BYTES // itemsize_of(like)
    down, along = -(-like.shape[-2] // tile), -(-columns // tile)
    units = math.prod(like.shape[:-2]) * down * along
    _FAMILY.run(name, like, units, job, units, divider(along), divider(down), *args)


@kernel("attention", _DTYPES, strided=True, literals=True)
def attention(outs: tuple[NDArray, ...], *args: Any) -> None:
    out, statistics = outs
    _run("attend", out, out.shape[-1], _job(*args), out, statistics if statistics.size else None)


@kernel("attention_grad", _DTYPES, strided=True, literals=True)
def attention_grad(outs: tuple[NDArray, ...], head: NDArray, result: NDArray, statistics: NDArray, *args: Any) -> None:
    q_grad, k_grad, v_grad, *bias_grad = outs
    for each in bias_grad:
        assign(each, constant(0, each.dtype, each.context))
    job, rows = _job(*args), empty((*q_grad.shape[:-1], _ROW_BYTES), q_grad, numpy.uint8)
    saved = *map(_matrices, (head, result, statistics)), rows
    bias = (bias_grad[0], args[-3].bias_step) if bias_grad else (None, 0)
    _run("query_grad", q_grad, q_grad.shape[-1], job, saved, q_grad, None, None, bias)
    _run("key_grad", k_grad, max(k_grad.shape[-1], v_grad.shape[-1]), job, saved, None, k_grad, v_grad, None, 0)
