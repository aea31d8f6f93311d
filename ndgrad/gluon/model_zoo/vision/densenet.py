"""The DenseNet family."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon.model_zoo.vision._densenet import DenseNet
from ndgrad.gluon.model_zoo.vision._parts import named_model as _model
from ndgrad.gluon.model_zoo.vision._parts import published as _published

densenet121 = _model("densenet121", DenseNet, 64, 32, (6, 12, 24, 16))
densenet161 = _model("densenet161", DenseNet, 96, 48, (6, 12, 36, 24))
densenet169 = _model("densenet169", DenseNet, 64, 32, (6, 12, 32, 32))
densenet201 = _model("densenet201", DenseNet, 64, 32, (6, 12, 48, 32))

__all__ = ["DenseNet"]
__all__ += _published(globals())

_borrow(globals(), "base cpu HybridBlock HybridConcurrent Identity nn")
