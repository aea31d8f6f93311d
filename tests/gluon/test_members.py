"""What libraries for MXNet reach for beyond its documented names."""

import ast
import copy
import ctypes
import importlib
import zipfile

import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd, sym
from ndgrad.gluon import _loss_scale
from tests.core.support import ROOT, assert_values
from tests.precision.conftest import without_amp_afterwards  # noqa: F401


def weight(ctx=None):
    made = gluon.Parameter("w", shape=(2,), init="ones")
    made.initialize(ctx=ctx)
    return made


def test_each_borrowed_name_is_found():
    found = 0
    for path in (ROOT / "ndgrad").rglob("*.py"):
        if "\n_borrow(" in (text := path.read_text()):
            names = ast.parse(text[text.index("\n_borrow(") :]).body[0].value.args[1].value.split()
            module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            found += len([getattr(importlib.import_module(module), name) for name in names])
    assert found > 100 and gluon.block.Parameter is gluon.Parameter and not hasattr(gluon.block, "Trainer")


def test_a_star_import_from_autograd():
    names = {}
    exec("from ndgrad.autograd import *", names)
    assert (names["NDArray"], names["Symbol"], names["get_symbol"]) == (nd.NDArray, sym.Symbol, autograd.get_symbol)


@pytest.mark.parametrize("name, want", dict(_plus=8, _Minus=4, _mul=12, _Div=3, _Power=36, _Greater_Equal=1).items())
def test_internal_names(name, want):
    a, b = nd.array([6]), nd.array([2])
    assert getattr(nd._internal, name)(a, b, name="n").asscalar() == want
    assert getattr(sym._internal, name)(sym.var("a"), sym.var("b")).eval(a=a, b=b)[0].asscalar() == want


def test_internal_names_of_other_kinds():
    assert nd._internal._RDivScalar(nd.array([2]), scalar=6).asscalar() == 3
    assert nd._internal._random_uniform(3, 4, shape=2).min().asscalar() >= 3
    assert nd._internal._cvimresize(nd.ones((2, 2, 3), dtype="uint8"), 4, 6).shape == (6, 4, 3)
    out = nd.ones((2, 3))
    assert nd.onehot_encode(nd.array([2, 0]), out) is out and out.asnumpy().tolist() == [[0, 0, 1], [1, 0, 0]]


@pytest.mark.cpu_only
def test_a_subclass_takes_over_the_arrays_of_a_parameter():
    class Doubled(gluon.Parameter):
        def data(self, ctx=None):
            return 2 * self._check_and_get(self._data, ctx)

    source, doubled = weight([mx.cpu(2), mx.cpu(0)]), Doubled("w", shape=(2,))
    for member in "_grad", "_data", "_ctx_list", "_ctx_map", "_trainer":
        setattr(doubled, member, getattr(source, member))
    with autograd.record():
        y = doubled.data(mx.cpu(2))
    y.backward()
    assert_values(doubled.grad(mx.cpu(2)), [2, 2])
    assert doubled._ctx_map == [[], [1, None, 0]] and len(doubled._check_and_get(doubled._grad, list)) == 2


def test_a_trainer_tells_where_its_states_are():
    w = weight()
    trainer = gluon.Trainer([w], "adam")
    trainer._init_kvstore()
    assert trainer._kv_initialized and not (trainer._params_to_init or trainer._update_on_kvstore or trainer._kvstore)
    assert w._trainer() is trainer and copy.deepcopy(w)._trainer is None
    assert trainer._param2idx == dict(w=0) and trainer._contexts == w.list_ctx()


@pytest.mark.parametrize("in_stages", [False, True])
def test_a_trainers_own_reduction_runs_once(in_stages):
    class Tripling(gluon.Trainer):
        def _allreduce_grads(self):
            self._params[0].grad()[:] *= 3

    w = weight()
    trainer = Tripling([w], "sgd", dict(learning_rate=1))
    for _ in range(2):
        with autograd.record():
            y = w.data() * 2
        y.backward()
        if in_stages:
            trainer.allreduce_grads()
        trainer.step(4)
    assert_values(w.data(), [-2, -2])


def backward(w, slope):
    with autograd.record():
        losses = [each * slope for each in w.list_data()]
    autograd.backward(losses)


def test_an_own_reduction_runs_again_after_a_skipped_step():
    w = weight()
    trainer = gluon.Trainer([w], "sgd", dict(learning_rate=1))
    trainer._allreduce_grads = lambda: w.grad().__imul__(3)
    backward(w, 100)
    trainer.allreduce_grads()
    backward(w, 2)
    trainer.step(1)
    assert_values(w.data(), [-5, -5])


class LikeMXNets(gluon.Trainer):
    def _update(self, ignore_stale_grad=False):
        for index, param in enumerate(self._params):
            for updater, data, grad in zip(self._updaters, param.list_data(), param.list_grad(), strict=False):
                if data._fresh_grad:
                    updater(index, grad, data)
                    data._fresh_grad = False


class Wrapping(gluon.Trainer):
    def _update(self, ignore_stale_grad=False):
        super()._update(ignore_stale_grad)


@pytest.mark.cpu_only
@pytest.mark.parametrize("kind", [LikeMXNets, Wrapping])
def test_an_own_update_reaches_every_context(kind):
    w = weight([mx.cpu(0), mx.cpu(1)])
    trainer = kind([w], "sgd", dict(learning_rate=1, rescale_grad=0.5))
    for _ in range(2):
        backward(w, 2)
        trainer.step(2)
    for each in w.list_data():
        assert_values(each, [-1, -1])


