"""Programs in NumPy mode, for either package. Each yields what it observes. MXNet's interpreter imports this too."""

import copy
import functools
import pickle

import numpy as onp

from tests.gluon import loss_cases

PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def for_each(variants):
    def register(function):
        for name, arguments in variants.items():
            PROGRAMS[f"{function.__name__} {name}"] = functools.partial(function, *arguments)

    return register


def observed(value):
    """Plain data, in which an array is its class, dtype and values."""
    if hasattr(value, "asnumpy"):
        return dict(kind=type(value).__name__, dtype=onp.dtype(value.dtype).name, values=value.asnumpy().tolist())
    if isinstance(value, dict):
        return [[key, observed(each)] for key, each in value.items()]
    if isinstance(value, list | tuple):
        return list(map(observed, value))
    return value.item() if isinstance(value, onp.generic) else value


def run(mx, name):
    mx.npx.set_np()
    with mx.name.NameManager():
        return [observed(each) for each in PROGRAMS[name](mx)]


def sample(mx, *shape, key=0):
    return mx.np.array(onp.random.RandomState(key).standard_normal(shape), dtype="float32")


def filled(mx, net, *inputs):
    net.initialize()
    net(*inputs)
    for at, (name, each) in enumerate(sorted(net.collect_params().items())):
        each.set_data(sample(mx, *each.shape, key=at) / 4 + float(name.endswith("var")))
    return net


def passes(mx, net, x, *others):
    """The outputs and the gradients, eagerly and then hybridized."""
    for hybrid in False, True:
        net.hybridize(hybrid)
        x.attach_grad()
        with mx.autograd.record():
            out = net(x, *others)
            first = out[0] if isinstance(out, list | tuple) else out
        first.backward(sample(mx, *first.shape, key=9))
        yield out, x.grad, [p.grad() for _, p in sorted(net.collect_params().items()) if p.grad_req != "null"]


IMAGE, STEPS = (2, 4, 6, 6), (3, 2, 4)
LAYERS = {
    "nn.Dense(3, 'tanh')": IMAGE, "nn.Dense(3, flatten=False)": STEPS, "nn.Flatten()": IMAGE, "nn.Dropout(0)": IMAGE,
    "nn.BatchNorm()": IMAGE, "nn.LayerNorm()": STEPS, "nn.Conv1D(2, 2)": STEPS, "nn.Conv2D(2, 3, padding=1)": IMAGE,
    "nn.Conv2DTranspose(2, 3, 2)": IMAGE, "nn.MaxPool2D()": IMAGE, "nn.AvgPool2D(3, 1, 1)": IMAGE,
    "nn.GlobalAvgPool2D()": IMAGE, "nn.Activation('softrelu')": STEPS, "nn.LeakyReLU(0.1)": STEPS, "nn.PReLU()": STEPS,
    "nn.ELU()": STEPS, "nn.GELU()": STEPS, "nn.Swish()": STEPS, "rnn.RNN(3, activation='tanh')": STEPS,
    "rnn.LSTM(3, 2, bidirectional=True)": STEPS, "rnn.GRU(3, layout='NTC')": STEPS,
    "nn.HybridLambda(lambda F, x: F.np.sin(x).T[1:, 0] * 2)": STEPS,
}  # fmt: skip


@for_each({source: (source,) for source in LAYERS})
def layer(source, mx):
    net, x = eval(source, dict(nn=mx.gluon.nn, rnn=mx.gluon.rnn)), sample(mx, *LAYERS[source])
    yield [each.shape for each in net.collect_params().values()]
    yield from passes(mx, filled(mx, net, x), x)


# In this mode MXNet has only these losses, and they ignore batch_axis.
LOSSES = [
    call
    for call in loss_cases.CALLS
    if call.name in ("L1Loss", "L2Loss", "SigmoidBCELoss", "SoftmaxCELoss") and "batch_axis" not in call.options
]


@for_each({f"{at} {call.name}": (call,) for at, call in enumerate(LOSSES)})
def loss(call, mx):
    inputs = [each if each is None else mx.np.array(each, dtype="float32") for each in call.inputs]
    yield from passes(mx, getattr(mx.gluon.loss, call.name)(**call.options), *inputs)


@for_each({name: (name,) for name in ("sgd", "nag", "adam", "adagrad", "adadelta", "rmsprop", "ftrl", "ftml")})
def training(optimizer, mx):
    gluon, x = mx.gluon, sample(mx, 8, 4)
    net = gluon.nn.Sequential()
    net.add(gluon.nn.Dense(5, "tanh"), gluon.nn.Dense(3))
    filled(mx, net, x)
    trainer = gluon.Trainer(net.collect_params(), optimizer, dict(learning_rate=0.1, wd=0.01))
    dataset = gluon.data.ArrayDataset(x, x[:, :3].argmax(axis=1).astype("float32"))
    for data, label in [*gluon.data.DataLoader(dataset, 4)] * 2:
        with mx.autograd.record():
            losses = gluon.loss.SoftmaxCrossEntropyLoss()(net(data), label)
        losses.backward()
        trainer.step(4)
        yield losses, float(losses.sum())
    yield [each.data() for each in net.collect_params().values()]


@program
def states_of_recurrent_layers(mx):
    x = sample(mx, *STEPS)
    net = filled(mx, mx.gluon.rnn.LSTM(3), x)
    states = net.begin_state(batch_size=2)
    yield states
    yield from passes(mx, net, x, states)
    yield [each.detach() for each in net(x, states)[1]]


@program
def embedding(mx):
    words = mx.np.array([[0, 2], [2, 1]])
    net = filled(mx, mx.gluon.nn.Embedding(3, 2), words)
    yield net(words), net(words.astype("int32"))


