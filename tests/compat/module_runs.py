"""Programs that run in MXNet and in ndgrad. Each gives a dict of NumPy arrays and of plain values."""

import logging
import os
import pickle
import random
import re

import numpy as np

RUNS = {}


def run(function):
    RUNS[function.__name__] = function
    return function


def network(mx):
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=6, name="fc1")
    net = mx.sym.tanh(mx.sym.BatchNorm(net, fix_gamma=False, name="bn"))
    net = mx.sym.FullyConnected(net, mx.sym.var("fc2_weight", lr_mult=0.5), num_hidden=3, name="fc2")
    return mx.sym.SoftmaxOutput(net, name="softmax")


def batches(mx, size=10, **options):
    data = np.random.RandomState(0).randn(36, 5)
    return mx.io.NDArrayIter(data, data[:, :3].argmax(1), size, **options)


def scored(mx):
    """MXNet's scores count padding, so its batches have none."""
    return batches(mx, 12 if mx.__name__ == "mxnet" else 10)


def seeded(mx):
    class Seeded(mx.init.Initializer):
        def _init_weight(self, name, array):
            array[:] = np.random.RandomState(array.size).uniform(-0.5, 0.5, array.shape)

    return Seeded()


def weights(module, tag=""):
    args, aux = module.get_params()
    return {f"{tag} {name}": each.asnumpy() for name, each in {**args, **aux}.items()}


@run
def fits(mx):
    found, sgd = {}, dict(learning_rate=0.1, momentum=0.9, wd=0.01)
    three = dict(context=[mx.cpu(0), mx.cpu(1), mx.cpu(2)], work_load_list=[2, 2, 3])
    for tag, built, fitted in [
        ("sgd", {}, dict(optimizer_params=sgd)),
        ("object", {}, dict(optimizer=mx.optimizer.SGD(rescale_grad=0.1, **sgd))),
        ("adam", dict(fixed_param_names=["fc1_bias"]), dict(optimizer="adam")),
        ("contexts", three, dict(optimizer_params=sgd, kvstore="device")),
        ("store", {}, dict(optimizer_params=sgd, kvstore=mx.kv.create())),
    ]:
        module = mx.mod.Module(network(mx), **built)
        module.fit(batches(mx), batches(mx, 12), initializer=seeded(mx), num_epoch=3, **fitted)
        found.update(weights(module, tag))
        found[tag + " predict"] = module.predict(batches(mx, 15)).asnumpy()
        found[tag + " score"] = np.array([value for _, value in module.score(scored(mx), ["acc", "ce"])])
    return found


@run
def log_lines(mx):
    lines, handler, root = [], logging.Handler(), logging.getLogger()
    handler.emit = lambda record: lines.append(re.sub(r"(Speed: |cost=)[\d.]+", r"\1", record.getMessage()))
    level = root.level
    root.addHandler(handler)
    root.setLevel(logging.INFO)
    module, made = mx.mod.Module(network(mx)), mx.callback
    try:
        module.fit(
            batches(mx, 6), scored(mx), initializer=seeded(mx), num_epoch=2,
            batch_end_callback=[made.log_train_metric(4), made.Speedometer(6, 2), made.ProgressBar(6, 9)],
            epoch_end_callback=[made.do_checkpoint("a", 2), made.module_checkpoint(module, "b", 1, True)],
            eval_end_callback=made.LogValidationMetricsCallback(),
        )  # fmt: skip
    finally:
        root.removeHandler(handler)
        root.setLevel(level)
    return dict(lines=lines)


@run
def iterators(mx):
    found = {}
    for handle in "pad", "discard", "roll_over":
        for shuffle in False, True:
            np.random.seed(1)
            source = mx.io.NDArrayIter({"b": np.arange(7), "a": -np.arange(7)}, np.arange(7), 3, shuffle, handle)
            seen = found[f"{handle} {shuffle}"] = [str(source.provide_data + source.provide_label)]
            for _ in range(4):
                seen += [([x.asnumpy().tolist() for x in each.data + each.label], each.pad) for each in source]
                source.reset()
    return found


@run
def chain(mx):
    def slope(scores, labels):
        return scores.asnumpy() - np.eye(3)[labels.asnumpy().astype(int)]

    first = mx.sym.tanh(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4, name="first"))
    second = mx.sym.FullyConnected(mx.sym.var("hidden"), num_hidden=3, name="second")
    module = mx.mod.SequentialModule().add(mx.mod.Module(first, label_names=[]))
    module.add(mx.mod.Module(second, ["hidden"], []), auto_wiring=True)
    module.add(mx.mod.PythonLossModule(grad_func=slope), take_labels=True, auto_wiring=True)
    module.fit(batches(mx), initializer=seeded(mx), num_epoch=2)
    return weights(module)


