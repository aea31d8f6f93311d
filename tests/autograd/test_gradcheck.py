import itertools

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn
from tests.autograd.support import Cube, line_of, network
from tests.core.support import assert_values, variable
from tests.optable.spec import normal


def array(*shape):
    return nd.array(normal(*shape))


def failure(*arguments, **options):
    with pytest.raises(AssertionError, match="gradcheck") as raised:
        autograd.gradcheck(*arguments, **options)
    assert isinstance(raised.value, mx.MXNetError)
    return str(raised.value)


class Doubled(autograd.Function):
    """Its gradient is right, but for one element."""

    def __init__(self, at, wrong=3):
        self.at, self.wrong = at, wrong

    def forward(self, x):
        return 2 * x

    def backward(self, head):
        slopes = nd.full(head.shape, 2)
        slopes[self.at] = self.wrong
        return head * slopes


class Through(autograd.Function):
    def forward(self, x):
        self.x = x.asnumpy()
        return nd.array(np.sin(self.x))

    def backward(self, head):
        return nd.array(head.asnumpy() * np.cos(self.x))


def assigned(x):
    buffer, other = nd.zeros((2, 3)), nd.array([0, 0, 0])
    buffer[1], other[:] = x[0] * x[1], x[0].exp()
    return buffer, other


RIGHT = {
    "plain": lambda x: (x * x).tanh().sum(axis=0),
    "float32 constants": lambda x: nd.dot(x, nd.ones((3, 2))) * nd.array([1, 2]) + nd.arange(2),
    "casts": lambda x: x.astype("float32").exp() + nd.cast(x, dtype=np.float16).sin(),
    "several outputs": lambda x: dict(a=[x.sin(), x.argmax(axis=0)], b=x.astype("int32")),
    "assignments": assigned,
    "kinks and ties": lambda x: [nd.relu(x - x), nd.maximum(x, x), nd.round(x * 0 + 0.2)],
    "a product with zeros": lambda x: (x * nd.array([1, 0, 1])).prod(axis=1),
    "a mask of infinities": lambda x: nd.where(x > 0, x, nd.full(x.shape, -np.inf)),
    "a constant": lambda x: nd.ones(2),
    "dropout": lambda x: nd.Dropout(x * x),
    "a seeded draw": lambda x: (mx.random.seed(1), x.exp() * nd.random.normal(shape=x.shape))[1],
    "a gradient": lambda x: autograd.grad(x.sin(), [x], create_graph=True),
    "np": lambda x: mx.np.linalg.norm(x.as_np_ndarray() @ mx.np.ones((3, 2))) + mx.np.array([1.1]),
    "a Function": Cube(),
    "masks in a checkpoint": lambda x: autograd.checkpoint(lambda x: nd.Dropout(x * x), nd.Dropout(x, 0.2)),
}


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", RIGHT)
def test_right_gradients_pass(name, order):
    assert autograd.gradcheck(RIGHT[name], array(2, 3), order) is True


def test_a_function_that_goes_through_numpy_keeps_its_precision():
    assert autograd.gradcheck(Through(), [array(3)])


def test_indices_integers_and_other_arguments():
    def f(x, floats, integers, axis, rest):
        return nd.take(x, floats, axis) * nd.take(x, integers, axis) * rest["scale"]

    indices = nd.array([2, 0, 2])
    assert autograd.gradcheck(f, [array(2, 3), indices, indices.astype("int32"), 1, dict(scale=array(3))])


@pytest.mark.parametrize("values", [[1e-9, 1e-4], [1e9, 3e12]])
def test_extreme_scales(values):
    assert autograd.gradcheck(lambda x: x.log() + 1 / x, nd.array(values))


@pytest.mark.parametrize("shape, at", [((2, 3), (1, 2)), ((40, 50), (33, 7))])
def test_it_names_the_input_the_element_and_the_operator(shape, at):
    def f(a, b):
        c = a.sum() + 0 * b
        return c + Doubled(at)(b)

    message = failure(f, [array(2), array(*shape)])
    assert f"wrong for input 1 at {list(at)}: backward gives the output at {list(at)} a slope of 3, " in message
    assert "finite differences give 2." in message
    assert "first operator at fault is Doubled" in message and line_of(f, "Doubled") in message


@pytest.mark.parametrize("wrong", [2.001, np.nan, np.inf])
def test_small_and_infinite_errors(wrong):
    assert "input 0 at [1]" in failure(Doubled(1, wrong), array(3))


def test_tolerances_are_honoured():
    assert autograd.gradcheck(Doubled(1, 2.001), array(3), rtol=1e-2)
    assert autograd.gradcheck(Doubled(1, 2.001), array(3), atol=1e-2)


def test_a_value_that_is_hidden_from_the_tape():
    assert "detach" in failure(lambda x: x * x.detach(), array(3))
    assert "fault is BlockGrad" in failure(lambda x: x * nd.BlockGrad(x), array(3))


