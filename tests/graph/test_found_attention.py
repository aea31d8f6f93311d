"""The compiler fuses attention however it is spelled, and leaves alone what only looks like it."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad._compiler import compiled
from ndgrad._compiler.lower import Trace
from ndgrad._core.storage import bytes_taken
from tests.core.support import variable
from tests.optable.spec import normal

BATCH, HEADS, WIDTH = 2, 3, 4


def products(F, q, k):
    return F.batch_dot(q.reshape((-3, 0, 0)), k.reshape((-3, 0, 0)), transpose_b=True)


def mixed(F, weights, v):
    return F.batch_dot(weights, v.reshape((-3, 0, 0)))


def by_head(F, mask):
    return F.broadcast_axes(mask, axis=1, size=HEADS).reshape((-3, 0, 0))


def plain(F, q, k, v, mask, lengths):
    return F.batch_dot(F.softmax(F.batch_dot(q, k.swapaxes(2, 3)) / 2), v)


def with_where_and_dropout(F, q, k, v, mask, lengths):
    scores, mask = products(F, F.contrib.div_sqrt_dim(q), k), by_head(F, mask)
    weights = F.softmax(F.where(mask, scores, -1e18 * F.ones_like(scores))) * mask
    return mixed(F, F.Dropout(weights, 0.25), v)


def with_a_bias(F, q, k, v, mask, lengths):
    scores = F.broadcast_add(0.5 * products(F, q, k).reshape((-4, -1, HEADS, 0, 0)), (1 - mask) * -1e4)
    return mixed(F, F.softmax(scores, temperature=1.5).reshape((-3, 0, 0)), v)


def with_a_multiplied_mask(F, q, k, v, mask, lengths):
    scores = F.broadcast_sub(F.broadcast_mul(F.linalg.gemm2(q, k, transpose_b=True), mask), 1e4 * (1 - mask))
    return F.linalg.gemm2(F.softmax(scores), v)


def with_lengths(F, q, k, v, mask, lengths):
    return mixed(F, F.softmax(products(F, q, k), lengths.reshape((-3, 0)), use_length=True), v)


def interleaved(F, q, k, v, mask, lengths):
    together = F.stack(q, k, v, axis=3).transpose((2, 0, 1, 3, 4)).reshape((0, 0, -1))
    weights = F.softmax(F.contrib.interleaved_matmul_selfatt_qk(together, heads=HEADS))
    return F.contrib.interleaved_matmul_selfatt_valatt(together, F.Dropout(weights, 0.1), heads=HEADS)


def transposed_result(F, q, k, v, mask, lengths):
    return F.batch_dot(v, F.softmax(F.batch_dot(q, k, transpose_b=True)), transpose_a=True, transpose_b=True)


def in_matmul(F, q, k, v, mask, lengths):
    scores = F.np.where(mask, F.np.matmul(q, k.swapaxes(2, 3)) * 0.5, -1e9)
    return F.np.matmul(F.npx.softmax(scores, axis=-1), v)


def in_einsum(F, q, k, v, mask, lengths):
    q, k, v = (each.swapaxes(1, 2) for each in (q, k, v))
    return F.np.einsum("bhqk,bkhd->bqhd", F.npx.softmax(F.np.einsum("bqhd,bkhd->bhqk", q, k) / 2, axis=-1), v)


def in_einsum_with_the_values_first(F, q, k, v, mask, lengths):
    return F.np.einsum("bhjd,bhij->bhid", v, F.npx.softmax(F.np.einsum("bhid,bhjd->bhij", q, k), axis=-1))


def twice(F, q, k, v, mask, lengths):
    return plain(F, plain(F, q, k, v, mask, lengths), k, v, mask, lengths)


def returning_weights(F, q, k, v, mask, lengths):
    weights = F.softmax(products(F, q, k))
    return mixed(F, weights, v) + F.sum(weights * weights, axis=2, keepdims=True).broadcast_like(mixed(F, weights, v))


def along_queries(F, q, k, v, mask, lengths):
    return mixed(F, F.softmax(products(F, q, k), axis=1), v)


def transposed_weights(F, q, k, v, mask, lengths):
    return mixed(F, F.softmax(products(F, q, k)).swapaxes(1, 2), v)


def with_a_filled_gate(F, q, k, v, mask, lengths):
    weights = F.softmax(products(F, q, k))
    return mixed(F, F.where(by_head(F, mask), weights, F.ones_like(weights)), v)


def with_stopped_scores(F, q, k, v, mask, lengths):
    return mixed(F, F.softmax(F.stop_gradient(products(F, q, k))), v)


def with_a_learnt_bias(F, q, k, v, mask, lengths):
    scores = F.broadcast_add(products(F, q, k) / 2, F.sum(k, 3).reshape((-3, 0)).expand_dims(1)) * 1.5
    scores = F.where(by_head(F, mask), scores, F.zeros_like(scores) - 9)
    return mixed(F, F.softmax(scores), v)


def with_a_learnt_factor(F, q, k, v, mask, lengths):
    return mixed(F, F.softmax(F.broadcast_mul(products(F, q, k), F.mean(k).reshape((1, 1, 1)))), v)


def with_a_scaled_gradient(F, q, k, v, mask, lengths):
    return mixed(F, F.contrib.gradientmultiplier(F.softmax(products(F, q, k)), scalar=3), v)


FOUND = [plain, with_where_and_dropout, with_a_bias, with_a_multiplied_mask, with_lengths, interleaved]
FOUND += transposed_result, in_matmul, in_einsum, in_einsum_with_the_values_first, twice
NOT_FOUND = [returning_weights, along_queries, transposed_weights, with_a_filled_gate, with_stopped_scores]
NOT_FOUND += with_a_learnt_factor, with_a_scaled_gradient


def inputs_for(function, length):
    arrays = [variable(normal(BATCH, HEADS, length, WIDTH, key=key)) for key in range(3)]
    mask = (normal(BATCH, 1, length, length) > -1) * np.tri(length)
    arrays += nd.array(mask), nd.array(np.arange(BATCH * HEADS * length).reshape(BATCH, HEADS, length) % (length + 1))
    if not function.__name__.startswith("in_"):
        return arrays
    mx.npx.set_np()
    arrays = [each.detach().as_np_ndarray() for each in arrays]
    for each in arrays[:3]:
        each.attach_grad()
    return arrays


def block_of(function, hybrid):
    block = gluon.nn.HybridLambda(function)
    block.hybridize(hybrid)
    return block


def step(block, inputs):
    mx.random.seed(3)
    with autograd.record():
        out = block(*inputs)
        loss = (out * out).sum()
    loss.backward()
    return [out.asnumpy(), *[each.grad.asnumpy() for each in inputs[:3]]]


def launches(block, inputs):
    [segment] = block.explain(*inputs).segments
    return [each.name.removeprefix("placed_") for each in (*segment.forward, *(segment.backward or ()))]


@pytest.mark.parametrize("function", [*FOUND, with_a_learnt_bias, *NOT_FOUND], ids=lambda each: each.__name__)
def test_it_means_what_eager_code_does(function):
    inputs, eager, hybrid = inputs_for(function, 9), block_of(function, False), block_of(function, True)
    for ours, wanted in zip(step(hybrid, inputs), step(eager, inputs), strict=True):
        np.testing.assert_allclose(ours, wanted, rtol=1e-4, atol=2e-5)
    np.testing.assert_allclose(hybrid(*inputs).asnumpy(), eager(*inputs).asnumpy(), rtol=1e-4, atol=1e-5)
    with autograd.record():
        names = launches(hybrid, inputs)
    assert ("attention" in names, "attention_grad" in names, "softmax" not in names) == (function not in NOT_FOUND,) * 3


@pytest.mark.cpu_only
@pytest.mark.parametrize("function", FOUND, ids=lambda each: each.__name__)
def test_no_array_holds_all_the_scores(function):
    inputs, block = inputs_for(function, 768), block_of(function, True)
    step(block, inputs)
    before = bytes_taken()
    step(block, inputs)
    assert bytes_taken() - before < 4 * BATCH * HEADS * 768 * 768


def rooted(function, names):
    def with_roots(F, q, k, v, mask, lengths):
        arrays = [F.sqrt(x) if name in names else x for name, x in dict(q=q, k=k, v=v).items()]
        return function(F, *arrays, mask, lengths).slice_axis(0, 0, 1).slice_axis(-1, 0, 2)

    return with_roots


@pytest.mark.parametrize("names", ["q", "k", "v", "qk"])
@pytest.mark.parametrize("function", [with_lengths, with_where_and_dropout, with_a_multiplied_mask, with_a_learnt_bias])
def test_a_pole_in_the_padding_or_an_unused_sample_gives_no_nan(function, names):
    sequences = [abs(normal(BATCH, HEADS, 6, WIDTH, key=key)) for key in range(3)]
    sequences[0][1] = sequences[1][:, :, 4:] = sequences[1][1] = sequences[2][1] = sequences[2][..., 2:] = 0
    mask = np.broadcast_to(np.arange(6) < 4, (BATCH, 1, 6, 6))
    inputs = [*map(variable, sequences), nd.array(mask, dtype="float32"), nd.full((BATCH, HEADS, 6), 4)]
    got, wanted = (step(block_of(rooted(function, names), hybrid), inputs) for hybrid in (True, False))
    for ours, theirs in zip(got, wanted, strict=True):
        assert np.isfinite(ours).all()
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)


def test_a_pole_that_the_loss_uses_gives_nan():
    """The keys' gradient is 0 where the queries are, and their slope infinite."""
    inputs = inputs_for(plain, 5)
    inputs[0][:] = inputs[1][:] = 0
    assert np.isnan(step(block_of(rooted(plain, "k"), True), inputs)[2][0]).all()


