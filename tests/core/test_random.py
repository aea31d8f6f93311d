"""The generator's bits and state. The distributions are in tests/optable/random.py."""

import collections
import hashlib
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndgrad as mx
from tests.core.support import BUILT_SETS
from tests.optable.random import assert_follows, normal_cdf

nd = mx.nd


def philox(counter, key):
    (a, b, c, d), (k0, k1) = counter, key
    for _ in range(10):
        (high0, low0), (high1, low1) = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
        a, b, c, d = high1 ^ b ^ k0, low1, high0 ^ d ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return a, b, c, d


def run(code, **environment):
    command = [sys.executable, "-c", f"import ndgrad as mx\n{code}"]
    return subprocess.run(command, env=os.environ | environment, check=True, capture_output=True, text=True).stdout


def draws(ctx=None):
    return nd.random.uniform(shape=4, ctx=ctx).asnumpy().tolist()


def test_the_reference_gives_the_published_answers():
    assert philox((0,) * 4, (0, 0)) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    assert philox((2**32 - 1,) * 4, (2**32 - 1,) * 2) == (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)


@pytest.mark.parametrize("seed", [0, 0xFEDCBA9876543210, -1])
def test_draws_are_philox_words(seed):
    def words(call):
        key = divmod(seed % 2**64, 2**32)[::-1]
        return np.array([philox((block, 0, call, 0), key) for block in range(300)], "<u4").ravel()

    mx.random.seed(seed)
    whole = nd.random.randint(-(2**63), 2**63, 600, "int64").asnumpy()
    assert np.array_equal(whole ^ np.int64(-(2**63)), words(0).view("<i8"))
    assert np.array_equal(nd.random.uniform(shape=1200).asnumpy(), (words(1) >> 8) / 2**24)
    assert np.array_equal(nd.Dropout(nd.array(np.ones(1200)), 0.25, "always").asnumpy() > 0, words(2) >= 2**30)


@pytest.mark.parametrize("name", ["uniform", "normal", "exponential", "gamma", "poisson"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_short_draw_is_the_start_of_a_long_one(name, dtype):
    def first(count):
        mx.random.seed(3)
        return getattr(mx.random, name)(0.3, shape=count, dtype=dtype).asnumpy()

    long = first(1100)
    for count in 1, 2, 7, 33, 513:
        assert np.array_equal(first(count), long[:count])


def print_digest():
    mx.random.seed(11)
    size = 150001
    x = mx.random.uniform(shape=size)
    exact = [x, mx.random.randint(0, 3 * 2**61, size, "int64"), nd.Dropout(x, mode="always"), nd.shuffle(x)]
    rounded = [mx.random.normal(1, 3, size), mx.random.gamma(0.5, 1, 5000), mx.random.poisson(40, 5000)]
    print(hashlib.sha256(b"".join(each.asnumpy().tobytes() for each in exact + rounded)).hexdigest())


@pytest.mark.cpu_only
def test_threads_and_instruction_sets_agree():
    code = "from tests.core.test_random import print_digest; print_digest()"
    assert len({run(code, OMP_NUM_THREADS=str(count)) for count in (1, 2, 5)}) == 1
    assert len({run(code, NDGRAD_ISA=name) for name in BUILT_SETS}) == 1


def test_unseeded_runs_differ_and_numpy_random_is_not_imported():
    code = "print(mx.random.randint(0, 2**62, dtype='int64').asscalar())"
    assert run(code) != run(code)
    probe = "import sys; print('numpy.random' in sys.modules)"
    by_numpy = subprocess.check_output([sys.executable, "-c", f"import numpy; {probe}"], text=True)
    assert run(f"mx.random.normal(); {probe}") == by_numpy


def test_contexts_have_streams_of_their_own():
    mx.random.seed(1)
    first, other = draws(), draws(mx.cpu(1))
    assert first != other
    mx.rnd.seed(np.int64(1))
    assert (draws(mx.cpu(1)), draws()) == (other, first)
    second = draws()
    mx.random.seed(1)
    draws()
    mx.random.seed(1, mx.cpu(1))
    assert (draws(mx.cpu(1)), draws()) == (first, second)


@pytest.mark.parametrize("arguments", [(1.5,), ("1",), (1, "everywhere")])
def test_a_bad_seed_is_refused(arguments):
    with pytest.raises(ValueError, match=r"seed_state|everywhere"):
        mx.random.seed(*arguments)


def test_python_threads_never_share_a_draw():
    mx.random.seed(2)
    in_turn = sorted(draws() for _ in range(800))
    mx.random.seed(2)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: draws(), range(800))) == in_turn


