"""Cells that change how another cell steps."""

from typing import Any

from ndgrad import ndarray as nd
from ndgrad import symbol as sym
from ndgrad._base.errors import Mismatch
from ndgrad.gluon._parameter_dict import ParameterDict
from ndgrad.gluon.rnn._base import HybridRecurrentCell, Maker, RecurrentCell, StateInfo
from ndgrad.gluon.rnn._cells import Step, check_rate
from ndgrad.gluon.rnn._containers import BidirectionalCell, check_cell
from ndgrad.gluon.rnn._sequences import Timeline, is_merged


class ModifierCell(HybridRecurrentCell):
    """A wrapper that has the parameters and states of `base_cell`."""

    def __init__(self, base_cell: RecurrentCell) -> None:
        check_cell(base_cell)
        super().__init__(base_cell.prefix + self._alias())
        self.base_cell = base_cell

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_cell})"

    @property
    def params(self) -> ParameterDict:
        return self.base_cell.params

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return self.base_cell.state_info(batch_size)

    def begin_state(self, func: Maker | None = None, **kwargs: Any) -> list[Any]:  # type: ignore[override]
        """By default arrays if a `batch_size` is given, and otherwise symbols."""
        return self.base_cell.begin_state(func=func or (nd if kwargs.get("batch_size") else sym).zeros, **kwargs)


class ZoneoutCell(ModifierCell):
    """In training, each element of the output and of the states keeps its last value with the given probability."""

    _previous: Any = None

    def __init__(self, base_cell: RecurrentCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0) -> None:
        if isinstance(base_cell, BidirectionalCell):
            raise Mismatch("a BidirectionalCell takes no single steps; put a ZoneoutCell around each of its cells")
        check_rate("zoneout_outputs", zoneout_outputs)
        check_rate("zoneout_states", zoneout_states)
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states

    def _alias(self) -> str:
        return "zoneout"

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p_out={self.zoneout_outputs}, p_state={self.zoneout_states}, {self.base_cell})"

    def _remembers(self) -> bool:
        return bool(self.zoneout_outputs) or super()._remembers()

    def reset(self) -> None:
        super().reset()
        self._previous = None

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Step:
        def mixed(rate: float, new: Any, old: Any) -> Any:
            return F.where(F.Dropout(F.ones_like(new), p=rate), new, old) if rate else new

        output, following = self.base_cell(inputs, states)
        if self.zoneout_outputs:
            # A trace leaves a symbol behind, which is no part of a sequence of arrays.
            previous = self._previous if type(self._previous) is type(output) else F.zeros_like(output)
            output = self._previous = mixed(self.zoneout_outputs, output, previous)
        return output, [mixed(self.zoneout_states, *pair) for pair in zip(following, states, strict=True)]


class ResidualCell(ModifierCell):
    """Adds the input to the output of `base_cell`."""

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Step:
        output, states = self.base_cell(inputs, states)
        return F.elemwise_add(output, inputs, name=f"t{self._counter}_fwd"), states

    def _unroll(self, time: Timeline, inputs: Any, states: Any, layout: str, merge: bool | None) -> tuple[Any, Any]:
        outputs, states = self.base_cell.unroll(time.length, inputs, states, layout, merge, time.valid_length)
        inputs, add = time.formed(time.masked(inputs), is_merged(outputs)), time.F.elemwise_add
        return add(outputs, inputs) if is_merged(outputs) else list(map(add, outputs, inputs)), states
