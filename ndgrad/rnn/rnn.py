"""Checkpoints of recurrent networks."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.rnn._checkpoints import do_rnn_checkpoint, load_rnn_checkpoint, save_rnn_checkpoint

__all__ = ["do_rnn_checkpoint", "load_rnn_checkpoint", "save_rnn_checkpoint"]

_borrow(globals(), "load_checkpoint save_checkpoint")
