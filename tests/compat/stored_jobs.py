"""Jobs that one library stores and another continues. This module also runs in MXNet's environment.

usage: store FOLDER, or: resume FOLDER. Each writes the results of what follows the storing to FOLDER/MODE.json.
"""

import json
import os
import pickle
import sys
import warnings
from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet import gluon, nd
from mxnet.gluon import nn, rnn
from mxnet.gluon.data.vision import transforms
from mxnet.gluon.model_zoo import vision

from tests.compat.optimizer_runs import DRESSED, OPTIMIZERS, SCHEDULERS

IS_STORING = sys.argv[1] == "store"
NAMES = "dense9_weight", "dense10_weight", "dense10_bias"  # the libraries sort these in different orders


def values(shape, seed=0, dtype="float32"):
    return nd.array(np.random.RandomState(seed).standard_normal(shape), dtype=dtype)


def flat(result):
    if isinstance(result, list | tuple):
        return [number for each in result for number in flat(each)]
    return result.asnumpy().ravel().tolist()


class Halving(mx.lr_scheduler.LRScheduler):
    def __init__(self):
        super().__init__(0.1)
        self.calls, self.rates = np.int64(0), np.linspace(0.1, 0.01, 20)

    def __call__(self, num_update):
        return float(self.rates[num_update])


@mx.optimizer.register
class Plain(mx.optimizer.Optimizer):
    def create_state(self, index, weight):
        return dict(total=nd.zeros(weight.shape), steps=0)

    def update(self, index, weight, grad, state):
        state["total"] += grad
        state["steps"] += 1
        weight -= state["total"] / state["steps"]


def step(trainer, params, seeds):
    for seed in seeds:
        with mx.autograd.record():
            losses = [x * values(x.shape, 9 * seed + at, x.dtype).as_in_context(x.context)
                      for at, each in enumerate(params) for x in each.list_data()]  # fmt: skip
        mx.autograd.backward(losses)
        trainer.step(2)


def trainer_job(path, name, settings, dtype="float32", contexts=1, how="file", schedule=None):
    names = "abc" if name == "nadam" else NAMES  # its steps depend on the order
    params = [gluon.Parameter(key, shape=(3, 2), dtype=dtype) for key in names]
    for at, each in enumerate(params):
        each.initialize("zeros", [mx.cpu(place) for place in range(contexts)])
        each.set_data(values((3, 2), at, dtype))
    if schedule:
        scheduler = Halving() if schedule == "own" else getattr(mx.lr_scheduler, schedule[0])(**schedule[1])
        settings = dict(settings, lr_scheduler=scheduler)

    def new_trainer():
        return gluon.Trainer({each.name: each for each in params}, name, dict(settings))

    if IS_STORING:
        step(trainer := new_trainer(), params, range(5))
        nd.save(f"{path}.params", [each.list_data()[0] for each in params])
        if how == "file":
            trainer.save_states(str(path))
        else:
            path.write_bytes(trainer._updaters[0].get_states() if how == "bare" else pickle.dumps((params, trainer)))
    for each, saved in zip(params, nd.load(f"{path}.params"), strict=True):
        each.set_data(saved)
    if how == "file":
        (trainer := new_trainer()).load_states(str(path))
    elif how == "bare":
        (trainer := new_trainer())._updaters[0].set_states(path.read_bytes())
    elif not IS_STORING:
        params, trainer = pickle.loads(path.read_bytes())
    step(trainer, params, range(5, 10))
    return flat([each.list_data()[0] for each in params])


def updater_job(path, name, settings, protocol=None):
    weights, updater = [values((3, 2))], mx.optimizer.get_updater(mx.optimizer.create(name, **settings))
    if IS_STORING:
        for seed in range(4):
            updater(0, values((3, 2), seed), weights[0])
        nd.save(f"{path}.params", weights)
        whole = updater.get_states(dump_optimizer=True)
        path.write_bytes(whole if protocol is None else pickle.dumps(pickle.loads(whole), protocol))
    else:
        updater.set_states(path.read_bytes())
        weights = nd.load(f"{path}.params")
    for seed in range(4, 9):
        updater(0, values((3, 2), seed), weights[0])
    return flat(weights)


