"""The three convolution kernels over many geometries."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ndgrad as mx
from tests.core.test_conv_accuracy import computed, exact
from tests.optable.conv import convolution, overlay, patches


def check(random, batch, groups, channels, filters, space, dtype="float32", error=0, **moves):
    """Small integers make every sum exact, in any order. `error` is a share of the largest result."""
    x = random.integers(-2, 3, (batch, groups * channels, *space)).astype("float64")
    w = random.integers(-2, 3, (groups * filters, channels, *moves["kernel"])).astype("float64")
    want = convolution(x, w, num_group=groups, **moves)
    head = random.integers(-2, 3, want.shape).astype("float64")
    data, weight = (mx.nd.array(each, dtype=dtype) for each in (x, w))
    data.attach_grad()
    weight.attach_grad()
    with mx.autograd.record():
        out = mx.nd.Convolution(data, weight, num_filter=len(w), num_group=groups, no_bias=True, **moves)
    out.backward(mx.nd.array(head, dtype=dtype))

    parts, heads = patches(x, **moves), head.reshape(batch, groups, filters, -1)
    columns = parts.reshape(batch, groups, w[0].size, -1)
    spread = w.reshape(groups, filters, -1).swapaxes(1, 2) @ heads
    of_weight = (heads @ columns.swapaxes(2, 3)).sum(0).reshape(w.shape)
    of_data = overlay(spread.reshape(parts.shape), np.array(space), **moves)
    for got, right in (out, want), (weight.grad, of_weight), (data.grad, of_data):
        assert got.shape == right.shape
        assert np.abs(got.asnumpy() - right).max() <= error * np.abs(right).max(), (x.shape, w.shape, moves)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rank, longest", [(1, 40), (1, 2500), (2, 9), (2, 60), (3, 12)])
@pytest.mark.parametrize("groups", [([1, 1, 3], [1, 2, 7], [1, 3, 17]), ([8, 19, 32], [1], [1])], ids=["", "depthwise"])
def test_random_geometries(groups, rank, longest, dtype):
    random = np.random.default_rng([rank, longest])
    for _ in range(40):
        kernel, stride, dilate = (random.choice(each, rank) for each in ([1, 2, 3, 5], [1, 1, 2, 3, 4], [1, 1, 2, 3]))
        pad = random.choice([0, 0, 1, 2, 5], rank)
        space = np.maximum(random.integers(1, longest, rank), (kernel - 1) * dilate + 1 - 2 * pad)
        counts = [int(random.choice(each)) for each in ([1, 2, 7], *groups)]
        moves = dict(kernel=kernel, stride=stride, dilate=dilate, pad=pad)
        check(random, *counts, space, dtype, **{name: tuple(each.tolist()) for name, each in moves.items()})


@pytest.mark.parametrize(
    "counts, space, moves",
    [
        ((5, 1, 130, 270), (7, 7), dict(kernel=(3, 3), pad=(3, 1))),  # a pad of 3 does not suit Winograd's method
        ((3, 1, 600, 300), (5, 6), dict(kernel=(1, 1))),
        ((70, 40, 1, 1), (7, 7), dict(kernel=(3, 3), pad=(1, 1))),
        ((9, 20, 1, 2), (30, 37), dict(kernel=(3, 3), pad=(1, 1), stride=(2, 2))),
        ((2, 1, 2, 3), (5, 2100), dict(kernel=(3, 3), pad=(1, 1))),
        ((2, 1, 2, 3), (2100, 1), dict(kernel=(4, 1), pad=(2, 0))),
        ((1, 1, 2, 2), (2500,), dict(kernel=(1500,))),
        ((2, 1, 3, 20), (48, 50), dict(kernel=(16, 16), stride=(16, 16))),
        ((2, 1, 3, 4), (40, 40), dict(kernel=(3, 3), dilate=(24, 24), pad=(24, 24))),
        ((2, 1, 3, 4), (6, 6), dict(kernel=(2, 2), stride=(2**31 - 1, 2**31 - 1))),
    ],
    ids=str,
)
def test_shapes_past_the_block_sizes(counts, space, moves):
    check(np.random.default_rng(0), *counts, space, **moves)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_depthwise_rows(dtype):
    random = np.random.default_rng(5)
    for _ in range(40):
        kernel, stride, dilate, pad = (random.choice(each, 2) for each in ([1, 3, 3, 5], [1, 1, 2], [1, 1, 2], 4))
        moves = dict(kernel=kernel, stride=stride, dilate=dilate, pad=pad)
        counts, space = (2, int(random.choice([1, 3])), 1, 1), random.integers((16, 24), (40, 150))
        check(random, *counts, space, dtype, **{name: tuple(each.tolist()) for name, each in moves.items()})


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "counts, space, pad",
    [
        ((1, 1, 32, 32), (24, 24), (1, 1)),
        ((3, 1, 17, 45), (21, 34), (0, 2)),
        ((5, 1, 130, 270), (7, 7), (1, 1)),
        ((2, 1, 64, 16), (9, 270), (2, 0)),
        ((90, 1, 70, 33), (4, 4), (1, 1)),
        ((1, 1, 530, 40), (30, 14), (1, 1)),
    ],
    ids=str,
)
def test_winograd(counts, space, pad):
    """It rounds where a direct sum of integers does not."""
    check(np.random.default_rng(0), *counts, space, error=1e-5, kernel=(3, 3), pad=pad)
    with pytest.raises(AssertionError):
        check(np.random.default_rng(0), *counts, space, kernel=(3, 3), pad=pad)


@pytest.mark.cpu_only
@pytest.mark.parametrize("value", [np.inf, np.nan, 3e38])
@pytest.mark.parametrize("place", range(3), ids=["data", "weight", "head"])
def test_winograd_spreads_no_infinity(place, value):
    given = [np.full(shape, 0.01) for shape in ((1, 32, 24, 24), (32, 32, 3, 3), (1, 32, 22, 22))]
    given[place][0, 5, 2, 1] = value
    for got, want in zip(computed(*given), exact(*given, pad=(0, 0)), strict=True):
        np.testing.assert_array_equal(np.isfinite(got), np.isfinite(want))


def test_an_infinite_pixel_reaches_only_the_results_that_read_it():
    x, w = np.ones((3, 1, 5, 5)), mx.nd.array(np.ones((1, 1, 3, 3)))
    x[1, 0, 2, 4] = np.inf
    w.attach_grad()
    with mx.autograd.record():
        out = mx.nd.Convolution(mx.nd.array(x), w, kernel=(3, 3), pad=(1, 1), num_filter=1, no_bias=True)
    out.backward()
    parts = patches(x, (3, 3), pad=(1, 1))
    np.testing.assert_array_equal(out.asnumpy(), parts.sum(2))
    np.testing.assert_array_equal(w.grad.asnumpy().ravel(), parts.sum((0, 1, 3, 4)))


SAME_BITS = """
import hashlib
import ndgrad as mx
from tests.optable.spec import normal

