"""The layers that the served networks are written in, once as MXNet's symbols and once in PyTorch.

A layer takes its weights by `name`, or else by its place in the network. PyTorch knows their shapes, so it runs first,
and draws those that `weights` lacks.
"""

import itertools
import math
from typing import Any

import numpy as np


class Layers:
    def __init__(self, library: Any) -> None:
        self.F, self._places = library, itertools.count()

    def _named(self, name: str) -> str:
        return name or f"layer{next(self._places)}"


class SymbolLayers(Layers):
    """Spelled as Gluon's layers and GluonNLP's attention cells trace them."""

    def _weight(self, name: str, role: str) -> Any:
        return self.F.var(f"{name}.{role}")

    def conv(self, x: Any, width: int, size: int, stride: int = 1, groups: int = 1, bias: bool = False) -> Any:
        name = self._named("")
        weights = [self._weight(name, role) for role in ("weight", "bias")[: 1 + bias]]
        window = dict(kernel=(size, size), stride=(stride, stride), pad=(size // 2, size // 2))
        return self.F.Convolution(x, *weights, num_filter=width, num_group=groups, no_bias=not bias, **window)

    def deconv(self, x: Any, width: int) -> Any:
        weight = self._weight(self._named(""), "weight")
        return self.F.Deconvolution(x, weight, num_filter=width, kernel=(2, 2), stride=(2, 2))

    def batch_norm(self, x: Any, _gain: float = 1) -> Any:
        name = self._named("")
        vectors = [self._weight(name, role) for role in ("weight", "bias", "mean", "variance")]
        return self.F.BatchNorm(x, *vectors, eps=1e-5, fix_gamma=False)

    def layer_norm(self, x: Any, eps: float, name: str = "") -> Any:
        name = self._named(name)
        return self.F.LayerNorm(x, self._weight(name, "weight"), self._weight(name, "bias"), eps=eps)

    def dense(self, x: Any, units: int, name: str = "", bias: bool = True) -> Any:
        name = self._named(name)
        weights = [self._weight(name, role) for role in ("weight", "bias")[: 1 + bias]]
        return self.F.FullyConnected(x, *weights, num_hidden=units, no_bias=not bias, flatten=False)

    def embed(self, x: Any, words: int, width: int, name: str = "") -> Any:
        return self.F.Embedding(x, self._weight(self._named(name), "weight"), input_dim=words, output_dim=width)

    def lstm(self, x: Any, width: int, zeros: Any) -> Any:
        name = self._named("")
        parts = [self._weight(name, role).reshape(-1) for role in ("i2h", "h2h", "i2h_bias", "h2h_bias")]
        return self.F.RNN(x, self.F.concat(*parts, dim=0), zeros, zeros, state_size=width, num_layers=1, mode="lstm")

    def relu(self, x: Any) -> Any:
        return self.F.Activation(x, "relu")

    def relu6(self, x: Any) -> Any:
        return self.F.clip(x, 0, 6)

    def leaky(self, x: Any) -> Any:
        return self.F.LeakyReLU(x, slope=0.1)

    def prelu(self, x: Any) -> Any:
        return self.F.LeakyReLU(x, self._weight(self._named(""), "slope"), act_type="prelu")

    def gelu(self, x: Any) -> Any:
        return self.F.LeakyReLU(x, act_type="gelu")

    def tanh_gelu(self, x: Any) -> Any:
        return 0.5 * x * (1 + self.F.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))

    def max_pool(self, x: Any, size: int, stride: int = 2, pad: int = 0) -> Any:
        return self.F.Pooling(x, kernel=(size, size), stride=(stride, stride), pad=(pad, pad))

    def mean_pool(self, x: Any) -> Any:
        return self.F.Pooling(x, kernel=(2, 2), stride=(2, 2), pool_type="avg")

    def global_pool(self, x: Any) -> Any:
        return self.F.Pooling(x, pool_type="avg", global_pool=True).flatten()

    def upsample(self, x: Any) -> Any:
        return self.F.UpSampling(x, scale=2, sample_type="nearest")

    def concat(self, *parts: Any, axis: int = 1) -> Any:
        return self.F.concat(*parts, dim=axis)

    def split(self, x: Any, count: int) -> Any:
        return self.F.split(x, count, axis=-1)

    def last_position(self, x: Any) -> Any:
        return x.slice_axis(1, -1, None)

    def flatten(self, x: Any) -> Any:
        return x.flatten()

    def by_pixel(self, x: Any) -> Any:
        return x.transpose((0, 2, 3, 1)).flatten()

    def by_head(self, x: Any, heads: int) -> Any:
        return x.reshape((0, 0, heads, -1)).transpose((0, 2, 1, 3))

    def attend(self, q: Any, k: Any, v: Any, bias: Any = None) -> Any:
        """From arrays of (batch, heads, time, width) to one of (batch, time, heads * width)."""
        scores = self.F.batch_dot(self.F.contrib.div_sqrt_dim(q), k, transpose_b=True)
        weights = self.F.softmax(scores if bias is None else self.F.broadcast_add(scores, bias))
        return self.F.batch_dot(weights, v).transpose((0, 2, 1, 3)).reshape((0, 0, -1))


class TorchLayers(Layers):
    def __init__(self, torch: Any, weights: dict[str, Any]) -> None:
        super().__init__(torch.nn.functional)
        self.torch, self.weights = torch, weights

    def _weight(self, name: str, role: str, *shape: int, mean: float = 0, deviation: float = 0.1) -> Any:
        key = f"{name}.{role}"
        if key not in self.weights:
            drawn = np.random.default_rng(len(self.weights)).normal(mean, deviation, shape)
            self.weights[key] = self.torch.tensor(drawn.astype("float32"))
        return self.weights[key]

    def _matrix(self, name: str, role: str, *shape: int) -> Any:
        return self._weight(name, role, *shape, deviation=math.sqrt(2 / math.prod(shape[1:])))

    def conv(self, x: Any, width: int, size: int, stride: int = 1, groups: int = 1, bias: bool = False) -> Any:
        name = self._named("")
        weight = self._matrix(name, "weight", width, int(x.shape[1]) // groups, size, size)
        return self.F.conv2d(
            x, weight, self._weight(name, "bias", width) if bias else None, stride, size // 2, 1, groups
        )

    def deconv(self, x: Any, width: int) -> Any:
        return self.F.conv_transpose2d(x, self._matrix(self._named(""), "weight", x.shape[1], width, 2, 2), stride=2)

    def batch_norm(self, x: Any, gain: float = 1) -> Any:
        name, width = self._named(""), x.shape[1]
        mean, variance = self._weight(name, "mean", width), self._weight(name, "variance", width, mean=1)
        gamma = self._weight(name, "weight", width, mean=gain, deviation=gain / 10)
        return self.F.batch_norm(x, mean, variance, gamma, self._weight(name, "bias", width))

    def layer_norm(self, x: Any, eps: float, name: str = "") -> Any:
        name = self._named(name)
        gamma = self._weight(name, "weight", x.shape[-1], mean=1)
        return self.F.layer_norm(x, gamma.shape, gamma, self._weight(name, "bias", x.shape[-1]), eps)

    def dense(self, x: Any, units: int, name: str = "", bias: bool = True) -> Any:
        name = self._named(name)
        weight = self.weights.get(f"{name}.weight")
        weight = self._matrix(name, "weight", units, x.shape[-1]) if weight is None else weight
        return self.F.linear(x, weight, self._weight(name, "bias", units) if bias else None)

    def embed(self, x: Any, words: int, width: int, name: str = "") -> Any:
        return self.F.embedding(x, self._weight(self._named(name), "weight", words, width, deviation=1))

    def lstm(self, x: Any, width: int, zeros: Any) -> Any:
        name, gates = self._named(""), 4 * width
        weights = [self._weight(name, "i2h", gates, x.shape[-1], deviation=0.05)]
        weights += [self._weight(name, "h2h", gates, width, deviation=0.05)]
        weights += [self._weight(name, role, gates) for role in ("i2h_bias", "h2h_bias")]
        return self.torch.lstm(x, (zeros, zeros), weights, True, 1, 0.0, False, False, False)[0]

    def relu(self, x: Any) -> Any:
        return x.relu_()

    def relu6(self, x: Any) -> Any:
        return self.F.relu6(x, inplace=True)

    def leaky(self, x: Any) -> Any:
        return self.F.leaky_relu_(x, 0.1)

    def prelu(self, x: Any) -> Any:
        return self.F.prelu(x, self._weight(self._named(""), "slope", x.shape[1], mean=0.25))

    def gelu(self, x: Any) -> Any:
        return self.F.gelu(x)

    def tanh_gelu(self, x: Any) -> Any:
        return self.F.gelu(x, approximate="tanh")

    def max_pool(self, x: Any, size: int, stride: int = 2, pad: int = 0) -> Any:
        return self.F.max_pool2d(x, size, stride, pad)

    def mean_pool(self, x: Any) -> Any:
        return self.F.avg_pool2d(x, 2)

    def global_pool(self, x: Any) -> Any:
        return self.F.adaptive_avg_pool2d(x, 1).flatten(1)

    def upsample(self, x: Any) -> Any:
        return self.F.interpolate(x, scale_factor=2)

    def concat(self, *parts: Any, axis: int = 1) -> Any:
        return self.torch.cat(parts, axis)

    def split(self, x: Any, count: int) -> Any:
        return x.chunk(count, -1)

    def last_position(self, x: Any) -> Any:
        return x[:, -1:]

    def flatten(self, x: Any) -> Any:
        return x.flatten(1)

    def by_pixel(self, x: Any) -> Any:
        return x.permute(0, 2, 3, 1).flatten(1)

    def by_head(self, x: Any, heads: int) -> Any:
        return x.reshape(*x.shape[:2], heads, -1).transpose(1, 2)

    def attend(self, q: Any, k: Any, v: Any, bias: Any = None) -> Any:
        return self.F.scaled_dot_product_attention(q, k, v, bias).transpose(1, 2).flatten(2)
