"""The ordering kernel at each of its thresholds, on values that stress a sort by leading bits."""

import os
import subprocess
import sys

import numpy as np
import pytest

import ndgrad as mx
from tests.optable.sort import argsort


def patterns(length, dtype):
    rng = np.random.default_rng(length)
    bits = np.frombuffer(rng.bytes(length * np.dtype(dtype).itemsize), dtype)
    outlier = rng.integers(0, 100, length).astype(dtype)
    outlier[length // 2] = (np.finfo if bits.dtype.kind == "f" else np.iinfo)(dtype).max
    rising = np.sort(bits)
    return np.stack([bits, rising, rising[::-1], outlier, np.ones(length, dtype), rng.choice(bits[:3], length)])


def assert_ordered(x, counts):
    for is_ascend in True, False:
        want = argsort(x, is_ascend=is_ascend)
        for k in counts:
            got = mx.nd.topk(mx.nd.array(x, dtype=x.dtype), k=k, is_ascend=is_ascend, dtype="int64")
            assert np.array_equal(got.asnumpy(), want[..., :k]), (x.shape, k, is_ascend)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int64", "int32", "int8", "uint8"])
def test_every_length_and_count(dtype):
    for length in [*range(1, 20), 31, 32, 33, 47, 48, 49, 63, 64, 65, 95, 96, 97, 257, 1000, 9001]:
        assert_ordered(patterns(length, dtype), {1, min(5, length), length // 7 + 1, length // 2 + 1, length})


def check_long_rows():
    for dtype in "float32", "int64":
        for row in patterns(20011, dtype):
            assert_ordered(row, [3, 4000, row.size])
        assert_ordered(patterns(17000, dtype)[:2], [9000])


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_threads_share_a_long_row(threads):
    code = "from tests.core.test_sort import check_long_rows; check_long_rows()"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"OMP_NUM_THREADS": str(threads)}, check=True)


def test_the_first_of_a_tie_takes_the_gradient():
    x = mx.nd.array([1, 3, 3, 3])
    x.attach_grad()
    with mx.autograd.record():
        top = x.topk(k=2, ret_typ="value")
    top.backward(mx.nd.array([5, 7]))
    assert x.grad.asnumpy().tolist() == [0, 5, 7, 0]


def test_a_value_on_a_rounded_edge_is_in_the_bin_that_starts_there():
    counts, _ = mx.nd.histogram(mx.nd.array(np.arange(1, 10) / 10), 10, (0, 1))
    assert counts.asnumpy().tolist() == [0] + [1] * 9


def test_histogram_edges_neither_wrap_nor_overflow():
    counts, edges = mx.nd.histogram(mx.nd.array([1, 200], dtype="uint8"), 2, (0, 256))
    assert (counts.asnumpy().tolist(), edges.asnumpy().tolist()) == ([1, 1], [0, 128, 256])
    with pytest.raises(ValueError, match="width"):
        mx.nd.histogram(mx.nd.array([1], dtype="float64"), 2, (-1e308, 1e308))
