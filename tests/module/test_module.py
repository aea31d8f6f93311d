import logging

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd, sym
from ndgrad.io import DataBatch, DataDesc
from tests.compat.module_runs import batches, network, seeded, weights
from tests.formats.test_params import SAMPLES

X = np.random.RandomState(1).randn(8, 5).astype("float32")
Y = np.arange(8) % 3


def linear():
    return sym.SoftmaxOutput(sym.FullyConnected(sym.var("data"), num_hidden=3, name="fc"), name="softmax")


def places(count):
    return [mx.current_context(), *map(mx.cpu, range(1, count))]


def ready(symbol=None, count=1, built=(), kvstore="local", **bound):
    module = mx.mod.Module(linear() if symbol is None else symbol, context=places(count), **dict(built))
    module.bind([("data", (8, 5))], [("softmax_label", (8,))], **bound)
    module.init_params(seeded(mx))
    module.init_optimizer(kvstore, optimizer_params=dict(learning_rate=0.5, momentum=0.9))
    return module


def batch(size=8):
    return DataBatch([nd.array(X[:size])], [nd.array(Y[:size])])


def step(module, size=8):
    module.forward_backward(batch(size))
    module.update()


def slope(args, size=8):
    odds = np.exp(X[:size] @ args["fc_weight"].asnumpy().T + args["fc_bias"].asnumpy())
    return odds / odds.sum(1, keepdims=True) - np.eye(3)[Y[:size]]


def assert_same(first, second):
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_allclose(first[name], second[name], atol=1e-6, err_msg=name)


class Summing(mx.kv.KVStoreBase):
    def broadcast(self, key, value, out, priority=0):
        for each in out:
            value.copyto(each)

    def pushpull(self, key, value, out=None, priority=0):
        self.broadcast(key, sum(each.as_in_context(mx.cpu()) for each in value), out)


@pytest.mark.parametrize("size", [8, 5])
@pytest.mark.parametrize(("count", "store"), [(1, "local"), (1, mx.kv.create), (3, "device"), (2, None), (2, Summing)])
def test_a_step_follows_the_gradient_of_the_whole_batch(count, store, size):
    module = ready(count=count, kvstore=store() if callable(store) else store, inputs_need_grad=True)
    start, change = module.get_params()[0]["fc_weight"].asnumpy(), slope(module.get_params()[0], size)
    step(module, size)
    np.testing.assert_allclose(module.get_input_grads()[0].asnumpy(), change @ start, atol=1e-6)
    for each in module._exec_group.execs:
        np.testing.assert_allclose(each.arg_dict["fc_weight"].asnumpy(), start - change.T @ X[:size] / 16, atol=1e-6)
    assert module.output_shapes == [("softmax_output", (size, 3))]


def test_fit_learns_and_predict_drops_the_padding():
    module = mx.mod.Module(network(mx), context=places(1))
    module.fit(batches(mx), num_epoch=15, optimizer_params=dict(learning_rate=0.5), initializer=seeded(mx))
    assert module.score(batches(mx, 12), "acc")[0][1] > 0.85
    whole = module.predict(batches(mx).data[0][1].asnumpy()).asnumpy()
    np.testing.assert_allclose(module.predict(batches(mx, 7)).asnumpy(), whole, atol=1e-6)
    assert [len(x) for (x,) in module.predict(batches(mx, 16), merge_batches=False)] == [16, 16, 4]


def test_update_lets_go_of_the_pass_that_holds_the_weights():
    step(module := ready())
    assert module._exec_group.execs[0]._last_pass is None
    with pytest.raises(mx.MXNetError, match="since the last update"):
        module.backward()


def test_values_that_are_set_after_the_optimizer_are_those_that_step():
    modules = ready(), ready(count=2)
    for each in modules:
        each.get_params()[0]["fc_weight"][:] = 0.25
        each.set_params(*each.get_params())
        step(each)
        each.bind([("data", (4, 5))], [("softmax_label", (4,))], force_rebind=True)
        step(each, 4)
    assert_same(*map(weights, modules))
    assert abs(weights(modules[0])[" fc_weight"].mean() - 0.25) < 1e-6


