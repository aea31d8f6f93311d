"""The kernels on seeded random shapes that are large enough for tiles, blocks and threads."""

import functools

import numpy as np
import pytest

from ndgrad import autograd, nd
from ndgrad._cpu.elementwise import allow_streaming
from tests.core.support import assert_values, variable

LENGTHS = [1, 2, 3, 5, 16, 17, 63, 64, 130, 257, 2100, 9000]
every_seed = pytest.mark.parametrize("seed", range(40))


def random_shape(random):
    while True:
        shape = tuple(int(each) for each in random.choice(LENGTHS, random.integers(1, 5)))
        if np.prod(shape) < 400_000:
            return shape


def random_array(random, shape):
    host = random.integers(-9, 9, shape).astype(random.choice(["float32", "float64", "float16", "int8", "int64"]))
    return host, nd.array(host, dtype=host.dtype)


@every_seed
def test_broadcasting_and_transposing(seed):
    random = np.random.default_rng(seed)
    shape = random_shape(random)
    host, x = random_array(random, tuple(np.where(random.random(len(shape)) < 0.25, 1, shape)))
    other = random.integers(-9, 9, np.where(random.random(len(shape)) < 0.4, 1, shape)).astype(host.dtype)
    assert_values(x - nd.array(other, dtype=host.dtype), host - other)
    axes = tuple(random.permutation(len(shape)))
    assert_values(nd.transpose(x, axes), host.transpose(axes))


@every_seed
def test_reductions_and_scans(seed):
    random = np.random.default_rng(seed)
    host, x = random_array(random, random_shape(random))
    axes = tuple(random.permutation(host.ndim)[: random.integers(1, host.ndim + 1)])
    wide = host.astype("float64" if host.dtype.kind == "f" else "int64")
    assert_values(x.sum(axes, keepdims=True), wide.sum(axes, keepdims=True).astype(host.dtype))
    assert_values(x.min(axes, keepdims=True), host.min(axes, keepdims=True))
    assert_values(x.argmax(axes[0], keepdims=True), host.argmax(axes[0], keepdims=True))
    assert_values(nd.cumsum(x, axes[0]), wide.cumsum(axes[0]).astype(host.dtype))


@every_seed
def test_products_of_factors_near_both_ends_of_the_range(seed):
    random = np.random.default_rng(seed)
    shape, dtype = random_shape(random), ["float32", "float64"][seed % 2]
    axis = int(random.integers(len(shape)))
    # Powers of two that cancel along the axis: the exact answers are powers of two as well.
    half = random.integers(-120, 120, shape) * (8 if dtype == "float64" else 1)
    exponents = random.permuted(np.concatenate([half, -half], axis), axis=axis)
    x = variable(2.0**exponents, dtype=dtype)
    with autograd.record():
        product = x.prod(axis)
    product.backward()
    assert (product.asnumpy() == 1).all()
    assert_values(x.grad, 2.0**-exponents, rtol=0)


@every_seed
def test_take_and_its_gradient(seed):
    random = np.random.default_rng(seed)
    shape = random_shape(random)
    axis = int(random.integers(len(shape)))
    host, index = random.integers(-9, 9, shape), random.integers(shape[axis], size=shape[axis] + 1)
    x, head = variable(host), random.integers(-9, 9, host.take(index, axis).shape)
    with autograd.record():
        taken = nd.take(x, nd.array(index), axis)
    taken.backward(nd.array(head))
    expected = np.zeros(shape)
    np.add.at(expected, (slice(None),) * axis + (index,), head)
    assert_values(taken, host.take(index, axis))
    assert_values(x.grad, expected)


@pytest.mark.cpu_only
@pytest.mark.parametrize("cols", [100, 257, 2051, 70001])
def test_results_that_outgrow_the_cache(cols, request):
    request.addfinalizer(functools.partial(allow_streaming, allow_streaming(True)))
    random = np.random.default_rng(cols)
    x, row = (random.random(shape, "float32") for shape in ((4_300_000 // cols + 1, cols), cols))
    a, b = nd.array(x), nd.array(row)
    assert np.array_equal((a - b).asnumpy(), x - row)
    assert np.array_equal((a[:, :1] * a).asnumpy(), x[:, :1] * x)
    assert np.array_equal(nd.clip(a[1:], 0.25, 0.5).asnumpy(), x[1:].clip(0.25, 0.5))
