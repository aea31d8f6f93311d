"""The models' networks, each written for Gluon, for PyTorch and for JAX.

One for JAX is a function `(jax, new, x, train)`, where `new(*shape)` gives the next parameter.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple


class Network(NamedTuple):
    gluon: Callable[[Any], Any]
    torch: Callable[[Any], Any]
    jax: Callable[..., Any] | None = None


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


def dense_jax(new: Any, x: Any, units: int) -> Any:
    return x @ new(units, x.shape[-1]).T + new(units)


def normed_jax(jax: Any, new: Any, x: Any, train: bool, width: int, size: int, stride: int = 1, groups: int = 1) -> Any:
    """A convolution and BatchNorm, which keeps no running statistics."""
    weight, pad = new(width, x.shape[1] // groups, size, size), [(size // 2, size // 2)] * 2
    x = jax.lax.conv_general_dilated(x, weight, (stride, stride), pad, feature_group_count=groups)
    mean, variance = (x.mean((0, 2, 3), keepdims=True), x.var((0, 2, 3), keepdims=True)) if train else (0, 1)
    return (x - mean) * (new(width)[:, None, None] / (variance + 1e-5) ** 0.5) + new(width)[:, None, None]


def max_pool_jax(jax: Any, x: Any, size: int, pad: int) -> Any:
    pads = [(0, 0), (0, 0), (pad, pad), (pad, pad)]
    return jax.lax.reduce_window(x, -math.inf, jax.lax.max, (1, 1, size, size), (1, 1, 2, 2), pads)


def mlp(*widths: int) -> Network:
    def gluon(mx: Any) -> Any:
        return chained(mx, *[mx.gluon.nn.Dense(width, "relu") for width in widths[1:-1]], mx.gluon.nn.Dense(widths[-1]))

    def torch(torch: Any) -> Any:
        layers = [each for pair in itertools.pairwise(widths) for each in (torch.nn.Linear(*pair), torch.nn.ReLU())]
        return torch.nn.Sequential(*layers[:-1])

    def jax(jax: Any, new: Any, x: Any, _train: bool) -> Any:
        for width in widths[1:-1]:
            x = jax.nn.relu(dense_jax(new, x, width))
        return dense_jax(new, x, widths[-1])

    return Network(gluon, torch, jax)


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


def cnn_jax(jax: Any, new: Any, x: Any, train: bool) -> Any:
    for _, width in WIDTHS:
        x = max_pool_jax(jax, jax.nn.relu(normed_jax(jax, new, x, train, width, 3)), 2, 0)
    return dense_jax(new, x.reshape(len(x), -1), 10)


def lstm_gluon(mx: Any, words: int = 100, embedded: int = 128, width: int = 256) -> Any:
    nn = mx.gluon.nn
    return chained(mx, nn.Embedding(words, embedded), mx.gluon.rnn.LSTM(width, 2), nn.Dense(words, flatten=False))


def lstm_torch(torch: Any, words: int = 100, embedded: int = 128, width: int = 256) -> Any:
    parts = torch.nn.Embedding(words, embedded), torch.nn.LSTM(embedded, width, 2), torch.nn.Linear(width, words)
    return joined(torch, lambda _, x, embed, lstm, scores: scores(lstm(embed(x))[0]), *parts)


def lstm_jax(jax: Any, new: Any, x: Any, _train: bool) -> Any:
    def step(weight: Any, states: Any, fed: Any) -> Any:
        input_gate, forget_gate, candidate, output_gate = jax.numpy.split(fed + states[0] @ weight.T, 4, axis=1)
        c = jax.nn.sigmoid(forget_gate) * states[1] + jax.nn.sigmoid(input_gate) * jax.numpy.tanh(candidate)
        h = jax.nn.sigmoid(output_gate) * jax.numpy.tanh(c)
        return (h, c), h

    x = new(100, 128)[x.astype("int32")]
    zeros = jax.numpy.zeros((x.shape[1], 256))
    for _ in range(2):
        feeding, recurrent = new(1024, x.shape[-1]), new(1024, 256)
        fed = x @ feeding.T + (new(1024) + new(1024))
        x = jax.lax.scan(functools.partial(step, recurrent), (zeros, zeros), fed)[1]
    return dense_jax(new, x, 100)


LENGTH, WIDTH, HEADS = 64, 128, 4


def attend_gluon(F: Any, projected: Any, heads: int, width: int) -> Any:
    """Self-attention, from the queries, keys and values side by side."""
    stacked = projected.reshape((0, 0, 3, heads, -1)).transpose((2, 0, 3, 1, 4)).reshape((3, -3, 0, 0))
    q, k, v = F.split(stacked, 3, axis=0, squeeze_axis=True)
    weights = F.softmax(F.batch_dot(q, k, transpose_b=True), temperature=math.sqrt(width // heads))
    return F.batch_dot(weights, v).reshape((-4, -1, heads, 0, 0)).transpose((0, 2, 1, 3)).reshape((0, 0, -1))


def attend_torch(torch: Any, projected: Any, heads: int) -> Any:
    q, k, v = projected.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    return torch.nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


def attention_gluon(mx: Any) -> Any:
    def block(
        F: Any, x: Any, project: Any, mix: Any, norm: Any, up: Any, down: Any, last_norm: Any, scores: Any
    ) -> Any:
        x = norm(x + mix(attend_gluon(F, project(x), HEADS, WIDTH)))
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
        x = norm(x + mix(attend_torch(torch, project(x), HEADS)))
        return scores(last_norm(x + down(up(x).relu())))

    dense, norm = torch.nn.Linear, torch.nn.LayerNorm
    parts = dense(WIDTH, 3 * WIDTH), dense(WIDTH, WIDTH), norm(WIDTH), dense(WIDTH, 4 * WIDTH), dense(4 * WIDTH, WIDTH)
    return joined(torch, block, *parts, norm(WIDTH), dense(WIDTH, 10))


def attention_jax(jax: Any, new: Any, x: Any, _train: bool) -> Any:
    def norm(x: Any) -> Any:
        return jax.nn.standardize(x, algorithm="stable") * new(WIDTH) + new(WIDTH)

    q, k, v = dense_jax(new, x, 3 * WIDTH).reshape(len(x), LENGTH, 3, HEADS, -1).transpose(2, 0, 1, 3, 4)
    x = norm(x + dense_jax(new, jax.nn.dot_product_attention(q, k, v).reshape(x.shape), WIDTH))
    return dense_jax(new, norm(x + dense_jax(new, jax.nn.relu(dense_jax(new, x, 4 * WIDTH)), WIDTH)), 10)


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


def conv1d_jax(jax: Any, new: Any, x: Any, _train: bool) -> Any:
    hidden = jax.lax.conv_general_dilated(x.swapaxes(1, 2), new(12, 8, 3), (1,), [(2, 2)], rhs_dilation=(2,))
    hidden = hidden.swapaxes(1, 2) + new(12)
    return dense_jax(new, hidden.take(jax.numpy.arange(40, 48), axis=1).reshape(len(x), -1), 4)


def normed_torch(nn: Any, before: int, width: int, size: int, stride: int, groups: int = 1) -> list[Any]:
    return [nn.Conv2d(before, width, size, stride, size // 2, groups=groups, bias=False), nn.BatchNorm2d(width)]


RESNET_WIDTHS = 64, 64, 64, 128, 128, 256, 256, 512, 512


def resnet_torch(torch: Any) -> Any:
    nn, normed, widths = torch.nn, functools.partial(normed_torch, torch.nn), RESNET_WIDTHS

    def residual(before: int, width: int) -> Any:
        stride = width // before
        body = nn.Sequential(*normed(before, width, 3, stride), nn.ReLU(True), *normed(width, width, 3, 1))
        shortcut = nn.Sequential(*normed(before, width, 1, stride) * (stride > 1))
        return joined(torch, lambda _, x, body, shortcut: body(x).add_(shortcut(x)).relu_(), body, shortcut)

    stem = *normed(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
    return nn.Sequential(
        *stem, *map(residual, widths, widths[1:]), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    )


def resnet_jax(jax: Any, new: Any, x: Any, train: bool) -> Any:
    def normed(x: Any, *layer: int) -> Any:
        return normed_jax(jax, new, x, train, *layer)

    x = max_pool_jax(jax, jax.nn.relu(normed(x, 64, 7, 2)), 3, 1)
    for before, width in itertools.pairwise(RESNET_WIDTHS):
        body = normed(jax.nn.relu(normed(x, width, 3, width // before)), width, 3)
        x = jax.nn.relu(body + (x if width == before else normed(x, width, 1, 2)))
    return dense_jax(new, x.mean((2, 3)), 1000)


# Each unit's channels, and its stride.
MOBILE_UNITS = (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1)


def mobilenet_torch(torch: Any) -> Any:
    nn, before = torch.nn, 32
    layers = [*normed_torch(nn, 3, before, 3, 2), nn.ReLU(True)]
    for width, stride in MOBILE_UNITS:
        layers += *normed_torch(nn, before, before, 3, stride, before), nn.ReLU(True)
        layers += *normed_torch(nn, before, width, 1, 1), nn.ReLU(True)
        before = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1024, 1000))


def mobilenet_jax(jax: Any, new: Any, x: Any, train: bool) -> Any:
    def layer(x: Any, *layer: int) -> Any:
        return jax.nn.relu(normed_jax(jax, new, x, train, *layer))

    x = layer(x, 32, 3, 2)
    for width, stride in MOBILE_UNITS:
        x = layer(layer(x, x.shape[1], 3, stride, x.shape[1]), width, 1)
    return dense_jax(new, x.mean((2, 3)), 1000)


CNN = Network(cnn_gluon, cnn_torch, cnn_jax)
LSTM = Network(lstm_gluon, lstm_torch, lstm_jax)
TRANSFORMER = Network(attention_gluon, attention_torch, attention_jax)
CONV1D = Network(conv1d_gluon, conv1d_torch, conv1d_jax)
RESNET = Network(lambda mx: mx.gluon.model_zoo.vision.resnet18_v1(), resnet_torch, resnet_jax)
MOBILENET = Network(lambda mx: mx.gluon.model_zoo.vision.mobilenet1_0(), mobilenet_torch, mobilenet_jax)
