"""The SqueezeNet family."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon.model_zoo.vision._parts import named_model as _model
from ndgrad.gluon.model_zoo.vision._parts import published as _published
from ndgrad.gluon.model_zoo.vision._squeezenet import SqueezeNet

squeezenet1_0 = _model("squeezenet1.0", SqueezeNet, "1.0")
squeezenet1_1 = _model("squeezenet1.1", SqueezeNet, "1.1")

__all__ = ["SqueezeNet"]
__all__ += _published(globals())

_borrow(globals(), "base cpu HybridBlock HybridConcurrent nn")
