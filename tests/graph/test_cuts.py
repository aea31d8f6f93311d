"""A graph that is cut at what cannot be compiled keeps the promises of one that is compiled whole."""

import random

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd, sym
from ndgrad._compiler import versions
from ndgrad._graph import control, segments
from tests.core.support import assert_values, in_threads, variable
from tests.graph.flows import FLOWS
from tests.graph.programs import Program
from tests.graph.support import block_of, filled, segment_versions_of, unrolled_lstm, versions_of
from tests.graph.test_control import outcome as flow_outcome
from tests.graph.test_random_programs import COUNT, outcome
from tests.optable.spec import normal


class Copy(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0])

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0])


@mx.operator.register("copy_at_a_cut")
class CopyProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, in_shapes, in_dtypes):
        return Copy()


# Each gives `x` as it is.
CUTS = dict(
    cond=lambda F, x: F.contrib.cond(F.ones(1), lambda: x * 1, lambda: x * 2),
    loop=lambda F, x: F.contrib.while_loop(lambda x: F.ones(1), lambda x: ([], [-x]), [x], 2)[1][0],
    mask=lambda F, x: F.squeeze(F.contrib.boolean_mask(F.expand_dims(x, 0), F.ones(1)), 0),
    custom=lambda F, x: F.Custom(x, op_type="copy_at_a_cut"),
)
each_cut = pytest.mark.parametrize("cut", CUTS.values(), ids=CUTS)


@pytest.fixture(autouse=True)
def compile_small_segments(monkeypatch):
    monkeypatch.setattr(segments, "LEAST_OPERATORS", 0)


