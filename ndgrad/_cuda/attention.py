"""Attention and its gradients. _primitives/attention.py describes the arguments. The results may be strided too."""

import itertools
import math
import warnings
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.device import device_of
from ndgrad._core.dtypes import FLOATS, NARROW_FLOATS, compute_dtype
from ndgrad._core.host import from_host, to_numpy
from ndgrad._cuda.launch import (
    NO_VIEW,
    Family,
    Strided,
    address_of,
    assign,
    clear,
    divider,
    empty,
    gpu_under,
    kernel,
    laid_out,
    strides_of,
)
from ndgrad._cuda.matmul import has_bfloat16
from ndgrad._cuda.random import stream_argument

_STEPS = "multiply", "divide", "add", "subtract", "keep_if", "keep_unless"
_MOST_OPERANDS, _TILE_BYTES, _ROW_ELEMENTS, _MMA_ROWS = 6, 256, 4, 128
_MOST_LENGTH = 1 << 30  # so that positions fit 32 bits
_PACK = 8  # 16-bit elements that move at once
_REDOING_BLOCKS = 128  # which mostly find nothing to do
_CONSTANTS: dict[str, Any] = dict(
    MOST_OPERANDS=_MOST_OPERANDS,
    ROW_ELEMENTS=_ROW_ELEMENTS,
    MMA_ROWS=_MMA_ROWS,
    **{name.upper(): number for number, name in enumerate(_STEPS)},
)
_GENERAL = Family("attention", FLOATS, TILE_BYTES=_TILE_BYTES, **_CONSTANTS)
_WIDTHS = 64, 128
# By the width, and whether there are steps: the length of a tile, and the blocks to a multiprocessor.
_TILINGS = {
    (64, False): dict(FORWARD_TILE=32, BACKWARD_TILE=32, FORWARD_BLOCKS=2, QUERY_BLOCKS=1, KEY_BLOCKS=1),
    (64, True): dict(FORWARD_TILE=64, BACKWARD_TILE=32, FORWARD_BLOCKS=1, QUERY_BLOCKS=1, KEY_BLOCKS=1),
    (128, False): dict(FORWARD_TILE=32, BACKWARD_TILE=32, FORWARD_BLOCKS=1, QUERY_BLOCKS=1, KEY_BLOCKS=1),
    (128, True): dict(FORWARD_TILE=32, BACKWARD_TILE=32, FORWARD_BLOCKS=1, QUERY_BLOCKS=1, KEY_BLOCKS=1),
}
_ON_TENSOR_CORES = {
    key: Family("attention_mma", NARROW_FLOATS, WIDTH=key[0], HAS_STEPS=int(key[1]), **tiling, **_CONSTANTS)
    for key, tiling in _TILINGS.items()
}


def uses_tensor_cores(context: Any, dtype: Any, *widths: int) -> bool:
    fits = all(width % _PACK == 0 and width <= max(_WIDTHS) for width in widths)
    return fits and dtype in NARROW_FLOATS and has_bfloat16(device_of(context))


def _in_packs(array: NDArray) -> NDArray:
    """With dense and aligned rows."""
    *others, last = strides_of(array)
    if last == 1 and address_of(array) % 16 == 0 and not any(each % _PACK for each in others):
        return array
    copy = empty(array.shape, array)
    assign(copy, array)
    return copy


def _matrices(array: NDArray | None) -> tuple[Any, ...]:
    return (NO_VIEW, 0, 0) if array is None else (Strided(array, array.ndim - 2), *strides_of(array)[-2:])


