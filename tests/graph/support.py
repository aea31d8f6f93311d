"""Graphs that several tests use."""

import numpy as np

import ndgrad as mx
from ndgrad import nd, sym
from ndgrad._graph.segments import Cut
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


def _runners_of(runs):
    if isinstance(runs, mx.gluon.Block):
        return [each.runner for each in runs._traces_by_form.values()]
    return [runs._runner]


def _versions_in(cache):
    return [entry.version for entry in cache._entries.values() if entry.version]


def versions_of(runs):
    """What has been compiled of the whole graph of a hybridized block or an executor."""
    return [version for each in _runners_of(runs) for version in _versions_in(each.versions)]


def segment_versions_of(runs):
    """What has been compiled between its cuts, and of the subgraphs at them."""
    partitions, found = [each.partition for each in _runners_of(runs) if each.partition], []
    while partitions:
        for stage in partitions.pop().stages.values():
            if isinstance(stage, Cut):
                partitions += stage.parts
            else:
                found += _versions_in(stage.versions)
    return found


def block_of(function):
    """A hybridized block that computes `function(F, *inputs)`."""
    block = mx.gluon.nn.HybridLambda(function)
    block.hybridize()
    return block
