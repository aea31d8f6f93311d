"""What the rows of `np.random` cannot say."""

import collections
import itertools
import math

import numpy as onp
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, np, npx
from tests.optable.spec import normal

pytestmark = pytest.mark.numpy_mode
random = np.random


@pytest.fixture(autouse=True)
def seeded():
    random.seed(3)


def variable(values, dtype="float32"):
    array = np.array(values, dtype=dtype)
    array.attach_grad()
    return array


def test_every_seed_function_restarts_the_same_stream():
    first = random.rand(5).tolist()
    assert random.rand(5).tolist() != first
    for seed in random.seed, npx.random.seed, mx.random.seed:
        seed(onp.int64(3))
        assert random.rand(5).tolist() == first
    random.seed()
    assert random.rand(5).tolist() != first


@pytest.mark.parametrize("seed, kind", [(-1, ValueError), (2**64, ValueError), (1.5, TypeError), ("1", TypeError)])
def test_bad_seeds(seed, kind):
    with pytest.raises(kind, match="seed must be"):
        random.seed(seed)


def test_a_call_that_fails_uses_up_no_draws():
    wanted, out = random.rand(4).tolist(), np.ones(3)
    random.seed(3)
    for call in lambda: random.laplace(size=4, out=out), lambda: random.poisson(300, dtype="int8"):
        with pytest.raises(ValueError):
            call()
    assert (random.rand(4).tolist(), out.tolist()) == (wanted, [1, 1, 1])


def test_out_gives_the_dtype_and_is_never_filled_with_one_draw():
    out = np.zeros(50, dtype="float64")
    assert random.uniform(0, 1, 50, None, None, out) is out
    assert (out != out.astype("float32")).all()
    with pytest.raises(ValueError, match="shape"):
        random.normal(out=out)


def test_ctx_places_the_result():
    other, given = mx.cpu(1), np.array([0.5, 0.5])
    draws = [random.normal(given, ctx=other), random.rand(2, ctx=other), random.gamma(given, ctx=other)]
    draws += [random.choice(given, p=given, ctx=other), random.multinomial(2, given, ctx=other)]
    draws += [random.permutation(given, ctx=other), random.randint(3, ctx=other), random.normal(given.copyto(other))]
    assert {each.ctx for each in draws} == {other}


REFUSED = dict(
    shape=random.gamma,
    df=random.chisquare,
    a=lambda x: random.beta(x, 2),
    b=lambda x: random.beta(2, x),
    lam=lambda x: random.poisson(x),
    prob=npx.random.bernoulli,
    logit=lambda x: npx.random.bernoulli(logit=x),
    p=lambda x: random.choice(2, 3, p=x),
    pvals=lambda x: random.multinomial(5, x),
    low=lambda x: random.randint(x, 5),
)


@pytest.mark.parametrize("name", REFUSED)
def test_backward_refuses_a_parameter_that_has_no_gradient(name):
    x = variable([0.25, 0.75])
    x.grad[...] = 7
    with autograd.record():
        draws = REFUSED[name](x)
    with pytest.raises(mx.MXNetError, match=rf"no gradient with respect to {name}; use detach"):
        draws.backward()
    assert x.grad.tolist() == [7, 7]


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize(
    "draw",
    [
        lambda F, x: F.np.random.poisson(x),
        lambda F, x: F.np.random.choice(x, 2, p=x),
        lambda F, x: F.npx.random.bernoulli(x, dtype="bool"),
    ],
)
def test_no_later_use_turns_the_refusal_into_zeros(draw, hybridize):
    block, x = gluon.nn.HybridLambda(lambda F, x: draw(F, x) * x), variable([0.25, 0.75])
    block.hybridize(hybridize)
    with autograd.record():
        result = block(x)
    with pytest.raises(mx.MXNetError, match="gradient"):
        result.backward()


def test_a_drawn_position_may_index_its_own_probabilities():
    p = variable([0.25, 0.75])
    with autograd.record():
        action = random.choice(2, p=p)
        score = np.log(p[action])
    score.backward()
    assert p.grad.tolist() == pytest.approx([[4, 0], [0, 4 / 3]][int(action)])


def test_gamma_is_differentiable_in_its_scale():
    scale = variable([2, 3])
    with autograd.record():
        draws = random.gamma(np.array([0.5, 4]), scale, (5, 2))
    draws.backward()
    onp.testing.assert_allclose(scale.grad.asnumpy(), (draws / scale).sum(0).asnumpy(), 1e-6)


