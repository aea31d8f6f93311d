import gc
import json
import weakref

import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd, np
from tests.core.support import assert_values


def variable(values, make=nd.array):
    x = make(values)
    x.attach_grad()
    return x


def operators(symbol):
    return [node["op"] for node in json.loads(symbol.tojson())["nodes"] if node["op"] != "null"]


def test_it_holds_operators_and_not_their_primitives():
    w, c = variable([[1, 2], [3, 4]]), nd.ones((2, 2))
    with autograd.record():
        y = nd.softmax(nd.dot(w * 2 + c, w).sum(axis=0) / 50) * c
    symbol = autograd.get_symbol(y)
    assert symbol.list_arguments() == ["var0", "null0"]
    assert operators(symbol) == [
        "_mul_scalar",
        "broadcast_add",
        "dot",
        "sum",
        "_div_scalar",
        "softmax",
        "broadcast_mul",
    ]
    y.backward()
    assert autograd.get_symbol(y).list_arguments() == ["null0"]


FUNCTIONS = [
    lambda x: x * x + 2 * x - 1,
    lambda x: 1 / x - x**2 + 2**x + x**x,
    lambda x: (3 - x) // 2 + x % 2 + 7 % x,
    lambda x: -abs(x).tanh().exp(),
    lambda x: x.reshape(3, 2).T[1:],
    lambda x: x[1] * x[0, ::-1] + x[:, 1:2],
    lambda x: nd.concat(*nd.split(x, 3)[::-1], dim=0),
    lambda x: nd.maximum(x, x.mean(axis=0)) * (x > 2),
    lambda x: nd.contrib.div_sqrt_dim(data=x).astype("float64").copy(),
    lambda x: nd.linalg.gemm2(x, nd.stop_gradient(x), transpose_b=True),
    lambda x: np.concatenate([np.sin(x.as_np_ndarray()) * 2, x.as_np_ndarray()]).sum(0)[1],
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_it_gives_the_same_on_other_values(function):
    x, other = variable([[1, 2, 3], [4, 5, 6]]), nd.array([[3, 1, 0.5], [2, 2.5, 1]])
    with autograd.record():
        y = function(x)
    symbol = mx.sym.load_json(autograd.get_symbol(y).tojson())
    assert symbol.list_arguments() == ["var0"]
    assert_values(symbol.eval(var0=other)[0], function(other).asnumpy())


@pytest.mark.parametrize("hybrid", [False, True])
def test_a_network(hybrid):
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Conv2D(2, 1, activation="relu"), gluon.nn.BatchNorm(), gluon.nn.Dense(3))
    net.initialize()
    net.hybridize(hybrid)
    for _ in range(3):
        with autograd.record():
            y = net(nd.ones((2, 1, 2, 2))).sum()
    symbol = autograd.get_symbol(y)
    assert operators(symbol) == ["Convolution", "Activation", "BatchNorm", "FullyConnected", "sum"]
    assert len(symbol.list_arguments()) == 7 and len(symbol.list_auxiliary_states()) == 2


def test_what_no_graph_holds_is_refused():
    class Twice(autograd.Function):
        def forward(self, x):
            return 2 * x

        def backward(self, g):
            return 2 * g

    x = variable([1, 2])
    with autograd.record():
        results = Twice()(x) + 1, x[nd.array([1, 0])]
    for y in results:
        with pytest.raises(mx.MXNetError, match="get_symbol"):
            autograd.get_symbol(y)


def test_the_tape_keeps_no_constant_for_it():
    x, constant = variable([1, 2]), nd.ones(2)
    with autograd.record():
        y = x + constant
    held = weakref.ref(constant)
    del constant
    gc.collect()
    assert held() is None and len(autograd.get_symbol(y).list_arguments()) == 2


def test_a_constant_that_was_overwritten_is_two_variables():
    w, c = variable([1, 2]), nd.ones(2)
    with autograd.record():
        y = w * c + c
        c[:] = 5
        y = y * c
    assert autograd.get_symbol(y).list_arguments() == ["var0", "null0", "null1"]
