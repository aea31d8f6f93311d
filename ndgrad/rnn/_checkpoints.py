"""Checkpoints with an array for each gate, which fused and unfused cells can both load."""

from collections.abc import Callable
from typing import Any

from ndgrad import model
from ndgrad.callback import _every
from ndgrad.rnn._base import BaseRNNCell
from ndgrad.rnn._wrappers import packed, unpacked


def _listed(cells: Any) -> Any:
    return [cells] if isinstance(cells, BaseRNNCell) else cells


def save_rnn_checkpoint(cells: Any, prefix: Any, epoch: int, symbol: Any, arg_params: Any, aux_params: Any) -> None:
    """`model.save_checkpoint`, with the weights of a cell or a list of cells unpacked."""
    model.save_checkpoint(prefix, epoch, symbol, unpacked(_listed(cells), arg_params), aux_params)


def load_rnn_checkpoint(cells: Any, prefix: Any, epoch: int) -> tuple[Any, Any, Any]:
    """`model.load_checkpoint`, with the weights packed for `cells`."""
    symbol, args, aux = model.load_checkpoint(prefix, epoch)
    return symbol, packed(_listed(cells), args), aux


def do_rnn_checkpoint(cells: Any, prefix: Any, period: int = 1) -> Callable[..., None]:
    """An `epoch_end_callback` that calls `save_rnn_checkpoint` every `period` epochs."""
    return _every(period, lambda *saved: save_rnn_checkpoint(cells, prefix, *saved))
