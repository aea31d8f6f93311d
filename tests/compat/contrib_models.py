"""Programs that use `contrib`, written for either package. As a script, it prints MXNet's results as JSON."""

import contextlib
import inspect
import json
import os
import sys
import tempfile
import warnings

import numpy as np

LAYERS = {
    "PixelShuffle1D(3)": (2, 6, 2),
    "PixelShuffle2D((2, 3))": (2, 12, 2, 3),
    "PixelShuffle3D((2, 3, 2))": (1, 24, 2, 1, 3),
    "SyncBatchNorm()": (3, 2, 2, 2),
    "SyncBatchNorm(2, 1, 0.5, 0.1, center=False)": (4, 2),
    "SyncBatchNorm(num_devices=1, use_global_stats=True)": (3, 2, 2, 2),
    "branches(HybridConcurrent(1))": (2, 3),
    "branches(Concurrent())": (2, 3),
}
CELLS = {
    "LSTMPCell(4, 2)": (2, 3, 5),
    "VariationalDropoutCell(LSTMPCell(3, 2), 1e-9, 1e-9, 1e-9)": (2, 3, 5),
    "VariationalDropoutCell(LSTMPCell(3, 2), 1e-9, 0, 1e-9)": (2, 3, 5),
    "Conv1DLSTMCell((2, 7), 3, 2, 3, 1, 2, 2, activation='softrelu')": (2, 3, 2, 7),
    "Conv2DGRUCell((2, 4, 5), 3, (1, 3), (3, 1), (0, 1), activation='relu')": (2, 3, 2, 4, 5),
}
for _kind in "RNN", "LSTM", "GRU":
    CELLS |= {f"Conv{n}D{_kind}Cell({(2, *[4] * n)}, 2, 3, 3)": (2, 3, 2, *[4] * n) for n in (1, 2, 3)}


def values(mx, *shape, low=-0.5, high=0.5):
    return mx.nd.array(np.random.RandomState(shape).uniform(low, high, shape))


def block(mx, source):
    """Names, and the results and gradients of a step of training, eager and hybridized."""

    def branches(net):
        with net.name_scope():
            net.add(mx.gluon.nn.Dense(2), mx.gluon.contrib.nn.Identity())
        return net

    names = vars(mx.gluon.nn) | vars(mx.gluon.contrib.nn) | vars(mx.gluon.contrib.rnn) | dict(branches=branches)
    with mx.name.NameManager():
        net = eval(source, names)
    text = [repr(net), [[path, each.name, each.shape] for path, each in net._collect_params_with_prefix().items()]]
    text.append([[key, repr(each.default)] for key, each in inspect.signature(type(net)).parameters.items()])
    if source in CELLS:
        infos = net.state_info(2)
        output, states = net(mx.sym.var("x"), [mx.sym.var(f"s{at}") for at in range(len(infos))])
        text += [infos, mx.sym.Group([output, *states]).get_internals().list_outputs()]
    elif isinstance(net, mx.gluon.HybridBlock):
        text.append(net(mx.sym.var("x")).get_internals().list_outputs())
    x, numbers = values(mx, *(LAYERS | CELLS)[source]), []
    x.attach_grad()
    net.initialize()

    def run():
        if source in LAYERS:
            return [net(x)]
        outputs, states = net.unroll(3, x, merge_outputs=True, valid_length=mx.nd.array([3, 2]))
        return [outputs, *states]

    run()
    for each in net.collect_params().values():
        each.set_data(values(mx, *each.shape) + each.name.endswith("var"))
    # Hybridized on their own, MXNet's cell would keep its first masks, and its Identity would lose the gradient.
    for hybrid in False, not source.startswith(("Variational", "branches(Concurrent")):
        net.hybridize(hybrid)
        with mx.autograd.record():
            results = run()
        mx.autograd.backward(results, [values(mx, *each.shape, low=0) for each in results])
        kept = [each.data() if each.grad_req == "null" else each.grad() for each in net.collect_params().values()]
        numbers += [each.asnumpy() for each in (*results, x.grad, *kept)]
    return text, numbers


def updates(mx, name):
    """The weights and states after two steps."""
    dtype = "float16" if "mp_" in name else "float32"
    weights = [values(mx, 3, 4).astype(dtype), values(mx, 5).astype(dtype), mx.nd.zeros(2, dtype=dtype)]
    grads = [values(mx, *each.shape, low=-2, high=1).astype(dtype) for each in weights]
    states = [[mx.nd.zeros(each.shape) for each in weights] for _ in range(2)]
    states += [[each.astype("float32") for each in weights]] * ("mp_" in name)
    step, rates, decays = getattr(mx.nd.contrib, name), [0.5, 0.25, 0.125], [0.125, 0, 0.25]
    for t, scale in (1, 0.5), (2, mx.nd.array([np.inf])), (3, mx.nd.array([2])):
        given, shared = [each.copy() for each in grads], dict(beta1=0.75, clip_gradient=1.5)
        if "lamb" in name:
            step(weights, given, *states, [t, 1, 2], rates, decays, weights, upper_bound=0.75, rescale_grad=2, **shared)
        elif "multi" in name:
            step(weights, given, *states, scale, rates, decays, [1, 2, 0.5], weights, **shared)
        else:
            for weight, *rest in zip(weights, given, *states, strict=True):
                step(weight, *rest, scale, 0.5, 0.25, wd=0.125, out=weight, **shared)
    return [], [each.asnumpy() for group in (weights, *states) for each in group]


