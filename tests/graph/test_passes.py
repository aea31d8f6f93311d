"""What the compiler removes and joins, counted in launches."""

import numpy as np
import pytest

from ndgrad import autograd, nd
from ndgrad._compiler import passes
from ndgrad._compiler.ir import Launch, Rewriter
from ndgrad._primitives import elementwise
from tests.core.support import variable
from tests.graph.support import block_of, versions_of
from tests.optable.spec import normal


def launches(function, *shapes, backward=False, dtype="float32"):
    """Of forward, and of backward. The results must be those of eager code, to the bit."""
    block, results = block_of(function), []
    for run in [lambda *inputs: function(nd, *inputs), *[block] * 3]:
        inputs = [variable(np.abs(normal(*shape, key=key)), dtype=dtype) for key, shape in enumerate(shapes)]
        with autograd.record(train_mode=False) if backward else autograd.pause():
            y = run(*inputs)
        if backward:
            y.backward(nd.array(normal(*y.shape), dtype=dtype))
        results.append([each.asnumpy().tobytes() for each in (y, *[x.grad for x in inputs])])
    assert results.count(results[0]) == len(results)
    [version] = versions_of(block)
    return [len(each.steps) for each in (version.forward, *[x.program for x in version.backwards.values()])]


def test_repeated_work_is_done_once():
    assert launches(lambda F, x: F.softmax(x) + F.softmax(x), (4, 5)) == [2]


def test_dead_work_is_dropped():
    assert launches(lambda F, x: F.zeros_like(F.softmax(F.dot(x, x))) + x, (4, 4)) == [1]


def test_constants_are_folded():
    assert launches(lambda F, x: F.softmax(F.arange(5) * 2) + x, (5,)) == [1]


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(3, 20011), (9001, 3), (130, 70), (9, 1100), (5, 3, 8193), (12, 30, 40)])
@pytest.mark.parametrize("name", ["sum", "max", "min"])
def test_a_chain_feeds_a_reduction_of_its_last_axes(name, shape, dtype):
    for axes in None, -1, tuple(range(1, len(shape))):

        def function(F, x, row, axes=axes):
            return getattr(F, name)(F.square(F.broadcast_sub(x, row)), axis=axes)

        assert launches(function, shape, shape[-1:], dtype=dtype) == [1]
    launches(function, shape, shape[-1:], dtype=dtype, backward=True)


@pytest.mark.cpu_only
def test_a_reduced_value_that_is_also_read_elsewhere_is_stored():
    assert launches(lambda F, x: F.broadcast_div(F.exp(x), F.sum(F.exp(x))), (100, 100)) == [3]
    assert launches(lambda F, x: F.sum(F.exp(x), axis=0), (100, 100)) == [2]
    # The chain reads it again itself, and stores another result.
    assert launches(lambda F, x: F.dot(F.tanh(x * x), F.sum(x * x, axis=1)), (100, 100)) == [2]


def test_a_zero_is_not_taken_for_a_negative_one():
    assert launches(lambda F, x: F.concat(x * 0.0, x * -0.0, dim=0), (5,)) == [3]


def test_transposes_are_folded_into_products():
    assert launches(lambda F, a, b: F.dot(F.transpose(a), F.transpose(b)), (40, 50), (60, 40)) == [1]

    def heads(F, a, b):
        return F.batch_dot(F.swapaxes(a, 0, 1), F.transpose(b, (1, 2, 0)))

    assert launches(heads, (32, 3, 24), (48, 3, 24)) == [1]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(3, 5), (70, 1031)])
def test_a_chain_is_one_launch_each_way(shape, dtype):
    def chain(F, a, b):
        return F.relu(F.sigmoid(a * b + 1) * F.tanh(a) - b * 0.25) + a

    assert launches(chain, shape, shape, backward=True, dtype=dtype) == [1, 1]


def test_a_chain_broadcasts_and_casts():
    def chain(F, x, row, column):
        return F.cast(F.broadcast_mul(F.broadcast_add(x, row), column) * 9, "int32") + 1

    assert launches(chain, (33, 47), (1, 47), (33, 1)) == [1]


def test_a_long_chain_is_cut():
    def chain(F, x):
        for _ in range(100):
            x = F.tanh(x)
        return x

    assert launches(chain, (50,)) == [3]


@pytest.mark.cpu_only
def test_a_product_applies_its_bias_and_activation():
    assert launches(lambda F, *given: F.relu(F.FullyConnected(*given, 300)), (130, 70), (300, 70), (300,)) == [1]


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "channels, filters, taps, groups", [(3, 20, 3, 1), (32, 40, 3, 1), (24, 24, 3, 24), (24, 40, 1, 1)], ids=str
)
@pytest.mark.parametrize("side", [9, 30])
def test_a_convolution_applies_batch_norm_and_activation(channels, filters, taps, groups, side):
    def layer(F, x, weight, *vectors):
        x = F.Convolution(x, weight, kernel=(taps, taps), num_filter=filters, num_group=groups, no_bias=True)
        return F.relu(F.BatchNorm(x, *vectors, fix_gamma=False))

    shapes = (3, channels, side, side), (filters, channels // groups, taps, taps), *[(filters,)] * 4
    assert launches(layer, *shapes) == [2]  # the first makes a factor for each channel


def test_a_result_does_not_overwrite_what_batch_norm_has_yet_to_read():
    def layer(F, x, weight, *vectors):
        x = F.Convolution(x, weight, kernel=(3, 3), num_filter=4, no_bias=True)
        doubled = x * 2
        return F.concat(F.relu(F.reshape_like(F.BatchNorm(x, *vectors, fix_gamma=False), doubled)), doubled)

    assert launches(layer, (2, 3, 18, 18), (4, 3, 3, 3), *[(4,)] * 4)


def test_a_slice_of_a_concatenation_that_was_turned_twice_reads_its_piece():
    def pieces(F, a, b):
        joined = F.transpose(F.transpose(F.concat(F.transpose(a), b, dim=0)))
        return F.dot(F.slice_axis(joined, 0, 0, 20), F.transpose(b))

    assert launches(pieces, (30, 20), (40, 30)) == [1]


def test_a_further_pass_may_make_values_that_are_saved(monkeypatch):
    """Their numbers differ in the trace for another backward pass, which must not take them for others."""

    def renumber_exponentials(graph):
        rewriter = Rewriter(graph)
        for launch in rewriter:
            if launch.primitive is elementwise.exp:
                outs = (graph.values.new(launch.outs[0].dtype, launch.outs[0].shape),)
                rewriter.keep(Launch(launch.primitive, outs, launch.args, None, launch.in_backward))
                rewriter.replace(launch, outs)
            else:
                rewriter.keep(launch)
        return rewriter.finished()

    monkeypatch.setattr(passes, "BEFORE_SPLITTING", (*passes.BEFORE_SPLITTING, renumber_exponentials))
    block, x = block_of(lambda F, x: [F.exp(x + at) for at in range(6)]), variable([0, 1])
    for count in range(1, 7):
        with autograd.record():
            outputs = block(x)[:count]
        autograd.backward(outputs)
        np.testing.assert_allclose(x.grad.asnumpy(), np.exp([0, 1]) * np.exp(range(count)).sum(), rtol=1e-6)
