"""The LSTM whose output is projected to fewer units."""

from collections.abc import Callable
from typing import Any

from ndgrad.gluon._parameter_dict import ParameterDict
from ndgrad.gluon.rnn._base import HybridRecurrentCell, StateInfo
from ndgrad.gluon.rnn._cells import Step, add_parameters, check_size


def lstm_step(
    F: Any, gates: Any, c: Any, axis: int, activation: Callable[..., Any], start: str, result: str
) -> tuple[Any, Any]:
    """The output, in a node named `start + result`, and the new cell state. The four gates lie along `axis`."""
    parts = F.split(gates, num_outputs=4, axis=axis, name=start + "slice")
    input_gate, forget_gate, candidate, output_gate = (
        activation(F, part, name=start + name) if name == "c" else F.Activation(part, "sigmoid", name=start + name)
        for name, part in zip("ifco", parts, strict=True)
    )
    c = F.elemwise_add(forget_gate * c, input_gate * candidate, name=start + "state")
    return F.elemwise_mul(output_gate, activation(F, c), name=start + result), c


def _tanh(F: Any, x: Any, **name: str) -> Any:
    return F.Activation(x, "tanh", **name)


class LSTMPCell(HybridRecurrentCell):
    """`LSTMCell` with `hidden_size` units of c, whose output a matrix reduces to `projection_size`."""

    i2h_weight: Any

    def __init__(
        self,
        hidden_size: int,
        projection_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        h2r_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        check_size("hidden_size", hidden_size)
        check_size("projection_size", projection_size)
        check_size("input_size", input_size, 0)
        self._hidden_size, self._projection_size, self._input_size = hidden_size, projection_size, input_size
        rows = 4 * hidden_size
        shapes = dict(
            i2h_weight=(rows, input_size),
            h2h_weight=(rows, projection_size),
            h2r_weight=(projection_size, hidden_size),
            i2h_bias=(rows,),
            h2h_bias=(rows,),
        )
        weights = i2h_weight_initializer, h2h_weight_initializer, h2r_weight_initializer
        add_parameters(self, "", shapes, (*weights, i2h_bias_initializer, h2h_bias_initializer))

    def _alias(self) -> str:
        return "lstmp"

    def __repr__(self) -> str:
        rows, width = self.i2h_weight.shape
        return f"{type(self).__name__}({width or None} -> {rows} -> {self._projection_size})"

    def state_info(self, batch_size: int = 0) -> StateInfo:
        sizes = self._projection_size, self._hidden_size
        return [{"shape": (batch_size, size), "__layout__": "NC"} for size in sizes]

    def hybrid_forward(
        self, F: Any, inputs: Any, states: Any, i2h_weight: Any, h2h_weight: Any, h2r_weight: Any, i2h_bias: Any,
        h2h_bias: Any,
    ) -> Step:  # fmt: skip
        self._check_states(states)
        start, rows = f"t{self._counter}_", 4 * self._hidden_size
        i2h = F.FullyConnected(inputs, i2h_weight, i2h_bias, num_hidden=rows, name=start + "i2h")
        h2h = F.FullyConnected(states[0], h2h_weight, h2h_bias, num_hidden=rows, name=start + "h2h")
        h, c = lstm_step(F, i2h + h2h, states[1], 1, _tanh, start, "hidden")
        r = F.FullyConnected(h, h2r_weight, num_hidden=self._projection_size, no_bias=True, name=start + "out")
        return r, [r, c]
