"""A stack of layers as one `RNN` operator."""

import math
from collections.abc import Mapping
from typing import Any

from ndgrad import ndarray as nd
from ndgrad import symbol as sym
from ndgrad._base.checks import check_choice, whole
from ndgrad._base.errors import Mismatch
from ndgrad._base.types import Shape
from ndgrad._ops.nn.rnn import flat_order, parameter_count, piece_shapes, state_shapes
from ndgrad.initializer import FusedRNN
from ndgrad.rnn._base import Args, BaseRNNCell, RNNParams, Sequence, Step, taken
from ndgrad.rnn._cells import GATES, GRUCell, LSTMCell, RNNCell
from ndgrad.rnn._wrappers import BidirectionalCell, DropoutCell, SequentialRNNCell


class FusedRNNCell(BaseRNNCell):
    """`num_layers` of `mode`, with one flat parameter. `unroll` gives states only with `get_next_state`."""

    def __init__(
        self, num_hidden: int, num_layers: int = 1, mode: str = "lstm", bidirectional: bool = False,
        dropout: float = 0.0, get_next_state: bool = False, forget_bias: float = 1.0, prefix: str | None = None,
        params: RNNParams | None = None,
    ) -> None:  # fmt: skip
        super().__init__(f"{mode}_" if prefix is None else prefix, params)
        self._num_hidden, self._num_layers = whole("num_hidden", num_hidden, 1), whole("num_layers", num_layers, 1)
        self._mode, self._bidirectional = check_choice("mode", mode, *GATES), bidirectional
        self._dropout, self._get_next_state, self._forget_bias = dropout, get_next_state, forget_bias
        self._directions = ["l", "r"] if bidirectional else ["l"]
        init = FusedRNN(None, num_hidden, num_layers, mode, bidirectional, forget_bias)
        self._parameter = self.params.get("parameters", init=init)

    @property
    def _gate_names(self) -> Any:
        return GATES[self._mode]

    @property
    def state_info(self) -> list[Any]:
        shapes = state_shapes(self._mode, self._num_layers * len(self._directions), 0, self._num_hidden, None)
        return [{"shape": shape, "__layout__": "LNC"} for shape in shapes]

    def _pieces(self, width: int) -> dict[str, Shape]:
        """Each gate's arrays, in the order of the flat parameter, for inputs of `width`."""
        ways, hidden, pieces = len(self._directions), self._num_hidden, dict[str, Shape]()
        for sweep, piece in flat_order(self._num_layers * ways, None):
            layer, way = divmod(sweep, ways)
            shape = piece_shapes(self._mode, ways * hidden if layer else width, hidden, None)[piece]
            start = f"{self._prefix}{self._directions[way]}{layer}_"
            pieces |= {start + piece.replace("_", f"{gate}_"): (hidden, *shape[1:]) for gate in self._gate_names}
        return pieces

    def unpack_weights(self, args: Mapping[str, Any]) -> Args:
        args, start = dict(args), 0
        flat = taken(args, self._parameter.name)
        sizes = self._num_hidden, None, self._num_layers, len(self._directions)
        none, one = (parameter_count(self._mode, width, *sizes) for width in (0, 1))
        width, spare = divmod(flat.size - none, one - none)
        if spare or width < 1:
            raise Mismatch(f"{self._parameter.name!r} has {flat.size} numbers, which fits this cell for no input")
        for name, shape in self._pieces(width).items():
            args[name] = flat[start : start + math.prod(shape)].reshape(shape).copy()
            start += math.prod(shape)
        return args

    def pack_weights(self, args: Mapping[str, Any]) -> Args:
        width = taken(dict(args), next(iter(self._pieces(1)))).shape[-1]
        args, parts = dict(args), []
        for name, shape in self._pieces(width).items():
            if (array := taken(args, name)).shape != shape:
                raise Mismatch(f"{name!r} must have shape {shape}, but has {array.shape}")
            parts.append(array.reshape((-1,)))
        return args | {self._parameter.name: nd.concat(*parts, dim=0)}

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> Step:
        self.reset()
        time = Sequence(length, inputs, check_choice("layout", layout, "NTC", "TNC"))

        def swapped(sequence: Any) -> Any:
            return sym.swapaxes(sequence, dim1=0, dim2=1) if time.axis else sequence

        results = sym.RNN(
            swapped(time.shaped(inputs, True)), self._parameter,
            *(self.begin_state() if begin_state is None else begin_state),
            state_size=self._num_hidden, num_layers=self._num_layers, bidirectional=self._bidirectional,
            p=self._dropout, state_outputs=self._get_next_state, mode=self._mode, name=f"{self._prefix}rnn",
        )  # fmt: skip
        outputs, *states = results
        for each in states:
            each._set_attr(__layout__="LNC")
        return time.shaped(swapped(outputs), merge_outputs), states

    def _single(self, prefix: str) -> BaseRNNCell:
        if self._mode == "lstm":
            return LSTMCell(self._num_hidden, prefix, forget_bias=self._forget_bias)
        if self._mode == "gru":
            return GRUCell(self._num_hidden, prefix)
        return RNNCell(self._num_hidden, self._mode.removeprefix("rnn_"), prefix)

    def unfuse(self) -> SequentialRNNCell:
        """The same network from cells that take single steps. Its `pack_weights` takes this cell's unpacked ones."""
        stack = SequentialRNNCell()
        for layer in range(self._num_layers):
            if layer and self._dropout:
                stack.add(DropoutCell(self._dropout, f"{self._prefix}_dropout{layer - 1}_"))
            cells = [self._single(f"{self._prefix}{way}{layer}_") for way in self._directions]
            joined = f"{self._prefix}bi_l{layer}_"
            stack.add(BidirectionalCell(cells[0], cells[1], None, joined) if self._bidirectional else cells[0])
        return stack
