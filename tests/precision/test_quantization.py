"""`contrib.quantization`, as a user sees it."""

import collections
import json
import logging
import pickle

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.contrib.quantization import quantize_model, quantize_net, quantize_net_v2
from tests.precision.support import attention, convnet, error, normal

QUIET = logging.Logger("reports", logging.ERROR)
FORMS = dict(
    naive=dict(calib_mode="naive"), entropy=dict(calib_mode="entropy"), none={}, weights=dict(quantize_mode="weights")
)
each_form = pytest.mark.parametrize("form", FORMS)


def quantized(net, form="naive", **settings):
    settings = dict(calib_data=[normal(16, 3, 8, 8, key=1)], ctx=mx.current_context(), logger=QUIET) | settings
    return quantize_net(net, **FORMS[form], **settings)


def exported(block, folder, *inputs):
    block(*inputs)
    block.export(str(folder / "net"))
    return str(folder / "net-symbol.json"), block._input_names, str(folder / "net-0000.params")


def operators(block, folder):
    with open(exported(block, folder, normal(1, 3, 8, 8))[0]) as file:
        return collections.Counter(each["op"].removeprefix("_ndgrad_v1_") for each in json.load(file)["nodes"])


def check_form(net, inputs, block, folder):
    exact, first = net(*inputs), block(*inputs)
    assert type(first) is type(exact) and 1e-4 < error(first, exact) < 0.05
    loaded = gluon.SymbolBlock.imports(*exported(block, folder, *inputs), mx.current_context())
    for each in (block, loaded, pickle.loads(pickle.dumps(block))) * 3:  # until they are compiled
        assert error(each(*inputs), first) < 2e-3
    assert np.int8 in {np.dtype(each.dtype).type for each in loaded.collect_params().values()}


@each_form
def test_a_convnet_is_near_float32_and_exports(form, tmp_path):
    net = convnet()
    check_form(net, [normal(5, 3, 8, 8)], quantized(net, form), tmp_path)


@pytest.mark.numpy_mode
@each_form
def test_so_is_it_in_numpy_mode(form, tmp_path):
    net = convnet()
    check_form(net, [normal(5, 3, 8, 8)], quantized(net, form), tmp_path)


@each_form
def test_so_is_a_transformer(form, tmp_path):
    net, inputs = attention()
    check_form(net, inputs, quantized(net, form, calib_data=[inputs]), tmp_path)


@pytest.mark.parametrize("form", ["none", "weights"])
def test_without_data_an_example_does_not_depend_on_its_batch(form):
    block, x = quantized(convnet(), form, calib_data=None, data_shapes=[("data", (1, 3, 8, 8))]), normal(2, 3, 8, 8)
    assert block.quantization_report is None
    assert error(block(nd.concat(x, 1000 * x, dim=0))[:2], block(x)) < 1e-3


def test_activations_stay_int8_between_layers(tmp_path):
    found = operators(quantized(convnet()), tmp_path)
    assert (found["quantize"], found["int8_conv"], found["int8_dense"], found["int8_max_pool"]) == (1, 4, 2, 1)
    assert not found.keys() & {"BatchNorm", "Pooling", "elemwise_add"}


@pytest.mark.parametrize(
    "settings, kept",
    [
        (dict(exclude_layers=["net_last_fwd"]), 1),
        (dict(exclude_layers=["net_last"]), 1),
        (dict(exclude_layers_match=["hidden"]), 1),
        (dict(exclude_operators=["FullyConnected"]), 2),
    ],
)
def test_excluded_layers_stay_float32(settings, kept, tmp_path):
    found = operators(quantized(convnet(), **settings), tmp_path)
    assert (found["FullyConnected"], found["int8_dense"]) == (kept, 2 - kept)


@each_form
def test_each_filter_has_its_own_scale(form):
    net, x = gluon.nn.Dense(3, use_bias=False, in_units=40), normal(64, 40)
    net.initialize()
    net.weight.set_data(normal(3, 40) * nd.array([[1e-4], [1], [1e4]]))
    got, want = quantized(net, form, calib_data=[x])(x), net(x)
    assert max(error(got[:, at], want[:, at]) for at in range(3)) < 0.03


def test_entropy_calibration_passes_over_an_outlier():
    net, x = gluon.nn.Conv2D(4, 1, in_channels=8), normal(8, 8, 32, 32)
    net.initialize()
    seen = x.copy()
    seen[0, :, 0, 0] = 300
    naive, entropy = (error(quantized(net, form, calib_data=[seen])(x), net(x)) for form in ("naive", "entropy"))
    assert entropy < 0.05 < naive


def test_the_report_gives_the_move_and_the_layer_that_causes_it(capsys):
    net, x = gluon.nn.HybridSequential(prefix=""), normal(32, 20)
    net.add(*[gluon.nn.Dense(20, in_units=20, prefix=f"{name}_") for name in "abc"])
    net.initialize(mx.init.Xavier())
    net[0].weight.data()[0] = 0  # so the huge weights below multiply 0, and only coarsen their filters' steps
    net[1].weight.data()[:, 0] = 20
    block = quantized(net, "weights", calib_data=[x], logger=None)
    report = block.quantization_report
    assert list(report.outputs.values()) == [pytest.approx(error(block(x), net(x)), 1e-3)]
    assert next(iter(report.layers)) == "b_fwd" and len(report.layers) == 3
    assert str(report) in capsys.readouterr().out


@each_form
@pytest.mark.parametrize("hybrid", [False, True])
def test_a_gradient_is_refused(form, hybrid):
    block, x = quantized(convnet(), form), normal(2, 3, 8, 8)
    block.hybridize(hybrid)
    x.attach_grad()
    for _ in range(3):
        with pytest.raises(mx.MXNetError, match="quantized model has no gradient"):
            with autograd.record():
                y = block(x)
            y.backward()


