"""Gluon programs that MXNet got wrong, the founding one first."""

import numpy as np
import pytest

from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn
from tests.core.support import assert_values, variable
from tests.gluon.test_block import both_ways
from tests.optable.spec import normal


class Selector(gluon.HybridBlock):
    def __init__(self, axis, by_index, **options):
        super().__init__(**options)
        self.axis, self.by_index = axis, by_index
        with self.name_scope():
            self.conv, self.dense = nn.Conv1D(4, 3, padding=2, dilation=2), nn.Dense(1)

    def hybrid_forward(self, F, series, wanted):
        hidden = self.conv(series.transpose((0, 2, 1))).transpose((0, 2, 1))
        return self.dense(F.take(hidden, wanted, self.axis) if self.by_index else hidden.slice_axis(self.axis, 1, 3))


@both_ways
@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_take_after_a_dilated_conv1d_equals_slice_axis(axis, hybrid):
    sliced = Selector(axis, False)
    sliced.initialize()
    taken = Selector(axis, True, params=sliced.collect_params())
    taken.hybridize(hybrid)
    series, found = variable(normal(4, 5, 2)), []
    for net in sliced, taken, taken, taken:
        with autograd.record():
            out = net(series, nd.array([1, 2]))
            loss = gluon.loss.L2Loss()(out, nd.ones_like(out))
        loss.backward()
        found.append([each.asnumpy() for each in (series.grad, *[p.grad() for p in net.collect_params().values()])])
        for got, want in zip(found[-1], found[0], strict=True):
            assert want.any()
            np.testing.assert_allclose(got, want, rtol=1e-6)


@pytest.mark.parametrize("req", ["write", "add"])
def test_nothing_leaks_from_one_pass_into_the_next(req):
    layer, total = nn.Dense(3, in_units=1), 0
    layer.initialize()
    layer.collect_params().setattr("grad_req", req)
    for picks in [0, 2], [1, 1], [2, 2]:
        with autograd.record():
            out = layer(nd.ones((1, 1))).take(nd.array(picks), axis=1)
        out.backward()
        total = np.bincount(picks, minlength=3) + total * (req == "add")
        assert_values(layer.bias.grad(), total)


@pytest.mark.parametrize("uses", [2, 11])
def test_a_layer_used_many_times_adds_up(uses):
    layer = nn.Dense(1, in_units=1, weight_initializer="ones")
    layer.initialize()
    layer.collect_params().setattr("grad_req", "add")
    for _ in range(2):
        with autograd.record():
            state = nd.ones((1, 1))
            for _ in range(uses):
                state = layer(state)
        state.backward()
    assert float(layer.weight.grad()) == float(layer.bias.grad()) == 2 * uses


@both_ways
@pytest.mark.parametrize("backward_calls", [1, 3])
def test_batchnorm_adds_its_gradients_and_moves_once(backward_calls, hybrid):
    layer, values, head = nn.BatchNorm(momentum=0.75), normal(9, 2) + 3, normal(9, 2, key=1)
    layer.initialize()
    layer.collect_params().setattr("grad_req", "add")
    layer.hybridize(hybrid)
    with autograd.record():
        out = layer(nd.array(values))
    for _ in range(backward_calls):
        out.backward(nd.array(head), retain_graph=True)
    assert_values(layer.running_mean.data(), values.mean(0) / 4)
    assert_values(layer.gamma.grad(), backward_calls * (head * out.asnumpy()).sum(0), rtol=1e-4)
    assert_values(layer.beta.grad(), backward_calls * head.sum(0))


@both_ways
def test_gradients_in_predict_mode(hybrid):
    net, x = nn.HybridSequential(), variable(normal(3, 2))
    net.add(nn.BatchNorm(in_channels=2, epsilon=0), nn.Dropout(0.5))
    net.initialize()
    net[0].running_var.set_data(nd.array([4, 16]))
    net.hybridize(hybrid, static_alloc=True, static_shape=True)
    for _ in range(2):
        with autograd.record(train_mode=False):
            out = net(x)
        out.backward(train_mode=False)
        assert_values(x.grad, [[0.5, 0.25]] * 3)


def test_a_float16_embedding_counts_every_use():
    table = nn.Embedding(2, 1, dtype="float16")
    table.initialize()
    with autograd.record():
        out = table(nd.zeros(6000))
    out.backward()
    assert_values(table.weight.grad(), [[6000], [0]])
