"""Several devices, each with a part of a batch, compute what one does with the whole."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn
from ndgrad.gluon.contrib.nn import SyncBatchNorm
from tests.core.support import assert_values

pytestmark = pytest.mark.cpu_only
DEVICES = [mx.cpu(at) for at in range(3)]
CUTS = slice(0, 1), slice(1, 5), slice(5, 7)
X, Y = np.random.default_rng(0).normal(3, 2, (7, 2, 3, 3)), np.arange(7) % 3


class Net(gluon.HybridBlock):
    def __init__(self, norm):
        super().__init__()
        self.first, self.conv, self.shared = norm(momentum=0.5), nn.Conv2D(2, 3, padding=1), norm(scale=False)
        self.last = nn.Dense(3)

    def hybrid_forward(self, F, x):
        y = self.shared(self.conv(self.first(x)).tanh())
        y = self.shared(F.relu(y + x) ** 2) + self.shared(x * x)  # the last call's input is there first
        return self.last((1 - y).reshape((0, -1))[:, 2:])


def ready(norm, contexts, hybrid=False):
    mx.random.seed(0)
    net, loss = Net(norm), gluon.loss.SoftmaxCELoss()
    net.initialize(mx.init.Xavier(), contexts)
    net(nd.array(X))
    for each in net, loss:
        each.hybridize(hybrid)

    def losses(at, rows):
        with autograd.record():
            return loss(net(nd.array(X[rows], contexts[at])), nd.array(Y[rows], contexts[at]))

    return net, losses


def together(forward):
    autograd.backward(losses := [forward(*each) for each in enumerate(CUTS)])
    return losses


def afterwards(forward):
    for each in (losses := [forward(*each) for each in enumerate(CUTS)]):
        each.backward()
    return losses


def backwards(forward):
    for each in reversed(losses := [forward(*each) for each in enumerate(CUTS)]):
        each.backward()
    return losses


def weighed_later(forward):
    """Each loss is a plain array, and one buffer holds each head gradient in turn."""
    losses, weights = [forward(*each) for each in enumerate(CUTS)], nd.zeros(len(X))
    with autograd.record():
        doubled = [each * 2 for each in losses]
    for each in doubled:
        weights[:] = 0.5
        each.backward(weights[: len(each)].as_in_context(each.context))
        weights[:] = 9
    return losses


def with_own_gradients(forward):
    losses = []
    for each in enumerate(CUTS):
        losses.append(forward(*each))
        losses[-1].backward(nd.ones_like(losses[-1]))
    return losses


def in_turn(forward):
    losses = []
    for each in enumerate(CUTS):
        losses.append(forward(*each))
        losses[-1].backward()
    return losses


def summed(forward):
    with autograd.record():
        losses = []
        for each in enumerate(CUTS):
            losses.append(forward(*each).as_in_context(mx.cpu(0)))
        sum(each.sum() for each in losses).backward()
    return losses


def on_threads(forward):
    def finished(each):
        (loss := forward(*each)).wait_to_read()
        return loss

    with ThreadPoolExecutor(len(CUTS)) as pool:
        autograd.backward(losses := list(pool.map(finished, enumerate(CUTS))))
    return losses


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize(
    "way", [together, afterwards, backwards, weighed_later, with_own_gradients, in_turn, summed, on_threads]
)
def test_training_is_that_of_the_whole_batch(way, hybrid):
    (whole, alone), (spread, forward) = ready(nn.BatchNorm, DEVICES[:1]), ready(SyncBatchNorm, DEVICES, hybrid)
    trainers = [gluon.Trainer(each.collect_params(), "sgd", dict(learning_rate=0.5)) for each in (whole, spread)]
    for _ in range(2):
        (want := alone(0, slice(None))).backward()
        assert_values(want, np.concatenate([each.asnumpy() for each in way(forward)]), 1e-4)
        for each in trainers:
            each.step(len(X))
    for want, got in zip(whole.collect_params().values(), spread.collect_params().values(), strict=True):
        for each in got.list_data():
            assert_values(each, want.data().asnumpy(), 1e-4, 1e-5)


def test_a_result_is_not_read_before_all_devices_have_run():
    _, forward = ready(SyncBatchNorm, DEVICES)
    for read in lambda x: x.asnumpy(), float, autograd.backward:
        with pytest.raises(mx.MXNetError, match="num_devices"):
            read(forward(0, CUTS[0]))
    assert np.isfinite(together(forward)[0].asscalar())


def test_a_backward_pass_needs_the_losses_of_all():
    _, forward = ready(SyncBatchNorm, DEVICES)
    losses = [forward(*each) for each in enumerate(CUTS)]
    with pytest.raises(mx.MXNetError, match="losses of all"):
        autograd.backward(losses[1:], retain_graph=True)
    losses[0].backward()
    with pytest.raises(mx.MXNetError, match="only some"):
        forward(0, CUTS[0])


def test_no_step_and_no_gradient_lacks_a_devices_backward():
    net, forward = ready(SyncBatchNorm, DEVICES)
    trainer = gluon.Trainer(net.collect_params(), "sgd")
    of_gradients = net.last.weight.list_grad, lambda: net.last.weight.list_data()[0].grad
    for read in lambda: trainer.step(1, ignore_stale_grad=True), trainer.allreduce_grads, *of_gradients:
        together(forward)
        forward(0, CUTS[0]).backward()
        with pytest.raises(mx.MXNetError, match="only some"):
            read()


def test_a_call_that_is_put_off_gets_its_arguments_as_they_were():
    norm, columns = SyncBatchNorm(in_channels=2), np.array([1])
    norm.initialize(ctx=DEVICES[:2])
    with autograd.record():
        picked = norm(nd.array([[1, -1]]))[:, columns].copyto(DEVICES[1])
        columns[:] = 0
        norm(nd.array([[-1, 1]], DEVICES[1]))
    assert picked.context == DEVICES[1]
    assert_values(picked, [[-1]], 1e-4)


def test_the_operator_gives_the_statistics_and_second_derivatives():
    def results(parts, ndev):
        for each in parts:
            each.attach_grad()
        with autograd.record():
            outputs = [
                nd.contrib.SyncBatchNorm(
                    x, *[nd.ones(2, x.context) for _ in range(4)], 0.1, ndev=ndev, output_mean_var=True
                )
                for x in parts
            ]
            slopes = autograd.grad([y**3 for y, _, _ in outputs], parts, create_graph=True)
            autograd.backward([each**2 for each in slopes])
        return np.concatenate([each.grad.asnumpy() for each in parts]), *[each.asnumpy() for each in outputs[0][1:]]

    parts = [nd.array(X[rows], place) for rows, place in zip(CUTS, DEVICES, strict=True)]
    for got, want in zip(results(parts, 3), results([nd.array(X)], 1), strict=True):
        np.testing.assert_allclose(got, want, 1e-3, 1e-4)
