"""A hybridized block means what its code means eagerly: modes and indexing."""

import copy

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd, sym
from ndgrad.gluon import nn
from tests.gluon.tracing import (
    MODES,
    VALUES,
    assert_as_eager,
    assert_same,
    block_of,
    imported,
    is_graph,
    outcome,
)

# Modes.


def paused(F, x):
    with autograd.pause():
        weight = F.exp(x / 10) * x
    return x * weight


def recorded_in_a_pause(F, x):
    with autograd.pause():
        constant = x * 2
        with autograd.record():
            live = x * constant
    return live + x


def paused_by_a_setter(F, x):
    previous = autograd.set_recording(False)
    weight = x * 2
    autograd.set_recording(previous)
    return x * weight


def paused_in_a_loop(F, x):
    def body(row, state):
        with autograd.pause():
            weight = row + state
        return row * weight, state + row

    return F.contrib.foreach(body, x, F.ones(3))[0]


def paused_around_a_loop(F, x):
    with autograd.pause():
        sums = F.contrib.foreach(lambda row, state: (state + row, state + row), x, F.ones(3))[0]
    return x * sums


def dropped_in_predict_mode(F, x):
    with autograd.predict_mode():
        return F.LeakyReLU(-F.Dropout(x, 0.5), act_type="rrelu")


def dropped_in_train_mode(F, x):
    with autograd.train_mode():
        return F.Dropout(x, 1.0) + x


MADE_BEFORE = autograd.pause()


def paused_by_an_older_scope(F, x):
    with MADE_BEFORE:
        weight = x * 2
    return x * weight


IN_ANY_MODE = [paused, paused_by_a_setter, paused_in_a_loop, paused_around_a_loop, paused_by_an_older_scope]
IN_ANY_MODE += [dropped_in_predict_mode, dropped_in_train_mode]


@pytest.mark.parametrize("function", IN_ANY_MODE)
def test_a_mode_that_the_code_sets_is_in_the_graph_and_its_file(function, tmp_path):
    block = assert_as_eager(function)
    assert is_graph(block)
    loaded = imported(block, tmp_path)
    for mode in MODES:
        assert_same(outcome(loaded, mode), outcome(block_of(function, False), mode))
    assert "ndgrad" not in (tmp_path / "net-symbol.json").read_text()


def test_recording_within_a_pause():
    block = assert_as_eager(recorded_in_a_pause)
    x = nd.ones(2)
    x.attach_grad()
    y = block_of(lambda F, x: with_mode(autograd.record, lambda: x * 3))(x)
    y.backward()
    assert x.grad.asnumpy().tolist() == [3, 3] and len(block._traces_by_form) > 1


def with_mode(mode, function):
    with mode():
        return function()


def test_np_arrays_pause_too():
    def function(F, x):
        with autograd.pause():
            weight = F.npx.dropout(F.np.where(x > 3, x, x.sum()), 0.5)
        return x * weight

    assert is_graph(assert_as_eager(function, array=mx.np.array))


def test_a_trace_that_asks_for_a_mode_is_kept_for_each(tmp_path):
    traced = []

    def function(F, x):
        traced.extend([F] * (F is sym))
        return x * (1 + autograd.is_training() + 2 * autograd.is_recording())

    block = assert_as_eager(function)
    assert len(traced) == 4
    outcome(block, autograd.record)
    assert_same([imported(block, tmp_path)(nd.array(VALUES)).asnumpy()], [VALUES])
    with autograd.train_mode():
        loaded = imported(block, tmp_path)
    assert_same([loaded(nd.array(VALUES)).asnumpy()], [2 * VALUES])


def test_a_trace_that_only_sets_a_mode_serves_them_all():
    assert len(assert_as_eager(paused)._traces_by_form) == 1


class InMode(gluon.HybridBlock):
    def __init__(self, mode, child):
        super().__init__()
        self.mode, self.child = mode, child

    def hybrid_forward(self, F, x):
        with self.mode():
            y = self.child(x)
        return y * x


def loaded_norm():
    return gluon.SymbolBlock(sym.BatchNorm(sym.var("data"), name="norm", fix_gamma=False), sym.var("data"))


CHILDREN = dict(norm=nn.BatchNorm, loaded=loaded_norm, synchronized=gluon.contrib.nn.SyncBatchNorm)


@pytest.mark.parametrize("child", CHILDREN)
@pytest.mark.parametrize("inner", [autograd.pause, autograd.predict_mode, autograd.train_mode])
def test_a_childs_statistics_follow_the_mode(child, inner):
    results = []
    for hybrid in False, True:
        net = InMode(inner, CHILDREN[child]())
        net.initialize(mx.init.Mixed([".*(gamma|var)", ".*"], [mx.init.One(), mx.init.Zero()]))
        net.hybridize(hybrid)
        results.append([each for mode in MODES for each in outcome(net, mode)])
        results[-1] += [each.data().asnumpy() for each in net.collect_params().values()]
    assert_same(*results)


