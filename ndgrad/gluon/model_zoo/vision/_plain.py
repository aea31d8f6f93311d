"""The networks without branches: AlexNet (Krizhevsky, 2014) and VGG (Simonyan and Zisserman, 2014)."""

from collections.abc import Sequence
from typing import Any

from ndgrad._base.errors import Mismatch
from ndgrad.gluon._parameter import Contexts
from ndgrad.gluon.model_zoo._store import Root
from ndgrad.gluon.model_zoo.vision._parts import Classifier, Layers, chain, choose, conv, finished, norm_relu
from ndgrad.gluon.nn._activations import Activation
from ndgrad.gluon.nn._conv import Conv2D
from ndgrad.gluon.nn._dense import Dense, Dropout, Flatten
from ndgrad.gluon.nn._pool import MaxPool2D
from ndgrad.initializer import Xavier

_VGG_DEPTHS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


def _hidden(init: str | None) -> Layers:
    for _ in range(2):
        yield from (Dense(4096, "relu", weight_initializer=init), Dropout(0.5))


class AlexNet(Classifier):
    """Five convolutions and three dense layers."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            layers = [Conv2D(64, 11, 4, 2, activation="relu"), MaxPool2D(3, 2)]
            for size, widths in (5, [192]), (3, [384, 256, 256]):
                layers += [*(conv(width, size, use_bias=True, activation="relu") for width in widths), MaxPool2D(3, 2)]
            self.features = chain([*layers, Flatten(), *_hidden(None)])
            self.output = Dense(classes)


class VGG(Classifier):
    """Stages of `layers[i]` 3 x 3 convolutions with `filters[i]` channels, and three dense layers."""

    def __init__(
        self,
        layers: Sequence[int],
        filters: Sequence[int],
        classes: int = 1000,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if len(layers) != len(filters):
            raise Mismatch(f"VGG: layers has {len(layers)} stages, but filters has {len(filters)}")

        def stages() -> Layers:
            for depth, width in zip(layers, filters, strict=True):
                for _ in range(depth):
                    yield conv(width, 3, use_bias=True, weight_initializer=Xavier("gaussian", "out", 2))
                    yield from norm_relu() if batch_norm else [Activation("relu")]
                yield MaxPool2D()

        with self.name_scope():
            self.features = chain([*stages(), *_hidden("normal")])
            self.output = Dense(classes, weight_initializer="normal")


def get_vgg(num_layers: int, pretrained: bool = False, ctx: Contexts = None, root: Root = None, **kwargs: Any) -> Any:
    """The VGG of 11, 13, 16 or 19 layers."""
    net = VGG(choose(_VGG_DEPTHS, num_layers, "num_layers"), (64, 128, 256, 512, 512), **kwargs)
    return finished(net, f"vgg{num_layers}{'_bn' if kwargs.get('batch_norm') else ''}", pretrained, ctx, root)
