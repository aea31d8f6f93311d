"""A compiled function stays right however it is called."""

import gc
import signal
import tracemalloc

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd, sym
from ndgrad._compiler import compiled, versions
from ndgrad.gluon import nn
from tests.core.support import assert_values, in_threads, variable
from tests.graph.support import block_of, filled, network, versions_of
from tests.optable.spec import normal


def small_net(hybrid, *middle):
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3, in_channels=2), *middle, nn.Activation("tanh"), nn.Dense(3))
    net.initialize()
    net(images(0))
    for key, each in enumerate(net.collect_params().values()):
        each.set_data(nd.array(np.abs(normal(*each.shape, key=key)) / 4))
    net.hybridize(hybrid)
    return net


def images(key, count=5):
    return nd.array(normal(count, 2, 5, 5, key=key))


def gradients(net):
    return [each.grad() for each in net.collect_params().values() if each.grad_req != "null"]


def same_either_way(scenario, *layers):
    """`scenario(net)` gives arrays."""
    results = []
    for hybrid in False, True:
        net = small_net(hybrid, *[layer() for layer in layers])
        mx.random.seed(3)
        results.append([each.asnumpy() for each in scenario(net)])
        assert bool(versions_of(net)) == hybrid
    for eager, got in zip(*results, strict=True):
        np.testing.assert_allclose(got, eager, rtol=1e-5, atol=1e-6)


def test_two_forwards_before_one_backward():
    def scenario(net):
        with autograd.record():
            loss = (net(images(1)) * net(images(2))).sum()
        loss.backward()
        return [loss, *gradients(net), *[each.data() for each in net.collect_params().values()]]

    same_either_way(scenario, nn.BatchNorm, lambda: nn.Dropout(0.4))


def test_backward_passes_in_another_order_than_the_forward_ones():
    def scenario(net):
        with autograd.record():
            first, second = net(images(1)), net(images(2))
        for each in first, second, first:
            each.backward(retain_graph=True)
            yield from [gradient.copy() for gradient in gradients(net)]

    same_either_way(scenario, lambda: nn.Dropout(0.4))


def test_a_block_that_is_used_twice_adds_its_gradients():
    shared = nn.Dense(2, in_units=2, use_bias=False, weight_initializer=mx.init.Constant(2))
    net = nn.HybridSequential()
    net.add(shared, shared)
    net.initialize()
    net.hybridize()
    with autograd.record():
        y = net(net(nd.ones((1, 2))))
    y.backward()
    assert_values(y, [[256, 256]])
    assert_values(shared.weight.grad(), np.full((2, 2), 256))


def test_each_call_and_each_operator_draws_afresh():
    block = block_of(lambda F, x: [x + F.random.uniform(shape=(50,)) for _ in range(2)] + [F.Dropout(x, 0.5)])
    x = variable(np.ones(50))
    seen = set()
    for _ in range(3):
        with autograd.record():
            outputs = block(x)
        outputs[2].backward()
        assert_values(x.grad, outputs[2].asnumpy())
        seen |= {each.asnumpy().tobytes() for each in outputs}
    assert len(seen) == 9
    assert len(versions_of(block)) == 1


@pytest.mark.parametrize("change", ["set_data", "in place", "through a view", "trainer", "training"])
def test_inference_follows_the_parameters(change):
    def scenario(net):
        yield net(images(1))
        for each in net.collect_params().values():
            if change == "set_data":
                each.set_data(each.data() * 2)
            elif change == "in place":
                each.data()[:] += 1
            elif change == "through a view":
                each.data().reshape(-1)[:1] = 3
        if change in ("trainer", "training"):
            with autograd.record():
                y = net(images(2))
            y.backward()
        if change == "trainer":
            gluon.Trainer(net.collect_params(), "sgd", dict(learning_rate=0.5)).step(1)
        yield net(images(1))

    same_either_way(scenario, nn.BatchNorm)


def test_backward_sees_the_values_that_forward_saw():
    block, x, w = block_of(lambda F, x, w: F.exp(x * w)), variable([1, 2]), variable([0, 1])
    with autograd.record():
        y = block(x, w)
        total = y.sum()
    y_before = y.asnumpy()
    for each in x, w, y.detach():
        each[:] = 7
    total.backward()
    assert_values(x.grad, y_before * [0, 1])
    assert_values(w.grad, y_before * [1, 2])


def test_results_share_memory_with_nothing():
    block, x = block_of(lambda F, x: [x, x * 1, x + 1, x + 1, F.ones(2)]), nd.ones(2)
    for _ in range(2):
        for each, expected in zip(block(x), [1, 1, 2, 2, 1], strict=True):
            assert_values(each, [expected] * 2)
            each[:] = 9
    assert_values(x, [1, 1])


def test_the_head_gradient_and_the_inputs_are_not_overwritten():
    block, x, head = block_of(lambda F, x: F.tanh(x * 2) * 3), variable(np.ones(5000)), nd.ones(5000)
    with autograd.record():
        y = block(x)
    y.backward(head)
    assert_values(x + head, np.full(5000, 2))
    assert_values(y, np.full(5000, 3 * np.tanh(2)))


def test_one_array_as_two_inputs():
    x = variable([3])
    with autograd.record():
        y = block_of(lambda F, a, b: a * b + a)(x, x)
    y.backward()
    assert_values(x.grad, [7])


def test_an_unused_output_with_an_infinite_slope_adds_nothing():
    x = variable([0, 4])
    with autograd.record():
        y, _ = block_of(lambda F, x: (x * 2, F.sqrt(x)))(x)
    y.backward()
    assert_values(x.grad, [2, 2])