def test_fixed_parameters_and_grad_req():
    module = ready(built=dict(fixed_param_names=["fc_bias"]), grad_req="add")
    once = slope(module.get_params()[0]).T @ X
    module.forward_backward(batch())
    module.forward_backward(batch())
    np.testing.assert_allclose(module._exec_group.grad_arrays[0][0].asnumpy(), 2 * once, atol=1e-5)
    module.update()
    assert not module.get_params()[0]["fc_bias"].asnumpy().any()
    assert ready(grad_req=dict(fc_weight="null"))._exec_group.grad_arrays[0] == [None]


def test_a_shared_module_sees_the_steps_of_its_lender():
    lender, borrower = ready(network(mx)), mx.mod.Module(network(mx), context=places(1))
    borrower.bind([("data", (2, 5))], for_training=False, shared_module=lender)
    step(lender)
    assert_same(weights(borrower), weights(lender))
    np.testing.assert_allclose(borrower.predict(X).asnumpy(), lender.predict(X).asnumpy())


@pytest.mark.parametrize("count", [1, 2])
def test_states_last_between_batches(count):
    module = mx.mod.Module(sym.var("data") + sym.var("h"), label_names=None, state_names=["h"], context=places(count))
    module.bind([("data", (8, 5))], for_training=False)
    module.init_params()
    module.set_states(value=1)
    for merged in True, False, True:
        module.forward(batch())
        module.set_states(module.get_outputs(merged))
    np.testing.assert_allclose(module.get_states()[0].asnumpy(), 1 + 3 * X, atol=1e-6)


def test_time_major_inputs_and_head_gradients_are_split_by_their_layouts():
    doubled = sym.square(sym.var("data"), attr={"__layout__": "TN"})
    module = mx.mod.Module(doubled, label_names=None, context=places(2), work_load_list=[1, 4])
    module.bind([DataDesc("data", (8, 5), layout="TN")], inputs_need_grad=True)
    module.init_params()
    module.forward(DataBatch([nd.array(X)]))
    module.backward(nd.array(X))
    assert [each.shape for each in module.get_outputs(False)[0]] == [(8, 1), (8, 4)]
    np.testing.assert_allclose(module.get_input_grads()[0].asnumpy(), 2 * X * X, rtol=1e-6)


def test_a_batch_for_each_context():
    whole, parts = ready(), ready(count=2)
    step(whole)
    given = [DataBatch([nd.array(X[rows])], [nd.array(Y[rows])]) for rows in (slice(0, 3), slice(3, 8))]
    parts.forward_backward(given)
    parts.update()
    parts.update_metric(metric := mx.metric.Accuracy(), [each.label for each in given], pre_sliced=True)
    assert_same(weights(whole), weights(parts))
    assert metric.num_inst == 8


def test_labels_reach_a_module_that_was_bound_without_them():
    module, expected = mx.mod.Module(linear(), context=places(1)), ready()
    module.bind([("data", (8, 5))])
    module.set_params(*expected.get_params())
    module.init_optimizer(optimizer_params=dict(learning_rate=0.5))
    step(module)
    step(expected)
    assert_same(weights(module), weights(expected))


def test_labels_keep_their_shape_across_a_batch_without_them():
    module = ready(sym.LinearRegressionOutput(sym.FullyConnected(sym.var("data"), num_hidden=1), name="softmax"))
    predicted = module.predict(X[:4]).asnumpy()
    module.forward_backward(batch(4))
    np.testing.assert_allclose(module._exec_group.grad_arrays[1][0].asscalar(), predicted.sum() - 3, rtol=1e-5)


def test_a_larger_image_needs_no_label_to_be_segmented():
    module = mx.mod.Module(sym.SoftmaxOutput(sym.var("data"), multi_output=True, name="softmax"), context=places(1))
    module.bind([("data", (1, 2, 3, 3))], [("softmax_label", (1, 3, 3))])
    module.init_params()
    np.testing.assert_allclose(module.predict(np.zeros((2, 2, 4, 4))).asnumpy(), np.full((2, 2, 4, 4), 0.5))


