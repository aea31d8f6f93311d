"""SqueezeNet (Iandola and others, 2016)."""

from typing import Any

from ndgrad.gluon._hybrid import HybridBlock
from ndgrad.gluon.model_zoo.vision._parts import Branches, Classifier, chain, choose, conv
from ndgrad.gluon.nn._activations import Activation
from ndgrad.gluon.nn._conv import Conv2D
from ndgrad.gluon.nn._dense import Dropout, Flatten
from ndgrad.gluon.nn._pool import AvgPool2D, MaxPool2D

# The first convolution's channels and size, and the squeezed channels of the units after each pooling.
_VERSIONS = {
    "1.0": (96, 7, [[16, 16, 32], [32, 48, 48, 64], [64]]),
    "1.1": (64, 3, [[16, 16], [32, 32], [48, 48, 64, 64]]),
}


def _rectified(channels: int, size: int) -> list[HybridBlock]:
    return [conv(channels, size, use_bias=True), Activation("relu")]


def _fire(narrow: int) -> HybridBlock:
    squeeze = chain(_rectified(narrow, 1))
    return chain([squeeze, chain([chain(_rectified(4 * narrow, size)) for size in (1, 3)], kind=Branches)])


class SqueezeNet(Classifier):
    """For images of 224 x 224. `version` is '1.0', or '1.1', which pools earlier and so computes less."""

    def __init__(self, version: str, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        width, size, stages = choose(_VERSIONS, version, "version")
        with self.name_scope():
            layers = [Conv2D(width, size, 2), Activation("relu")]
            for stage in stages:
                layers += [MaxPool2D(3, 2, ceil_mode=True), *map(_fire, stage)]
            self.features = chain([*layers, Dropout(0.5)])
            self.output = chain([*_rectified(classes, 1), AvgPool2D(13), Flatten()])
