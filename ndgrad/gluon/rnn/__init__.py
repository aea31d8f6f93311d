"""Recurrent networks: fused layers that run whole sequences, and cells that take one step."""

from ndgrad.gluon.rnn import rnn_cell, rnn_layer
from ndgrad.gluon.rnn.rnn_cell import *  # noqa: F403
from ndgrad.gluon.rnn.rnn_layer import *  # noqa: F403

__all__ = [*rnn_cell.__all__, *rnn_layer.__all__, "rnn_cell", "rnn_layer"]
