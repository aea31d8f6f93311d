"""Error bounds of our own elementary functions, casts and sums."""

import math

import numpy as np
import pytest

from ndgrad import nd, runtime
from ndgrad._primitives import elementwise as prim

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


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "primitive, function, bound", [(prim.exp2, np.exp2, 1.5), (prim.softplus, lambda x: np.logaddexp(0, x), 3)]
)
def test_error_bound_of_a_primitive(primitive, function, bound, dtype):
    x = samples(dtype)
    with np.errstate(all="ignore"):
        assert_within(primitive(nd.array(x, dtype=dtype)), function(x.astype(np.longdouble)), bound)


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


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_remainders_are_exact(dtype):
    a = samples(dtype)
    b = np.random.default_rng(1).permutation(a)
    with np.errstate(all="ignore"):
        a[::3] = np.nextafter(np.rint(a[::3]) * b[::3], 0)  # the quotient rounds up to a whole number
        x, y = nd.from_numpy(a), nd.from_numpy(b)
        np.testing.assert_array_equal((x % y).asnumpy(), np.where(b == 0, 0, a % b))
        np.testing.assert_array_equal(prim.remainder(x, y).asnumpy(), a % b)
        np.testing.assert_array_equal(prim.fmod(x, y).asnumpy(), np.fmod(a, b))
        short = ~(np.abs(a / b) > 1e6)
        np.testing.assert_array_equal(prim.floor_divide(x, y).asnumpy()[short], (a // b)[short])


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_float64_angles_keep_their_digits_near_quarter_turns(name):
    quarters = np.random.default_rng(0).integers(0, 1 << 26, 20_000)
    x = (quarters * np.arccos(np.longdouble(0))).astype("float64")
    assert_within(getattr(nd, name)(nd.from_numpy(x)), BOUNDS[name][0](x.astype(np.longdouble)), 1)


def test_float64_power_up_to_the_ends_of_its_range():
    random = np.random.default_rng(0)
    near_one = random.uniform(0.5, 2, 20_000)
    edges = np.array([0, -0.0, 1, -1, 2, -2, 0.5, -0.5, 3, -3, 1e-310, 1e300, np.inf, -np.inf, np.nan])
    a = np.concatenate([near_one, samples("float64")[::10], np.repeat(edges, edges.size)])
    b = np.rint(random.uniform(-9, 9, a.size))
    b[: near_one.size] = random.uniform(-750, 750, near_one.size) / np.log(near_one)
    b[-(edges.size**2) :] = np.tile(edges, edges.size)
    with np.errstate(all="ignore"):
        assert_within(nd.from_numpy(a) ** nd.from_numpy(b), a.astype(np.longdouble) ** b, 1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_hypot_and_exponent_at_every_magnitude(dtype):
    a = samples(dtype)
    with np.errstate(all="ignore"):
        for b in np.random.default_rng(1).permutation(a), a * a.dtype.type(0.7):
            assert_within(prim.hypot(nd.from_numpy(a), nd.from_numpy(b)), np.hypot(a.astype(np.longdouble), b), 1.5)
    np.testing.assert_array_equal(prim.exponent(nd.from_numpy(a)).asnumpy(), np.frexp(a)[1])


@pytest.mark.cpu_only
@pytest.mark.skipif(runtime.instruction_set() == "baseline", reason="the C library does not promise this")
@pytest.mark.parametrize("dtype, most", [("float32", 10), ("float64", 22)])
def test_whole_results_are_exact(dtype, most):
    n = np.arange(most + 1)
    tens, counts = nd.array([10**k for k in n.tolist()], dtype=dtype), nd.array(n, dtype=dtype)
    np.testing.assert_array_equal((10**counts).asnumpy(), tens.asnumpy())
    np.testing.assert_array_equal(nd.log10(tens).asnumpy(), n)
    np.testing.assert_array_equal(nd.log2(2**counts).asnumpy(), n)
    np.testing.assert_array_equal(nd.cbrt(counts[:11] ** 3).asnumpy(), n[:11])
    assert nd.gamma(counts + 1).asnumpy().tolist() == [math.factorial(k) for k in n]


def normal_below(x):
    """x / sqrt(2) is rounded, and the density makes up for that."""
    root = np.sqrt(np.longdouble(2))
    rounded = (x / root).astype("float64")
    lost = x / root - rounded
    return np.vectorize(math.erfc)(-rounded) / np.longdouble(2) + lost * root * normal_density(x)


def normal_density(x):
    return np.exp(-np.square(x.astype(np.longdouble)) / 2) / np.sqrt(2 * np.arccos(np.longdouble(-1)))


def digamma(x):
    far = x.astype(np.longdouble) + 200
    steps = sum(1 / (x.astype(np.longdouble) + k) for k in range(200))
    return np.log(far) - 1 / (2 * far) - 1 / (12 * far**2) + 1 / (120 * far**4) - 1 / (252 * far**6) - steps


def gammaln(x):
    far = x.astype(np.longdouble) + 40
    steps = np.log(np.abs(np.prod([(x.astype(np.longdouble) + k) / far for k in range(40)], 0)))
    series = sum(b / far ** (2 * k + 1) for k, b in enumerate(1 / np.longdouble([12, -360, 1260, -1680, 1188])))
    return (x - np.longdouble(0.5)) * np.log(far) - far + np.log(2 * np.arccos(np.longdouble(-1))) / 2 + series - steps


def gamma(x):
    return np.exp(gammaln(x)) * np.where((x < 0) & (np.floor(x) % 2 == 1), -1, 1)


# The function, its reference, and its bounds in float32 and float64. Near a zero, the unit is that of the last number.
SPECIAL = {
    "gamma": (prim.gamma, gamma, 1, 10, 0),
    "gammaln": (prim.gammaln, gammaln, 1, 8, 0.25),
    "digamma": (lambda x: prim.polygamma(0, x), digamma, 1, 16, 2),
    "gelu": (prim.gelu, lambda x: x * normal_below(x), 4, 8, 0.5),
    "gelu_grad": (lambda x: prim.gelu_grad(1, x), lambda x: normal_below(x) + x * normal_density(x), 4, 4, 0.5),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", SPECIAL)
def test_special_function_error_bound(name, dtype):
    function, reference, single, double, least = SPECIAL[name]
    random = np.random.default_rng(0)
    x = np.concatenate([random.uniform(-width, width, 1500) for width in (1e-3, 2, 6, 20)], dtype=dtype)
    exact = reference(x)
    unit = np.spacing(np.maximum(np.abs(exact), least).astype(dtype))
    error = np.abs(function(nd.from_numpy(x)).asnumpy() - exact) / unit
    assert error.max() <= (single if dtype == "float32" else double)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["tan", "sinh", "log10", "erfinv", "gamma", "gammaln", "power", "modulo", "polygamma"])
def test_a_result_depends_on_neither_its_place_nor_rare_arguments_beside_it(name, dtype):
    first = {"power": (1.5,), "modulo": (1e3,), "polygamma": (0,)}.get(name, ())
    x = np.random.default_rng(0).uniform(0.01, 0.99, 601).astype(dtype)
    rare = np.resize(np.array([1e30, -2.5, np.nan, 0, -np.inf, 1e-30, -3], dtype), x.size)

    def results(values):
        return getattr(prim, name)(*first, nd.array(values, dtype=dtype)).asnumpy()

    mixed = results(np.stack([x, rare], 1))
    np.testing.assert_array_equal(mixed[:, 0], results(x))
    np.testing.assert_array_equal(mixed[:7, 1], [results(each[None])[0] for each in rare[:7]])
    np.testing.assert_array_equal(results(x[5:]), results(x)[5:])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_integer_division_is_exact(dtype):
    limits, random = np.iinfo(dtype), np.random.default_rng(0)
    edges = np.array([limits.min, limits.min + 1, limits.max, limits.max - 1, 0, 1, -1, 2, -7]).astype(dtype)
    drawn = random.integers(limits.min, limits.max, 300, dtype) >> random.integers(0, limits.bits, 300, dtype)
    a, b = np.meshgrid(*[np.concatenate([edges, drawn])] * 2)
    x, y = nd.from_numpy(a), nd.from_numpy(b)
    with np.errstate(all="ignore"):
        for name, reference in ("floor_divide", np.floor_divide), ("modulo", np.mod), ("fmod", np.fmod):
            np.testing.assert_array_equal(getattr(prim, name)(x, y).asnumpy(), reference(a, b))


def test_rare_arguments_survive_a_write_in_place():
    a = np.resize(np.float32([7.5, 1e30, -3.25]), 1000)
    x = nd.array(a)
    x %= 2
    np.testing.assert_array_equal(x.asnumpy(), a % 2)