def store_job(path, with_optimizer):
    store, weight = mx.kv.create(), values((3, 2))
    store.set_optimizer(mx.optimizer.SGD(momentum=0.9))
    store.init("w", weight if IS_STORING else nd.load(f"{path}.params")[0])
    if IS_STORING:
        store.pushpull("w", values((3, 2), 1), out=weight)
        nd.save(f"{path}.params", weight)
        store.save_optimizer_states(str(path), with_optimizer)
    else:
        store.load_optimizer_states(str(path))
    store.pushpull("w", values((3, 2), 2), out=weight)
    return flat(weight)


def module_job(path, name, settings, contexts, in_store):
    os.environ["MXNET_UPDATE_ON_KVSTORE"] = str(int(in_store))
    graph = mx.sym.var("data")
    for layer in "zya":
        graph = mx.sym.FullyConnected(graph, num_hidden=2, name=layer)
    options = dict(label_names=None, context=[mx.cpu(at) for at in range(contexts)], fixed_param_names=["y_bias"])

    def train(module, seeds):
        module.bind([("data", (2, 2))])
        module.init_params(mx.init.Normal(1))
        module.init_optimizer("local", name, settings)
        for seed in seeds:
            module.forward(mx.io.DataBatch([values((2, 2), seed)]))
            module.backward([values((2, 2), seed + 20)])
            module.update()
        return module

    if IS_STORING:
        train(mx.mod.Module(graph, **options), range(3)).save_checkpoint(str(path), 1, save_optimizer_states=True)
    arrays = train(mx.mod.Module.load(str(path), 1, True, **options), range(3, 6)).get_params()[0]
    return flat([arrays[key] for key in sorted(arrays)])


