"""Functions whose work is cut into pieces or rounds, on inputs that take several."""

import numpy
import pytest

import ndgrad as mx
from ndgrad import np
from ndgrad._ops.np import convolution
from tests.optable.spec import normal

pytestmark = pytest.mark.numpy_mode


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_convolution_in_blocks(mode, monkeypatch):
    monkeypatch.setattr(convolution, "_MOST_OUTPUTS", 100)
    monkeypatch.setattr(convolution, "_MOST_DEPTH", 4)
    a, v = normal(350), normal(123)
    x, taps = np.array(a), np.array(v)
    x.attach_grad()
    with mx.autograd.record():
        result = np.convolve(x, taps, mode)
    result.backward()
    numpy.testing.assert_allclose(result.asnumpy(), numpy.convolve(a, v, mode), atol=1e-12)
    slopes = [numpy.convolve(unit, v, mode).sum() for unit in numpy.eye(350)]
    numpy.testing.assert_allclose(x.grad.asnumpy(), slopes, atol=1e-12)


def test_unique_rows_that_differ_late():
    rows = numpy.zeros((6, 37), "int32")
    rows[[0, 2, 3, 5], [36, 36, 17, 35]] = 1, 1, -1, 2
    for got, want in zip(np.unique(np.array(rows), True, axis=0), numpy.unique(rows, True, axis=0), strict=True):
        numpy.testing.assert_array_equal(got.asnumpy(), want)


def test_small_weights_are_not_lost_beside_a_large_one():
    weights = np.array([2**24] + [1] * 1000)
    assert np.bincount(np.zeros(1001, dtype="int64"), weights).tolist() == [2**24 + 1000]


@pytest.mark.parametrize("shape", [(40_001,), (3, 20_000), (900, 50)])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "bool"])
def test_sorting_and_extremes_where_threads_share_the_work(shape, dtype):
    host = numpy.random.default_rng(0).normal(0, 30, shape).astype("int8" if dtype == "bool" else dtype).astype(dtype)
    for _ in range(2):
        x = np.array(host)
        for name in "sort", "argmax", "argmin", "any", "all":
            numpy.testing.assert_array_equal(getattr(np, name)(x).asnumpy(), getattr(numpy, name)(host), name)
        host.flat[[-1, 30_000]] = numpy.nan if host.dtype.kind == "f" else 127
