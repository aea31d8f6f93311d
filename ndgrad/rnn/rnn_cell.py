"""Recurrent cells that build symbols."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.rnn._base import BaseRNNCell, RNNParams
from ndgrad.rnn._cells import BaseConvRNNCell, ConvGRUCell, ConvLSTMCell, ConvRNNCell, GRUCell, LSTMCell, RNNCell
from ndgrad.rnn._fused import FusedRNNCell
from ndgrad.rnn._wrappers import (
    BidirectionalCell,
    DropoutCell,
    ModifierCell,
    ResidualCell,
    SequentialRNNCell,
    ZoneoutCell,
)

__all__ = [
    "BaseConvRNNCell",
    "BaseRNNCell",
    "BidirectionalCell",
    "ConvGRUCell",
    "ConvLSTMCell",
    "ConvRNNCell",
    "DropoutCell",
    "FusedRNNCell",
    "GRUCell",
    "LSTMCell",
    "ModifierCell",
    "RNNCell",
    "RNNParams",
    "ResidualCell",
    "SequentialRNNCell",
    "ZoneoutCell",
]

_borrow(globals(), "init ndarray symbol")
