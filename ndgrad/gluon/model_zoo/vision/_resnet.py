"""Residual networks (He, Zhang, Ren and Sun). Version 1 (2015) normalizes after a convolution, 2 (2016) before."""

from collections.abc import Callable, Sequence
from typing import Any

from ndgrad._base.errors import Mismatch
from ndgrad.gluon._hybrid import HybridBlock
from ndgrad.gluon._parameter import Contexts
from ndgrad.gluon.model_zoo._store import Root
from ndgrad.gluon.model_zoo.vision._parts import Classifier, Layers, chain, choose, conv, finished, norm_relu, stem
from ndgrad.gluon.nn._dense import Dense, Flatten
from ndgrad.gluon.nn._norm import BatchNorm
from ndgrad.gluon.nn._pool import GlobalAvgPool2D

Unit = Callable[..., HybridBlock]
_DEPTHS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


class _UnitV1(HybridBlock):
    _body: Callable[[int, int, int], Layers]
    _input_first = False  # the order of the sum is that of the arguments of an exported graph

    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.body = chain([*self._body(channels, stride, in_channels), BatchNorm()])
        self.downsample = (
            chain([conv(channels, 1, stride, in_channels=in_channels), BatchNorm()]) if downsample else None
        )

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        change, kept = self.body(x), self.downsample(x) if self.downsample else x
        return F.Activation(kept + change if self._input_first else change + kept, act_type="relu")


class BasicBlockV1(_UnitV1):
    """Adds two 3 x 3 convolutions to its input, or with `downsample` to a projection of it."""

    _input_first = True

    def _body(self, channels: int, stride: int, inputs: int) -> Layers:
        return conv(channels, 3, stride, in_channels=inputs), *norm_relu(), conv(channels, 3, in_channels=channels)


class BottleneckV1(_UnitV1):
    """Like `BasicBlockV1`, with one 3 x 3 convolution on a quarter of the channels between two of 1 x 1."""

    def _body(self, channels: int, stride: int, inputs: int) -> Layers:
        narrow = channels // 4
        yield from (conv(narrow, 1, stride, use_bias=True), *norm_relu())
        yield from (conv(narrow, 3, in_channels=narrow), *norm_relu())
        yield conv(channels, 1, use_bias=True)


class _UnitV2(HybridBlock):
    """Its steps are the attributes `bn1` and `conv1`, `bn2` and `conv2`, and so on."""

    _convolutions: Callable[[int, int, int], Layers]

    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._steps = []
        for number, layer in enumerate(self._convolutions(channels, stride, in_channels), 1):
            self._steps.append((f"bn{number}", f"conv{number}"))
            setattr(self, f"bn{number}", BatchNorm())
            setattr(self, f"conv{number}", layer)
        self.downsample = conv(channels, 1, stride, in_channels=in_channels) if downsample else None

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        change = x
        for at, (norm, layer) in enumerate(self._steps):
            active = F.Activation(getattr(self, norm)(change), act_type="relu")
            if at == 0 and self.downsample:
                x = self.downsample(active)
            change = getattr(self, layer)(active)
        return change + x


class BasicBlockV2(_UnitV2):
    """`BasicBlockV1`, with BatchNorm and relu before each convolution."""

    def _convolutions(self, channels: int, stride: int, inputs: int) -> Layers:
        return conv(channels, 3, stride, in_channels=inputs), conv(channels, 3, in_channels=channels)


class BottleneckV2(_UnitV2):
    """`BottleneckV1`, with BatchNorm and relu before each convolution, and the stride in the middle one."""

    def _convolutions(self, channels: int, stride: int, inputs: int) -> Layers:
        narrow = channels // 4
        return conv(narrow, 1), conv(narrow, 3, stride, in_channels=narrow), conv(channels, 1)


def _trunk(block: Unit, layers: Sequence[int], channels: Sequence[int], thumbnail: bool) -> Layers:
    if len(channels) != len(layers) + 1:
        raise Mismatch(f"channels needs {len(layers) + 1} entries, for the stem and each stage, got {len(channels)}")

    def units(depth: int, inputs: int, width: int, stride: int) -> Layers:
        yield block(width, stride, width != inputs, in_channels=inputs, prefix="")
        for _ in range(depth - 1):
            yield block(width, 1, False, in_channels=width, prefix="")

    yield from [conv(channels[0], 3)] if thumbnail else stem(channels[0])
    for at, depth in enumerate(layers):
        yield chain(units(depth, channels[at], channels[at + 1], 2 if at else 1), f"stage{at + 1}_")


class ResNetV1(Classifier):
    """A stem of `channels[0]`, and stages of `layers[i]` of `block` with `channels[i + 1]`.

    With `thumbnail`, for small images, the stem does not shrink them.
    """

    def __init__(
        self,
        block: Unit,
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain([*_trunk(block, layers, channels, thumbnail), GlobalAvgPool2D()])
            self.output = Dense(classes, in_units=channels[-1])


class ResNetV2(Classifier):
    """Like `ResNetV1`, for the blocks of version 2. It normalizes its input."""

    def __init__(
        self,
        block: Unit,
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            body = [BatchNorm(center=False, scale=False), *_trunk(block, layers, channels, thumbnail), *norm_relu()]
            self.features = chain([*body, GlobalAvgPool2D(), Flatten()])
            self.output = Dense(classes, in_units=channels[-1])


_VERSIONS: dict[int, tuple[Callable[..., Classifier], Unit, Unit]] = {
    1: (ResNetV1, BasicBlockV1, BottleneckV1),
    2: (ResNetV2, BasicBlockV2, BottleneckV2),
}


def get_resnet(
    version: int, num_layers: int, pretrained: bool = False, ctx: Contexts = None, root: Root = None, **kwargs: Any
) -> Any:
    """The ResNet of version 1 or 2 with 18, 34, 50, 101 or 152 layers."""
    kind, basic, bottleneck = choose(_VERSIONS, version, "version")
    depths = choose(_DEPTHS, num_layers, "num_layers")
    block, width = (basic, 64) if num_layers < 50 else (bottleneck, 256)
    net = kind(block, depths, [64, *(width << at for at in range(4))], **kwargs)
    return finished(net, f"resnet{num_layers}_v{version}", pretrained, ctx, root)
