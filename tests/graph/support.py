"""Graphs that several tests use."""

import numpy as np

import ndgrad as mx
from ndgrad import nd, sym
from tests.optable.spec import normal


def network():
    x = sym.Convolution(sym.Variable("data"), kernel=(3, 3), num_filter=4, name="conv")
    x = sym.Activation(sym.BatchNorm(x, fix_gamma=False, name="bn"), "tanh", name="act")
    return sym.SoftmaxOutput(sym.FullyConnected(x, num_hidden=3, name="fc"), name="softmax")


def unrolled_lstm(steps, hidden=5):
    """As MXNet's RNN cells build it: the first states leave their batch size to be inferred."""
    weights = {name: sym.Variable(name) for name in ("wi", "wh", "bi", "bh")}
    h, c = (sym.zeros((0, hidden), name=name, __layout__="NC") for name in ("h", "c"))
    for x in sym.split(sym.Variable("data"), steps, axis=1, squeeze_axis=True):
        gates = sym.FullyConnected(x, weights["wi"], weights["bi"], 4 * hidden)
        gates += sym.FullyConnected(h, weights["wh"], weights["bh"], 4 * hidden)
        i, f, g, o = sym.split(gates, 4)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
    return h


def filled(symbol, **options):
    """An executor whose arguments hold repeatable values."""
    bound = symbol.simple_bind(mx.current_context(), **options)
    for key, (name, array) in enumerate(bound.arg_dict.items()):
        array[:] = nd.array(np.arange(array.size) % 3 if "label" in name else normal(*array.shape, key=key))
    return bound


def versions_of(runs):
    """What has been compiled for a hybridized block or an executor."""
    owners = runs._traces_by_form.values() if isinstance(runs, mx.gluon.Block) else None
    runners = [runs._runner] if owners is None else [each.runner for each in owners]
    return [entry.version for each in runners for entry in each.versions._entries.values() if entry.version]


def block_of(function):
    """A hybridized block that computes `function(F, *inputs)`."""
    block = mx.gluon.nn.HybridLambda(function)
    block.hybridize()
    return block