def test_more_choices_of_outputs_than_programs_are_kept_for():
    count, x = compiled.MOST_BACKWARDS + 3, variable([1])
    block = block_of(lambda F, x: [x * at for at in range(count)])
    for at in range(count):
        with autograd.record():
            y = block(x)[at]
        y.backward()
        assert_values(x.grad, [at])
    assert len(versions_of(block)[0].backwards) == compiled.MOST_BACKWARDS


def test_higher_orders_reuse_the_draws_and_move_the_statistics_once():
    def scenario(net):
        x = variable(images(1))
        with autograd.record():
            [slope] = autograd.grad(net(x).square(), [x], create_graph=True)
            loss = slope.square().sum()
        loss.backward()
        return [slope, x.grad, *gradients(net), *[each.data() for each in net.collect_params().values()]]

    same_either_way(scenario, lambda: nn.BatchNorm(epsilon=1), lambda: nn.Dropout(0.4))


def test_inferring_a_shape_in_one_run_only_shifts_no_draw():
    def scenario(net):
        x = variable(images(1))
        with autograd.record():
            y = net(x)
            [slope] = autograd.grad(y, [x], create_graph=True)
        return [y, slope, nd.random.uniform()]

    left_open = nn.HybridLambda(lambda F, x: x if F is nd else x + F.zeros((0, 0, 0, 0)))
    same_either_way(scenario, lambda: nn.Dropout(0.4), lambda: left_open)


def test_threads_share_one_block():
    net, eager = small_net(True, nn.BatchNorm()), small_net(False, nn.BatchNorm())

    def run(key, net=net):
        for _ in range(20):
            x = variable(images(key, 1 + key % 3))
            with autograd.record(train_mode=False):
                y = net(x)
            [slope] = autograd.grad(y, [x])
        return y, slope

    for key, results in enumerate(in_threads(run, range(6))):
        for got, want in zip(results, run(key, eager), strict=True):
            assert_values(got, want.asnumpy(), atol=1e-6)


def test_each_part_of_the_signature_gets_a_version():
    block = block_of(lambda F, x: F.Dropout(x, 0.5))
    for _ in range(versions.STEADY_CALLS + 1):
        for x in nd.ones(2), nd.ones(3), nd.ones(2, dtype="float64"), nd.ones(2, mx.cpu(1)):
            assert (block(x).dtype, block(x).context) == (x.dtype, x.context)
        with autograd.record():
            block(nd.ones(2)), block(variable([1, 1]))
    assert len(versions_of(block)) == 6


def test_varying_lengths_do_not_grow_memory(monkeypatch):
    monkeypatch.setattr(versions, "LEAST_IDLE", 10)
    monkeypatch.setattr(versions, "COMPILING", 1)  # so that each length is compiled
    block = block_of(lambda F, x: F.tanh(x * 2))

    def held_after(lengths):
        for length in lengths:
            assert_values(block(nd.ones(length)), np.full(length, np.tanh(2)))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        full, later = held_after(range(1000, 1200)), held_after(range(1200, 2000))
    finally:
        tracemalloc.stop()
    assert len(versions_of(block)) == versions.MOST_VERSIONS
    assert later < 1.3 * full


def test_a_full_cache_of_busy_versions_is_kept(monkeypatch):
    monkeypatch.setattr(versions, "COMPILING", 1)
    block = block_of(lambda F, x: x + 1)
    rounds = []
    for _ in range(2):
        for length in range(1, 2 * versions.MOST_VERSIONS):
            assert_values(block(nd.ones(length)), np.full(length, 2))
        rounds.append(versions_of(block))
    assert rounds[0] == rounds[1]


def test_errors_are_those_of_eager_code():
    block, x = block_of(lambda F, x, index: F.take(x, index, mode="raise")), nd.arange(3)
    assert_values(block(x, nd.array([2])), [2])
    with pytest.raises(IndexError, match=r"take.*5"):
        block(x, nd.array([5]))
    with pytest.raises(ValueError, match=r"dot0.*lengths 3 and 2"):
        block_of(lambda F, x: F.dot(x, x))(nd.ones((2, 3)))
    assert_values(block(x, nd.array([1])), [1])


@pytest.mark.numpy_mode
def test_a_shape_that_depends_on_values_is_interpreted():
    block = block_of(lambda F, x: F.np.unique(x) * 2)
    for values, expected in ([1, 1, 3], [2, 6]), ([1, 2, 3], [2, 4, 6]):
        assert_values(block(mx.np.array(values)), expected)
    assert not versions_of(block)


def test_an_executor_is_compiled_and_matches_the_interpreter():
    results = []
    for watched in False, True:
        bound = filled(network(), data=(4, 2, 5, 5))
        if watched:
            bound.set_monitor_callback(lambda *_: None)
        bound.forward(is_train=True)
        bound.backward()
        assert bool(versions_of(bound)) != watched
        results.append([*bound.outputs, *bound.grad_arrays, *bound.aux_arrays])
    for got, want in zip(*results, strict=True):
        assert_values(got, want.asnumpy(), atol=1e-6)


@pytest.mark.cpu_only
def test_a_large_graph_is_compiled_once_it_is_reused():
    y = sym.Variable("x")
    for _ in range(6000):
        y = y + 1
    bound, counts = y.bind(mx.cpu(), [nd.zeros(1)]), []
    for _ in range(3):
        assert_values(bound.forward()[0], [6000])
        counts.append(len(versions_of(bound)))
    assert counts == [0, 0, 1]


def test_an_interrupted_compilation_is_tried_again(monkeypatch):
    block = block_of(lambda F, x: x + 1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(compiled, "plan_memory", lambda *_: signal.default_int_handler(2, None))
        block(nd.ones(1))
    block(nd.ones(1))
    assert versions_of(block)