def show(function, *shapes, **params):
    inputs = [mx.nd.array(normal(*shape, key=key)) for key, shape in enumerate(shapes)]
    for each in inputs:
        each.attach_grad()
    with mx.autograd.record():
        out = function(*inputs, **params)
    out.backward(out)
    print([hashlib.sha1(each.asnumpy()).hexdigest() for each in (out, *[x.grad for x in inputs])])

for m, k, n in (257, 513, 129), (3, 50001, 7), (1, 700, 900), (900, 700, 2), (15, 999, 333), (1, 400001, 1):
    show(mx.nd.dot, (m, k), (k, n))
    show(mx.nd.dot, (k, m), (n, k), transpose_a=True, transpose_b=True)
for batch, channels, filters, side, step in [
    (1, 70, 75, 7, 1), (9, 5, 21, 37, 2), (33, 20, 43, 9, 1), (3, 40, 33, 30, 1)
]:
    show(mx.nd.Convolution, (batch, channels, side, side), (filters, channels, 3, 3), kernel=(3, 3),
         stride=(step, step), pad=(1, 1), num_filter=filters, no_bias=True)
masked = lambda x, w, **params: mx.nd.Convolution(mx.nd.relu(x - 2.5), mx.nd.relu(w - 1) ** 2, **params)
for batch, channels, filters, side in (9, 70, 150, 14), (5, 32, 32, 40):
    show(masked, (batch, channels, side, side), (filters, channels, 3, 3), kernel=(3, 3), pad=(1, 1),
         num_filter=filters, no_bias=True)
for batch in 1, 37:
    show(mx.nd.RNN, (9, batch, 20), (4 * 70 * 92,), (1, batch, 70), (1, batch, 70), state_size=70, num_layers=1,
         mode="lstm")
fused = mx.gluon.nn.HybridLambda(lambda F, x, w, b: F.tanh(F.FullyConnected(x, w, b, 301)) * 3)
fused.hybridize()
show(fused, (257, 129), (301, 129), (301,))
"""


def test_products_and_convolutions_give_the_same_bits_on_any_number_of_threads():
    def run(threads):
        environment = os.environ | {"OMP_NUM_THREADS": threads}
        return subprocess.check_output(
            [sys.executable, "-c", SAME_BITS], env=environment, cwd=Path(__file__).parents[2]
        )

    assert run("1") == run("2") == run("5") != b""
