"""The Inception family."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon.model_zoo.vision._inception import Inception3
from ndgrad.gluon.model_zoo.vision._parts import named_model as _model
from ndgrad.gluon.model_zoo.vision._parts import published as _published

inception_v3 = _model("inceptionv3", Inception3)

__all__ = ["Inception3"]
__all__ += _published(globals())

_borrow(globals(), "base cpu HybridBlock HybridConcurrent nn")
