"""The ResNet family."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon.model_zoo.vision._parts import named_model as _model
from ndgrad.gluon.model_zoo.vision._parts import published as _published
from ndgrad.gluon.model_zoo.vision._resnet import (
    BasicBlockV1,
    BasicBlockV2,
    BottleneckV1,
    BottleneckV2,
    ResNetV1,
    ResNetV2,
    get_resnet,
)

resnet18_v1 = _model("resnet18_v1", get_resnet, 1, 18)
resnet34_v1 = _model("resnet34_v1", get_resnet, 1, 34)
resnet50_v1 = _model("resnet50_v1", get_resnet, 1, 50)
resnet101_v1 = _model("resnet101_v1", get_resnet, 1, 101)
resnet152_v1 = _model("resnet152_v1", get_resnet, 1, 152)
resnet18_v2 = _model("resnet18_v2", get_resnet, 2, 18)
resnet34_v2 = _model("resnet34_v2", get_resnet, 2, 34)
resnet50_v2 = _model("resnet50_v2", get_resnet, 2, 50)
resnet101_v2 = _model("resnet101_v2", get_resnet, 2, 101)
resnet152_v2 = _model("resnet152_v2", get_resnet, 2, 152)

__all__ = ["BasicBlockV1", "BasicBlockV2", "BottleneckV1", "BottleneckV2", "ResNetV1", "ResNetV2", "get_resnet"]
__all__ += _published(globals())

_borrow(globals(), "base cpu HybridBlock is_np_array nn")
