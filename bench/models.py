"""A step of a whole model in each library. PyTorch has its fused optimizers.

Gluon's is as people write it: a hybridized network, an eager loss and `Trainer.step`.

This module also runs in MXNet's environment, so it imports NumPy alone.
"""

import functools
import importlib
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bench import larger_networks, networks
from bench.floor import Work

MODELS, SMALL_STEP, LARGE_STEP = "models", "small step", "large step"
TRAINING, LAUNCH_BOUND = "training", "launch-bound"  # on a GPU
TRAINING_STEPS = "training steps"  # those of all three groups on the CPU
RATE, MOMENTUM = 0.01, 0.9


def values_for(at: int, shape: tuple[int, ...]) -> np.ndarray:
    """The same start in every library, for the trained parameters in their order."""
    spread = 1 / math.sqrt(math.prod(shape[1:])) if len(shape) > 1 else 0.5
    return np.random.RandomState(at).uniform(-spread, spread, shape).astype("float32")


def torch_device(device: str) -> str:
    """PyTorch cannot run on the emulator."""
    return "cuda" if device == "gpu" and "CUDA_EMULATOR" not in os.environ else "cpu"


def freshly_compiled(torch: Any, function: Callable[..., Any]) -> Any:
    """Unless it forgets the earlier workloads, PyTorch compiles for any shape, and after eight not at all."""
    torch.compiler.reset()
    return torch.compile(function)


@dataclass
class Model:
    name: str
    data: tuple[int, ...]
    labels: tuple[int, ...] | None  # None for inference
    network: networks.Network
    classes: int = 10  # 0 for regression
    class_axis: int = -1  # of the output; 1 for the pixels of images
    tokens: int = 0  # the size of the vocabulary, if the data are words
    adam: bool = False  # or else SGD with momentum
    adam_rate: float = 0.001
    half: bool = False  # float16 with float32 master weights: `multi_precision`, and PyTorch's `autocast`
    group: str = MODELS
    numpy: None = None

    def enlarged(self, times: int) -> "Model":
        def larger(shape: tuple[int, ...]) -> tuple[int, ...]:
            return (shape[0], shape[1] * times) if self.tokens else (shape[0] * times, *shape[1:])

        return replace(self, data=larger(self.data), labels=self.labels and larger(self.labels))

    def work(self, _results: list[int]) -> Work:
        """Only its products count, as PyTorch finds them on arrays that have no values."""
        torch, counting = importlib.import_module("torch"), importlib.import_module("torch.utils.flop_counter")
        net = self.network.torch(torch).to("meta")
        with counting.FlopCounterMode(display=False) as counter:
            out = net(torch.empty(self.data, dtype=torch.int64 if self.tokens else None, device="meta"))
            if self.labels:
                out.sum().backward()
        return Work(0, 0, counter.get_total_flops())

    def batch(self) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.RandomState(0)
        data = random.randint(self.tokens, size=self.data) if self.tokens else random.standard_normal(self.data)
        labels = random.randint(self.classes, size=self.labels) if self.classes else random.standard_normal(self.labels)
        return data.astype("float32"), np.asarray(labels, "float32")

    def in_gluon(
        self, mx: Any, hybrid: bool, dtype: str = "float32", kvstore: str = "device"
    ) -> tuple[Any, Callable[[], Any]]:
        """The network, and a function that takes a step and returns the mean loss, or else the output."""
        net, (x, y) = self.network.gluon(mx), (mx.nd.array(each, dtype=dtype) for each in self.batch())
        if self.half:  # which could not count the words or the classes
            dtype, x = "float16", x if self.tokens else x.astype("float16")
        net.cast(dtype)
        net.initialize()
        net(x)
        for at, each in enumerate(each for each in net.collect_params().values() if each.grad_req != "null"):
            each.set_data(mx.nd.array(values_for(at, each.shape), dtype=each.dtype))
        loss = mx.gluon.loss.SoftmaxCrossEntropyLoss(self.class_axis) if self.classes else mx.gluon.loss.L2Loss()
        if hybrid:
            net.hybridize(static_alloc=True, static_shape=True)
        rates = dict(learning_rate=self.adam_rate) if self.adam else dict(learning_rate=RATE, momentum=MOMENTUM)
        rates["multi_precision"] = self.half
        trainer = mx.gluon.Trainer(net.collect_params(), "adam" if self.adam else "sgd", rates, kvstore)

        def train() -> Any:
            with mx.autograd.record():
                losses = loss(net(x).astype("float32") if self.half else net(x), y)
            losses.backward()
            trainer.step(len(losses))
            return losses.mean()

        return net, train if self.labels else lambda: net(x)

    def in_torch(self, torch: Any, device: str, compiled: bool = False, wrapper: Any = None) -> Callable[[], Any]:
        net, (x, y) = self.network.torch(torch).to(device), (torch.tensor(each, device=device) for each in self.batch())
        x, y = x.long() if self.tokens else x, y.long() if self.classes else y
        for at, each in enumerate(net.parameters()):
            each.data.copy_(torch.tensor(values_for(at, tuple(each.shape))))
        net = wrapper(net) if wrapper else net
        kind, rates = (torch.optim.Adam, [self.adam_rate]) if self.adam else (torch.optim.SGD, [RATE, MOMENTUM])
        optimizer, functional = kind(net.parameters(), *rates, fused=True), torch.nn.functional

        def forward(x: Any, y: Any) -> Any:
            out = net(x)
            if self.labels and self.class_axis == 1:
                return functional.cross_entropy(out, y)
            if self.labels and self.classes:
                return functional.cross_entropy(out.flatten(0, -2), y.flatten())
            return functional.mse_loss(out, y) / 2 if self.labels else out

        forward = torch.autocast(device, torch.float16)(forward) if self.half else forward
        run = freshly_compiled(torch, forward) if compiled else forward

        def train() -> Any:
            optimizer.zero_grad()
            mean = run(x, y)
            mean.backward()
            optimizer.step()
            return mean

        net.train(bool(self.labels))
        return train if self.labels else torch.inference_mode()(lambda: run(x, y))

    def in_jax(self, jax: Any) -> Callable[[], Any]:
        """The whole step is one compiled function, which updates its arrays in place."""
        jnp, (x, y), weights = jax.numpy, map(jax.numpy.asarray, self.batch()), []

        def declare(*shape: int) -> Any:
            weights.append(values_for(len(weights), shape))
            return jnp.zeros(shape)

        def output(weights: list[Any], x: Any) -> Any:
            pending = iter(weights)
            return self.network.jax(jax, lambda *_: next(pending), x, bool(self.labels))

        def loss(weights: list[Any], x: Any, y: Any) -> Any:
            out = output(weights, x)
            if not self.classes:
                return ((out - y) ** 2).mean() / 2
            axis = self.class_axis
            picked = jnp.take_along_axis(jax.nn.log_softmax(out, axis), jnp.expand_dims(y.astype("int32"), axis), axis)
            return -picked.mean()

        def moved(weight: Any, slope: Any, states: Any, count: Any) -> Any:
            if not self.adam:
                velocity = MOMENTUM * states[0] - RATE * slope
                return weight + velocity, [velocity]
            mean, square = 0.9 * states[0] + 0.1 * slope, 0.999 * states[1] + 0.001 * slope * slope
            rate = self.adam_rate * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
            return weight - rate * mean / (jnp.sqrt(square) + 1e-8), [mean, square]

        @functools.partial(jax.jit, donate_argnums=0)
        def step(held: Any, x: Any, y: Any) -> Any:
            weights, states, count = held
            mean, slopes = jax.value_and_grad(loss)(weights, x, y)
            pairs = [moved(*each, count) for each in zip(weights, slopes, states, strict=True)]
            return mean, [[each for each, _ in pairs], [each for _, each in pairs], count + 1]

        jax.eval_shape(lambda x: self.network.jax(jax, declare, x, False), x)
        weights[:], predict = map(jnp.array, weights), jax.jit(output)
        held = [weights, [[jnp.zeros_like(each) for _ in range(1 + self.adam)] for each in weights], jnp.ones(())]

        def train() -> Any:
            mean, held[:] = step(held, x, y)
            return mean.block_until_ready()

        return train if self.labels else lambda: predict(weights, x).block_until_ready()

    def step(self, name: str, library: Any, device: str) -> Callable[[], list[Any]]:
        if library.__name__ == "torch":
            run = self.in_torch(library, torch_device(device), name == "compiled")
        else:
            run = self.in_jax(library) if name == "jax" else self.in_gluon(library, hybrid=True)[1]
        wait = library.nd.waitall if name == "mxnet" else lambda: None  # MXNet only queues its work
        return lambda: [run(), wait()][:1]


