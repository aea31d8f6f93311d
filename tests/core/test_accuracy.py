"""Error bounds of our own elementary functions, casts and sums."""

import math

import numpy as np
import pytest

from ndgrad import nd

# The greatest error in units of the last place, against a wider type.
BOUNDS = {
    "exp": (np.exp, 1.5),
    "expm1": (np.expm1, 2.5),
    "log": (np.log, 1.5),
    "log1p": (np.log1p, 2),
    "log2": (np.log2, 2),
    "log10": (np.log10, 2),
    "sin": (np.sin, 1),
    "cos": (np.cos, 1),
    "tan": (np.tan, 1),
    "sinh": (np.sinh, 2),
    "cosh": (np.cosh, 2),
    "tanh": (np.tanh, 3),
    "cbrt": (np.cbrt, 4),
    "arcsin": (np.arcsin, 4),
    "arccos": (np.arccos, 4),
    "arctan": (np.arctan, 4),
    "arcsinh": (np.arcsinh, 4),
    "arccosh": (np.arccosh, 4),
    "arctanh": (np.arctanh, 4),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 3),
    "erf": (lambda x: np.vectorize(math.erf)(x.astype("float64")), 2),
}


def samples(dtype):
    """Random bit patterns, which cover every magnitude, and dense ranges where the functions bend."""
    random = np.random.default_rng(0)
    patterns = np.frombuffer(random.bytes(100_000 * np.dtype(dtype).itemsize), dtype)
    ranges = [random.uniform(-width, width, 50_000) for width in (1, 5, 110, 750)]
    return np.concatenate([patterns[~np.isnan(patterns)], *ranges, [0, 1, -1, np.inf, -np.inf, np.nan]], dtype=dtype)


def assert_within(result, exact, bound):
    got, rounded = result.asnumpy(), exact.astype(result.dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    assert (np.abs(got - exact)[finite] / np.spacing(np.abs(rounded[finite]))).max() <= bound


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", BOUNDS)
def test_error_bound(name, dtype):
    function, bound = BOUNDS[name]
    x = samples(dtype)
    with np.errstate(all="ignore"):
        assert_within(getattr(nd, name)(nd.from_numpy(x)), function(x.astype(np.longdouble)), bound)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_a_huge_angle_does_not_change_the_results_beside_it(name):
    x = (np.arange(-41_000, 41_000) * (np.pi / 2)).astype("float32")  # where most digits cancel
    alone = getattr(nd, name)(nd.array(x))
    assert_within(alone, BOUNDS[name][0](x.astype(np.longdouble)), 1)
    mixed = getattr(nd, name)(nd.array(np.stack([x, np.full_like(x, 1e30)], 1)))
    np.testing.assert_array_equal(mixed.asnumpy()[:, 0], alone.asnumpy())


def test_power_is_correctly_rounded_or_next_to_it():
    a = samples("float32")
    b = np.random.default_rng(1).permutation(a)
    b[::2] = np.rint(b[::2])
    with np.errstate(all="ignore"):
        assert_within(nd.from_numpy(a) ** nd.from_numpy(b), np.power(a.astype("float64"), b), 0.51)


def test_erfinv_inverts_erf_into_the_tails():
    tails = 10.0 ** -np.arange(1, 16)
    x = nd.erfinv(nd.array(1 - tails, dtype="float64")).asnumpy()
    np.testing.assert_allclose([math.erfc(each) for each in x], 1 - (1 - tails), rtol=1e-13)
    edges = nd.erfinv(nd.array([-1, 1, 2, 0, 1e-30])).asnumpy()
    np.testing.assert_allclose(edges, [-np.inf, np.inf, np.nan, 0, 1e-30 * math.sqrt(math.pi) / 2], rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float16_casts_round_to_nearest_even(dtype):
    halves = np.arange(1 << 16, dtype="uint16").view("float16")
    with np.errstate(all="ignore"):
        wide = halves.astype(dtype)
        np.testing.assert_array_equal(nd.from_numpy(halves).astype(dtype).asnumpy(), wide)
        ties = (wide[1:] + wide[:-1]) / 2
        x = np.concatenate([wide, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), samples(dtype)])
        np.testing.assert_array_equal(nd.from_numpy(x).astype("float16").asnumpy(), x.astype("float16"))


def test_floats_out_of_an_integers_range_saturate():
    x = nd.array([1e30, -np.inf, np.nan, -1.9])
    assert x.astype("int32").asnumpy().tolist() == [2**31 - 1, -(2**31), 0, -1]
    assert x.astype("int64").asnumpy().tolist() == [2**63 - 1, -(2**63), 0, -1]


@pytest.mark.parametrize("name", ["sum", "mean"])
@pytest.mark.parametrize("shape, axis", [((1 << 22,), 0), ((1 << 20, 2), 0), ((1 << 15, 100), 0), ((1 << 20, 2), None)])
def test_long_float32_sums_do_not_drift(name, shape, axis):
    x = np.full(shape, 0.3, "float32")
    x[:1000] = 700
    got = getattr(nd, name)(nd.array(x), axis=axis).asnumpy()
    np.testing.assert_allclose(got, getattr(x.astype("float64"), name)(axis=axis), rtol=2e-6)


def test_float32_special_functions_agree_with_float64():
    x = samples("float32")
    near_one = (1 - 2.0 ** -np.linspace(1, 24, 5000)).astype("float32")
    with np.errstate(all="ignore"):
        for function, values, bound in (nd.erfinv, np.concatenate([x, near_one]), 4), (nd.gammaln, x[~(x < 0)], 1):
            exact = function(nd.from_numpy(values).astype("float64")).asnumpy()
            assert_within(function(nd.from_numpy(values)), exact, bound)
        exact = nd.gammaln(nd.from_numpy(x).astype("float64")).asnumpy().astype("float32")
    np.testing.assert_allclose(nd.gammaln(nd.from_numpy(x)).asnumpy(), exact, rtol=2e-7, atol=1e-12)


def test_remainders_are_exact():
    a = samples("float32")
    b = np.random.default_rng(1).permutation(a)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal((nd.from_numpy(a) % nd.from_numpy(b)).asnumpy(), np.where(b == 0, 0, a % b))
