"""The three convolution kernels over many geometries."""

import numpy as np
import pytest

import ndgrad as mx
from tests.optable.conv import convolution, overlay, patches


def check(random, batch, groups, channels, filters, space, dtype="float32", **moves):
    """Small integers make every sum exact, in any order."""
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
    note = (x.shape, w.shape, moves)
    assert np.array_equal(out.asnumpy(), want), note
    assert np.array_equal(weight.grad.asnumpy(), (heads @ columns.swapaxes(2, 3)).sum(0).reshape(w.shape)), note
    assert np.array_equal(data.grad.asnumpy(), overlay(spread.reshape(parts.shape), np.array(space), **moves)), note


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rank, longest", [(1, 40), (1, 2500), (2, 9), (2, 60), (3, 12)])
def test_random_geometries(rank, longest, dtype):
    random = np.random.default_rng([rank, longest])
    for _ in range(40):
        kernel, stride, dilate = (random.choice(each, rank) for each in ([1, 2, 3, 5], [1, 1, 2, 3, 4], [1, 1, 2, 3]))
        pad = random.choice([0, 0, 1, 2, 5], rank)
        space = np.maximum(random.integers(1, longest, rank), (kernel - 1) * dilate + 1 - 2 * pad)
        counts = [int(random.choice(each)) for each in ([1, 2, 7], [1, 1, 3], [1, 2, 7], [1, 3, 17])]
        moves = dict(kernel=kernel, stride=stride, dilate=dilate, pad=pad)
        check(random, *counts, space, dtype, **{name: tuple(each.tolist()) for name, each in moves.items()})


@pytest.mark.parametrize(
    "counts, space, moves",
    [
        ((5, 1, 130, 270), (7, 7), dict(kernel=(3, 3), pad=(1, 1))),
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
