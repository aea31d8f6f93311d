"""usage: CONTEXT STORE FOLDER   Each way of training takes some steps on its share of the same batches."""

import sys

import numpy as np

import ndgrad as mx
from ndgrad import autograd, gluon, nd, sym
from ndgrad._mpi import buckets
from ndgrad.gluon import nn

BATCH, STEPS = 12, 5
DATA = np.random.RandomState(0).standard_normal((STEPS * BATCH, 1, 6, 6)).astype("float32")
LABELS = np.arange(STEPS * BATCH, dtype="float32") % 3


def batches(kv):
    sampler = gluon.data.ShardedSampler(len(DATA), kv.num_workers, kv.rank)
    return gluon.data.DataLoader(gluon.data.ArrayDataset(DATA, LABELS), BATCH // kv.num_workers, sampler=sampler)


def values(net):
    return [each.data(each.list_ctx()[-1]).asnumpy() for each in net.collect_params().values()]


def with_gluon(kv, optimizer="sgd", hybrid=False, contexts=None, clips=False, late=False, middle=()):
    """The first layer's shapes are known, and the others' are deferred."""
    net, loss, contexts = (
        nn.HybridSequential(),
        gluon.loss.SoftmaxCrossEntropyLoss(),
        contexts or [mx.current_context()],
    )
    net.add(nn.Conv2D(4, 3, in_channels=1, activation="tanh"), *middle, nn.Dense(8, "tanh"), nn.Dense(3))
    if not late:
        net.initialize(mx.init.Xavier(), contexts)
    trainer = gluon.Trainer(net.collect_params(), optimizer, dict(learning_rate=0.05, wd=0.01), kvstore=kv.type)
    net.initialize(mx.init.Xavier(), contexts)
    net.hybridize(hybrid)
    for batch in batches(kv):
        parts = zip(*[gluon.utils.split_and_load(each, contexts) for each in batch], strict=True)
        with autograd.record():
            losses = [loss(net(x), y) for x, y in parts]
        autograd.backward(losses)
        if clips:
            trainer.allreduce_grads()
            gluon.utils.clip_global_norm([each.grad() for each in net.collect_params().values()], 1)
        (trainer.update if clips else trainer.step)(BATCH)
    return values(net)


def with_branches(kv):
    """In each step, some experts get samples on only one rank, and one gets none."""
    experts = nn.Sequential()
    experts.add(*[nn.Dense(1, in_units=36) for _ in range(BATCH + 1)])
    experts.initialize()
    trainer = gluon.Trainer(experts.collect_params(), "sgd", dict(wd=0.1), kvstore=kv)
    for step, (x, _) in enumerate(batches(kv)):
        with autograd.record():
            loss = sum(
                experts[(step + at * kv.num_workers + kv.rank) % 13](x[at : at + 1]) ** 2 for at in range(len(x))
            )
        loss.backward()
        trainer.step(BATCH, ignore_stale_grad=True)
    return values(experts)


def with_a_graph(kv):
    """Only rank 0 has found the shapes when the Trainer is made."""
    x = sym.var("data")
    net = gluon.SymbolBlock(sym.BatchNorm(sym.FullyConnected(x, num_hidden=3, name="dense"), name="norm"), x)
    net.initialize()
    if kv.rank == 0:
        net(nd.array(DATA))
    return with_an_estimator(kv, net)


def with_an_estimator(kv, net=None):
    if net is None:
        net = nn.Dense(3)
        net.initialize()
    trainer, loss = gluon.Trainer(net.collect_params(), "sgd", kvstore=kv), gluon.loss.SoftmaxCrossEntropyLoss()
    estimator = gluon.contrib.estimator.Estimator(net, loss, trainer=trainer, context=mx.current_context())
    estimator.fit(batches(kv), epochs=1)
    return values(net)


def with_module(kv):
    hidden = sym.tanh(sym.FullyConnected(sym.var("data"), num_hidden=8, name="first"))
    graph = sym.SoftmaxOutput(sym.FullyConnected(hidden, num_hidden=3, name="second"), name="softmax")
    module, own = mx.mod.Module(graph, context=mx.current_context()), slice(kv.rank, None, kv.num_workers)
    data = mx.io.NDArrayIter(DATA[own], LABELS[own], BATCH // kv.num_workers)
    module.fit(data, kvstore=kv.type, optimizer_params=dict(learning_rate=0.1, momentum=0.9), num_epoch=2)
    return [each.asnumpy() for _, each in sorted(module.get_params()[0].items())]


def with_the_store(kv):
    weights = [nd.random.normal(shape=(36, 1)), nd.random.normal(shape=1)]
    kv.broadcast(["w", "b"], weights, weights)
    kv.set_optimizer(mx.optimizer.SGD(learning_rate=0.05, momentum=0.5, rescale_grad=1 / BATCH))
    for x, y in batches(kv):
        x, y = x.as_in_context(mx.current_context()).flatten(), y.as_in_context(mx.current_context())
        errors = nd.dot(x, weights[0]) + weights[1] - y.expand_dims(1)
        kv.pushpull(["w", "b"], [nd.dot(x.T, errors), errors.sum(0)], weights)
    return [each.asnumpy() for each in weights]


WAYS = dict(
    eager=with_gluon,
    hybridized=lambda kv: with_gluon(kv, "adam", True),
    late=lambda kv: with_gluon(kv, late=True),
    clipped=lambda kv: with_gluon(kv, clips=True),
    contexts=lambda kv: with_gluon(kv, contexts=[mx.Context(mx.current_context().device_type, at) for at in (0, 1)]),
    normalized=lambda kv: with_gluon(kv, middle=[nn.BatchNorm()]),
    branches=with_branches,
    normalized_graph=with_a_graph,
    estimator=with_an_estimator,
    module=with_module,
    store=with_the_store,
)

if __name__ == "__main__":
    buckets.BUCKET = 100  # so that there are several
    found = {}
    with mx.Context(sys.argv[1]):
        for name, way in WAYS.items():
            store = mx.kv.create(sys.argv[2])
            mx.random.seed(store.rank)
            if name != "contexts" or sys.argv[1] == "cpu" or mx.context.num_gpus() > 1:
                found |= {f"{name} {at}": each for at, each in enumerate(way(store))}
    np.savez(f"{sys.argv[3]}/{store.rank}.npz", **found)
