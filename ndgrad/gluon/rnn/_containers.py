"""Cells made of several cells, whose states they join into one list."""

from collections.abc import Iterator
from typing import Any

from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidType
from ndgrad.gluon.rnn._base import HybridRecurrentCell, Maker, RecurrentCell, StateInfo
from ndgrad.gluon.rnn._sequences import Timeline, is_merged


def check_cell(cell: Any) -> None:
    if not isinstance(cell, RecurrentCell):
        raise InvalidType(f"expected a recurrent cell, got {type(cell).__name__}")


class _Group(RecurrentCell):
    def state_info(self, batch_size: int = 0) -> StateInfo:
        return [info for cell in self._child_cells() for info in cell.state_info(batch_size)]

    def begin_state(self, batch_size: int = 0, func: Maker = nd.zeros, **kwargs: Any) -> list[Any]:
        return [
            each
            for cell in self._child_cells()
            for each in cell.begin_state(batch_size=batch_size, func=func, **kwargs)
        ]

    def _shares(self, states: Any) -> Iterator[tuple[RecurrentCell, list[Any]]]:
        """Each cell with its own states."""
        self._check_states(states)
        rest = iter(states)
        for cell in self._child_cells():
            yield cell, [next(rest) for _ in cell.state_info()]


class _Stack(_Group):
    def add(self, cell: RecurrentCell) -> None:
        """Put a cell on top."""
        check_cell(cell)
        self.register_child(cell)

    def __len__(self) -> int:
        return len(self._children)

    def __getitem__(self, i: int) -> RecurrentCell:
        return self._child_cells()[i]

    def __repr__(self) -> str:
        lines = [f"({key}): " + repr(cell).replace("\n", "\n  ") for key, cell in self._children.items()]
        return f"{type(self).__name__}(\n" + "\n".join(lines) + "\n)"

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        """One step of each cell in turn."""
        following = []
        for cell, own in self._shares(states):
            inputs, own = cell(inputs, own)
            following += own
        return inputs, following

    def _unroll(self, time: Timeline, inputs: Any, states: Any, layout: str, merge: bool | None) -> tuple[Any, Any]:
        lasts = []
        for at, (cell, own) in enumerate(self._shares(states), 1):
            wanted = merge if at == len(self) else None
            inputs, own = cell.unroll(time.length, inputs, own, layout, wanted, time.valid_length)
            lasts += own
        return inputs, lasts


class SequentialRNNCell(_Stack):
    """A stack of cells, each of which takes the output of the one before."""

    def forward(self, inputs: Any, states: Any) -> Any:
        self._counter += 1
        return self.hybrid_forward(None, inputs, states)


class HybridSequentialRNNCell(_Stack, HybridRecurrentCell):
    """A stack of hybrid cells, each of which takes the output of the one before."""


class BidirectionalCell(_Group, HybridRecurrentCell):
    """Unrolls `l_cell` forward and `r_cell` backward, and joins their outputs. It cannot take a single step."""

    def __init__(self, l_cell: RecurrentCell, r_cell: RecurrentCell, output_prefix: str = "bi_") -> None:
        super().__init__(prefix="")
        for name, cell in dict(l_cell=l_cell, r_cell=r_cell).items():
            check_cell(cell)
            self.register_child(cell, name)
        self._output_prefix = output_prefix

    def __repr__(self) -> str:
        return "{}(forward={}, backward={})".format(type(self).__name__, *self._child_cells())

    def forward(self, inputs: Any, states: Any) -> Any:
        raise NotImplementedError("a BidirectionalCell needs the whole sequence; use unroll")

    def _unroll(self, time: Timeline, inputs: Any, states: Any, layout: str, merge: bool | None) -> tuple[Any, Any]:
        (left, left_states), (right, right_states) = self._shares(states)
        steps, lengths = time.steps(inputs), time.valid_length
        ahead, left_states = left.unroll(time.length, steps, left_states, layout, merge, lengths)
        behind, right_states = right.unroll(time.length, time.reversed(steps), right_states, layout, False, lengths)
        behind, name = time.reversed(behind), self._output_prefix
        if is_merged(ahead):
            outputs = time.F.concat(ahead, time.merged(behind), dim=2, name=f"{name}out")
        else:
            pairs = enumerate(zip(ahead, behind, strict=True))
            outputs = [time.F.concat(*pair, dim=1, name=f"{name}t{at}") for at, pair in pairs]
        return outputs, [*left_states, *right_states]
