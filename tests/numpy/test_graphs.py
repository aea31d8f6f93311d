"""A graph of `np` computes what eager code does, also after a trip through JSON."""

import json

import numpy as onp
import pytest

import ndgrad as mx
from ndgrad import gluon, np, npx, sym
from ndgrad.gluon import nn

pytestmark = pytest.mark.numpy_mode


def var(name="x", **stated):
    return sym.var(name, **stated).as_np_ndarray()


def assert_same(got, want):
    onp.testing.assert_array_equal(got.asnumpy(), want.asnumpy(), strict=True)


def assert_graph_is_like_eager(function, x):
    block = nn.HybridLambda(function)
    want = block(x)
    block.hybridize()
    assert_same(block(x), want)
    assert_same(sym.load_json(function(sym, var()).tojson()).eval(x=x)[0], want)


@pytest.mark.parametrize("function", [lambda F, x: x.sum() / len(x), lambda F, x: sum(row for row in x)])
def test_a_symbol_does_not_pass_for_one_row(function):
    block = nn.HybridLambda(function)
    block.hybridize()
    with pytest.raises(TypeError, match="does not know its rows"):
        block(np.ones((3, 2)))


def test_several_outputs_are_still_a_sequence():
    both = sym.npx.topk(var(), ret_typ="both")
    assert len(both) == len(list(both)) == 2
    assert sym.Group(var()).list_outputs() == ["x"]


def test_symbols_of_one_output_serve_a_symbol_block_and_one_step():
    x = var()
    block = gluon.SymbolBlock(x * 2, x)
    assert_graph_is_like_eager(lambda F, x: block(x), np.ones(2))
    cell = gluon.rnn.RNNCell(2, input_size=3)
    steps, _ = cell.unroll(1, x, merge_outputs=False)
    assert len(steps) == 1


def test_astype_takes_the_arguments_of_the_method():
    assert_graph_is_like_eager(lambda F, x: x.astype("int32", copy=False), np.array([1.5]))
    with pytest.raises(TypeError, match="casting"):
        var().astype("int32", casting="safe")