def test_the_gradient_of_a_covariance_is_right_on_average():
    weights, cov = normal(3, 3), variable([[2, 0.5, -1], [0.5, 2, 0], [-1, 0, 3]])
    with autograd.record():
        draws = random.multivariate_normal(np.zeros(3), cov, 100000)
        expected = (draws @ np.array(weights, dtype="float32") * draws).sum(1).mean()  # the trace of weights @ cov
    expected.backward()
    onp.testing.assert_allclose(cov.grad.asnumpy(), (weights + weights.T) / 2, atol=0.03)


def test_a_singular_covariance_keeps_draws_in_its_span_and_has_no_gradient():
    mean, cov = variable([1, 0, 5]), variable([[1, 2, 0], [2, 4, 0], [0, 0, 0]])
    with autograd.record():
        draws, moved = random.multivariate_normal(mean, cov, 50), random.multivariate_normal(mean, cov.detach(), 50)
    x, y, z = draws.asnumpy().T
    onp.testing.assert_allclose([y, z], [2 * (x - 1), [5] * 50], atol=1e-5)
    with pytest.raises(mx.MXNetError, match="singular cov"):
        draws.backward()
    moved.backward()
    assert mean.grad.tolist() == [50] * 3


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_smooth_kernel_at_very_unequal_scales(dtype):
    points, scales = onp.linspace(0, 5, 30), onp.logspace(-4, 4, 30)
    kernel = onp.exp(-(onp.subtract.outer(points, points) ** 2) / 2)
    draws = random.multivariate_normal(np.zeros(30), np.array(kernel * onp.outer(scales, scales), dtype=dtype), 10000)
    onp.testing.assert_allclose(onp.cov((draws.asnumpy() / scales).T), kernel, atol=0.08)


def test_check_valid_and_tol():
    cov = [[1, 1.01], [1.01, 1]]
    with pytest.warns(RuntimeWarning, match="semidefinite"):
        random.multivariate_normal([0, 0], cov, check_valid="warn")
    for leave in dict(check_valid="ignore"), dict(tol=0.1):
        assert np.isfinite(random.multivariate_normal([0, 0], cov, **leave)).all()


@pytest.mark.parametrize("p", [None, [0.6, 0.3, 0.1]])
def test_draws_without_replacement_come_in_the_order_of_successive_ones(p):
    trials, chances = 400, p or [1 / 3] * 3
    seen = collections.Counter(tuple(random.choice(3, 2, False, p).tolist()) for _ in range(trials))
    for first, second in itertools.permutations(range(3), 2):
        mean = trials * chances[first] * chances[second] / (1 - chances[first])
        assert abs(seen[first, second] - mean) < 4 * math.sqrt(mean)


def test_degenerate_and_extreme_parameters():
    zeros = random.gamma(0, size=9), random.gamma(2, 0, 9), random.weibull(0, 9), random.poisson(0, 9)
    assert not any(each.any() for each in zeros)
    assert random.uniform(2, np.array([2, 2])).tolist() == random.normal(2, 0, 2).tolist() == [2, 2]
    assert float(random.beta(1e-5, 3e-5, 4000).mean()) == pytest.approx(0.25, abs=0.04)
    assert random.uniform(np.ones(1), 1.002, 999, "float16").max() < np.array(1.002, dtype="float16")


def test_shuffle_moves_rows_in_place_also_through_a_view():
    x = np.arange(80).reshape(40, 2)
    rows = x.tolist()
    assert random.shuffle(x[10:]) is None
    assert x.tolist()[:10] == rows[:10]
    assert sorted(x.tolist()) == rows != x.tolist()


@pytest.mark.parametrize("kind", [list, onp.array])
def test_shuffle_takes_host_sequences(kind):
    items = kind(range(30))
    random.shuffle(items)
    assert sorted(items) == list(range(30)) != list(items)


def test_shuffle_refuses_what_it_cannot_change():
    for x in (1, 2), 3, np.array(1):
        with pytest.raises(TypeError, match="shuffle needs"):
            random.shuffle(x)


def test_a_hybridized_block_draws_what_the_eager_one_does():
    class Noisy(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            noise = F.np.random.normal(x, x) + F.np.random.randint(5) + F.np.random.choice(x, 3)
            return noise * F.npx.random.bernoulli(0.9, size=3) + F.np.random.lognormal(x) * F.np.random.rand(3)

    def run(block):
        x = variable([1, 2, 3])
        random.seed(5)
        with autograd.record():
            first, second = block(x), block(x)
        first.backward()
        return first.tolist(), second.tolist(), x.grad.tolist()

    block = Noisy()
    first, second, gradient = run(block)
    block.hybridize()
    assert run(block) == (first, second, gradient)
    assert first != second
