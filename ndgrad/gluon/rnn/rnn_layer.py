"""Recurrent layers, which run a whole sequence in one operator."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon.rnn._layers import GRU, LSTM, RNN
from ndgrad.gluon.rnn._layers import _Layer as _RNNLayer  # noqa: F401  # programs test a layer's kind by it

__all__ = ["GRU", "LSTM", "RNN"]

_borrow(globals(), "HybridBlock is_np_array ndarray rnn_cell symbol")
