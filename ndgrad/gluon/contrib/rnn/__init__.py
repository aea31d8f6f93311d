"""More recurrent cells."""

from ndgrad.gluon.contrib.rnn import conv_rnn_cell, rnn_cell
from ndgrad.gluon.contrib.rnn.conv_rnn_cell import *  # noqa: F403
from ndgrad.gluon.contrib.rnn.rnn_cell import *  # noqa: F403

__all__ = ["conv_rnn_cell", "rnn_cell"]

for _module in conv_rnn_cell, rnn_cell:
    __all__ += _module.__all__
    for _name in _module.__all__:
        getattr(_module, _name).__module__ = _module.__name__  # pickles name this
