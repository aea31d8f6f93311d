"""MobileNet (Howard and others, 2017) and MobileNetV2 (Sandler and others, 2018), which filter channels one by one."""

from typing import Any

from ndgrad.gluon._hybrid import HybridBlock
from ndgrad.gluon._parameter import Contexts
from ndgrad.gluon.model_zoo._store import Root
from ndgrad.gluon.model_zoo.vision._parts import Classifier, Layers, chain, conv, finished, norm_relu
from ndgrad.gluon.nn._containers import HybridSequential
from ndgrad.gluon.nn._dense import Dense, Flatten
from ndgrad.gluon.nn._norm import BatchNorm
from ndgrad.gluon.nn._pool import GlobalAvgPool2D

# For each stage: the channels, the number of units, and the first unit's stride.
_STAGES_V1 = (64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2)
_STAGES_V2 = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)


def _units(stages: tuple[tuple[int, int, int], ...], multiplier: float) -> list[tuple[int, int, int]]:
    """The input channels, the output channels and the stride of each."""
    units, inputs = [], int(32 * multiplier)
    for width, depth, stride in stages:
        for at in range(depth):
            units.append((inputs, int(width * multiplier), 1 if at else stride))
            inputs = units[-1][1]
    return units


class MobileNet(Classifier):
    """`multiplier` scales the number of channels."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            layers = [conv(int(32 * multiplier), 3, 2), *norm_relu()]
            for inputs, width, stride in _units(_STAGES_V1, multiplier):
                layers += [conv(inputs, 3, stride, groups=inputs), *norm_relu(), conv(width, 1), *norm_relu()]
            self.features = chain([*layers, GlobalAvgPool2D(), Flatten()])
            self.output = Dense(classes)


class RELU6(HybridBlock):
    def __repr__(self) -> str:
        return type(self).__name__

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.clip(x, 0, 6, name="relu6")


def _clipped(layer: HybridBlock) -> Layers:
    return layer, BatchNorm(), RELU6()


class LinearBottleneck(HybridBlock):
    """Widens, filters and narrows. It adds its input if the shape is the same."""

    def __init__(self, inputs: int, wide: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.use_shortcut = (inputs, stride) == (outputs, 1)
        with self.name_scope():
            self.out = HybridSequential()
            self.out.add(*_clipped(conv(wide, 1)), *_clipped(conv(wide, 3, stride, groups=wide)))
            self.out.add(conv(outputs, 1), BatchNorm())

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.elemwise_add(self.out(x), x) if self.use_shortcut else self.out(x)


class MobileNetV2(Classifier):
    """`multiplier` scales the number of channels; the last layer has at least 1280."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)

        def features() -> Layers:
            yield from _clipped(conv(int(32 * multiplier), 3, 2))
            for at, (inputs, width, stride) in enumerate(_units(_STAGES_V2, multiplier)):
                yield LinearBottleneck(inputs, inputs * (6 if at else 1), width, stride)
            yield from _clipped(conv(int(1280 * max(multiplier, 1)), 1))
            yield GlobalAvgPool2D()

        def output() -> Layers:
            yield from (conv(classes, 1, prefix="pred_"), Flatten())

        with self.name_scope():
            self.features, self.output = chain(features(), "features_"), chain(output(), "output_")


def get_mobilenet(
    multiplier: float, pretrained: bool = False, ctx: Contexts = None, root: Root = None, **kwargs: Any
) -> Any:
    """A MobileNet. MXNet published weights for the multipliers 0.25, 0.5, 0.75 and 1."""
    return finished(MobileNet(multiplier, **kwargs), f"mobilenet{float(multiplier)}", pretrained, ctx, root)


def get_mobilenet_v2(
    multiplier: float, pretrained: bool = False, ctx: Contexts = None, root: Root = None, **kwargs: Any
) -> Any:
    """Likewise, a MobileNetV2."""
    return finished(MobileNetV2(multiplier, **kwargs), f"mobilenetv2_{float(multiplier)}", pretrained, ctx, root)
