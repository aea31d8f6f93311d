"""Finds attention while a function is traced, however its operators spell it.

This cannot wait for a pass, since backward is traced from the tape. So it watches each primitive, and follows a matrix
product through scaling, masks, a softmax and dropout. If that reaches a second product, the fused primitive gives that
one's result, and what led up to it becomes dead code.
"""

import dataclasses
import importlib
import itertools
import math
from collections.abc import Callable, Collection
from typing import Any

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.device import device_of
from ndgrad._core.dispatch import tie
from ndgrad._core.dtypes import NARROW_FLOATS, compute_dtype
from ndgrad._core.recorder import identity_of
from ndgrad._core.tape import is_recording
from ndgrad._core.write import needs_gradient
from ndgrad._primitives import elementwise, layout, random, softmax
from ndgrad._primitives.attention import MOST_RANK, OPERANDS, Scoring, attention, for_kernel
from ndgrad._primitives.matmul import matmul
from ndgrad.context import Context

_ARITHMETIC = elementwise.multiply, elementwise.divide, elementwise.add, elementwise.subtract
_COMMUTING = elementwise.multiply, elementwise.add
_RESHAPING = layout.reshape, layout.transpose, layout.broadcast_to, layout.cast


@dataclasses.dataclass(frozen=True)
class _Scores:
    """How an array follows from a product of queries and keys."""

    site: int  # how many products came before its own
    value: int  # that holds the product
    product: tuple[Any, ...]  # the arguments of `matmul`
    matrix: Shape  # queries, keys
    recording: bool
    scoring: Scoring = dataclasses.field(default_factory=Scoring)
    operands: tuple[NDArray, ...] = ()
    ends: NDArray | None = None
    is_normalized: bool = False
    stream: tuple[Any, ...] = (0, 0)


