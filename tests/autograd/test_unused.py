"""What the loss does not use contributes nothing, and what it uses at a pole is never taken for flat."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from tests.core.support import assert_values, variable

INF, NAN = np.inf, np.nan


def hybridized(function):
    block = gluon.nn.HybridLambda(function)
    block.hybridize()
    return block


def eager(*stages):
    return [lambda x, stage=stage: stage(nd, x) for stage in stages]


def joined(*stages):
    def both(F, x):
        for stage in stages:
            x = stage(F, x)
        return x

    return both


# Each runs two stages, with or without the border of a recorded call between them.
WAYS = {
    "eager": eager,
    "hybridized": lambda *stages: [hybridized(joined(*stages))],
    "hybridized apart": lambda *stages: map(hybridized, stages),
    "first hybridized": lambda first, second: [hybridized(first), *eager(second)],
    "second hybridized": lambda first, second: [*eager(first), hybridized(second)],
    "checkpoints": lambda *stages: map(autograd.checkpoint, eager(*stages)),
    "bound": None,
}
every_way = pytest.mark.parametrize("way", WAYS)


def gradient(way, first, second, values, dtype="float32"):
    x = variable(values, dtype=dtype)
    if way == "bound":
        bound = second(mx.sym, first(mx.sym, mx.sym.var("x"))).bind(x.context, [x.detach()], [x.grad])
        bound.forward(True)
        bound.backward()
        return x.grad.asnumpy()
    with autograd.record():
        y = x
        for stage in WAYS[way](first, second):
            y = stage(y)
    y.backward()
    return x.grad.asnumpy()


UNARY = """abs arccos arccosh arcsin arcsinh arctan arctanh cbrt cos cosh erf erfinv exp expm1 gamma gammaln log log10
log1p log2 rcbrt reciprocal rsqrt sigmoid sin sinh sqrt square tan tanh"""
JUNK = [-INF, -2, -1, 0, 1, 2, 1e30, INF, NAN]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("name", UNARY.split())
def test_an_unused_element_gets_zero_in_two_orders(name, dtype):
    with np.errstate(over="ignore"):
        x = variable([0.5 + (name == "arccosh"), *JUNK], dtype=dtype)
    with autograd.record():
        [slope] = autograd.grad(getattr(nd, name)(x)[0] ** 2, x, create_graph=True)
    slope.backward()
    for each in slope.asnumpy(), x.grad.asnumpy():
        assert np.isfinite(each[0]) and not each[1:].any()


@pytest.mark.parametrize("name", ["multiply", "divide", "power", "hypot", "arctan2", "mod", "fmod", "copysign"])
@pytest.mark.numpy_mode
def test_unused_pairs_get_zero(name):
    a, b = (mx.np.array([1.5, *each.ravel()]) for each in np.meshgrid(JUNK, JUNK))
    a.attach_grad()
    b.attach_grad()
    with autograd.record():
        y = getattr(mx.np, name)(a, b)[0]
    y.backward()
    assert not a.grad.asnumpy()[1:].any() and not b.grad.asnumpy()[1:].any()


def root(F, x):
    return F.sqrt(x)


def doubled_pixels(F, y):
    return F.Convolution(y.reshape((1, 1, 2)), F.ones((1, 1, 1)) * 2, kernel=(1,), num_filter=1, no_bias=True)


MASKS = {
    "where": (lambda F, y: F.square(F.where(y > 0, y, F.zeros_like(y))), [0, 1]),
    "slice": (lambda F, y: F.square(F.slice_axis(y, 0, 1, 2)), [0, 1]),
    "take": (lambda F, y: F.square(F.take(y, F.ones(1))), [0, 1]),
    "zero weight": (lambda F, y: F.square(y) * F.arange(2), [0, 1]),
    "relu": (lambda F, y: F.square(F.relu(y - 1)), [0, 0.5]),
    "entropy": (lambda F, y: F.where(y > 0, y * F.log(y), F.zeros_like(y)), [0, (np.log(2) + 1) / 4]),
    "row of a softmax": (
        lambda F, y: F.square(F.slice(F.softmax(F.stack(y, y * 0 + 2, axis=1)), (1, 0), (2, 1))),
        [0, 1 / 16],
    ),
    "row of a product": (
        lambda F, y: F.square(F.slice_axis(F.dot(y.reshape((2, 1)), F.ones((1, 3))), 0, 1, 2)),
        [0, 3],
    ),
    "pixel of a convolution": (lambda F, y: F.square(F.slice_axis(doubled_pixels(F, y), 2, 1, 2)), [0, 4]),
}


@every_way
@pytest.mark.parametrize("mask", MASKS)
def test_a_masked_pole_gets_zero(mask, way):
    second, wanted = MASKS[mask]
    np.testing.assert_allclose(gradient(way, root, second, [0, 4]), wanted, rtol=1e-5)


# At 0, each has an infinite slope and then a zero one. The whole has a slope that is not zero.
HIDDEN = {
    "cube": (lambda F, x: F.cbrt(x), lambda F, y: y**3),
    "square": (root, lambda F, y: F.square(2 * y)),
    "product": (root, lambda F, y: y * y),
    "power": (lambda F, x: x**0.25, lambda F, y: y**4.0),
    "cosine": (root, lambda F, y: F.cos(y)),
    "cancelling": (lambda F, x: F.cbrt(x), lambda F, y: y - F.sin(y)),
    "exponential": (lambda F, x: F.log(x), lambda F, y: F.exp(y)),
    "softmax": (lambda F, x: F.log(x + F.arange(2)), lambda F, y: F.slice_axis(F.softmax(y), 0, 0, 1)),
    "reciprocal": (lambda F, x: 1 / x, lambda F, y: 1 / y),
    "arc": (lambda F, x: F.arccos(1 - x), lambda F, y: F.cos(y)),
    "gamma": (lambda F, x: F.gamma(x), lambda F, y: 1 / y),
    "slice": (root, lambda F, y: F.square(F.slice_axis(y.reshape((1, 2)), 1, 0, 1))),
    "sum": (root, lambda F, y: F.square(F.sum(y))),
    "inner product": (root, lambda F, y: F.dot(y, y)),
    "two products": (root, lambda F, y: F.square(F.dot(F.dot(y.reshape((1, 2)), F.ones((2, 2))), F.ones((2, 2))))),
    "convolution": (root, lambda F, y: F.square(doubled_pixels(F, y))),
    "prod": (root, lambda F, y: F.prod(F.tile(F.slice_axis(y, 0, 0, 1), 2))),
}


@every_way
@pytest.mark.parametrize("name", HIDDEN)
def test_a_used_pole_is_not_taken_for_flat(name, way):
    assert not np.isfinite(gradient(way, *HIDDEN[name], [0, 0])[0])


@pytest.mark.parametrize("name", HIDDEN)
def test_nor_by_jvp(name):
    first, second = HIDDEN[name]
    _, slope = autograd.jvp(lambda x: second(nd, first(nd, x)), nd.zeros(2), nd.ones(2))
    assert not np.isfinite(slope.asnumpy().flat[0])


@pytest.mark.parametrize("squash", [nd.tanh, nd.sigmoid])
def test_a_second_derivative_ignores_an_unused_pole_behind_a_fused_slope(squash):
    x = variable([np.inf, 4])
    with autograd.record():
        slope = autograd.grad(squash(nd.sqrt(1 / x))[1], x, create_graph=True)[0]
    slope.backward()
    assert x.grad.asnumpy()[0] == 0 < x.grad.asnumpy()[1]


def test_a_used_pole_spoils_no_other_element():
    np.testing.assert_allclose(gradient("eager", root, lambda F, y: y * y, [0, 4, 9], "float16"), [NAN, 1, 1], 1e-3)


def test_a_function_counts_as_using_its_input():
    class Square(autograd.Function):
        def forward(self, x):
            self.x = x
            return x * x

        def backward(self, head):
            return head * 2 * self.x

    assert np.isnan(gradient("eager", root, lambda _, y: Square()(y), [0])).all()


@every_way
def test_a_constant_zero_factor_stops_an_infinite_gradient(way):
    assert gradient(way, lambda F, x: x * F.arange(2), root, [5, 4]).tolist() == [0, 0.25]


def test_an_overflow_is_flat_only_if_the_result_is():
    assert gradient("eager", lambda F, x: F.exp(-x), lambda F, y: 1 / (1 + y), [-1000]) == [0]
    assert np.isnan(gradient("eager", lambda F, x: F.exp(x), lambda F, y: F.log(1 + y), [1000])).all()


def test_a_gradient_that_passes_through_zero_has_its_derivative():
    x = variable([0])
    with autograd.record():
        [slope] = autograd.grad(nd.square(nd.exp(x) - 1), x, create_graph=True)
    slope.backward()
    assert_values(slope, [0])
    assert_values(x.grad, [2])
