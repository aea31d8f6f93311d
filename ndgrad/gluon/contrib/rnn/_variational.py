"""Dropout whose masks last for a sequence."""

from typing import Any

from ndgrad._base.errors import Mismatch
from ndgrad.gluon._terms import weigh
from ndgrad.gluon.rnn._base import RecurrentCell
from ndgrad.gluon.rnn._cells import Step, check_rate
from ndgrad.gluon.rnn._containers import BidirectionalCell
from ndgrad.gluon.rnn._modifiers import ModifierCell
from ndgrad.gluon.rnn._sequences import Timeline


class VariationalDropoutCell(ModifierCell):
    """Dropout of the inputs, the first state and the outputs of `base_cell`, each with one mask for all steps.

    `unroll` draws new masks. Between sequences that are stepped by hand, call `reset`.
    """

    def __init__(
        self, base_cell: RecurrentCell, drop_inputs: float = 0.0, drop_states: float = 0.0, drop_outputs: float = 0.0
    ) -> None:
        if drop_states and isinstance(base_cell, BidirectionalCell):
            raise Mismatch("a BidirectionalCell takes no single steps; drop the states of each of its cells instead")
        for name, rate in dict(drop_inputs=drop_inputs, drop_states=drop_states, drop_outputs=drop_outputs).items():
            check_rate(name, rate)
        super().__init__(base_cell)
        self.drop_inputs, self.drop_states, self.drop_outputs = drop_inputs, drop_states, drop_outputs
        self._forget()

    def _forget(self) -> None:
        self.drop_inputs_mask = self.drop_states_mask = self.drop_outputs_mask = None

    def _alias(self) -> str:
        return "vardrop"

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p_out = {self.drop_outputs}, p_state = {self.drop_states})"

    def _remembers(self) -> bool:
        return bool(self.drop_inputs or self.drop_states or self.drop_outputs) or super()._remembers()

    def reset(self) -> None:
        super().reset()
        self._forget()

    def _dropped(self, F: Any, what: str, x: Any) -> Any:
        rate, mask = getattr(self, what), getattr(self, f"{what}_mask")
        if not rate:
            return x
        if type(mask) is not type(x):  # none yet, or the symbol that a trace left behind
            mask = F.Dropout(F.ones_like(x), p=rate)
            setattr(self, f"{what}_mask", mask)
        return weigh(F, x, mask, "_mul")

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Step:
        if self.drop_states:
            self._check_states(states)
            states = [*[self._dropped(F, "drop_states", each) for each in states[:1]], *states[1:]]
        output, states = self.base_cell(self._dropped(F, "drop_inputs", inputs), states)
        return self._dropped(F, "drop_outputs", output), states

    def _unroll(self, time: Timeline, inputs: Any, states: Any, layout: str, merge: bool | None) -> tuple[Any, Any]:
        if self.drop_states:
            return super()._unroll(time, inputs, states, layout, merge)

        def dropped(sequence: Any, rate: float) -> Any:
            return time.F.Dropout(sequence, p=rate, axes=(time.axis,)) if rate else sequence

        inputs = dropped(time.merged(inputs), self.drop_inputs)
        outputs, states = self.base_cell.unroll(time.length, inputs, states, layout, True, time.valid_length)
        return dropped(outputs, self.drop_outputs), states