def test_poles_upstream_keep_the_memory_linear():
    inputs, block = inputs_for(with_lengths, 768), block_of(rooted(with_lengths, "qkv"), True)
    step(block, inputs)
    before = bytes_taken()
    step(block, inputs)
    assert bytes_taken() - before < 4 * BATCH * HEADS * 768 * 768


def test_weights_that_are_returned_cost_one_more_trace(monkeypatch):
    def decoder(F, q, k):
        alignments = []
        for _ in range(9):
            alignments.append(F.softmax(F.batch_dot(q, k, transpose_b=True)))
            q = F.batch_dot(alignments[-1], k)
        return q, *alignments

    traces = []
    monkeypatch.setattr(compiled, "Trace", lambda *args: traces.append(Trace(*args)) or traces[-1])
    block_of(decoder, True)(nd.ones((2, 1, 8)), nd.ones((2, 9, 8)))
    assert len(traces) == 2


def test_second_derivatives():
    found = []
    for hybrid in True, False:
        inputs = inputs_for(with_lengths, 6)
        with autograd.record():
            [slope] = autograd.grad(
                block_of(with_lengths, hybrid)(*inputs).square().sum(), [inputs[0]], create_graph=True
            )
            loss = slope.square().sum()
        loss.backward()
        found.append([each.grad.asnumpy() for each in inputs[:3]])
    np.testing.assert_allclose(*found, rtol=1e-3, atol=1e-3)


