"""One step of each recurrent cell, and its gradient. _formulas/cells.hpp has the same for the kernels.

`i2h` and `h2h` are what the input and the previous hidden state add to the gates, which lie side by side in each row.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._primitives.elementwise import multiply_no_nan, relu, relu_grad, sigmoid, sigmoid_grad, tanh, tanh_grad
from ndgrad._primitives.layout import concat, part

Arrays = Sequence[Any]
StepGradients = tuple[NDArray, NDArray, Arrays]


@dataclass(frozen=True)
class Cell:
    """`step(i2h, h2h, states)` gives the next states, and the activations that `step_vjp` reads.

    `step_vjp(gradients of the next states, activations)` gives the gradients of `i2h` and `h2h`, and those that reach
    the previous states directly, or None. Only the cells in CELLS have one, and a `mode`.
    """

    gates: int
    step: Callable[..., tuple[Arrays, Any]]
    step_vjp: Callable[[Arrays, Arrays], StepGradients] | None = None
    mode: str | None = None


def _gates(x: NDArray, count: int) -> list[NDArray]:
    width = x.shape[1] // count
    return [part(x, 1, at * width, width) for at in range(count)]


def _elman(mode: str, activation: Callable[..., NDArray], activation_grad: Callable[..., NDArray]) -> Cell:
    def step(i2h: NDArray, h2h: NDArray, _: Arrays) -> tuple[Arrays, Arrays]:
        h = activation(i2h + h2h)
        return (h,), (h,)

    def step_vjp(state_grads: Arrays, activations: Arrays) -> StepGradients:
        g = activation_grad(state_grads[0], activations[0])
        return g, g, (None,)

    return Cell(1, step, step_vjp, mode)


def lstm_step(
    i2h: NDArray, h2h: NDArray, states: Arrays, clip: Callable[[NDArray], NDArray] | None = None
) -> tuple[Arrays, Arrays]:
    gates, previous_c = _gates(i2h + h2h, 4), states[1]
    input_gate, forget_gate = sigmoid(gates[0]), sigmoid(gates[1])
    cell_gate, output_gate = tanh(gates[2]), sigmoid(gates[3])
    c = forget_gate * previous_c + input_gate * cell_gate
    c = clip(c) if clip else c
    tanh_c = tanh(c)
    return (output_gate * tanh_c, c), (input_gate, forget_gate, cell_gate, output_gate, tanh_c, previous_c)


def _lstm_step_vjp(state_grads: Arrays, activations: Arrays) -> StepGradients:
    input_gate, forget_gate, cell_gate, output_gate, tanh_c, previous_c = activations
    h_grad, c_grad = state_grads
    c_grad = c_grad + tanh_grad(multiply_no_nan(h_grad, output_gate), tanh_c)
    g = concat(
        sigmoid_grad(multiply_no_nan(c_grad, cell_gate), input_gate),
        sigmoid_grad(multiply_no_nan(c_grad, previous_c), forget_gate),
        tanh_grad(multiply_no_nan(c_grad, input_gate), cell_gate),
        sigmoid_grad(multiply_no_nan(h_grad, tanh_c), output_gate),
        1,
    )
    return g, g, (None, multiply_no_nan(c_grad, forget_gate))


def _gru_step(i2h: NDArray, h2h: NDArray, states: Arrays) -> tuple[Arrays, Arrays]:
    (i2h_reset, i2h_update, i2h_new), (h2h_reset, h2h_update, h2h_new) = _gates(i2h, 3), _gates(h2h, 3)
    reset_gate, update_gate = sigmoid(i2h_reset + h2h_reset), sigmoid(i2h_update + h2h_update)
    new_gate = tanh(i2h_new + reset_gate * h2h_new)
    h_minus_new = states[0] - new_gate
    return (new_gate + update_gate * h_minus_new,), (reset_gate, update_gate, new_gate, h2h_new, h_minus_new)


def _gru_step_vjp(state_grads: Arrays, activations: Arrays) -> StepGradients:
    reset_gate, update_gate, new_gate, h2h_new, h_minus_new = activations
    [h_grad] = state_grads
    previous_h_grad = multiply_no_nan(h_grad, update_gate)
    new_grad = tanh_grad(h_grad - previous_h_grad, new_gate)
    reset_grad = sigmoid_grad(multiply_no_nan(new_grad, h2h_new), reset_gate)
    update_grad = sigmoid_grad(multiply_no_nan(h_grad, h_minus_new), update_gate)
    i2h_grad = concat(reset_grad, update_grad, new_grad, 1)
    h2h_grad = concat(reset_grad, update_grad, multiply_no_nan(new_grad, reset_gate), 1)
    return i2h_grad, h2h_grad, (previous_h_grad,)


CELLS = dict(
    rnn_relu=_elman("rnn_relu", relu, relu_grad),
    rnn_tanh=_elman("rnn_tanh", tanh, tanh_grad),
    lstm=Cell(4, lstm_step, _lstm_step_vjp, "lstm"),
    gru=Cell(3, _gru_step, _gru_step_vjp, "gru"),
)
