"""`explain` says what runs, and changes nothing."""

import threading

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd, sym
from ndgrad._compiler import versions
from ndgrad._graph import control
from ndgrad.gluon import nn
from tests.core.support import assert_values, variable
from tests.graph.support import block_of, filled, network, versions_of
from tests.graph.test_cuts import CUTS, each_cut
from tests.optable.spec import normal

LARGE = 200, 100


def reasons(report):
    return [(each.operator, each.reason) for each in report.interpreted]


def test_it_lists_the_programs_that_run():
    block, x = block_of(lambda F, x: F.softmax(F.tanh(x * 2))), variable(normal(3, 4))
    [segment] = block.explain(x).segments
    assert [(each.name, each.members) for each in segment.forward] == [("chain", ("multiply", "tanh")), ("softmax", ())]
    assert (segment.backward, len(segment.nodes), segment.forward[0].outputs) == (None, 3, ((12,),))
    with autograd.record():
        report = block.explain(x)
        block(x)
    [segment], [version] = report.segments, versions_of(block)
    [backward] = version.backwards.values()
    for listed, program in (segment.forward, version.forward), (segment.backward, backward.program):
        assert [each.name for each in listed] == [step.kernel.name or "chain" for step in program.steps]
    assert "chain(multiply, tanh) [12] [] -> [12]" in str(report) and "backward:" in str(report)
    assert not report.reason and not report.interpreted


@pytest.mark.parametrize(
    "cut, reason",
    [
        ("cond", ("_cond", "its branch depends on values")),
        ("loop", ("_while_loop", "its number of steps depends on values")),
        ("mask", ("_contrib_boolean_mask", "its shape depends on values")),
        ("custom", ("Custom", "it runs Python code")),
    ],
)
def test_it_names_a_cut_and_lists_both_sides(cut, reason):
    report = block_of(lambda F, x: F.tanh(CUTS[cut](F, F.exp(x + 1)) * 3)).explain(nd.ones(LARGE))
    assert reason in reasons(report)
    assert report.segments[0].forward[0].members == ("add", "exp")
    assert report.segments[-1].forward[-1].members == ("multiply", "tanh")
    assert f"{report.interpreted[0].name} ({reason[0]}), as {reason[1]}" in str(report)


def test_it_shows_both_branches_and_the_body_of_a_long_loop(monkeypatch):
    block = block_of(lambda F, x: F.contrib.cond(F.sum(x), lambda: F.exp(x), lambda: F.sin(x)))
    [node] = block.explain(nd.ones(LARGE)).interpreted
    shown = {each.name: [x.name for segment in each.segments for x in segment.forward] for each in node.subgraphs}
    assert shown == {"condition": [], "then": ["exp"], "else": ["sin"]}
    monkeypatch.setattr(control, "MOST_UNROLLED", 5)
    block = block_of(lambda F, xs: F.contrib.foreach(lambda x, _: (F.tanh(x * 2) + 1, []), xs, [])[0])
    [node] = block.explain(nd.ones((9, 4))).stages
    assert "unrolling" in node.reason and node.subgraphs[0].segments[0].forward[0].outputs == ((4,),)
    assert not block.explain(nd.ones((1, 4))).interpreted


@each_cut
@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("has_run", [True, False])
def test_it_changes_no_state(cut, whole, has_run):
    results = []
    for explains in False, True:
        mx.random.seed(5)
        net, x = nn.HybridSequential(), variable(normal(6, 3))
        net.add(nn.Dense(4), nn.BatchNorm(), nn.Dropout(0.5), nn.HybridLambda(cut), nn.Dropout(0.5), nn.Dense(2))
        net.initialize()
        (net if whole else net[-1]).hybridize()
        if has_run:
            net(x)
        with autograd.record():
            if explains:
                assert net.explain(x).segments
                assert_values(x.grad, np.zeros((6, 3)))
            y = net(x)
        y.backward()
        results.append([y, x.grad, *[each.data() for each in net.collect_params().values()], nd.random.uniform()])
    for want, got in zip(*results, strict=True):
        np.testing.assert_array_equal(got.asnumpy(), want.asnumpy())


