"""The models that users train on a GPU, for Gluon and for PyTorch. None has dropout, so that their losses can agree."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bench import networks
from bench.models import LAUNCH_BOUND, TRAINING, Model
from bench.networks import Network, chained, joined


def resnet(depths: tuple[int, ...], stem: int) -> Network:
    """Gluon's version 1, which strides in a unit's first convolution."""
    widths = [4 * stem << at for at in range(len(depths))]

    def gluon(mx: Any) -> Any:
        vision = mx.gluon.model_zoo.vision
        return vision.ResNetV1(vision.BottleneckV1, depths, [stem, *widths])

    def torch(torch: Any) -> Any:
        nn, normed = torch.nn, functools.partial(networks.normed_torch, torch.nn)

        def unit(before: int, width: int, stride: int) -> Any:
            narrow = width // 4
            body = [nn.Conv2d(before, narrow, 1, stride), nn.BatchNorm2d(narrow), nn.ReLU(True)]
            body += *normed(narrow, narrow, 3, 1), nn.ReLU(True), nn.Conv2d(narrow, width, 1), nn.BatchNorm2d(width)
            parts = nn.Sequential(*body), nn.Sequential(*normed(before, width, 1, stride) * (before != width))
            return joined(torch, lambda _, x, body, shortcut: body(x).add_(shortcut(x)).relu_(), *parts)

        layers = [*normed(3, stem, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
        for before, width, depth in zip([stem, *widths], widths, depths, strict=False):
            layers.append(unit(before, width, 1 if before == stem else 2))
            layers += [unit(width, width, 1) for _ in range(depth - 1)]
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 1000))

    return Network(gluon, torch)


def bert(words: int, length: int, width: int, heads: int, depth: int) -> Network:
    """As it is fine-tuned to sort single sentences of `length` words into two classes."""

    def encode(attend: Any, gelu: Any, x: Any, project: Any, mix: Any, norm: Any, up: Any, down: Any, last: Any) -> Any:
        x = norm(x + mix(attend(project(x))))
        return last(x + down(gelu(up(x))))

    def gluon(mx: Any) -> Any:
        nn, dense = mx.gluon.nn, functools.partial(mx.gluon.nn.Dense, flatten=False)

        def embed(F: Any, x: Any, word: Any, place: Any) -> Any:
            return F.broadcast_add(word(x), place(F.arange(length)).expand_dims(0))

        def block(F: Any, x: Any, *parts: Any) -> Any:
            attend = functools.partial(networks.attend_gluon, F, heads=heads, width=width)
            return encode(attend, functools.partial(F.LeakyReLU, act_type="gelu"), x, *parts)

        layers = [joined(mx, embed, nn.Embedding(words, width), nn.Embedding(512, width)), nn.LayerNorm()]
        for _ in range(depth):
            parts = dense(3 * width), dense(width), nn.LayerNorm(), dense(4 * width), dense(width), nn.LayerNorm()
            layers.append(joined(mx, block, *parts))
        first_word = joined(mx, lambda F, x: F.slice_axis(x, 1, 0, 1))
        return chained(mx, *layers, first_word, nn.Dense(width, "tanh"), nn.Dense(2))

    def torch(torch: Any) -> Any:
        nn, dense = torch.nn, torch.nn.Linear

        def embed(_: Any, x: Any, word: Any, place: Any) -> Any:
            return word(x) + place(torch.arange(length, device=x.device))

        def block(_: Any, x: Any, *parts: Any) -> Any:
            return encode(functools.partial(networks.attend_torch, torch, heads=heads), nn.functional.gelu, x, *parts)

        layers = [joined(torch, embed, nn.Embedding(words, width), nn.Embedding(512, width)), nn.LayerNorm(width)]
        for _ in range(depth):
            attention = dense(width, 3 * width), dense(width, width), nn.LayerNorm(width)
            feed_forward = dense(width, 4 * width), dense(4 * width, width), nn.LayerNorm(width)
            layers.append(joined(torch, block, *attention, *feed_forward))
        first_word = joined(torch, lambda _, x: x[:, 0])
        return nn.Sequential(*layers, first_word, dense(width, width), nn.Tanh(), dense(width, 2))

    return Network(gluon, torch)


def resnet_step(batch: int, side: int, depths: tuple[int, ...], stem: int) -> Model:
    name = f"ResNet-{3 * sum(depths) + 2} step {batch}x3x{side}x{side}"
    return Model(name, (batch, 3, side, side), (batch,), resnet(depths, stem), classes=1000)


def bert_step(name: str, batch: int, length: int, words: int, **sizes: int) -> Model:
    name, network = f"{name} step {batch}x{length}", bert(words, length, **sizes)
    return Model(name, (batch, length), (batch,), network, classes=2, tokens=words, adam=True, adam_rate=2e-5)


def lstm_step(length: int, batch: int, words: int, width: int) -> Model:
    sizes, shape = dict(words=words, embedded=width, width=width), (length, batch)
    network = Network(functools.partial(networks.lstm_gluon, **sizes), functools.partial(networks.lstm_torch, **sizes))
    return Model(f"LSTM 2x{width} step {length}x{batch}", shape, shape, network, classes=words, tokens=words)


def mlp_step(batch: int, *widths: int) -> Model:
    return Model(f"MLP step {batch}x{widths[0]}", (batch, widths[0]), (batch,), networks.mlp(*widths))


def training_steps(shrunk: bool = False) -> Iterator[Model]:
    """Every model in float32 comes first, in case time runs out."""
    models = [
        mlp_step(128, 784, 512, 256, 10),
        resnet_step(64, 224, depths=(3, 4, 6, 3), stem=64),
        bert_step("BERT-base", 32, 128, words=30522, width=768, heads=12, depth=12),
        lstm_step(35, 32, words=10000, width=650),
    ]
    if shrunk:
        models = [
            mlp_step(8, 20, 16, 10),
            resnet_step(4, 32, depths=(2, 1), stem=4),
            bert_step("tiny BERT", 3, 8, words=3000, width=16, heads=2, depth=2),
            lstm_step(4, 3, words=50, width=16),
        ]
    for dtype in "float32", "float16":
        for at, model in enumerate(models):
            group = TRAINING if at else LAUNCH_BOUND
            yield replace(model, name=f"{model.name}, {dtype}", half=dtype == "float16", group=group)