def test_a_wrong_second_derivative():
    class Cut(Cube):
        def backward(self, head):
            return 3 * head * self.saved_tensors[0] * nd.contrib.gradientmultiplier(self.saved_tensors[0], scalar=0)

    assert autograd.gradcheck(Cut(), array(3))
    message = failure(lambda x: Cut()(x + 1), array(3), order=2)
    assert "second derivative is wrong for input 0 at [0]" in message and "fault is Cut" in message


def test_what_does_not_repeat():
    class Dirty(Cube):
        def backward(self, head):
            return super().backward(head) + nd.array([0, 1e-12 * next(calls)])

    calls = itertools.count()
    message = failure(Dirty(), array(2))
    assert "backward is not deterministic: for input 0 at [1]" in message and "fault is Dirty" in message
    message = failure(lambda x: x.exp() * nd.random.uniform(shape=2), array(2))
    assert "function is not deterministic" in message and "uniform" in message


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("order", [1, 2])
def test_a_block_is_checked_and_left_as_it_was(hybrid, order):
    net, x = (
        network(nn.Dense(3), nn.BatchNorm(), nn.Dropout(0.3), nn.Dense(1, "tanh"), hybrid=hybrid),
        variable(normal(4, 2)),
    )
    assert autograd.gradcheck(net, x, order)
    assert net(x).dtype == np.float32
    assert_values(net[1].running_var.data(), [1, 1, 1])
    assert not any(each.asnumpy().any() for each in (x.grad, net[0].weight.grad()))
    with autograd.record():
        net(x).backward()
    assert (net[1].running_var.data().asnumpy() != 1).all()


def test_a_block_inside_a_function():
    net = network(nn.Dense(2, "tanh"))
    assert autograd.gradcheck(lambda x: net(x) ** 2, array(2, 2))
    assert net[0].weight.data().dtype == np.float32


@pytest.mark.parametrize("hybrid", [False, True])
def test_a_fault_in_a_parameter(hybrid):
    class Scale(gluon.HybridBlock):
        def __init__(self):
            super().__init__(prefix="scale_")
            self.factor = self.params.get("factor", shape=2, init="ones")

        def hybrid_forward(self, F, x, factor):
            return x * factor * F.BlockGrad(factor)

    message = failure(network(Scale(), hybrid=hybrid), array(2))
    assert "parameter 'scale_factor' at [0]" in message and line_of(Scale, "BlockGrad") in message


@pytest.mark.parametrize(
    "words, f, inputs, options",
    [
        ("order must be 1 or 2", nd.exp, [1], dict(order=3)),
        ("eps must be positive", nd.exp, [1], dict(eps=0)),
        ("an instance", Cube, [1], {}),
        ("must return a floating-point", nd.NDArray.asnumpy, [1], {}),
        (r"the output at \[1\] is NaN", nd.log, [1, -1], {}),
    ],
)
def test_refusals(words, f, inputs, options):
    with pytest.raises(mx.MXNetError, match=words):
        autograd.gradcheck(f, nd.array(inputs), **options)
    assert not autograd.is_recording() and nd.ones(1).dtype == np.float32


def test_a_float32_variable_inside():
    weights = array(3)
    assert autograd.gradcheck(lambda x: autograd.value_and_grad(lambda w: (x**3 * w * w).sum(), weights)[1], array(3))


@pytest.mark.parametrize("f, slope, at", [(nd.log, lambda x: 1.002 / x, 3e-6), (nd.floor, lambda x: 1000, 2)])
def test_a_bend_or_a_jump_excuses_nothing(f, slope, at):
    class Wrong(autograd.Function):
        def forward(self, x):
            self.x = x
            return f(x)

        def backward(self, head):
            return head * slope(self.x)

    assert "is wrong for input 0 at [0]" in failure(Wrong(), nd.array([at]))


def test_ties_labels_and_dead_units():
    assert autograd.gradcheck(nd.sort, nd.array([1, 1, 1, 2]))
    assert autograd.gradcheck(gluon.loss.KLDivLoss(), [array(2, 2), nd.eye(2)])
    assert autograd.gradcheck(gluon.loss.CTCLoss(), [array(1, 4, 3), nd.array([[0, 1]])])
    for seed in range(12):
        mx.random.seed(seed)
        assert autograd.gradcheck(network(*[nn.Dense(3, "relu") for _ in range(3)], nn.Dense(1)), array(4, 2))
    assert "right at a point nearby" in failure(lambda x: x.relu() - (-x).relu(), nd.zeros(1))


def test_blocks_with_a_checkpoint_or_a_memory():
    class Saving(nn.Sequential):
        def forward(self, x):
            return autograd.checkpoint(self[0], x)

    net = Saving()
    net.add(network(nn.Dense(2, "tanh")))
    assert autograd.gradcheck(net, array(2, 2), 2)
    cell, arguments = gluon.rnn.ZoneoutCell(gluon.rnn.RNNCell(2), 0.3, 0.3), [array(2, 3), [array(2, 2)]]
    cell.initialize()
    assert autograd.gradcheck(cell, arguments) and cell(*arguments)[0].dtype == np.float32
