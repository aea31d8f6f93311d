"""The update operators' writes, and the optimizers. tests/optable/updates.py has the operators' values."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndgrad as mx
from ndgrad import autograd, nd, optimizer
from ndgrad.base import MXNetError
from tests.optable import updates
from tests.optable.spec import normal

BUILT_IN = sorted(optimizer.Optimizer.opt_registry)


def values(*arrays):
    return [each.asnumpy().tolist() for each in arrays]


def test_states_change_in_place_and_the_weight_only_through_out():
    for step in nd.sgd_mom_update, nd.nag_mom_update:
        weight, grad, mom = nd.ones(2), nd.full(2, 2), nd.zeros(2)
        assert values(step(weight, grad, mom, lr=0.25), weight, grad, mom) == [[0.5] * 2, [1, 1], [2, 2], [-0.5] * 2]
        assert step(weight, grad, mom, lr=1, out=weight) is weight
        assert values(weight, mom) == [[-1, -1], [-2, -2]]


@pytest.mark.cpu_only
def test_out_keeps_the_memory():
    host = np.ones(50000, "float32")
    weight = nd.from_dlpack(host)
    nd.sgd_update(weight, nd.ones(50000), lr=0.25, out=weight)
    nd.multi_sgd_update(weight, nd.ones(50000), lrs=[0.25], wds=[0], out=[weight])
    assert (host == 0.5).all()


def test_views_see_a_step_but_copies_and_the_tape_do_not():
    weight, x = nd.full((2, 3), 2), nd.ones((2, 3))
    x.attach_grad()
    row, copy = weight[1], weight.copy()
    with autograd.record():
        y = x * weight
    nd.sgd_update(weight, weight, lr=0.5, out=weight)
    y.backward()
    assert values(row, copy, x.grad) == [[1] * 3, [[2] * 3] * 2, [[2] * 3] * 2]


def test_a_gradient_may_overlap_the_weight():
    flat = nd.arange(100)
    weight = flat[1:]
    nd.sgd_update(weight, flat[:-1], lr=1, out=weight)
    assert values(flat) == [[0] + [1] * 99]


@pytest.mark.parametrize("offset", [0, 1])
@pytest.mark.parametrize("dtype, mastered", [("float32", 0), ("float64", 0), ("float16", 0), ("float16", 1)])
def test_long_and_unaligned_arrays(dtype, mastered, offset):
    size, kept = 70003, "float32" if dtype == "float16" else dtype
    host = [normal(size + offset, key=key).astype("float16") for key in range(4)]
    host[3] = abs(host[3]) + 1
    weight, grad = (nd.array(each, dtype=dtype)[offset:] for each in host[:2])
    master, mean, var = (nd.array(host[at], dtype=kept)[offset:] for at in (0, 2, 3))
    adam = optimizer.Adam(0.5, 0.75, 0.875, wd=0.25, clip_gradient=1, multi_precision=bool(mastered))
    adam.update_multi_precision(0, weight, grad, (master, (mean, var)) if mastered else (mean, var))
    wide = [each[offset:].astype("float64") for each in host]
    want = updates.adam(*wide, 0.5 * 0.125**0.5 / 0.25, 0.75, 0.875, wd=0.25, clip_gradient=1)
    slope = np.clip(wide[1] + 0.25 * wide[0], -1, 1)
    pairs = [(master if mastered else weight, want), (mean, 0.75 * wide[2] + 0.25 * slope)]
    for got, wanted in [*pairs, (var, 0.875 * wide[3] + 0.125 * slope**2)]:
        tolerance = 4 * np.finfo(got.dtype).eps
        assert_allclose(got.asnumpy(), wanted, tolerance, tolerance)
    if mastered:
        assert_array_equal(weight.asnumpy(), master.asnumpy().astype(dtype))


def test_clipping_does_not_hide_nan():
    moved = nd.sgd_update(nd.zeros(2), nd.array([np.nan, np.inf]), lr=1, clip_gradient=1)
    assert_array_equal(moved.asnumpy(), [np.nan, -1])


def test_refused_steps_change_nothing():
    weight, state = nd.ones(2), nd.ones(2)
    with pytest.raises(MXNetError, match="different arrays"):
        nd.adam_update(weight, weight, state, state, lr=1, out=weight)
    with pytest.raises(MXNetError, match="shape"):
        nd.multi_sgd_update(
            weight, weight, state, nd.ones(3), lrs=(1, 1), wds=(0, 0), num_weights=2, out=[weight, state]
        )
    weight.attach_grad()
    for step in nd.sgd_mom_update, nd.nag_mom_update:
        with autograd.record(), pytest.raises(MXNetError, match="no gradient"):
            step(weight, nd.ones(2), state, lr=1, out=weight)
    assert values(weight, state) == [[1, 1]] * 2


def test_reset_arrays():
    arrays = nd.full((2, 2), np.nan), nd.ones(3, dtype="float16")
    nd.reset_arrays(arrays[0][1], arrays[1], num_arrays=2)
    assert_array_equal(arrays[0].asnumpy(), [[np.nan] * 2, [0, 0]])
    assert values(arrays[1]) == [[0] * 3]


@pytest.mark.parametrize("name", BUILT_IN)
def test_master_weights_follow_float32(name):
    results, wd = [], 0 if name == "groupadagrad" else 0.01  # which refuses a decay
    for dtype in "float32", "float16":
        mx.random.seed(1)
        updater = optimizer.get_updater(optimizer.create(name, multi_precision=True, wd=wd))
        weight = nd.array(normal(3, 3).astype("float16"), dtype=dtype)
        for step in range(5):
            updater(0, nd.array(normal(3, 3, key=step + 1).astype("float16"), dtype=dtype), weight)
        results.append(weight.asnumpy())
    assert not np.array_equal(results[0], normal(3, 3).astype("float16"))
    assert_allclose(results[1], results[0], 1e-3, 1e-5)


@pytest.mark.parametrize("name", BUILT_IN)
def test_zero_gradients_and_a_zero_rate_stay_finite(name):
    for rate in 0.1, 0:
        weight = nd.ones((2, 1))
        optimizer.get_updater(optimizer.create(name, learning_rate=rate))(0, nd.array([[0], [1]]), weight)
        assert np.isfinite(weight.asnumpy()).all()


def test_float16_alone_warns():
    with pytest.warns(UserWarning, match="multi_precision"):
        optimizer.SGD().create_state_multi_precision(0, nd.ones(1, dtype="float16"))


def test_sgld_adds_noise_of_the_rates_variance():
    mx.random.seed(0)
    weight = nd.zeros(20000)
    optimizer.SGLD(learning_rate=0.25).update(0, weight, nd.full(20000, 8), None)
    assert (weight.asnumpy().mean(), weight.asnumpy().std()) == pytest.approx((-1, 0.5), abs=0.02)


def test_dcasgd_with_momentum():
    updater, weight = optimizer.get_updater(optimizer.DCASGD(0.5, 0.25, learning_rate=0.5)), nd.zeros(1)
    for _ in range(2):
        updater(0, nd.array([2]), weight)
    assert weight.asscalar() == -1 - 0.5 - 0.5 * (2 + 0.25 * 4 * -1)


def test_lars_corrects_the_momentum_of_every_weight():
    lars = optimizer.LARS(0.5, learning_rate=1, param_idx2name={0: "a_bias", 1: "b_bias"})
    updater, weights = optimizer.get_updater(lars), [nd.zeros(1), nd.zeros(1)]
    for rate in 1, 0.5:
        lars.set_learning_rate(rate)
        updater([0, 1], [nd.ones(1)] * 2, weights)
    assert values(*weights) == [[-1.75]] * 2


def test_a_subclass_as_mxnet_programs_write_it(monkeypatch):
    monkeypatch.setitem(optimizer.Optimizer.opt_registry, "counted", None)

    @optimizer.register
    class Counted(optimizer.SGD):
        def update(self, index, weight, grad, state):
            self._update_count(index)
            weight[:] -= self._get_lr(index) * self._index_update_count[index] * grad + self._get_wd(index) * weight

    names = {0: "a_weight", 1: "a_bias"}
    settings = dict(learning_rate=1, wd=0.5, begin_num_update=2, multi_precision=True, param_idx2name=names)
    made = optimizer.create("COUNTED", sym=mx.sym.var("a_bias", lr_mult=2), **settings)
    weights = [nd.ones(1, dtype="float16") for _ in names]
    optimizer.get_updater(made)([0, 1], [nd.ones(1, dtype="float16")] * 2, weights)
    assert (values(*weights), made.num_update) == ([[-2.5], [-5]], 3)


def test_states_pass_between_updaters():
    first, second = (optimizer.get_updater(optimizer.Adam(rate)) for rate in (0.5, 0.25))
    first("key", nd.ones(2), nd.ones(2))
    second.set_states(first.get_states())
    assert (values(*second.states["key"]), second.optimizer.lr) == (values(*first.states["key"]), 0.25)
    second.set_states(first.get_states(dump_optimizer=True))
    assert vars(second.optimizer) == vars(first.optimizer) == vars(pickle.loads(pickle.dumps(first.optimizer)))
    first.states["key"] = object()
    with pytest.raises(MXNetError, match="state of type object"):
        first.get_states()


@pytest.mark.parametrize(
    "name, settings, text",
    [("sdg", {}, "sdg"), ("adam", dict(beta1=1), "beta1"), ("sgd", dict(learning_rate="0.1"), "learning_rate")],
)
def test_bad_settings(name, settings, text):
    with pytest.raises(MXNetError, match=text):
        optimizer.create(name, **settings)
