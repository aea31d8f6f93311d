"""Recurrent models, and what is compared of them. This module also runs in MXNet's environment."""

import numpy as np

X = np.random.RandomState(0).standard_normal((4, 4, 3))


def models(mx):
    nn, rnn = mx.gluon.nn, mx.gluon.rnn

    class Unrolled(mx.gluon.HybridBlock):
        def __init__(self, cell, padded=False, layout="NTC"):
            super().__init__()
            self.cell, self.padded, self.layout = cell, padded, layout

        def hybrid_forward(self, F, x):
            lengths = F.arange(1, 5) if self.padded else None
            outputs, states = self.cell.unroll(4, x, None, self.layout, True, lengths)
            return F.concat(*[F.reshape(each, shape=(-1,)) for each in (outputs, *states)], dim=0)

    def stack():
        cell = rnn.HybridSequentialRNNCell()
        with cell.name_scope():
            cell.add(rnn.LSTMCell(3))
            cell.add(rnn.DropoutCell(0.5))
            cell.add(rnn.ResidualCell(rnn.GRUCell(3)))
            cell.add(rnn.ZoneoutCell(rnn.RNNCell(2), 0.5, 0.5))
        return cell

    makers = dict(
        relu=lambda: rnn.RNN(4, 2, input_size=3),
        tanh=lambda: rnn.RNN(4, 1, "tanh", "NTC", bidirectional=True),
        lstm=lambda: rnn.LSTM(4, 2, bidirectional=True),
        gru=lambda: rnn.GRU(4, layout="NTC"),
        projected=lambda: rnn.LSTM(4, 2, projection_size=2, bidirectional=True),
        stack=lambda: Unrolled(stack()),
        softsign=lambda: Unrolled(rnn.LSTMCell(2, activation="softsign"), True, "TNC"),
        pair=lambda: Unrolled(rnn.BidirectionalCell(rnn.GRUCell(2), rnn.LSTMCell(3)), True),
    )
    for name, make in makers.items():
        with mx.name.NameManager():
            net = nn.HybridSequential(prefix="net_")
            with net.name_scope():
                net.add(make())
        yield name, net


def names(net):
    cell = getattr(net[0], "cell", net[0])
    return repr((list(net.collect_params()), sorted(net._collect_params_with_prefix()), cell, cell.state_info(2)))


def results(mx, name, net):
    x = mx.nd.array(X)
    if name == "projected":  # which MXNet cannot train on a CPU
        return dict(output=net(x).asnumpy())
    x.attach_grad()
    training = name != "stack"  # MXNet's fused operator has gradients only in training mode
    with mx.autograd.record(training):
        out = net(x)
    out.backward(mx.nd.array(np.random.RandomState(1).standard_normal(out.shape)), train_mode=training)
    gradients = {key: each.grad().asnumpy() for key, each in net.collect_params().items()}
    return dict(gradients, output=out.asnumpy(), x=x.grad.asnumpy())


def write(mx, folder, side):
    """The files and results of each model, with this side's own weights."""
    for name, net in models(mx):
        stem = f"{folder}/{side}-{name}"
        net.initialize()
        net.hybridize()
        net(mx.nd.array(X))
        for each in net.collect_params().values():
            each.set_data(mx.nd.random.normal(0, 0.5, each.shape))
        np.savez(f"{stem}.npz", names=names(net), **results(mx, name, net))
        net.save_parameters(f"{stem}.params")
        net.export(stem)


def check(mx, folder, side):
    """Repeat the other side's results from its files."""
    for name, net in models(mx):
        stem = f"{folder}/{side}-{name}"
        wanted = np.load(f"{stem}.npz")
        net.load_parameters(f"{stem}.params")
        assert names(net) == wanted["names"].item(), (names(net), wanted["names"])
        for each in net, mx.gluon.SymbolBlock.imports(f"{stem}-symbol.json", "data", f"{stem}-0000.params"):
            for key, got in results(mx, name, each).items():
                np.testing.assert_allclose(got, wanted[key], 1e-4, 1e-4, err_msg=f"{key} of {name}")
