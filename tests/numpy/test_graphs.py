"""A graph of `np` computes what eager code does, also after a trip through JSON."""

import json

import numpy as onp
import pytest

import ndgrad as mx
from ndgrad import gluon, np, sym
from ndgrad.gluon import nn

pytestmark = pytest.mark.numpy_mode


def var(name="x", **stated):
    return sym.var(name, **stated).as_np_ndarray()


def assert_same(got, want):
    onp.testing.assert_array_equal(got.asnumpy(), want.asnumpy(), strict=True)


def assert_graph_is_like_eager(function, x):
    block = nn.HybridLambda(function)
    want = block(x)
    block.hybridize()
    assert_same(block(x), want)
    assert_same(sym.load_json(function(sym, var()).tojson()).eval(x=x)[0], want)


@pytest.mark.parametrize("function", [lambda F, x: x.sum() / len(x), lambda F, x: sum(row for row in x)])
def test_a_symbol_does_not_pass_for_one_row(function):
    block = nn.HybridLambda(function)
    block.hybridize()
    with pytest.raises(TypeError, match="does not know its rows"):
        block(np.ones((3, 2)))


def test_several_outputs_are_still_a_sequence():
    both = sym.npx.topk(var(), ret_typ="both")
    assert len(both) == len(list(both)) == 2
    assert sym.Group(var()).list_outputs() == ["x"]


def test_symbols_of_one_output_serve_a_symbol_block_and_one_step():
    x = var()
    block = gluon.SymbolBlock(x * 2, x)
    assert_graph_is_like_eager(lambda F, x: block(x), np.ones(2))
    cell = gluon.rnn.RNNCell(2, input_size=3)
    steps, _ = cell.unroll(1, x, merge_outputs=False)
    assert len(steps) == 1


def test_astype_takes_the_arguments_of_the_method():
    assert_graph_is_like_eager(lambda F, x: x.astype("int32", copy=False), np.array([1.5]))
    with pytest.raises(TypeError, match="casting"):
        var().astype("int32", casting="safe")


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "uint8", "int32"])
@pytest.mark.parametrize(
    "source",
    [
        "x + onp.array([200, 200], 'uint8')",
        "x * onp.array([1, 2], 'int16')",
        "x * onp.array([0.1, 0.2])",
        "x * onp.zeros((0, 3, 2))",
        "F.np.concatenate([x, [0.1]])",
        "F.np.concatenate([x, onp.array([0.1]), onp.array([1], 'int8'), onp.zeros(0)])",
        "F.np.concatenate([onp.ones(1, 'int8')] * 2) * x",
        "F.np.stack([x.max(), 0.1])",
        "F.np.add(x, [[x[0], x[1]], [x[1], 0.5]])",
        "F.np.negative(onp.array([0.1])) * x",
        "F.np.outer(x, [0.1, 2])",
        "F.np.vdot(onp.array([0.1, 2]), x)",
        "F.np.take([0.1, 2], x % 2)",
        "x.astype('float64') * 10**30",
        "F.np.array([x, x])",
        "F.np.array([[x[0], 0.1]], dtype='float64')",
        "F.np.array(onp.zeros((0, 2), 'int16')) + x",
        "x[onp.array([1, 1], 'int32')]",
        "x[onp.zeros((0, 2), 'int64')]",
    ],
)
def test_constants_keep_their_dtype_precision_and_shape(source, dtype):
    assert_graph_is_like_eager(eval(f"lambda F, x: {source}"), np.array([100, 3], dtype=dtype))


@pytest.mark.parametrize("written, read", [(False, False), (False, True), (True, False), (True, True)])
def test_a_node_keeps_its_meaning_in_every_mode(written, read):
    with mx.np_shape(False):
        unknown = sym.var("u", shape=(0, 3))
    x = sym.var("x")
    parts = [sym.np.linalg.det(x), sym.linalg.det(x), var("s", shape=()), var("e", shape=(0, 3)), unknown]
    graph = sym.Group(parts)
    with mx.np_shape(written):
        text = graph.tojson()
    with mx.np_shape(read):
        loaded = sym.load_json(text)
    for each in graph, loaded:
        assert each.infer_shape_partial(x=(2, 2))[1] == [(), (1,), (), (0, 3), (-1, 3)]


def test_a_file_of_mxnet_may_state_a_shape_without_axes():
    node = dict(op="null", name="x", attrs=dict(__shape__="()"), inputs=[])
    text = json.dumps(dict(nodes=[node], heads=[[0, 0]], attrs=dict(is_np_shape=["int", 1])))
    assert sym.load_json(text).infer_shape()[1] == [()]


