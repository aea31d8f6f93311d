import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.gluon import nn
from tests.autograd.support import Cube, network
from tests.core.support import assert_values, variable
from tests.optable.spec import normal

A, V = normal(2, 3), normal(3)


class Detached(Cube):
    def backward(self, head):
        return super().backward(head.detach())


def test_value_and_grad_now_and_later():
    def f(x, y, scale=1):
        return (x * x * y).sum() * scale

    x, y = variable([1, 2]), nd.array([3, 4])
    value, (of_x, of_y, of_scale) = autograd.value_and_grad(f, [x, y, 2])
    assert_values(value, [38])
    assert_values(of_x, [12, 32])
    assert_values(of_y, [2, 8])
    assert of_scale is None
    assert_values(autograd.value_and_grad(f)(x, y, scale=2)[1], [12, 32])
    assert_values(autograd.value_and_grad(f, argnums=(1, 0))(x, y)[1][0], [1, 4])
    assert_values(autograd.value_and_grad(f, [x, y], argnums=-1)[1], [1, 4])
    assert_values(x.grad, [0, 0])
    assert y.grad is None and not autograd.is_recording()


def test_nests_unused_inputs_and_one_array_twice():
    x = nd.array([3])
    nest = dict(pair=[x, x], unused=x, count=x.astype("int32"))
    found = autograd.value_and_grad(lambda p: p["pair"][0] * p["pair"][1] ** 2)(nest)[1]
    assert [each.asscalar() for each in (*found["pair"], found["unused"])] == [9, 18, 0] and found["count"] is None
    assert [each.asscalar() for each in autograd.value_and_grad(lambda p: p[0] * p[1])([x, x + 1])[1]] == [4, 3]


@pytest.mark.parametrize("make", [nd.array, lambda values: mx.np.array(values, dtype="float32")])
def test_products_with_the_jacobian(make):
    a, x = make(A), make(V)
    slopes = A * np.cos(A * V)

    def f(x):
        return (mx.np if isinstance(x, mx.np.ndarray) else nd).sin(a * x).sum(axis=1)

    found = [autograd.jacobian(f, x), autograd.vjp(f, x, make([1, 2]))[1], autograd.jvp(f, x, make([1, 2, 3]))[1]]
    for got, expected in zip(found, [slopes, [1, 2] @ slopes, slopes @ [1, 2, 3]], strict=True):
        assert type(got) is type(x)
        assert_values(got, expected, atol=1e-6)
    pull_back = autograd.vjp(f, x)[1]
    for head in np.eye(2):
        assert_values(pull_back(make(head)), head @ slopes, atol=1e-6)


def test_blocks_of_jacobians_and_hessians():
    x, y = nd.array([1, 2]), nd.array([[3]])
    (xx, xy), (yx, yy) = autograd.hessian(lambda x, y: (x**3 * y).sum(), [x, y])
    assert_values(xx, [[18, 0], [0, 36]])
    assert_values(xy, [[[3]], [[12]]])
    assert_values(yx, [[[3, 12]]])
    assert_values(yy, [[[[0]]]])
    assert_values(autograd.hessian(lambda x: x.prod())(nd.array([0, 2, 0])), [[0, 0, 2], [0, 0, 0], [2, 0, 0]])
    first, empty = autograd.jacobian(lambda x: (x * 2, x[:0]))(x)
    assert_values(first, [[2, 0], [0, 2]])
    assert empty.shape == (0, 2)


def test_they_nest_without_confusing_their_variables():
    def slope(f, x):
        return autograd.value_and_grad(f, x)[1]

    x = nd.array([2])
    assert_values(slope(lambda x: x * slope(lambda y: x + y, x), x), [1])
    assert_values(slope(lambda x: slope(lambda y: slope(lambda z: z**4, y), x), x), [48])
    assert_values(autograd.jvp(lambda x: slope(Cube(), x), x, nd.ones(1))[1], [12])
    assert_values(slope(lambda x: autograd.jvp(Cube(), x, x)[1], x), [36])


@pytest.mark.parametrize("hybrid", [False, True])
def test_a_gradient_penalty_reaches_the_parameters(hybrid):
    net = network(nn.Dense(1, use_bias=False), hybrid=hybrid)
    with autograd.record():
        penalty = autograd.value_and_grad(lambda x: net(x).sum(), nd.array(A))[1].square()
    penalty.backward()
    assert_values(net[0].weight.grad(), 4 * net[0].weight.data().asnumpy())


def test_the_training_switch():
    def mode(**options):
        return autograd.value_and_grad(lambda x: x * int(autograd.is_training()), nd.ones(1), **options)[0].asscalar()

    assert (mode(), mode(train_mode=False)) == (1, 0)
    for block in autograd.record(train_mode=False), autograd.predict_mode():
        with block:
            assert (mode(), mode(train_mode=True)) == (0, 1)


@pytest.mark.parametrize(
    "words, call",
    [
        ("must return one element", lambda x: autograd.value_and_grad(nd.exp, x)),
        ("must return one element", lambda x: autograd.hessian(nd.exp, x)),
        ("no floating-point", lambda x: autograd.jacobian(nd.abs, x.astype("int32"))),
        ("tangents must be", lambda x: autograd.jvp(nd.exp, x, x.T)),
        ("head_grads must be", lambda x: autograd.vjp(nd.exp, x, [x, x])),
        ("argnums is 1", lambda x: autograd.jacobian(nd.exp, argnums=1)(x)),
        ("twice", lambda x: autograd.jacobian(nd.exp, argnums=(0, -1))(x)),
        ("ignores its head", lambda x: autograd.jvp(nd.MakeLoss, x, x)),
        ("ignores its head", lambda x: autograd.jacobian(nd.MakeLoss, x)),
        ("off the tape", lambda x: autograd.jvp(Detached(), x, x)),
        ("not computed from", lambda x: autograd.value_and_grad(lambda _: variable([1]) * 2, x)),
        ("not computed from", lambda x: autograd.vjp(lambda x: (mx.sym.var("x") * 2).eval(x=x), x)),
    ],
)
def test_refusals(words, call):
    with pytest.raises(mx.MXNetError, match=words):
        call(nd.array(A))
