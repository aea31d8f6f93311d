"""More layers."""

from ndgrad.gluon.contrib.nn import basic_layers
from ndgrad.gluon.contrib.nn.basic_layers import *  # noqa: F403

__all__ = ["basic_layers", *basic_layers.__all__]

for _name in basic_layers.__all__:
    getattr(basic_layers, _name).__module__ = basic_layers.__name__  # pickles name this
