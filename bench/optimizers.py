"""An optimizer's step alone, on many small weights and on a few large ones, beside PyTorch's fastest form of it."""

import importlib
import json
import statistics
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from bench.compare import ROOT, python_for
from bench.models import values_for
from bench.worker import measure

ROUNDS = 3
SHAPES = {"100 small": [(33, 31), (33,)] * 50, "6 large": [(1021, 1531)] * 6}
# Our name and settings, and PyTorch's. It has fused kernels for the first four, and otherwise `foreach`.
OPTIMIZERS: dict[str, tuple[dict[str, Any], str, dict[str, Any]]] = {
    "sgd": (dict(momentum=0.9), "SGD", dict(momentum=0.9, fused=True)),
    "nag": (dict(momentum=0.9), "SGD", dict(momentum=0.9, nesterov=True, fused=True)),
    "adam": ({}, "Adam", dict(fused=True)),
    "adagrad": ({}, "Adagrad", dict(fused=True)),
    "adadelta": ({}, "Adadelta", dict(foreach=True)),
    "adamax": ({}, "Adamax", dict(foreach=True)),
    "nadam": ({}, "NAdam", dict(foreach=True)),
    "rmsprop": ({}, "RMSprop", dict(foreach=True)),
}


def _in_ndgrad(mx: Any, name: str, shapes: list[Any]) -> Callable[[], None]:
    params = [mx.gluon.Parameter(f"w{at}", shape=shape) for at, shape in enumerate(shapes)]
    for at, each in enumerate(params):
        each.initialize(mx.init.Constant(mx.nd.array(values_for(at, each.shape))))
        each.grad()[:] = values_for(at + 1, each.shape)
    trainer, weights = mx.gluon.Trainer(params, name, OPTIMIZERS[name][0]), [each.data() for each in params]

    def step() -> None:
        for each in weights:
            each._fresh_grad = True  # as backward would
        trainer.step(1)

    return step


def _in_torch(torch: Any, name: str, shapes: list[Any]) -> Callable[[], None]:
    params = [torch.tensor(values_for(at, shape), requires_grad=True) for at, shape in enumerate(shapes)]
    for at, each in enumerate(params):
        each.grad = torch.tensor(values_for(at + 1, shapes[at]))
    _, kind, settings = OPTIMIZERS[name]
    return getattr(torch.optim, kind)(params, lr=0.01, **settings).step


def _seconds(library: str) -> dict[str, float]:
    module, make = importlib.import_module(library), _in_torch if library == "torch" else _in_ndgrad
    return {f"{name}, {size}": measure(make(module, name, SHAPES[size])) for name in OPTIMIZERS for size in SHAPES}


def compare() -> dict[str, float]:
    """How many times faster ndgrad is, as the median over rounds in which the libraries take turns."""

    def turn(library: str) -> dict[str, float]:
        return json.loads(subprocess.check_output([python_for(library), "-m", "bench.optimizers", library], cwd=ROOT))

    rounds = [(turn("ndgrad"), turn("torch")) for _ in range(ROUNDS)]
    ratios = {key: statistics.median(theirs[key] / ours[key] for ours, theirs in rounds) for key in rounds[0][0]}
    for key, ratio in ratios.items():
        seconds = statistics.median(ours[key] for ours, _ in rounds)
        print(f"{'optimizers':22} {key}: {seconds * 1e6:.0f} µs, {ratio:.2f}x PyTorch", flush=True)
    return ratios


if __name__ == "__main__":
    print(json.dumps(_seconds(sys.argv[1]))) if sys.argv[1:] else compare()
