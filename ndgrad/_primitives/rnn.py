"""One direction of one recurrent layer, composed from primitives.

The tape would multiply out the recurrent weight's gradient at every step. So a sweep is recorded as one call, whose
backward pass does that once for all steps. The plain composition serves higher orders, and cells with no `back` rule.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ndgrad._core import engine
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import tie
from ndgrad._core.tape import is_recording, set_recording
from ndgrad._primitives import layout
from ndgrad._primitives.elementwise import relu, relu_grad, sigmoid, sigmoid_grad, tanh, tanh_grad, where
from ndgrad._primitives.layout import concat, part
from ndgrad._primitives.matmul import matmul

Arrays = Sequence[Any]


@dataclass(frozen=True)
class Cell:
    """`step(fed, recurrent, states)` gives the new states, and what `back` needs.

    `back(gradients of the new states, kept)` gives the gradients of `fed` and `recurrent`, and those that reach the old
    states directly, or None.
    """

    gates: int
    step: Callable[..., tuple[Arrays, Any]]
    back: Callable[[Arrays, Any], tuple[NDArray, NDArray, Arrays]] | None = None


def _gates(x: NDArray, count: int) -> list[NDArray]:
    width = x.shape[1] // count
    return [part(x, 1, at * width, width) for at in range(count)]


def _plain(activation: Callable[..., NDArray], slope: Callable[..., NDArray]) -> Cell:
    def step(fed: NDArray, recurrent: NDArray, _: Arrays) -> tuple[Arrays, Any]:
        h = activation(fed + recurrent)
        return (h,), h

    def back(heads: Arrays, h: NDArray) -> tuple[NDArray, NDArray, Arrays]:
        g = slope(heads[0], h)
        return g, g, (None,)

    return Cell(1, step, back)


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
    c = heads[1] + tanh_grad(heads[0] * show, squashed)
    g = concat(
        sigmoid_grad(c * news, admit),
        sigmoid_grad(c * old, keep),
        tanh_grad(c * admit, news),
        sigmoid_grad(heads[0] * squashed, show),
        1,
    )
    return g, g, (None, c * keep)


def _gru_step(fed: NDArray, recurrent: NDArray, states: Arrays) -> tuple[Arrays, Any]:
    (fed_reset, fed_keep, fed_news), (reset, keep, recalled) = _gates(fed, 3), _gates(recurrent, 3)
    reset, keep = sigmoid(fed_reset + reset), sigmoid(fed_keep + keep)
    news = tanh(fed_news + reset * recalled)
    lead = states[0] - news
    return (news + keep * lead,), (reset, keep, news, recalled, lead)


def _gru_back(heads: Arrays, kept: Arrays) -> tuple[NDArray, NDArray, Arrays]:
    reset, keep, news, recalled, lead = kept
    direct = heads[0] * keep
    g = tanh_grad(heads[0] - direct, news)
    shared = sigmoid_grad(g * recalled, reset), sigmoid_grad(heads[0] * lead, keep)
    return concat(*shared, g, 1), concat(*shared, g * reset, 1), (direct,)


CELLS = dict(
    rnn_relu=_plain(relu, relu_grad),
    rnn_tanh=_plain(tanh, tanh_grad),
    lstm=Cell(4, lstm_step, _lstm_back),
    gru=Cell(3, _gru_step, _gru_back),
)


class Sweep:
    """A cell's run over `steps` steps. Time and batch are merged into rows; a sequence rests where `inside` is 0."""

    def __init__(self, cell: Cell, steps: int, reverse: bool, inside: NDArray | None) -> None:
        self.cell, self.times = cell, range(steps)[:: -1 if reverse else 1]
        self.inside = None if inside is None else engine.frozen(inside)

    def __call__(self, fed: NDArray, weight: NDArray, bias: NDArray | None, states: Arrays) -> Arrays:
        """The first state after every step, and then each last state. `bias` goes with the recurrent product."""
        inputs = fed, weight, bias, *states
        if not (is_recording() and self.cell.back):
            return self._forward(inputs, None)
        # Lazy copies, which later writes leave alone. Only higher orders need `fed`, and the history.
        saved = [None if each is None else tie(each, ()) for each in inputs]
        history: list[Any] = []
        set_recording(False)
        try:
            results = self._forward(saved, history)
        finally:
            set_recording(True)

        def backward(heads: dict[int, NDArray], linked: bool) -> Arrays:
            return self._backward_composed(saved, heads) if linked else self._backward(saved, history, heads)

        return engine.record_call(inputs, results, backward)

    def _forward(self, inputs: Arrays, history: list[Any] | None) -> list[NDArray]:
        fed, weight, bias, *states = inputs
        batch, outputs = states[0].shape[0], list[Any](self.times)
        # The product reads the weight faster this way round, which repays a copy over several steps.
        weight = layout.transpose(weight, (1, 0))
        weight = concat(weight, 0) if len(self.times) > 4 else weight
        for time in self.times:
            recurrent = matmul(states[0], weight, False, False)
            recurrent = recurrent if bias is None else recurrent + bias
            new, kept = self.cell.step(part(fed, 0, time * batch, batch), recurrent, states)
            if history is not None:
                history.append((states[0], kept))
            if self.inside is not None:
                mask = part(self.inside, 0, time * batch, batch)
                new = [where(mask, *pair) for pair in zip(new, states, strict=True)]
            states, outputs[time] = list(new), new[0]
        return [concat(*outputs, 0), *states]

    def _backward(self, inputs: Arrays, history: list[Any], heads: dict[int, NDArray]) -> Arrays:
        assert self.cell.back
        _, weight, bias, *first = inputs
        batch = first[0].shape[0]
        states = [
            heads[at] if at in heads else layout.full(each.shape, 0, each.dtype, each.context)
            for at, each in enumerate(first, 1)
        ]
        rows: list[Any] = list(self.times)
        for time, (before, kept) in zip(reversed(self.times), reversed(history), strict=True):
            if 0 in heads:
                states[0] = states[0] + part(heads[0], 0, time * batch, batch)
            mask = None if self.inside is None else part(self.inside, 0, time * batch, batch)
            fed, recurrent, direct = self.cell.back(states if mask is None else [where(mask, g, 0) for g in states], kept)
            through = matmul(recurrent, weight, False, False)
            older = [through if direct[0] is None else through + direct[0], *direct[1:]]
            states = older if mask is None else [where(mask, *pair) for pair in zip(older, states, strict=True)]
            rows[time] = fed, recurrent, before
        feds, recurrents, befores = zip(*rows, strict=True)
        fed = concat(*feds, 0)
        recurrent = fed if feds[0] is recurrents[0] else concat(*recurrents, 0)
        of_bias = None if bias is None else engine.unbroadcast(recurrent, bias.shape)
        return fed, matmul(recurrent, concat(*befores, 0), True, False), of_bias, *states

    def _backward_composed(self, inputs: Arrays, heads: dict[int, NDArray]) -> Arrays:
        # Ties put constants on the tape too, and keep the inputs apart although one may derive from another.
        tied = [None if each is None else tie(each, tuple(inputs)) for each in inputs]
        results, variables = self._forward(tied, None), [each for each in tied if each is not None]
        found = iter(engine.grad([results[at] for at in heads], variables, list(heads.values()), True, True, False))
        return [None if each is None else next(found) for each in tied]
