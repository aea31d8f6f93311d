"""The casts of `contrib.amp`."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd, sym
from ndgrad._core.storage import memory_stats
from ndgrad.contrib import amp
from tests.precision.support import attention, convnet, error, normal

BOUNDS = dict(float16=0.01, bfloat16=0.08)
each_dtype = pytest.mark.parametrize("dtype", BOUNDS)


def product(F, a, b):
    return F.FullyConnected(a, b, num_hidden=3, no_bias=True)


def name_of(array):
    return np.dtype(array.dtype).name


def recurrent():
    mx.random.seed(0)
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Dense(5, flatten=False), gluon.rnn.LSTM(6, bidirectional=True), gluon.rnn.GRU(4))
    net.initialize(mx.init.Xavier())
    return net, [normal(4, 3, 2)]


def results(net, inputs):
    """The output, and all gradients in one vector."""
    with autograd.record():
        y = net(*inputs)
        loss = (y * normal(*y.shape)).sum()
    loss.backward()
    grads = [each.grad().as_nd_ndarray() for each in net.collect_params().values() if each.grad_req != "null"]
    assert {each.dtype for each in grads} == {np.float32} and loss.dtype == np.float32
    return y, nd.concat(*[each.reshape(-1) for each in grads], dim=0)


def smooth_convnet():
    """A kink that rounding crosses would move a gradient by far more than the rounding does."""
    mx.random.seed(0)
    net, nn = gluon.nn.HybridSequential(), gluon.nn
    net.add(
        nn.Conv2D(8, 3), nn.BatchNorm(), nn.Activation("tanh"), nn.AvgPool2D(), nn.Conv2DTranspose(4, 2), nn.Dense(5)
    )
    net.initialize(mx.init.Xavier())
    return net, [normal(6, 3, 8, 8)]


def check_training(model, dtype, hybrid):
    net, inputs = model()
    net.hybridize(hybrid)
    exact = results(net, inputs)
    amp.init(dtype)
    for _ in range(4):  # until it is compiled or replayed
        for got, want in zip(results(net, inputs), exact, strict=True):
            assert 1e-5 < error(got, want) < BOUNDS[dtype]


@each_dtype
@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("model", [smooth_convnet, attention, recurrent])
def test_results_and_gradients_are_near_float32s(model, hybrid, dtype):
    check_training(model, dtype, hybrid)


@pytest.mark.numpy_mode
@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("model", [smooth_convnet, recurrent])
def test_so_are_they_in_numpy_mode(model, hybrid):
    check_training(model, "float16", hybrid)


CALLS = {
    "narrow": [lambda F, x, h: product(F, x, x), lambda F, x, h: F.relu(h) * 2, lambda F, x, h: F.concat(h, h) + 1],
    "float32": [
        *[lambda F, x, h: F.exp(h), lambda F, x, h: h.sum(), lambda F, x, h: F.softmax(h), lambda F, x, h: h**2],
        *[lambda F, x, h: h + x, lambda F, x, h: F.concat(h, x), lambda F, x, h: F.where(x > 0, h, x)],
        *[lambda F, x, h: F.Activation(h, act_type="softrelu"), lambda F, x, h: 1 / h, lambda F, x, h: x * x],
    ],
    "float64": [lambda F, x, h: product(F, x.astype("float64"), x.astype("float64"))],
    "int32": [lambda F, x, h: F.sum((9 * x).astype("int32"))],
}


@each_dtype
@pytest.mark.parametrize("wanted, call", [(key, call) for key, calls in CALLS.items() for call in calls])
def test_each_class_of_operators(wanted, call, dtype):
    amp.init(dtype)
    x = normal(3, 3)
    eager, [bound] = call(nd, x, x.astype(dtype)), call(sym, sym.var("x"), sym.var("x").astype(dtype)).eval(x=x)
    assert name_of(eager) == name_of(bound) == wanted.replace("narrow", dtype)
    assert error(bound, eager) < 1e-6


@each_dtype
def test_positions_and_counts_keep_their_digits(dtype):
    amp.init(dtype)
    scores, place = nd.one_hot(nd.array([2049]), 3000).astype(dtype), nd.array([2049])
    assert scores.argmax(1).asscalar() == nd.topk(scores).asscalar() == 2049
    assert nd.pick(scores, place).asscalar() == nd.take(scores, place, axis=1).asscalar() == 1
    assert (scores < 1).sum().asscalar() == 2999


def test_writes_keep_their_targets_dtype():
    amp.init()
    x, total = normal(3, 3), nd.zeros((3, 3))
    total += product(nd, x, x)
    written = nd.FullyConnected(x, x, num_hidden=3, no_bias=True, out=nd.zeros((3, 3)))
    assert total.dtype is written.dtype is np.float32 and error(total, written) < 0.01


def test_given_lists_replace_the_usual_ones():
    x = normal(3, 3)
    amp.init(target_precision_ops=["tanh"], fp32_ops=["relu"], conditional_fp32_ops=[("clip", "a_min", ["0"])])
    half = nd.tanh(x)
    got = [half, product(nd, x, x), half.relu(), half.exp(), half.clip(0, 1), half.clip(-1, 1)]
    assert list(map(name_of, got)) == ["float16", "float32", "float32", "float16", "float32", "float16"]


@pytest.mark.parametrize(
    "settings, text",
    [
        (dict(target_dtype="float32"), "float16 or bfloat16"),
        (dict(fp32_ops=["nothing"]), "no operator 'nothing'"),
        (dict(fp32_ops="dot"), "must be a list"),
        (dict(fp32_ops=["dot"], target_precision_ops=["dot"]), "in both"),
        (dict(conditional_fp32_ops=[("dot", "axis", ["1"])]), "no setting 'axis'"),
    ],
)
def test_bad_settings_change_nothing(settings, text):
    with pytest.raises(mx.MXNetError, match=text):
        amp.init(**settings)
    assert product(nd, normal(3, 3), normal(3, 3)).dtype is np.float32


def test_the_lists_share_out_the_operators():
    getters = amp.list_lp16_ops, amp.list_fp32_ops, amp.list_lp16_fp32_ops, amp.list_widest_type_cast
    narrow, wide, either, widest = lists = [each("float16") for each in getters]
    assert "Convolution" in narrow and "exp" in wide and "relu" in either and "Concat" in widest
    assert len({name for each in lists for name in each}) == sum(map(len, lists))
    assert amp.lists.symbol_fp16.FP16_FUNCS == amp.lists.symbol_bf16.BF16_FUNCS == narrow
    assert "SoftmaxOutput" in amp.list_loss_output_functions("bfloat16")


def test_an_export_under_amp_is_float32_unless_the_casts_are_kept(tmp_path):
    net, x = convnet(), normal(4, 3, 8, 8)
    exact = net(x)
    amp.init()
    net.hybridize()
    mixed = net(x)
    for remove, want in (True, exact), (False, mixed):
        net.export(str(tmp_path / "net"), remove_amp_cast=remove)
        graph, args, states = mx.model.load_checkpoint(str(tmp_path / "net"), 0)
        arrays = {name: each.as_in_context(x.context) for name, each in (args | states).items()} | dict(data=x)
        assert error(graph.bind(x.context, arrays, aux_states=arrays).forward()[0], want) < (1e-5 if remove else 2e-3)


@each_dtype
@pytest.mark.parametrize("narrowed", [False, True])
@pytest.mark.parametrize("model", [lambda: (convnet(), [normal(4, 3, 8, 8)]), attention, recurrent])
def test_a_converted_block_runs_exports_and_loads(model, narrowed, dtype, tmp_path):
    net, inputs = model()
    net.hybridize()
    exact, converted = net(*inputs), amp.convert_hybrid_block(net, dtype, cast_optional_params=narrowed)
    got = converted(*inputs)
    assert got.dtype is np.float32 and 1e-5 < error(got, exact) < BOUNDS[dtype]
    assert (dtype in {name_of(each.data()) for each in converted.collect_params().values()}) == narrowed
    assert error(net(*inputs), exact) < 1e-6
    converted.export(str(tmp_path / "net"))
    files = str(tmp_path / "net-symbol.json"), converted._input_names, str(tmp_path / "net-0000.params")
    assert error(gluon.SymbolBlock.imports(*files, mx.current_context())(*inputs), exact) < BOUNDS[dtype]


def test_an_excluded_layer_stays_float32():
    graph = sym.FullyConnected(sym.FullyConnected(sym.var("data"), num_hidden=3, name="a"), num_hidden=2, name="b")
    inner = amp.convert_symbol(graph, excluded_sym_names=["b"]).get_internals()
    assert [inner[f"{name}_output"].infer_type(data="float32")[1] for name in "ab"] == [[np.float16], [np.float32]]


def test_a_weight_that_would_overflow_is_refused():
    graph = sym.FullyConnected(sym.var("data"), num_hidden=1, no_bias=True, name="a")
    with pytest.raises(mx.MXNetError, match="a_weight holds 100000"):
        amp.convert_model(graph, dict(a_weight=nd.full((1, 1), 1e5)), {}, cast_optional_params=True)


def test_a_bucketing_module_converts():
    def graph_for(length):
        hidden = sym.FullyConnected(sym.var("data"), num_hidden=3, flatten=False, name="a")
        return hidden.sum(1), ["data"], []

    module = mx.mod.BucketingModule(graph_for, 4, context=mx.current_context())
    module.bind([("data", (2, 4, 5))], for_training=False)
    module.init_params()
    converted, batch = amp.convert_bucketing_module(module), mx.io.DataBatch([normal(2, 4, 5)], bucket_key=4)
    batch.provide_data = [("data", (2, 4, 5))]
    converted.bind(batch.provide_data, for_training=False)
    for each in module, converted:
        each.forward(batch)
    assert 1e-5 < error(converted.get_outputs()[0], module.get_outputs()[0]) < 0.01


@pytest.mark.parametrize("hybrid", [False, True])
def test_control_flow_and_python_operators_run(hybrid):
    class Twice(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            assert in_data[0].dtype is np.float32
            self.assign(out_data[0], req[0], 2 * in_data[0])

    @mx.operator.register("twice_in_float32")
    class Prop(mx.operator.CustomOpProp):
        def create_operator(self, *_):
            return Twice()

    def steps(F, x):
        _, state = F.contrib.foreach(lambda row, state: (row, product(F, state, row).tanh() + state), x, x.mean(0))
        return F.Custom(product(F, state, state), op_type="twice_in_float32")

    net, x = gluon.nn.HybridLambda(steps), normal(4, 3, 3)
    net.hybridize(hybrid)
    exact = net(x)
    amp.init()
    assert 1e-5 < error(net(x), exact) < 0.02


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda F, y: F.log(1 - F.sigmoid(y * 0 + 10)),
        lambda F, y: F.log(F.relu(y - 99) + 1e-12),
        lambda F, y: F.log(F.maximum(y - 99, 1e-12)) + F.log(F.clip(y - 99, 1e-12, 1)),
        lambda F, y: F.softmax(F.ones_like(y) * -1e18),
    ],
)
def test_what_float16_cannot_hold_is_float32(function, hybrid):
    net, x = gluon.nn.HybridLambda(lambda F, x: function(F, product(F, x, x))), normal(3, 3)
    net.hybridize(hybrid)
    exact = net(x)
    amp.init()
    assert max(error(net(x), exact) for _ in range(4)) < 1e-6


@pytest.mark.numpy_mode
@pytest.mark.parametrize("hybrid", [False, True])
def test_so_is_it_in_numpy_mode(hybrid):
    def function(F, x):
        y = F.npx.fully_connected(x, x, num_hidden=3, no_bias=True) * 0
        return F.np.log(y + 1e-12) + F.np.log(F.np.maximum(y, 1e-12)) + F.np.log((y + 1) * 1e18)

    net, x = gluon.nn.HybridLambda(function), normal(3, 3)
    net.hybridize(hybrid)
    exact = net(x)
    amp.init()
    assert error(net(x), exact) < 1e-6


def test_a_loops_state_may_pass_through_a_layer(tmp_path):
    def steps(F, x):
        return F.contrib.foreach(lambda row, state: (row, product(F, state, row).tanh()), x, x.mean(0))[1]

    net, x = gluon.nn.HybridLambda(steps), normal(4, 3, 3)
    net.hybridize()
    exact = net(x)
    amp.init()
    assert 1e-5 < error(net(x), exact) < 0.02
    net.export(str(tmp_path / "net"))
    assert error(sym.load(tmp_path / "net-symbol.json").eval(data=x)[0], exact) < 1e-6


def test_a_function_gets_float32():
    class Ones(autograd.Function):
        def forward(self, x):
            return x + 0

        def backward(self, gradient):
            return nd.ones(gradient.shape)

    amp.init()
    x = nd.ones((3, 3))
    x.attach_grad()
    with autograd.record():
        y = Ones()(product(nd, x, x))
    y.backward()
    assert (x.grad == 6).asnumpy().all()


def held_for_backward(net, x):
    before = memory_stats()[0]
    with autograd.record():
        y = net(x)
    held = memory_stats()[0] - before
    y.backward()
    return held


@pytest.mark.cpu_only
@each_dtype
@pytest.mark.parametrize("hybrid", [False, True])
def test_activations_take_half_the_memory(hybrid, dtype):
    net, x, nn = gluon.nn.HybridSequential(), normal(64, 1, 16, 16), gluon.nn
    net.add(
        nn.Conv2D(16, 3, activation="relu"), nn.Conv2D(16, 3), nn.BatchNorm(), nn.GELU(), nn.MaxPool2D(), nn.Dense(2)
    )
    net.initialize()
    net.hybridize(hybrid)
    wide = [held_for_backward(net, x) for _ in range(3)][-1]
    amp.init(dtype)
    assert max(held_for_backward(net, x.copy()) for _ in range(3)) < 0.52 * wide


@pytest.mark.cpu_only
def test_the_steps_of_a_cell_share_one_cast_of_its_weight():
    amp.init()
    cell, x = gluon.rnn.RNNCell(256, input_size=4), normal(1, 20, 4)
    cell.initialize()
    held = held_for_backward(lambda x: cell.unroll(20, x, merge_outputs=True)[0], x)
    assert held < cell.h2h_weight.data().asnumpy().nbytes


@pytest.mark.parametrize(
    "write",
    [
        lambda net, trainer: trainer.step(1),
        lambda net, trainer: net.weight.set_data(nd.full((1, 3), 2)),
        lambda net, trainer: net.weight.data()[0].__iadd__(1),
    ],
)
def test_a_shared_cast_follows_its_source(write):
    amp.init()
    net, x = gluon.nn.Dense(1, use_bias=False, in_units=3), nd.ones((1, 3))
    net.initialize("ones")
    trainer, seen = gluon.Trainer(net.collect_params(), "sgd", dict(learning_rate=0.5)), []
    for _ in range(2):
        with autograd.record():
            y = -net(x) - net(x)
        y.backward()
        seen.append(y.asscalar())
        write(net, trainer)
    assert seen == [-6, -12]
