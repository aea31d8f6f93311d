"""A value whose graph was freed is an error to differentiate through, until an update makes it a constant."""

import sys

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from tests.core.support import assert_values, variable


class Double(autograd.Function):
    def forward(self, x):
        return x * 2

    def backward(self, head):
        return head * 2


def hybridized(function):
    block = gluon.nn.HybridLambda(function)
    block.hybridize()
    return block


def assigned(value):
    buffer = nd.zeros(2)
    buffer[:1] = value
    return buffer.sum()


def added(value):
    total = nd.zeros(1)
    total += value
    return total


def added_to_row(value):
    rows = nd.zeros((2, 1))
    rows[0] += value
    return rows.sum()


# Each gives `w` times a multiple of the value.
USES = {
    "directly": lambda y, w: y * w,
    "after other operators": lambda y, w: nd.sum(y.reshape((1, 1)) * 2 + 0) * w,
    "in a Function": lambda y, w: Double()(y) * w,
    "in a graph": lambda y, w: hybridized(lambda F, y, w: y * w)(y, w),
    "before a graph's result": lambda y, w: hybridized(lambda F, y: y * 2)(y) * w,
    "in a checkpoint": lambda y, w: autograd.checkpoint(nd.multiply, y, w),
    "assigned": lambda y, w: assigned(y) * w,
    "added to a row": lambda y, w: added_to_row(y) * w,
    "added in place": lambda y, w: added(y) * w,
}
UPDATES = {
    "in place": lambda x: x.__isub__(1),
    "element": lambda x: x.__setitem__(0, 7),
    "view": lambda x: x.detach().reshape((1, 1)).__setitem__(slice(None), 7),
    "optimizer": lambda x: nd.sgd_update(x, x.grad, lr=0.5, out=x),
    "fused step": lambda x: mx.optimizer.SGD().update(0, x, x.grad, None),
}


def freed_square(x):
    with autograd.record():
        y = x * x
    y.backward()
    return y


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_before_an_update_it_is_refused_and_after_one_it_is_a_constant(use):
    x, w = variable([3]), variable([5])
    y = freed_square(x)
    w[:] = 2  # not behind `y`
    with autograd.record():
        loss = use(y, w)
    with pytest.raises(mx.MXNetError, match=r"retain_graph.*detach"):
        loss.backward()
    assert (float(x.grad), float(w.grad)) == (6, 0)
    x -= 1
    with autograd.record():
        loss = use(y, w)
    loss.backward()
    assert (float(x.grad), float(w.grad)) == (6, float(loss) / 2)


@pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)
def test_any_write_is_an_update(update):
    x = variable([3])
    y = freed_square(x)
    update(x)
    with autograd.record():
        loss = y * x
    loss.backward()
    assert_values(x.grad, [9])


def test_a_variable_that_was_replaced_counts_as_updated():
    x = variable([3])
    y = freed_square(x)
    x = variable([2])
    with autograd.record():
        loss = y * x
    loss.backward()
    assert_values(x.grad, [9])


def test_updating_a_discriminator_does_not_make_the_generators_output_a_constant():
    generator, discriminator = [variable([1]) for _ in range(70)], [variable([1]) for _ in range(70)]
    with autograd.record():
        fake = nd.add_n(*generator) * 2
        loss = nd.add_n(*discriminator) * fake
    loss.backward()
    for each in discriminator:
        each -= each.grad
    with autograd.record():
        loss = nd.add_n(*discriminator) * fake
    with pytest.raises(mx.MXNetError, match="retain_graph"):
        loss.backward()


@pytest.mark.parametrize(
    "cut", [nd.BlockGrad, nd.NDArray.detach, lambda y: (y > 0) * 9, lambda y: nd.array(y.asnumpy())]
)
def test_a_use_that_has_no_gradient_is_allowed(cut):
    x = variable([3])
    y = freed_square(x)
    with autograd.record():
        loss = cut(y) * x
    loss.backward()
    assert_values(x.grad, [9])


def test_grad_may_ask_for_a_variable_that_was_not_behind_it():
    x, w = variable([3]), variable([5])
    y = freed_square(x)
    with autograd.record():
        loss = y * w * x
    assert_values(autograd.grad(loss, w, retain_graph=True)[0], [27])
    with pytest.raises(mx.MXNetError, match="retain_graph"):
        autograd.grad(loss, x)


@pytest.mark.cpu_only
def test_a_running_total_of_losses_keeps_no_chain():
    x, total, in_place = variable([3]), nd.zeros(1), nd.zeros(1)
    before = sys.getallocatedblocks()
    with autograd.record():
        for _ in range(2000):
            y = freed_square(x)
            total = total + y
            in_place += y
    assert float(total) == float(in_place) == 18000
    assert sys.getallocatedblocks() - before < 1500


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("layer", [gluon.rnn.LSTM, gluon.rnn.GRU, gluon.rnn.LSTMCell])
def test_truncated_backpropagation_needs_no_detach(layer, hybrid):
    def train(cut):
        net = layer(3, input_size=2)
        net.initialize(mx.init.Constant(0.3))
        net.hybridize(hybrid)
        trainer, states = gluon.Trainer(net.collect_params(), "sgd"), net.begin_state(batch_size=1)
        for step in range(3):
            with autograd.record():
                x = nd.full((1, 2) if layer is gluon.rnn.LSTMCell else (4, 1, 2), step - 0.5)
                out, states = net(x, list(map(cut, states)))
                states = [each * 0.9 for each in states]  # which no backward pass reaches
            out.backward()
            trainer.step(1)
        return np.concatenate([each.data().asnumpy().ravel() for each in net.collect_params().values()])

    np.testing.assert_allclose(train(lambda x: x), train(nd.NDArray.detach), rtol=1e-6)


def test_an_inner_gradient_remembers_the_variables_behind_its_target():
    x = variable([3])
    with autograd.record():
        w = x * 1
        for _ in range(3):
            w = w - 0.25 * autograd.grad(inner := w * w, w)[0]
        again = inner * x
    with pytest.raises(mx.MXNetError, match="retain_graph"):
        again.backward()
    x -= 1
    with autograd.record():
        again = inner * x
    again.backward()
    assert_values(x.grad, [0.75**2])
