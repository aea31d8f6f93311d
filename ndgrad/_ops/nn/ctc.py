"""Connectionist temporal classification, as a recurrence over the states of each label: blank, symbol, blank, ..."""

import math
from typing import Literal

import numpy

from ndgrad._core.array import NDArray
from ndgrad._ops.nn._checks import check_float
from ndgrad._ops.registry import operator
from ndgrad._primitives import elementwise, index, layout, reduce, softmax

# The logarithm of no chance. It is finite, so that no derivative meets inf - inf.
_NEVER = -1e30


def _within(values: NDArray, count: int, message: str) -> NDArray:
    try:
        return index.as_index(values, count, "raise")
    except IndexError:
        raise ValueError(message) from None


def _lengths(name: str, given: NDArray | None, used: bool, batch: int, most: int) -> NDArray | None:
    """The checked lengths, as an int64 column."""
    if used != (given is not None):
        raise ValueError(f"{name} and use_{name}=True must be given together")
    if given is None:
        return None
    if given.shape != (batch,):
        raise ValueError(f"{name} must have shape {(batch,)}, got {given.shape}")
    return layout.reshape(_within(given, most + 1, f"each of {name} must be a number from 0 to {most}"), (batch, 1))


def _states(label: NDArray, lengths: NDArray | None, classes: int, blank: int, first: bool) -> tuple[NDArray, NDArray]:
    """The class that each state emits, and the labels' lengths. States past a label's end emit blanks."""
    batch, width = label.shape
    label = layout.astype(layout.stop_gradient(label), numpy.float64)
    if lengths is None:
        paddings = reduce.cumsum(layout.astype(elementwise.equal(label, 0 if first else -1), numpy.int64), 1, False)
        lengths = reduce.sum(elementwise.logical_not(paddings), (1,))
    inside = index.positions(label.shape, 1, label) < lengths
    low = int(first)
    message = f"each label must be a class from {low} to {low + classes - 2}, as class {blank} is the blank"
    symbols = elementwise.where(layout.astype(inside, label.dtype), label - low, 0)
    symbols = elementwise.where(inside, _within(symbols, classes - 1, message) + low, blank)
    blanks = layout.full((batch, 2 * width + 1), blank, numpy.int64, label.context)
    return layout.set_window(blanks, symbols, (0, 1), (1, 2)), lengths


def _log_sum(terms: NDArray, axis: int) -> NDArray:
    top = reduce.max(layout.stop_gradient(terms), (axis,))
    return top + elementwise.log(reduce.sum(elementwise.exp(terms - top), (axis,)))


def _advance(chances: NDArray, barred: NDArray) -> NDArray:
    """Each state's log-chance of being entered: from itself, from the one before, or over a blank unless barred."""
    _, batch, count = chances.shape
    padded = layout.concat(layout.full((1, batch, 2), _NEVER, chances.dtype, chances.context), chances, 2)
    skipping = elementwise.where(barred, _NEVER, layout.narrow(padded, 2, 0, count))
    return _log_sum(layout.concat(chances, layout.narrow(padded, 2, 1, count), skipping, 0), 0)


@operator("CTCLoss", "ctc_loss", "contrib.CTCLoss", "contrib.ctc_loss")
def ctc_loss(
    data: NDArray,
    label: NDArray,
    data_lengths: NDArray | None = None,
    label_lengths: NDArray | None = None,
    use_data_lengths: bool = False,
    use_label_lengths: bool = False,
    blank_label: Literal["first", "last"] = "first",
) -> NDArray:
    """Each label's negative log-likelihood, given logits of shape (time, batch, classes).

    `label` has a row for each sample. Without `label_lengths`, a row ends at its first 0 if the blank is the 'first'
    class, and at its first -1 if it is the 'last'. A label that is impossible, as when it cannot fit in its time, has
    an infinite loss and no gradient.
    """
    check_float(data)
    if data.ndim != 3 or label.ndim != 2 or label.shape[0] != data.shape[1] or data.shape[2] < 2:
        raise ValueError("needs data of shape (time, batch, classes) with at least 2 classes, and a label a sample")
    if use_label_lengths and not use_data_lengths and label_lengths is None:
        data_lengths, label_lengths = None, data_lengths  # by position, an absent input takes no place
    steps, batch, classes = data.shape
    times = _lengths("data_lengths", data_lengths, use_data_lengths, batch, steps)
    sizes = _lengths("label_lengths", label_lengths, use_label_lengths, batch, label.shape[1])
    first = blank_label == "first"
    emitted, sizes = _states(label, sizes, classes, 0 if first else classes - 1, first)
    count = emitted.shape[1]

    # The gradient is the exponential of differences between long sums, which float32 would round too much.
    logits = layout.astype(data, numpy.float64)
    running = None
    if times is not None:
        running = layout.astype(index.positions((steps, 1, 1), 0, data) < times, logits.dtype)
        logits = elementwise.where(running, logits, 0)  # padding may hold anything
    logs = softmax.softmax(logits, 2, 1.0, True)
    emissions = index.take_along(logs, layout.broadcast_to(emitted, (steps, batch, count)), 2)
    emissions = elementwise.where(emissions < _NEVER, _NEVER, emissions)

    earlier = layout.concat(layout.full((batch, 2), -1, numpy.int64, data.context), emitted, 1)
    barred = layout.astype(elementwise.equal(emitted, layout.narrow(earlier, 1, 0, count)), logits.dtype)
    state = index.positions((1, 1, count), 2, data)
    chances = layout.broadcast_to(layout.astype(state > 0, logits.dtype) * _NEVER, (1, batch, count))
    for step in range(steps):
        moved = _advance(chances, barred) + layout.narrow(emissions, 0, step, 1)
        chances = moved if running is None else elementwise.where(layout.narrow(running, 0, step, 1), moved, chances)

    # A path ends on the last symbol, or on the blank after it.
    final = elementwise.logical_or(elementwise.equal(state, 2 * sizes), elementwise.equal(state, 2 * sizes - 1))
    total = _log_sum(elementwise.where(layout.astype(final, logits.dtype), chances, _NEVER), 2)
    loss = elementwise.where(total < _NEVER / 2, math.inf, 0 - total)
    return layout.astype(layout.reshape(loss, (batch,)), data.dtype)
