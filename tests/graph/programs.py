"""Seeded random blocks, which mix the patterns that the compiler rewrites."""

import math
import random

import numpy as np

import ndgrad as mx

UNARY = "tanh", "sigmoid", "relu", "negative", "abs", "square", "sin", "softsign", "identity", "BlockGrad", "sign"
BINARY = "add", "sub", "mul", "maximum", "greater", "mul", "add"


def _shape_of(size, rng, rank):
    shape = [1] * rank
    for factor in 2, 3, 5, 7, 11, 13, 17:
        while size % factor == 0:
            shape[rng.randrange(rank)] *= factor
            size //= factor
    shape[rng.randrange(rank)] *= size
    return tuple(shape)


class Program(mx.gluon.HybridBlock):
    """The same seed makes the same calls, of `nd` or of `sym`. `shapes` lists its inputs."""

    def __init__(self, seed, length=14, scale=1):
        super().__init__()
        self.seed, self.length, self.scale, self.shapes = seed, length, scale, []
        with mx.autograd.pause():
            self._run(mx.nd, lambda shape: self.shapes.append(shape) or mx.nd.ones(shape))

    def hybrid_forward(self, F, *inputs):
        pending = iter(inputs)
        return self._run(F, lambda _: next(pending))

    def inputs(self, dtype):
        draw = np.random.default_rng(self.seed)
        return [mx.nd.array(draw.standard_normal(shape) * 0.7, dtype=dtype) for shape in self.shapes]

    def _run(self, F, new):
        rng = random.Random(self.seed)
        shape = tuple(rng.choice([1, 2, 3, 4, 6, 8, 17]) for _ in range(rng.randint(0, 3)))
        shape = (*shape, rng.choice([2, 5, 16, 24]) * self.scale)
        made, effects = [(new(shape), shape)], []
        for _ in range(self.length):
            (x, shape), kind = made[-1] if rng.random() < 0.7 else rng.choice(made), rng.randrange(22)
            made.append(self._step(F, new, rng, kind, x, shape, made))
            # A graph runs only what its outputs need, in their order. That shows in draws and in moving statistics.
            effects += [F.sum(made[-1][0])] if kind in (18, 20) else []
        return [*effects, *[x for x, _ in rng.sample(made, rng.choice([0, 0, 1, 2]))], made[-1][0]]

    @staticmethod
    def _step(F, new, rng, kind, x, shape, made):
        size, rank = math.prod(shape), len(shape)
        axis = rng.randrange(rank)
        length = shape[axis]

        def resized(count):
            return (*shape[:axis], count, *shape[axis + 1 :])

        if kind < 3:
            return getattr(F, rng.choice(UNARY))(x), shape
        if kind < 7:
            thin = tuple(rng.choice([1, n]) for n in shape)
            others = [y.reshape(shape) for y, theirs in made if math.prod(theirs) == size]
            y = rng.choice(others) if kind < 5 else new(thin)
            return getattr(F, f"broadcast_{rng.choice(BINARY)}")(*rng.sample([x, y], 2)), shape
        if kind == 7:
            return x * rng.choice([1, 0.5, -1, 0]) + rng.choice([0, 1]), shape
        if kind == 8:
            shape = _shape_of(size, rng, rng.randint(1, 4))
            return x.reshape(shape), shape
        if kind in (9, 10):
            axes = rng.sample(range(rank), rank)
            return F.transpose(x, axes), tuple(shape[each] for each in axes)
        if kind == 11:
            begin = rng.randrange(length)
            end = rng.randint(begin + 1, length)
            if rng.random() < 0.3:
                return F.reverse(x, axis), shape
            return F.slice_axis(x, axis, begin, end), resized(end - begin)
        if kind == 12 and size < 50_000:
            return F.concat(x, F.tanh(x), dim=axis), resized(2 * length)
        if kind == 13 and length % 2 == 0:
            first, second = F.split(x, 2, axis)
            return F.sigmoid(first) * second, resized(length // 2)
        if kind == 14:
            return rng.choice([(F.softmax(x, axis=axis), shape), (F.mean(x, axis, keepdims=True), resized(1))])
        if kind == 15 and rank > 1:
            width = rng.choice([1, 3, 20, 70])
            weight = F.transpose(new((shape[-1], width))) if rng.random() < 0.5 else new((width, shape[-1]))
            y = F.FullyConnected(x, weight / shape[-1], new((width,)), width, flatten=False)
            return y, (*shape[:-1], width)
        if kind == 16 and rank == 3 and shape[1] < 100:
            return F.batch_dot(x, F.tanh(x), transpose_b=True) / shape[2], (shape[0], shape[1], shape[1])
        if kind == 17 and rank in (3, 4):
            filters, groups = rng.choice([(shape[1], shape[1]), (3, 1), (17, 1)])
            taps, stride, space = rng.choice([1, 3]), rng.choice([1, 1, 2]), rank - 2
            weight = new((filters, shape[1] // groups, *(taps,) * space)) / shape[1]
            moves = dict(kernel=(taps,) * space, stride=(stride,) * space, pad=(taps // 2,) * space)
            y = F.Convolution(x, weight, new((filters,)), num_filter=filters, num_group=groups, **moves)
            return y, (shape[0], filters, *[(n - 1) // stride + 1 for n in shape[2:]])
        if kind == 18 and size > 4 * length:
            vectors = [new((length,)) for _ in range(4)]
            return F.BatchNorm(x, *vectors, eps=9, fix_gamma=rng.random() < 0.3, axis=axis), shape
        if kind == 19:
            return F.take(x, F.arange(5) * rng.randrange(4), axis=axis, mode="wrap"), resized(5)
        return F.Dropout(x, 0.3) if kind == 20 else F.where(x > 0, x, F.exp(F.minimum(x, 1))), shape
