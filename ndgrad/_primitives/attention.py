"""Attention, `softmax(q kᵀ) v`, whose kernels never hold the scores of all the queries and keys.

| Array | Shape | Meaning |
| `q`, `k`, `v` | (..., queries, width), (..., keys, width), (..., keys, value width) | none is empty |
| `ends` | (..., queries, 1) of int64, or None | how many keys each query sees; with none, its result is 0 |
| the operands | (..., queries, keys) | those of the `Scoring`'s steps in turn, then None |

Each array may have batch axes of its own, which count the same heads. The result has those of `v`, and the dtype of
`q`. The operands have the dtype that `q` is computed in.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.declaration import ANY_DTYPE
from ndgrad._core.device import device_of
from ndgrad._core.dispatch import Primitive
from ndgrad._core.dtypes import NARROW_FLOATS, compute_dtype
from ndgrad._core.recorder import Recorder
from ndgrad._core.tape import is_recording
from ndgrad._cpu.attention import BATCH_AXES
from ndgrad._primitives import elementwise, index, layout, random, reduce, softmax
from ndgrad._primitives.matmul_no_nan import matmul_no_nan

OPERANDS = tuple([f"operand{at}" for at in range(6)])
MOST_RANK = BATCH_AXES + 2

# Each takes the scores, and draws its operands from an iterator.
_STEPS: dict[str, Callable[[NDArray, Iterator[NDArray]], NDArray]] = {
    "multiply": lambda x, operands: x * next(operands),
    "divide": lambda x, operands: x / next(operands),
    "add": lambda x, operands: x + next(operands),
    "subtract": lambda x, operands: x - next(operands),
    "keep_if": lambda x, operands: elementwise.where(next(operands), x, next(operands)),
    "keep_unless": lambda x, operands: elementwise.where(next(operands), next(operands), x),
}


def _operand_count(step: str) -> int:
    return 2 if step in ("keep_if", "keep_unless") else 1


class Scoring(NamedTuple):
    """From the products to the weights: `steps`, a softmax with its `scale`, `gates`, and `dropout`."""

    steps: tuple[str, ...] = ()
    scale: float = 1  # positive
    gates: tuple[str, ...] = ()  # steps that only multiply the weights, or replace them with 0
    dropout: float = 0
    bias_step: int | None = None  # an "add" whose operand gets a gradient, as no other does
    zero_if_blind: bool = False  # whether a query whose scores are all -inf gives zeros, and not NaN

    @property
    def bias_operand(self) -> int | None:
        if self.bias_step is None:
            return None
        return sum(map(_operand_count, self.steps[: self.bias_step]))


def _inside(shape: Shape, ends: NDArray, like: NDArray) -> NDArray:
    return layout.cast(elementwise.less(index.positions(shape, len(shape) - 1, like), ends), like.dtype)


def _sees_any(scores: NDArray, ends: NDArray | None) -> NDArray:
    seen = elementwise.not_equal(scores, -math.inf)
    return reduce.sum(seen if ends is None else seen * _inside(scores.shape, ends, scores), (scores.ndim - 1,))


def composed(
    q: NDArray, k: NDArray, v: NDArray, ends: NDArray | None, *rest: Any  # the operands, and then the params
) -> NDArray:  # fmt: skip
    """A weight of zero cancels even a value that is NaN."""
    *given, scoring, key, call = rest
    dtype, (q, k, v) = q.dtype, map(layout.widened, (q, k, v))

    def by_head(x: NDArray) -> NDArray:
        return layout.reshape(x, v.shape[:-2] + x.shape[-2:])

    operands, last = (by_head(each) for each in given), v.ndim - 1
    x = matmul_no_nan(by_head(q), by_head(k), False, True)
    for step in scoring.steps:
        x = _STEPS[step](x, operands)
    ends = None if ends is None else by_head(ends)
    sees = _sees_any(x, ends) if scoring.zero_if_blind and x.size else None
    x = x if sees is None else elementwise.where(sees, x, 0)
    if ends is None:
        x = softmax.softmax(x, last, scoring.scale, False)
    else:
        x = softmax.softmax_within(x, ends, last, scoring.scale)
    # The gradient of a weight of zero may be NaN, which the softmax must not see.
    x = elementwise.where(x if sees is None else elementwise.logical_and(sees, x), x, 0)
    for step in scoring.gates:
        x = _STEPS[step](x, operands)
    x = random.dropout(x, scoring.dropout, key, call) if scoring.dropout else x
    return layout.astype(matmul_no_nan(x, v, sparse_a=True), dtype)


def for_kernel(q: NDArray, k: NDArray, v: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """As `attention` takes them. A GPU reads narrow ones as they are. The CPU does so only with keys and values, in
    inference."""
    device = device_of(k.context)
    is_on_cpu = (device.real if isinstance(device, Recorder) else device) is None
    if k.dtype is v.dtype and is_on_cpu and not is_recording():
        return layout.widened(q), k, v
    if q.dtype is k.dtype is v.dtype and not is_on_cpu:
        return q, k, v
    return layout.widened(q), layout.widened(k), layout.widened(v)


def _shapes(q: NDArray, k: NDArray, v: NDArray, *_: Any) -> list[Shape | None]:
    heads = {math.prod(each.shape[:-2]) for each in (q, k, v)}
    if len(heads) > 1 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2] or not (q.size and v.size):
        raise ValueError(f"queries, keys and values of shapes {q.shape}, {k.shape} and {v.shape} do not fit")
    lines = (*v.shape[:-2], q.shape[-2])
    result = (*lines, v.shape[-1])
    return [result, (*lines, 2), result if q.dtype in NARROW_FLOATS else None]


def _vjp(
    g: NDArray, out: NDArray, statistics: NDArray, unrounded: NDArray | None,
    q: NDArray, k: NDArray, v: NDArray, ends: NDArray | None,
    operand0: Any, operand1: Any, operand2: Any, operand3: Any, operand4: Any, operand5: Any,
    scoring: Scoring, key: int, call: int,
) -> tuple[NDArray | None, ...]:  # fmt: skip
    operands = operand0, operand1, operand2, operand3, operand4, operand5
    # The result is subtracted from each value, so its rounding would swamp values that differ little.
    result = out if unrounded is None else unrounded
    *gradients, bias_grad = attention_grad(g, result, statistics, q, k, v, ends, *operands, scoring, key, call)
    return *gradients, None, *[bias_grad if at == scoring.bias_operand else None for at in range(len(operands))]


def _gradient_shapes(*args: Any) -> list[Shape | None]:
    q, k, v, _ends, *operands, scoring, _key, _call = args[3:]
    return [q.shape, k.shape, v.shape, None if scoring.bias_step is None else operands[scoring.bias_operand].shape]


# Which elements the loss uses; see _core/poles.pyx.


def _used_queries(used: NDArray) -> NDArray:
    return reduce.sum(abs(used), (used.ndim - 1,))


def _masks(operands: Sequence[Any], scoring: Scoring, first_step: int = 0) -> list[NDArray]:
    """For each step from that one on that can hide a score, an array that is 0 where it does."""
    masks, at = [], 0
    for number, step in enumerate(scoring.steps):
        if number >= first_step and step in ("multiply", "keep_if", "keep_unless"):
            masks.append((elementwise.equal if step == "keep_unless" else elementwise.not_equal)(operands[at], 0))
        at += _operand_count(step)
    return masks


def _used_keys(used: NDArray, keys: int, ends: NDArray | None, masks: list[NDArray]) -> NDArray:
    """A column that says which keys a used query sees. It is the values' gradient in an attention of width 1 whose
    weights are all equal, which takes no more memory than the real one."""
    queries = _used_queries(used)

    def filled(rows: int, columns: int, number: float) -> NDArray:
        return layout.full((*used.shape[:-2], rows, columns), number, used.dtype, used.context)

    q, k, statistics = filled(used.shape[-2], 1, 0), filled(keys, 1, 0), filled(used.shape[-2], 2, 1)
    operands, scoring = [*masks, *[None] * (len(OPERANDS) - len(masks))], Scoring(gates=("multiply",) * len(masks))
    return attention_grad(queries, q, statistics, q, k, k, ends, *operands, scoring, 0, 0)[2]


def _uses_of(name: str) -> Callable[..., NDArray]:
    def rule(
        used: NDArray, input_shape: Shape, input_dtype: Any, ends: NDArray | None,
        operand0: Any, operand1: Any, operand2: Any, operand3: Any, operand4: Any, operand5: Any, scoring: Scoring,
    ) -> NDArray:  # fmt: skip
        operands = operand0, operand1, operand2, operand3, operand4, operand5
        counts = count(layout.widened(used), input_shape, ends, operands, scoring)
        return counts if counts.dtype is input_dtype else layout.cast(elementwise.not_equal(counts, 0), input_dtype)

    def count(used: NDArray, input_shape: Shape, ends: NDArray | None, operands: Any, scoring: Scoring) -> NDArray:
        def shaped(x: NDArray) -> NDArray:
            return layout.broadcast_to(layout.reshape(x, input_shape[:-2] + x.shape[-2:]), input_shape)

        if name in ("k", "v"):
            keys = shaped(_used_keys(used, input_shape[-2], ends, _masks(operands, scoring)))
            return keys if name == "k" else keys * shaped(reduce.sum(abs(used), (used.ndim - 2,)))
        uses = shaped(_used_queries(used))
        if name == "q":
            return uses
        for mask in _masks(operands, scoring, scoring.bias_step or 0):
            uses = uses * shaped(mask)
        return uses if ends is None else uses * shaped(_inside(ends.shape[:-1] + input_shape[-1:], ends, uses))

    return rule


_INPUTS, _OPTIONAL = ("q", "k", "v", "ends", *OPERANDS), ("ends", *OPERANDS)
_SIGNATURE: dict[str, Any] = dict(optional=_OPTIONAL, params=("scoring", "key", "call"))
_DTYPES: dict[str, Any] = dict(ends=numpy.int64, **dict.fromkeys(OPERANDS, compute_dtype))


def _computed(first: Any, *_: Any) -> Any:
    return compute_dtype(first)


attention = Primitive(
    "attention",
    **_SIGNATURE,
    dtypes=dict(_DTYPES, k=ANY_DTYPE, v=ANY_DTYPE),  # as `for_kernel` leaves them
    dtype=[None, _computed, _computed],
    shape=_shapes,
    inputs=_INPUTS,
    residuals=("statistics", "unrounded"),
    vjp=_vjp,
    composition=composed,
    linear=("v",),
    uses={name: _uses_of(name) for name in ("q", "k", "v", *OPERANDS)},
)
# It is never recorded, since `attention` leaves higher orders to its composition.
attention_grad = Primitive(
    "attention_grad",
    **_SIGNATURE,
    dtypes=dict(_DTYPES, result=compute_dtype, statistics=compute_dtype),
    dtype=[None, None, None, _computed],
    shape=_gradient_shapes,
    vjp=dict.fromkeys(("head", "result", "statistics", *_INPUTS)),
    outputs=("q_grad", "k_grad", "v_grad", "bias_grad"),
)
