"""Gluon in NumPy mode gives `np` arrays with the values that it gives in the other mode."""

import json

import numpy as onp
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, np, npx
from tests.compat import rnn_models
from tests.compat.optimizer_runs import OPTIMIZERS
from tests.core.support import ROOT, assert_strictly_close, assert_values
from tests.gluon import layer_table, loss_cases, metric_cases
from tests.numpy import programs

SAMPLES = ROOT.parent / "shared/mxnet-files"
hybrid_or_not = pytest.mark.parametrize("hybrid", [False, True])


def assert_same_in_both_modes(program):
    """`program` takes the function that makes arrays, and returns a list of them."""
    results = []
    for enter, array, kind in (npx.reset_np, mx.nd.array, mx.nd.NDArray), (npx.set_np, np.array, np.ndarray):
        enter()
        mx.random.seed(0)
        arrays = program(lambda values, array=array: array(values, dtype="float32"))
        assert {type(each) for each in arrays} == {kind}
        results.append([each.asnumpy() for each in arrays])
    for want, got in zip(*results, strict=True):
        assert_strictly_close(got, want, 1e-5, 1e-6)


def forward_and_back(net, hybrid, x, *others):
    net.initialize()
    net.hybridize(hybrid)
    x.attach_grad()
    with autograd.record():
        out = net(x, *others)
    out.backward()
    return [out, x.grad, *[each.grad() for each in net.collect_params().values() if each.grad_req != "null"]]


@hybrid_or_not
@pytest.mark.parametrize("source, shape", [row[:2] for row in layer_table.ROWS])
def test_layers(source, shape, hybrid):
    x = onp.random.default_rng(0).uniform(0, 2, shape)
    assert_same_in_both_modes(lambda array: forward_and_back(eval(source, vars(gluon.nn)), hybrid, array(x)))


@hybrid_or_not
@pytest.mark.parametrize("name", dict(rnn_models.models(mx)))
def test_recurrent_models(name, hybrid):
    def program(array):
        return forward_and_back(dict(rnn_models.models(mx))[name], hybrid, array(rnn_models.X))

    assert_same_in_both_modes(program)


@hybrid_or_not
@pytest.mark.parametrize("call", loss_cases.CALLS, ids=lambda call: call.name)
def test_losses(call, hybrid):
    def program(array):
        inputs = [each if each is None else array(each) for each in call.inputs]
        return forward_and_back(getattr(gluon.loss, call.name)(**call.options), hybrid, *inputs)

    assert_same_in_both_modes(program)


@pytest.mark.parametrize("name, settings", [*OPTIMIZERS, ("sgld", {})])
def test_optimizers_and_their_saved_states(name, settings, tmp_path):
    def program(array):
        net = gluon.nn.Dense(2, in_units=3)
        net.initialize()
        trainer = gluon.Trainer(net.collect_params(), name, dict(settings, wd=0.1, clip_gradient=0.5))
        for _ in range(3):
            with autograd.record():
                loss = net(array([[1, -2, 3]])) ** 2
            loss.backward()
            trainer.step(1)
            trainer.save_states(tmp_path / "states")
            trainer.load_states(tmp_path / "states")
        return [net.weight.data(), net.bias.data()]

    assert_same_in_both_modes(program)


@pytest.mark.numpy_mode
@pytest.mark.parametrize("case", metric_cases.CASES, ids=lambda case: case.name)
def test_metrics(case):
    made = mx.metric.create(case.name, **case.options)
    for batch in case.batches:
        made.update(*([np.array(each)] for each in batch))
    assert made.get()[1] == pytest.approx(case.expected(case.batches))


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", ["resnet18_v1", "mobilenetv2_0.25", "squeezenet1.1"])
def test_zoo_models(name):
    def program(array):
        net = gluon.model_zoo.vision.get_model(name, classes=3)
        net.initialize()
        return [net(array(onp.ones((1, 3, 224, 224))))]

    assert_same_in_both_modes(program)


