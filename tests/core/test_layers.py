"""What the operator table cannot say about activations, softmax, the norms and pooling."""

import os
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from ndgrad import autograd, nd
from tests.optable.spec import normal, uniform


def leaf(values, dtype="float64"):
    array = nd.array(values, dtype=dtype)
    array.attach_grad()
    return array


def batch_norm(x, gamma, beta, **params):
    moving = [nd.array(uniform(0.5, 2, x.shape[1], key=key), dtype=x.dtype) for key in (1, 2)]
    return nd.BatchNorm(x, gamma, beta, *moving, fix_gamma=False, **params)


FUSED = {
    "softmax": lambda x, gamma, beta: nd.softmax(x * 2, axis=1, temperature=3),
    "log_softmax": lambda x, gamma, beta: nd.log_softmax(x, axis=1, temperature=-2),
    "layer_norm": lambda x, gamma, beta: nd.LayerNorm(x, gamma, beta, axis=1),
    "batch_norm": batch_norm,
    "fixed_batch_norm": lambda *inputs: batch_norm(*inputs, use_global_stats=True),
}


@pytest.mark.parametrize("shape", [(5, 7), (70, 37), (3, 19, 45)])
@pytest.mark.parametrize("name", FUSED)
def test_backward_kernel_agrees_with_its_composition(name, shape):
    inputs = [leaf(normal(*shape)), leaf(normal(shape[1])), leaf(normal(shape[1], key=1))]
    wanted = inputs if "norm" in name else inputs[:1]
    with autograd.record():
        out = FUSED[name](*inputs)
    head = nd.array(normal(*shape, key=2), dtype="float64")
    fused, composed = (autograd.grad(out, wanted, head, retain_graph=True, create_graph=flag) for flag in (False, True))
    for got, want in zip(fused, composed, strict=True):
        np.testing.assert_allclose(got.asnumpy(), want.asnumpy(), rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_moving_statistics_move_in_forward_when_training(dtype):
    values = (3 + normal(6, 2, 5)).astype(dtype)
    x, gamma, beta = leaf(values, dtype), leaf([2, 3], "float32"), leaf([0, 1], "float32")
    mean, variance = nd.array([1, 2]), nd.array([3, 4])
    gamma.grad[:] = 7
    nd.BatchNorm(x, gamma, beta, mean, variance)
    with autograd.record():
        nd.BatchNorm(x, gamma, beta, mean, variance, use_global_stats=True)
        nd.BatchNorm(x[:0], gamma, beta, mean, variance)
        assert (mean.asnumpy().tolist(), variance.asnumpy().tolist()) == ([1, 2], [3, 4])
        out = nd.BatchNorm(x, gamma, beta, mean, variance, momentum=0.75)
    wide = values.astype("float64")
    for _ in range(2):
        np.testing.assert_allclose(mean.asnumpy(), 0.75 * np.array([1, 2]) + 0.25 * wide.mean((0, 2)), rtol=1e-6)
        np.testing.assert_allclose(variance.asnumpy(), 0.75 * np.array([3, 4]) + 0.25 * wide.var((0, 2)), rtol=1e-6)
        out.backward(retain_graph=True)
    assert gamma.grad.asnumpy().tolist() == [0, 0]
    assert gamma.asnumpy().tolist() == [2, 3]
    assert beta.grad.asnumpy().tolist() == [30, 30]


def test_backward_uses_the_statistics_that_forward_saw():
    x, one, mean, variance = leaf([[1], [5]]), leaf([1]), nd.zeros(1, dtype="float64"), nd.full(1, 16, dtype="float64")
    with autograd.record():
        out = nd.BatchNorm(x, one, one, mean, variance, eps=0, use_global_stats=True)
        nd.BatchNorm(x, one, one, mean, variance, momentum=0)
    out.backward()
    assert variance.asscalar() == 4
    assert x.grad.asnumpy().tolist() == [[0.25], [0.25]]


@pytest.mark.parametrize("shape", [(3, 1001), (3, 50, 21)])
def test_constant_data_normalises_to_zero(shape):
    x, gamma, beta = nd.full(shape, 12345.678), nd.ones(shape[1]), nd.zeros(shape[1])
    with autograd.train_mode():
        for name in ("layer_norm", "batch_norm"):
            assert not FUSED[name](x, gamma, beta).asnumpy().any()


def test_rrelu_draws_one_slope_for_each_element_and_keeps_it_for_backward():
    x = leaf(np.tile([-2, 3], (4000, 1)))
    with autograd.record():
        out = nd.LeakyReLU(x, act_type="rrelu", lower_bound=0.25, upper_bound=0.75)
    out.backward()
    slopes = x.grad.asnumpy()
    np.testing.assert_array_equal(out.asnumpy(), slopes * x.asnumpy())
    assert (slopes[:, 1] == 1).all()
    np.testing.assert_allclose(np.quantile(slopes[:, 0], [0, 0.25, 0.5, 1]), [0.25, 0.375, 0.5, 0.75], atol=0.02)


def test_a_window_of_padding_has_no_winner():
    x = leaf([[[1, 2]]], "float32")
    with autograd.record():
        out = nd.Pooling(x, kernel=(2,), stride=(2,), pad=(2,))
    out.backward()
    lowest = np.finfo("float32").min
    assert out.asnumpy().tolist() == [[[lowest, 2, lowest]]]
    assert x.grad.asnumpy().tolist() == [[[0, 1]]]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", ["max", "avg", "sum"])
@pytest.mark.parametrize("shape", [(2, 3), (5, 7), (4, 32), (3, 45), (6, 70)], ids=str)
def test_square_windows_pool_as_any_others_do(shape, kind, dtype):
    """They have a loop of their own, which a deep window does not take."""
    values, results = np.round(normal(2, 3, 1, *shape) * 2), []
    values.flat[[0, 1, -2]] = np.nan, np.nan, -np.inf
    for depth in 1, 2:
        x = leaf(np.repeat(values, depth, 2), dtype)
        with autograd.record():
            out = nd.Pooling(x, (1, 2, 2), kind, stride=(1, 2, 2))[:, :, :1]
        out.backward(nd.array(normal(*out.shape), dtype=dtype))
        results.append((out.asnumpy(), x.grad.asnumpy()[:, :, :1]))
    np.testing.assert_equal(*results)


def digest():
    """The bits of results and gradients that are large enough to be shared among threads."""
    layers = [*FUSED.values()]
    pools = [lambda x, *_, kind=kind: nd.Pooling(x, (3,), kind, stride=(2,), pad=(1,)) for kind in ("max", "avg")]
    bits = []
    for shape in [(20011, 10), (5, 40001), (7, 301, 97), (33, 9, 700)]:
        values = normal(*shape), normal(shape[1]), normal(shape[1], key=1)
        for layer in layers + pools * (len(shape) == 3):
            inputs = [leaf(each, "float32") for each in values]
            with autograd.record():
                out = layer(*inputs)
            out.backward(nd.sin(out * 9))
            bits += [zlib.crc32(each.asnumpy()) for each in (out, *[array.grad for array in inputs])]
    return bits


@pytest.mark.cpu_only
def test_results_do_not_depend_on_the_thread_count():
    command = [sys.executable, "-c", f"import {__name__} as tests; print(tests.digest())"]
    root, wanted = Path(__file__).parents[2], str(digest())
    for threads in "1", "2", "5":
        environment = os.environ | {"OMP_NUM_THREADS": threads}
        assert subprocess.check_output(command, cwd=root, env=environment, text=True).strip() == wanted


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_window_of_padding_alone_gives_the_lowest_finite_number(dtype):
    x, lowest = nd.array([[[1, -np.inf, -np.inf, 3]]], dtype=dtype), np.finfo(dtype).min
    x.attach_grad()
    with autograd.record():
        y = nd.Pooling(x, kernel=(2,), pad=(2,))
    y.backward()
    assert y.asnumpy().tolist() == [[[lowest, 1, 1, -np.inf, 3, 3, lowest]]]
    assert x.grad.asnumpy().tolist() == [[[2, 1, 0, 2]]]
    overhanging = nd.Pooling(x, kernel=(1,), stride=(2,), pooling_convention="full")
    assert overhanging.asnumpy().tolist() == [[[1, -np.inf, lowest]]]
