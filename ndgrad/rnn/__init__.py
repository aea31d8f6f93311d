"""Recurrent networks as symbols, for `mod.Module`."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.rnn import io, rnn, rnn_cell
from ndgrad.rnn.io import *  # noqa: F403
from ndgrad.rnn.rnn import *  # noqa: F403
from ndgrad.rnn.rnn_cell import *  # noqa: F403

__all__ = io.__all__ + rnn.__all__ + rnn_cell.__all__

_borrow(globals(), "DataBatch DataDesc DataIter init load_checkpoint ndarray save_checkpoint symbol")
