"""All the steps of one direction of a recurrent layer, as a product and one kernel each.

_primitives/rnn.py describes the arrays.
"""

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.views import narrowed, reshaped
from ndgrad._cuda.elementwise import add_window
from ndgrad._cuda.launch import Family, divider, empty, kernel
from ndgrad._cuda.matmul import matmul

_DTYPES = numpy.float32, numpy.float64
_FAMILY = Family("rnn", _DTYPES)
_CELL_STATE = 4  # its place among the LSTM's activations
Maybe = NDArray | None


class _Steps:
    """Finds each step's part of an array. Steps count in the order of the forward pass."""

    def __init__(self, outputs: NDArray, activations: NDArray, h: NDArray, reverse: bool) -> None:
        self._batch, self._size, self.count = len(h), h.size, len(outputs) // len(h)
        self._activations, self._reverse = reshaped(activations, (activations.size,)), reverse
        self._room = activations.size // self.count

    def rows(self, array: Maybe, step: int) -> Maybe:
        time = self.count - 1 - step if self._reverse else step
        return None if array is None else narrowed(array, 0, time * self._batch, self._batch)

    def saved(self, step: int, place: int = 0) -> Maybe:
        """The activations from that one on."""
        start = place * self._size
        return narrowed(self._activations, 0, step * self._room + start, self._room - start) if self._room else None


@kernel("sweep", _DTYPES)
def sweep(
    outs: tuple[NDArray, ...], i2h: NDArray, weight: NDArray, bias: Maybe, h: NDArray, c: Maybe, mask: Maybe,
    mode: str, reverse: bool,
) -> None:  # fmt: skip
    outputs, last_h, *last_c, activations = outs
    steps, h2h = _Steps(outputs, activations, h, reverse), empty((len(h), len(weight)), h)
    hidden, new_c = divider(h.shape[1]), last_c[0] if last_c else None
    for step in range(steps.count if h.size else 0):
        new_h = steps.rows(outputs, step)
        assert new_h is not None
        matmul(h2h, h, weight, False, True)
        inputs = steps.rows(i2h, step), h2h, bias, steps.rows(mask, step), h, c
        results = new_h, new_c, steps.saved(step), last_h if step == steps.count - 1 else None
        _FAMILY.each(mode, h, h.size, (hidden, *inputs, *results))
        h, c = new_h, new_c


@kernel("sweep_grad", _DTYPES)
def sweep_grad(
    outs: tuple[NDArray, ...], outputs_grad: Maybe, carried: Maybe, later_c_grad: Maybe, outputs: NDArray,
    activations: NDArray, weight: NDArray, h: NDArray, c: Maybe, mask: Maybe, mode: str, reverse: bool,
) -> None:  # fmt: skip
    if not h.size:
        return
    i2h_grad, h2h_grad = outs[0], outs[mode == "gru"]
    h_grad, c_grad = outs[-2:] if mode == "lstm" else (outs[-1], None)
    steps, hidden, product = _Steps(outputs, activations, h, reverse), divider(h.shape[1]), empty(h.shape, h)
    has_direct_path = mode == "gru" or mask is not None  # from one `h` to the next, beside the product
    for step in reversed(range(steps.count)):
        if mode == "lstm":
            state = steps.saved(step - 1, _CELL_STATE) if step else c
        elif mode == "gru":
            state = steps.rows(outputs, step - 1) if step else h
        else:
            state = steps.rows(outputs, step)
        gradients = steps.rows(outputs_grad, step), carried, product if step < steps.count - 1 else None, later_c_grad
        results = h_grad, c_grad, steps.rows(i2h_grad, step), steps.rows(h2h_grad, step)
        job = hidden, *gradients, steps.saved(step), state, steps.rows(mask, step), *results
        _FAMILY.each(f"{mode}_grad", h, h.size, job)
        matmul(product if step or has_direct_path else h_grad, results[-1], weight)
        carried, later_c_grad = h_grad, c_grad
    if has_direct_path:
        add_window(h_grad, product, (0, 0), (1, 1))