@each_form
def test_nan_is_never_a_number(form):
    block, x = quantized(convnet(), form), normal(2, 3, 8, 8)
    x[0, 0, 3, 3] = np.nan
    if form in ("none", "weights"):
        assert np.isnan(block(x).asnumpy()).all(1).tolist() == [True, False]
    else:
        with pytest.raises(mx.MXNetError, match="NaN"):
            block(x).asnumpy()


def test_loaders_and_iterators_serve_and_are_read_only_so_far():
    net, x, labels = convnet(), normal(24, 3, 8, 8), nd.zeros(24)
    want = quantized(net, calib_data=[x[:8], x[8:16]])(x)
    loader = gluon.data.DataLoader(gluon.data.ArrayDataset(x, labels), 8)
    for data in loader, mx.io.NDArrayIter(x, labels, 8):
        settings = dict(calib_mode="naive", num_calib_examples=16, ctx=mx.current_context(), logger=QUIET)
        assert error(quantize_net_v2(net, calib_data=data, **settings)(x), want) == 0


def test_a_checkpoint_is_quantized_for_a_module(tmp_path):
    net, x, context = convnet(), normal(16, 3, 8, 8), mx.current_context()
    net.hybridize()
    exact = net(x).softmax()
    net.export(str(tmp_path / "net"))
    graph, args, states = mx.model.load_checkpoint(str(tmp_path / "net"), 0)
    graph, before = mx.sym.SoftmaxOutput(graph, name="softmax").get_backend_symbol("MKLDNN_QUANTIZE"), dict(args)
    data = mx.io.NDArrayIter(x, nd.zeros(16), 16)
    made = quantize_model(graph, args, states, ctx=context, calib_data=data, logger=QUIET)
    mx.model.save_checkpoint(str(tmp_path / "int8"), 0, *made)
    module = mx.mod.Module.load(str(tmp_path / "int8"), 0, context=context)
    module.bind(data.provide_data, data.provide_label, for_training=False)
    assert 1e-5 < error(module.predict(data), exact) < 0.05 and args == before


@pytest.mark.parametrize(
    "settings, text",
    [
        (dict(calib_data=None, data_shapes=[("data", (1, 3, 8, 8))]), "needs calib_data"),
        (dict(calib_data=[]), "no examples"),
        (dict(calib_data=[np.full((1, 3, 8, 8), np.inf, "float32")]), "NaN or infinity"),
        (dict(calib_data=[np.zeros((1, 3, 8, 8), "float32")]), "only zeros"),
        (dict(quantized_dtype="int4"), "quantized_dtype must be one of"),
        (dict(exclude_layers="net_last"), "list of names"),
        (dict(exclude_operators=["Dense"]), "no operator 'Dense'"),
    ],
)
def test_bad_settings(settings, text):
    with pytest.raises(mx.MXNetError, match=text):
        quantized(convnet(), **settings)


@each_form
@pytest.mark.parametrize("after", [lambda y: y.astype("float64"), lambda y: y.astype("int32") + 1, lambda y: y.flip(0)])
def test_what_follows_a_quantized_layer_is_compiled_rightly(form, after):
    block, x = quantized(convnet(), form), 9 * normal(5, 3, 8, 8)
    graph, arrays = block(mx.sym.var("x")), {name: each.data() for name, each in block.collect_params().items()}
    [got] = after(graph).eval(x=x, **arrays)
    np.testing.assert_allclose(got.asnumpy(), after(block(x)).asnumpy(), 1e-5)


@pytest.mark.parametrize("size", [0, 1e-3, 1e-8])
def test_a_column_that_was_quiet_in_calibration_may_fire(size):
    net, x = gluon.nn.Dense(8), normal(64, 8)
    net.initialize()
    seen = x.copy()
    seen[:, 2] *= size
    assert error(quantized(net, calib_data=[seen])(x), net(x)) < 0.03


def test_a_residual_may_broadcast():
    class Shifted(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.first, self.second = gluon.nn.Conv2D(8, 1), gluon.nn.Conv2D(8, 1)

        def hybrid_forward(self, F, x, shift=None):
            shift = F.ones((1, 8, 4, 4)) if shift is None else shift
            return F.broadcast_add(self.second(F.relu(F.broadcast_add(self.first(x), shift))), shift)

    net, x = Shifted(), normal(3, 8, 4, 4)
    net.initialize()
    net.hybridize()
    want = net(x)
    for labels in nd.zeros(1), ["cat"]:  # which are not the optional input
        assert error(quantized(net, calib_data=[(each[None], labels) for each in x])(x), want) < 0.03


@each_form
def test_data_with_one_axis(form):
    net, x = gluon.nn.Dense(3), normal(32)
    net.initialize()
    assert error(quantized(net, form, calib_data=[x])(x), net(x)) < 0.03


@pytest.mark.parametrize("form", ["none", "weights"])
def test_a_huge_column_after_a_layer_norm_spoils_nothing_without_calibration(form):
    net, x = gluon.nn.HybridSequential(), normal(32, 64)
    net.add(gluon.nn.LayerNorm(in_channels=64), gluon.nn.Dropout(0.1), gluon.nn.Dense(16, in_units=64))
    net.initialize(mx.init.Normal(1))
    net[0].gamma.data()[0] = 300
    net[2].weight.data()[:, 0] /= 300
    net.hybridize()
    want = net(x)
    assert error(quantized(net, form, calib_data=None)(x), want) < 0.02
