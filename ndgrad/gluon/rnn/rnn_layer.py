"""Recurrent layers, which run a whole sequence in one operator."""

from ndgrad.gluon.rnn._layers import GRU, LSTM, RNN

__all__ = ["GRU", "LSTM", "RNN"]