def test_forked_children_differ_repeatably():
    code = """
import os
mx.random.seed(4)
for _ in range(2):
    mx.random.seed(0, mx.cpu(1))
    if os.fork() == 0:
        print(mx.random.uniform().asscalar(), flush=True)
        os._exit(0)
    os.wait()
    print(mx.random.uniform().asscalar(), flush=True)
"""
    lines = run(code).split()
    assert len(set(lines)) == 4
    assert run(code).split() == lines
    mx.random.seed(4)
    assert [str(mx.random.uniform().asscalar()) for _ in range(2)] == lines[1::2]


def test_refused_calls_and_idle_dropout_draw_nothing():
    mx.random.seed(5)
    want, x = draws(), nd.array([1, 2])
    mx.random.seed(5)
    for refused in [
        lambda: mx.random.normal(0, -1),
        lambda: mx.random.normal(x, -x),
        lambda: mx.random.uniform(2, 1),
        lambda: mx.random.uniform(x, -x),
        lambda: mx.random.negative_binomial(shape=3, out=x),
        lambda: mx.random.uniform(shape=(2**40, 2**20)),
        lambda: nd.shuffle(x, out=x[:1]),
        lambda: nd.Dropout(x.astype("int32"), mode="always"),
    ]:
        with pytest.raises(mx.MXNetError):
            refused()
    assert nd.Dropout(x).asnumpy().tolist() == [1, 2]
    assert draws() == want


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_uniform_never_gives_high(dtype):
    low, step = 1, float(np.finfo(dtype).eps)
    for wrap in float, lambda end: nd.array([end], dtype=dtype):
        values = mx.random.uniform(wrap(low), wrap(low + 2 * step), 2000, dtype).asnumpy()
        assert set(values.ravel().tolist()) == {low, low + step}
    most = float(np.finfo(dtype).max)
    assert_follows(mx.random.uniform(-most, most, 5000, dtype).asnumpy().astype(float) / most, lambda x: (x + 1) / 2)


def test_normal_has_its_tails_and_independent_pairs():
    mx.random.seed(6)
    x = mx.random.normal(shape=2_000_000).asnumpy().astype(float)
    assert_follows(x, normal_cdf)
    assert abs((np.abs(x) > 4).sum() - 126.7) < 6 * 11.3
    assert_follows(np.arctan2(x[::2], x[1::2]), lambda angle: angle / (2 * np.pi) + 0.5)


@pytest.mark.parametrize("name", ["poisson", "gamma"])
@pytest.mark.parametrize("mean", [1e9, 1e16, 1e18, 1e24])
def test_a_huge_mean_keeps_its_spread(name, mean):
    mx.random.seed(8)
    values = getattr(mx.random, name)(mean, shape=100000, dtype="float64").asnumpy()
    assert_follows((values - mean) / mean**0.5, normal_cdf)


def test_every_permutation_is_as_likely():
    mx.random.seed(9)
    x = nd.array([0, 1, 2])
    counts = collections.Counter(tuple(nd.shuffle(x).asnumpy()) for _ in range(3000))
    assert len(counts) == 6
    assert all(abs(count - 500) < 100 for count in counts.values())


def test_out_gives_the_shape_and_dtype():
    out = nd.array(np.full((2, 3), -1), dtype="float64")
    assert mx.random.uniform(2, 3, out=out) is out
    assert (out.asnumpy() >= 2).all()
    mx.random.normal(nd.array([5, 9]), nd.array([0, 0]), shape=3, out=out)
    assert out.asnumpy().tolist() == [[5] * 3, [9] * 3]
    mx.random.randn(loc=4, scale=0, out=out)
    assert (out.asnumpy() == 4).all()
    mx.random.multinomial(nd.array([[0, 1], [1, 0]]), 3, out=out)
    assert out.asnumpy().tolist() == [[1] * 3, [0] * 3]


def test_backward_refuses_the_shape_of_a_gamma():
    alpha = nd.array([2.0])
    alpha.attach_grad()
    with mx.autograd.record():
        y = mx.random.gamma(alpha, alpha)
    with pytest.raises(mx.MXNetError, match="no gradient with respect to alpha"):
        y.backward()


def test_samplers_can_be_sent_to_workers():
    for name in nd.random.__all__:
        assert pickle.loads(pickle.dumps(getattr(nd.random, name))) is getattr(nd.random, name)
