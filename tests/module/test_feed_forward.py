import pickle

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd, sym
from ndgrad.model import FeedForward
from tests.core.support import assert_values

X = np.random.default_rng(0).standard_normal((50, 3)).astype("float32")
Y = (X[:, 0] > 0).astype("float32")
W = np.array([[0.5, -1, 0], [1, 0, 2]], "float32")


def classifier():
    return sym.SoftmaxOutput(sym.FullyConnected(sym.var("data"), num_hidden=2, no_bias=True, name="fc"), name="softmax")


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def given(**options):
    return FeedForward(classifier(), arg_params=dict(fc_weight=nd.array(W)), **options)


def test_it_trains_saves_and_resumes(tmp_path):
    batches, epochs, scores = [], [], []
    model = FeedForward.create(
        classifier(), X, Y[:, None], num_epoch=4, numpy_batch_size=10, learning_rate=1, momentum=0.5, eval_data=(X, Y),
        batch_end_callback=lambda p: batches.append(p.nbatch), epoch_end_callback=lambda at, *_: epochs.append(at),
        eval_end_callback=lambda p: scores.append(p.eval_metric.get()[1]),
    )  # fmt: skip
    assert batches == [1, 2, 3, 4, 5] * 4 and epochs == [0, 1, 2, 3] and scores[-1] > 0.9
    assert model.score(mx.io.NDArrayIter(X, Y, 16)) == np.mean(model.predict(X).argmax(1) == Y) == scores[-1]
    model.save(tmp_path / "old")
    loaded = FeedForward.load(tmp_path / "old", 4, num_epoch=5)
    for copy in loaded, pickle.loads(pickle.dumps(model)):
        assert_values(nd.array(copy.predict(X)), model.predict(X))
    loaded.fit(X, Y, epoch_end_callback=lambda at, *_: epochs.append(at))
    assert epochs[4:] == [4] and not np.allclose(loaded.predict(X), model.predict(X))


def test_a_step_is_by_the_mean_gradient():
    model = given(num_epoch=1, learning_rate=0.5, ctx=[mx.cpu(0), mx.cpu(1)])
    model.fit(mx.io.NDArrayIter(X, Y, 50))
    assert_values(model.arg_params["fc_weight"], W - 0.5 * (softmax(X @ W.T) - np.eye(2)[Y.astype(int)]).T @ X / 50)


def test_an_epoch_may_have_a_size_of_its_own():
    seen = []
    given(num_epoch=2, epoch_size=3).fit(mx.io.NDArrayIter(X, Y, 25), batch_end_callback=lambda p: seen.append(p[:2]))
    assert seen == [(epoch, batch) for epoch in (0, 1) for batch in (1, 2, 3)]


def test_prediction_leaves_out_the_padding_and_follows_the_weights():
    model = given(numpy_batch_size=16)
    outputs, data, labels = model.predict(mx.io.NDArrayIter(X, Y, 16), return_data=True)
    assert_values(nd.array(outputs), softmax(X @ W.T))
    assert (data == X).all() and (labels == Y).all() and len(model.predict(X, num_batch=2)) == 32
    model.arg_params["fc_weight"][:] = 0
    assert (model.predict(nd.array(X)) == 0.5).all()


def test_a_detector_predicts_at_any_size():
    """As MTCNN's first network does, with two outputs and labels that nobody gives."""
    features = sym.Convolution(sym.var("data"), kernel=(1, 1), num_filter=2, no_bias=True, name="conv")
    outputs = sym.Group([features, sym.SoftmaxOutput(features, multi_output=True, name="prob")])
    model = FeedForward(outputs, arg_params=dict(conv_weight=nd.array(W).reshape(2, 3, 1, 1), unused=nd.ones(1)))
    for size in 2, 5:
        images = np.random.default_rng(size).random((1, 3, size, size))
        boxes, chances = model.predict(images)
        assert_values(nd.array(boxes), np.einsum("oi,nihw->nohw", W, images), atol=1e-6)
        assert_values(nd.array(chances), softmax(boxes))


def test_it_trains_on_buckets():
    def generate(length):
        total = sym.sum(sym.Embedding(sym.var("data"), input_dim=4, output_dim=4, name="embed"), axis=2)
        return sym.LinearRegressionOutput(total, sym.var("softmax_label"))

    sentences = mx.rnn.BucketSentenceIter([[1, 2], [1, 2, 3]] * 4, 2, [2, 3], invalid_label=0)
    model = FeedForward(generate, num_epoch=2, initializer=mx.init.Zero())
    model.fit(sentences, eval_metric="mse")
    assert model.arg_params["embed_weight"][1].sum().asscalar() > 0


@pytest.mark.parametrize(
    "call, text",
    [
        (lambda: FeedForward(classifier(), arg_params={}).predict(X), "no value for fc_weight"),
        (lambda: FeedForward(classifier()).predict(X), "no parameters"),
        (lambda: given().fit(X), "labels y"),
        (lambda: given().fit(X, Y), "num_epoch"),
        (lambda: given().score(X), "needs labels"),
        (lambda: given().predict([[1, 2, 3]]), "got list"),
    ],
)
def test_mistakes_are_named(call, text):
    with pytest.raises(mx.MXNetError, match=text):
        call()
