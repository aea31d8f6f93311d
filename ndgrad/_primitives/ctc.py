"""Connectionist temporal classification, as a recurrence over the states of each label: blank, symbol, blank, ...

`logits` is (time, batch, classes). A row of `index` has a sample's number of steps, its label's length, and then the
class that each state emits. The tape keeps only these two: the gradient's kernel runs the recurrence again, so that a
table of time by states lasts no longer than its sample. The composition serves higher orders.
"""

import math

import numpy

import ndgrad._cpu.ctc  # noqa: F401
from ndgrad._base.types import Shape
from ndgrad._core import propagation
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive, tie
from ndgrad._primitives import elementwise, layout, reduce, softmax
from ndgrad._primitives.index import positions, take_along

# The logarithm of no chance. It is finite, so that no derivative meets inf - inf.
_NEVER = -1e30


def _log_sum(terms: NDArray, axis: int) -> NDArray:
    top = reduce.max(layout.stop_gradient(terms), (axis,))
    return top + elementwise.log(reduce.sum(elementwise.exp(terms - top), (axis,)))


def _advance(chances: NDArray, barred: NDArray) -> NDArray:
    """Each state's log-chance of being entered: from itself, from the one before, or over a blank unless barred."""
    _, batch, count = chances.shape
    padded = layout.concat(layout.full((1, batch, 2), _NEVER, chances.dtype, chances.context), chances, 2)
    skipping = elementwise.where(barred, _NEVER, layout.narrow(padded, 2, 0, count))
    return _log_sum(layout.concat(chances, layout.narrow(padded, 2, 1, count), skipping, 0), 0)


def _running(logits: NDArray, index: NDArray) -> NDArray:
    """1 for each step of each sample that is not padding."""
    return layout.astype(positions(logits.shape, 0, logits) < layout.narrow(index, 1, 0, 1), logits.dtype)


def _loss_composed(logits: NDArray, index: NDArray) -> NDArray:
    """`ctc`, a step at a time."""
    (steps, batch, _), count, dtype = logits.shape, index.shape[1] - 2, logits.dtype
    sizes, emitted = layout.narrow(index, 1, 1, 1), layout.narrow(index, 1, 2, count)
    # The gradient is the exponential of differences between long sums, which float32 would round too much.
    logits = layout.astype(logits, numpy.float64)
    running = _running(logits, index)
    logs = softmax.softmax(elementwise.where(running, logits, 0), 2, 1.0, True)  # padding may hold anything
    emissions = take_along(logs, layout.broadcast_to(emitted, (steps, batch, count)), 2)
    emissions = elementwise.where(emissions < _NEVER, _NEVER, emissions)

    earlier = layout.concat(layout.full((batch, 2), -1, numpy.int64, logits.context), emitted, 1)
    barred = layout.astype(elementwise.equal(emitted, layout.narrow(earlier, 1, 0, count)), logits.dtype)
    state = positions((1, 1, count), 2, logits)
    chances = layout.broadcast_to(layout.astype(state > 0, logits.dtype) * _NEVER, (1, batch, count))
    for step in range(steps):
        moved = _advance(chances, barred) + layout.narrow(emissions, 0, step, 1)
        chances = elementwise.where(layout.narrow(running, 0, step, 1), moved, chances)

    # A path ends on the last symbol, or on the blank after it.
    final = elementwise.logical_or(elementwise.equal(state, 2 * sizes), elementwise.equal(state, 2 * sizes - 1))
    total = _log_sum(elementwise.where(layout.astype(final, logits.dtype), chances, _NEVER), 2)
    loss = elementwise.where(total < _NEVER / 2, math.inf, 0 - total)
    return layout.astype(layout.reshape(loss, (batch,)), dtype)


def _grad_composed(head: NDArray, logits: NDArray, index: NDArray) -> NDArray:
    if not logits.size:
        return logits
    logits = tie(logits, (head,))  # which puts it on the tape even if it is a constant
    [gradient] = propagation.pull_back([_loss_composed(logits, index)], [head], [logits], True)
    assert gradient is not None
    return gradient


def _loss_shape(logits: NDArray, index: NDArray) -> Shape:
    if logits.ndim != 3 or index.ndim != 2 or index.shape[0] != logits.shape[1] or index.shape[1] < 3:
        raise ValueError(f"logits of shape {logits.shape} do not fit states of shape {index.shape}")
    return index.shape[:1]


def _steps_used(used: NDArray, logits: NDArray, index: NDArray) -> NDArray:
    return layout.broadcast_to(_running(logits, index) * layout.reshape(used, (used.size, 1)), logits.shape)


# Each label's negative log-likelihood. That of an impossible one is infinite, and has no gradient.
ctc = Primitive(
    "ctc",
    shape=_loss_shape,
    dtypes=dict(index=numpy.int64),
    vjp=dict(logits=lambda g, logits, index: ctc_grad(g, logits, index), index=None),
    uses=dict(logits=_steps_used),
)
ctc_grad = Primitive(
    "ctc_grad",
    shape=lambda _head, logits, _index: logits.shape,
    inputs=("head", "logits", "index"),
    dtypes=dict(index=numpy.int64),
    composition=_grad_composed,
)
