"""Attention on the tensor cores, against float64 on the CPU."""

import warnings

import numpy as np
import pytest
from ml_dtypes import bfloat16

import ndgrad as mx
from ndgrad import nd
from ndgrad._cuda import attention
from ndgrad._cuda.launch import Family
from tests.core.support import variable
from tests.core.test_attention import options_for, results, sequences, spelled_out
from tests.optable.spec import normal

pytestmark = pytest.mark.skipif(not attention.uses_tensor_cores(mx.gpu(), np.float16), reason="needs sm_80")
STEPS = {np.float16: 2**-10, bfloat16: 2**-7}  # between neighbours, relatively


@pytest.fixture
def nothing_redone(monkeypatch):
    """Or the general kernels would hide a fault that gives NaN."""
    monkeypatch.setattr(attention, "_REDOING_BLOCKS", 0)
    warnings.simplefilter("error")  # of the fallback; pytest restores the filters


def rounded(x, dtype):
    return x.astype(dtype).astype("float64") if isinstance(x, np.ndarray) else x


def assert_close(got, want, dtype):
    for ours, wanted in zip(got, want, strict=True):
        assert ours.dtype == dtype
        np.testing.assert_allclose(np.float64(ours), wanted, STEPS[dtype], STEPS[dtype] * abs(wanted).max())


def both(dtype, inputs, **options):
    inputs, options = [rounded(x, dtype) for x in inputs], {name: rounded(x, dtype) for name, x in options.items()}
    head = rounded(normal(*inputs[0].shape[:-1], inputs[2].shape[-1], key=9), dtype)
    with mx.cpu():
        want = results(spelled_out, inputs, "float64", head, **options)
    return results(nd.scaled_dot_product_attention, inputs, dtype, head, **options), want


@pytest.mark.parametrize(
    "dtype, kind, sizes",
    [
        (np.float16, "", (1, 2, 1, 77, 8, 8)),
        (np.float16, "valid_length", (2, 1, 20, 131, 64, 24)),
        (np.float16, "causal", (1, 1, 290, 290, 16, 16)),
        (np.float16, "causal", (1, 1, 40, 35, 128, 72)),
        (np.float16, "dropout", (1, 2, 37, 131, 40, 64)),
        (bfloat16, "causal", (1, 1, 33, 70, 64, 64)),
        (bfloat16, "all", (2, 1, 131, 45, 72, 128)),
    ],
    ids=str,
)
def test_values_and_gradients(dtype, kind, sizes, nothing_redone):
    assert_close(*both(dtype, sequences(*sizes), **options_for(kind, sizes[0], *sizes[2:4])), dtype)


@pytest.mark.parametrize("width", [8, 9])  # with the tensor cores, and without
def test_values_that_differ_little(width):
    q, k, v = sequences(1, 1, 5, 7, width, width)
    assert_close(*both(np.float16, (q, k, v + 200)), np.float16)


def test_the_gradient_of_a_bias(nothing_redone):
    inputs, found = [rounded(x, np.float16) for x in sequences(1, 2, 20, 70, 8, 8)], []
    for function, dtype in (nd.scaled_dot_product_attention, "float16"), (spelled_out, "float64"):
        bias = variable(rounded(normal(1, 2, 20, 70), np.float16), dtype=dtype)
        results(function, inputs, dtype, bias=bias, causal=True)
        found.append([bias.grad.asnumpy()])
    assert_close(*found, np.float16)


def test_rows_that_are_not_dense(nothing_redone):
    x = nd.array(normal(1, 16, 17), dtype="float16")
    for view in x[:, :, 1:], x[:, :, :16].swapaxes(1, 2):
        got, want = (nd.scaled_dot_product_attention(each, each, each).asnumpy() for each in (view, view.copy()))
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("options", [dict(valid_length=np.array([140.0, 150])), dict(causal=True)], ids=str)
def test_padding_may_hold_anything(options):
    inputs, head = [rounded(x, np.float16) for x in sequences(2, 1, 150, 150, 8, 8)], normal(2, 1, 150, 8)
    head[0, :, 140:] = 0
    with mx.cpu():
        want = results(spelled_out, inputs, "float64", rounded(head, np.float16), **options)
    for each, odd in zip(inputs, (np.nan, np.inf, np.nan), strict=True):
        each[0, :, 140:] = odd
    got = results(nd.scaled_dot_product_attention, inputs, "float16", head, **options)
    got[0][0, :, 140:] = want[0][0, :, 140:]
    assert_close(got, want, np.float16)


def test_kernels_that_give_other_results_are_not_used(monkeypatch):
    class Wrong(Family):
        def run(self, name, like, blocks, *args):
            like[:] = 3

    monkeypatch.setattr(attention, "_REDOING_BLOCKS", 0)
    monkeypatch.setitem(attention._ON_TENSOR_CORES, (64, False), Wrong("attention_mma", ()))
    with pytest.warns(RuntimeWarning, match="runs without them"):
        assert_close(*both(np.float16, sequences(1, 1, 5, 7, 8, 8)), np.float16)