class Weighted(gluon.HybridBlock):
    def __init__(self, function, shape):
        super().__init__()
        self.function = function
        self.w = self.params.get("w", shape=shape, init="ones", allow_deferred_init=True)

    def hybrid_forward(self, F, x, w):
        return self.function(F, x, w)


def test_a_parameter_without_axes_has_a_known_shape():
    net = nn.HybridSequential()
    net.add(Weighted(lambda F, x, w: x * w, ()), nn.Dense(2))
    net.initialize()
    net.infer_shape(np.ones((1, 3)))
    assert net[1].weight.shape == (2, 3)
    with pytest.raises(mx.MXNetError, match=r"has shape \(\)"):
        net[0].w.set_data(np.ones(3))
    assert net[0].w.shape == ()


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize(
    "source, stated, found",
    [
        ("F.np.dot(x, w)", (-1, 4), (3, 4)),
        ("F.np.dot(x, w)", (-1,), (3,)),
        ("F.np.dot(w, x)", (4, -1), (4, 2)),
        ("F.np.dot(x, F.np.tanh(w).T)", (4, -1), (4, 3)),
        ("x @ w", (5, -1, 4), (5, 3, 4)),
        ("F.np.inner(x, w)", (4, -1), (4, 3)),
        ("F.np.tensordot(x, w)", (-1, -1, 4), (2, 3, 4)),
        ("F.np.tensordot(x, w, ([1], [1]))", (4, -1), (4, 2)),
        ("F.np.tensordot(x, w, (0, -1))", (4, -1), (4, 5)),
        ("F.np.concatenate([x, w], 1)", (5, 1, -1), (5, 1, 3)),
    ],
)
def test_products_and_joins_give_a_parameter_its_shape(source, stated, found, hybrid):
    block = Weighted(eval(f"lambda F, x, w: {source}"), stated)
    block.initialize()
    block.hybridize(hybrid)
    block(np.ones((5, 2, 3)))
    assert block.w.shape == found


def test_an_error_names_a_shape_that_nothing_gives():
    block = Weighted(lambda F, x, w: x * w, (1, -1))
    block.initialize()
    block.hybridize()
    with pytest.raises(mx.MXNetError, match=r"so far \(1, -1\)"):
        block(np.ones((2, 3)))


def test_a_hybridized_layer_behind_a_mask_finds_its_shapes(tmp_path):
    def trained(hybrid):
        net = nn.HybridSequential()
        net.add(nn.HybridLambda(lambda F, x: x[x[:, 0] > 0]), nn.BatchNorm(), nn.Dense(2))
        net.initialize(mx.init.One())
        net.hybridize(hybrid)
        for rows in 3, 4:
            with mx.autograd.record():
                out = net(np.arange(rows * 3).reshape(-1, 3))
            out.backward()
        return net, [out, net[1].running_mean.data(), net[2].weight.grad()]

    net, results = trained(True)
    for got, want in zip(results, trained(False)[1], strict=True):
        assert_same(got, want)
    net.export(str(tmp_path / "net"))
    loaded = gluon.SymbolBlock.imports(tmp_path / "net-symbol.json", "data", tmp_path / "net-0000.params")
    assert_same(loaded(np.eye(3)), net(np.eye(3)))


@pytest.mark.parametrize("text", ['a"b\n\\ é', "1e3", "None", " x ", "[1, 2]", "(1,)", "'q'", "", "007"])
def test_a_message_stays_as_it_was_written(text):
    graph = sym.load_json(sym.npx.constraint_check(var(), text).tojson())
    with pytest.raises(ValueError) as caught:
        graph.eval(x=np.zeros(1))
    assert str(caught.value).endswith(f": {text}")


@pytest.mark.parametrize(
    "attrs, message",
    [(dict(a_min="0"), "missing a required argument: 'a_max'"), (dict(a_min="0", a_max="1", z="1"), "got an .* 'z'")],
)
def test_a_damaged_node_names_its_attribute(attrs, message):
    graph = json.loads(sym.np.clip(var(), 0, 1, name="c").tojson())
    graph["nodes"][1]["attrs"] = attrs
    with pytest.raises(mx.MXNetError, match=f"node 'c': {message}"):
        sym.load_json(json.dumps(graph))


def test_a_symbol_does_not_pretend_to_sort_in_place():
    with pytest.raises(TypeError, match=r"use np\.sort"):
        var().sort()


def test_mxnet_is_not_given_an_integer_that_it_would_wrap():
    assert ["_npi_multiply_scalar" in (var() * each).tojson() for each in (10**18, 10**30)] == [True, False]