class Gated(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        with self.name_scope():
            self.first = nn.Dense(4, "tanh")
            self.tied = nn.Dense(4, params=self.first.params)
            self.gain = self.params.get_constant("gain", [[1, 2, 3, 4]])
        self.power = 2

    def hybrid_forward(self, F, x, gain):
        return F.broadcast_mul(self.first(x) * self.tied(x), gain) ** self.power


def chain(*blocks, kind=nn.HybridSequential):
    (net := kind()).add(*blocks)
    return net


def from_graph():
    data = mx.sym.var("data")
    return gluon.SymbolBlock([mx.sym.FullyConnected(data, num_hidden=2), data * 2], data)


def doubled(x):
    return x * 2


ROWS, STEPS, IMAGES, PICTURE = (2, 4), (3, 2, 4), (2, 4, 6, 6), (6, 6, 3)
BLOCKS = dict(
    own=(Gated, ROWS),
    dense=(lambda: chain(nn.Dense(3, "relu"), nn.Dropout(0.1), nn.LayerNorm(), nn.PReLU(), nn.Swish()), ROWS),
    function=(lambda: chain(nn.Dense(3), nn.Lambda(doubled), kind=nn.Sequential), ROWS),
    graph=(from_graph, ROWS),
    embedding=(lambda: nn.Embedding(5, 2, sparse_grad=True), ROWS),
    conv=(lambda: chain(nn.Conv2D(4, 3), nn.BatchNorm(), nn.MaxPool2D(), nn.Conv2DTranspose(2, 2)), IMAGES),
    norms=(lambda: chain(nn.InstanceNorm(), nn.GroupNorm(2), gluon.contrib.nn.SyncBatchNorm(num_devices=1)), IMAGES),
    shuffle=(lambda: gluon.contrib.nn.PixelShuffle1D(2), STEPS),
    deformable=(lambda: gluon.contrib.cnn.DeformableConvolution(2), IMAGES),
    lstm=(lambda: rnn.LSTM(3, 2, bidirectional=True), STEPS),
    gru=(lambda: rnn.GRU(3, layout="NTC"), STEPS),
    cells=(lambda: rnn.BidirectionalCell(rnn.LSTMCell(2), rnn.ResidualCell(rnn.GRUCell(4))), STEPS),
    conv_cell=(lambda: gluon.contrib.rnn.Conv1DLSTMCell((6, 6), 2, 3, 3), IMAGES),
    resnet1=(lambda: vision.ResNetV1(vision.BottleneckV1, [1], [4, 8], 3, thumbnail=True), IMAGES),
    resnet2=(lambda: vision.ResNetV2(vision.BasicBlockV2, [1], [4, 8], 3, thumbnail=True), IMAGES),
    mobilenet=(lambda: vision.MobileNetV2(0.125, 3).features[:5], IMAGES),
    densenet=(lambda: vision.DenseNet(4, 2, [1], classes=3), (1, 3, 28, 28)),
    loss=(lambda: gluon.loss.HuberLoss(0.5), ROWS),
    transform=(lambda: transforms.Compose([transforms.CenterCrop(4), transforms.RandomHue(0), transforms.ToTensor(),
                                           transforms.Normalize(0.5, 2)]), PICTURE),
)  # fmt: skip


def block_job(path, name, moment):
    build, shape = BLOCKS[name]
    x = abs(values(shape))

    def run(net):
        if isinstance(net, rnn.RecurrentCell):
            return net.unroll(shape[1], x, merge_outputs=True)[0]
        return net(x, x * 2) if name == "loss" else net(x)

    if IS_STORING:
        (net := build()).initialize(mx.init.Constant(0.25) if moment == "deferred" else mx.init.Normal(0.5))
        if moment != "deferred":
            run(net)
            if params := [*net.collect_params().values()]:
                gluon.Trainer(params, "adam")  # it travels with the parameters
        net.hybridize(moment == "hybridized")
        path.write_bytes(pickle.dumps(net))
    else:
        net = pickle.loads(pickle.dumps(pickle.loads(path.read_bytes())))
    if name == "own":
        with net.name_scope():
            assert nn.Dense(1).name == f"{net.prefix}dense2"
    with mx.autograd.record(train_mode=name in ("lstm", "gru")):
        result = run(net)
    grads = [each for each in net.collect_params().values() if each.grad_req != "null"]
    if name in ("own", "dense", "embedding", "lstm", "cells"):
        mx.autograd.backward(result, train_mode=name == "lstm")
        return flat([result, *[each.grad() for each in grads]])
    return flat(result)


def sparse_job(path):
    """Its weight, its gradient and its states are all row-sparse in MXNet."""
    if IS_STORING:
        (net := gluon.contrib.nn.SparseEmbedding(4, 2)).initialize()
        trainer = gluon.Trainer(net.collect_params(), "adam")
    else:
        net = gluon.contrib.nn.SparseEmbedding(4, 2)
        net.load_parameters(f"{path}.params")
        (trainer := gluon.Trainer(net.collect_params(), "adam")).load_states(str(path))

    def train(rows):
        with mx.autograd.record():
            loss = net(nd.array(rows)) ** 2
        loss.backward()
        trainer.step(1)

    if IS_STORING:
        train([0, 2])
        net.save_parameters(f"{path}.params")
        trainer.save_states(str(path))
    train([2, 3])
    return flat(net(nd.arange(4)))


STEPPED = [(name, own | DRESSED) for name, own in OPTIMIZERS if "batch_scale" not in own]
STEPPED += [("groupadagrad", {}), ("plain", {})]
JOBS = [
    *[(trainer_job, *each, "float32", 1, how) for each in STEPPED for how in ("file", "bare", "pickle")],
    *[(trainer_job, name, own | dict(multi_precision=True), "float16") for name, own in STEPPED[:-1]],
    (trainer_job, "adam", {}, "float32", 2), (trainer_job, "sgd", dict(momentum=0.9), "float16"),
    *[(trainer_job, name, own, "float32", 1, how, each) for each in [*SCHEDULERS[1::3], "own"]
      for name, own, how in [("adam", {}, "file"), ("lars", dict(momentum=0.9), "file"), ("sgd", {}, "pickle")]],
    *[(updater_job, name, own) for name, own in OPTIMIZERS if "batch_scale" in own],
    *[(updater_job, "adam", dict(wd=np.float32(0.1)), protocol) for protocol in range(6)],
    *[(module_job, name, own, *places) for name, own in [("sgd", dict(momentum=0.9)), ("adam", {})]
      for places in [(1, True), (2, False), (2, True)]],
    *[(block_job, name, moment) for name in BLOCKS for moment in ("deferred", "eager", "hybridized")],
    (store_job, False), (store_job, True), (sparse_job,),
]  # fmt: skip

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, results = Path(sys.argv[2]), {}
    for at, (job, *arguments) in enumerate(JOBS):
        results[f"{at} {job.__name__} {arguments}"] = job(folder / str(at), *arguments)
    (folder / f"{sys.argv[1]}.json").write_text(json.dumps(results))