def group_adagrad(mx, stype):
    weight, grad = values(mx, 3, 4), values(mx, 3, 4, low=-2)
    optimizer = mx.optimizer.create("groupadagrad", learning_rate=0.5, rescale_grad=2, clip_gradient=3, eps=0.25)
    state = optimizer.create_state(0, weight)
    grad = grad.tostype(stype)
    for _ in range(2):
        optimizer.update(0, weight, grad, state)
    return [], [weight.asnumpy(), state.asnumpy()]


def hawkes(mx, _):
    rates = [values(mx, *shape, low=0.2, high=top) for shape, top in [((3, 2), 2), ((2,), 0.9), ((2,), 3)]]
    marks = (values(mx, 3, 9) > 0).astype("int32")
    rest = values(mx, 3, 2, low=0), values(mx, 3, 9, low=0), marks, mx.nd.array([9, 4, 0]), mx.nd.array([5, 6, 7])
    for each in rates:
        each.attach_grad()
    with mx.autograd.record():
        results = mx.nd.contrib.hawkesll(*rates, *rest)
    results[0].backward()
    return [], [each.asnumpy() for each in (*results, *[x.grad for x in rates])]


def estimator(mx, plan):
    """The events, the metrics' names, the files and the weights."""
    kit, events = mx.gluon.contrib.estimator, []

    class Spy(kit.TrainBegin, kit.TrainEnd, kit.EpochBegin, kit.EpochEnd, kit.BatchBegin, kit.BatchEnd):
        pass

    for event in "train_begin train_end epoch_begin epoch_end batch_begin batch_end".split():  # noqa: SIM905
        setattr(Spy, event, lambda _, __, event=event, **details: events.append([event, sorted(details)]))

    def make(**options):
        net = mx.gluon.nn.Dense(2, in_units=3)
        net.initialize(mx.init.One())
        net.hybridize()
        trainer = mx.gluon.Trainer(net.collect_params(), "sgd", dict(learning_rate=0.5, momentum=0.5))
        made = kit.Estimator(net, mx.gluon.loss.SoftmaxCELoss(), trainer=trainer, context=mx.cpu(), **options)
        made.logger.handlers.clear()
        return made

    data = mx.gluon.data.DataLoader(mx.gluon.data.ArrayDataset(values(mx, 5, 3), mx.nd.array([0, 1, 1, 0, 1])), 3)
    made = make(train_metrics=mx.metric.Accuracy()) if plan == "batches" else make()
    with tempfile.TemporaryDirectory() as folder:
        if plan == "batches":
            made.fit(data, batches=3, event_handlers=[Spy(), kit.ValidationHandler(data, made.evaluate, None, 2)])
        elif plan == "early":
            made.fit(data, data, 9, [Spy(), kit.EarlyStoppingHandler(made.val_metrics[1], 0.02, 2, "min")])
        else:
            best = dict(monitor=made.val_metrics[1], save_best=True, mode="min")
            made.fit(data, data, 3, [kit.CheckpointHandler(folder, max_checkpoints=2, **best)])
            made = make()
            made.fit(data, data, 5, [Spy(), kit.CheckpointHandler(folder, resume_from_checkpoint=True)])
        files = sorted(os.listdir(folder))
    names, scores = zip(*[each.get() for each in made.train_metrics + made.val_metrics], strict=True)
    return [events, names, files], [np.array(scores), made.net.weight.data().asnumpy()]


STEPS = [f"{multi}{mp}adamw_update" for multi in ("", "multi_") for mp in ("", "mp_")]
PROGRAMS = dict.fromkeys([*LAYERS, *CELLS], block)
PROGRAMS |= dict.fromkeys([*STEPS, "multi_lamb_update", "multi_mp_lamb_update"], updates)
PROGRAMS |= dict(default=group_adagrad, row_sparse=group_adagrad, hawkesll=hawkes)
PROGRAMS |= dict.fromkeys(["batches", "early", "resumed"], estimator)


def outcome(mx, name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        text, numbers = PROGRAMS[name](mx, name)
    return json.loads(json.dumps([text, [each.tolist() for each in numbers]]))


if __name__ == "__main__":
    # Its MKL-DNN code fails at random on these programs.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MXNET_MKLDNN_ENABLED="0")
    import mxnet

    with contextlib.redirect_stdout(sys.stderr):
        outcomes = {name: outcome(mxnet, name) for name in PROGRAMS}
    json.dump(outcomes, sys.stdout)