class _Attention:
    """One call. `mma` has the tensor cores' kernels, if any suit. The general ones redo their non-finite rows."""

    def __init__(self, mma: Family | None, q: NDArray, k: NDArray, v: NDArray, *rest: Any) -> None:
        ends, *operands, scoring, key, call = rest
        lengths, widths = (q.shape[-2], k.shape[-2]), (q.shape[-1], v.shape[-1])
        if max(lengths) > _MOST_LENGTH:
            raise ValueError(f"on a GPU, attention takes {_MOST_LENGTH} queries and keys, but got {max(lengths)}")
        names, self._mma = scoring.steps + scoring.gates, mma
        firsts = itertools.accumulate([1 + name.startswith("keep") for name in names], initial=0)
        steps = [*zip(map(_STEPS.index, names), firsts, strict=False), *[(0, 0)] * (_MOST_OPERANDS - len(names))]
        sizes = len(scoring.steps), len(names), *lengths, *widths
        settings = ends is not None, scoring.zero_if_blind, float(scoring.scale), float(scoring.dropout)
        arrays = *map(self.factor, (q, k, v)), *map(_matrices, (ends, *operands))
        self._job = *arrays, *steps, sizes, settings, stream_argument(key, call)

    def factor(self, array: NDArray) -> tuple[Any, ...]:
        return _matrices(array if self._mma is None else _in_packs(array))

    def run(self, name: str, like: NDArray, columns: int, *args: Any) -> None:
        """With a block for each tile of matrices that have the rows of `like`."""
        heads, spoilt = math.prod(like.shape[:-2]), None
        if self._mma is not None:
            down = -(-like.shape[-2] // _MMA_ROWS)
            spoilt = empty((heads, down), like, numpy.uint8)
            self._mma.run(name, like, spoilt.size, self._job, spoilt.size, divider(1), divider(down), spoilt, *args)
        tile = _TILE_BYTES // numpy.dtype(compute_dtype(like.dtype)).itemsize
        down, along = -(-like.shape[-2] // tile), -(-columns // tile)
        units = heads * down * along
        blocks = units if spoilt is None else min(units, _REDOING_BLOCKS)
        _GENERAL.run(name, like, blocks, self._job, units, divider(along), divider(down), spoilt, *args)


def _agrees(family: Family, like: NDArray, scoring: Any) -> bool:
    """With the general kernels. The forward pass has every instruction that the others have."""
    values = numpy.sin(numpy.arange(3 * 40 * 24) ** 2).reshape(3, 40, 24)
    q, k, v = (from_host(each, like.dtype, like.context) for each in values)
    results = []
    for mma in family, None:
        out, call = empty(q.shape, q), _Attention(mma, q, k, v, *[None] * (1 + _MOST_OPERANDS), scoring, 0, 0)
        call.run("attend", out, out.shape[-1], _matrices(out), (None, None))
        results.append(numpy.float32(to_numpy(out)))
    if abs(results[0] - results[1]).max() < 0.02:
        return True
    message = f"attention on the tensor cores of {like.context} gives other results, so it runs without them"
    warnings.warn(message, RuntimeWarning, stacklevel=1)
    return False


def _planned(q: NDArray, k: NDArray, v: NDArray, *rest: Any) -> _Attention:
    scoring, widths, family = rest[-3], (q.shape[-1], v.shape[-1]), None
    if uses_tensor_cores(q.context, q.dtype, *widths):
        width = min(each for each in _WIDTHS if each >= max(widths))
        family = _ON_TENSOR_CORES[width, bool(scoring.steps or scoring.gates or scoring.dropout)]
        verdicts, key = gpu_under(q).cache, ("agrees", family, q.dtype)
        if key not in verdicts:
            verdicts[key] = _agrees(family, q, type(scoring)())
        family = family if verdicts[key] else None
    return _Attention(family, q, k, v, *rest)


@kernel("attention", FLOATS, strided=True, literals=True)
def attention(outs: tuple[NDArray, ...], *args: Any) -> None:
    out, statistics, *unrounded = outs
    saved = (statistics, unrounded[0] if unrounded else None) if statistics.size else (None, None)
    _planned(*args).run("attend", out, out.shape[-1], _matrices(out), saved)


@kernel("attention_grad", FLOATS, strided=True, literals=True)
def attention_grad(outs: tuple[NDArray, ...], head: NDArray, result: NDArray, statistics: NDArray, *args: Any) -> None:
    q_grad, k_grad, v_grad, *bias_grad = outs
    for each in bias_grad:
        clear(each)
    call, rows = _planned(*args), empty((*q_grad.shape[:-1], _ROW_ELEMENTS), statistics)
    shared = call.factor(head), _matrices(statistics), rows
    bias = _matrices(bias_grad[0] if bias_grad else None), args[-3].bias_step if bias_grad else -1
    call.run("query_grad", q_grad, q_grad.shape[-1], shared, _matrices(result), _matrices(q_grad), bias)
    call.run("key_grad", k_grad, max(k_grad.shape[-1], v_grad.shape[-1]), shared, _matrices(k_grad), _matrices(v_grad))


def _placed(outs: tuple[NDArray, ...], places: tuple[Any, ...]) -> tuple[NDArray, ...]:
    """A place is the position of one of `outs`, and a layout over that."""
    return tuple([laid_out(outs[at], *layout) if layout else outs[at] for at, *layout in places])


# The compiler has these write straight into a transposed copy.
for _name, _kernel in ("attention", attention), ("attention_grad", attention_grad):
    kernel(f"placed_{_name}", FLOATS, strided=True, literals=True)(
        lambda outs, places, *args, run=_kernel: run(_placed(outs, places), *args)
    )
