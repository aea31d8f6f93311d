"""Recurrent cells, which take one step at a call."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon.rnn._base import HybridRecurrentCell, RecurrentCell
from ndgrad.gluon.rnn._cells import DropoutCell, GRUCell, LSTMCell, RNNCell
from ndgrad.gluon.rnn._containers import BidirectionalCell, HybridSequentialRNNCell, SequentialRNNCell
from ndgrad.gluon.rnn._modifiers import ModifierCell, ResidualCell, ZoneoutCell

__all__ = ["BidirectionalCell", "DropoutCell", "GRUCell", "HybridRecurrentCell", "HybridSequentialRNNCell", "LSTMCell"]
__all__ += ["ModifierCell", "RNNCell", "RecurrentCell", "ResidualCell", "SequentialRNNCell", "ZoneoutCell"]

_borrow(globals(), "_as_list _indent Block HybridBlock LeakyReLU ndarray symbol")
