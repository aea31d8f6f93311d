"""Draws are held to their exact distribution functions, as those of `nd` are."""

import functools
import math

import numpy as np

from tests.optable import spec
from tests.optable.random import MANY, assert_follows, check_integers, counting, gamma_cdf, lgamma, normal_cdf
from tests.optable.random import poisson_mass as poisson
from tests.optable.spec import EVERY_DTYPE, FLOATS, Case, Fixed, Like, Op, normal, spaced, uniform

Raises = functools.partial(spec.Raises, kind=ValueError)  # a row with a check has no reference to ask
ONCE = ("float32",)
# The table differentiates every float32 case, so only float64 runs where backward refuses a parameter.
ROUGH = dict(smooth=False, dtypes=("float64",))


def as_shape(size):
    return () if size is None else (size,) if isinstance(size, int) else tuple(size)


def follows(cdf, discrete=False):
    def check(outputs, *parameters, size=None, batch_shape=None, dtype=None):
        [draws], shape = outputs, np.broadcast(0, *parameters).shape
        assert draws.shape == (as_shape(size) or as_shape(batch_shape) + shape)
        for at in np.ndindex(shape):
            own = [np.broadcast_to(each, shape)[at] for each in parameters]
            with np.errstate(all="ignore"):
                assert_follows(np.asarray(draws[(..., *at)]), lambda x, own=own: cdf(x, *own), discrete)

    return check


def law(name, cdf, settings, refused=(), discrete=False, slopes=True, **others):
    """`settings` are tuples of parameters. Each also runs as an element of arrays."""
    rough, note = {} if slopes else ROUGH, dict(differs=others.pop("differs", None))
    columns = [np.array(column, float) for column in zip(*settings, strict=True)]
    inside = [x[0] * uniform(0.9, 1.1, *shape) for x, shape in zip(columns, [(3,), (2, 1)], strict=False)]
    cases = [
        Case(*settings[0], **note),
        Case(*settings[0], size=(2, 3), **note),
        Case(*inside, **rough, **note),
        Case(*settings[0][:-1], inside[-1], size=(2, 2, 3), **rough, **note),
        Case(*inside, size=(2, 2, 3), dtype="float64", **rough, **note),
        *[Case(*each, size=MANY, dtype=dtype, **note) for each in settings for dtype in FLOATS[:2]],
        Case(*settings[0], size=MANY, dtype="float16", **note),
        Case(*columns, size=(MANY, len(settings)), **rough | dict(smooth=False), **note),
        Case(*[np.zeros((0, 2))] * len(columns), **rough, **note),
    ]
    errors = [Raises(text, *values) for text, *values in refused]
    errors += [Raises(text, *[[each] for each in values]) for text, *values in refused]
    errors += [Raises("negative", *settings[0], size=(2, -1)), Raises("broadcast", *inside, size=(2, 1))]
    errors += [] if discrete else [Raises("dtype", *settings[0], dtype="int32", kind=TypeError)]
    others = dict(check=follows(cdf, discrete), result_dtype="float32") | others
    return Like(f"random.{name}", cases, errors, FLOATS, **others)


def uniform_cdf(x, low=0, high=1):
    return np.clip((x - min(low, high)) / abs(high - low), 0, 1)


def beta_cdf(x, a, b):
    """For a whole `b`, by the negative binomial sum."""
    x, k = np.clip(x, 0, 1)[:, None], np.arange(round(b))
    return (np.exp(lgamma(a + k) - lgamma(k + 1) - math.lgamma(a)) * x**a * (1 - x) ** k).sum(1)


def laplace_cdf(x, loc, scale):
    return 0.5 - np.sign(x - loc) * np.expm1(-abs(x - loc) / scale) / 2


def positive(x):
    return np.maximum(x, 0)


def standard(cdf):
    return lambda outputs, *size, **named: follows(cdf)(outputs, **dict(size=size) | named)


