"""The VGG family."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon.model_zoo.vision._parts import named_model as _model
from ndgrad.gluon.model_zoo.vision._parts import published as _published
from ndgrad.gluon.model_zoo.vision._plain import VGG, get_vgg

vgg11 = _model("vgg11", get_vgg, 11)
vgg13 = _model("vgg13", get_vgg, 13)
vgg16 = _model("vgg16", get_vgg, 16)
vgg19 = _model("vgg19", get_vgg, 19)
vgg11_bn = _model("vgg11_bn", get_vgg, 11, batch_norm=True)
vgg13_bn = _model("vgg13_bn", get_vgg, 13, batch_norm=True)
vgg16_bn = _model("vgg16_bn", get_vgg, 16, batch_norm=True)
vgg19_bn = _model("vgg19_bn", get_vgg, 19, batch_norm=True)

__all__ = ["VGG", "get_vgg"]
__all__ += _published(globals())

_borrow(globals(), "base cpu HybridBlock nn Xavier")
