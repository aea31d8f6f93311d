"""One direction of one recurrent layer, composed from primitives.

The tape would multiply out the recurrent weight's gradient at every step. So a sweep is recorded as one call, whose
backward pass does that once for all steps. The plain composition serves higher orders, and cells with no `back` rule.
On the CPU, a kernel does all the steps of a longer sweep.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ndgrad._cpu.rnn  # noqa: F401
from ndgrad._base.types import Shape
from ndgrad._core import engine
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive, tie
from ndgrad._core.kernels import has_kernel
from ndgrad._core.sums import unbroadcast
from ndgrad._core.tape import is_recording, set_recording
from ndgrad._primitives import layout
from ndgrad._primitives.elementwise import (
    multiply_no_nan,
    relu,
    relu_grad,
    sigmoid,
    sigmoid_grad,
    tanh,
    tanh_grad,
    where,
)
from ndgrad._primitives.layout import concat, part
from ndgrad._primitives.matmul import matmul

Arrays = Sequence[Any]
FEW_STEPS = 4  # too few to repay a copy of the weight


@dataclass(frozen=True)
class Cell:
    """`step(fed, recurrent, states)` gives the new states, and what `back` needs.

    `back(gradients of the new states, kept)` gives the gradients of `fed` and `recurrent`, and those that reach the old
    states directly, or None.
    """

    gates: int
    step: Callable[..., tuple[Arrays, Any]]
    back: Callable[[Arrays, Any], tuple[NDArray, NDArray, Arrays]] | None = None
    name: str | None = None  # by which the kernel knows it
    kept: int = 0  # numbers that the kernel keeps for each hidden unit


def _gates(x: NDArray, count: int) -> list[NDArray]:
    width = x.shape[1] // count
    return [part(x, 1, at * width, width) for at in range(count)]


def _plain(name: str, activation: Callable[..., NDArray], slope: Callable[..., NDArray]) -> Cell:
    def step(fed: NDArray, recurrent: NDArray, _: Arrays) -> tuple[Arrays, Any]:
        h = activation(fed + recurrent)
        return (h,), h

    def back(heads: Arrays, h: NDArray) -> tuple[NDArray, NDArray, Arrays]:
        g = slope(heads[0], h)
        return g, g, (None,)

    return Cell(1, step, back, name)


def lstm_step(
    fed: NDArray, recurrent: NDArray, states: Arrays, limit: Callable[[NDArray], NDArray] | None = None
) -> tuple[Arrays, Any]:
    admit, keep, news, show = _gates(fed + recurrent, 4)
    admit, keep, news, show = sigmoid(admit), sigmoid(keep), tanh(news), sigmoid(show)
    c = keep * states[1] + admit * news
    c = limit(c) if limit else c
    squashed = tanh(c)
    return (show * squashed, c), (admit, keep, news, show, squashed, states[1])


def _lstm_back(heads: Arrays, kept: Arrays) -> tuple[NDArray, NDArray, Arrays]:
    admit, keep, news, show, squashed, old = kept
    c = heads[1] + tanh_grad(multiply_no_nan(heads[0], show), squashed)
    g = concat(
        sigmoid_grad(multiply_no_nan(c, news), admit),
        sigmoid_grad(multiply_no_nan(c, old), keep),
        tanh_grad(multiply_no_nan(c, admit), news),
        sigmoid_grad(multiply_no_nan(heads[0], squashed), show),
        1,
    )
    return g, g, (None, multiply_no_nan(c, keep))


def _gru_step(fed: NDArray, recurrent: NDArray, states: Arrays) -> tuple[Arrays, Any]:
    (fed_reset, fed_keep, fed_news), (reset, keep, recalled) = _gates(fed, 3), _gates(recurrent, 3)
    reset, keep = sigmoid(fed_reset + reset), sigmoid(fed_keep + keep)
    news = tanh(fed_news + reset * recalled)
    lead = states[0] - news
    return (news + keep * lead,), (reset, keep, news, recalled, lead)


def _gru_back(heads: Arrays, kept: Arrays) -> tuple[NDArray, NDArray, Arrays]:
    reset, keep, news, recalled, lead = kept
    direct = multiply_no_nan(heads[0], keep)
    g = tanh_grad(heads[0] - direct, news)
    shared = sigmoid_grad(multiply_no_nan(g, recalled), reset), sigmoid_grad(multiply_no_nan(heads[0], lead), keep)
    return concat(*shared, g, 1), concat(*shared, multiply_no_nan(g, reset), 1), (direct,)


CELLS = dict(
    rnn_relu=_plain("rnn_relu", relu, relu_grad),
    rnn_tanh=_plain("rnn_tanh", tanh, tanh_grad),
    lstm=Cell(4, lstm_step, _lstm_back, "lstm", 5),
    gru=Cell(3, _gru_step, _gru_back, "gru", 4),
)


def _sweep_shapes(fed: NDArray, _weight: NDArray, _bias: NDArray, h: NDArray, c: NDArray, *rest: Any) -> list[Shape]:
    (batch, hidden), (_, cell, steps, _, keep) = h.shape, rest
    return [
        ((steps + 1 + bool(c.ndim)) * batch, hidden),
        (steps * keep, batch, -(-hidden // 16) * 16, CELLS[cell].kept),
    ]


def _sweep_grad_shapes(head: NDArray, _rows: NDArray, _kept: NDArray, weight: NDArray, h: NDArray, *rest: Any) -> Any:
    cell, steps, _ = rest[-3:]
    lines = steps * h.shape[0]
    return [(head.shape[0] - lines, h.shape[1]), *[(lines, weight.shape[0])] * (1 + (cell == "gru"))]


# Gives the outputs above the last states, and with `keep` what backward needs. A 0-d array stands for an absent one.
_sweep = Primitive(
    "sweep",
    shape=_sweep_shapes,
    params=("cell", "steps", "reverse", "keep"),
    vjp=dict.fromkeys(("fed", "weight", "bias", "h", "c", "inside")),
)
# Gives the gradients of the first states, of `fed`, and of the recurrent products if those differ.
_sweep_grad = Primitive(
    "sweep_grad",
    shape=_sweep_grad_shapes,
    params=("cell", "steps", "reverse"),
    vjp=dict.fromkeys(("head", "rows", "kept", "weight", "h", "c", "inside")),
)


class Sweep:
    """One run of a cell over `steps` steps. Time and batch share the rows; a sequence rests where `inside` is 0."""

    def __init__(self, cell: Cell, steps: int, reverse: bool, inside: NDArray | None) -> None:
        self.cell, self.times, self.inside = cell, range(steps)[:: -1 if reverse else 1], inside
        self.history: list[Any] = []
        self.in_kernel = False

    def __call__(self, fed: NDArray, weight: NDArray, bias: NDArray | None, states: Arrays) -> Arrays:
        """The first state after every step, and then each last state. `bias` goes with the recurrent product."""
        inputs = fed, weight, bias, *states
        self.in_kernel = bool(self.cell.name) and len(self.times) > FEW_STEPS and has_kernel("sweep", fed.context)
        if is_recording() and self.cell.back:
            rows = _recorded(fed, weight, 0 if bias is None else bias, *[*states, 0][:2], self)
        elif self.in_kernel:
            rows = self._by_kernel(inputs, False)
        else:
            outputs, lasts = self._steps(inputs, False)
            return concat(*outputs, 0), *lasts
        return part(rows, 0, 0, fed.shape[0]), *self._lasts(rows, states)

    def _lasts(self, rows: NDArray, states: Arrays) -> list[NDArray]:
        batch = states[0].shape[0]
        return [part(rows, 0, (len(self.times) + at) * batch, batch) for at in range(len(states))]

    def _mask(self, time: int, batch: int) -> NDArray | None:
        return None if self.inside is None else part(self.inside, 0, time * batch, batch)

    def _steps(self, inputs: Arrays, keep: bool) -> tuple[Arrays, Arrays]:
        fed, weight, bias, *states = inputs
        batch, outputs = states[0].shape[0], list[Any](self.times)
        # Transposed once here, or else by the product at every step.
        weight = layout.transpose(weight, (1, 0))
        weight = concat(weight, 0) if len(self.times) > FEW_STEPS else weight
        for time in self.times:
            recurrent = matmul(states[0], weight, False, False)
            recurrent = recurrent if bias is None else recurrent + bias
            new, kept = self.cell.step(part(fed, 0, time * batch, batch), recurrent, states)
            if keep:
                self.history.append((states[0], kept))
            states = _chosen(self._mask(time, batch), new, states)
            outputs[time] = states[0]
        return outputs, states

    def _rows(self, inputs: Arrays, keep: bool) -> NDArray:
        outputs, lasts = self._steps(inputs, keep)
        return concat(*outputs, *lasts, 0)

    def _settings(self, states: Arrays) -> Arrays:
        inside = 0 if self.inside is None else self.inside
        return *[*states, 0][:2], inside, self.cell.name, len(self.times), self.times.step < 0

    def _by_kernel(self, inputs: Arrays, keep: bool) -> NDArray:
        fed, weight, bias, *states = inputs
        rows, kept = _sweep(fed, weight, 0 if bias is None else bias, *self._settings(states), keep)
        self.history = [engine.frozen(rows), kept]
        return rows

    def forward(self, inputs: Arrays) -> NDArray:
        """The outputs above the last states, as one matrix, with the steps off the tape."""
        set_recording(False)
        try:
            # The history holds the first states, which their owner may overwrite.
            inputs = *inputs[:3], *map(engine.frozen, inputs[3:])
            return self._by_kernel(inputs, True) if self.in_kernel else self._rows(inputs, True)
        finally:
            set_recording(True)

    def backward(self, head: NDArray, inputs: Arrays) -> Arrays:
        if is_recording():
            return self._backward_composed(head, inputs)
        _, weight, bias, *firsts = inputs
        back = self._back_by_kernel if self.in_kernel else self._back_by_steps
        fed, recurrent, befores, states = back(head, weight, firsts)
        of_bias = None if bias is None else unbroadcast(recurrent, bias.shape)
        return fed, matmul(recurrent, concat(*befores, 0), True, False), of_bias, *states

    def _back_by_kernel(self, head: NDArray, weight: NDArray, firsts: Arrays) -> Arrays:
        states, fed, *recurrent = _sweep_grad(head, *self.history, weight, *self._settings(firsts))
        batch, reverse = firsts[0].shape[0], self.times.step < 0
        befores = [firsts[0], part(self.history[0], 0, batch * reverse, fed.shape[0] - batch)][:: self.times.step]
        return fed, [*recurrent, fed][0], befores, [part(states, 0, at * batch, batch) for at in range(len(firsts))]

    def _back_by_steps(self, head: NDArray, weight: NDArray, firsts: Arrays) -> Arrays:
        assert self.cell.back
        batch, states, rows = firsts[0].shape[0], self._lasts(head, firsts), list[Any](self.times)
        for time, (before, kept) in zip(reversed(self.times), reversed(self.history), strict=True):
            states[0] = states[0] + part(head, 0, time * batch, batch)
            mask = self._mask(time, batch)
            fed, recurrent, direct = self.cell.back(_chosen(mask, states, (0, 0)), kept)
            through = matmul(recurrent, weight, False, False)
            states = _chosen(mask, [through if direct[0] is None else through + direct[0], *direct[1:]], states)
            rows[time] = fed, recurrent, before
        feds, recurrents, befores = zip(*rows, strict=True)
        fed = concat(*feds, 0)
        return fed, fed if feds[0] is recurrents[0] else concat(*recurrents, 0), befores, states

    def _backward_composed(self, head: NDArray, inputs: Arrays) -> Arrays:
        # Ties put constants on the tape too, and keep the inputs apart although one may derive from another.
        tied = [None if each is None else tie(each, tuple(inputs)) for each in inputs]
        return engine.pull_back([self._rows(tied, False)], [head], tied, True)


def _chosen(mask: NDArray | None, inside: Arrays, outside: Arrays) -> list[NDArray]:
    return list(inside) if mask is None else [where(mask, *pair) for pair in zip(inside, outside, strict=False)]


def _present(fed: NDArray, weight: NDArray, bias: NDArray, h: NDArray, c: NDArray) -> Arrays:
    """A number stands for an input that the cell lacks."""
    return fed, weight, bias if bias.ndim else None, *[h, c][: 1 + bool(c.ndim)]


# It has no kernel, so it is declared as a view is: by a function that gives its result.
_recorded = Primitive(
    "recurrent_sweep",
    view=lambda fed, weight, bias, h, c, sweep: sweep.forward(_present(fed, weight, bias, h, c)),
    inputs=("fed", "weight", "bias", "h", "c"),
    params=("sweep",),
    vjp=lambda g, fed, weight, bias, h, c, sweep: sweep.backward(g, _present(fed, weight, bias, h, c)),
)