def check_randint(outputs, low, high=None, size=None, dtype=None):
    low, high = np.broadcast_arrays(*((0, low) if high is None else (low, high)))
    assert outputs[0].shape == (as_shape(size) or low.shape)
    for at in np.ndindex(low.shape) if outputs[0].size else ():
        draws = np.asarray(outputs[0][(..., *at)])
        check_integers([draws], int(low[at]), int(high[at]), draws.shape)


def binomial_mass(k, n, p):
    k, rest = np.minimum(k, n), np.where(k > n, -np.inf, 0)
    return rest + lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) + k * math.log(p) + (n - k) * math.log1p(-p)


def check_multinomial(outputs, n, pvals, size=None):
    [counts], chances = outputs, [*pvals[:-1], 1 - sum(pvals[:-1])]
    assert counts.shape == (*as_shape(size), len(pvals))
    assert (counts.sum(-1) == n).all()
    for column, p in zip(np.moveaxis(counts, -1, 0)[..., None], chances, strict=True):
        if not 1e-6 < p < 1 or not n:
            assert (column == round(p) * n).all()
        elif n > 10**6:
            assert_follows(column * 1.0, lambda x, p=p: normal_cdf(x, n * p, math.sqrt(n * p * (1 - p))))
        else:
            assert_follows(column, lambda x, p=p: counting(binomial_mass)(x, n, p), True)


def check_choice(outputs, a, size=None, replace=True, p=None):
    [drawn], a = outputs, np.arange(a) if np.ndim(a) == 0 else np.asarray(a)
    assert drawn.shape == as_shape(size) + a.shape[1:]
    rows = a.tolist()
    places = np.array([rows.index(each) for each in drawn.reshape(-1, *a.shape[1:]).tolist()], int)
    assert p is None or (np.asarray(p)[places] > 0).all()
    if not replace:
        assert len(set(places)) == len(places)
    elif places.size:
        sums = np.cumsum([0, *(np.ones(len(a)) / len(a) if p is None else p)])
        assert_follows(places, lambda x: sums[x.astype(int) + 1], True)


def check_permutation(outputs, x):
    x = np.arange(x) if np.ndim(x) == 0 else x
    assert sorted(outputs[0].tolist()) == sorted(x.tolist())
    assert len(x) < 20 or outputs[0].tolist() != x.tolist()


def check_vectors(outputs, mean, cov, size=None):
    """Every projection of a normal vector is normal."""
    [draws], batch, length = outputs, np.broadcast_shapes(mean.shape[:-1], cov.shape[:-2]), mean.shape[-1]
    assert draws.shape == (*as_shape(size), *batch, length)
    mean, cov = np.broadcast_to(mean, (*batch, length)), np.broadcast_to(cov, (*batch, length, length))
    for at in np.ndindex(batch):
        for way in [*np.eye(length), *normal(4, length)]:
            projected = (draws[(..., *at, slice(None))] - mean[at]) @ way / math.sqrt(way @ cov[at] @ way)
            assert_follows(np.asarray(projected), normal_cdf)


def coin_cdf(x, prob, logit=None):
    return np.where(x < 0, 0, np.where(x < 1, 1 - (1 / (1 + math.exp(-logit)) if prob is None else prob), 1))


def batched(name, cdf):
    cases = [Case(), Case(1, 3, batch_shape=MANY), Case([0, 1], [[3], [2]], batch_shape=(2, 1), dtype="float64")]
    cases += [Case([0, 1], 4, batch_shape=MANY, smooth=False), Case(-1, [1, 2])]
    return Op(f"npx.random.{name}", None, cases, check=follows(cdf), result_dtype="float32")


class Picks(Like):
    """The result has the dtype of the first input, or int64 if that is a number."""

    def expected_dtype(self, dtype, case):
        return getattr(case.host_inputs(dtype)[0], "dtype", "int64")


SHIFTS, NEGATIVE_SCALE = [(1, 2), (-30, 0.5)], [("scale", 0, -1)]
SHAPES = [(2,), (0.7,), (9,)]
COV = np.array([[2, 0.5, -1], [0.5, 2, 0], [-1, 0, 3]])
SIZES = [Case(), Case(size=(2, 0)), Case(size=MANY), Case(size=MANY, dtype="float64")]
LENGTHS = [Case(), Case(2, 3), Case(MANY), Case(MANY, 1, dtype="float64")]

