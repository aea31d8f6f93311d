import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad._core.storage import memory_stats
from tests.core.support import assert_values, settled_bytes, variable


class Exp(autograd.Function):
    def forward(self, x):
        y = nd.exp(x)
        self.save_for_backward(y)
        return y

    def backward(self, head):
        return head * self.saved_tensors[0]


class ProductAndSum(autograd.Function):
    def forward(self, a, b, scale):
        self.a, self.rest = a, (b, scale)
        return a * b * scale, a + b

    def backward(self, of_product, of_sum):
        b, scale = self.rest
        return of_product * b * scale + of_sum, of_product * self.a * scale + of_sum


def returning(result):
    class Returning(autograd.Function):
        def forward(self, x):
            return x

        def backward(self, head):
            return result(head)

    return Returning()


def test_one_instance_can_be_called_twice():
    x, exp = variable([0.5]), Exp()
    with autograd.record():
        y = exp(exp(x))
    y.backward()
    assert_values(x.grad, [np.exp(np.exp(0.5) + 0.5)])
    assert_values(exp(nd.zeros(1)), [1])


def test_an_unused_output_gets_zeros_and_stored_inputs_keep_their_values():
    a, b = variable([2]), variable([3])
    with autograd.record():
        product, _ = ProductAndSum()(a, b, 10)
    a[:] = b[:] = 0
    product.backward()
    assert (float(a.grad), float(b.grad)) == (30, 20)


def test_both_outputs_reach_backward():
    a, b = variable([2]), nd.array([3])
    with autograd.record():
        product, total = ProductAndSum()(a, b, 10)
        y = product + total * total
    y.backward()
    assert_values(a.grad, [30 + 10])


def test_backward_may_change_its_head_in_place():
    def doubled(head):
        head *= 2
        return head

    x, head = variable([1, 2]), nd.ones(2)
    with autograd.record():
        y = returning(doubled)(x) + x
    y.backward(head)
    assert_values(x.grad, [3, 3])
    assert_values(head, [1, 1])


@pytest.mark.parametrize(
    "result, message",
    [
        (lambda head: head[:1], "gradient of shape"),
        (lambda head: head.astype("float64"), "float64 gradient"),
        (lambda head: (head, head), "2 gradients for 1"),
        (lambda head: head.asnumpy(), "NDArray"),
    ],
)
def test_a_wrong_gradient_is_refused_and_no_buffer_changes(result, message):
    x, other = variable([1, 2]), variable([1, 2])
    with autograd.record():
        y = returning(result)(x) + other
    with pytest.raises(mx.MXNetError, match=f"Returning.backward.*{message}"):
        y.backward()
    assert_values(other.grad, [0, 0])
    assert not autograd.is_training()


def test_higher_orders_pass_through_saved_inputs_and_outputs():
    assert autograd.gradcheck(lambda a, b: ProductAndSum()(Exp()(a), b * a, 0.5), [nd.array([1, 2]), nd.ones(2)], 2)
    assert autograd.gradcheck(lambda a: ProductAndSum()(a, a, 2), nd.array([1, 2]), 2)


@pytest.mark.parametrize(
    "keep, slope",
    [
        (lambda self, x: setattr(self, "kept", 2 * x), lambda self: self.kept),
        (lambda self, x: setattr(self, "kept", float(x)), lambda self: 2 * self.kept),
        (lambda self, x: self.list.append(2 * x), lambda self: self.list[-1]),
        (lambda self, x: setattr(self, "kept", x), lambda self: nd.array(2 * self.kept.asnumpy())),
    ],
)
def test_higher_orders_through_anything_else_are_refused(keep, slope):
    class Square(autograd.Function):
        def __init__(self):
            self.list = []

        def forward(self, x):
            keep(self, x)
            return x * x

        def backward(self, head):
            return head * slope(self)

    assert_values(autograd.value_and_grad(Square(), nd.array([3]))[1], [6])
    with pytest.raises(mx.MXNetError, match=r"Square\.backward"):
        autograd.hessian(Square(), nd.array([3]))


@pytest.mark.parametrize("differentiate", [False, True])
def test_calls_give_their_memory_back(differentiate):
    x = variable(np.ones(4096))
    before = settled_bytes()
    for _ in range(5):
        with autograd.record():
            y = Exp()(x * 2)
        if differentiate:
            y.backward()
    del y
    assert memory_stats()[0] == before


class Scaled(autograd.Function):
    factor, passes = 1, 0

    def forward(self, x):
        self.kept = {"flat": x.reshape(-1)}
        return [x * x]

    def backward(self, head):
        self.passes += 1
        slope = self.kept["flat"]
        slope *= 2 * self.factor
        return head * slope


def test_backward_sees_what_forward_set_and_the_present_other_attributes():
    x, function = variable([3]), Scaled()
    with autograd.record():
        [y] = result = function(x)
    x[:], function.factor = 100, 5
    for _ in range(2):
        y.backward(retain_graph=True)
        assert_values(x.grad, [30])
    assert (type(result), function.factor, function.passes) == (list, 5, 2)


def test_arrays_in_a_list_are_refused_rather_than_left_without_a_gradient():
    with autograd.record(), pytest.raises(TypeError, match="inside a list"):
        Exp()([variable([1])])