def language_model(mx, cell):
    def sym_gen(length):
        words = mx.sym.Embedding(mx.sym.var("data"), input_dim=9, output_dim=4, name="embed")
        outputs, _ = cell.unroll(length, words, merge_outputs=True)
        scores = mx.sym.FullyConnected(mx.sym.reshape(outputs, (-3, 0)), num_hidden=9)
        label = mx.sym.reshape(mx.sym.var("softmax_label"), (-1,))
        return mx.sym.SoftmaxOutput(scores, label, name="softmax"), ("data",), ("softmax_label",)

    return sym_gen


def sentences(mx):
    random.seed(0)
    np.random.seed(0)
    text = [np.random.randint(1, 9, np.random.randint(2, 6)).tolist() for _ in range(30)]
    return mx.rnn.BucketSentenceIter(text, 4, [3, 5], invalid_label=0)


@run
def buckets(mx):
    found, rnn = {}, mx.rnn
    stack = rnn.SequentialRNNCell()
    stack.add(rnn.ResidualCell(rnn.GRUCell(4)))
    stack.add(rnn.ZoneoutCell(rnn.RNNCell(5)))
    stack.add(rnn.BidirectionalCell(rnn.LSTMCell(3, "l_"), rnn.LSTMCell(3, "r_")))
    for tag, cell, context in [
        ("stack", stack, [mx.cpu(0), mx.cpu(1)]),
        ("fused", rnn.FusedRNNCell(3, 2, bidirectional=True), mx.cpu()),
    ]:
        module = mx.mod.BucketingModule(language_model(mx, cell), 5, context=context)
        options = dict(eval_metric=mx.metric.Perplexity(0), optimizer_params=dict(learning_rate=0.1, momentum=0.5))
        module.fit(sentences(mx), initializer=seeded(mx), num_epoch=2, **options)
        args = cell.unpack_weights(module.get_params()[0])
        found.update({f"{tag} {name}": each.asnumpy() for name, each in args.items()})
        found[tag] = np.array(module.score(sentences(mx), mx.metric.Perplexity(0))[0][1])
    module.save_checkpoint("bucketed", 2)
    return dict(found, files=sorted(name for name in os.listdir() if name.startswith("bucketed")))


@run
def convolutional_cells(mx):
    found = {}
    for kind in mx.rnn.ConvRNNCell, mx.rnn.ConvLSTMCell, mx.rnn.ConvGRUCell:
        outputs, states = kind((2, 3, 6, 6), 2, i2h_stride=(2, 2), h2h_dilate=(2, 2)).unroll(3, mx.sym.var("data"))
        module = mx.mod.Module(mx.sym.Group(outputs + states), label_names=None)
        module.bind([("data", (2, 3, 3, 6, 6))], for_training=False)
        module.init_params(seeded(mx))
        module.forward(mx.io.DataBatch([mx.nd.array(np.random.RandomState(0).randn(2, 3, 3, 6, 6))]))
        found.update({name: x.asnumpy() for name, x in zip(module.output_names, module.get_outputs(), strict=True)})
    return found


def write(mx, author):
    """Into the working folder."""
    module = mx.mod.Module(network(mx))
    module.fit(batches(mx), initializer=mx.init.Xavier(), num_epoch=1)
    module.save_checkpoint(author, 1)
    found = {name: each(mx) for name, each in RUNS.items()}
    found["checkpoint"] = dict(predicted=module.predict(batches(mx)).asnumpy())
    plain = {name: {k: v.tolist() if hasattr(v, "shape") else (v,) for k, v in x.items()} for name, x in found.items()}
    with open(author + ".pickle", "wb") as file:
        pickle.dump(plain, file)


def read(author):
    with open(author + ".pickle", "rb") as file:
        return pickle.load(file)


def check_checkpoint(mx, author):
    module = mx.mod.Module.load(author, 1)
    module.bind(batches(mx).provide_data, batches(mx).provide_label, for_training=False)
    expected = read(author)["checkpoint"]["predicted"]
    np.testing.assert_allclose(module.predict(batches(mx)).asnumpy(), expected, atol=1e-5)
    cell = mx.rnn.FusedRNNCell(3, 2, bidirectional=True)
    module = mx.mod.BucketingModule.load("bucketed", 2, language_model(mx, cell), 5)
    module.bind(sentences(mx).provide_data, sentences(mx).provide_label, for_training=False)
    score = module.score(sentences(mx), mx.metric.Perplexity(0))[0][1]
    np.testing.assert_allclose(score, read(author)["buckets"]["fused"], rtol=1e-4)