def test_a_long_new_length_is_compiled_at_once():
    block = block_of(plain, True)
    block(*inputs_for(plain, 5))
    assert "attention" in launches(block, inputs_for(plain, 1024))


MASKINGS = dict(
    add=lambda F, scores, kept: F.broadcast_add(scores, (1 - kept) * -1e4),
    subtract=lambda F, scores, kept: F.broadcast_sub(scores, (1 - kept) * 1e9),
    where=lambda F, scores, kept: F.where(F.broadcast_like(kept, scores), scores, -1e9 * F.ones_like(scores)),
    shallow=lambda F, scores, kept: F.broadcast_add(scores, (1 - kept) * -3),
)


@pytest.mark.cpu_only
@pytest.mark.parametrize("masking", MASKINGS)
@pytest.mark.parametrize("form", ["causal", "padding", "holes"])
@pytest.mark.parametrize("size", [1, 300], ids=["usual", "scores that outweigh the mask"])
def test_masked_keys_are_skipped_only_where_they_vanish(masking, form, size):
    def attend(F, q, k, v, kept):
        return F.batch_dot(F.softmax(MASKINGS[masking](F, F.batch_dot(q, k, transpose_b=True) / 2, kept)), v)

    kept = np.arange(270) < np.reshape([70, 260], (2, 1, 1)) if form == "padding" else np.tri(270)[None]
    if form == "holes":
        kept[0, 7], kept[0, 100, 250], kept[0, 200, :150] = 0, 1, 0  # a blind query, a late key, and a window
    found = []
    for hybrid in False, True:
        inputs = [nd.array(normal(2, 270, 4, key=at) * (size if at < 2 else 1), dtype="float64") for at in range(3)]
        for each in inputs:
            each.attach_grad()
        block = gluon.nn.HybridLambda(attend)
        block.hybridize(hybrid)
        with autograd.record():
            out = block(*inputs, nd.array(kept, dtype="float64"))
        out.backward()
        found.append([each.asnumpy() for each in (out, *[x.grad for x in inputs])])
    for got, want in zip(*found, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)
