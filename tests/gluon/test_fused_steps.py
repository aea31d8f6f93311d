"""Optimizers' rules as kernels, and the step of all weights at once."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndgrad as mx
from ndgrad import gluon, lr_scheduler, nd, optimizer
from ndgrad._core.array import NDArray
from ndgrad._ops.optim.fusing import Bound, Decay, Number, UpdateRule
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import reduce
from tests.gluon.test_optimizer import BUILT_IN
from tests.gluon.test_trainer import backward, parameters
from tests.optable.spec import normal

SHAPES = (3, 5), (300, 301), (1, 1), (40, 9), (257, 255), (2, 2)
PER_WEIGHT = {"groupadagrad", "lamb", "lars", "lbsgd", "nadam", "sgld"}  # Python works out each weight's settings


def trained(name, dtype, together):
    mx.random.seed(3)
    settings = dict(lr_scheduler=lr_scheduler.FactorScheduler(1, 0.5), clip_gradient=0.9, multi_precision=True)
    settings |= dict(momentum=0.5, batch_scale=2) if name == "lbsgd" else {}
    made = optimizer.create(name, learning_rate=0.1, wd=0 if name == "groupadagrad" else 0.1, **settings)
    made.set_lr_mult({1: 0.5, 4: 0})
    made.set_wd_mult({2: 3})
    updater, weights = optimizer.get_updater(made), [nd.array(normal(*shape), dtype=dtype) for shape in SHAPES]
    for turn in range(1, 5):
        indices = [at for at in range(len(SHAPES)) if at != turn]  # so that their counts differ
        steps = [(at, nd.array(normal(*SHAPES[at], key=turn), dtype=dtype), weights[at]) for at in indices]
        for each in [map(list, zip(*steps, strict=True))] if together else steps:
            updater(*each)
    return [each.asnumpy() for each in weights], updater.get_states()


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", BUILT_IN)
def test_all_weights_at_once_step_as_each_alone(name, dtype):
    (weights, states), (wanted, wanted_states) = trained(name, dtype, True), trained(name, dtype, False)
    for ours, theirs in zip(weights, wanted, strict=True):
        assert_array_equal(ours, theirs)
    assert states == wanted_states


def python_calls(name, count):
    params = parameters([f"w{at}" for at in range(count)], (2, 2))
    trainer, calls = gluon.Trainer(params, name), []
    for watch in None, lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_filename):
        backward(params)
        sys.setprofile(watch)
        trainer.step(1)
        sys.setprofile(None)
    return len([each for each in calls if "optimizer" in each])


@pytest.mark.parametrize("name", sorted(set(BUILT_IN) - PER_WEIGHT))
def test_a_weight_costs_no_call_of_the_optimizer(name):
    assert python_calls(name, 20) == python_calls(name, 2)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_refused_gradient_leaves_every_weight_alone(name):
    made, weights = optimizer.create(name), [nd.ones((2, 2)), nd.ones((2, 2))]
    with pytest.raises(ValueError, match="shape"):
        optimizer.get_updater(made)([0, 1], [nd.ones((2, 2)), nd.ones((2, 3))], weights)
    assert (weights[0].asnumpy() == 1).all()
    assert made.num_update == 0


def test_a_weight_that_is_given_twice_takes_both_steps():
    weight = nd.ones(50000)
    optimizer.get_updater(optimizer.SGD(learning_rate=0.5))([0, 1], [weight, weight], [weight, weight])
    assert (weight.asnumpy() == 0.25).all()


@pytest.mark.parametrize("name", ["lamb", "lars"])
def test_the_second_step_of_one_weight_takes_its_norm_after_the_first(name):
    together, in_turn, grads = nd.array([1, 2, 3]), nd.array([1, 2, 3]), [nd.array([3, 1, 2]), nd.array([1, -1, 5])]
    optimizer.get_updater(optimizer.create(name, learning_rate=0.5))([0, 1], grads, [together] * 2)
    updater = optimizer.get_updater(optimizer.create(name, learning_rate=0.5))
    for index, grad in enumerate(grads):
        updater(index, grad, in_turn)
    assert_array_equal(together.asnumpy(), in_turn.asnumpy())


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_float16_weight_takes_a_float32_gradient_unrounded(name):
    weights, masters = [nd.ones((2, 2), dtype=dtype) for dtype in ("float16", "float32")], []
    for weight in weights:
        mx.random.seed(1)
        updater = optimizer.get_updater(optimizer.create(name, multi_precision=True))
        updater(0, nd.array(normal(2, 2)), weight)
        masters.append(updater.optimizer._master_and_state(updater.states[0])[0] if weight is weights[0] else weight)
    assert_allclose(*[each.asnumpy() for each in masters], 1e-6)


@pytest.mark.parametrize("name", sorted(set(BUILT_IN) - {"groupadagrad"}))
def test_an_np_weight_without_axes_resumes(name):
    settings = dict(batch_scale=2) if name == "lbsgd" else {}
    updater, weight = optimizer.get_updater(optimizer.create(name, **settings)), mx.np.array(1.0)
    for _ in range(2):
        updater([0], [mx.np.array(2.0)], [weight])
        updater.set_states(updater.get_states())
    assert weight.shape == ()
    assert weight.item() != 1


def test_a_rules_annotations_may_be_text_but_must_be_known():
    def clipped(weight, grad, /, clip: "Bound"):
        return weight - (grad if clip is None else prim.clip(grad, -clip, clip))

    assert UpdateRule(clipped).step(nd.zeros(1), nd.full(1, 3), None, (), (-1,)).asscalar() == -3
    with pytest.raises(TypeError, match="the setting lr must be"):
        UpdateRule(lambda weight, grad, /, lr: weight)


@UpdateRule
def lion(
    weight: NDArray, grad: NDArray, mean: NDArray, /, lr: Number, wd: Number, rescale: Number, clip: Bound,
    beta1: Decay, beta2: Decay,
):  # fmt: skip
    slope = rescale * grad if clip is None else prim.clip(rescale * grad, -clip, clip)
    direction = prim.sign(beta1.kept * mean + beta1.rest * slope)
    return weight - lr * (direction + wd * weight), beta2.kept * mean + beta2.rest * slope


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_new_rule_is_traced_once_for_any_numbers_and_shapes(dtype, monkeypatch):
    traced, function = [], lion._function
    monkeypatch.setattr(lion, "_function", lambda *args: traced.append(1) or function(*args))
    for size, lr in (7, 0.5), (5003, 0.25):
        w, g, m = (normal(size, key=key).astype("float16").astype("float64") for key in range(3))
        weight, grad = nd.array(w, dtype=dtype), nd.array(g, dtype=dtype)
        mean = nd.array(m, dtype=np.promote_types(dtype, "float32"))
        lion.step(weight, grad, None, mean, (lr, 0.125, 2, 1, 0.5, 0.75))
        slope = np.clip(2 * g, -1, 1)
        wanted = (w - lr * (np.sign(m + slope) + 0.125 * w)).astype(dtype)
        assert_allclose(weight.asnumpy(), wanted, 2 * np.finfo(dtype).eps)
        assert_allclose(mean.asnumpy(), 0.75 * m + 0.25 * slope, 1e-6)
    assert len(traced) == 1


def test_a_rule_must_work_element_for_element():
    rule = UpdateRule(lambda weight, grad, /: weight - reduce.sum(grad, (0,)))
    with pytest.raises(TypeError, match="its sum does not"):
        rule.step(nd.ones(3), nd.ones(3), None, (), ())
