"""The layers of `gluon.nn`."""

import pickle

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.gluon import nn
from tests.gluon.layer_table import ROWS

each_row = pytest.mark.parametrize("source, shape, reference", ROWS, ids=[row[0] for row in ROWS])
both_modes = pytest.mark.parametrize("hybrid", [False, True])


def normal(*shape):
    return nd.array(np.random.default_rng(0).standard_normal(shape))


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual.asnumpy(), expected.asnumpy(), rtol=1e-4, atol=2e-5)


def ready(layer, x, hybrid=False):
    """Run once for its shapes, then given random values; its vectors are positive, as a variance must be."""
    layer.initialize()
    layer.hybridize(hybrid)
    layer(x)
    random = np.random.default_rng(1)
    for each in layer.collect_params().values():
        each.set_data(random.uniform(0.5 if len(each.shape) == 1 else -1, 1, each.shape))
    return layer


def test_the_table_has_every_layer():
    listed = {row[0].partition("(")[0] for row in ROWS} | {"Sequential", "HybridSequential", "Lambda"}
    assert listed == {name for module in (nn.basic_layers, nn.conv_layers, nn.activations) for name in module.__all__}


@both_modes
@each_row
def test_values_and_gradients(source, shape, reference, hybrid):
    x = normal(*shape)
    layer = ready(eval(source, dict(vars(nn))), x, hybrid)
    values = [each.data() for each in layer.collect_params().values()]
    x.attach_grad()
    results = []
    for function in layer, lambda x: reference(x, *values):
        with autograd.record(train_mode=False):
            y = function(x)
        y.backward(normal(*y.shape), train_mode=False)
        results.append([y, *(each.grad.copy() for each in [x, *values] if each.grad is not None)])
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected)
    assert repr(layer).startswith(source.partition("(")[0])
    if "lambda" not in source:
        assert_close(pickle.loads(pickle.dumps(layer))(x), results[0][0])


@both_modes
@pytest.mark.parametrize("kind", [nn.Conv2D, nn.Conv2DTranspose])
def test_channels_last(kind, hybrid):
    x = normal(2, 4, 5, 6)
    first, last = ready(kind(6, (2, 3), groups=2), x), kind(6, (2, 3), groups=2, layout="NHWC")
    ready(last, x.transpose((0, 2, 3, 1)), hybrid)
    last.weight.set_data(first.weight.data().transpose((0, 2, 3, 1)))
    last.bias.set_data(first.bias.data())
    assert_close(last(x.transpose((0, 2, 3, 1))), first(x).transpose((0, 2, 3, 1)))
    assert "4 -> 6" in repr(first) and "4 -> 6" in repr(last)


def test_shapes_wait_for_the_first_input():
    layer = nn.Dense(3, "relu")
    layer.initialize()
    assert repr(layer) == "Dense(None -> 3, Activation(relu))"
    with pytest.raises(mx.gluon.DeferredInitializationError):
        layer.weight.data()
    layer(normal(2, 4, 5))
    assert repr(layer) == "Dense(20 -> 3, Activation(relu))"


@both_modes
def test_batch_norm_in_training(hybrid):
    x, layer = normal(16, 3) * 2 + 1, nn.BatchNorm(momentum=0.75)
    layer.initialize()
    layer.hybridize(hybrid)
    with autograd.record():
        y = layer(x)
    y.backward()
    variance = nd.array(x.asnumpy().var(0))
    assert_close(y, (x - x.mean(0)) / (variance + 1e-5).sqrt())
    assert_close(layer.running_mean.data(), x.mean(0) / 4)
    assert_close(layer.running_var.data(), 0.75 + variance / 4)


def test_running_statistics_cannot_be_made_to_train():
    layer = nn.BatchNorm(scale=False)
    layer.collect_params().setattr("grad_req", "write")
    assert [each.grad_req for each in layer.params.values()] == ["null", "write", "null", "null"]


@both_modes
def test_dropout_in_training(hybrid):
    layer = nn.Dropout(0.75, axes=(1,))
    layer.hybridize(hybrid)
    with autograd.train_mode():
        y = layer(nd.ones((2000, 3))).asnumpy()
    assert set(y.flat) == {0, 4} and (y == y[:, :1]).all() and 0.7 < (y == 0).mean() < 0.8


@both_modes
@pytest.mark.parametrize("dtype, statistics", [("float16", "float32"), ("float64", "float64")])
def test_cast(dtype, statistics, hybrid):
    net, x = nn.HybridSequential(), nd.array([[0, 2], [1, 1]])
    net.add(nn.Embedding(3, 4), nn.Conv1D(2, 3), nn.BatchNorm(), nn.Dense(2))
    expected = ready(net, x, hybrid)(x).asnumpy()
    net.cast(dtype)
    assert net(x).dtype == np.dtype(dtype)
    assert {each.dtype.name for each in net[2].params.values()} == {statistics}
    np.testing.assert_allclose(net(x).asnumpy(), expected, atol=2e-2)


@pytest.mark.parametrize("kind", [nn.Sequential, nn.HybridSequential])
def test_containers(kind):
    net, x = kind(prefix="net_"), normal(2, 3)
    with net.name_scope():
        net.add(nn.Dense(4), nn.Activation("tanh"), nn.Dense(2))
    ready(net, x, hybrid=True)
    assert len(net) == 3 and [each.name for each in net] == ["net_dense0", "net_tanh0", "net_dense1"]
    assert type(net[1:]) is kind and list(net[::-2]) == [net[-1], net[0]]
    assert_close(net[2:](net[:2](x)), net(x))
    with pytest.raises(IndexError, match="has 3 blocks"):
        net[3]


def test_lambda():
    x = normal(2, 3)
    assert_close(nn.Lambda("tanh")(x), x.tanh())
    assert_close(nn.Lambda(lambda a, b: a - b)(x, x * 3), x * -2)


@pytest.mark.parametrize(
    "source, message",
    [
        ("Conv2D(4, (3, 3, 3))", "size must be an integer of at least 1, or 2 of them"),
        ("Conv1D(4, 3, strides=0)", "strides"),
        ("Conv2D(4, 3, layout='NCW')", "'NCHW' or 'NHWC'"),
        ("Conv2D(4, 3, groups=3)", "groups=3"),
        ("MaxPool2D(1.5)", "1.5"),
        ("Dropout(2)", "rate"),
        ("LeakyReLU(-1)", "alpha"),
        ("Dense(3, activation=True)", "activation must be a name"),
        ("ReflectionPad2D((1, 2))", "eight"),
        ("Lambda('nothing')", "nothing"),
        ("HybridLambda(3)", "callable"),
        ("HybridSequential().add(Lambda('tanh'))", "HybridBlocks"),
    ],
)
def test_bad_arguments(source, message):
    with pytest.raises(mx.MXNetError, match=message):
        eval(source, dict(vars(nn)))
