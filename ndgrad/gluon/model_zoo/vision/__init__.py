"""Networks that classify images, with MXNet's names for their parameters.

The published weights expect RGB values from 0 to 1, less (0.485, 0.456, 0.406) and over (0.229, 0.224, 0.225).
"""

from typing import Any as _Any

from ndgrad.gluon.model_zoo.vision import _parts
from ndgrad.gluon.model_zoo.vision._densenet import DenseNet
from ndgrad.gluon.model_zoo.vision._inception import Inception3
from ndgrad.gluon.model_zoo.vision._mobilenet import MobileNet, MobileNetV2, get_mobilenet, get_mobilenet_v2
from ndgrad.gluon.model_zoo.vision._parts import named_model as _model
from ndgrad.gluon.model_zoo.vision._plain import VGG, AlexNet, get_vgg
from ndgrad.gluon.model_zoo.vision._resnet import (
    BasicBlockV1,
    BasicBlockV2,
    BottleneckV1,
    BottleneckV2,
    ResNetV1,
    ResNetV2,
    get_resnet,
)
from ndgrad.gluon.model_zoo.vision._squeezenet import SqueezeNet

alexnet = _model("alexnet", AlexNet)
inception_v3 = _model("inceptionv3", Inception3)
densenet121 = _model("densenet121", DenseNet, 64, 32, (6, 12, 24, 16))
densenet161 = _model("densenet161", DenseNet, 96, 48, (6, 12, 36, 24))
densenet169 = _model("densenet169", DenseNet, 64, 32, (6, 12, 32, 32))
densenet201 = _model("densenet201", DenseNet, 64, 32, (6, 12, 48, 32))
mobilenet0_25 = _model("mobilenet0.25", MobileNet, 0.25)
mobilenet0_5 = _model("mobilenet0.5", MobileNet, 0.5)
mobilenet0_75 = _model("mobilenet0.75", MobileNet, 0.75)
mobilenet1_0 = _model("mobilenet1.0", MobileNet, 1.0)
mobilenet_v2_0_25 = _model("mobilenetv2_0.25", MobileNetV2, 0.25)
mobilenet_v2_0_5 = _model("mobilenetv2_0.5", MobileNetV2, 0.5)
mobilenet_v2_0_75 = _model("mobilenetv2_0.75", MobileNetV2, 0.75)
mobilenet_v2_1_0 = _model("mobilenetv2_1.0", MobileNetV2, 1.0)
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
squeezenet1_0 = _model("squeezenet1.0", SqueezeNet, "1.0")
squeezenet1_1 = _model("squeezenet1.1", SqueezeNet, "1.1")
vgg11 = _model("vgg11", get_vgg, 11)
vgg13 = _model("vgg13", get_vgg, 13)
vgg16 = _model("vgg16", get_vgg, 16)
vgg19 = _model("vgg19", get_vgg, 19)
vgg11_bn = _model("vgg11_bn", get_vgg, 11, batch_norm=True)
vgg13_bn = _model("vgg13_bn", get_vgg, 13, batch_norm=True)
vgg16_bn = _model("vgg16_bn", get_vgg, 16, batch_norm=True)
vgg19_bn = _model("vgg19_bn", get_vgg, 19, batch_norm=True)


def get_model(name: str, **kwargs: _Any) -> _Any:
    """The model with a name such as 'resnet18_v1' or 'mobilenet1.0'. Its function takes `kwargs`."""
    return _parts.choose(_parts.MODELS, name.lower(), "the model's name")(**kwargs)


__all__ = ["VGG", "AlexNet", "DenseNet", "Inception3", "MobileNet", "MobileNetV2", "ResNetV1", "ResNetV2", "SqueezeNet"]
__all__ += ["BasicBlockV1", "BasicBlockV2", "BottleneckV1", "BottleneckV2"]
__all__ += ["get_mobilenet", "get_mobilenet_v2", "get_model", "get_resnet", "get_vgg"]

for _name, _value in list(globals().items()):
    if _value in _parts.MODELS.values():
        _value.__name__ = _value.__qualname__ = _name
        __all__.append(_name)
for _name in __all__:
    globals()[_name].__module__ = __name__  # pickles name this
