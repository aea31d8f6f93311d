"""Training under `amp`: the accuracy that it reaches, and the memory that a forward pass keeps for backward."""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import ndgrad as mx
from bench.precision.accuracy import Verdict, paragraphs
from ndgrad import autograd, gluon, nd
from ndgrad._core.storage import memory_stats
from ndgrad._ops.precision import set_policy
from ndgrad.contrib import amp
from ndgrad.gluon import nn

ACCURACY_LOSS, MEMORY_SHARE = 0.005, 0.5
BATCH, SEEDS = 32, 3
LENGTH, WIDTH, HEADS = 64, 64, 4
Data = tuple[nd.NDArray, nd.NDArray]


class Task(NamedTuple):
    network: Callable[[], Any]
    data: Callable[[], Data]
    steps: int


def digits_network() -> Any:
    """That of examples/digits.py."""
    net = nn.HybridSequential()
    net.add(*[nn.Conv2D(filters, 3, padding=1, activation="relu") for filters in (16, 32)], nn.MaxPool2D())
    net.add(nn.Dense(64, "relu"), nn.Dropout(0.25), nn.Dense(10))
    return net


def digits() -> Data:
    from sklearn.datasets import load_digits

    loaded = load_digits()
    return nd.array(loaded.images[:, None] / 16), nd.array(loaded.target)


class _Layer(gluon.HybridBlock):
    def __init__(self) -> None:
        super().__init__()
        with self.name_scope():
            self.first_norm, self.second_norm = nn.LayerNorm(), nn.LayerNorm()
            widths = WIDTH, WIDTH, WIDTH, WIDTH, 4 * WIDTH, WIDTH
            self.query, self.key, self.value, self.mix, self.up, self.down = (
                nn.Dense(x, flatten=False) for x in widths
            )

    def hybrid_forward(self, F: Any, x: Any, mask: Any) -> Any:
        def heads(y: Any) -> Any:
            return y.reshape((0, 0, HEADS, -1)).swapaxes(1, 2).reshape((-3, 0, 0))

        normal = self.first_norm(x)
        scores = F.batch_dot(heads(self.query(normal)), heads(self.key(normal)), transpose_b=True)
        weights = F.softmax(F.broadcast_add(scores * (WIDTH // HEADS) ** -0.5, mask))
        mixed = F.batch_dot(weights, heads(self.value(normal))).reshape((-4, -1, HEADS, 0, 0))
        x = x + self.mix(mixed.swapaxes(1, 2).reshape((0, 0, -3)))
        return x + self.down(F.LeakyReLU(self.up(self.second_norm(x)), act_type="gelu"))


class Transformer(gluon.HybridBlock):
    """It predicts each next byte of a text."""

    def __init__(self) -> None:
        super().__init__()
        with self.name_scope():
            self.letters, self.places = nn.Embedding(256, WIDTH), nn.Embedding(LENGTH, WIDTH)
            self.first, self.second = _Layer(), _Layer()
            self.norm, self.scores = nn.LayerNorm(), nn.Dense(256, flatten=False)

    def hybrid_forward(self, F: Any, text: Any) -> Any:
        places = F.arange(LENGTH)
        mask = F.broadcast_lesser(places.reshape((1, -1, 1)), places.reshape((1, 1, -1))) * -1e9
        x = F.broadcast_add(self.letters(text), self.places(places).expand_dims(0))
        return self.scores(self.norm(self.second(self.first(x, mask), mask)))


def prose() -> Data:
    letters = np.frombuffer(" ".join(paragraphs()).encode(), "uint8")
    rows = letters[: len(letters) // (LENGTH + 1) * (LENGTH + 1)].reshape(-1, LENGTH + 1)
    return nd.array(rows[:, :-1], dtype="float32"), nd.array(rows[:, 1:], dtype="float32")


TASKS = {"the digits CNN": Task(digits_network, digits, 600), "a small transformer": Task(Transformer, prose, 400)}


def _made(task: Task, hybrid: bool, seed: int = 0) -> Any:
    mx.random.seed(seed)
    net = task.network()
    net.initialize(mx.init.Xavier())
    net.hybridize(hybrid)
    return net


def _trained(task: Task, seed: int, scales: bool) -> tuple[float, float]:
    """The accuracy on a fifth of the data that is held out, and the seconds of a step."""
    (inputs, labels), net, random = task.data(), _made(task, True, seed), np.random.default_rng(seed)
    held_out, rest = np.split(random.permutation(len(labels)), [len(labels) // 5])
    schedule = mx.lr_scheduler.CosineScheduler(task.steps, 0.005)
    trainer = gluon.Trainer(net.collect_params(), "adam", dict(lr_scheduler=schedule))
    criterion, started = gluon.loss.SoftmaxCrossEntropyLoss(), time.perf_counter()
    if scales:
        amp.init_trainer(trainer)
    for _ in range(task.steps):
        batch = random.choice(rest, BATCH)
        with autograd.record():
            loss = criterion(net(inputs[batch]), labels[batch]).mean()
            if scales:
                with amp.scale_loss(loss, trainer) as loss:
                    pass
        loss.backward()
        trainer.step(1)
    seconds = (time.perf_counter() - started) / task.steps
    return float((net(inputs[held_out]).argmax(-1) == labels[held_out]).mean()), seconds


def activation_bytes(task: Task, hybrid: bool) -> int:
    """What a second batch's worth of examples adds to the memory that is held after a recorded forward pass."""
    inputs, net, held = task.data()[0], _made(task, hybrid), []
    for x in inputs[:BATCH].copy(), inputs[: 2 * BATCH].copy():
        for _ in range(8):  # until it is compiled
            before = memory_stats()[0]
            with autograd.record():
                y = net(x)
            rise = memory_stats()[0] - before
            y.backward()
            del y
        held.append(rise)
    return held[1] - held[0]


def _measured(task: Task, dtype: str) -> tuple[float, float, list[int]]:
    if dtype != "float32":
        amp.init(dtype)
    try:
        scores, seconds = zip(*[_trained(task, seed, dtype != "float32") for seed in range(SEEDS)], strict=True)
        return statistics.mean(scores), min(seconds), [activation_bytes(task, hybrid) for hybrid in (False, True)]
    finally:
        set_policy(None)


def under_amp() -> Iterator[Verdict]:
    for name, task in TASKS.items():
        want, pace, held = _measured(task, "float32")
        for dtype in "float16", "bfloat16":
            score, seconds, kept = _measured(task, dtype)
            figure = f"accuracy {score:.2%} against {want:.2%}; a step takes {seconds / pace:.2f} times as long"
            yield f"{name} in {dtype}", figure, score >= want - ACCURACY_LOSS
            eager, hybrid = (ours / theirs for ours, theirs in zip(kept, held, strict=True))
            figure = (
                f"activations take {eager:.2f} of float32's eagerly, {hybrid:.2f} hybridized (limit {MEMORY_SHARE})"
            )
            yield f"{name} in {dtype}", figure, max(round(eager, 2), round(hybrid, 2)) <= MEMORY_SHARE


PARTS = {"training under amp": under_amp}