def inference(name: str, network: networks.Network, batch: int) -> Model:
    return Model(f"{name} inference {batch}x3x224x224", (batch, 3, 224, 224), None, network)


def gpt_step(batch: int, length: int, depth: int, words: int = 1000) -> Model:
    shape, network = (batch, length), larger_networks.gpt(words, length, width=128, heads=4, depth=depth)
    return Model(f"GPT step {batch}x{length}", shape, shape, network, classes=words, tokens=words, adam=True)


def is_training_step(workload: Any) -> bool:
    return isinstance(workload, Model) and bool(workload.labels) and workload.group not in (TRAINING, LAUNCH_BOUND)


TRAINED = [
    Model("MLP step 128x784", (128, 784), (128,), networks.mlp(784, 512, 256, 10)),
    Model("CNN step 32x3x32x32", (32, 3, 32, 32), (32,), networks.CNN),
    Model("LSTM step 35x32", (35, 32), (35, 32), networks.LSTM, classes=100, tokens=100),
    Model("transformer step 16x64x128", (16, 64, 128), (16, 64), networks.TRANSFORMER),
    Model("Conv1D step 32x48x8", (32, 48, 8), (32, 4), networks.CONV1D, classes=0),
]
LARGER = [
    Model("GRU step 35x32", (35, 32), (35, 32), larger_networks.gru(100, 128, 256, 2), classes=100, tokens=100),
    gpt_step(8, 128, depth=4),
    gpt_step(1, 1500, depth=2),
    Model(
        "U-Net step 4x3x64x64", (4, 3, 64, 64), (4, 64, 64), larger_networks.unet(3, (32, 64, 128), 10), class_axis=1
    ),
]
RESNETS = [inference("ResNet-18", networks.RESNET, batch) for batch in (1, 8)]
EVERY_MODEL = [
    *TRAINED,
    *RESNETS,
    *[inference("MobileNet", networks.MOBILENET, batch) for batch in (1, 8)],
    Model("MLP Adam step 50x400", (50, 400), (50,), networks.mlp(400, 200, 100, 10), adam=True, group=SMALL_STEP),
    Model("ResNet-18 step 16x3x224x224", (16, 3, 224, 224), (16,), networks.RESNET, classes=1000, group=LARGE_STEP),
]
