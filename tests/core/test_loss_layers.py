"""What the table cannot say of the loss layers, whose gradients are not the derivatives of their results."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import MXNetError, autograd, nd
from tests.core.support import assert_values, variable
from tests.optable.loss import LAYERS, ROWS, softmax_slope
from tests.optable.spec import normal

each_call = pytest.mark.parametrize(
    "name, case", [pytest.param(op.name, case, id=f"{op.name}-{at}") for op in ROWS for at, case in enumerate(op.cases)]
)


def gradient(name, case, x, head):
    slope = LAYERS[name][1](x, *[each.values for each in case.inputs[1:]], **case.params)
    return slope * head if case.params.get("out_grad") else slope


def inputs_of(case, grad_req="write"):
    """Data that lies on no kink, a head gradient, and the variables for a call."""
    x = np.asarray(case.inputs[0] + 0.05)
    values = [x, *[each.values for each in case.inputs[1:]]]
    return x, normal(*x.shape, key=1), [variable(each, grad_req, "float64") for each in values]


@each_call
@pytest.mark.parametrize("grad_req", ["write", "add"])
def test_gradients_match_the_formulas(name, case, grad_req):
    x, head, inputs = inputs_of(case, grad_req)
    for each in inputs:
        each.grad[:] = 3
    with autograd.record():
        y = getattr(nd, name)(*inputs, **case.params)
    for _ in range(2):
        y.backward(nd.array(head, dtype="float64"), retain_graph=True)
    start, times = (0, 1) if grad_req == "write" else (3, 2)
    assert_values(inputs[0].grad, start + times * gradient(name, case, x, head), 1e-12, 1e-14)
    for label in inputs[1:]:
        assert_values(label.grad, np.full(label.shape, start))


@each_call
def test_second_derivatives_are_those_of_the_prescribed_gradient(name, case):
    x, head, inputs = inputs_of(case)
    with autograd.record():
        y = getattr(nd, name)(*inputs, **case.params)
        (first,) = autograd.grad(y, inputs[:1], nd.array(head, dtype="float64"), create_graph=True)
        anchor = nd.BlockGrad(inputs[0])
    weights = normal(*x.shape, key=2)
    autograd.backward([first, anchor], [nd.array(weights, dtype="float64"), None])
    steps = np.eye(x.size).reshape(x.size, *x.shape) * 1e-6
    changes = [gradient(name, case, x + step, head) - gradient(name, case, x - step, head) for step in steps]
    assert_values(inputs[0].grad, np.reshape([(each * weights).sum() / 2e-6 for each in changes], x.shape), 1e-6, 1e-8)


def test_the_gradient_joins_others_and_flows_upstream():
    x, label = variable(normal(3, 4)), np.array([1.0, 0, 3])
    with autograd.record():
        h = x * 2
        total = (5 * nd.SoftmaxOutput(h, nd.array(label))).sum() + nd.make_loss(h).sum() + (h * h).sum()
    for _ in range(2):
        total.backward(retain_graph=True)
        assert_values(x.grad, 2 * (softmax_slope(2 * normal(3, 4), label) + 1 + 4 * normal(3, 4)), atol=1e-6)


def test_a_label_computed_from_the_data_is_a_constant():
    x = variable([[1, 2]])
    with autograd.record():
        (first,) = autograd.grad(nd.LinearRegressionOutput(x, 3 * x), [x], create_graph=True)
    first.backward()
    assert_values(first, [[-1, -2]])
    assert_values(x.grad, [[0.5, 0.5]])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("label_dtype", ["float16", "float64", "uint8", "int64"])
def test_labels_may_have_any_dtype(dtype, label_dtype):
    x = variable(np.zeros((2, 2)), dtype=dtype)
    with autograd.record():
        y = nd.SoftmaxOutput(x, nd.array([1, 0], dtype=label_dtype), use_ignore=True, normalization="valid")
    y.backward()
    assert_values(x.grad, [[0.25, -0.25], [-0.25, 0.25]])


def test_float16_tells_classes_apart_and_counts_past_its_range():
    x = variable(np.zeros((1, 4100)), dtype="float16")
    many = variable(np.ones(70000), dtype="float16")
    with autograd.record():
        losses = [nd.SoftmaxOutput(x, nd.array([4097])), nd.MakeLoss(many, 35000, normalization="valid")]
    autograd.backward(losses)
    assert np.flatnonzero(x.grad.asnumpy() < 0).tolist() == [4097]
    assert_values(many.grad, np.full(70000, 0.5))


def test_an_ignored_line_gets_zeros_even_from_nan():
    x = variable([[np.nan, 0], [0, 0]])
    with autograd.record():
        y = nd.SoftmaxOutput(x, nd.array([-1, 0]), use_ignore=True)
    y.backward()
    assert_values(x.grad, [[0, 0], [-0.5, 0.5]])


@pytest.mark.parametrize(
    "name, label, params, text",
    [
        ("SoftmaxOutput", (2, 3), {}, r"a gradient needs a label of shape \(2,\)"),
        ("SVMOutput", (2, 3), {}, r"a gradient needs a label of shape \(2,\)"),
        ("SoftmaxOutput", (2, 3, 4), dict(use_ignore=True), "use_ignore needs class labels"),
    ],
)
def test_labels_that_define_no_gradient_still_allow_prediction(name, label, params, text):
    x, label, layer = variable(normal(2, 3, 4)), nd.full(label, np.nan), getattr(nd, name)
    expected = LAYERS[name][0](normal(2, 3, 4), None)
    assert_values(layer(x, label, **params), expected)
    with autograd.record():
        assert_values(layer(nd.BlockGrad(x), label, **params), expected)
        with pytest.raises(MXNetError, match=text):
            layer(x, label, **params)


def test_backward_sees_the_labels_that_forward_saw():
    x, label = variable([[1, 2]]), nd.array([[0, 1]])
    with autograd.record():
        y = nd.LinearRegressionOutput(x, label)
    label[:] = 9
    y.backward()
    assert_values(x.grad, [[0.5, 0.5]])


def test_the_sparseness_penalty_uses_the_average_that_training_has_just_moved():
    data = mx.sym.Variable("data")
    layer = mx.sym.IdentityAttachKLSparseReg(data, sparseness_target=0.2, penalty=1, momentum=0.5, name="kl")
    bound = layer.simple_bind(mx.current_context(), data=(2, 3))
    bound.aux_dict["kl_moving_avg"][:] = mx.nd.array([0.3, 0.5, 0.6])
    bound.forward(True, data=mx.nd.array([[0.2, 0.5, 0.7], [0.4, 0.1, 0.9]]))
    bound.backward(mx.nd.full((2, 3), 2))
    average = np.array([0.3, 0.4, 0.7])
    np.testing.assert_allclose(bound.aux_arrays[0].asnumpy(), average, rtol=1e-6)
    np.testing.assert_allclose(bound.grad_arrays[0].asnumpy(), [2 - 0.2 / average + 0.8 / (1 - average)] * 2, rtol=1e-5)