class CutProgram(Program):
    def __init__(self, seed, cuts):
        object.__setattr__(self, "cuts", cuts)
        super().__init__(seed)

    def _step(self, F, new, rng, kind, x, shape, made):
        y, shape = super()._step(F, new, rng, kind, x, shape, made)
        choice = random.Random(self.seed * 100 + len(made))
        return CUTS[choice.choice(self.cuts)](F, y) if len(made) == self.length or choice.random() < 0.2 else y, shape


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("seed", range(COUNT // 5))
def test_random_programs_match_the_interpreter(seed, order):
    """They draw, move statistics, and leave some outputs unused."""
    results = []
    for watched in True, False:
        block = CutProgram(seed, [name for name in CUTS if order == 1 or name != "custom"])
        block.hybridize()
        if watched:
            block.register_op_hook(lambda *_: None)
        results.append(outcome(block, "float64", order))
    assert segment_versions_of(block) and not versions_of(block)
    for want, got in zip(*results, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-11, atol=1e-11 * max(np.abs(want).max(), 1))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", FLOWS)
def test_bodies_and_branches_are_compiled(name, order, monkeypatch):
    monkeypatch.setattr(control, "MOST_UNROLLED", 0)
    function, *shapes = FLOWS[name]
    block, want = block_of(function), flow_outcome(lambda *given: function(nd, *given), shapes, order)
    for got, expected in zip(flow_outcome(block, shapes, order), want, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5)
    assert segment_versions_of(block) and not versions_of(block)


def test_a_loop_is_still_unrolled_for_short_inputs_after_a_long_one(monkeypatch):
    monkeypatch.setattr(control, "MOST_UNROLLED", 10)
    block = block_of(lambda F, xs: F.contrib.foreach(lambda x, h: ([], h + x), xs, F.zeros(1))[1])
    assert_values(block(nd.ones(20)), [20])
    assert (len(segment_versions_of(block)), len(versions_of(block))) == (2, 0)
    for _ in range(versions.STEADY_CALLS):
        assert_values(block(nd.ones(5)), [5])
    assert len(versions_of(block)) == 1


@each_cut
def test_every_input_gets_a_gradient_and_a_second_pass_needs_the_graph(cut):
    block = block_of(lambda F, x, y: (cut(F, F.exp(x)) * 2, F.sqrt(y)))
    x, y = variable([0, 0]), variable([0, 4])
    y.grad[:] = 9
    with autograd.record():
        first, _ = block(x, y)
    for retain in True, False:
        first.backward(retain_graph=retain)
        assert_values(x.grad, [2, 2])
        assert_values(y.grad, [0, 0])
    with pytest.raises(mx.MXNetError, match="retain_graph"):
        first.backward()


@pytest.mark.parametrize("name", ["cond", "loop", "mask"])  # a Python operator may use every element
def test_an_infinite_slope_before_a_cut_is_masked_after_it(name):
    x = variable([0, 4])
    with autograd.record():
        y = block_of(lambda F, x: F.where(x > 0, CUTS[name](F, F.sqrt(x)), x))(x)
    y.backward()
    assert_values(x.grad, [1, 0.25])


@each_cut
def test_results_share_memory_with_nothing(cut):
    block, x = block_of(lambda F, x: [x, y := cut(F, x), y, F.reshape(y, -1), F.ones(2)]), nd.ones(2)
    for _ in range(2):
        for each in block(x):
            assert_values(each, [1, 1])
            each[:] = 9
    assert_values(x, [1, 1])


def test_a_mask_stays_one_across_a_cut():
    def masks(F, x):
        above = x > 0
        return F.contrib.cond(F.sum(above), lambda: 1 - above, lambda: above) * (1 - above)

    x = nd.array([5, -6, 7])
    for run in lambda x: masks(nd, x), block_of(masks):
        assert_values(x[run(x)], [-6])
    negated = block_of(lambda F, x: 1 - x)
    assert_values(x[negated(x > 0)], [-6])
    assert_values(x[negated(nd.array([1, 0, 1]))], [5, -6, 5])


@each_cut
def test_one_batch_norm_moves_its_statistics_on_both_sides(cut):
    class Twice(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.norm = gluon.nn.BatchNorm(in_channels=3)

        def hybrid_forward(self, F, x):
            return self.norm(cut(F, self.norm(x)) * 3 + 1)

    results = []
    for hybrid in False, True:
        net = Twice()
        net.initialize()
        net.hybridize(hybrid)
        with autograd.record():
            net(nd.array(normal(5, 3)))
        results.append(nd.stack(net.norm.running_mean.data(), net.norm.running_var.data()).asnumpy())
    np.testing.assert_allclose(*results, rtol=1e-6)
    assert len(segment_versions_of(net)) >= 2


def test_open_shapes_follow_each_batch_size():
    graph = CUTS["cond"](sym, unrolled_lstm(2))
    first = filled(graph, data=(3, 2, 4))
    for bound in first, first.reshape(data=(2, 2, 4)):
        bound._runner = first._runner
        want = filled(unrolled_lstm(2), data=bound.arg_dict["data"].shape)
        want.copy_params_from(bound.arg_dict)
        assert_values(bound.forward()[0], want.forward()[0].asnumpy(), atol=1e-6)
    assert segment_versions_of(first)


def test_an_error_names_its_node_in_a_segment_and_in_a_branch():
    def take(F, x, index):
        return F.take(x, index, mode="raise", name="picks")

    after = block_of(lambda F, x, index: take(F, CUTS["custom"](F, x), index))
    inside = block_of(lambda F, x, index: F.contrib.cond(F.sum(x), lambda: take(F, x, index), lambda: index))
    for block, text in (after, "picks.*5"), (inside, "cond.*picks.*5"):
        assert_values(block(nd.arange(3), nd.array([2])), [2])
        with pytest.raises(IndexError, match=text):
            block(nd.arange(3), nd.array([5]))


def test_shapes_that_do_not_recur_are_not_compiled():
    block = block_of(lambda F, x, count: F.sum(F.contrib.boolean_mask(x, F.broadcast_lesser(x, count)) * 2))
    x = nd.arange(1500)

    def run(count):
        assert_values(block(x, nd.array([count])), [count * (count - 1)])

    for count in range(1, 1500):
        run(count)
    before = segment_versions_of(block)
    assert len(before) <= 2
    for _ in range(1100):
        run(77)
    assert len(set(segment_versions_of(block)) - set(before)) == 1


def test_threads_find_the_cuts_together():
    def twice_masked(F, x):
        y = F.contrib.boolean_mask(x, x > 0) * 2
        return F.sum(F.contrib.boolean_mask(y, y < 7) + 1)

    block = block_of(twice_masked)

    def run(key):
        for _ in range(20):
            x = variable(np.arange(key + 2))
            with autograd.record():
                y = block(x)
            y.backward()
        return x.grad

    for key, gradient in enumerate(in_threads(run, range(6))):
        assert_values(gradient, [2 * (0 < each < 4) for each in range(key + 2)])


def test_a_short_segment_is_compiled_only_for_large_arrays(monkeypatch):
    monkeypatch.undo()
    block = block_of(lambda F, x: CUTS["custom"](F, x) * 2 + 1)
    for size, count in (5, 0), (segments.LEAST_ELEMENTS, 1):
        assert_values(block(nd.ones(size)), np.full(size, 3))
        assert len(segment_versions_of(block)) == count
