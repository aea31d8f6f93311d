"""The layers of neural networks."""

from ndgrad.gluon.block import Block, HybridBlock, SymbolBlock
from ndgrad.gluon.nn import activations, basic_layers, conv_layers
from ndgrad.gluon.nn.activations import *  # noqa: F403
from ndgrad.gluon.nn.basic_layers import *  # noqa: F403
from ndgrad.gluon.nn.conv_layers import *  # noqa: F403

__all__ = ["Block", "HybridBlock", "SymbolBlock", "activations", "basic_layers", "conv_layers"]

for _module in activations, basic_layers, conv_layers:
    __all__ += _module.__all__
    for _name in _module.__all__:
        getattr(_module, _name).__module__ = _module.__name__  # pickles name this
