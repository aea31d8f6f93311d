import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad._core.storage import memory_stats
from ndgrad.gluon import nn
from tests.autograd.support import network
from tests.core.support import assert_values, settled_bytes, variable
from tests.optable.spec import normal


@pytest.mark.parametrize("hybrid", [False, True])
def test_masks_statistics_and_gradients_are_as_without_it(hybrid):
    def train(call):
        mx.random.seed(3)
        parts = [network(nn.Dense(4), nn.BatchNorm(), nn.Dropout(0.5), hybrid=hybrid) for _ in range(2)]
        x = variable(normal(5, 3))
        for _ in range(2):
            with autograd.record():
                y = call(lambda x: call(parts[1], call(parts[0], x).tanh()).sin(), x)
            y.backward(retain_graph=True)
            y.backward()
        states = [each for net in parts for each in (net[0].weight.grad(), net[1].running_mean.data())]
        return y, x.grad, *states, nd.random.uniform()

    for got, expected in zip(train(autograd.checkpoint), train(lambda f, x: f(x)), strict=True):
        assert_values(got, expected.asnumpy(), atol=1e-6)


@pytest.mark.cpu_only
def test_the_tape_holds_only_the_ends():
    def held_by(f):
        before = settled_bytes()
        with autograd.record():
            y = f(x)
        return (memory_stats()[0] - before) / (4 * y.size)

    def chain(x):
        for _ in range(20):
            x = x.tanh()
        return x

    x = variable(np.ones(4096))
    assert (held_by(chain), held_by(autograd.checkpoint(chain))) == (20, 1)


def test_results_that_it_finds_by_itself_and_several_outputs():
    def f(x):
        memory = x.exp()
        found = autograd.checkpoint(
            lambda a, by: dict(same=a, both=(a * memory * by, a.argmax(axis=0))), x * memory, by=2
        )
        return found["same"] + found["both"][0] * memory

    assert autograd.gradcheck(f, nd.array(normal(3)), order=2)


def test_a_write_to_an_argument_does_no_harm():
    x, scale = variable([1, 2]), nd.array([3, 4])
    with autograd.record():
        y = autograd.checkpoint(lambda x, scale: x * scale, x, scale)
    scale[:] = 0
    y.backward()
    assert_values(x.grad, [3, 4])


@pytest.mark.parametrize("change", [lambda found: found[0].__imul__(2), lambda found: found.append(variable([3]))])
def test_a_change_in_what_it_reads_is_an_error(change):
    x, found = variable([1]), [variable([3])]
    with autograd.record():
        y = autograd.checkpoint(lambda x: x * found[-1], x)
    change(found)
    with pytest.raises(mx.MXNetError, match="gave other results"):
        y.backward()


def test_unrecorded_it_only_calls():
    assert_values(autograd.checkpoint(nd.sqrt, nd.array([4])), [2])


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("start, mask", [(0, 0), (1, -1e9), (1, -np.inf)])
def test_a_change_is_noticed_behind_zeros_and_beside_a_mask(hybrid, start, mask):
    net, x = network(nn.Dense(2, in_units=1), hybrid=hybrid), variable([[start]])
    with autograd.record():
        y = autograd.checkpoint(lambda x: net(x) + nd.array([[0, mask]]), x)
    y.backward(retain_graph=True)
    net[0].weight.data()[:] += 1e-6
    with pytest.raises(mx.MXNetError, match="gave other results"):
        y.backward()


def test_a_loop_variable_that_has_moved_on_is_noticed():
    y = variable([0])
    with autograd.record():
        for factor in 2, 3:
            y = autograd.checkpoint(lambda x: x * factor, y)  # noqa: B023
    with pytest.raises(mx.MXNetError, match="gave other results"):
        y.backward()


def test_a_graph_that_is_compiled_in_one_run_only():
    net, x = network(nn.Dense(30, "tanh"), nn.BatchNorm(), nn.Dropout(0.5), hybrid=True), variable(normal(9, 7))
    with autograd.record():
        y = autograd.checkpoint(net, x).square()
    with autograd.detect_anomaly():
        y.backward()
    assert x.grad.asnumpy().all()
