"""Optimizers beside float16 weights: float32 states, and master copies that follow their weights."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndgrad as mx
from ndgrad import gluon, nd, optimizer
from ndgrad._formats import states as states_format
from ndgrad.base import MXNetError
from tests.gluon.test_optimizer import BUILT_IN
from tests.gluon.test_trainer import backward, parameters

pytestmark = pytest.mark.filterwarnings("ignore:float16 weights lose")
# Squares that vanish in float16, squares that overflow it, and zeros.
SLOPES = np.array([[[2**-9, 400, 0]], [[0, 400, 0]], [[0, -2, 1]]])


def half(values):
    return nd.array(values, dtype="float16")


class Plain(optimizer.Optimizer):
    def create_state(self, index, weight):
        return nd.zeros_like(weight)

    def update(self, index, weight, grad, state):
        state += grad * grad
        weight -= self.lr * grad / (state.sqrt() + 1e-8)


def made(name, **settings):
    mx.random.seed(0)
    settings |= dict(momentum=0.5) if name in ("sgd", "nag", "dcasgd", "lars", "lbsgd") else {}
    return (Plain if name == "plain" else optimizer.Optimizer.opt_registry[name])(learning_rate=2**-6, **settings)


@pytest.mark.parametrize("name, direct", [("plain", False), *[(x, y) for x in BUILT_IN for y in (False, True)]])
def test_each_step_is_that_of_float32_rounded(name, direct):
    results = []
    for dtype in "float16", "float32":
        rule, weight = made(name), nd.full((1, 3), 0.25, dtype=dtype)
        updater, state = optimizer.get_updater(rule), rule.create_state(0, weight)
        for slope in SLOPES:
            grad = nd.array(slope, dtype=dtype)
            rule.update(0, weight, grad, state) if direct else updater(0, grad, weight)
            weight[:] = weight.astype("float16").astype(dtype)
        results.append(weight.asnumpy())
    assert np.isfinite(results[1]).all()
    assert_allclose(*results, 1e-3)


@pytest.mark.parametrize("name", ["sgd", "adam", "nag", "rmsprop", "plain"])
def test_a_master_copy_follows_a_write_to_part_of_its_weight(name):
    results = []
    for dtype in "float16", "float32":
        updater, weight = optimizer.get_updater(made(name, multi_precision=True)), nd.ones(37, dtype=dtype)
        for step in range(12):
            updater(0, nd.full(37, 2**-7, dtype=dtype), weight)
            if step == 5:
                weight[3:20] = 0.5
        results.append(weight.astype("float16").asnumpy())
    assert_array_equal(*results)


@pytest.mark.parametrize("states_first", [False, True])
def test_states_and_weights_load_in_either_order(states_first, tmp_path):
    def start():
        params = parameters(dtype="float16")
        return params, gluon.Trainer(params, "sgd", dict(learning_rate=2**-13, multi_precision=True))

    def train(params, trainer, steps):
        for _ in range(steps):
            backward(params)
            trainer.step(1)

    (old, first), (new, second) = start(), start()
    train(old, first, 7)
    first.save_states(tmp_path / "states")
    loads = [lambda: second.load_states(tmp_path / "states"), lambda: new[0].set_data(old[0].data())]
    for load in loads if states_first else loads[::-1]:
        load()
    train(new, second, 1)
    masters = [second._updaters[0].states[at][1].asnumpy().tolist() for at in range(2)]
    assert masters == [[1 - 8 * 2**-13] * 2, [1 - 2**-13] * 2]  # the second weight was not loaded


def test_float16_states_of_version_1_are_widened():
    states = ["dict", [[0, ["tuple", [["array", 0], ["array", 1]]]]]]
    file = io.BytesIO()
    states_format.write(file, dict(kind="Adam", params=None, optimizer=None, states=states), [half([4e-4]), half([0])])
    updater, weight = optimizer.get_updater(optimizer.Adam(begin_num_update=1)), half([0])
    updater.set_states(file.getvalue()[:16] + b"\1" + file.getvalue()[17:])
    pickle.loads(pickle.dumps(updater))(0, half([0]), weight)
    updater(0, half([0]), weight)
    assert -2e-3 < weight.asscalar() < 0
    assert [each.dtype for each in updater.states[0]] == [np.float32] * 2
    assert updater.optimizer._index_update_count == {0: 2}


STEPS = [(nd.adam_update, 2, {}), (nd.rmsprop_update, 1, {}), (nd.rmspropalex_update, 3, {})]
STEPS += [(nd.ftml_update, 3, dict(t=1)), (nd.ftrl_update, 2, dict(beta=0))]


@pytest.mark.parametrize("slope", [2**-13, 2**14])
@pytest.mark.parametrize("step, count, settings", STEPS, ids=[each[0].__name__ for each in STEPS])
def test_an_operator_refuses_a_float16_state_that_would_lose_its_value(step, count, settings, slope):
    def run(dtype, states):
        weight = nd.full(2, 0.5, dtype=dtype)
        step(weight, nd.array([1, slope], dtype=dtype), *states, lr=0.125, out=weight, **settings)
        return weight.asnumpy()

    if "rmsprop" in step.__name__:
        settings = dict(epsilon=1e-12)
    narrow = [half([0, 0]) for _ in range(count)]
    with pytest.raises(MXNetError, match="make the states float32"):
        run("float16", narrow)
    assert not any(each.asnumpy().any() for each in narrow)
    assert_allclose(*[run(dtype, [nd.zeros(2) for _ in narrow]) for dtype in ("float16", "float32")], 1e-3)
