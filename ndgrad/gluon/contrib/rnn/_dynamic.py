"""Unrolling as a loop in the graph."""

from typing import Any

from ndgrad import ndarray as nd
from ndgrad import symbol as sym
from ndgrad._base.errors import InvalidType, Mismatch
from ndgrad.gluon.rnn._sequences import is_merged


def dynamic_unroll(
    cell: Any, inputs: Any, begin_state: Any, drop_inputs: float = 0, drop_outputs: float = 0, layout: str = "TNC",
    valid_length: Any = None,
) -> tuple[Any, list[Any]]:  # fmt: skip
    """Like `cell.unroll`, but one graph serves sequences of every length. Each dropout has one mask for all steps."""
    if not is_merged(inputs):
        raise InvalidType(f"dynamic_unroll needs one array or symbol with a time axis, got {type(inputs).__name__}")
    if layout[:2] not in ("TN", "NT"):
        raise Mismatch(f"layout must start with the axes T and N, as 'NTC' and 'TNC' do, got {layout!r}")
    F: Any = sym if isinstance(inputs, sym.Symbol) else nd

    def turned(sequence: Any) -> Any:
        return sequence if layout[0] == "T" else F.swapaxes(sequence, 0, 1)

    def dropped(sequence: Any, rate: float) -> Any:
        return F.Dropout(sequence, p=rate, axes=(0,)) if rate else sequence

    def masked(sequence: Any) -> Any:
        return sequence if valid_length is None else F.SequenceMask(sequence, valid_length, use_sequence_length=True)

    def step(given: Any, states: list[Any]) -> tuple[Any, Any]:
        output, states = cell(given, states)
        return [output] if valid_length is None else [output, *states], states

    first = [begin_state] if is_merged(begin_state) else list(begin_state)
    (outputs, *history), states = F.contrib.foreach(step, dropped(masked(turned(inputs)), drop_inputs), first)
    if valid_length is not None:
        states = [F.SequenceLast(each, valid_length, use_sequence_length=True) for each in history]
    return turned(dropped(masked(outputs), drop_outputs)), states
