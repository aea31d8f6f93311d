"""The AlexNet family."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon.model_zoo.vision._parts import named_model as _model
from ndgrad.gluon.model_zoo.vision._parts import published as _published
from ndgrad.gluon.model_zoo.vision._plain import AlexNet

alexnet = _model("alexnet", AlexNet)

__all__ = ["AlexNet"]
__all__ += _published(globals())

_borrow(globals(), "base cpu HybridBlock nn")
