"""Recurrent cells, which take one step at a call."""

from contextlib import nullcontext as _nullcontext
from typing import Any as _Any

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon.rnn._base import HybridRecurrentCell, RecurrentCell
from ndgrad.gluon.rnn._cells import DropoutCell, GRUCell, LSTMCell, RNNCell
from ndgrad.gluon.rnn._containers import BidirectionalCell, HybridSequentialRNNCell, SequentialRNNCell
from ndgrad.gluon.rnn._modifiers import ModifierCell, ResidualCell, ZoneoutCell
from ndgrad.gluon.rnn._sequences import Timeline as _Timeline
from ndgrad.gluon.rnn._sequences import is_merged as _is_merged

__all__ = ["BidirectionalCell", "DropoutCell", "GRUCell", "HybridRecurrentCell", "HybridSequentialRNNCell", "LSTMCell"]
__all__ += ["ModifierCell", "RNNCell", "RecurrentCell", "ResidualCell", "SequentialRNNCell", "ZoneoutCell"]


# Cells that write their own `unroll` import these three.


def _format_sequence(
    length: int, inputs: _Any, layout: str, merge: bool | None, in_layout: str | None = None
) -> tuple[_Any, int, _Any, int]:
    """`inputs` merged or as steps, as `merge` says; their time axis in `layout`; `nd` or `sym`; the batch's size."""
    time, axis = _Timeline(length, inputs, in_layout or layout, None), layout.find("T")
    formed = time.formed(inputs, merge)
    if _is_merged(formed) and axis != time.axis:
        formed = time.F.swapaxes(formed, axis, time.axis)
    return formed, axis, time.F, time.batch_size


def _get_begin_state(cell: _Any, F: _Any, begin_state: _Any, inputs: _Any, batch_size: int) -> _Any:
    if begin_state is not None:
        return begin_state
    context = getattr(inputs if _is_merged(inputs) else inputs[0], "context", None)
    with context or _nullcontext():
        return cell.begin_state(func=F.zeros, batch_size=batch_size)


def _mask_sequence_variable_length(
    F: _Any, data: _Any, length: int, valid_length: _Any, time_axis: int, merge: bool
) -> _Any:
    time = _Timeline(length, data, "NT" if time_axis else "TN", valid_length)
    return time.formed(time.masked(data), bool(merge))


_borrow(globals(), "_as_list _indent Block HybridBlock LeakyReLU ndarray symbol")
