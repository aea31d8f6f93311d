"""Large runs repeat to the bit. No sanitizer sees a race between blocks, but its results vary from run to run."""

import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn
from tests.gpu.support import EMULATED
from tests.limits.support import bits, stack_of, trainer_of, weights

# The emulator runs blocks in turn, so there the second run takes them last to first.
RUNS, ROWS, BATCH = (2, 301, 2) if EMULATED else (8, 20011, 67)
TABLE, IMAGES = (ROWS, 67 if EMULATED else 1031), (BATCH, 6, 19, 21) if EMULATED else (BATCH, 48, 57, 59)
CHANNELS = IMAGES[1:2]


def convolution(groups, **params):
    def run(F, x, w):
        return F.Convolution(x, w, kernel=(3, 3), num_filter=IMAGES[1], num_group=groups, no_bias=True, **params)

    return run, IMAGES, (IMAGES[1], IMAGES[1] // groups, 3, 3)


def batch_norm(F, x, gamma, beta):
    return F.BatchNorm(x, gamma, beta, F.zeros(CHANNELS), F.ones(CHANNELS), fix_gamma=False)


def repeating(F, count, length):
    return F.arange(count, dtype="int64") * 7 % length


# A function of `F` and arrays, then the shapes of those.
PROGRAMS = {
    "broadcasting": (lambda F, x, row: F.tanh(F.broadcast_mul(x, row) + 1), TABLE, TABLE[1:]),
    "layout": (lambda F, x: F.concat(F.flip(x, 1), x, dim=2).transpose((3, 1, 0, 2)), IMAGES),
    "sums": (lambda F, x: [x.sum(), x.sum(axis=0), x.sum(axis=1), x.norm()], TABLE),
    "extremes": (lambda F, x: [x.round().max(), x.round().min(axis=0), x.round().reshape(-1).argmax(axis=0)], TABLE),
    "products": (lambda F, x: [(1 + x / 1e4).prod(), (1 + x / 100).prod(axis=0)], TABLE),
    "scans": (lambda F, x: [F.cumsum(x), F.cumsum(x, 0), F.cumsum(x, 1)], TABLE),
    "sorts": (lambda F, x: [F.sort(x.round()), F.sort(x.round().reshape(-1)), F.topk(x, k=9, ret_typ="value")], TABLE),
    "repeated rows": (lambda F, x: F.take(x, repeating(F, ROWS, 13)), TABLE),
    "repeated elements": (lambda F, x: F.take(x, repeating(F, 50 * ROWS, 97)), (101,)),
    "assignment": (lambda F, x: F.scatter_nd(x, repeating(F, ROWS, 50).reshape(1, -1), (50, TABLE[1])), TABLE),
    "histogram": (lambda F, x: [F.histogram(x, 99, (-3, 3))[0], x.sum()], TABLE),
    "long product": (lambda F, x, y: F.dot(x, y, transpose_a=True), TABLE, TABLE),
    "softmax": (lambda F, x: [F.softmax(x), F.log_softmax(x, axis=0), F.softmax(x.reshape(1, -1))], TABLE),
    "layer norm": (lambda F, *arrays: F.LayerNorm(*arrays), TABLE, TABLE[1:], TABLE[1:]),
    "batch norm": (batch_norm, IMAGES, CHANNELS, CHANNELS),
    "pooling": (lambda F, x: [F.Pooling(x.round(), (3, 3), kind, stride=(2, 2)) for kind in ("max", "avg")], IMAGES),
    "convolution": convolution(1, pad=(1, 1)),
    "depthwise": convolution(IMAGES[1], stride=(2, 2)),
    "draws": (lambda F, x: [F.Dropout(x), F.random.gamma(0.4, shape=TABLE), F.random.shuffle(x.detach())], TABLE),
}


def assert_repeats(run, monkeypatch):
    results = set()
    for at in range(RUNS):
        monkeypatch.setenv("CUDA_EMULATOR_REVERSE", str(at % 2))
        mx.random.seed(5)
        results.add(tuple(bits(*run())))
    assert len(results) == 1


@pytest.mark.parametrize("name", PROGRAMS)
def test_an_operator_and_its_gradient(name, monkeypatch):
    function, *shapes = PROGRAMS[name]

    def run():
        inputs = [nd.random.normal(shape=shape) for shape in shapes]
        for each in inputs:
            each.attach_grad()
        with autograd.record():
            outputs = function(nd, *inputs)
            outputs = outputs if isinstance(outputs, list) else [outputs]
            total = nd.add_n(*[(x.astype("float32") * nd.random.normal(shape=x.shape)).sum() for x in outputs])
        total.backward()
        return outputs + [each.grad for each in inputs]

    assert_repeats(run, monkeypatch)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_training(dtype, monkeypatch):
    def run():
        layers = nn.Conv2D(IMAGES[1], 3), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(), nn.Dropout(0.2)
        net, loss = stack_of(True, *layers, nn.Dense(BATCH)), gluon.loss.SoftmaxCrossEntropyLoss()
        net.cast(dtype)
        trainer = trainer_of(net, "nag")
        for _ in range(4):  # a chain gets its own kernel on its third run
            with autograd.record():
                losses = loss(net(nd.random.normal(shape=IMAGES, dtype=dtype)), nd.arange(BATCH))
            losses.backward()
            trainer.step(BATCH)
        return [losses, *weights(net)]

    assert_repeats(run, monkeypatch)
