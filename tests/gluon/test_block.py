"""Blocks: names, children, hooks, tracing and files."""

import copy
import gc
import pickle
import sys
import threading
import weakref

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd, sym
from ndgrad.gluon import nn
from tests.core.support import assert_values, in_threads, variable
from tests.optable.spec import normal

both_ways = pytest.mark.parametrize("hybrid", [False, True], ids=["eager", "hybrid"])


class Net(gluon.HybridBlock):
    def __init__(self, **options):
        super().__init__(**options)
        self.kinds = []
        with self.name_scope():
            self.first, self.norm, self.last = nn.Dense(4), nn.BatchNorm(), nn.Dense(2)
            self.gain = self.params.get("scale", shape=(1,), init="ones")

    def hybrid_forward(self, F, x, gain):
        self.kinds.append(F.__name__)
        return F.broadcast_mul(self.last(self.norm(self.first(x)).tanh()), gain)


def batch():
    return nd.array(normal(5, 3))


def ready(hybrid=False, **options):
    net = Net(**options)
    net.initialize()
    net.hybridize(hybrid)
    net(batch())
    return net


def values(block):
    return [each.data().asnumpy().tolist() for each in block.collect_params().values()]


def test_automatic_names():
    with mx.name.NameManager():
        first, second, bare, named = Net(), Net(), Net(prefix=""), Net(prefix="my_")
    assert [each.name for each in (first, second, bare, named)] == ["net0", "net1", "", "my"]
    assert list(second.collect_params(".*(weight|scale)")) == ["net1_scale", "net1_dense0_weight", "net1_dense1_weight"]
    assert (bare.first.weight.name, bare.gain.name, named.norm.prefix) == ("dense0_weight", "scale", "my_batchnorm0_")
    assert repr(first).splitlines()[1].startswith("  (first): Dense(")


def test_shared_parameters(tmp_path):
    one = ready()
    twin = Net(params=one.collect_params())
    assert twin.first.weight is one.first.weight and twin.gain is one.gain
    pair = nn.Sequential()
    pair.add(one, twin)
    pair.save_parameters(tmp_path / "p", deduplicate=True)
    assert len(nd.load(tmp_path / "p")) == len(values(one))
    pair.load_parameters(tmp_path / "p")


def test_hybridize_traces_once_and_gives_the_eager_results():
    eager = ready()
    traced = copy.deepcopy(eager)
    traced.hybridize(static_alloc=True)
    traced.kinds.clear()
    for rows in 5, 2, 5:
        inputs, outputs = [variable(normal(rows, 3)) for _ in range(2)], []
        for net, x in zip((eager, traced), inputs, strict=True):
            with autograd.record():
                outputs.append(net(x) ** 2)
            outputs[-1].backward()
        assert_values(outputs[1], outputs[0].asnumpy(), rtol=0)
        assert_values(inputs[1].grad, inputs[0].grad.asnumpy(), rtol=0)
        assert_values(traced.first.weight.grad(), eager.first.weight.grad().asnumpy(), rtol=0)
    assert values(traced) == values(eager) and traced.kinds == [sym.__name__]
    assert ready(hybrid=True).kinds == [sym.__name__]


@both_ways
def test_nested_inputs_and_outputs(hybrid):
    class Nested(gluon.HybridBlock):
        def hybrid_forward(self, F, pair, missing, x):
            return [pair[0] + pair[1][0], [None, x]], F.split(x, 2, axis=0), x if missing is None else x * missing

    net, x = Nested(), variable([1, 2])
    net.hybridize(hybrid)
    with autograd.record():
        [total, [nothing, same]], [_, second], _ = net([x, (x * 2,)], None, x)
        loss = total + same + second
    loss.backward()
    assert nothing is None and (same is x) != hybrid
    assert_values(x.grad, [4, 6])
    assert_values(net([x, (x,)], x, x)[2], [1, 4])


