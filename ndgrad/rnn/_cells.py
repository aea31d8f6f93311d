"""Three kinds of gates, each over dense or convolutional products. Nodes have MXNet's names."""

import functools
from typing import Any

from ndgrad import symbol as sym
from ndgrad._base.checks import whole
from ndgrad._base.errors import Mismatch
from ndgrad.initializer import LSTMBias
from ndgrad.rnn._base import BaseRNNCell, RNNParams, Step

GATES = dict(rnn_relu=("",), rnn_tanh=("",), lstm=("_i", "_f", "_c", "_o"), gru=("_r", "_z", "_o"))
_LEAKY = functools.partial(sym.LeakyReLU, act_type="leaky", slope=0.2)


class _Weighted(BaseRNNCell):
    _mode = "rnn_tanh"
    _activation: Any = "tanh"
    _channel_axis = 1

    def _declare(self, num_hidden: int, *initializers: Any) -> None:
        self._num_hidden = whole("num_hidden", num_hidden, 1)
        names = "i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias"
        inits = initializers or [None] * 4
        self._iW, self._hW, self._iB, self._hB = (self.params.get(a, init=b) for a, b in zip(names, inits, strict=True))

    @property
    def _gate_names(self) -> Any:
        return GATES[self._mode]

    @property
    def _num_gates(self) -> int:
        return len(self._gate_names)

    def _one_state(self) -> dict[str, Any]:
        return {"shape": (0, self._num_hidden), "__layout__": "NC"}

    @property
    def state_info(self) -> list[Any]:
        return [self._one_state() for _ in range(1 + (self._mode == "lstm"))]

    def _products(self, inputs: Any, states: Any, name: str) -> tuple[Any, Any]:
        rows = self._num_hidden * self._num_gates
        return (
            sym.FullyConnected(inputs, self._iW, self._iB, num_hidden=rows, name=f"{name}i2h"),
            sym.FullyConnected(states[0], self._hW, self._hB, num_hidden=rows, name=f"{name}h2h"),
        )

    def _next_name(self) -> str:
        self._counter += 1
        return f"{self._prefix}t{self._counter}_"

    def _gates(self, term: Any, name: str) -> Any:
        return sym.split(term, num_outputs=self._num_gates, axis=self._channel_axis, name=name)

    def _plain_step(self, inputs: Any, states: Any) -> Step:
        i2h, h2h = self._products(inputs, states, name := self._next_name())
        h = self._get_activation(i2h + h2h, self._activation, name=f"{name}out")
        return h, [h]

    def _lstm_step(self, inputs: Any, states: Any) -> Step:
        i2h, h2h = self._products(inputs, states, name := self._next_name())
        input_gate, forget_gate, candidate, output_gate = (
            self._get_activation(gate, self._activation if letter == "c" else "sigmoid", name=name + letter)
            for letter, gate in zip("ifco", self._gates(i2h + h2h, f"{name}slice"), strict=True)
        )
        c = sym.elemwise_add(forget_gate * states[1], input_gate * candidate, name=f"{name}state")
        h = sym.elemwise_mul(output_gate, self._get_activation(c, self._activation), name=f"{name}out")
        return h, [h, c]

    def _gru_step(self, inputs: Any, states: Any) -> Step:
        name = self._next_name()
        terms = self._products(inputs, states, name if isinstance(self, BaseConvRNNCell) else f"{name}_")
        i2h, h2h = map(self._gates, terms, (f"{name}_i2h_slice", f"{name}_h2h_slice"))
        reset, update = (
            self._get_activation(i2h[at] + h2h[at], "sigmoid", name=f"{name}_{letter}_act")
            for at, letter in enumerate("rz")
        )
        candidate = self._get_activation(i2h[2] + reset * h2h[2], self._activation, name=f"{name}_h_act")
        h = sym.elemwise_add((1 - update) * candidate, update * states[0], name=f"{name}out")
        return h, [h]


class RNNCell(_Weighted):
    """Elman's cell: `activation` of a linear function of the input and the state."""

    __call__ = _Weighted._plain_step

    def __init__(
        self, num_hidden: int, activation: Any = "tanh", prefix: str = "rnn_", params: RNNParams | None = None
    ) -> None:
        super().__init__(prefix, params)
        self._activation = activation
        self._declare(num_hidden)


