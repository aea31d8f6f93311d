"""The layers over the fused `RNN` operator."""

from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad import symbol as sym
from ndgrad._base.errors import InvalidType, Mismatch
from ndgrad._ops.nn.rnn import flat_order, piece_shapes, rnn_of_pieces, state_shapes
from ndgrad._ops.precision import current_policy
from ndgrad.gluon._hybrid import HybridBlock
from ndgrad.gluon._parameter import Parameter
from ndgrad.gluon.rnn._base import Maker, StateInfo, classed_like, make_state
from ndgrad.gluon.rnn._cells import add_parameters, check_rate, check_size
from ndgrad.gluon.rnn._sequences import is_merged


class _Layer(HybridBlock):
    l0_i2h_weight: Any

    def __init__(
        self,
        mode: str,
        hidden_size: int,
        num_layers: int,
        layout: str,
        dropout: float,
        bidirectional: bool,
        input_size: int,
        initializers: tuple[Any, ...],
        dtype: Any,
        projection_size: int | None = None,
        clipping: dict[str, Any] | None = None,
        use_sequence_length: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if layout not in ("TNC", "NTC"):
            raise Mismatch(f"layout must be 'TNC' or 'NTC', got {layout!r}")
        check_size("hidden_size", hidden_size)
        check_size("num_layers", num_layers)
        check_size("input_size", input_size, 0)
        check_size("projection_size", projection_size or 0, 0)
        check_rate("dropout", dropout)
        self._mode, self._hidden_size, self._num_layers, self._layout = mode, hidden_size, num_layers, layout
        self._dropout, self._dir, self._projection_size = dropout, 1 + bool(bidirectional), projection_size or None
        self._clipping, self._use_sequence_length = clipping or {}, use_sequence_length
        self._sweeps = [f"{side}{layer}_" for layer in range(num_layers) for side in "lr"[: self._dir]]
        for at, start in enumerate(self._sweeps):
            width = input_size if at < self._dir else self._dir * (projection_size or hidden_size)
            add_parameters(
                self, start, piece_shapes(mode, width, hidden_size, projection_size), initializers, dtype=dtype
            )

    def __repr__(self) -> str:
        parts = [f"{self.l0_i2h_weight.shape[1] or None} -> {self._hidden_size}", self._layout]
        parts += [f"num_layers={self._num_layers}"] * (self._num_layers > 1)
        parts += [f"dropout={self._dropout}"] * bool(self._dropout) + ["bidirectional"] * (self._dir == 2)
        return f"{type(self).__name__}({', '.join(parts)})"

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """Files name the parameters as those of a stack of cells."""
        named = {}
        for key, parameter in self._reg_params.items():
            sweep, _, piece = key.partition("_")
            if f"{sweep}_" in self._sweeps:
                key = ".".join(["_unfused", sweep[1:], *[f"{sweep[0]}_cell"] * (self._dir == 2), piece])
            named[f"{prefix}.{key}" if prefix else key] = parameter
        return named

    def state_info(self, batch_size: int = 0) -> StateInfo:
        """The shape, layout and dtype of each state."""
        shapes = state_shapes(self._mode, len(self._sweeps), batch_size, self._hidden_size, self._projection_size)
        dtype = numpy.dtype(self.l0_i2h_weight.dtype).name
        return [{"shape": shape, "__layout__": "LNC", "dtype": dtype} for shape in shapes]

    def begin_state(self, batch_size: int = 0, func: Maker = nd.zeros, **kwargs: Any) -> list[Any]:
        """The first states. `func` makes each from a name, a shape, a dtype and `kwargs`."""
        infos = enumerate(self.state_info(batch_size))
        return [make_state(func, f"{self.prefix}h0_{at}", info, kwargs) for at, info in infos]

    def __call__(self, inputs: Any, states: Any = None, sequence_length: Any = None) -> Any:
        """The outputs; or, if `states` are given, the outputs and the last states."""
        if not is_merged(inputs):
            raise InvalidType(f"{self.name} needs an NDArray or a Symbol, got {type(inputs).__name__}")
        if self._use_sequence_length != (sequence_length is not None):
            raise Mismatch(f"{self.name} takes a sequence_length if, and only if, it has use_sequence_length=True")
        lengths = [sequence_length] * self._use_sequence_length
        if isinstance(inputs, nd.NDArray):
            self._fit(inputs.shape)
        if states is None:
            return super().__call__(inputs, classed_like(self._zero_states(inputs), inputs), *lengths)[0]
        states = [states] if is_merged(states) else list(states)
        if len(states) != len(self.state_info()):
            raise Mismatch(f"{self.name} takes {len(self.state_info())} states, got {len(states)}")
        return super().__call__(inputs, states, *lengths)

    def _fit(self, shape: tuple[int, ...]) -> None:
        width = max(self.l0_i2h_weight.shape[1], 0)
        if len(shape) != 3 or width not in (0, shape[2]):
            features = f" with C = {width}" if width else ""
            raise Mismatch(f"{self.name} needs inputs in layout {self._layout}{features}, got shape {shape}")
        for start in () if width else self._sweeps[: self._dir]:
            weight = self._reg_params[f"{start}i2h_weight"]
            weight.shape = 0, shape[2]
            weight._finish_deferred_init()

    def _zero_states(self, inputs: Any) -> list[Any]:
        if isinstance(inputs, sym.Symbol):
            return self.begin_state(0, sym.zeros)
        return self.begin_state(inputs.shape[self._layout.index("N")], ctx=inputs.context)

    def hybrid_forward(  # type: ignore[override]
        self, F: Any, inputs: Any, states: Any, sequence_length: Any = None, **kwargs: Any
    ) -> tuple[Any, list[Any]]:
        if self._layout == "NTC":
            inputs = F.swapaxes(inputs, dim1=0, dim2=1)
        rows, width = self.l0_i2h_weight.shape
        # Inference cannot see through the flat vector, so a product with one row, whose values go unused, sizes these.
        for start in () if width > 0 else self._sweeps[: self._dir]:
            row = F.slice(inputs, begin=(0, 0), end=(1, 1))
            sizer = F.FullyConnected(row, kwargs[f"{start}i2h_weight"], num_hidden=rows, no_bias=True)
            kwargs[f"{start}i2h_bias"] = F.reshape_like(kwargs[f"{start}i2h_bias"], sizer)
        order = flat_order(len(self._sweeps), self._projection_size)
        pieces = [kwargs[self._sweeps[at] + name] for at, name in order]
        others = [*states, *[sequence_length] * self._use_sequence_length]
        settings = dict(
            state_size=self._hidden_size,
            num_layers=self._num_layers,
            bidirectional=self._dir == 2,
            mode=self._mode,
            p=self._dropout,
            state_outputs=True,
            projection_size=self._projection_size,
            use_sequence_length=self._use_sequence_length,
            **self._clipping,
        )
        if isinstance(inputs, nd.NDArray):
            if self._use_sequence_length and current_policy():  # which would take the lengths for one more piece
                others[-1] = others[-1].astype("float64")
            outputs, *states = rnn_of_pieces(inputs, *others, *pieces, **settings)
        else:
            flat = F._internal._rnn_param_concat(*[F.reshape(each, shape=(-1,)) for each in pieces], dim=0)
            lengths = {} if sequence_length is None else dict(sequence_length=sequence_length)
            outputs, *states = F.RNN(inputs, flat, *states, **lengths, **settings)
        return F.swapaxes(outputs, dim1=0, dim2=1) if self._layout == "NTC" else outputs, states


class RNN(_Layer):
    """Stacked Elman layers, whose `activation` is 'relu' or 'tanh'. `dropout` acts between layers."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        activation: str = "relu",
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        if activation not in ("relu", "tanh"):
            raise Mismatch(f"activation must be 'relu' or 'tanh', got {activation!r}")
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        sizes = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        super().__init__(f"rnn_{activation}", *sizes, initializers, dtype, **kwargs)


class LSTM(_Layer):
    """Stacked long short-term memories. `dropout` acts between layers.

    A weight maps each output to `projection_size`, if given. The `state_clip_` arguments bound the memory.
    """

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        projection_size: int | None = None,
        h2r_weight_initializer: Any = None,
        state_clip_min: float | None = None,
        state_clip_max: float | None = None,
        state_clip_nan: bool = False,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        sizes = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        clipping = dict(
            lstm_state_clip_min=state_clip_min, lstm_state_clip_max=state_clip_max, lstm_state_clip_nan=state_clip_nan
        )
        super().__init__(
            "lstm", *sizes, (*initializers, h2r_weight_initializer), dtype, projection_size, clipping, **kwargs
        )


class GRU(_Layer):
    """Stacked gated recurrent units. `dropout` acts between layers."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        sizes = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        super().__init__("gru", *sizes, initializers, dtype, **kwargs)
