"""An LSTM with a projection, and dropout that holds for a whole sequence."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon.contrib.rnn._dynamic import dynamic_unroll  # noqa: F401
from ndgrad.gluon.contrib.rnn._projected import LSTMPCell
from ndgrad.gluon.contrib.rnn._variational import VariationalDropoutCell

__all__ = ["LSTMPCell", "VariationalDropoutCell"]

_borrow(globals(), "_as_list BidirectionalCell HybridRecurrentCell ModifierCell SequentialRNNCell")