class LSTMCell(_Weighted):
    """A long short-term memory, whose forget gate's bias starts at `forget_bias`."""

    _mode, __call__ = "lstm", _Weighted._lstm_step

    def __init__(
        self, num_hidden: int, prefix: str = "lstm_", params: RNNParams | None = None, forget_bias: float = 1.0
    ) -> None:
        super().__init__(prefix, params)
        self._declare(num_hidden, None, None, LSTMBias(forget_bias), None)


class GRUCell(_Weighted):
    """A gated recurrent unit."""

    _mode, __call__ = "gru", _Weighted._gru_step

    def __init__(self, num_hidden: int, prefix: str = "gru_", params: RNNParams | None = None) -> None:
        super().__init__(prefix, params)
        self._declare(num_hidden)


class BaseConvRNNCell(_Weighted):
    """A cell whose products are convolutions. `input_shape` is that of a step, with the batch axis."""

    def __init__(
        self, input_shape: Any, num_hidden: int, h2h_kernel: Any, h2h_dilate: Any, i2h_kernel: Any, i2h_stride: Any,
        i2h_pad: Any, i2h_dilate: Any, i2h_weight_initializer: Any, h2h_weight_initializer: Any,
        i2h_bias_initializer: Any, h2h_bias_initializer: Any, activation: Any, prefix: str = "",
        params: RNNParams | None = None, conv_layout: str = "NCHW",
    ) -> None:  # fmt: skip
        super().__init__(prefix, params)
        if not all(length % 2 for length in h2h_kernel):
            raise Mismatch(f"h2h_kernel must be odd, so that the state keeps its shape, got {h2h_kernel}")
        self._declare(
            num_hidden, i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        )
        self._activation, self._conv_layout, self._channel_axis = activation, conv_layout, conv_layout.find("C")
        same = tuple(gap * (length - 1) // 2 for length, gap in zip(h2h_kernel, h2h_dilate, strict=True))
        self._i2h = dict(kernel=i2h_kernel, stride=i2h_stride, pad=i2h_pad, dilate=i2h_dilate, layout=conv_layout)
        self._h2h = dict(kernel=h2h_kernel, pad=same, dilate=h2h_dilate, layout=conv_layout)
        probe = sym.Convolution(sym.var("data"), num_filter=num_hidden, name="probe", **self._i2h)
        self._state_shape = (0, *probe.infer_shape(data=(1, *input_shape[1:]))[1][0][1:])

    def _one_state(self) -> dict[str, Any]:
        return {"shape": self._state_shape, "__layout__": self._conv_layout}

    def _conv_forward(self, inputs: Any, states: Any, name: str) -> tuple[Any, Any]:
        filters = self._num_hidden * self._num_gates
        return (
            sym.Convolution(inputs, self._iW, self._iB, num_filter=filters, name=f"{name}i2h", **self._i2h),
            sym.Convolution(states[0], self._hW, self._hB, num_filter=filters, name=f"{name}h2h", **self._h2h),
        )

    _products = _conv_forward


class _Convolutional(BaseConvRNNCell):
    _default_prefix: str

    def __init__(
        self, input_shape: Any, num_hidden: int, h2h_kernel: Any = (3, 3), h2h_dilate: Any = (1, 1),
        i2h_kernel: Any = (3, 3), i2h_stride: Any = (1, 1), i2h_pad: Any = (1, 1), i2h_dilate: Any = (1, 1),
        i2h_weight_initializer: Any = None, h2h_weight_initializer: Any = None, i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros", activation: Any = _LEAKY, prefix: str | None = None,
        params: RNNParams | None = None, conv_layout: str = "NCHW",
    ) -> None:  # fmt: skip
        super().__init__(
            input_shape, num_hidden, h2h_kernel, h2h_dilate, i2h_kernel, i2h_stride, i2h_pad, i2h_dilate,
            i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer, activation,
            self._default_prefix if prefix is None else prefix, params, conv_layout,
        )  # fmt: skip


class ConvRNNCell(_Convolutional):
    """`RNNCell` over images."""

    _default_prefix, __call__ = "ConvRNN_", _Weighted._plain_step


class ConvLSTMCell(_Convolutional):
    """`LSTMCell` over images."""

    _mode, _default_prefix, __call__ = "lstm", "ConvLSTM_", _Weighted._lstm_step


class ConvGRUCell(_Convolutional):
    """`GRUCell` over images."""

    _mode, _default_prefix, __call__ = "gru", "ConvGRU_", _Weighted._gru_step
