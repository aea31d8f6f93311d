"""Each method of `jacobian`, against a backward pass for each output element."""

import threading

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad._autograd import jacobians
from ndgrad._core.batched import Trace
from ndgrad._primitives import random
from ndgrad.gluon import nn
from tests.autograd.support import Cube, network
from tests.core.support import assert_values, variable
from tests.optable.spec import normal


def array(*shape, key=0):
    return nd.array(normal(*shape, key=key))


def by_rows(f, x):
    y, pull_back = autograd.vjp(f, x)
    rows = [pull_back(nd.array(unit.reshape(y.shape), dtype=y.dtype)).asnumpy() for unit in np.eye(y.size)]
    return np.reshape(rows, y.shape + x.shape)


@pytest.fixture
def methods(monkeypatch):
    """The names of those that gave results, other than the reverse replay."""
    used = set()

    def spy(name, method):
        def call(*args):
            if found := method(*args):
                used.add(name)
            return found

        return call

    monkeypatch.setattr(jacobians, "_by_columns", spy("forward", jacobians._by_columns))
    monkeypatch.setattr(jacobians, "_by_passes", spy("passes", jacobians._by_passes))
    return used


@pytest.fixture
def forward(monkeypatch):
    monkeypatch.setattr(jacobians, "BYTES_PER_LAUNCH", -(2**60))


def products(x):
    cube, other = x.reshape((2, 2, 3)), array(2, 3, 3)
    found = [nd.batch_dot(cube, other), nd.batch_dot(other, cube, transpose_b=True)]
    found += nd.batch_dot(cube, array(2, 2, 4), transpose_a=True), nd.dot(array(5, 3), x), nd.dot(x, x.T)
    found += nd.dot(array(3, 2), x, transpose_a=True), nd.linalg.trmm(array(3, 3), x), nd.linalg.trmm(x[:, :3], x)
    return nd.concat(*[each.reshape(-1) for each in found], dim=0)


def assigned(x):
    buffer = nd.zeros((4, 4))
    buffer[1:] = x
    buffer[::2, 1] = x[0, :2] ** 2
    buffer[nd.array([3, 3])] = x[1:] * 2
    return buffer


def convolved(x):
    y = nd.Convolution(x.reshape((1, 1, 3, 4)), array(3, 1, 2, 2), kernel=(2, 2), num_filter=3, no_bias=True)
    return nd.Pooling(y.tanh(), kernel=(2, 2))


FUNCTIONS = dict(
    identity=lambda x: x,
    broadcast=lambda x: (x.tanh() * array(2, 1, 4) + x.sum(1, keepdims=True) * x.max()).T,
    products=products,
    slices=lambda x: nd.stack(*[x[at, ::-2] * x[at - 1, 1:3] for at in range(3)]) + x[:, :2],
    lookups=lambda x: nd.cumsum(nd.take(x, nd.array([3, 0, 3]), axis=1), axis=0) + nd.sort(x)[:, 1:],
    assigned=assigned,
    softmax=lambda x: x.softmax(axis=0) + x.log_softmax(axis=1),
    convolved=convolved,
    filters=lambda x: nd.Convolution(array(2, 1, 7), x.reshape((3, 1, 4)), kernel=(4,), num_filter=3, no_bias=True),
    normed=lambda x: nd.LayerNorm(x, x[0], x[1]),
)


