"""Eager calls that recur. tests/optable/test_replay.py replays every operator."""

import gc

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad._core import replay
from tests.core.support import assert_values, compiling_at_once, in_threads, never_compiling, variable
from tests.gluon.loss_cases import CALLS

pytestmark = pytest.mark.cpu_only
OFTEN = 150


def test_only_a_call_that_recurs_is_compiled():
    x = nd.array([[1, 2], [3, 4]])
    for at in range(OFTEN):
        nd.clip(x, 0, at)
    assert replay.program_count() == 0
    for _ in range(OFTEN):
        assert_values(nd.clip(x, 2, 3), [[2, 2], [3, 3]])
    assert replay.program_count() == 1


def test_a_large_composition_is_compiled_at_its_second_call():
    x = nd.ones(2_000_000)
    nd.hard_sigmoid(x, 0.25)
    assert replay.program_count() == 0
    assert nd.hard_sigmoid(x, 0.25).max() == 0.75 and replay.program_count() == 1


def test_equal_numbers_of_other_types_or_signs_are_told_apart():
    x = mx.np.array([1, 2], dtype="int32")
    with compiling_at_once():
        assert [mx.np.maximum(x, each).dtype for each in (1, 1.0, 1)] == [np.int32, np.float32, np.int32]
        assert [bool(mx.np.signbit(mx.np.full((), each))) for each in (0.0, -0.0)] == [False, True]


def test_results_are_arrays_of_their_own():
    with compiling_at_once():
        nd.ones((2, 2))[:] = 5
        np.from_dlpack(nd.ones((2, 2)))[0] = 7
        assert_values(nd.ones((2, 2)), np.ones((2, 2)))


def test_modes_contexts_and_draws_are_followed():
    x = nd.ones(50)
    with compiling_at_once():
        assert nd.Dropout(x).min() == 1
        with autograd.train_mode():
            first, second = nd.Dropout(x), nd.Dropout(x)
        assert first.min() == 0 and (first != second).sum() > 0
        with mx.cpu(1):
            assert nd.zeros(3).context == mx.cpu(1)
        assert nd.zeros(3).context == mx.cpu(0) and nd.sum(nd.ones(50, mx.cpu(2))).context == mx.cpu(2)


def test_an_error_keeps_the_operator_s_words():
    x = nd.ones(3)
    with compiling_at_once():
        nd.take(x, nd.array([1]), mode="raise")
        with pytest.raises(IndexError, match=r"take\(.*index 5"):
            nd.take(x, nd.array([5]), mode="raise")


def test_lost_writes_and_masks_are_still_known():
    x = nd.array([[1, 2], [3, 4]])
    with compiling_at_once():
        with pytest.raises(ValueError, match="cop"):
            x[None, :, 0][:] = 0
        assert_values(x[nd.broadcast_greater(x, x * 0 + 2)], [3, 4])
        x[None][0, 0] = 9
    assert_values(x, [[9, 9], [3, 4]])


def test_a_debugging_tool_sees_every_call():
    with compiling_at_once():
        nd.take(nd.ones(3), nd.array([1]))
        with autograd.detect_anomaly(), pytest.raises(IndexError, match="clipped"):
            nd.take(nd.ones(3), nd.array([7]))


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.name)
def test_a_loss_keeps_its_bits(call):
    with never_compiling():
        wanted = call.run(mx) + call.run(mx, record=False)
    with compiling_at_once():
        got = call.run(mx) + call.run(mx, record=False)
        assert replay.program_count() > 0
    assert [each.tobytes() for each in got] == [each.tobytes() for each in wanted]


def test_a_loss_follows_its_settings():
    loss, x = gluon.loss.HuberLoss(rho=1), nd.array([[3]])
    with compiling_at_once():
        assert loss(x, x * 0) == 2.5
        loss._rho = 2
        assert loss(x, x * 0) == 2


def test_a_patched_loss_is_obeyed(monkeypatch):
    loss, x = gluon.loss.L2Loss(), nd.ones((1, 3))
    with compiling_at_once():
        assert loss(x, x * 0) == 0.5
        monkeypatch.setattr(gluon.loss.L2Loss, "hybrid_forward", lambda self, F, a, b: a.sum(axis=1))
        assert loss(x, x * 0) == 3


def test_higher_orders_pass_through_a_replayed_call():
    def parabola(x):
        return nd.contrib.quadratic(x, a=3, b=1)

    x = variable([0.5, -1, 3])
    with compiling_at_once():
        with autograd.record():
            y = parabola(x)
            assert replay.program_count() == 1
            [slope] = autograd.grad(y, [x], create_graph=True)
        slope.backward()
        assert_values(x.grad, [6, 6, 6])
        assert_values(autograd.jacobian(parabola, x), np.diag([4, -5, 19]))


def test_programs_and_signatures_are_limited():
    x = nd.ones(1)
    with compiling_at_once():
        for at in range(1100):
            nd.clip(x, 0, at)
        assert replay.program_count() <= 1024


def test_threads_share_programs():
    def total(at):
        x = nd.full(4, at)
        return sum(float(nd.sum(nd.softsign(x))) for _ in range(OFTEN)) / OFTEN

    np.testing.assert_allclose(in_threads(total, range(4)), [0, 2, 8 / 3, 3], 1e-6)


def test_a_long_gradient_rule_is_replayed_with_the_same_bits():
    def gradients():
        a, b = variable(np.linspace(0.1, 2, 300)), variable(np.linspace(-1, 3, 300))
        with autograd.record():
            y = a**b
        y.backward(nd.arange(300))
        return a.grad.asnumpy().tobytes(), b.grad.asnumpy().tobytes()

    with never_compiling():
        wanted = gradients()
    with compiling_at_once():
        nd.arange(300), nd.zeros(300)
        others = replay.program_count()
        assert gradients() == wanted and replay.program_count() >= others + 2


def test_a_replayed_loss_leaves_the_tape_out_of_the_cycle_collector():
    x, loss = variable([[1, 2]]), gluon.loss.L2Loss()
    with compiling_at_once(), autograd.record():
        y = loss(x, nd.zeros((1, 2))) * 2
        assert replay.program_count() and not gc.is_tracked(y)
    y.backward()
    assert_values(x.grad, [[1, 2]])


def test_a_call_that_reads_its_input_twice_adds_its_gradients_as_a_program_does():
    def gradient():
        x = variable(np.linspace(-2, 2, 2000)).as_np_ndarray()
        with autograd.record():
            y = x**3 + x * 0.3
        y.backward()
        return x.grad.asnumpy().tobytes()

    with never_compiling():
        wanted = gradient()
    with compiling_at_once():
        assert gradient() == wanted
