"""Steps that need more than an expression to set up. This module also runs in MXNet's environment."""

import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np

WEIGHTS = 4  # of an optimizer


def trainer_step(mx: Any, name: str, weight: Any, grad: Any, **settings: Any) -> Callable[[], Any]:
    params = [mx.gluon.Parameter(f"w{at}_weight", shape=weight.shape, dtype=weight.dtype) for at in range(WEIGHTS)]
    for each in params:
        each.initialize()
        each.set_data(weight.copy())
        each.grad()[:] = grad
    trainer = mx.gluon.Trainer(params, name, dict(learning_rate=0.001, **settings))
    weights = [each.data() for each in params]

    def step() -> Any:
        for each in weights:
            each._fresh_grad = True  # as backward would
        trainer.step(1)
        return weights[0]

    return step


def torch_step(kind: Any, weight: Any, grad: Any, **settings: Any) -> Callable[[], Any]:
    params = [weight.clone().requires_grad_() for _ in range(WEIGHTS)]
    for each in params:
        each.grad = grad.clone()
    optimizer = kind(params, lr=0.001, **settings)
    return lambda: optimizer.step() or params[0]


def epoch(batches: Any, unpack: Callable[[Any], Any] = lambda batch: batch[0]) -> Callable[[], Any]:
    def run() -> Any:
        if hasattr(batches, "reset"):
            batches.reset()
        for batch in batches:
            last = unpack(batch)
        return last

    return run


def data_of(batch: Any) -> Any:
    return batch.data[0]


def csv_epoch(mx: Any, values: np.ndarray, batch: int) -> Callable[[], Any]:
    """With opening the file, since an iterator may keep what it has parsed."""
    file = tempfile.NamedTemporaryFile(suffix=".csv")  # noqa: SIM115, as the step holds it
    np.savetxt(file.name, values, "%.5f", ",")
    return lambda: epoch(mx.io.CSVIter(data_csv=file.name, data_shape=values.shape[1:], batch_size=batch), data_of)()
