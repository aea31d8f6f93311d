"""Cells that convolve where the plain ones multiply. A cell is a rank and a kind of step."""

from typing import Any

from ndgrad._base.errors import Mismatch
from ndgrad._base.types import Shape
from ndgrad.gluon._parameter_dict import ParameterDict
from ndgrad.gluon.contrib.rnn._projected import lstm_step
from ndgrad.gluon.nn._window import Lengths, describe_window
from ndgrad.gluon.rnn._base import HybridRecurrentCell, StateInfo
from ndgrad.gluon.rnn._cells import Step, add_parameters, check_size


class _ConvCell(HybridRecurrentCell):
    _kind: str
    _gates: int
    _activation: Any
    _state_count = 1

    def _build(
        self, input_shape: Shape, channels: int, i2h: dict[str, Any], h2h: dict[str, Any], initializers: Any
    ) -> None:
        rank, layout = len(i2h["kernel"]), i2h["layout"]
        check_size("hidden_channels", channels)
        if len(input_shape) != rank + 1:
            raise Mismatch(f"input_shape must have the axes {layout[1:]}, without the batch, got {input_shape}")
        if not all(each % 2 for each in h2h["kernel"]):
            raise Mismatch(f"h2h_kernel must be odd, so that the state keeps its shape, got {h2h['kernel']}")
        h2h["pad"] = tuple([reach // 2 for reach in _reaches(h2h)])
        self._windows, self._channel_axis = dict(i2h=i2h, h2h=h2h), layout.index("C")
        lengths = list(input_shape)
        self._in_channels, self._filters = lengths.pop(self._channel_axis - 1), channels * self._gates
        lengths = [n + 2 * pad - reach for n, pad, reach in zip(lengths, i2h["pad"], _reaches(i2h), strict=True)]
        if min(lengths) < 1 and all(input_shape):
            raise Mismatch(f"i2h_kernel {i2h['kernel']} does not fit in inputs of shape {input_shape}")
        self._state_shape = self._laid_out(channels, [max(each, 0) for each in lengths])
        shapes = dict(
            i2h_weight=(self._filters, *self._laid_out(self._in_channels, i2h["kernel"])),
            h2h_weight=(self._filters, *self._laid_out(channels, h2h["kernel"])),
            i2h_bias=(self._filters,),
            h2h_bias=(self._filters,),
        )
        add_parameters(self, "", shapes, initializers)

    def _laid_out(self, channels: int, lengths: Any) -> Shape:
        return (channels, *lengths) if self._channel_axis == 1 else (*lengths, channels)

    def _alias(self) -> str:
        return f"conv_{self._kind}"

    def __repr__(self) -> str:
        sizes = f"{self._in_channels or None} -> {self._filters}"
        return f"{type(self).__name__}({sizes}, {self._activation}, {self._windows['i2h']['layout']})"

    def state_info(self, batch_size: int = 0) -> StateInfo:
        info = {"shape": (batch_size, *self._state_shape), "__layout__": self._windows["i2h"]["layout"]}
        return [dict(info) for _ in range(self._state_count)]

    def _activated(self, F: Any, x: Any, **name: str) -> Any:
        if self._activation in ("tanh", "relu", "sigmoid", "softsign"):  # MXNet's nodes, and so their names
            return getattr(F, self._activation)(x, **name)
        return self._get_activation(F, x, self._activation, **name)

    def _step(self, F: Any, i2h: Any, h2h: Any, states: Any, start: str) -> Step:
        """From the terms of the input and of the first state. The names of nodes begin with `start`."""
        raise NotImplementedError

    def hybrid_forward(
        self, F: Any, inputs: Any, states: Any, i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> Step:
        self._check_states(states)
        start, terms = (
            f"t{self._counter}_",
            dict(i2h=(inputs, i2h_weight, i2h_bias), h2h=(states[0], h2h_weight, h2h_bias)),
        )
        i2h, h2h = (
            F.Convolution(*arrays, num_filter=self._filters, name=start + name, **self._windows[name])
            for name, arrays in terms.items()
        )
        return self._step(F, i2h, h2h, states, start)


def _reaches(window: dict[str, Any]) -> list[int]:
    """How far each axis's last tap lies from its first."""
    return [(size - 1) * gap for size, gap in zip(window["kernel"], window["dilate"], strict=True)]


class _Elman(_ConvCell):
    _kind, _gates = "rnn", 1

    def _step(self, F: Any, i2h: Any, h2h: Any, states: Any, start: str) -> Step:
        h = self._activated(F, i2h + h2h, name=start + "out")
        return h, [h]


class _LSTM(_ConvCell):
    _kind, _gates, _state_count = "lstm", 4, 2

    def _step(self, F: Any, i2h: Any, h2h: Any, states: Any, start: str) -> Step:
        h, c = lstm_step(F, i2h + h2h, states[1], self._channel_axis, self._activated, start, "out")
        return h, [h, c]


class _GRU(_ConvCell):
    _kind, _gates = "gru", 3

    def _step(self, F: Any, i2h: Any, h2h: Any, states: Any, start: str) -> Step:
        i2h, h2h = (
            F.split(term, num_outputs=3, axis=self._channel_axis, name=f"{start}{name}_slice")
            for name, term in (("i2h", i2h), ("h2h", h2h))
        )
        reset, update = (
            F.Activation(i2h[at] + h2h[at], "sigmoid", name=f"{start}{name}_act") for at, name in enumerate("rz")
        )
        candidate = self._activated(F, i2h[2] + reset * h2h[2], name=start + "h_act")
        h = F.elemwise_add((1 - update) * candidate, update * states[0], name=start + "out")
        return h, [h]


def _of_rank(rank: int) -> Any:
    """The base of the cells with `rank` spatial axes, which sets the defaults."""
    zeros, ones, layout = (0,) * rank, (1,) * rank, "NC" + "DHW"[-rank:]

    class Ranked(_ConvCell):
        def __init__(
            self,
            input_shape: Shape,
            hidden_channels: int,
            i2h_kernel: Lengths,
            h2h_kernel: Lengths,
            i2h_pad: Lengths = zeros,
            i2h_dilate: Lengths = ones,
            h2h_dilate: Lengths = ones,
            i2h_weight_initializer: Any = None,
            h2h_weight_initializer: Any = None,
            i2h_bias_initializer: Any = "zeros",
            h2h_bias_initializer: Any = "zeros",
            conv_layout: str = layout,
            activation: Any = "tanh",
            prefix: str | None = None,
            params: ParameterDict | None = None,
        ) -> None:
            """`input_shape` is that of one sample at one step. The state is as large as the input's convolution."""
            super().__init__(prefix, params)
            i2h = describe_window(self, rank, conv_layout, kernel=i2h_kernel, pad=i2h_pad, dilate=i2h_dilate)
            h2h = describe_window(self, rank, conv_layout, kernel=h2h_kernel, dilate=h2h_dilate)
            initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
            self._build(input_shape, hidden_channels, i2h, h2h, initializers)
            self._activation = activation

    return Ranked


_Line: Any = _of_rank(1)
_Plane: Any = _of_rank(2)
_Volume: Any = _of_rank(3)


class Conv1DRNNCell(_Line, _Elman):
    """`RNNCell` with convolutions over one axis."""


class Conv2DRNNCell(_Plane, _Elman):
    """`RNNCell` with convolutions over two axes."""


class Conv3DRNNCell(_Volume, _Elman):
    """`RNNCell` with convolutions over three axes."""


class Conv1DLSTMCell(_Line, _LSTM):
    """`LSTMCell` with convolutions over one axis."""


class Conv2DLSTMCell(_Plane, _LSTM):
    """`LSTMCell` with convolutions over two axes."""


class Conv3DLSTMCell(_Volume, _LSTM):
    """`LSTMCell` with convolutions over three axes."""


class Conv1DGRUCell(_Line, _GRU):
    """`GRUCell` with convolutions over one axis."""


class Conv2DGRUCell(_Plane, _GRU):
    """`GRUCell` with convolutions over two axes."""


class Conv3DGRUCell(_Volume, _GRU):
    """`GRUCell` with convolutions over three axes."""
