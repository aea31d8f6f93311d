"""Whole models, each written once for Gluon and once for PyTorch. ndgrad runs them eagerly, and MXNet hybridized.

This module also runs in MXNet's environment, so it imports NumPy alone.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

MODELS = "models"
RATE, MOMENTUM = 0.01, 0.9
WARM_UP = 3  # steps before the results are compared, so that the updates count too


def values_for(at: int, shape: tuple[int, ...]) -> np.ndarray:
    """The same start in every library, for the trained parameters in their order."""
    spread = 1 / math.sqrt(math.prod(shape[1:])) if len(shape) > 1 else 0.5
    return np.random.RandomState(at).uniform(-spread, spread, shape).astype("float32")


@dataclass
class Model:
    name: str
    data: tuple[int, ...]
    labels: tuple[int, ...] | None  # None for inference
    gluon: Callable[[Any], Any]
    torch: Callable[[Any], Any]
    classes: int = 10  # 0 for regression
    tokens: bool = False
    group: str = MODELS
    numpy: None = None

    def batch(self) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.RandomState(0)
        data = random.randint(self.classes, size=self.data) if self.tokens else random.standard_normal(self.data)
        labels = random.randint(self.classes, size=self.labels) if self.classes else random.standard_normal(self.labels)
        return data.astype("float32"), np.asarray(labels, "float32")

    def in_gluon(self, mx: Any, hybrid: bool, dtype: str = "float32") -> tuple[Any, Callable[[], Any]]:
        """The network, and a function that takes a step and returns the mean loss, or else the output."""
        net, (x, y) = self.gluon(mx), (mx.nd.array(each, dtype=dtype) for each in self.batch())
        net.cast(dtype)
        net.initialize()
        net(x)
        for at, each in enumerate(each for each in net.collect_params().values() if each.grad_req != "null"):
            each.set_data(mx.nd.array(values_for(at, each.shape), dtype=dtype))
        loss = mx.gluon.loss.SoftmaxCrossEntropyLoss() if self.classes else mx.gluon.loss.L2Loss()
        for block in (net, loss) if hybrid else ():
            block.hybridize(static_alloc=True, static_shape=True)
        trainer = mx.gluon.Trainer(net.collect_params(), "sgd", dict(learning_rate=RATE, momentum=MOMENTUM))

        def train() -> Any:
            with mx.autograd.record():
                mean = loss(net(x), y).mean()
            mean.backward()
            trainer.step(1)
            return mean

        return net, train if self.labels else lambda: net(x)

    def in_torch(self, torch: Any, device: str) -> Callable[[], Any]:
        net, (x, y) = self.torch(torch).to(device), (torch.tensor(each, device=device) for each in self.batch())
        x, y = x.long() if self.tokens else x, y.long() if self.classes else y
        for at, each in enumerate(net.parameters()):
            each.data.copy_(torch.tensor(values_for(at, tuple(each.shape))))
        optimizer, functional = torch.optim.SGD(net.parameters(), RATE, MOMENTUM), torch.nn.functional

        def train() -> Any:
            optimizer.zero_grad()
            out = net(x)
            mean = (
                functional.cross_entropy(out.flatten(0, -2), y.flatten())
                if self.classes
                else functional.mse_loss(out, y) / 2
            )
            mean.backward()
            optimizer.step()
            return mean

        net.train(bool(self.labels))
        return train if self.labels else torch.inference_mode()(lambda: net(x))

    def step(self, library: Any, device: str) -> Callable[[], list[Any]]:
        if library.__name__ == "torch":
            run = self.in_torch(library, "cuda" if device == "gpu" else "cpu")
        else:
            run = self.in_gluon(library, hybrid=library.__name__ == "mxnet")[1]
        wait = library.nd.waitall if library.__name__ == "mxnet" else lambda: None  # MXNet only queues its work
        for _ in range(WARM_UP):
            run()
        return lambda: [run(), wait()][:1]


def chained(mx: Any, *layers: Any) -> Any:
    net = mx.gluon.nn.HybridSequential()
    net.add(*layers)
    return net


def joined(library: Any, function: Callable[..., Any], *parts: Any) -> Any:
    """A block or module that computes `function(F or torch, x, *parts)`."""
    if library.__name__ == "torch":
        module = library.nn.ModuleList(parts)
        module.forward = lambda x: function(library, x, *parts)
        return module

    class Joined(library.gluon.HybridBlock):
        def hybrid_forward(self, F: Any, x: Any) -> Any:
            return function(F, x, *parts)

    block = Joined()
    for part in parts:
        block.register_child(part)
    return block


def mlp_gluon(mx: Any) -> Any:
    nn = mx.gluon.nn
    return chained(mx, nn.Dense(512, "relu"), nn.Dense(256, "relu"), nn.Dense(10))


def mlp_torch(torch: Any) -> Any:
    nn = torch.nn
    return nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 10))


WIDTHS = (3, 32), (32, 64), (64, 64)


def cnn_gluon(mx: Any) -> Any:
    nn, layers = mx.gluon.nn, []
    for _, width in WIDTHS:
        layers += nn.Conv2D(width, 3, padding=1, use_bias=False), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D()
    return chained(mx, *layers, nn.Dense(10))


def cnn_torch(torch: Any) -> Any:
    nn, layers = torch.nn, []
    for before, width in WIDTHS:
        layers += nn.Conv2d(before, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(1024, 10))


def lstm_gluon(mx: Any) -> Any:
    nn = mx.gluon.nn
    return chained(mx, nn.Embedding(100, 128), mx.gluon.rnn.LSTM(256, 2), nn.Dense(100, flatten=False))


def lstm_torch(torch: Any) -> Any:
    parts = torch.nn.Embedding(100, 128), torch.nn.LSTM(128, 256, 2), torch.nn.Linear(256, 100)
    return joined(torch, lambda _, x, embed, lstm, scores: scores(lstm(embed(x))[0]), *parts)


LENGTH, WIDTH, HEADS = 64, 128, 4


def attention_gluon(mx: Any) -> Any:
    def block(
        F: Any, x: Any, project: Any, mix: Any, norm: Any, up: Any, down: Any, last_norm: Any, scores: Any
    ) -> Any:
        heads = project(x).reshape((0, 0, 3, HEADS, -1)).transpose((2, 0, 3, 1, 4)).reshape((3, -3, 0, 0))
        q, k, v = F.split(heads, 3, axis=0, squeeze_axis=True)
        weights = F.softmax(F.batch_dot(q, k, transpose_b=True), temperature=math.sqrt(WIDTH // HEADS))
        mixed = F.batch_dot(weights, v).reshape((-4, -1, HEADS, 0, 0)).transpose((0, 2, 1, 3)).reshape((0, 0, -1))
        x = norm(x + mix(mixed))
        return scores(last_norm(x + down(up(x))))

    def dense(units: int, activation: str | None = None) -> Any:
        return mx.gluon.nn.Dense(units, activation, flatten=False)

    norm = mx.gluon.nn.LayerNorm
    return joined(
        mx, block, dense(3 * WIDTH), dense(WIDTH), norm(), dense(4 * WIDTH, "relu"), dense(WIDTH), norm(), dense(10)
    )


def attention_torch(torch: Any) -> Any:
    def block(
        _: Any, x: Any, project: Any, mix: Any, norm: Any, up: Any, down: Any, last_norm: Any, scores: Any
    ) -> Any:
        q, k, v = project(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = norm(x + mix(torch.nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)))
        return scores(last_norm(x + down(up(x).relu())))

    dense, norm = torch.nn.Linear, torch.nn.LayerNorm
    parts = dense(WIDTH, 3 * WIDTH), dense(WIDTH, WIDTH), norm(WIDTH), dense(WIDTH, 4 * WIDTH), dense(4 * WIDTH, WIDTH)
    return joined(torch, block, *parts, norm(WIDTH), dense(WIDTH, 10))


def conv1d_gluon(mx: Any) -> Any:
    """The model in which the first founding fault was found. With 16 channels, MXNet fails an internal check."""

    def model(F: Any, x: Any, conv: Any, dense: Any) -> Any:
        hidden = conv(x.transpose((0, 2, 1))).transpose((0, 2, 1))
        return dense(F.take(hidden, F.arange(40, 48), axis=1))

    return joined(mx, model, mx.gluon.nn.Conv1D(12, 3, padding=2, dilation=2), mx.gluon.nn.Dense(4))


def conv1d_torch(torch: Any) -> Any:
    def model(_: Any, x: Any, conv: Any, dense: Any) -> Any:
        hidden = conv(x.transpose(1, 2)).transpose(1, 2)
        return dense(hidden.index_select(1, torch.arange(40, 48, device=x.device)).flatten(1))

    return joined(torch, model, torch.nn.Conv1d(8, 12, 3, padding=2, dilation=2), torch.nn.Linear(96, 4))


def resnet_torch(torch: Any) -> Any:
    nn = torch.nn

    def normed(before: int, width: int, size: int, stride: int) -> list[Any]:
        return [nn.Conv2d(before, width, size, stride, size // 2, bias=False), nn.BatchNorm2d(width)]

    def residual(before: int, width: int) -> Any:
        stride = width // before
        body = nn.Sequential(*normed(before, width, 3, stride), nn.ReLU(True), *normed(width, width, 3, 1))
        shortcut = nn.Sequential(*normed(before, width, 1, stride) * (stride > 1))
        return joined(torch, lambda _, x, body, shortcut: body(x).add_(shortcut(x)).relu_(), body, shortcut)

    widths = 64, 64, 64, 128, 128, 256, 256, 512, 512
    stem = *normed(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
    return nn.Sequential(
        *stem, *map(residual, widths, widths[1:]), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    )


def resnet_gluon(mx: Any) -> Any:
    return mx.gluon.model_zoo.vision.resnet18_v1()


TRAINED = [
    Model("MLP step 128x784", (128, 784), (128,), mlp_gluon, mlp_torch),
    Model("CNN step 32x3x32x32", (32, 3, 32, 32), (32,), cnn_gluon, cnn_torch),
    Model("LSTM step 35x32", (35, 32), (35, 32), lstm_gluon, lstm_torch, classes=100, tokens=True),
    Model("attention step 16x64x128", (16, LENGTH, WIDTH), (16, LENGTH), attention_gluon, attention_torch),
    Model("Conv1D step 32x48x8", (32, 48, 8), (32, 4), conv1d_gluon, conv1d_torch, classes=0),
]
EVERY_MODEL = [*TRAINED, Model("ResNet-18 inference 8x3x224x224", (8, 3, 224, 224), None, resnet_gluon, resnet_torch)]