def test_a_block_that_is_not_hybridized_reports_on_its_children():
    net, x = nn.HybridSequential(), nd.ones((2, 3))
    net.add(nn.Dense(4), nn.Dense(5), nn.Dense(6))
    net.initialize()
    assert (net.explain(x).reason, net.explain(x).children) == ("it is not hybridized", ())
    net[1].hybridize()
    report = net.explain(x)
    assert (report.reason, [each.name for each in report.children]) == ("it is not hybridized", [net[1].name])
    assert (2, 4) in report.segments[0].forward[0].inputs


def test_a_layer_that_prepares_its_arguments_and_a_symbol_block():
    lstm = gluon.rnn.LSTM(4)
    lstm.initialize()
    lstm.hybridize()
    assert len(lstm.explain(nd.ones((3, 2, 5))).segments) == 1
    x = sym.var("x")
    assert gluon.SymbolBlock(sym.exp(x), x).explain(nd.ones(2)).segments[0].forward[0].name == "exp"


def test_reasons_that_hold_for_a_whole_block(monkeypatch):
    monkeypatch.setattr(versions, "COMPILING", 1)  # so that each length is compiled
    block = block_of(lambda F, x: x + 1)
    for length in range(1, versions.MOST_VERSIONS + 1):
        block(nd.ones(length))
    assert "too many versions" in block.explain(nd.ones(99)).reason
    assert block.explain(nd.ones(1)).segments
    seen = []
    block.register_op_hook(lambda *given: seen.append(given))
    assert "hook" in block.explain(nd.ones(1)).reason and not seen
    assert "lengths 3 and 2" in block_of(lambda F, x: F.dot(x, x)).explain(nd.ones((2, 3))).reason
    with pytest.raises(TypeError, match="explain needs the arrays"):
        block.explain()


def test_code_that_no_graph_can_hold():
    class Counter(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.count = self.params.get("count", shape=(1,), init="zeros", grad_req="null")

        def hybrid_forward(self, F, x, count):
            count += 1
            return x * count

    block = Counter()
    block.initialize()
    block.hybridize()
    assert "changes the parameter" in block.explain(nd.ones(1)).reason
    assert_values(block.count.data(), [0])


def test_an_executor():
    bound = filled(network(), data=(4, 2, 5, 5))
    arrays = [*bound.aux_arrays, *bound.outputs, *bound.grad_arrays]
    before = [each.asnumpy() for each in arrays]
    training, inference = (bound.explain(is_train).segments[0] for is_train in (True, False))
    assert training.backward and len(training.forward) > len(inference.forward)
    for array, old in zip(arrays, before, strict=True):
        assert_values(array, old)
    assert filled(network(), data=(4, 2, 5, 5), grad_req="null").explain().segments[0].backward is None
    bound.set_monitor_callback(lambda *_: None)
    assert bound.explain().reason == "a monitor watches it"


def test_a_closure_does_not_lead_it_to_the_running_statistics():
    net, norm, dense = nn.HybridSequential(), nn.BatchNorm(in_channels=3), nn.Dense(2, in_units=3)
    net.add(nn.HybridLambda(lambda F, x: norm(x)), dense)
    for each in norm, dense:
        each.initialize()
    dense.hybridize()
    with autograd.train_mode():
        assert net.explain(nd.array(normal(4, 3))).segments
    assert_values(norm.running_mean.data(), np.zeros(3))


def test_a_block_that_cannot_be_copied_is_explained_once_it_has_run():
    net, x = nn.Dense(2), nd.ones((4, 3))
    net.lock = threading.Lock()
    net.initialize()
    net.hybridize()
    with pytest.raises(TypeError, match="call it first"):
        net.explain(x)
    net(x)
    assert net.explain(x).segments