def test_training_resumes_from_a_checkpoint_on_any_contexts(tmp_path):
    first = ready()
    step(first)
    first.save_checkpoint(tmp_path / "net", 1, save_optimizer_states=True)
    second = mx.mod.Module.load(tmp_path / "net", 1, True, context=places(2))
    second.bind(first.data_shapes, first.label_shapes)
    second.init_optimizer(optimizer_params=dict(learning_rate=0.5, momentum=0.9))
    step(first)
    step(second)
    assert_same(weights(first), weights(second))
    second.save_params(tmp_path / "plain")
    (third := ready()).load_params(tmp_path / "plain")
    assert_same(weights(first), weights(third))
    with pytest.raises(mx.MXNetError, match="same shapes"):
        ready(network(mx)).load_optimizer_states(tmp_path / "net-0001.states")


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs the files that MXNet wrote")
def test_a_checkpoint_from_mxnet_predicts_without_label_names():
    module = mx.mod.Module.load(SAMPLES / "module", 3, label_names=None, context=places(1))
    expected = np.load(SAMPLES / "module.npz")
    module.bind([("data", expected["input"][:1].shape)], for_training=False)
    np.testing.assert_allclose(module.predict(expected["input"]).asnumpy(), expected["output"], atol=1e-5)


def test_a_monitor_watches_every_other_batch_of_any_size(caplog):
    module, monitor = ready(), mx.mon.Monitor(2, lambda x: nd.array([x.size]), "fc_(out|bias)", sort=True)
    module.install_monitor(monitor)
    seen = []
    for size in 8, 8, 4:
        monitor.tic()
        step(module, size)
        seen += monitor.toc()
    assert [(at, name, float(text)) for at, name, text in seen] == [
        (1, "fc_bias", 3), (1, "fc_output", 24), (3, "fc_bias", 3), (3, "fc_output", 12),
    ]  # fmt: skip
    with caplog.at_level(logging.INFO):
        mx.mod.Module(linear()).fit(batches(mx), num_epoch=1, monitor=mx.mon.Monitor(9))
    assert "Batch:       1 softmax_output" in caplog.text


def test_a_chain_trains_as_the_whole_symbol_does():
    hidden = sym.FullyConnected(sym.var("data"), num_hidden=4, name="first")
    whole = ready(linear()(data=hidden))
    chain = mx.mod.SequentialModule().add(mx.mod.Module(hidden, label_names=None, context=places(2)))
    chain.add(mx.mod.Module(linear(), context=places(1)), take_labels=True, auto_wiring=True)
    chain.bind(whole.data_shapes, whole.label_shapes)
    chain.set_params(*whole.get_params())
    chain.init_optimizer(mx.kv.create(), optimizer_params=dict(learning_rate=0.5, momentum=0.9))
    for size in 8, 4:
        step(chain, size)
        step(whole, size)
    assert_same(weights(chain), weights(whole))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m: mx.mod.Module(linear(), ["image"]), "data_names has 'image'"),
        (lambda m: mx.mod.Module(linear(), compression_params=dict(type="2bit")), "compression"),
        (lambda m: mx.mod.Module(linear()).forward(batch()), r"call bind\(\)"),
        (lambda m: mx.mod.Module(linear()).bind([("image", (8, 5))]), "data_names are"),
        (lambda m: mx.mod.Module(network(mx), context=places(1)).bind(m.data_shapes, shared_module=m), "lacks"),
        (lambda m: mx.mod.Module(linear(), context=mx.cpu(3)).bind(m.data_shapes, shared_module=m), "cannot share"),
        (lambda m: m.set_params(dict(fc_bias=nd.ones(3)), {}), "no value for.*fc_weight"),
        (lambda m: m.set_params(dict(fc_bias=nd.ones(3), fc_weight=nd.ones(3)), {}), "'fc_weight' has shape"),
        (lambda m: m.set_params(dict(fc_bais=nd.ones(3)), {}, allow_missing=True), "fc_bais"),
        (lambda m: m.forward(DataBatch([nd.ones((8, 6))])), "fc_weight"),
        (lambda m: m.init_optimizer("dist_async", force_init=True), "dist_async"),
        (lambda m: m.get_input_grads(), "inputs_need_grad"),
        (lambda m: m.fit(batches(mx)), "num_epoch"),
    ],
)
def test_errors_name_the_cause_and_change_nothing(call, words):
    module, untouched = ready(), ready()
    with pytest.raises(mx.MXNetError, match=words):
        call(module)
    step(module)
    step(untouched)
    assert_same(weights(module), weights(untouched))
