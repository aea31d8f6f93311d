"""`foreach`, `while_loop` and `cond`, on arrays and in graphs."""

import json
import pickle

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd, sym
from tests.core.support import assert_values, variable
from tests.graph.flows import FLOWS
from tests.graph.support import block_of, versions_of
from tests.optable.spec import normal


def outcome(run, shapes, order=1):
    inputs = [variable(normal(*shape, key=key)) for key, shape in enumerate(shapes)]
    with autograd.record():
        outputs = run(*inputs)
        loss = sum((each * each).sum() for each in outputs) + sum(0 * each.sum() for each in inputs)
        if order == 2:
            loss = sum(each.square().sum() for each in autograd.grad(loss, inputs, create_graph=True))
    loss.backward()
    return [each.asnumpy() for each in (*outputs, *[x.grad for x in inputs])]


def test_eager_values_and_gradients():
    xs = variable([[1, 2], [3, 4], [5, 6]])
    with autograd.record():
        products, last = nd.contrib.foreach(lambda x, h: (x * h, x * h), xs, nd.ones(2))
    last.backward()
    assert_values(products, [[1, 2], [3, 8], [15, 48]])
    assert_values(xs.grad, [[15, 24], [5, 12], [3, 8]])
    outputs, [last] = nd.contrib.while_loop(lambda x: x < 5, lambda x: (x, [x * 2]), [nd.ones(1)], 5)
    assert_values(outputs, [[1], [2], [4], [0], [0]])
    assert_values(last, [8])
    assert [nd.contrib.cond(nd.array([each]), lambda: "then", lambda: "else") for each in (2, 0)] == ["then", "else"]


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("form", ["hybridized", "loaded"])
@pytest.mark.parametrize("name", FLOWS)
def test_a_graph_gives_the_eager_results(name, form, order):
    function, *shapes = FLOWS[name]
    block, inputs = block_of(function), [sym.var(f"x{at}") for at in range(len(shapes))]
    want = outcome(lambda *given: function(nd, *given), shapes, order)
    if form == "loaded":
        graph = pickle.loads(pickle.dumps(sym.Group(function(sym, *inputs))))
        named = {each.name: shape for each, shape in zip(inputs, shapes, strict=True)}
        assert graph.infer_shape(**named)[1] == [each.shape for each in want[: len(graph)]]
        assert set(graph.infer_type(x0="float32")[1]) == {np.float32}
        loaded = gluon.SymbolBlock(graph, inputs)
        block = loaded if len(graph) > 1 else lambda *given: [loaded(*given)]
    for got, expected in zip(outcome(block, shapes, order), want, strict=True):
        assert got.shape == expected.shape
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5)


class Recurrent(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.cell, self.norm = gluon.rnn.GRUCell(3), gluon.nn.BatchNorm()

    def hybrid_forward(self, F, xs):
        first = self.cell.begin_state(batch_size=0 if F is sym else xs.shape[1], func=F.zeros)
        return F.contrib.foreach(lambda x, states: self.cell(self.norm(x), states), xs, first)[0]


def test_a_body_has_deferred_parameters_and_states_and_is_compiled(tmp_path):
    xs, results = nd.array(normal(4, 5, 2)), []
    for hybrid in False, True:
        net = Recurrent()
        net.initialize(mx.init.Constant(0.3))
        net.hybridize(hybrid)
        with autograd.record():
            y = net(xs)
        y.backward()
        results.append([y, net.cell.h2h_weight.grad(), net.norm.running_var.data()])
    for want, got in zip(*results, strict=True):
        assert_values(got, want.asnumpy(), atol=1e-6)
    assert len(versions_of(net)) == 1
    net.export(tmp_path / "net")
    loaded = gluon.SymbolBlock.imports(
        tmp_path / "net-symbol.json", "data", tmp_path / "net-0000.params", mx.current_context()
    )
    assert_values(loaded(xs), net(xs).asnumpy())


def test_each_step_draws_afresh_but_a_draw_outside_is_made_once():
    def draws(F, xs):
        once = F.random.uniform(shape=(1,))
        return F.contrib.foreach(lambda x, _: ([once + 0, F.random.uniform(shape=(1,))], []), xs, [])[0]

    assert [len(np.unique(each.asnumpy())) for each in block_of(draws)(nd.ones(6))] == [1, 6]


def test_the_other_branch_is_not_run():
    block = block_of(lambda F, x: F.contrib.cond(x > 0, lambda: F.sqrt(x), lambda: x * 3))
    for value, slope in (-4, 3), (4, 0.25):
        x = variable([value])
        with autograd.record():
            y = block(x)
        y.backward()
        assert_values(x.grad, [slope])


def test_a_loop_that_never_runs_or_ignores_a_state():
    def loop(F, x, other):
        outputs, states = F.contrib.while_loop(lambda x, _: x > 0, lambda x, _: (x, [x - 1, x]), [x, other], 2)
        return outputs, *states

    graph = sym.load_json(sym.Group(loop(sym, sym.var("x"), sym.var("other"))).tojson())
    for start, expected in (0, ([[0], [0]], [0], [7])), (1, ([[1], [0]], [0], [1])):
        for got, want in zip(graph.eval(x=nd.array([start]), other=nd.array([7])), expected, strict=True):
            assert_values(got, want)


@pytest.mark.numpy_mode
def test_np_arrays():
    def running(F, xs):
        return F.contrib.foreach(lambda x, total: (F.np.abs(total) + x, total + x), xs, xs.sum() * 0)

    for run in lambda xs: running(nd, xs), block_of(running):
        sums, total = run(mx.np.array([1, 2, 3]))
        assert (type(sums), sums.tolist(), total.shape) == (mx.np.ndarray, [1, 3, 6], ())


@pytest.mark.parametrize(
    "text, program",
    [
        ("share a first axis", lambda F, x: F.contrib.foreach(lambda x, s: (x, s), [x, F.concat(x, x, dim=0)], [])[0]),
        ("two things", lambda F, x: F.contrib.foreach(lambda x, s: x + 1, x, [])),
        ("needs max_iterations", lambda F, x: F.contrib.while_loop(F.sum, lambda x: (x, x), x)),
        ("returned 2", lambda F, x: F.contrib.while_loop(F.sum, lambda x: (x, [x, x]), x, 2)),
        ("one element", lambda F, x: F.contrib.cond(x, lambda: x + 1, lambda: x + 2)),
        (r"float32\[4\]", lambda F, x: F.contrib.while_loop(F.sum, lambda x: (x, F.tile(x, 2)), x, 2)[0]),
    ],
)
def test_errors(text, program):
    for run in lambda x: program(nd, x), block_of(program):
        with pytest.raises(mx.MXNetError, match=text):
            run(nd.ones(2))


@pytest.mark.parametrize("name", ["recurrence", "counted", "then"])
def test_damaged_attributes_are_refused(name):
    function, *shapes = FLOWS[name]
    text = sym.Group(function(sym, *[sym.var(f"x{at}") for at in range(len(shapes))])).tojson()
    [at] = [at for at, node in enumerate(json.loads(text)["nodes"]) if "subgraphs" in node]
    for key, value in json.loads(text)["nodes"][at]["attrs"].items():
        described = json.loads(text)
        described["nodes"][at]["attrs"][key] = "[99, 98, 97, 96]" if "[" in value else "-9"
        with pytest.raises(mx.MXNetError, match=described["nodes"][at]["name"]):
            sym.load_json(json.dumps(described))
