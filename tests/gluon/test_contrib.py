"""The blocks and functions of `contrib`. tests/compat/test_contrib.py compares them with MXNet's."""

import pickle

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.gluon.contrib import data, nn, rnn
from tests.optable.spec import normal


def array(*shape, key=0):
    return nd.array(normal(*shape, key=key))


def assert_close(got, want):
    np.testing.assert_allclose(got.asnumpy(), want.asnumpy(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", [nn.Concurrent, nn.HybridConcurrent])
def test_branches_join_along_their_axis_also_in_a_slice(kind):
    net, x = kind(axis=0), array(2, 3)
    net.add(nn.Identity(), gluon.nn.Activation("relu"), gluon.nn.Activation("tanh"))
    net.hybridize()
    assert_close(net(x), nd.concat(x, x.relu(), x.tanh(), dim=0))
    assert_close(pickle.loads(pickle.dumps(net[1:]))(x), nd.concat(x.relu(), x.tanh(), dim=0))


@pytest.mark.parametrize("factors", [(3,), (2, 3), (2, 1, 3)])
def test_pixel_shuffle(factors):
    rank, count = len(factors), int(np.prod(factors))
    x = array(2, 2 * count, *range(2, 2 + rank))
    y = getattr(nn, f"PixelShuffle{rank}D")(factors)(x)
    for at, offsets in enumerate(np.ndindex(factors)):
        assert_close(y[(..., *map(slice, offsets, [None] * rank, factors))], x[:, at::count])
    with pytest.raises(mx.MXNetError, match="factor"):
        getattr(nn, f"PixelShuffle{rank}D")((2,) * 4)


@pytest.mark.parametrize("hybrid", [False, True])
def test_sync_batch_norm_on_one_device_is_batch_norm(hybrid):
    seen = []
    for layer in nn.SyncBatchNorm(momentum=0.5), gluon.nn.BatchNorm(momentum=0.5):
        x = array(4, 3, 2)
        x.attach_grad()
        layer.initialize()
        layer.hybridize(hybrid)
        with autograd.record():
            y = layer(x)
        y.backward(array(4, 3, 2, key=1))
        seen.append([y, x.grad, layer.gamma.grad(), layer.running_var.data(), layer(x)])
    for got, want in zip(*seen, strict=True):
        assert_close(got, want)


def test_sparse_embedding_has_a_row_sparse_gradient():
    layer = nn.SparseEmbedding(3, 2)
    layer.initialize()
    with autograd.record():
        rows = layer(nd.array([2, 0, 2]))
    rows.backward()
    assert_close(rows, layer.weight.data()[[2, 0, 2]])
    assert layer.weight.grad().indices.asnumpy().tolist() == [0, 2]
    assert layer.weight.grad().asnumpy().tolist() == [[1, 1], [0, 0], [2, 2]]


def test_interval_sampler():
    for sampler, order in (
        (data.IntervalSampler(7, 3), [0, 3, 6, 1, 4, 2, 5]),
        (data.IntervalSampler(7, 3, False), [0, 3, 6]),
    ):
        assert (list(sampler), len(sampler)) == (order, len(order))
    with pytest.raises(mx.MXNetError, match="at most the length"):
        data.IntervalSampler(2, 3)


class Echo(gluon.rnn.HybridRecurrentCell):
    """Its output is its input times its state, which stays all ones."""

    def state_info(self, batch_size=0):
        return [dict(shape=(batch_size, 50))]

    def hybrid_forward(self, F, x, states):
        return x * states[0], [F.ones_like(x)]


class Unrolled(gluon.HybridBlock):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def hybrid_forward(self, F, x, state):
        return self.cell.unroll(3, x, [state], merge_outputs=True)[0]


@pytest.mark.parametrize("hybrid", ["nothing", "cell", "all"])
@pytest.mark.parametrize("rates", [(0.5, 0, 0), (0, 0.5, 0), (0, 0, 0.5), (0.5, 0.5, 0.5)])
def test_variational_masks_last_for_one_sequence(hybrid, rates):
    net, x = Unrolled(rnn.VariationalDropoutCell(Echo(), *rates)), nd.ones((4, 3, 50))
    net.cell.hybridize(hybrid == "cell")
    if hybrid == "all":
        net.hybridize()
    with autograd.train_mode():
        first, second = (net(x, x[:, 0]).asnumpy() for _ in range(2))
    assert set(first.flat) == {0, 4 ** sum(rates)}
    assert (first == first[:, :1]).all()
    assert (first != second).any()
    assert_close(net(x, x[:, 0]), x)


@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_a_conv_cell_over_one_pixel_is_the_plain_cell(kind, layout):
    shape = (3, 1, 1) if layout == "NCHW" else (1, 1, 3)
    conv = getattr(rnn, f"Conv2D{kind}Cell")(shape, 2, 1, 1, conv_layout=layout)
    plain, x = getattr(gluon.rnn, f"{kind}Cell")(2, input_size=3), array(2, 4, 3)
    for cell in conv, plain:
        cell.initialize()
        for key, each in enumerate(cell.collect_params().values()):
            each.set_data(array(each.data().size, key=key).reshape(each.shape))
    got = pickle.loads(pickle.dumps(conv)).unroll(4, x.reshape(2, 4, *shape), merge_outputs=True)[0]
    assert_close(got.reshape(2, 4, 2), plain.unroll(4, x, merge_outputs=True)[0])


def test_lstmp_is_the_fused_layer_with_a_projection():
    cell, layer = rnn.LSTMPCell(4, 2, input_size=3), gluon.rnn.LSTM(4, layout="NTC", projection_size=2, input_size=3)
    cell.initialize(mx.init.Normal(1))
    layer.initialize()
    for name, each in cell._reg_params.items():
        getattr(layer, f"l0_{name}").set_data(each.data())
    assert_close(cell.unroll(5, array(2, 5, 3), merge_outputs=True)[0], layer(array(2, 5, 3)))


@pytest.mark.parametrize(
    "text, arguments",
    [("odd", ((2, 5), 3, 3, 2)), ("axes CW", ((2, 5, 5), 3, 3, 3)), ("does not fit", ((2, 2), 3, 3, 3))],
)
def test_conv_cells_refuse(text, arguments):
    with pytest.raises(mx.MXNetError, match=text):
        rnn.Conv1DRNNCell(*arguments)


def test_a_hybridized_mask_takes_a_new_shape_at_each_call():
    class Masked(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.dense = gluon.nn.Dense(1, weight_initializer="ones")

        def hybrid_forward(self, F, x, mask):
            return self.dense(F.contrib.boolean_mask(x, mask))

    net, x = Masked(), array(3, 2)
    net.initialize()
    net.hybridize()
    x.attach_grad()
    for mask in [1, 0, 1], [0, 1, 0], [0, 0, 0], [1, 1, 1]:
        with autograd.record():
            y = net(x, nd.array(mask))
        y.backward()
        assert y.shape == (sum(mask), 1)
        assert x.grad.asnumpy().tolist() == [[each] * 2 for each in mask]


def test_adamw_moves_its_states_unless_the_step_is_skipped():
    weight, grad, mean, var = nd.array([1]), nd.array([2]), nd.zeros(1), nd.zeros(1)
    for scale in 2, nd.array([np.nan]), 0:
        nd.contrib.adamw_update(weight, grad, mean, var, scale, 0.5, 1, 0.5, 0.75, 0, wd=0.25, out=weight)
        assert [each.asscalar() for each in (weight, grad, mean, var)] == [0.25, 2, 2, 4]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_multi_lamb_moves_its_states_unless_it_refuses(dtype):
    weights, grads, means, squares = ([nd.full(2, value, dtype=dtype) for _ in range(2)] for value in (1, 2, 0, 0))
    rest = [1, 1], [0.5, 0.25], [0, 0], weights
    with pytest.raises(mx.MXNetError, match="shape"):
        nd.contrib.multi_lamb_update(weights, [grads[0], grads[1][:1]], means, squares, *rest)
    with pytest.raises(mx.MXNetError, match="one length"):
        nd.contrib.multi_lamb_update(weights, grads[:1], means, squares, *rest)
    nd.contrib.multi_lamb_update(weights, grads, means, squares, *rest, beta1=0.5, beta2=0.5)
    assert_close(nd.stack(*weights, *means, *squares)[:, 0], nd.array([0.5, 0.75, 1, 1, 2, 2]))


def test_group_adagrad():
    weight, optimizer = nd.zeros((2, 2)), mx.optimizer.contrib.GroupAdaGrad(eps=0, learning_rate=1)
    state = optimizer.create_state(0, weight)
    optimizer.update(0, weight, nd.array([[1, 7], [2, 2]]), state)
    assert_close(state, nd.array([[25], [4]]))
    assert_close(weight, nd.array([[-0.2, -1.4], [-1, -1]]))
    with pytest.raises(mx.MXNetError, match="only matrices"):
        optimizer.create_state(0, nd.zeros(2))
    with pytest.raises(mx.MXNetError, match="no weight decay"):
        mx.optimizer.create("groupadagrad", wd=0.5).update(0, weight, weight, state)
