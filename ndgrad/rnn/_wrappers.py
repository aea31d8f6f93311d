"""Cells with no weights of their own."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

from ndgrad import symbol as sym
from ndgrad._base.errors import Mismatch
from ndgrad.gluon.rnn._cells import check_rate
from ndgrad.gluon.rnn._sequences import is_merged
from ndgrad.rnn._base import Args, BaseRNNCell, RNNParams, Sequence, Step


def unpacked(cells: Any, args: Mapping[str, Any]) -> Args:
    return functools.reduce(lambda done, cell: cell.unpack_weights(done), cells, dict(args))


def packed(cells: Any, args: Mapping[str, Any]) -> Args:
    return functools.reduce(lambda done, cell: cell.pack_weights(done), cells, dict(args))


class _Container(BaseRNNCell):
    def __init__(self, params: RNNParams | None) -> None:
        super().__init__("", params)
        self._cells: list[BaseRNNCell] = []
        self._lends = params is not None

    def _append(self, cell: BaseRNNCell) -> None:
        self._cells.append(cell)
        if self._lends:
            cell._params._params.update(self._params._params)
        self._params._params.update(cell._params._params)

    @property
    def state_info(self) -> list[Any]:
        return [info for cell in self._cells for info in cell.state_info]

    def begin_state(self, func: Any = sym.zeros, **kwargs: Any) -> list[Any]:
        if self._modified:
            return super().begin_state()  # which refuses
        options = kwargs if func is sym.zeros else dict(func=func, **kwargs)
        return [state for cell in self._cells for state in cell.begin_state(**options)]

    def unpack_weights(self, args: Mapping[str, Any]) -> Args:
        return unpacked(self._cells, args)

    def pack_weights(self, args: Mapping[str, Any]) -> Args:
        return packed(self._cells, args)

    def _with_states(self, states: Any) -> Iterator[tuple[BaseRNNCell, list[Any]]]:
        states = list(self.begin_state() if states is None else states)
        if len(states) != len(self.state_info):
            raise Mismatch(f"the cells have {len(self.state_info)} states, but were given {len(states)}")
        for cell in self._cells:
            count = len(cell.state_info)
            yield cell, states[:count]
            del states[:count]


class SequentialRNNCell(_Container):
    """A stack of cells."""

    def __init__(self, params: RNNParams | None = None) -> None:
        super().__init__(params)

    def add(self, cell: BaseRNNCell) -> None:
        self._append(cell)

    def __call__(self, inputs: Any, states: Any) -> Step:
        self._counter += 1
        following = []
        for cell, own in self._with_states(states):
            inputs, own = cell(inputs, own)
            following += own
        return inputs, following

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> Step:
        self.reset()
        last = []
        for cell, own in self._with_states(begin_state):
            inputs, own = cell.unroll(length, inputs=inputs, begin_state=own, layout=layout, merge_outputs=None)
            last += own
        return Sequence(length, inputs, layout).shaped(inputs, merge_outputs), last


class BidirectionalCell(_Container):
    """Joins the outputs of `l_cell`, run forwards, and `r_cell`, run backwards. The last states are a list for each."""

    def __init__(
        self, l_cell: BaseRNNCell, r_cell: BaseRNNCell, params: RNNParams | None = None, output_prefix: str = "bi_"
    ) -> None:
        super().__init__(params)
        self._output_prefix = output_prefix
        self._append(l_cell)
        self._append(r_cell)

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> Step:
        self.reset()
        time = Sequence(length, inputs, layout)
        steps = time.steps(inputs)
        (left, left_states), (right, right_states) = (
            cell.unroll(length, inputs=steps[::way], begin_state=own, layout=layout, merge_outputs=merge_outputs)
            for way, (cell, own) in zip((1, -1), self._with_states(begin_state), strict=True)
        )
        outputs: Any
        if is_merged(left) and is_merged(right):
            dim = layout.find("C") if "C" in layout else 2
            outputs = sym.concat(left, sym.reverse(right, axis=time.axis), dim=dim, name=f"{self._output_prefix}out")
        else:
            pairs = enumerate(zip(time.steps(left), time.steps(right)[::-1], strict=True))
            outputs = [sym.concat(*pair, dim=1, name=f"{self._output_prefix}t{at}") for at, pair in pairs]
        return outputs, [left_states, right_states]


class DropoutCell(BaseRNNCell):
    """Dropout, as a cell with no states."""

    def __init__(self, dropout: float, prefix: str = "dropout_", params: RNNParams | None = None) -> None:
        super().__init__(prefix, params)
        check_rate("dropout", dropout)
        self.dropout = dropout

    @property
    def state_info(self) -> list[Any]:
        return []

    def __call__(self, inputs: Any, states: Any) -> Step:
        return sym.Dropout(inputs, p=self.dropout) if self.dropout else inputs, states

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> Step:
        if is_merged(inputs := Sequence(length, inputs, layout).shaped(inputs, merge_outputs)):
            return self(inputs, [])
        return super().unroll(length, inputs, begin_state, layout, merge_outputs)


class ModifierCell(BaseRNNCell):
    """A cell around `base_cell`, with its weights and states. After that, use only the modifier."""

    def __init__(self, base_cell: BaseRNNCell) -> None:
        self.base_cell = base_cell
        super().__init__()
        self._params, base_cell._modified = base_cell._params, True

    def reset(self) -> None:
        super().reset()
        self.base_cell.reset()

    @property
    def state_info(self) -> list[Any]:
        return self.base_cell.state_info

    def _unlocked(self, method: str, *args: Any, **kwargs: Any) -> Any:
        self.base_cell._modified = False
        try:
            return getattr(self.base_cell, method)(*args, **kwargs)
        finally:
            self.base_cell._modified = True

    def begin_state(self, init_sym: Any = sym.zeros, **kwargs: Any) -> list[Any]:  # type: ignore[override]
        """`init_sym` is another name for `func`."""
        if self._modified:
            return super().begin_state()  # which refuses
        return self._unlocked("begin_state", kwargs.pop("func", init_sym), **kwargs)

    def unpack_weights(self, args: Mapping[str, Any]) -> Args:
        return self.base_cell.unpack_weights(args)

    def pack_weights(self, args: Mapping[str, Any]) -> Args:
        return self.base_cell.pack_weights(args)


def _zoned(rate: float, new: Any, old: Any) -> Any:
    return sym.where(sym.Dropout(sym.ones_like(new), p=rate), new, old) if rate else new


class ZoneoutCell(ModifierCell):
    """In training, each unit of the output and of the states keeps its last value with the given probability."""

    def __init__(self, base_cell: BaseRNNCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0) -> None:
        if type(base_cell).__call__ is BaseRNNCell.__call__:
            raise Mismatch(f"zoneout needs a cell that takes single steps, unlike {type(base_cell).__name__}")
        check_rate("zoneout_outputs", zoneout_outputs)
        check_rate("zoneout_states", zoneout_states)
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states

    def reset(self) -> None:
        super().reset()
        self.prev_output = None

    def __call__(self, inputs: Any, states: Any) -> Step:
        output, following = self.base_cell(inputs, states)
        before = sym.zeros_like(output) if self.prev_output is None else self.prev_output
        self.prev_output = _zoned(self.zoneout_outputs, output, before)
        return self.prev_output, [_zoned(self.zoneout_states, *pair) for pair in zip(following, states, strict=True)]


def _residual(output: Any, given: Any) -> Any:
    return sym.elemwise_add(output, given, name=f"{output.name}_plus_residual")


class ResidualCell(ModifierCell):
    """Adds the input to the output."""

    def __call__(self, inputs: Any, states: Any) -> Step:
        output, states = self.base_cell(inputs, states)
        return _residual(output, inputs), states

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> Step:
        self.reset()
        outputs, states = self._unlocked("unroll", length, inputs, begin_state, layout, merge_outputs)
        inputs = Sequence(length, inputs, layout).shaped(inputs, is_merged(outputs))
        return _residual(outputs, inputs) if is_merged(outputs) else list(map(_residual, outputs, inputs)), states
