"""Draws are held to their exact distribution functions, by a bound that a right sampler breaks once in 10^8."""

import math

import numpy as np

from tests.optable.spec import EVERY_DTYPE, FLOATS, INTEGERS, NUMBERS, Case, Op, Raises, normal, spaced, uniform

NAN, INF = np.nan, np.inf
MANY = 20011
ONCE = ("float32",)
erf, lgamma = np.vectorize(math.erf), np.vectorize(math.lgamma)


def assert_follows(draws, cdf, discrete=False):
    """The Dvoretzky-Kiefer-Wolfowitz inequality, with room for the rounding to the draws' dtype."""
    values = np.sort(draws.ravel())
    assert np.isfinite(values).all()
    assert not discrete or (values == np.floor(values)).all()
    points = np.unique(values[:: max(1, values.size // 200)])
    after = points if discrete else np.nextafter(points, values.dtype.type(INF))
    before = points - 1 if discrete else np.nextafter(points, values.dtype.type(-INF))
    bound = math.sqrt(math.log(2e8) / (2 * max(values.size, 1)))
    if values.size:
        assert (np.searchsorted(values, points, "right") / values.size - cdf(after.astype(float))).max() < bound
        assert (cdf(before.astype(float)) - np.searchsorted(values, points, "left") / values.size).max() < bound


def gamma_cdf(x, alpha=1, beta=1):
    z, terms = np.maximum(x / beta, 1e-300)[:, None], alpha + np.arange(600)
    return np.exp(terms * np.log(z) - z - lgamma(terms + 1)).sum(1)


def counting(log_mass):
    def cdf(x, *parameters, **named):
        totals = np.cumsum(np.exp(log_mass(np.arange(x.max() + 2), *parameters, **named)))
        return np.where(x < 0, 0, totals[x.astype(int)])

    return cdf


def poisson_mass(n, lam=1):
    return n * math.log(max(lam, 1e-300)) - lam - lgamma(n + 1)


def failures_mass(n, k=1, p=1):
    return lgamma(n + k) - lgamma(n + 1) - lgamma(k) + k * math.log(p) + n * math.log(max(1 - p, 1e-300))


def dispersed_mass(n, mu=1, alpha=1):
    return failures_mass(n, 1 / alpha, 1 / (1 + mu * alpha)) if alpha else poisson_mass(n, mu)


def follows(cdf, discrete=False):
    def check(outputs, *parameters, shape=(), dtype=None, ctx=None, **named):
        [draws] = outputs
        shape = (shape,) if isinstance(shape, int) else shape
        outer = np.broadcast(0, *parameters).shape
        assert draws.shape == (outer + shape or (1,))
        for at in np.ndindex(outer):
            own = [np.broadcast_to(each, outer)[at] for each in parameters]
            assert_follows(draws[at], lambda x, own=own: cdf(x, *own, **named), discrete)

    return check


def like(check):
    return lambda outputs, data, **named: check(outputs, shape=data.shape, **named)


def family(name, cdf, settings, refused, discrete=False, aliases="", slopes=True):
    """The rows of one distribution. `settings` are its parameters, by name."""
    check = follows(cdf, discrete)
    numbers = [Case(**each, shape=MANY, dtype=dtype) for each in settings for dtype in FLOATS[:2]]
    numbers += [Case(), Case(shape=(3, 1, 7)), Case(shape=MANY, dtype="float16"), Case(shape=(0, 3), differs="refused")]
    columns = [np.array(column, float) for column in zip(*[each.values() for each in settings], strict=True)]
    # Where backward refuses a parameter, only float64 runs: the table differentiates every float32 case.
    rough = {} if slopes else dict(smooth=False, dtypes=("float64",))
    inside = [column[:1] * uniform(0.9, 1.1, 2, 3, key=at) for at, column in enumerate(columns)]
    arrays = [
        Case(*columns, shape=MANY, **rough | dict(smooth=False)),
        Case(*inside, **rough),
        Case(*inside, shape=(2, 1), dtype="float64", **rough),
        Case(*[np.zeros((0, 2))] * len(columns), shape=3, differs="refused", **rough),
    ]
    errors = [Raises(text, *values) for text, *values in refused]
    errors += [Raises("dtype", dtype="int32"), Raises("negative", shape=(2, -1))]
    in_arrays = [
        Raises(text, *[[first, value] for first, value in zip(settings[0].values(), values, strict=True)])
        for text, *values in refused
    ]
    likes = [Case(normal(7, 1001), **settings[0], smooth=False), Case(normal(2, 3))]
    rows = [
        Op(f"random_{name} {aliases}", check=check, cases=numbers, errors=errors, dtypes=ONCE),
        Op(f"sample_{name}", check=check, cases=arrays, errors=in_arrays, result_dtype="float32"),
        Op(f"random.{name}_like _internal._random_{name}_like", check=like(check), cases=likes, dtypes=FLOATS),
    ]
    if name != "exponential":
        rows.append(
            Op(f"random.{name}", check=check, cases=[numbers[0], *arrays[:2]], errors=errors, result_dtype="float32")
        )
    return rows


def normal_cdf(x, loc=0, scale=1):
    return (1 + erf((x - loc) / scale / math.sqrt(2))) / 2


def check_integers(outputs, low, high, shape=1, dtype=None):
    assert outputs[0].shape == np.empty(shape).shape
    offsets = [int(each) - low for each in outputs[0].ravel()]
    assert all(0 <= each < high - low for each in offsets)
    for modulus in min(high - low, 3), min(high - low, 100):
        if high - low > 10**6 or (high - low) % modulus == 0:
            assert_follows(
                np.array([each % modulus for each in offsets], float), lambda x, m=modulus: (x + 1) / m, True
            )
    parts = min(high - low, 1000)
    assert_follows(np.array([each * parts // (high - low) for each in offsets], float), lambda x: (x + 1) / parts, True)


def randint(name):
    cases = [
        *[Case(3, 103, shape=MANY, dtype=dtype, differs="refused" if "8" in dtype else None) for dtype in INTEGERS],
        Case(-5, -4),
        Case(0, 2, shape=(2, 0), differs="refused"),
        Case(-(2**31), 2**31, shape=MANY),
        Case(-(2**63), 2**63, shape=MANY, dtype="int64", differs="refused"),
        # Without rejection, one residue modulo 3 would come twice as often as the others.
        Case(-(2**63), 2**62, shape=MANY, dtype="int64"),
    ]
    errors = [
        Raises("above low", 3, 3),
        Raises("fit in int32", 0, 2**31 + 1),
        Raises("integer type", 0, 2, dtype="float32"),
    ]
    return Op(name, check=check_integers, cases=cases, errors=errors, dtypes=ONCE, result_dtype="int32")


def check_dropout(outputs, x, p=0.5, mode=None, axes=(), cudnn_off=None):
    [y] = outputs
    assert y.shape == x.shape
    kept = y != 0
    np.testing.assert_allclose(y[kept] * (1 - p), x[kept], rtol=2e-3 if y.dtype == "float16" else 1e-6)
    for axis in axes:
        assert (kept == kept.take([0], axis)).all()
        kept = kept.take([0], axis)
    assert_follows(kept.astype(float), lambda x: np.select([x < 0, x < 1], [0, p], 1), True)


def check_choices(outputs, weights, shape=(), get_prob=False, dtype=None):
    shape = (shape,) if isinstance(shape, int) else shape
    assert [each.shape for each in outputs] == [weights.shape[:-1] + shape or (1,)] * (1 + get_prob)
    for at in np.ndindex(weights.shape[:-1]):
        row, chosen = weights[at], outputs[0][at].astype(int)
        assert (row[chosen] > 0).all()
        sums = np.append(np.cumsum(row) / row.sum(), 0)
        assert_follows(np.array(chosen, float), lambda x, sums=sums: sums[x.astype(int)], True)
        if get_prob:
            np.testing.assert_allclose(outputs[1][at], np.log(row[chosen]), rtol=2e-3)


def chances(*shape):
    weights = uniform(0.1, 1, *shape)
    return weights / weights.sum(-1, keepdims=True)


def multinomial(name):
    cases = [
        Case(chances(5)),
        Case(chances(2, 3, 4), get_prob=True),
        Case(chances(2, 3), shape=(4, 2), get_prob=True, dtype="float64"),
        Case(chances(3, 201), shape=MANY, dtype="uint8", smooth=False),
        Case([[0, 0.25, 0, 0.75, 0], [0, 0, 0, 0, 1]], shape=MANY, smooth=False),
        Case([[1]], shape=3),
        Case([2, 6], shape=MANY, dtypes=NUMBERS, smooth=False, differs="does not normalise"),
        Case(np.zeros((0, 3)), shape=2, get_prob=True, differs="refused"),
    ]
    errors = [
        Raises("not negative", [0.5, -0.5, 1]),
        Raises("got nan", [NAN, 1]),
        Raises("sum", [[1, 0], [0, 0]]),
        Raises("at least one", np.zeros((2, 0))),
        Raises("negative", [1], shape=(-1, -1)),
        Raises("int8 cannot hold", np.arange(200.0) // 199, dtype="int8"),
    ]

    def dtypes(tested, get_prob=False, dtype="int32", **_):
        return [dtype, tested][: 1 + get_prob]

    return Op(name, check=check_choices, cases=cases, errors=errors, result_dtype=dtypes)


def check_shuffle(outputs, x):
    assert outputs[0].shape == x.shape
    assert sorted(outputs[0].tolist()) == sorted(x.tolist())
    assert len(np.unique(x)) < 100 or (outputs[0] != x).any()


def check_unique_zipfian(outputs, range_max, shape):
    classes, tries = outputs
    assert classes.shape == shape and tries.shape == shape[:1] and (tries >= shape[1]).all()
    assert all(len(set(row)) == shape[1] for row in classes.tolist())
    assert ((classes >= 0) & (classes < range_max)).all()
    chances = np.diff(np.log1p(np.arange(range_max + 1))) / np.log1p(range_max)
    assert_follows(classes[:, 0], lambda k: np.log(k + 2) / np.log1p(range_max), discrete=True)
    if shape[1] == 2:  # more than n tries means that the first n were all alike
        assert_follows(tries, lambda n: 1 - (chances ** n[:, None]).sum(1), discrete=True)
        second = chances * ((chances / (1 - chances)).sum() - chances / (1 - chances))
        assert_follows(classes[:, 1], lambda k: np.append(0, second).cumsum()[k.astype(int) + 1], discrete=True)


ROWS = [
    Op(
        "_internal._sample_unique_zipfian",
        check=check_unique_zipfian,
        cases=[Case(range_max=bound, shape=shape) for bound, shape in [(4, (MANY, 2)), (20, (3, 20)), (1, (2, 1))]],
        errors=[Raises("from 1 to range_max", range_max=3, shape=shape) for shape in [(2,), (1, 4), (1, 0)]],
        dtypes=ONCE,
        result_dtype="int64",
        compared=False,  # MXNet's does not follow the distribution that it states
    ),
    multinomial("sample_multinomial"),
    multinomial("random.multinomial"),
    Op(
        "shuffle random.shuffle",
        check=check_shuffle,
        cases=[Case(spaced(*shape)) for shape in [(7,), (5, 2, 2), (1, 3), (0, 2), (3, 0), (1001,)]],
        dtypes=EVERY_DTYPE,
    ),
    *family(
        "uniform",
        lambda x, low=0, high=1: np.clip((x - low) / (high - low), 0, 1),
        [dict(low=-2, high=5), dict(low=100, high=101)],
        [("low", NAN, 1), ("high", 0, INF)],
        aliases="uniform",
    ),
    *family(
        "normal",
        normal_cdf,
        [dict(loc=3, scale=2), dict(loc=-1, scale=0.01)],
        [("scale", 0, -1), ("mean", NAN, 1)],
        aliases="normal",
    ),
    *family(
        "exponential", lambda x, lam=1: -np.expm1(-x * lam), [dict(lam=4), dict(lam=0.1)], [("lam", 0), ("lam", NAN)]
    ),
    *family(
        "gamma",
        gamma_cdf,
        [dict(alpha=2.5, beta=3), dict(alpha=0.3, beta=0.5), dict(alpha=200, beta=1)],
        [("alpha", 0, 1), ("beta", 1, -1)],
        slopes=False,
    ),
    *family(
        "poisson",
        counting(poisson_mass),
        [dict(lam=lam) for lam in (3, 0, 9.9, 10, 25, 2000)],
        [("lam", -1), ("lam", INF)],
        True,
    ),
    *family(
        "negative_binomial",
        counting(failures_mass),
        [dict(k=3, p=0.4), dict(k=50, p=0.25)],
        [("k", -1, 0.5), ("p", 1, 0), ("p", 1, 1.5)],
        True,
    ),
    *family(
        "generalized_negative_binomial",
        counting(dispersed_mass),
        [dict(mu=2, alpha=0.3), dict(mu=30, alpha=2), dict(mu=4, alpha=0)],
        [("mu", -1, 1), ("alpha", 1, NAN)],
        True,
    ),
    Op(
        "random.exponential",
        check=follows(lambda x, scale=1: -np.expm1(-x / scale)),
        cases=[Case(4, shape=MANY), Case([0.5, 3], shape=MANY, smooth=False), Case([0.5, 3], shape=2, dtype="float64")],
        errors=[Raises("scale", -1)],
        result_dtype="float32",
    ),
    Op(
        "random.gamma",
        check=follows(gamma_cdf),
        cases=[Case(2.5, [0.5, 3], shape=3, dtype="float64", id="beta", differs="refuses a number with an array")],
    ),
    Op(
        "random.randn",
        check=lambda outputs, *shape, **named: follows(normal_cdf)(outputs, shape=shape, **named),
        cases=[Case(3, 7001), Case(), Case(MANY, loc=2, scale=3, dtype="float64")],
        dtypes=ONCE,
    ),
    randint("random_randint"),
    randint("random.randint"),
    Op(
        "Dropout",
        check=check_dropout,
        cases=[
            Case(uniform(1, 2, 3, 5), train=True),
            Case(uniform(1, 2, 7, 3001), p=0.2, train=True, cudnn_off=True),
            Case(uniform(1, 2, 4099), p=0.9, mode="always"),
            Case(uniform(1, 2, 40, 3, 50, 2), p=0.3, axes=(1, 3), train=True),
            Case(uniform(1, 2, 4, 3), axes=(-1,), train=True, differs="no negative axes"),
            Case(uniform(1, 2, 300), p=0, train=True),
            Case(uniform(1, 2, 300), p=1, train=True, differs="NaN"),
            Case(np.zeros((0, 3)), train=True),
        ],
        errors=[
            Raises("p must", [1], p=1.5),
            Raises("p must", [1], p=NAN),
            Raises("axis 1", [1], axes=(1,)),
            Raises("mode", [1], mode="never"),
        ],
    ),
]
