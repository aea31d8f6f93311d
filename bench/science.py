"""Work with no network: a Gaussian process's likelihood, and the Jacobians and Hessians of functions.

This module also runs in MXNet's environment, so it imports NumPy alone.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

GAUSSIAN_PROCESS, JACOBIANS = "Gaussian process", "Jacobians"
FEATURES = 4
Step = Callable[[], list[Any]]


@dataclass
class GaussianProcess:
    """The negative log likelihood under an RBF kernel, and its gradient for the logarithms of the hyperparameters."""

    points: int
    dtype: str
    group: str = GAUSSIAN_PROCESS
    numpy: None = None

    @property
    def name(self) -> str:
        return f"likelihood {self.points} points, {self.dtype}"

    def arrays(self) -> list[np.ndarray]:
        """The points and their targets; then a length scale for each feature, the variance and the noise."""
        random = np.random.RandomState(0)
        x = random.standard_normal((self.points, FEATURES))
        y = np.sin(x).sum(1, keepdims=True) + 0.1 * random.standard_normal((self.points, 1))
        logarithms = np.log(np.linspace(0.8, 1.4, FEATURES))[None], np.zeros((1, 1)), np.log([[0.1]])
        return [each.astype(self.dtype) for each in (x, y, *logarithms)]

    def in_mxnet(self, mx: Any) -> Step:
        nd = mx.nd
        x, y, *trained = (nd.array(each, dtype=self.dtype) for each in self.arrays())
        identity, (scales, variance, noise) = nd.eye(self.points, dtype=self.dtype), trained
        for each in trained:
            each.attach_grad()

        def step() -> list[Any]:
            with mx.autograd.record():
                z = x / nd.exp(scales)
                squares = (z * z).sum(1, keepdims=True)
                distances = squares + squares.T - 2 * nd.dot(z, z.T)
                factor = nd.linalg.potrf(nd.exp(variance - 0.5 * distances) + nd.exp(noise) * identity)
                whitened = nd.linalg.trsm(factor, y)
                loss = 0.5 * (whitened * whitened).sum() + nd.linalg.sumlogdiag(factor) + self.constant
            loss.backward()
            nd.waitall()  # MXNet only queues its work
            return [loss, *[each.grad for each in trained]]

        return step

    def in_torch(self, torch: Any) -> Step:
        x, y, *trained = map(torch.tensor, self.arrays())
        identity = torch.eye(self.points, dtype=x.dtype)
        scales, variance, noise = (each.requires_grad_() for each in trained)

        def step() -> list[Any]:
            z = x / torch.exp(scales)
            squares = (z * z).sum(1, keepdim=True)
            distances = squares + squares.T - 2 * (z @ z.T)
            factor = torch.linalg.cholesky(torch.exp(variance - 0.5 * distances) + torch.exp(noise) * identity)
            whitened = torch.linalg.solve_triangular(factor, y, upper=False)
            loss = 0.5 * (whitened * whitened).sum() + factor.diagonal().log().sum() + self.constant
            return [loss, *torch.autograd.grad(loss, trained)]

        return step

    @property
    def constant(self) -> float:
        return self.points / 2 * math.log(2 * math.pi)

    def step(self, name: str, library: Any, _device: str) -> Step:
        return self.in_torch(library) if name == "torch" else self.in_mxnet(library)


@dataclass
class Derivatives:
    """The `jacobian` or the `hessian` of `function(library, x, *constants)` for `x`, whose shape comes first."""

    kind: str
    title: str
    function: Callable[..., Any]
    shapes: list[tuple[int, ...]]
    group: str = JACOBIANS
    numpy: None = None

    @property
    def name(self) -> str:
        return f"{self.kind} {self.title}"

    def step(self, name: str, library: Any, _device: str) -> Step:
        random = np.random.RandomState(0)
        values = [(random.standard_normal(shape) / math.sqrt(shape[0])).astype("float32") for shape in self.shapes]
        if name == "ndgrad":
            module, make, differentiate = library.np, library.np.array, getattr(library.autograd, self.kind)
        else:
            module, make = library, library.tensor
            differentiate = getattr(library.autograd.functional, self.kind)
            differentiate = functools.partial(differentiate, vectorize=name == "vectorized")
        x, *constants = map(make, values)
        return lambda: [differentiate(lambda x: self.function(module, x, *constants), x)]


def layers(library: Any, x: Any, *weights: Any) -> Any:
    for weight in weights:
        x = library.tanh(x @ weight)
    return x


def of_weights(library: Any, weight: Any, x: Any, last: Any) -> Any:
    return library.tanh(x @ weight) @ last


def residuals(library: Any, p: Any, times: Any, targets: Any) -> Any:
    """Of a damped wave that is fitted to points."""
    return p[0] * library.exp(-p[1] * times) * library.sin(p[2] * times + p[3]) + p[4] - targets


def rosenbrock(_: Any, x: Any) -> Any:
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def logistic_loss(library: Any, weights: Any, data: Any) -> Any:
    return library.log1p(library.exp(-(data @ weights))).sum()


def energy(library: Any, x: Any, *weights: Any) -> Any:
    return (layers(library, x, *weights) ** 2).sum()


def through_layers(kind: str, form: str, *widths: int) -> Derivatives:
    shapes = [widths[:1], *itertools.pairwise(widths)]
    rows = widths[-1] if kind == "jacobian" else widths[0]
    return Derivatives(kind, f"{form} {rows}x{widths[0]}, MLP", layers if kind == "jacobian" else energy, shapes)


def science() -> Iterator[GaussianProcess | Derivatives]:
    for dtype in "float32", "float64":
        yield from (GaussianProcess(points, dtype) for points in (200, 500, 1000, 2000))
    yield Derivatives("jacobian", "tall 2000x5, curve fit", residuals, [(5,), (2000,), (2000,)])
    yield through_layers("jacobian", "tall", 16, 128, 1024)
    yield through_layers("jacobian", "wide", 1024, 128, 16)
    yield Derivatives("jacobian", "wide 80x4096, weights", of_weights, [(64, 64), (8, 64), (64, 10)])
    yield through_layers("jacobian", "square", 10, 32, 10)
    yield through_layers("jacobian", "square", 500, 500, 500)
    yield Derivatives("hessian", "square 100x100, Rosenbrock", rosenbrock, [(100,)])
    yield Derivatives("hessian", "square 200x200, logistic loss", logistic_loss, [(200,), (1000, 200)])
    yield through_layers("hessian", "square", 64, 128, 128, 8)
