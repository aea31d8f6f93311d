"""The MobileNet family."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon.model_zoo.vision._mobilenet import (
    RELU6,  # noqa: F401 (MXNet's pickles name these two)
    LinearBottleneck,  # noqa: F401
    MobileNet,
    MobileNetV2,
    get_mobilenet,
    get_mobilenet_v2,
)
from ndgrad.gluon.model_zoo.vision._parts import named_model as _model
from ndgrad.gluon.model_zoo.vision._parts import published as _published

mobilenet0_25 = _model("mobilenet0.25", MobileNet, 0.25)
mobilenet0_5 = _model("mobilenet0.5", MobileNet, 0.5)
mobilenet0_75 = _model("mobilenet0.75", MobileNet, 0.75)
mobilenet1_0 = _model("mobilenet1.0", MobileNet, 1.0)
mobilenet_v2_0_25 = _model("mobilenetv2_0.25", MobileNetV2, 0.25)
mobilenet_v2_0_5 = _model("mobilenetv2_0.5", MobileNetV2, 0.5)
mobilenet_v2_0_75 = _model("mobilenetv2_0.75", MobileNetV2, 0.75)
mobilenet_v2_1_0 = _model("mobilenetv2_1.0", MobileNetV2, 1.0)

__all__ = ["MobileNet", "MobileNetV2", "get_mobilenet", "get_mobilenet_v2"]
__all__ += _published(globals())

_borrow(globals(), "base cpu HybridBlock nn")
