"""Compares a hybridized block with its eager code."""

import numpy as np

from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn

MODES = [autograd.pause, autograd.record, autograd.train_mode, lambda: autograd.record(False)]
UNRECORDED = [autograd.pause, autograd.train_mode]  # eager code cannot change a recorded result in place
VALUES = np.arange(1, 13, dtype="float32").reshape(4, 3)


def block_of(function, hybrid=True):
    block = nn.HybridLambda(function)
    block.hybridize(hybrid)
    return block


def outcome(block, mode=autograd.record, array=nd.array, values=VALUES):
    """The result, the input afterwards, and the gradient."""
    leaf = array(values)
    leaf.attach_grad()
    with mode():
        x = leaf * 1
        y, recorded = block(x), autograd.is_recording()
    if recorded:
        y.backward()
    return y.asnumpy(), x.asnumpy(), leaf.grad.asnumpy()


def assert_same(got, wanted):
    for a, b in zip(got, wanted, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5, strict=True)


def assert_as_eager(function, modes=MODES, **options):
    block = block_of(function)
    for mode in modes * 2:
        assert_same(outcome(block, mode, **options), outcome(block_of(function, False), mode, **options))
    return block


def imported(block, folder):
    block.export(folder / "net")
    return gluon.SymbolBlock.imports(folder / "net-symbol.json", "data", folder / "net-0000.params")


def is_graph(block):
    return not any(each.tracing.is_eager for each in block._traces_by_form.values())
