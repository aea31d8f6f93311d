"""A sweep: one direction of one recurrent layer, over all its steps.

| Array | Shape | Meaning |
| `i2h` | (steps * batch, gates * hidden) | what the inputs add to the gates |
| `weight`, `bias` | (gates * hidden, hidden), (gates * hidden,) | make `h2h`. Only the GRU needs a bias of its own. |
| `h`, `c` | (batch, hidden) | the first states. Only the LSTM has `c`. |
| `mask` | (steps * batch, 1), or None | 0 at padding, where a sequence keeps its states |
| `outputs` | (steps * batch, hidden) | `h` after each step |

On the tape, the steps would multiply out the weight's gradient once each. Both primitives here do that once for all.
"""

from typing import Any

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.sums import unbroadcast
from ndgrad._cpu.rnn import activations_shape
from ndgrad._primitives import layout
from ndgrad._primitives.cells import CELLS, Arrays, Cell
from ndgrad._primitives.elementwise import where
from ndgrad._primitives.layout import concat, part
from ndgrad._primitives.matmul import matmul

MaybeArray = NDArray | None
FEW_STEPS = 4  # too few to repay a copy of the weight


def sweep(
    cell: Cell, i2h: NDArray, weight: NDArray, bias: MaybeArray, states: Arrays, mask: MaybeArray, reverse: bool
) -> list[NDArray]:
    """The outputs, and then each last state."""
    inputs = i2h, weight, bias, states[0], states[1] if len(states) > 1 else None, mask
    if cell.mode is None:
        results = _run_steps(cell, *inputs, reverse)
    else:
        primitive = fused_sweep if len(i2h) // len(states[0]) > FEW_STEPS else stepwise_sweep
        results = primitive(*inputs, cell.mode, reverse)
    return [each for each in results if each is not None]


def _times(steps: int, reverse: bool) -> range:
    return range(steps)[:: -1 if reverse else 1]


def _at_time(rows: NDArray, time: int, batch: int) -> NDArray:
    return part(rows, 0, time * batch, batch)


def _unless_padding(mask: MaybeArray, stepped: Arrays, unchanged: Arrays) -> list[NDArray]:
    return list(stepped) if mask is None else [where(mask, *pair) for pair in zip(stepped, unchanged, strict=True)]


def _run_steps(
    cell: Cell,
    i2h: NDArray,
    weight: NDArray,
    bias: MaybeArray,
    h: NDArray,
    c: MaybeArray,
    mask: MaybeArray,
    reverse: bool,
    activations: list[Any] | None = None,
) -> tuple[NDArray, NDArray, MaybeArray]:
    """Each step adds to `activations` a list of the `h` that it started from, and then its cell's."""
    batch, steps, states = len(h), len(i2h) // len(h), [h] if c is None else [h, c]
    outputs: list[Any] = [None] * steps
    # Transposed once here, or else by the product at every step.
    weight = layout.transpose(weight, (1, 0))
    weight = concat(weight, 0) if steps > FEW_STEPS else weight
    for time in _times(steps, reverse):
        h2h = matmul(states[0], weight, False, False)
        stepped, saved = cell.step(_at_time(i2h, time, batch), h2h if bias is None else h2h + bias, states)
        if activations is not None:
            activations.append([states[0], *saved])
        states = _unless_padding(None if mask is None else _at_time(mask, time, batch), stepped, states)
        outputs[time] = states[0]
    return concat(*outputs, 0), states[0], None if c is None else states[1]


def _parameter_grads(h2h_grad: NDArray, previous_hs: Arrays, bias: MaybeArray) -> tuple[NDArray, MaybeArray]:
    weight_grad = matmul(h2h_grad, concat(*previous_hs, 0), True, False)
    return weight_grad, None if bias is None else unbroadcast(h2h_grad, bias.shape)


_SIGNATURE: dict[str, Any] = dict(
    inputs=("i2h", "weight", "bias", "h", "c", "mask"),
    optional=("bias", "c", "mask"),
    params=("mode", "reverse"),
    outputs=("outputs", "last_h", "last_c"),
    residuals=("activations",),
)

# A step at a time, on any device.


def _stepwise(*args: Any, activations: list[Any] | None = None) -> Arrays:
    *inputs, mode, reverse = args
    return _run_steps(CELLS[mode], *inputs, reverse=reverse, activations=activations)  # type: ignore[misc]


def _stepwise_forward(*args: Any) -> Arrays:
    activations: list[Any] = []
    return *_stepwise(*args, activations=activations), activations