@program
def parameters(mx):
    gluon, np = mx.gluon, mx.np

    class Ramp(mx.init.Initializer):
        def _init_weight(self, name, data):
            data[:] = np.arange(data.size).reshape(data.shape)
            data *= np.abs(data) >= 2

    weight = gluon.Parameter("weight", shape=(2, -1), allow_deferred_init=True)
    weight.initialize(Ramp())
    yield weight.shape
    weight.shape = (2, 3)
    weight._finish_deferred_init()
    yield weight.data(), weight.grad(), weight.list_data(), weight.list_grad()
    weight.data()[:] += 1
    weight.data()[0, 0] = 42
    weight.cast("float64")
    yield weight.data(), weight.grad()
    constant = gluon.Constant("constant", np.ones((2, 2)))
    constant.initialize()
    yield constant.data()


@program
def utilities(mx):
    utils, x = mx.gluon.utils, sample(mx, 5, 2)
    yield utils.split_data(x, 2, even_split=False), utils.split_and_load(x[:4], [mx.cpu(0), mx.cpu(0)])
    yield utils.split_and_load(onp.ones((2, 2), "float32"), [mx.cpu(0)])


@program
def attention(mx):
    np, npx, gluon = mx.np, mx.npx, mx.gluon

    class Attention(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.keys = gluon.nn.Dense(4, flatten=False)

        def hybrid_forward(self, F, x, lengths):
            scores = F.npx.batch_dot(x, self.keys(x), transpose_b=True) / 2
            scores = F.npx.sequence_mask(scores, lengths, True, value=-1e6, axis=1)
            mixed = F.npx.batch_dot(F.npx.softmax(scores, axis=1), x)
            heads = F.npx.reshape(mixed, (-2, -2, -6, 2, -1)).transpose(0, 2, 1, 3)
            return F.np.maximum(heads, 0).sum(axis=-1) + F.np.expand_dims(x[:, :, 0], 1), (x > 0).astype("float32")

    x, lengths = sample(mx, 2, 3, 4), np.array([2, 3])
    yield from passes(mx, filled(mx, Attention(), x, lengths), x, lengths)
    yield npx.one_hot(np.array([0, 2]), 3), npx.topk(x, k=2), npx.pick(x, np.ones((2, 3)))


@program
def arrays(mx):
    np = mx.np
    x = np.arange(12).reshape(3, 4)
    scalar = x.sum()
    yield repr(x), str(x), repr(scalar), str(scalar), repr(x.astype("int32")[0]), repr(x > 5), f"{float(scalar):.1f}"
    yield x.shape, x.size, x.ndim, len(x), str(x.dtype), scalar.shape, scalar.item(), int(scalar), bool(scalar)
    yield x[1], x[1, 2], x[:, -1], x[None, ..., ::-2], x[[0, 2], [1, 3]], x[x > 5], x[np.array([2, 0])], list(x[0])
    yield x.T, x.flatten(), x.mean(axis=0), x.argmax(axis=1), x.clip(2, 5), x.tolist(), x @ x.T, -x, x % 5, 2**x, 1 - x
    yield x == 3, (x > 2) & (x < 6), ~(x > 2), np.where(x > 2, x, -x), np.array([x[0, 0], x[1, 1]]), np.array(x)
    row = x[1]
    row += 100
    x[0, 1:3] = np.array([7, 8])
    x[x > 104] = -1
    x[[2], [0]] = 5
    yield x, copy.deepcopy(x), x.as_nd_ndarray(), x.as_nd_ndarray().as_np_ndarray(), x.copyto(mx.cpu()), x.detach()
    yield pickle.loads(pickle.dumps(x)), onp.sum(x), onp.exp(x / 100), onp.concatenate([x, x])


# Files.


def mixed_network(mx):
    """Layers between functions of `np`, with the parameters that the `npnet` samples hold."""

    class Mixed(mx.gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.hidden, self.out = mx.gluon.nn.Dense(8), mx.gluon.nn.Dense(4)

        def hybrid_forward(self, F, x):
            features = 2 * F.np.tanh(self.hidden(x))
            centred = features - F.np.mean(features, 1, keepdims=True)
            return F.npx.softmax(self.out(F.np.concatenate([centred, x], 1)))

    return Mixed()


def exportable(mx):
    class FromZeros(mx.gluon.HybridBlock):  # in this mode MXNet cannot make the states itself
        def __init__(self, layer, batch_size):
            super().__init__()
            self.layer, self.states = layer, layer.state_info(batch_size)

        def hybrid_forward(self, F, x):
            return self.layer(x, [F.np.zeros(each["shape"]) for each in self.states])[0]

    yield mixed_network(mx), (3, 6)
    for source, shape in LAYERS.items():
        net = eval(source, dict(nn=mx.gluon.nn, rnn=mx.gluon.rnn))
        yield FromZeros(net, shape["NTC" not in source]) if source.startswith("rnn") else net, shape


def export_all(mx, stem):
    mx.npx.set_np()
    for at, (net, shape) in enumerate(exportable(mx)):
        filled(mx, net, sample(mx, *shape)).hybridize()
        onp.save(f"{stem}{at}.npy", net(sample(mx, *shape)).asnumpy())
        net.export(f"{stem}{at}")


def check_exports(mx, stem):
    mx.npx.set_np()
    for at, (net, shape) in enumerate(exportable(mx)):
        values = f"{stem}{at}-0000.params" if net.collect_params().keys() else None
        out = mx.gluon.SymbolBlock.imports(f"{stem}{at}-symbol.json", "data", values)(sample(mx, *shape))
        onp.testing.assert_allclose(out.asnumpy(), onp.load(f"{stem}{at}.npy"), 1e-4, 2e-5, err_msg=repr(net))
