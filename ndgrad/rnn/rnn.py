"""Checkpoints of recurrent networks."""

from ndgrad.rnn._checkpoints import do_rnn_checkpoint, load_rnn_checkpoint, save_rnn_checkpoint

__all__ = ["do_rnn_checkpoint", "load_rnn_checkpoint", "save_rnn_checkpoint"]