@pytest.mark.parametrize("method", ["reverse", "in turns", "forward"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_replays_give_the_rows_of_passes(name, method, methods, monkeypatch):
    monkeypatch.setattr(jacobians, "BYTES_PER_LAUNCH", -(2**60) if method == "forward" else 2**60)
    if method == "in turns":
        monkeypatch.setattr(jacobians, "BYTES_AT_ONCE", 700)
    f, x = FUNCTIONS[name], array(3, 4)
    assert_values(autograd.jacobian(f, x), by_rows(f, x), atol=2e-5)
    assert methods == ({"forward"} if method == "forward" else set())


@pytest.mark.parametrize("name", ["broadcast", "products", "slices", "softmax", "convolved"])
def test_hessians(name, methods):
    def f(x):
        return FUNCTIONS[name](x).sin().sum()

    x = array(3, 4)
    assert_values(autograd.hessian(f, x), by_rows(lambda x: autograd.value_and_grad(f, x)[1], x), atol=1e-4)
    assert not methods


@pytest.mark.parametrize("goes_forward", [False, True])
def test_the_rows_of_a_system_are_more_right_hand_sides(goes_forward, methods, monkeypatch):
    monkeypatch.setattr(jacobians, "BYTES_PER_LAUNCH", -(2**60) if goes_forward else 2**60)

    def f(b):
        return mx.np.linalg.solve((array(2, 3, 3) + 4 * nd.eye(3)).as_np_ndarray(), b.as_np_ndarray()).as_nd_ndarray()

    b = array(2, 3, 2)
    assert_values(autograd.jacobian(f, b), by_rows(f, b), atol=1e-6)
    assert methods == ({"forward"} if goes_forward else set())


def test_a_tall_jacobian_goes_forward_and_calls_its_function_once(methods):
    times, calls = np.linspace(0, 1, 3000), []

    def f(height, rate, unused, empty):
        calls.append(1)
        return height * nd.exp(nd.array(times) * rate), rate[:0], nd.ones(3)

    curve, nothing, constant = autograd.jacobian(f, [nd.array([2]), nd.array([-1]), nd.ones(2), nd.ones(1)[:0]])
    assert_values(curve[0], np.exp(-times)[:, None], atol=1e-6)
    assert_values(curve[1], (2 * times * np.exp(-times))[:, None], atol=1e-6)
    assert_values(curve[2], np.zeros((3000, 2)))
    assert_values(constant[1], np.zeros((3, 1)))
    assert (curve[3].shape, nothing[2].shape) == ((3000, 0), (0, 2))
    assert (methods, calls) == ({"forward"}, [1])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: nd.cbrt(x) ** 3,
        lambda x: nd.where(x > 0, nd.sqrt(x), 3 * x),
        lambda x: nd.concat(nd.sqrt(x * x), -nd.sqrt(x * x), dim=0),
        lambda x: nd.exp(1000 + x * x),
        lambda x: nd.dot(nd.array([[1, 2, 3]] * 3 + [[np.nan, 0, 0]]), x)[:3],
        lambda x: x.astype("float16") * 3,
        lambda x: (x * 1e-9).astype("float16").astype("float32"),
    ],
)
def test_where_the_directions_would_differ_it_goes_backward(f, forward, methods):
    x = nd.array([0, 1, 4])
    found = autograd.jacobian(f, x)
    np.testing.assert_allclose(found.asnumpy(), by_rows(f, x), rtol=1e-6)
    assert found.dtype == x.dtype and not methods


def test_a_backward_that_reads_its_head_gets_each_row(forward, methods):
    class Clipped(Cube):
        def backward(self, head):
            return nd.array(super().backward(head).asnumpy().clip(-5, 5))

    assert_values(autograd.jacobian(Clipped(), nd.array([1, 2, 3])), np.diag([3, 5, 5]))
    assert methods == {"passes"}


def test_an_error_that_depends_on_the_head_keeps_its_words():
    with pytest.raises(mx.MXNetError, match="no slope here"):
        autograd.jacobian(lambda x: random.only_zero_gradient(x, "no slope here"), nd.ones(5))
    assert_values(autograd.jacobian(lambda x: x * 2, nd.ones(5)), 2 * np.eye(5))


@pytest.mark.parametrize("goes_forward", [False, True])
def test_a_hybridized_block_keeps_its_draws_and_statistics(goes_forward, methods, monkeypatch):
    monkeypatch.setattr(jacobians, "BYTES_PER_LAUNCH", -(2**60) if goes_forward else 2**60)
    net, x = network(nn.Dense(5, "tanh"), nn.BatchNorm(), nn.Dropout(0.5), nn.Dense(4), hybrid=True), array(3, 2)
    net(x)
    found = []
    for differentiate in autograd.jacobian, by_rows:
        mx.random.seed(1)
        net[1].running_mean.set_data(nd.zeros(5))
        found += differentiate(net, x), net[1].running_mean.data().asnumpy()
    assert_values(found[0], found[2], atol=1e-4)
    np.testing.assert_array_equal(found[1], found[3])
    assert methods == ({"forward"} if goes_forward else set())


def test_under_record_a_jacobian_is_recorded():
    x = variable([1, 2, 3])
    with autograd.record():
        total = autograd.jacobian(lambda x: x**3, x).sum()
    total.backward()
    assert_values(x.grad, [6, 12, 18])


def test_blocks_are_arrays_of_their_own():
    first, second = autograd.jacobian(lambda x, y: x + y, [nd.ones(4), nd.ones(4)])
    first[:] = 7
    assert_values(second, np.eye(4))


def test_a_trace_keeps_only_what_varies_in_its_own_thread():
    def f(x):
        other = threading.Thread(target=lambda: x.exp())
        other.start()
        other.join()
        return [x * nd.array([1, 2]).square()]

    trace = Trace(f, nd.array([0, 0]))
    assert [each.name for each in trace.launches] == ["multiply"]
    assert_values(trace.replay(nd.array([[1, 1], [2, 3]]), {})[0], [[1, 4], [2, 12]])
