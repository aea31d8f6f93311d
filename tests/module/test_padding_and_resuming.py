"""Padding is left out of what a module reports, and a checkpoint keeps the step counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ndgrad as mx
from ndgrad import nd

X = np.arange(1.0, 15).reshape(7, 2)


def echo(batches, symbol=None, **options):
    symbol = mx.sym.LinearRegressionOutput(mx.sym.var("data"), name="softmax") if symbol is None else symbol
    module = mx.mod.Module(symbol, **options)
    module.bind(batches.provide_data, batches.provide_label, for_training=False)
    module.init_params()
    return module


@pytest.mark.parametrize("contexts", [1, 3])
@pytest.mark.parametrize("size", [3, 6, 21])
def test_scores_do_not_depend_on_the_batch_size(size, contexts):
    batches = mx.io.NDArrayIter(X, X * 0, size)
    metrics = ["loss", "mae", "mse", lambda label, pred: (pred - label).mean()]
    module = echo(batches, context=[mx.cpu(at) for at in range(contexts)])
    scores = module.score(batches, metrics)
    assert_allclose([value for _, value in scores], [X.mean(), X.mean(), (X**2).mean(), X.mean()])


def test_a_loop_by_hand_and_a_chain():
    batches, error = mx.io.NDArrayIter(X, X * 0, 4), mx.metric.MAE()
    chain = mx.mod.SequentialModule().add(mx.mod.Module(mx.sym.var("data") * 1, label_names=None))
    chain.add(mx.mod.PythonLossModule(), take_labels=True, auto_wiring=True)
    chain.bind(batches.provide_data, batches.provide_label, for_training=False)
    chain.init_params()
    for module in echo(batches), chain:
        batches.reset()
        for batch in batches:
            module.forward(batch)
            module.update_metric(error, batch.label)
        assert error.get()[1] == X.mean()
        assert_allclose(module.predict(batches).asnumpy(), X)


def test_steps_that_are_flattened_with_the_samples():
    flat = [mx.sym.var(name).reshape((-1,)) for name in ("data", "softmax_label")]
    symbol, batches = mx.sym.LinearRegressionOutput(*flat), mx.io.NDArrayIter(X, X * 0, 4)
    module, total = echo(batches, symbol), mx.metric.np(lambda label, pred: (pred.sum(), label.size))
    assert_allclose(module.predict(batches).asnumpy(), X.ravel())
    assert module.score(batches, total)[0][1] == X.mean()
    descs = [[mx.io.DataDesc(name, X.shape, layout="TN")] for name in ("data", "softmax_label")]
    batch = mx.io.DataBatch([nd.array(X)], [nd.array(X)], 1, None, None, *descs)
    assert echo(batch, symbol).score([batch], total, reset=False)[0][1] == X[:, 0].mean()


def test_a_second_score_of_a_file_starts_at_its_first_sample(tmp_path):
    np.savetxt(tmp_path / "x.csv", X, delimiter=",")
    source = mx.io.CSVIter(data_csv=tmp_path / "x.csv", data_shape=(2,), batch_size=5)
    module = echo(source, mx.sym.var("data") * 1, label_names=None)
    for batches in source, source, mx.io.PrefetchingIter(mx.io.ResizeIter(mx.io.NDArrayIter(X, None, 5), 2)):
        assert_allclose(module.predict(batches).asnumpy(), X)


def test_an_array_iterator_pads_rows_in_any_layout():
    batches = mx.io.NDArrayIter(X, X * 0, 4, layout="TN")
    assert echo(batches).score(batches, "mae")[0][1] == X.mean()
    assert_allclose(echo(batches).predict(batches).asnumpy(), X)


def test_samples_that_roll_over_are_no_padding():
    batches = mx.io.NDArrayIter(X, X, 4, last_batch_handle="roll_over")
    module = echo(batches)
    assert_allclose(np.concatenate([module.predict(batches).asnumpy() for _ in range(2)]), [*X, *X[:5]])


def regression(key=None):
    hidden = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc")
    return mx.sym.LinearRegressionOutput(hidden, name="softmax"), ["data"], ["softmax_label"]


@pytest.mark.parametrize("bucketed", [False, True])
@pytest.mark.parametrize("name", ["adam", "nadam"])
def test_a_resumed_module_goes_on_exactly(name, bucketed, tmp_path):
    def fit(module, begin, end):
        schedule = mx.lr_scheduler.FactorScheduler(2, 0.5, base_lr=0.1)
        settings = dict(optimizer=name, optimizer_params=dict(lr_scheduler=schedule), initializer=mx.init.One())
        module.fit(mx.io.NDArrayIter(X, -X, 7), eval_metric="mse", begin_epoch=begin, num_epoch=end, **settings)
        return module.get_params()[0]["fc_weight"].asnumpy().tolist()

    first = mx.mod.BucketingModule(regression, 1) if bucketed else mx.mod.Module(*regression())
    fit(first, 0, 5)
    first.save_checkpoint(tmp_path / "model", 5, save_optimizer_states=True)
    buckets = dict(sym_gen=regression, default_bucket_key=1) if bucketed else {}
    second = type(first).load(tmp_path / "model", 5, load_optimizer_states=True, **buckets)
    assert fit(second, 5, 8) == fit(first, 5, 8)


def test_a_resumed_store_goes_on_exactly(tmp_path):
    def store(start):
        made = mx.kv.create()
        made.init("w", start)
        made.set_optimizer(mx.optimizer.Adam(0.1))
        return made

    def step(made):
        made.pushpull("w", nd.ones(1), out := nd.zeros(1))
        return out

    first = store(nd.ones(1))
    second = store([step(first) for _ in range(3)][-1])
    first.save_optimizer_states(tmp_path / "states")
    second.load_optimizer_states(tmp_path / "states")
    assert step(second).asscalar() == step(first).asscalar()


def test_one_real_sample_does_not_spoil_a_mean_of_correlations():
    batches = mx.io.NDArrayIter(X[:, :1], X[:, :1] * 2, 3)
    assert echo(batches).score(batches, "pearsonr")[0][1] == pytest.approx(1)
