"""The cells that compute a step themselves."""

from typing import Any

from ndgrad._base.errors import Mismatch
from ndgrad._base.types import Shape
from ndgrad._ops.nn.rnn import piece_shapes
from ndgrad.gluon._block import Block
from ndgrad.gluon._parameter_dict import ParameterDict
from ndgrad.gluon.rnn._base import HybridRecurrentCell, StateInfo
from ndgrad.gluon.rnn._sequences import Timeline, is_merged

Step = tuple[Any, list[Any]]


def check_size(name: str, value: Any, least: int = 1) -> None:
    if not hasattr(value, "__index__") or value < least:
        raise Mismatch(f"{name} must be an integer of at least {least}, got {value!r}")


def check_rate(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise Mismatch(f"{name} must be from 0 to 1, got {value!r}")


def add_parameters(block: Block, start: str, shapes: dict[str, Shape], initializers: Any, **options: Any) -> None:
    for (name, shape), init in zip(shapes.items(), initializers, strict=False):
        made = block.params.get(start + name, shape=shape, init=init, allow_deferred_init=True, **options)
        setattr(block, start + name, made)


class _WeightedCell(HybridRecurrentCell):
    _mode: str
    i2h_weight: Any

    def __init__(self, hidden_size: int, input_size: int, initializers: Any, prefix: str | None, params: Any) -> None:
        super().__init__(prefix, params)
        check_size("hidden_size", hidden_size)
        check_size("input_size", input_size, 0)
        self._hidden_size, self._input_size = hidden_size, input_size
        add_parameters(self, "", piece_shapes(self._mode, input_size, hidden_size, None), initializers)

    def _alias(self) -> str:
        return self._mode.partition("_")[0]

    def __repr__(self) -> str:
        rows, width = self.i2h_weight.shape
        return f"{type(self).__name__}({width or None} -> {rows})"

    def state_info(self, batch_size: int = 0) -> StateInfo:
        count = 1 + (self._mode == "lstm")
        return [{"shape": (batch_size, self._hidden_size), "__layout__": "NC"} for _ in range(count)]

    def _name_of(self, node: str) -> str:
        return f"t{self._counter}_{node}"

    def _products(self, F: Any, inputs: Any, states: Any, *parameters: Any) -> list[Any]:
        """The terms of the input and of the first state."""
        self._check_states(states)
        rows = self.i2h_weight.shape[0]
        terms = zip(("i2h", "h2h"), (inputs, states[0]), parameters[:2], parameters[2:], strict=True)
        return [F.FullyConnected(*arrays, num_hidden=rows, name=self._name_of(name)) for name, *arrays in terms]


class RNNCell(_WeightedCell):
    """Elman's cell: `activation` of a linear function of the input and the state."""

    _mode = "rnn_tanh"

    def __init__(
        self,
        hidden_size: int,
        activation: Any = "tanh",
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        super().__init__(hidden_size, input_size, initializers, prefix, params)
        self._activation = activation

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, {self._activation})"

    def hybrid_forward(
        self, F: Any, inputs: Any, states: Any, i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> Step:
        i2h, h2h = self._products(F, inputs, states, i2h_weight, h2h_weight, i2h_bias, h2h_bias)
        h = self._get_activation(F, F.elemwise_add(i2h, h2h), self._activation, name=self._name_of("out"))
        return h, [h]


class LSTMCell(_WeightedCell):
    """A long short-term memory. Its gates are input, forget, cell and output; its states are output and memory."""

    _mode = "lstm"

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
    ) -> None:
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        super().__init__(hidden_size, input_size, initializers, prefix, params)
        self._activation, self._recurrent_activation = activation, recurrent_activation

    def hybrid_forward(
        self, F: Any, inputs: Any, states: Any, i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> Step:
        terms = self._products(F, inputs, states, i2h_weight, h2h_weight, i2h_bias, h2h_bias)
        input_gate, forget_gate, candidate, output_gate = (
            self._get_activation(
                F, gate, self._activation if name == "c" else self._recurrent_activation, name=self._name_of(name)
            )
            for name, gate in zip("ifco", F.split(F.elemwise_add(*terms), num_outputs=4), strict=True)
        )
        c = F.elemwise_add(F.elemwise_mul(forget_gate, states[1]), input_gate * candidate, name=self._name_of("state"))
        h = F.elemwise_mul(output_gate, self._get_activation(F, c, self._activation), name=self._name_of("out"))
        return h, [h, c]


class GRUCell(_WeightedCell):
    """A gated recurrent unit. Its gates are reset, update and new; reset scales the state's term with its bias."""

    _mode = "gru"

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        super().__init__(hidden_size, input_size, initializers, prefix, params)

    def hybrid_forward(
        self, F: Any, inputs: Any, states: Any, i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> Step:
        terms = self._products(F, inputs, states, i2h_weight, h2h_weight, i2h_bias, h2h_bias)
        i2h, h2h = (F.split(each, num_outputs=3) for each in terms)
        reset, update = (F.sigmoid(F.elemwise_add(i2h[at], h2h[at])) for at in range(2))
        candidate = F.tanh(i2h[2] + reset * h2h[2])
        h = F.elemwise_add(candidate, update * F.elemwise_sub(states[0], candidate), name=self._name_of("out"))
        return h, [h]


class DropoutCell(HybridRecurrentCell):
    """Dropout as a cell with no states. Merged inputs are unrolled in one call, so `axes` are then theirs."""

    def __init__(
        self, rate: float, axes: Shape = (), prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix, params)
        check_rate("rate", rate)
        self._rate, self._axes = rate, axes

    def _alias(self) -> str:
        return "dropout"

    def __repr__(self) -> str:
        return f"{type(self).__name__}(rate={self._rate}, axes={self._axes})"

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return []

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Step:
        if self._rate:
            inputs = F.Dropout(inputs, p=self._rate, axes=self._axes, name=f"t{self._counter}_fwd")
        return inputs, states

    def _unroll(self, time: Timeline, inputs: Any, states: Any, layout: str, merge: bool | None) -> tuple[Any, Any]:
        if not is_merged(inputs := time.formed(inputs, merge)):
            return super()._unroll(time, inputs, states, layout, merge)
        return time.masked(self(inputs, states)[0]), states