@pytest.mark.parametrize("kind", [LikeMXNets, Wrapping])
def test_an_own_update_sees_no_loss_scale_and_no_overflow(kind):
    w = weight()
    trainer = kind([w], "sgd", dict(learning_rate=1))
    scaler = trainer._amp_loss_scaler = _loss_scale.LossScaler()
    for slope in 1e38, 2:
        with autograd.record():
            _loss_scale.scaled(w.data() * slope, scaler).backward()
        trainer.step(1)
    assert_values(w.data(), [-1, -1])
    assert (scaler.loss_scale, scaler._unskipped) == (2**15, 1)


def test_the_helpers_of_unroll():
    helpers, x = gluon.rnn.rnn_cell, nd.arange(6).reshape(2, 3, 1)
    steps, *facts = helpers._format_sequence(3, x, "NTC", False)
    assert facts == [1, nd, 2] and steps[2].asnumpy().tolist() == [[2], [5]]
    assert helpers._format_sequence(3, x, "TNC", True, "NTC")[0].shape == (3, 2, 1)
    assert helpers._get_begin_state(gluon.rnn.GRUCell(4), nd, None, steps, 2)[0].shape == (2, 4)
    masked = helpers._mask_sequence_variable_length(nd, steps, 3, nd.array([2, 0]), 1, True)
    assert_values(masked[..., 0], [[0, 1, 0], [0, 0, 0]])


def from_handle(handle):
    return nd.NDArray(ctypes.cast(handle, mx.base.NDArrayHandle), writable=False)


def test_callbacks_get_bytes_and_handles():
    seen, net = [], gluon.nn.Dense(1, use_bias=False, prefix="fc_")
    net.initialize("ones")
    net.hybridize()
    net.register_op_hook(lambda name, op, x: seen.append((mx.base.py_str(name), op, from_handle(x).asscalar())))
    net(nd.array([[1, 2]]))
    assert seen == [("fc_fwd_output", b"FullyConnected", 3)]
    kept = {}
    bound = sym.exp(sym.var("x"), name="e").bind(mx.current_context(), [nd.zeros(1)])
    bound.set_monitor_callback(kept.__setitem__, monitor_all=True)
    bound.forward()
    assert [*kept] == [b"x", b"e_data", b"e_output"] and from_handle(kept["e_output"]).asscalar() == 1
    assert [f"{name}" for name in kept if name.endswith("data") and "_" in name] == ["e_data"]
    assert (kept["x"] + 1).asscalar() == 1
    handle = ctypes.cast(kept.pop("x"), mx.base.NDArrayHandle)
    with pytest.raises(mx.MXNetError, match="inside the callback"):
        nd.NDArray(handle)


def test_a_cached_op_is_recorded_and_moves_its_states():
    graph = sym.BatchNorm(sym.var("x") * sym.var("w"), momentum=0.5, name="bn")
    op, x, w = nd.CachedOp(graph, [("static_alloc", True)]), nd.array([[1], [3]]), nd.ones((2, 1))
    gamma, beta, mean, variance = nd.ones(1), nd.zeros(1), nd.zeros(1), nd.ones(1)
    beta.attach_grad()
    with autograd.record():
        y = op(x, w, gamma, beta, mean, variance)
    y.backward()
    assert beta.grad.asscalar() == 2 and mean.asscalar() == 1
    outs = [nd.zeros((2, 1)), nd.zeros((2, 1))]
    nd.CachedOp(sym.Group([-sym.var("x"), sym.var("y")]))(x, w, out=outs)
    assert_values(nd.concat(*outs), [[-1, 1], [-3, 1]])
    with pytest.raises(mx.MXNetError, match="got 1"):
        op(x)


def test_optimize_for_makes_a_block_ready_to_export(tmp_path):
    net, x = gluon.nn.HybridSequential(), nd.ones((2, 3))
    net.add(gluon.nn.Dense(2), gluon.nn.BatchNorm())
    net.initialize()
    net.optimize_for(x, backend="MKLDNN", static_alloc=True, dedup_subgraph=True)
    net.export(tmp_path / "net")
    graph, args, aux = mx.model.load_checkpoint(tmp_path / "net", 0)
    params = {name: each.as_in_context(x.context) for name, each in (args | aux).items()}
    assert_values(graph.optimize_for("MKLDNN", args, aux).eval(data=x, **params)[0], net(x).asnumpy())
    with pytest.raises(mx.MXNetError, match="myPass"):
        net.optimize_for(x, backend="myPass")


@pytest.mark.parametrize("packed", [False, True])
def test_wikitext(tmp_path, packed):
    texts = {"wiki.train.tokens": " b a \r\n \n b <unk> é b \n", "wiki.valid.tokens": "a new b"}
    with zipfile.ZipFile(tmp_path / "wikitext-2-v1.zip", "w") as archive:
        for name, text in texts.items():
            archive.writestr(f"wikitext-2/{name}", text) if packed else (tmp_path / name).write_bytes(text.encode())
    train = gluon.contrib.data.text.WikiText2(tmp_path, seq_len=3)
    assert train.vocabulary.idx_to_token == ["<unk>", "<eos>", "b", "a", "é"] and train.frequencies["b"] == 3
    assert [[x.asnumpy().tolist() for x in sample] for sample in train] == [
        [[2, 3, 1], [3, 1, 2]],
        [[2, 0, 4], [0, 4, 2]],
    ]
    valid = gluon.contrib.data.text.WikiText2(tmp_path, "validation", train.vocabulary, 3)
    assert valid[0][1].asnumpy().tolist() == [0, 2, 1]
    with pytest.raises(mx.MXNetError, match="too few"):
        gluon.contrib.data.text.WikiText2(tmp_path)