def _turned(x: NDArray) -> NDArray:
    return layout.transpose(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def _kept(x: NDArray, shape: Shape) -> NDArray:
    """As it is now, whatever is written to it later, and broadcast."""
    return layout.broadcast_to(layout.reshape(tie(x, ()), (1,) * (len(shape) - x.ndim) + x.shape), shape)


class AttentionFinder:
    """The observer of a Recorder. It holds arrays of that device, so the trace must drop it at its end.

    `value_of` numbers an array's elements. It leaves alone the sites in `unfused`.
    """

    def __init__(
        self,
        value_of: Callable[[NDArray], int],
        is_zero: Callable[[NDArray], bool],
        unfused: Collection[int],
        context: Context,
    ) -> None:
        self._value_of, self._is_zero, self._unfused, self._context = value_of, is_zero, unfused, context
        self._known: dict[Any, _Scores] = {}  # by `identity_of`
        self._sites = itertools.count()
        self.fused: dict[int, int] = {}  # the value of the product at each site

    def __call__(self, primitive: Any, args: tuple[Any, ...], out: NDArray) -> NDArray:
        if primitive is matmul:
            return self._product(args, out)
        for at, arg in enumerate(args if self._known else ()):
            scores = self._scores_in(arg)
            if scores and arg.size == out.size and (after := self._after(scores, primitive, args, at, out)):
                self._note(out, after)
                break
        return out

    def _scores_in(self, arg: Any) -> _Scores | None:
        scores = self._known.get(identity_of(arg)) if isinstance(arg, NDArray) else None
        return scores if scores and scores.recording == is_recording() else None

    def _note(self, array: NDArray, scores: _Scores) -> None:
        if (identity := identity_of(array)) is not None and array.ndim <= MOST_RANK:
            self._known[identity] = scores

    def _product(self, args: tuple[Any, ...], out: NDArray) -> NDArray:
        (a, b, transpose_a, transpose_b), site = args, next(self._sites)
        if not (a.size and b.size) or out.ndim > MOST_RANK:
            return out
        if not transpose_a and (weights := self._weights_in(a, out.dtype, out.shape[-1])):
            return self._attended(weights, _turned(b) if transpose_b else b)
        if transpose_b and (weights := self._weights_in(b, out.dtype, out.shape[-2])):
            return _turned(self._attended(weights, a if transpose_a else _turned(a)))
        if site not in self._unfused and self._gains(out, a.shape[-1 - transpose_a]):
            product = tie(a, ()), tie(b, ()), transpose_a, transpose_b
            self._note(out, _Scores(site, self._value_of(out), product, out.shape[-2:], is_recording()))
        return out

    def _gains(self, scores: NDArray, width: int) -> bool:
        """A GPU's kernel would leave most threads idle for a few queries of many keys, and repeats its work for wide
        heads."""
        queries, keys = scores.shape[-2:]
        fills_gpu = (queries >= 16 or keys <= 64) and width <= 128
        return device_of(self._context) is None or (fills_gpu and self._keeps_tensor_cores(scores.dtype, width))

    def _keeps_tensor_cores(self, dtype: Any, width: int) -> bool:
        """Narrow products gain more from those than from being fused."""
        if device_of(self._context) is None or dtype not in NARROW_FLOATS:
            return True
        return importlib.import_module("ndgrad._cuda.attention").uses_tensor_cores(self._context, dtype, width)

    def _weights_in(self, operand: NDArray, dtype: Any, width: int) -> _Scores | None:
        """For values of that dtype and width."""
        scores = self._scores_in(operand)
        if not (scores and scores.is_normalized and operand.shape[-2:] == scores.matrix):
            return None
        would_widen = device_of(self._context) is not None and scores.product[0].dtype is not dtype
        return scores if not would_widen and self._keeps_tensor_cores(dtype, width) else None

    def _attended(self, weights: _Scores, values: NDArray) -> NDArray:
        self.fused[weights.site] = weights.value
        a, b, transpose_a, transpose_b = weights.product
        q, k = _turned(a) if transpose_a else a, b if transpose_b else _turned(b)
        operands = [*weights.operands, *[None] * (len(OPERANDS) - len(weights.operands))]
        inputs = *for_kernel(q, k, values), weights.ends, *operands
        return layout.astype(attention(*inputs, weights.scoring, *weights.stream), values.dtype)

    def _after(self, scores: _Scores, primitive: Any, args: tuple[Any, ...], at: int, out: NDArray) -> _Scores | None:
        """What `out` is, if the argument `at` holds the `scores`. None if attention has no such step."""
        if compute_dtype(out.dtype) is not compute_dtype(args[at].dtype):
            return None
        if primitive in _RESHAPING:  # which counts only where it leaves the elements in order
            return scores
        if scores.scoring.dropout:
            return None
        if primitive in _ARITHMETIC and (at == 0 or primitive in _COMMUTING):
            is_gate = primitive is elementwise.multiply
            return (
                _stepped(scores, primitive.name, [args[1 - at]], out) if is_gate or not scores.is_normalized else None
            )
        if primitive is elementwise.where and at:
            mask, others = args[0], args[3 - at]
            if not scores.is_normalized or self._is_zero(others):
                return _stepped(scores, "keep_if" if at == 1 else "keep_unless", [mask, others], out)
        if primitive is random.dropout and scores.is_normalized:
            return dataclasses.replace(scores, scoring=scores.scoring._replace(dropout=args[1]), stream=args[2:])
        if primitive is softmax.softmax and not args[3]:
            return _normalized(scores, None, args[1], args[2], out)
        if primitive is softmax.softmax_within and out.shape[-2:] == scores.matrix:
            return _normalized(scores, _kept(args[1], (*out.shape[:-1], 1)), args[2], args[3], out)
        return None


def _stepped(scores: _Scores, step: str, operands: list[NDArray], out: NDArray) -> _Scores | None:
    if len(scores.operands) + len(operands) > len(OPERANDS):
        return None
    old = scores.scoring
    if any(map(needs_gradient, operands)):
        if step != "add" or old.bias_step is not None:
            return None
        old = old._replace(bias_step=len(old.steps))
    shape = out.shape
    if shape[-2:] != scores.matrix:
        if any(each.size > 1 for each in operands):
            return None
        shape = (out.size // math.prod(scores.matrix), *scores.matrix)
        operands = [layout.reshape(each, ()) for each in operands]
    scoring = old._replace(gates=(*old.gates, step)) if scores.is_normalized else old._replace(steps=(*old.steps, step))
    return dataclasses.replace(
        scores, scoring=scoring, operands=(*scores.operands, *[_kept(layout.widened(x), shape) for x in operands])
    )


def _normalized(scores: _Scores, ends: NDArray | None, axis: int, scale: float, out: NDArray) -> _Scores | None:
    is_along_keys = axis == out.ndim - 1 and out.shape[-1] == scores.matrix[1]
    if scores.is_normalized or not is_along_keys or not 1e-30 < scale < 1e30:
        return None
    return dataclasses.replace(scores, scoring=scores.scoring._replace(scale=scale), ends=ends, is_normalized=True)
