import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd, rnn, sym
from tests.compat.module_runs import language_model, seeded, sentences

X = np.random.RandomState(0).randn(2, 3, 4)


def outputs(cell, args=None, layout="NTC", is_train=False):
    merged, _ = cell.unroll(X.shape[layout.index("T")], sym.var("data"), layout=layout, merge_outputs=True)
    module = mx.mod.Module(merged, label_names=None, context=mx.current_context())
    module.bind([("data", X.shape)], for_training=False)
    module.init_params(mx.init.Uniform(0.5), args)
    module.forward(mx.io.DataBatch([nd.array(X)]), is_train)
    return module.get_outputs()[0].asnumpy(), module.get_params()[0]


@pytest.mark.parametrize(
    ("mode", "both", "layout"),
    [("lstm", True, "NTC"), ("gru", True, "TNC"), ("rnn_relu", False, "TNC"), ("rnn_tanh", False, "NTC")],
)
def test_fused_and_unfused_cells_agree_through_a_checkpoint(mode, both, layout, tmp_path):
    fused = rnn.FusedRNNCell(3, 2, mode, both, dropout=0.5)
    args = {name: nd.random.uniform(-1, 1, x.shape) for name, x in outputs(fused, None, layout)[1].items()}
    rnn.do_rnn_checkpoint(fused, tmp_path / "net")(0, sym.var("data"), args, {})
    expected = outputs(fused, args, layout)[0]
    for cell in fused.unfuse(), fused:
        loaded = rnn.load_rnn_checkpoint([cell], tmp_path / "net", 1)[1]
        np.testing.assert_allclose(outputs(cell, loaded, layout)[0], expected, atol=1e-5)


def test_zoneout_keeps_last_outputs_only_in_training():
    plain, args = outputs(rnn.RNNCell(40))
    cell = rnn.ZoneoutCell(rnn.RNNCell(40), 0.5)
    np.testing.assert_allclose(outputs(cell, args)[0], plain, atol=1e-6)
    zoned = outputs(cell, args, is_train=True)[0]
    kept = zoned[:, 1:] == zoned[:, :-1]
    assert 0.2 < kept.mean() < 0.8
    np.testing.assert_allclose(zoned[:, 1:][~kept], plain[:, 1:][~kept], atol=1e-6)


def test_first_states_can_be_variables():
    cell = rnn.SequentialRNNCell()
    cell.add(rnn.ResidualCell(rnn.LSTMCell(4)))
    last, _ = cell.unroll(3, sym.var("data"), cell.begin_state(func=sym.var), merge_outputs=True)
    shapes = dict(zip(last.list_arguments(), last.infer_shape(data=X.shape)[0], strict=True))
    assert shapes["lstm_begin_state_0"] == shapes["lstm_begin_state_1"] == (2, 4)


def test_buckets_train_one_set_of_weights(tmp_path):
    sym_gen, metric = language_model(mx, rnn.LSTMCell(6)), mx.metric.Perplexity(None)
    module = mx.mod.BucketingModule(sym_gen, 5, context=mx.current_context())
    saving = mx.callback.module_checkpoint(module, tmp_path / "net", 4, save_optimizer_states=True)
    module.fit(sentences(mx), None, metric, saving, optimizer="adam", initializer=seeded(mx), num_epoch=4)
    assert sorted(module._buckets) == [3, 5]
    loaded = mx.mod.BucketingModule.load(tmp_path / "net", 4, sym_gen, 5, context=mx.current_context())
    loaded.bind(sentences(mx).provide_data, sentences(mx).provide_label, for_training=False)
    assert loaded.score(sentences(mx), metric) == module.score(sentences(mx), metric)
    assert metric.get()[1] < 8.5


def test_sentences():
    coded, words = rnn.encode_sentences([["a", "b"], ["b", "c", "a"]], invalid_label=1)
    assert (coded, words) == ([[0, 2], [2, 3, 0]], {"\n": 1, "a": 0, "b": 2, "c": 3})
    assert rnn.encode_sentences([["z", "a"]], words, unknown_token="?")[0] == [[4, 0]]
    with pytest.raises(mx.MXNetError, match="'y' is not in the vocabulary"):
        rnn.encode_sentences([["y"]], words)
    (batch,) = rnn.BucketSentenceIter([[5, 6]], 1, [1, 3], layout="TN")
    assert [x.asnumpy().tolist() for x in batch.data + batch.label] == [[[5], [6], [-1]], [[6], [-1], [-1]]]