@both_ways
def test_a_block_may_return_its_parameter(hybrid):
    class Level(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.level = self.params.get("level", shape=2, init=mx.init.Constant(3))
            self.fixed = self.params.get_constant("fixed", [1, 2])

        def hybrid_forward(self, F, x, level, fixed):
            return level, x * fixed

    net = Level()
    net.initialize()
    net.hybridize(hybrid)
    with autograd.record():
        level, other = net(nd.ones(2))
        loss = level * (level + other)
    loss.backward()
    assert_values(net.level.grad(), [7, 8])


def test_second_derivatives_pass_through_a_graph():
    net, x = nn.HybridLambda(lambda F, x: F.sin(x)), variable([0.5])
    net.hybridize()
    with autograd.record():
        [slope] = autograd.grad(net(x), [x], create_graph=True)
    slope.backward()
    assert_values(x.grad, [-np.sin(0.5)])


def test_a_change_clears_the_graph():
    net = nn.HybridSequential()
    net.add(nn.Activation("relu"))
    net.hybridize()
    net(nd.ones(1))
    net.add(nn.HybridLambda(lambda F, x: x + 1))
    assert_values(net(nd.ones(1)), [2])
    net = ready(hybrid=True)
    net.cast("float16")
    assert (net(batch().astype("float16")).dtype, net.norm.gamma.dtype) == (np.float16, np.float32)


def test_infer_shape_and_type():
    net = Net()
    net.infer_shape(batch())
    net.infer_type(batch().astype("float64"))
    assert (net.first.weight.shape, net.last.bias.dtype) == ((4, 3), "float64")


def test_hooks():
    net, seen = ready(), []
    with net.first.register_forward_pre_hook(lambda block, args: seen.append(args[0].shape)):
        handle = net.last.register_forward_hook(lambda block, args, result: seen.append(result.shape))
        net(batch())
    handle.detach()
    net(batch())
    assert seen == [(5, 3), (5, 2)]
    net.register_op_hook(lambda name, operator, array: seen.append((name, operator, array.shape)))
    net.hybridize()
    net(batch())
    assert seen[2] == (f"{net.first.name}_fwd_output", "FullyConnected", (5, 4))
    assert net.apply(lambda block: seen.append(block)) is seen[-1] and seen[-2] is net.last


@both_ways
def test_the_summary(hybrid, capsys):
    net = ready(hybrid)
    net.summary(batch())
    printed = capsys.readouterr().out
    assert ["Dense-1", "(5,", "4)", "16"] in [line.split() for line in printed.splitlines()]
    assert "Total params: 43\nTrainable params: 35\n" in printed and net._active == hybrid


@both_ways
def test_copies_and_pickles_train_alone(hybrid):
    net = ready(hybrid)
    for twin in copy.deepcopy(net), pickle.loads(pickle.dumps(net)):
        assert_values(twin(batch()), net(batch()).asnumpy(), rtol=0)
        with autograd.record():
            out = twin(batch())
        out.backward()
        assert_values(twin.last.bias.grad(), [5, 5])
        assert_values(net.last.bias.grad(), [0, 0])


@both_ways
def test_several_contexts(hybrid):
    net, places = Net(), [mx.current_context(), mx.cpu(1)]
    net.initialize(ctx=places)
    net.hybridize(hybrid)
    with autograd.record():
        outputs = [net(batch().as_in_context(place)) * (at + 1) for at, place in enumerate(places)]
    autograd.backward(outputs)
    assert [(each.context, float(each[0])) for each in net.last.bias.list_grad()] == [(places[0], 5), (places[1], 10)]
    net.collect_params().reset_ctx(mx.cpu(2))
    with pytest.raises(mx.MXNetError, match=r"only on \[cpu\(2\)\]"):
        net(batch())


def test_threads_that_race_to_the_first_call_get_the_same_weights():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for hybrid in [False, True] * 10:
            layer, gate = nn.Dense(4), threading.Barrier(3)
            layer.initialize()
            layer.hybridize(hybrid)
            results = in_threads(lambda _: (gate.wait(60), layer(batch()))[1], range(3))  # noqa: B023
            for each in results:
                assert_values(each, layer(batch()).asnumpy(), rtol=0)
    finally:
        sys.setswitchinterval(interval)


@both_ways
def test_a_dropped_block_is_freed_without_the_cycle_collector(hybrid):
    gc.disable()
    try:
        net = ready(hybrid)
        watch = weakref.ref(net.first.weight)
        del net
        assert watch() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("name", ["net.params", "net.safetensors"])
def test_each_kind_of_file_loads(name, tmp_path):
    net = ready(hybrid=True, prefix="net_")
    net.save_parameters(tmp_path / name)
    net.save_params(tmp_path / "old.params")
    net.export(tmp_path / "net", 3)
    assert {"gain", "first.weight", "norm.running_var"} < set(nd.load(tmp_path / name))
    for file in name, "old.params", "net-0003.params":
        fresh = Net(prefix="net_")
        fresh.load_parameters(tmp_path / file)
        assert values(fresh) == values(net)


@pytest.mark.parametrize(
    "change, text, remedy",
    [
        (lambda arrays: arrays.pop("last.bias"), "lacks 'last.bias'", dict(allow_missing=True)),
        (lambda arrays: arrays.update(more=nd.ones(1)), "named 'more'", dict(ignore_extra=True)),
        (lambda arrays: arrays.update({"last.bias": nd.ones(3)}), r"'last.bias'.*\(2,\).*\(3,\)", None),
        (lambda arrays: arrays.update({"last.bias": nd.ones(2, dtype="float64")}), "float64", dict(cast_dtype=True)),
    ],
)
def test_a_file_that_does_not_fit_changes_nothing(change, text, remedy, tmp_path):
    net, path = ready(), tmp_path / "other.params"
    ready().save_parameters(path)
    arrays, before = nd.load(path), values(net)
    change(arrays)
    nd.save(path, arrays)
    with pytest.raises(mx.MXNetError, match=f"other.params: .*{text}") as raised:
        net.load_parameters(path)
    assert isinstance(raised.value, AssertionError) and values(net) == before
    if remedy:
        net.load_parameters(path, **remedy)
        assert_values(net.first.weight.data(), arrays["first.weight"].asnumpy(), rtol=0)


def test_a_symbol_block_runs_trains_nests_and_exports_again(tmp_path):
    net = ready(hybrid=True)
    net.export(tmp_path / "net")
    block = gluon.SymbolBlock.imports(tmp_path / "net-symbol.json", "data", tmp_path / "net-0000.params")
    outer = nn.HybridSequential()
    outer.add(block, nn.Activation("relu"))
    outer.hybridize()
    for each in net, outer:
        with autograd.record():
            out = each(batch()).relu()
        out.backward()
    assert_values(block.params[net.first.weight.name].grad(), net.first.weight.grad().asnumpy(), rtol=0)
    outer.export(tmp_path / "outer")
    again = gluon.SymbolBlock.imports(tmp_path / "outer-symbol.json", ["data"], tmp_path / "outer-0000.params")
    assert_values(pickle.loads(pickle.dumps(again))(batch()), net(batch()).relu().asnumpy(), rtol=0)
    again.cast("float16")
    assert again(batch().astype("float16")).dtype == np.float16


def test_a_symbol_block_shares_parameters_or_infers_its_own():
    net, x = ready(), sym.var("x")
    inner = gluon.SymbolBlock([net(x).get_internals()[f"{net.first.name}_fwd_output"], x], x, net.collect_params())
    assert_values(inner(batch())[0], net.first(batch()).asnumpy(), rtol=0)
    fresh = gluon.SymbolBlock(sym.BatchNorm(sym.FullyConnected(x, num_hidden=2, name="fc"), name="bn"), [x])
    fresh.initialize()
    assert fresh(batch()).shape == (5, 2) and fresh.params["bn_moving_var"].data().asnumpy().tolist() == [1, 1]


@pytest.mark.parametrize(
    "use, text",
    [
        (lambda: Net()(batch()), "has not been initialized"),
        (lambda: ready()(np.ones((5, 3))), "needs an NDArray"),
        (lambda: ready()(nd.ones((5, 4))), r"\(4, 3\)"),
        (lambda: ready(hybrid=True)(batch(), 3), "arrays, None or lists"),
        (lambda: Net().export("nowhere"), "hybridize"),
        (lambda: Net().hybridize(backend="TensorRT"), "backend"),
        (lambda: Net().register_child(nn.Sequential()), "HybridBlocks"),
        (lambda: setattr(Net(), "first", 3), "is a Block"),
        (lambda: gluon.SymbolBlock(sym.var("a") + 1, sym.var("a") + 1), "must be variables"),
        (lambda: gluon.SymbolBlock(sym.var("a") + 1, sym.var("a"))(batch(), batch()), "takes the inputs a"),
    ],
)
def test_mistakes_are_named(use, text):
    with pytest.raises(mx.MXNetError, match=text):
        use()


def test_blocks_in_a_plain_list_are_pointed_out():
    net = gluon.Block()
    net.layers = [nn.Dense(1)]
    with pytest.warns(UserWarning, match="layers are not its children"):
        assert list(net.collect_params()) == []
