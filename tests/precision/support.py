import numpy as np

import ndgrad as mx
from ndgrad.gluon import nn


def normal(*shape, key=0):
    values = np.random.default_rng([key, *shape]).standard_normal(shape, "float32")
    return (mx.np if mx.is_np_array() else mx.nd).array(values)


def error(got, want):
    got, want = (each.asnumpy().astype("float64") for each in (got, want))
    return np.linalg.norm(got - want) / np.linalg.norm(want)


class Residual(nn.HybridBlock):
    def __init__(self, channels):
        super().__init__()
        with self.name_scope():
            self.body = nn.HybridSequential()
            self.body.add(nn.Conv2D(channels, 3, padding=1, groups=channels), nn.BatchNorm(), nn.Activation("relu"))
            self.body.add(nn.Conv2D(channels, 1), nn.BatchNorm())

    def hybrid_forward(self, F, x):
        return self.body(x) + x


def convnet():
    """For images of shape (3, 8, 8)."""
    mx.random.seed(0)
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(nn.Conv2D(8, 3, padding=1, activation="relu"), nn.Conv2D(8, 3, padding=1), nn.BatchNorm())
        net.add(
            nn.Activation("relu"), nn.MaxPool2D(), Residual(8), nn.Activation("relu"), nn.Conv2D(6, 1), nn.Flatten()
        )
        net.add(nn.Dense(16, "relu", prefix="hidden_"), nn.Dense(4, prefix="last_"))
    net.initialize(mx.init.Xavier(magnitude=4), mx.current_context())
    net(normal(1, 3, 8, 8))
    return net


class Attention(nn.HybridBlock):
    """For words of shape (batch, 6), and their numbers."""

    def __init__(self):
        super().__init__()
        with self.name_scope():
            self.table, self.norm = nn.Embedding(3000, 16), nn.LayerNorm()
            self.query, self.key, self.last = (nn.Dense(16, flatten=False) for _ in range(3))

    def hybrid_forward(self, F, words, lengths):
        x = self.norm(self.table(words))
        scores = F.batch_dot(self.query(x), self.key(x), transpose_b=True) / 4
        mask = F.broadcast_lesser(F.arange(6).reshape((1, 1, 6)), lengths.reshape((-1, 1, 1)))
        weights = F.softmax(F.broadcast_add(scores, (1 - mask) * -1e9))
        return x + F.LeakyReLU(self.last(F.batch_dot(weights, x)), act_type="gelu")


def attention():
    mx.random.seed(0)
    net = Attention()
    net.initialize(mx.init.Xavier(), mx.current_context())
    inputs = mx.nd.array(np.arange(2049, 2061).reshape(2, 6)), mx.nd.array([6, 3])
    net(*inputs)
    return net, inputs
