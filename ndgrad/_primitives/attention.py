"""Attention, `softmax(q kᵀ) v`, whose kernels never hold the scores of all the queries and keys.

| Array | Shape | Meaning |
| `q`, `k`, `v` | (..., queries, width), (..., keys, width), (..., keys, value width) | none is empty |
| `ends` | (..., queries, 1) of int64, or None | how many keys each query sees; with none, its result is 0 |
| the operands | (..., queries, keys) | those of the `Scoring`'s steps in turn, then None |

Each array may have batch axes of its own, which count the same heads. The result has those of `v`.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._cpu.attention import BATCH_AXES
from ndgrad._primitives import elementwise, layout, random, reduce, softmax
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


class Scoring(NamedTuple):
    """From the products to the weights: `steps`, a softmax with its `scale`, `gates`, and `dropout`."""

    steps: tuple[str, ...] = ()
    scale: float = 1  # positive
    gates: tuple[str, ...] = ()  # steps that only multiply the weights, or replace them with 0
    dropout: float = 0
    bias_step: int | None = None  # an "add" whose operand gets a gradient, as no other does

    @property
    def bias_operand(self) -> int | None:
        if self.bias_step is None:
            return None
        return sum([1 + step.startswith("keep") for step in self.steps[: self.bias_step]])


def composed(
    q: NDArray, k: NDArray, v: NDArray, ends: NDArray | None, *rest: Any  # the operands, and then the params
) -> NDArray:  # fmt: skip
    """A weight of zero cancels even a value that is NaN."""
    *given, scoring, key, call = rest

    def by_head(x: NDArray) -> NDArray:
        return layout.reshape(x, v.shape[:-2] + x.shape[-2:])

    operands, last = (by_head(each) for each in given), v.ndim - 1
    x = matmul_no_nan(by_head(q), by_head(k), False, True)
    for step in scoring.steps:
        x = _STEPS[step](x, operands)
    if ends is None:
        x = softmax.softmax(x, last, scoring.scale, False)
    else:
        x = softmax.softmax_within(x, by_head(ends), last, scoring.scale)
    for step in scoring.gates:
        x = _STEPS[step](x, operands)
    return matmul_no_nan(random.dropout(x, scoring.dropout, key, call) if scoring.dropout else x, v, sparse_a=True)


def _shapes(q: NDArray, k: NDArray, v: NDArray, *_: Any) -> list[Shape]:
    heads = {math.prod(each.shape[:-2]) for each in (q, k, v)}
    if len(heads) > 1 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2] or not (q.size and v.size):
        raise ValueError(f"queries, keys and values of shapes {q.shape}, {k.shape} and {v.shape} do not fit")
    lines = (*v.shape[:-2], q.shape[-2])
    return [(*lines, v.shape[-1]), (*lines, 2)]


def _vjp(
    g: NDArray, out: NDArray, statistics: NDArray, q: NDArray, k: NDArray, v: NDArray, ends: NDArray | None,
    operand0: Any, operand1: Any, operand2: Any, operand3: Any, operand4: Any, operand5: Any,
    scoring: Scoring, key: int, call: int,
) -> tuple[NDArray | None, ...]:  # fmt: skip
    operands = operand0, operand1, operand2, operand3, operand4, operand5
    *gradients, bias_grad = attention_grad(g, out, statistics, q, k, v, ends, *operands, scoring, key, call)
    return *gradients, None, *[bias_grad if at == scoring.bias_operand else None for at in range(len(operands))]


def _gradient_shapes(*args: Any) -> list[Shape | None]:
    q, k, v, _ends, *operands, scoring, _key, _call = args[3:]
    return [q.shape, k.shape, v.shape, None if scoring.bias_step is None else operands[scoring.bias_operand].shape]


def _uses(used: NDArray, shape: Shape, axes: int) -> NDArray:
    """All that lies along the last `axes` is used, if any result there is."""
    anywhere = reduce.sum(used, tuple(range(used.ndim - axes, used.ndim)))
    return layout.broadcast_to(layout.reshape(anywhere, shape[:-axes] + (1,) * axes), shape)


_INPUTS, _OPTIONAL = ("q", "k", "v", "ends", *OPERANDS), ("ends", *OPERANDS)
_SIGNATURE: dict[str, Any] = dict(optional=_OPTIONAL, params=("scoring", "key", "call"), dtypes=dict(ends="int64"))

attention = Primitive(
    "attention",
    **_SIGNATURE,
    shape=_shapes,
    inputs=_INPUTS,
    residuals=("statistics",),
    vjp=_vjp,
    composition=composed,
    uses=dict(
        q=lambda used, input_shape: _uses(used, input_shape, 1),
        k=lambda used, input_shape: _uses(used, input_shape, 2),
        v=lambda used, input_shape: _uses(used, input_shape, 2),
    ),
)
# It is never recorded, since `attention` leaves higher orders to its composition.
attention_grad = Primitive(
    "attention_grad",
    **_SIGNATURE,
    shape=_gradient_shapes,
    vjp=dict.fromkeys(("head", "result", "statistics", *_INPUTS)),
    outputs=("q_grad", "k_grad", "v_grad", "bias_grad"),
)
