"""Programs on which MXNet gave, or still gives, wrong answers. The first three founded this project.

Faults that concern one operator's values are cases in the operator table.
"""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from tests.core.support import assert_values, variable
from tests.optable.spec import normal, uniform


@pytest.mark.parametrize("grad_req", ["write", "add"])
@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_take_after_a_transpose_has_the_gradient_of_slice_axis(axis, grad_req):
    taken, sliced = variable(normal(4, 5, 3), grad_req), variable(normal(4, 5, 3), grad_req)
    if grad_req == "write":
        taken.grad[:] = np.nan
    for turn in range(3):
        with autograd.record():
            a = nd.take(nd.tanh(taken).transpose((0, 2, 1)), nd.array([1, 2]), axis=axis)
            b = nd.slice_axis(nd.tanh(sliced).transpose((0, 2, 1)), axis=axis, begin=1, end=3)
        head = nd.array(normal(*a.shape, key=turn))
        autograd.backward([a, b], [head, head])
        assert_values(taken.grad, sliced.grad.asnumpy(), rtol=0)
    assert np.count_nonzero(taken.grad.asnumpy()) == a.size


@pytest.mark.parametrize("index_dtype", ["float32", "int64"])
@pytest.mark.parametrize("rows, cols", [(1, 1), (2, 8), (3, 7), (4, 7), (40, 33)])
def test_nested_take_with_indices_stepped_under_record(rows, cols, index_dtype):
    table = variable(normal(rows, cols))
    row, total = variable([0], dtype=index_dtype), 0
    with autograd.record():
        for _ in range(rows):
            col = row * 0
            for _ in range(cols):
                total = total + nd.take(nd.take(table, row).reshape((cols,)), col)
                col = col + 1
            row = row + 1
    total.backward()
    assert_values(table.grad, np.ones((rows, cols)))


@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize(
    "factors", [[[4, 0]], [[3, 0, -2], [1.5, 2, 5]], [[0, 6, 0], [-1, 0, 7]], [[1e-25, 2e-25, 3], [2, 0.5, -1]]]
)
def test_prod_has_the_product_of_the_other_factors(factors, axis):
    x = variable(factors)
    with autograd.record():
        y = nd.prod(x, axis=axis)
    y.backward()
    expected = np.empty(x.shape)
    for at in np.ndindex(x.shape):
        others = x.asnumpy().astype("float64")
        others[at] = 1
        expected[at] = np.broadcast_to(others.prod(axis, keepdims=True), x.shape)[at]
    assert_values(x.grad, expected.astype("float32"))


def second_derivative(function, x, first, second):
    with autograd.record():
        [slope] = autograd.grad(function(x), [x], head_grads=nd.array(first), create_graph=True)
    slope.backward(nd.array(second))
    return x.grad


def test_second_derivative_of_prod_between_two_zeros():
    assert_values(second_derivative(nd.prod, variable([0, 5, 0, -2]), [1], [1, 2, 3, 4]), [-30, 0, -10, 0])


def test_second_derivative_of_log_is_linear_in_both_heads():
    x, first, second = uniform(1, 3, 4), normal(4), normal(4, key=1)
    assert_values(second_derivative(nd.log, variable(x), first, second), -first * second / x**2)


def test_softmax_adds_to_an_existing_gradient():
    x = variable([[0, np.log(3)]], "add")
    x.grad[:] = 2
    for _ in range(2):
        with autograd.record():
            y = nd.softmax(x)
        y.backward(nd.array([[16, 0]]))
    assert_values(x.grad, [[8, -4]])


def test_gather_nd_sums_over_repeated_indices():
    x = variable(np.zeros((2, 2)))
    with autograd.record():
        y = nd.gather_nd(x, nd.array([[1, 0, 1], [0, 1, 0]]))
    y.backward(nd.array([1, 2, 4]))
    assert_values(x.grad, [[0, 2], [5, 0]])


@pytest.mark.parametrize("exponent", [int, lambda degree: nd.full(3, degree)])
def test_a_polynomial_at_zero(exponent):
    x = variable([0, 0.5, -2])
    with autograd.record():
        y = sum((degree + 2) * x ** exponent(degree) for degree in range(4))
    y.backward()
    assert_values(x.grad, [3, 10.75, 47])


def test_the_squared_norm_at_the_origin():
    x = variable([[0, 0, 0], [1, -2, 2]])
    with autograd.record():
        y = nd.square(nd.norm(x, axis=1))
    y.backward()
    assert_values(x.grad, 2 * x.asnumpy())


def test_log_softmax_of_huge_and_masked_logits():
    x = variable([[150, -60, 150, -np.inf], [-np.inf, -300, -300, -np.inf]])
    with autograd.record():
        y = nd.pick(nd.log_softmax(x), nd.array([1, 2]))
    y.backward()
    assert_values(y, np.array([-210, 0]) - np.log(2))
    assert_values(x.grad, [[-0.5, 1, -0.5, 0], [0, -0.5, 0.5, 0]], rtol=1e-4)


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_softmax_with_lengths_of_either_kind(dtype):
    y = nd.softmax(nd.zeros((2, 4)), nd.array([2, 4], dtype=dtype), use_length=True)
    assert_values(y, [[0.5, 0.5, 0, 0], [0.25] * 4])


def test_dropout_at_inference_draws_nothing():
    def mask_after(idle_calls):
        mx.random.seed(5)
        for _ in range(idle_calls):
            assert_values(nd.Dropout(nd.ones(256)), np.ones(256))
        with autograd.record():
            return nd.Dropout(nd.ones(256)).asnumpy().tolist()

    assert mask_after(0) == mask_after(3)
    assert set(mask_after(1)) == {0, 2}


@pytest.mark.parametrize("start, count, dtype", [(0, 50000, "float32"), (2**24 - 3, 9, "int32"), (2**55, 9, "int64")])
def test_arange_is_exact(start, count, dtype):
    assert nd.arange(start, start + count, dtype=dtype).asnumpy().tolist() == list(range(start, start + count))


def test_relu_passes_nan_on():
    x = nd.array([[np.nan, -1, 2]])
    for y in nd.relu(x), nd.Activation(x, act_type="relu"):
        assert_values(y, [[np.nan, 0, 2]])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_dilated_deconvolution_is_the_adjoint_of_convolution(dtype):
    image, y, w = (nd.array(normal(*shape), dtype=dtype) for shape in [(1, 3, 8, 8), (1, 2, 3, 3), (2, 3, 2, 2)])
    options = dict(kernel=(2, 2), stride=(2, 2), dilate=(3, 3), no_bias=True)
    forward = (nd.Convolution(image, w, num_filter=2, **options) * y).sum()
    assert_values((nd.Deconvolution(y, w, num_filter=3, **options) * image).sum(), forward.asnumpy())


@pytest.mark.parametrize("target, source", [(0, 2), (slice(1, None), slice(-1))])
def test_assignment_from_the_same_array(target, source):
    host = normal(5, 3).astype("float32")
    x = nd.array(host)
    x[target], host[target] = x[source], host[source].copy()
    assert_values(x, host)
