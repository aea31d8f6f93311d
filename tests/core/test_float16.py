"""Python numbers and slopes do not pass through float16."""

import numpy as np
import pytest

from ndgrad import autograd, gluon, nd
from tests.core.support import assert_values, variable

eager_and_hybrid = pytest.mark.parametrize("hybrid", [False, True], ids=["eager", "hybrid"])


def run(function, values, head, hybrid):
    x, block = variable(values, dtype="float16"), gluon.nn.HybridLambda(function)
    block.hybridize(hybrid)
    with autograd.record():
        y = block(x)
    y.backward(nd.full(y.shape, head, dtype="float16"))
    assert y.dtype == x.grad.dtype == np.float16
    return y, x.grad


@eager_and_hybrid
@pytest.mark.parametrize(
    "function, at, head, value, slope",
    [
        (lambda F, x: x * 2.0**17, 2**-9, 2**-9, 256, 256),
        (lambda F, x: x / 1e5, 5e4, 1e4, 0.5, 0.1),
        (lambda F, x: x * 1e-9, 6e4, 6e4, 6e-5, 6e-5),
        (lambda F, x: 1e5 - x, 6e4, 1, 4e4, -1),
        (lambda F, x: 1e6 / x, 100, 1, 1e4, -100),
        (lambda F, x: x - 2049, 2048, 1, -1, 1),
        (lambda F, x: F.maximum(x, 1e-8), 0, 1, 0, 0),
        (lambda F, x: F.clip(x, 0, 0.9999), 1, 1, 1, 0),
        (lambda F, x: F.contrib.gradientmultiplier(x, scalar=1e5), 1, 2**-10, 1, 1e5 / 1024),
        (lambda F, x: 1 / x, 2**-9, 2**-8, 512, -1024),
        (lambda F, x: F.arctan(x), 1000, 4096, np.arctan(1000), 4096 / 1000001),
        (lambda F, x: F.tanh(x), 5, 4096, 1, 4096 / np.cosh(5) ** 2),
        (lambda F, x: F.sigmoid(x), 10, 4096, 1, 4096 * np.exp(-10)),
        (lambda F, x: F.exp(x), -20, 2**15, 0, 2**15 * np.exp(-20)),
        (lambda F, x: F.rsqrt(x), 2**-14, 2**-14, 128, -64),
        (lambda F, x: x**-2.5, 2**-6, 2**-12, 2**15, -1280),
    ],
)
def test_values_and_gradients(function, at, head, value, slope, hybrid):
    y, gradient = run(function, [at], head, hybrid)
    assert_values(y, [value], rtol=2e-3)
    assert_values(gradient, [slope], rtol=2e-3)


def test_in_place():
    x = nd.array([2**-9], dtype="float16")
    x *= 2**17
    assert_values(x, [256])


def test_the_terms_of_a_broadcast_gradient_are_not_rounded():
    data = nd.full(4096, 2**-14, dtype="float16")
    _, gradient = run(lambda F, x: F.broadcast_mul(x, data), [1], 2**-14, False)
    assert_values(gradient, [2**-16])


def test_comparisons():
    x = nd.array([0.1, 0, np.inf], dtype="float16")
    assert_values(nd.stack(x == 0.1, x < 1e-10, x > 1e5), np.eye(3))


def test_a_second_derivative():
    x = variable([8], dtype="float16")
    with autograd.record():
        [slope] = autograd.grad(nd.sigmoid(x), x, nd.array([4096], dtype="float16"), create_graph=True)
    slope.backward()
    assert_values(x.grad, [-4096 * np.exp(-8)], rtol=3e-3)