@pytest.mark.numpy_mode
def test_a_parameter_may_have_no_axes(tmp_path):
    class Scaled(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.scale = self.params.get("scale", shape=(), init=mx.init.Constant(3))

        def hybrid_forward(self, F, x, scale):
            return x.sum() * scale

    net = Scaled()
    out, _, scale = forward_and_back(net, True, np.array([1, 4]))
    assert (out.shape, out.item(), scale.shape, scale.item()) == ((), 15, (), 5)
    gluon.Trainer(net.collect_params(), "sgd", dict(learning_rate=0.1)).step(1)
    net.save_parameters(tmp_path / "net.params")
    net.export(str(tmp_path / "net"))
    loaded = Scaled()
    loaded.load_parameters(tmp_path / "net.params")
    imported = gluon.SymbolBlock.imports(tmp_path / "net-symbol.json", "data", tmp_path / "net-0000.params")
    assert [each(np.array([2])).item() for each in (loaded, imported)] == [5, 5]


@pytest.mark.numpy_mode
def test_a_hybridized_block_may_pick_by_a_mask():
    net = gluon.nn.HybridLambda(lambda F, x: x[x > 1] * 2)
    assert_values(forward_and_back(net, True, np.array([1, 2, 3]))[1], [0, 2, 2])
    assert_values(net(np.array([5, 0, 0])), [10])


@pytest.mark.numpy_mode
def test_a_custom_function_gets_np_arrays():
    class Cube(autograd.Function):
        def forward(self, x):
            self.save_for_backward(x)
            return x**3

        def backward(self, head):
            return 3 * head * np.square(self.saved_tensors[0])

    x = np.array(2)
    x.attach_grad()
    with autograd.record():
        y = Cube()(x)
    y.backward()
    assert [(type(each), each.item()) for each in (y, x.grad)] == [(np.ndarray, 8), (np.ndarray, 12)]


def test_use_np_holds_only_inside():
    @npx.use_np
    class Net(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.dense = gluon.nn.Dense(2)

        def hybrid_forward(self, F, x):
            return F.np.sum(self.dense(x))

    @npx.use_np
    def train():
        return forward_and_back(Net(), True, np.ones((1, 3)))

    assert {type(each) for each in train()} == {np.ndarray}
    assert not npx.is_np_array() and not npx.is_np_shape()


@pytest.mark.numpy_mode
def test_an_exported_graph_has_the_names_of_mxnet(tmp_path):
    net = programs.mixed_network(mx)
    forward_and_back(net, True, np.ones((3, 6)))
    net.export(str(tmp_path / "net"))
    graph = json.loads((tmp_path / "net-symbol.json").read_text())
    assert graph["attrs"]["is_np_shape"] == ["int", 1]
    assert {"_npi_tanh", "_npi_multiply_scalar", "_npi_mean", "_npi_concatenate"} < {x["op"] for x in graph["nodes"]}


@pytest.mark.numpy_mode
@pytest.mark.skipif(not SAMPLES.exists(), reason="no files from MXNet")
@hybrid_or_not
def test_the_files_of_mxnet_give_their_outputs(hybrid):
    recorded, built = onp.load(SAMPLES / "npnet.npz"), programs.mixed_network(mx)
    built.load_parameters(SAMPLES / "npnet.params")
    for net in built, gluon.SymbolBlock.imports(SAMPLES / "npnet-symbol.json", "data", SAMPLES / "npnet-0000.params"):
        net.hybridize(hybrid)
        out = net(np.array(recorded["input"]))
        assert type(out) is np.ndarray
        assert_values(out, recorded["output"], 1e-4, 2e-5)


@pytest.mark.numpy_mode
def test_clipping_by_the_global_norm():
    arrays = [np.array([3]), np.array(4)]
    assert gluon.utils.clip_global_norm(arrays, 1) == pytest.approx(5)
    assert [each.item() for each in arrays] == pytest.approx([0.6, 0.8])


@pytest.mark.numpy_mode
@hybrid_or_not
@pytest.mark.parametrize("dtype", ["bool", "int32", "float64"])
def test_a_mask_of_any_dtype_weighs_a_loss(dtype, hybrid):
    mask = np.array([[1], [0]], dtype=dtype)
    loss, gradient = forward_and_back(gluon.loss.L2Loss(), hybrid, np.full((2, 2), 2), np.zeros((2, 2)), mask)
    assert (loss.tolist(), gradient.tolist()) == ([2, 0], [[1, 1], [0, 0]])


@pytest.mark.numpy_mode
def test_a_loss_takes_one_number():
    loss, gradient = forward_and_back(gluon.loss.L2Loss(), False, np.array(1), np.array(3))
    assert (loss.tolist(), gradient.tolist()) == (2, -2)


@pytest.mark.numpy_mode
@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_constants_and_loaded_parts_keep_a_dtype_of_numpy(dtype):
    host = onp.array([2**24 + 1], dtype)
    for made in gluon.Constant("c", host).value, gluon.utils.split_and_load(host, [mx.current_context()])[0]:
        assert (type(made), made.dtype, made.item()) == (np.ndarray, dtype, 2**24 + 1)


@pytest.mark.numpy_mode
def test_np_arrays_keep_np_shapes_on():
    with pytest.raises(ValueError, match="reset_np"):
        mx.set_np_shape(False)
    assert npx.is_np_shape()
