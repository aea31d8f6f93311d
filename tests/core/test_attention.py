"""`scaled_dot_product_attention` at lengths of several tiles. The operator table has the short ones."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd, runtime
from ndgrad._core.storage import bytes_taken
from tests.core.support import variable
from tests.optable.spec import normal


def spelled_out(q, k, v, mask=None, bias=None, valid_length=None, causal=False, dropout=0, **_flags):
    batch, heads, queries, keys = *q.shape[:3], k.shape[2]
    seen = np.ones((batch, heads, queries, keys))
    if causal:
        seen *= np.tri(queries, keys, keys - queries)
    if valid_length is not None:
        seen *= np.arange(keys) < valid_length.asnumpy().reshape(-1, 1, 1, 1)
    seen = nd.array(seen if mask is None else seen * mask.asnumpy(), dtype=q.dtype)
    scores = nd.batch_dot(q, k, transpose_b=True) / q.shape[-1] ** 0.5
    scores = scores if bias is None else nd.broadcast_add(scores, bias)
    return nd.batch_dot(nd.Dropout(nd.softmax(nd.where(seen, scores, seen - 1e30)) * seen, dropout), v)


def results(function, inputs, dtype="float32", head=None, **options):
    variables = [variable(each, dtype=dtype) for each in inputs]
    options = {name: nd.array(x, dtype=dtype) if isinstance(x, np.ndarray) else x for name, x in options.items()}
    flags = dict(use_mask="mask" in options, use_bias="bias" in options, use_length="valid_length" in options)
    mx.random.seed(1)
    with autograd.record():
        out = function(*variables, **options, **flags)
    out.backward(nd.array(normal(*out.shape, key=9) if head is None else head, dtype=dtype))
    return [each.asnumpy() for each in (out, *[x.grad for x in variables])]


def sequences(batch, heads, queries, keys, width, value_width):
    shapes = (queries, width), (keys, width), (keys, value_width)
    return [normal(batch, heads, *shape, key=key) for key, shape in enumerate(shapes)]


def options_for(kind, batch, queries, keys):
    every = dict(
        mask=(normal(batch, 1, queries, keys) > -0.5) * (np.arange(queries) != 2)[:, None] * 1.0,
        bias=normal(1, 1, queries, keys) * 3,
        valid_length=np.array([keys - 3.0, 0][:batch]),
        causal=True,
        dropout=0.3,
    )
    return every if kind == "all" else {kind: every[kind]} if kind else {}


SIZES = [(2, 2, 1, 301, 16, 16), (1, 1, 101, 530, 9, 21), (2, 3, 131, 131, 32, 8), (1, 2, 150, 40, 70, 64)]


@pytest.mark.parametrize("dtype, tolerance", [("float32", 2e-5), ("float64", 1e-12)])
@pytest.mark.parametrize("kind", ["", "mask", "bias", "valid_length", "causal", "dropout", "all"])
@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_values_and_gradients(sizes, kind, dtype, tolerance):
    inputs, options = sequences(*sizes), options_for(kind, sizes[0], *sizes[2:4])
    got = results(nd.scaled_dot_product_attention, inputs, dtype, **options)
    for ours, wanted in zip(got, results(spelled_out, inputs, "float64", **options), strict=True):
        np.testing.assert_allclose(ours, wanted, rtol=tolerance, atol=tolerance)


def test_the_gradient_of_a_bias():
    inputs, found = sequences(2, 2, 100, 300, 8, 8), []
    for function, dtype in (nd.scaled_dot_product_attention, "float32"), (spelled_out, "float64"):
        bias = variable(normal(1, 2, 100, 300), dtype=dtype)
        results(function, inputs, dtype, bias=bias, causal=True, mask=(normal(2, 1, 1, 300) > -1) * 1.0)
        found.append(bias.grad.asnumpy())
    np.testing.assert_allclose(*found, atol=1e-5)


@pytest.mark.parametrize("lowest, result", [(np.finfo("float32").min, 1), (-np.inf, 0)])
def test_a_masked_key_takes_no_weight_from_the_lowest_scores(lowest, result):
    arrays = nd.ones((1, 1, 3)), nd.ones((1, 4, 3)), nd.ones((1, 4, 1))
    for options in dict(mask=nd.array([1, 1, 0, 0]), use_mask=True), dict(valid_length=nd.array([2]), use_length=True):
        out = nd.scaled_dot_product_attention(*arrays, bias=nd.full((4,), lowest), use_bias=True, **options)
        assert out.asscalar() == result


def test_padding_may_hold_anything():
    """Padded queries give NaN, but the loss does not use them."""
    inputs, head = sequences(2, 1, 20, 20, 8, 8), normal(2, 1, 20, 8)
    head[0, :, 12:] = 0
    for options in dict(valid_length=np.array([12.0, 20])), dict(causal=True), dict(mask=np.tri(20)):
        clean = results(nd.scaled_dot_product_attention, inputs, head=head, **options)
        dirty = [each.copy() for each in inputs]
        for each, odd in zip(dirty, (np.nan, np.inf, np.nan), strict=True):
            each[0, :, 12:] = odd
        got = results(nd.scaled_dot_product_attention, dirty, head=head, **options)
        got[0][0, :, 12:] = clean[0][0, :, 12:]
        for ours, wanted in zip(got, clean, strict=True):
            np.testing.assert_allclose(ours, wanted, atol=1e-5)


def test_scores_that_rise_far_from_tile_to_tile():
    q, k, v = sequences(1, 1, 5, 700, 4, 4)
    bias = np.repeat([-np.inf, -300, 200.0], [260, 260, 180]).reshape(1, 1, 1, -1)
    got = results(nd.scaled_dot_product_attention, (q, k, v), bias=bias)
    for ours, wanted in zip(got, results(spelled_out, (q, k, v), "float64", bias=bias), strict=True):
        np.testing.assert_allclose(ours, wanted, atol=1e-4)


@pytest.mark.cpu_only
def test_memory_is_linear_in_the_length():
    def taken(length):
        inputs, before = sequences(1, 1, length, length, 8, 8), bytes_taken()
        results(
            nd.scaled_dot_product_attention, inputs, causal=True, valid_length=np.array([length - 1.0]), dropout=0.1
        )
        return bytes_taken() - before

    assert taken(4096) < 2.2 * taken(2048) and taken(4096) < 4096 * 4096


@pytest.mark.cpu_only
@pytest.mark.skipif(not runtime.has_openmp(), reason="this build is single-threaded")
def test_any_number_of_threads_gives_the_same_bits():
    usual, found = runtime.thread_count(), []
    try:
        for count in 1, 2, 5:
            runtime.set_thread_count(count)
            found.append(results(nd.scaled_dot_product_attention, sequences(1, 1, 300, 900, 8, 8), causal=True))
    finally:
        runtime.set_thread_count(usual)
    assert all(np.array_equal(a, b) for each in found for a, b in zip(found[0], each, strict=True))