def test_statistics_are_written_and_read_in_the_order_of_the_code():
    class Twice(InMode):
        def hybrid_forward(self, F, x):
            first, second = self.child(x), self.child(x * 2)
            return super().hybrid_forward(F, x) + second + first

    results = []
    for hybrid in False, True:
        net = Twice(autograd.pause, nn.BatchNorm(momentum=0.5))
        net.initialize()
        net.hybridize(hybrid)
        results.append([*outcome(net), net.child.running_mean.data().asnumpy()])
    assert_same(*results)


def test_a_recurrent_layer_drops_nothing_in_predict_mode():
    net = InMode(autograd.predict_mode, gluon.rnn.GRU(3, 2, dropout=0.5))
    net.initialize()
    wanted = outcome(net, values=VALUES.reshape(2, 2, 3))
    net.hybridize()
    assert_same(outcome(net, values=VALUES.reshape(2, 2, 3)), wanted)
    assert is_graph(net)


def test_a_mode_that_no_graph_can_state_is_not_exported(tmp_path):
    net = InMode(autograd.train_mode, nn.BatchNorm())
    net.initialize()
    net.hybridize()
    outcome(net)
    with pytest.raises(mx.MXNetError, match="runs BatchNorm in train mode"):
        net.export(tmp_path / "net")
    assert not list(tmp_path.iterdir())


def test_a_mode_that_the_code_leaves_set_reaches_the_caller():
    block = block_of(lambda F, x: (autograd.set_training(True), x + 1)[1])
    for _ in range(2):
        with autograd.predict_mode():
            block(nd.ones(1))
            assert autograd.is_training()


def test_a_block_called_on_symbols_keeps_its_meaning():
    x = nd.array(VALUES)
    run = block_of(paused, False)(sym.var("x")).bind(x.context, [x], [nd.zeros_like(x)])
    run.forward(is_train=True)
    run.backward(nd.ones_like(x))
    assert_same([run.grad_arrays[0].asnumpy()], outcome(block_of(paused, False))[2:])
    with pytest.raises(mx.MXNetError, match="does not know the rows"):
        block_of(lambda F, x: x / len(x))(sym.var("x"))


# Indexing.

S = np.s_
KEYS = [0, -1, np.int64(2), S[1:3], S[:-1], S[::-1], S[::2], S[-9:9], S[3:1], S[:, 1], S[1, -1], S[-1, 1:], S[:, ::-2]]


@pytest.mark.parametrize("array", [nd.array, mx.np.array])
@pytest.mark.parametrize("key", KEYS, ids=str)
def test_an_array_is_indexed_by_its_rows(key, array):
    assert is_graph(assert_as_eager(lambda F, x: x[key] * 2, array=array))


@pytest.mark.parametrize("key", [4, -5, (0, 3), (0, 0, 0)])
def test_an_index_out_of_range_is_refused(key):
    with pytest.raises(mx.MXNetError):
        block_of(lambda F, x: x[key])(nd.array(VALUES))


def unpacked(F, x):
    first, *_, last = x * 2
    return first * last


@pytest.mark.parametrize("function", [lambda F, x: x / len(x), lambda F, x: sum(reversed(x)), unpacked])
def test_the_length_of_an_array_is_that_of_each_input(function, tmp_path):
    block = assert_as_eager(function)
    assert_same(*[outcome(each, values=VALUES[:3]) for each in (block, block_of(function, False))])
    with pytest.raises(mx.MXNetError, match="does not know the rows"):
        block.export(tmp_path / "net")


def test_a_deferred_shape_follows_from_rows():
    class Last(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.weight = self.params.get("weight", shape=(2, 0), allow_deferred_init=True)

        def hybrid_forward(self, F, x, weight):
            return F.FullyConnected(x[-1].reshape(len(x[0]), -1), weight, num_hidden=2, no_bias=True)

    block = Last()
    block.initialize()
    assert block(nd.ones((5, 4, 3))).shape == (4, 2) and block.weight.shape == (2, 3)


@pytest.mark.parametrize(
    "function",
    [
        lambda F, x: F.split(x, 2, axis=0)[1][0],
        lambda F, x: F.concat(*F.split(x, 2, axis=0)[1:], dim=0),
        lambda F, x: F.sort(x)[0],
        lambda F, x: x[0][1],
        lambda F, x: x.reshape(-1, 1),
        lambda F, x: copy.copy(x) * x,
        lambda F, x: copy.deepcopy(x) * x,
    ],
)
def test_lists_of_results_and_other_protocols(function):
    assert is_graph(assert_as_eager(function))


def test_a_split_into_one_part_is_a_list_as_in_mxnet():
    for function in lambda F, x: F.split(x, 1)[0], lambda F, x: F.concat(*F.split(x, 1)):
        assert_same(outcome(block_of(function))[:1], [VALUES])