ROWS = [
    law("uniform", uniform_cdf, [(1, 4), (-3, -2), (2, -1)], [("finite", 0, np.inf)]),
    law("normal", normal_cdf, SHIFTS, NEGATIVE_SCALE),
    law("lognormal", lambda x, *p: normal_cdf(np.log(x), *p), [(0.5, 0.3), (-3, 2)], [("sigma", 0, -1)], slack=2),
    law("gumbel", lambda x, loc, scale: np.exp(-np.exp((loc - x) / scale)), SHIFTS, NEGATIVE_SCALE),
    law("logistic", lambda x, loc, scale: 1 / (1 + np.exp((loc - x) / scale)), SHIFTS, NEGATIVE_SCALE),
    law("laplace", laplace_cdf, SHIFTS, NEGATIVE_SCALE),
    law("exponential", lambda x, scale: -np.expm1(-x / scale), SHAPES, [("scale", -1)]),
    law("rayleigh", lambda x, scale: -np.expm1(-((x / scale) ** 2) / 2), SHAPES, [("scale", -1)]),
    law("weibull", lambda x, a: -np.expm1(-(positive(x) ** a)), SHAPES, [("a must", -1)]),
    law("pareto", lambda x, a: 1 - (1 + x) ** -a, SHAPES, [("a must", 0)]),
    law("power", lambda x, a: np.clip(x, 0, 1) ** a, SHAPES, [("a must", 0)]),
    law("gamma", gamma_cdf, [(2, 3), (0.3, 1), (40, 0.1)], [("shape", -1, 1), ("scale", 1, -1)], slopes=False),
    law(
        "chisquare", lambda x, df: gamma_cdf(x, df / 2, 2), SHAPES, [("df", 0)], slopes=False,
        differs="MXNet's graph draws with a scale of 1/2",
    ),
    law(
        "beta", beta_cdf, [(2, 3), (0.2, 1), (30, 8)], [("a must", 0, 1), ("b must", 1, -1)], slopes=False,
        differs="MXNet's graph shares one gamma draw between elements, and gives NaN for small parameters",
    ),
    law("poisson", counting(poisson), [(3,), (0.1,), (200,)], [("lam", -1)], True, False, result_dtype="int64"),
    Like("random.random random.random_sample", SIZES, dtypes=ONCE, check=follows(uniform_cdf)),
    Like("random.standard_normal", SIZES, dtypes=ONCE, check=follows(normal_cdf)),
    Like("random.rand", LENGTHS, dtypes=ONCE, check=standard(uniform_cdf)),
    Like("random.randn", LENGTHS, dtypes=ONCE, check=standard(normal_cdf)),
    batched("uniform_n", uniform_cdf),
    batched("normal_n", normal_cdf),
    Op(
        "npx.random.bernoulli",
        cases=[
            Case(0.3),
            Case(0.3, size=MANY, dtype="int32"),
            Case(None, -1.5, size=MANY),
            Case([0, 0.9, 1], size=(MANY, 3), **ROUGH),
            Case(None, [-np.inf, 0.5], size=(MANY, 2), dtype="int8", **ROUGH),
        ],
        errors=[Raises("either"), Raises("not both", 0.5, 0.5), Raises("from 0 to 1", [1.5])],
        check=follows(coin_cdf, True),
        result_dtype="float32",
    ),
    Like(
        "random.randint",
        [
            Case(5),
            Case(-3, 4, size=(MANY,)),
            Case(-(2**62), 2**62, size=MANY),
            Case(1, 7, size=(2, 3), dtype="int32"),
            Case(0, size=(0, 2)),
            Case(256, size=MANY, dtype="uint8"),
            Case(2, size=MANY, dtype="bool"),
            Case(Fixed([0, -5], "int64"), Fixed([[3], [2**35]], "int64"), size=(MANY, 2, 2)),
            Case(Fixed([3, 128], "int32"), dtype="int8"),
        ],
        [
            Raises("above low", 3, 3),
            Raises("high - low", Fixed([1, 5], "int64"), 5),
            Raises("2 ** 40", Fixed([2**50], "int64")),
            Raises("does not fit", 300, dtype="uint8"),
            Raises("range of uint8", Fixed([300], "int64"), dtype="uint8"),
            Raises("integer type", 3, dtype="float32", kind=TypeError),
        ],
        ONCE,
        check=check_randint,
        result_dtype="int64",
    ),
    Like(
        "random.multinomial",
        [
            Case(10, (0.25, 0.5, 0.25)),
            Case(10, (0.2, 0, 0.3, 0.1), size=MANY),
            Case(1, (1 / 3, 1 / 3, 1 / 3, 0), size=(2, MANY)),
            Case(77, [0.2, 0, 0.3, 0.05, 0.45], size=MANY, **ROUGH),
            Case(2**40, [0.25, 0.125, 0.625, 0], size=2000, **ROUGH),
            Case(100, (1,), size=2),
            Case(0, (0.5, 0.5), size=2),
            Case(5, (0.5, 0.5), size=0),
        ],
        [
            Raises("n must", -1, [1]),
            Raises("pvals[:-1]", 3, [0.7, 0.7, 0]),
            Raises("from 0 to 1", 3, [-0.1, 0.7]),
            Raises("vector", 3, [[0.5, 0.5]]),
        ],
        ONCE,
        check=check_multinomial,
        result_dtype="int64",
    ),
    Picks(
        "random.choice",
        [
            Case(5),
            Case(spaced(4, 2), (3, 2), dtypes=FLOATS),
            Case(5, 3, False),
            Case(4, MANY, True, [0, 0.25, 0.75, 0], **ROUGH),
            Case(spaced(4), MANY, True, [0.5, 0.25, 0.125, 0.125], **ROUGH),
            Case(spaced(4), 2, False, [0.5, 0, 0, 0.5], **ROUGH),
            Case(7, MANY),
            Case(Fixed([3, 1, 2], "int32"), 3, False),
            Case(0, 0),
        ],
        [
            Raises("positive or not empty", 0),
            Raises("an integer or an array", 2.5),
            Raises("cannot draw 4 of 3", 3, 4, False),
            Raises("shape (3,)", 3, 2, True, [0.5, 0.5]),
            Raises("sum of p", 2, 2, True, [0.5, 0.6]),
            Raises("not negative", 2, 2, True, [1.5, -0.5]),
            Raises("not zero", 3, 2, False, [1, 0, 0]),
        ],
        ONCE,
        check=check_choice,
    ),
    Picks(
        "random.permutation",
        [Case(spaced(5, 2), dtypes=EVERY_DTYPE), Case(spaced(40)), Case(50), Case(0), Case(np.zeros((0, 2)))],
        [Raises("at least one axis", 2.5, kind=IndexError)],
        ONCE + FLOATS[1:2],
        check=check_permutation,
    ),
    Like(
        "random.multivariate_normal",
        [
            Case(normal(3), COV),
            Case(normal(3), COV, size=MANY, smooth=False),
            Case(normal(2, 1, 3), np.array([COV, np.eye(3)]), size=2),
            Case(normal(2, 1, 3), np.array([COV, np.eye(3)]), size=MANY, smooth=False),
            Case(normal(3), np.outer([1, 2, -1], [1, 2, -1]) + np.diag([0.0, 0, 1]), size=MANY, **ROUGH),
            Case(normal(3), COV, size=(0, 2)),
        ],
        [
            Raises("(n, n)", normal(2), COV),
            Raises("semidefinite", normal(2), [[1, 2], [2, 1]], check_valid="raise"),
            Raises("symmetric", normal(2), [[1, 0.5], [0, 1]]),
        ],
        check=check_vectors,
        dtypes=FLOATS,
    ),
]  # fmt: skip
