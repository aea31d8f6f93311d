import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn
from tests.autograd.support import Cube, line_of, network
from tests.core.support import assert_values, in_threads, variable
from tests.optable.spec import normal


def caught(function, *arguments, kind=FloatingPointError):
    with pytest.raises(kind) as raised, autograd.detect_anomaly():
        function(*arguments)
    assert isinstance(raised.value, mx.MXNetError)
    return str(raised.value)


def differentiate(function, x, head=None):
    with autograd.record():
        y = function(x)
    y.backward(head)


class Root(gluon.HybridBlock):
    def hybrid_forward(self, F, x):
        y = F.sqrt(x * 2)
        return y + 1


@pytest.mark.parametrize("mode", ["eager", "hybridized", "compiled before"])
@pytest.mark.parametrize("value, words", [(-1, "forward, sqrt made a NaN"), (0, "backward, sqrt made an infinity")])
def test_it_names_the_operator_and_the_line(mode, value, words):
    net, x = network(Root(), hybrid=mode != "eager"), variable([1, value])
    if mode == "compiled before":
        differentiate(net, variable([1, 1]))
    message = caught(differentiate, net, x)
    assert f"in {words}, at [1]" in message and line_of(Root, "sqrt") in message
    assert_values(x.grad, [0, 0])


def test_a_bound_graph():
    def build():
        return mx.sym.log(mx.sym.var("x"), name="logarithm") * 2

    message = caught(build().bind(mx.current_context(), [nd.zeros(1)]).forward)
    assert "log made an infinity" in message and "'logarithm'" in message and line_of(build, "log") in message


@pytest.mark.parametrize("hybrid", [False, True])
def test_a_pass_that_was_recorded_before_the_block(hybrid):
    with autograd.record():
        y = network(Root(), hybrid=hybrid)(variable([0]))
    assert "in backward, sqrt made" in caught(y.backward)


def test_a_layer_is_named():
    net = network(nn.Dense(1, prefix="wide_", weight_initializer="ones"))
    assert "layer 'wide'" in caught(net, nd.full((1, 2), 3e38))


def overflow_in_place(x):
    x *= 3e38


@pytest.mark.parametrize(
    "words, function",
    [
        ("divide made an infinity", lambda x: x / 0),
        ("multiply made an infinity", overflow_in_place),
        ("multiply made a NaN", lambda x: (x - 2) * np.inf),
        ("cast made an infinity", lambda x: (x * 1e5).astype("float16")),
        ("setitem made an infinity", lambda x: nd.zeros(1, dtype="float16").__setitem__(0, x * 1e5)),
        ("np.arcsin made a NaN", lambda x: mx.np.arcsin(x.as_np_ndarray())),
        ("log made a NaN", lambda x: nd.log(-x, out=x)),
        ("passed on a NaN from its input 1", lambda x: x + nd.array([np.nan])),
        ("array made an infinity", lambda x: nd.array(x * 1e5, dtype="float16")),
        ("an infinity, at [0] of its input 3", lambda x: nd.adam_update(x, x * 1e25, x * 0, x * 0, lr=0.1, out=x)),
        ("optimizer_step made", lambda x: mx.optimizer.SGD(learning_rate=3e38).update(0, x, x * 1, None)),
        ("multiply made an infinity", lambda x: Cube()(x * 1e13)),
    ],
)
def test_each_way_to_compute_is_watched(words, function):
    assert words in caught(function, nd.array([2])).lower().replace("nan", "NaN")


def test_backward_of_a_function_of_float16_and_of_a_sum():
    class Broken(Cube):
        def backward(self, head):
            return nd.array([np.nan])

    assert "in backward, Broken made a NaN" in caught(differentiate, Broken(), variable([1]))
    half, head = variable([1e-4], dtype="float16"), nd.array([4e4], dtype="float16")
    assert "in backward, add made an infinity" in caught(differentiate, lambda x: x + x, half, head)
    assert "head gradient with a NaN" in caught(differentiate, nd.exp, variable([1]), nd.array([np.nan]))


def test_infinities_that_are_meant_pass():
    def attend(x):
        masked = nd.where(nd.array([[1, 0, 1]]), x, nd.full(x.shape, -np.inf))
        return nd.softmax(masked * 2) + nd.softmax(x, length=nd.array([2], dtype="int32"), use_length=True)

    x, missing = variable([[1, 2, 1]]), nd.array([np.nan, 1])
    with autograd.detect_anomaly():
        differentiate(attend, x)
        missing[1] = 2
        assert_values(nd.where(missing == missing, missing, nd.zeros(2)), [0, 2])
    assert_values(x.grad, [[0, 0, 0]], atol=1e-6)


@pytest.mark.parametrize("hybrid", [False, True])
def test_training_is_as_without_it(hybrid):
    def train():
        mx.random.seed(0)
        net = network(nn.Conv1D(2, 2), nn.BatchNorm(), nn.Dropout(0.5), gluon.rnn.LSTM(2), nn.Dense(3), hybrid=hybrid)
        with autograd.record():
            loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(nd.array(normal(2, 2, 4))), nd.array([0, 2]))
        loss.backward()
        return net[0].weight.grad()

    with autograd.detect_anomaly():
        watched = train()
    assert_values(watched, train().asnumpy(), rtol=1e-3, atol=1e-8)


CLIPPERS = {
    "take": lambda i: nd.take(nd.ones(3), i),
    "pick": lambda i: nd.pick(nd.ones((3, 3)), i),
    "Embedding": lambda i: network(nn.Embedding(3, 2), hybrid=True)(i),
    "np.take": lambda i: mx.np.take(mx.np.ones(3), i.as_np_ndarray().astype("int64"), mode="clip"),
}


@pytest.mark.parametrize("name", CLIPPERS)
def test_clipped_indices(name):
    first = -3 if name == "Embedding" else 3  # which refuses an id past its last row
    outside = nd.array([2, first, -1])
    message = caught(CLIPPERS[name], outside, kind=IndexError)
    assert (
        f"{name} clipped 2 of its 3 indices to an axis of length 3; the first is {first}" in message
        and __file__ in message
    )
    with autograd.detect_anomaly("warn"), pytest.warns(RuntimeWarning, match="clipped 2"):
        CLIPPERS[name](outside)
    with autograd.detect_anomaly("ignore"):
        assert len(CLIPPERS[name](outside)) == 3
    with autograd.detect_anomaly():
        assert len(CLIPPERS[name](nd.array([0, 2.5, -0.5]))) == len(nd.take(nd.ones(3), outside, mode="wrap"))


def test_it_ends_with_its_block_and_keeps_to_its_thread():
    with autograd.detect_anomaly():
        [elsewhere] = in_threads(lambda x: x / 0, [nd.ones(1)])
    caught(nd.log, nd.zeros(1))
    assert_values(elsewhere + nd.ones(1) / 0, [np.inf])
    with pytest.raises(ValueError, match="clipped must be"):
        autograd.detect_anomaly("print")


def test_a_sum_over_passes_and_running_statistics():
    x = variable([1], "add", "float16")
    differentiate(lambda x: x * 40000, x)
    assert "grad_req='add'" in caught(differentiate, lambda x: x * 40000, x)
    assert_values(x.grad, [40000])
    assert "BatchNorm made an infinity" in caught(differentiate, network(nn.BatchNorm()), variable([[1e20], [-1e20]]))