def _stepwise_vjp(
    g: Arrays,
    weight: NDArray,
    bias: MaybeArray,
    h: NDArray,
    c: MaybeArray,
    mask: MaybeArray,
    mode: str,
    reverse: bool,
    activations: list[Any],
) -> Arrays:
    (outputs_grad, *last_grads), step_vjp = g[: 2 if c is None else 3], CELLS[mode].step_vjp
    assert step_vjp
    batch, steps = len(h), len(activations)
    state_grads = [layout.full(h.shape, 0, h.dtype, h.context) if each is None else each for each in last_grads]
    by_time: list[Any] = [None] * steps
    for time, (previous_h, *saved) in zip(reversed(_times(steps, reverse)), reversed(activations), strict=True):
        if outputs_grad is not None:
            state_grads[0] = state_grads[0] + _at_time(outputs_grad, time, batch)
        step_mask = None if mask is None else _at_time(mask, time, batch)
        i2h_grad, h2h_grad, direct = step_vjp(_unless_padding(step_mask, state_grads, [0] * len(state_grads)), saved)
        h_grad = matmul(h2h_grad, weight, False, False)
        h_grad = h_grad if direct[0] is None else h_grad + direct[0]
        state_grads = _unless_padding(step_mask, [h_grad, *direct[1:]], state_grads)
        by_time[time] = i2h_grad, h2h_grad, previous_h
    i2h_grads, h2h_grads, previous_hs = zip(*by_time, strict=True)
    i2h_grad = concat(*i2h_grads, 0)
    h2h_grad = i2h_grad if i2h_grads[0] is h2h_grads[0] else concat(*h2h_grads, 0)
    c_grad = None if c is None else state_grads[1]
    return i2h_grad, *_parameter_grads(h2h_grad, previous_hs, bias), state_grads[0], c_grad, None


stepwise_sweep = Primitive(
    "stepwise_sweep", **_SIGNATURE, forward=_stepwise_forward, vjp=_stepwise_vjp, composition=_stepwise
)

# In one kernel.


def _fused_shapes(
    i2h: NDArray, weight: NDArray, bias: MaybeArray, h: NDArray, c: MaybeArray, _mask: MaybeArray, mode: str, _: bool
) -> list[Shape | None]:
    if (bias is not None, c is not None) != (mode == "gru", mode == "lstm"):
        raise ValueError(f"just the GRU takes a bias, and just the LSTM a cell state; the mode is {mode!r}")
    batch, hidden = h.shape
    saved = activations_shape(mode, len(i2h) // batch, batch, hidden)
    return [(len(i2h), hidden), h.shape, None if c is None else h.shape, saved]


def _fused_vjp(
    g: Arrays,
    weight: NDArray,
    bias: MaybeArray,
    h: NDArray,
    c: MaybeArray,
    mask: MaybeArray,
    mode: str,
    reverse: bool,
    outputs: NDArray,
    activations: NDArray,
) -> Arrays:
    i2h_grad, h2h_grad, h_grad, c_grad = _sweep_grad(*g, outputs, activations, weight, h, c, mask, mode, reverse)
    batch, others = len(h), len(outputs) - len(h)
    previous_hs = [part(outputs, 0, batch, others), h] if reverse else [h, part(outputs, 0, 0, others)]
    parameter_grads = _parameter_grads(i2h_grad if h2h_grad is None else h2h_grad, previous_hs, bias)
    return i2h_grad, *parameter_grads, h_grad, c_grad, None


def _grad_shapes(*args: Any) -> list[Shape | None]:
    """The gradient of `h2h` is absent where it equals that of `i2h`."""
    *_, outputs, _activations, weight, h, c, _mask, mode, _reverse = args
    gates = len(outputs), len(weight)
    return [gates, gates if mode == "gru" else None, h.shape, None if c is None else h.shape]


fused_sweep = Primitive("sweep", **_SIGNATURE, shape=_fused_shapes, vjp=_fused_vjp, composition=stepwise_sweep)

_OUTPUT_GRADS = "outputs_grad", "last_h_grad", "last_c_grad"
# It is never recorded, since `fused_sweep` leaves higher orders to its composition.
_sweep_grad = Primitive(
    "sweep_grad",
    shape=_grad_shapes,
    vjp=dict.fromkeys((*_OUTPUT_GRADS, "outputs", "activations", "weight", "h", "c", "mask")),
    optional=(*_OUTPUT_GRADS, "c", "mask"),
    params=("mode", "reverse"),
    outputs=("i2h_grad", "h2h_grad", "h_grad", "c_grad"),
)
