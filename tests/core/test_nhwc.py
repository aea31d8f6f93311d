"""The kernels of whole layers with their channels last, against their compositions in float64."""

import math

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd, runtime
from ndgrad._core.operator import published
from ndgrad._primitives import layout
from ndgrad._primitives.conv import Geometry
from ndgrad._primitives.nhwc import Layer, conv_depthwise_nhwc, conv_nhwc, pool_nhwc
from ndgrad._primitives.pool import Axis
from tests.core import test_conv_accuracy as accuracy

pytestmark = pytest.mark.cpu_only


def arrays(args, dtype):
    return [nd.array(each.astype("float32"), dtype=dtype) if isinstance(each, np.ndarray) else each for each in args]


def check(primitive, *args):
    got = primitive(*arrays(args, "float32")).asnumpy()
    wanted = published(primitive.composition(*arrays(args, "float64"))).asnumpy()
    np.testing.assert_allclose(got, wanted, rtol=2e-4, atol=2e-4)
    return got


def windows(random, length, kernel=None):
    kernel = kernel or min(int(random.integers(1, 4)), length)
    stride, pad = int(random.integers(1, 4)), int(random.integers(kernel))
    return Axis(length, (length + 2 * pad - kernel) // stride + 1, kernel, stride, pad, pad * int(random.integers(2)))


def operands(random, weight, residual=None):
    """From the weight to the slope, with some left out, and the Layer's settings that go with them."""
    filters = weight[0]

    def maybe(*arrays):
        return arrays if random.random() < 0.6 else [None] * len(arrays)

    vectors = random.standard_normal((4, filters))
    slope = random.standard_normal(random.choice([1, filters])) if random.random() < 0.3 else None
    low, high = [(-math.inf, math.inf), (0, math.inf), (-0.5, 1.5)][random.integers(3)]
    given = [
        random.standard_normal(weight) / math.sqrt(math.prod(weight[1:])),
        *maybe(vectors[0]),
        *maybe(*vectors[1:], random.uniform(0.5, 2, filters)),
        *maybe(residual and random.standard_normal(residual)),
        slope,
    ]
    return given, dict(eps=1e-3, low=low, high=high)


def random_layer(random, kind):
    def pick(*choices):
        return choices[random.integers(len(choices))]

    def pair(*choices):
        return pick(*choices), pick(*choices)

    images, space, groups, widths = pick(1, 1, 2, 5), pair(1, 2, 5, 6, 7, 12, 13, 18, 31), 1, [pick(1, 3, 8, 20, 70)]
    taps, stride, pad, dilate = pair(1, 2, 3, 5), pair(1, 1, 2, 3), pair(0, 1, 2, 4), pair(1, 1, 2)
    filters = pick(1, 7, 16, 24, 65, 130)
    if kind == "pointwise":
        taps, stride, pad, widths = (1, 1), pick((1, 1), (1, 1), (2, 2)), (0, 0), [pick(3, 16, 100, 1100)]
    elif kind == "winograd":
        taps, stride, pad, dilate = (3, 3), pick((1, 1), (2, 2)), pair(0, 1, 1, 3), (1, 1)
        widths, space, filters = [pick(16, 32, 80, 144)], pair(6, 7, 9, 14, 16, 23, 30), pick(9, 16, 40, 130)
    elif kind == "grouped":
        groups = pick(2, 3)
        widths, filters = [widths[0] * groups], pick(1, 8, 20) * groups
    elif kind == "depthwise":
        taps = pick((3, 3), (3, 3), (5, 5), (7, 7), (1, 4), (9, 9))
        groups = filters = widths[0]
    if groups == 1 and random.random() < 0.4:
        widths += [pick(16, 32) if kind == "winograd" else pick(1, 5, 16) for _ in range(pick(1, 3))]
    space = [max(length, (k - 1) * gap + 1) for length, k, gap in zip(space, taps, dilate, strict=True)]
    repeats = tuple([pick(1, 2) if space[0] % 2 == space[1] % 2 == 0 else 1 for _ in widths])
    parts = [
        random.standard_normal((images, space[0] // r, space[1] // r, n)) for n, r in zip(widths, repeats, strict=True)
    ]
    geometry = Geometry(stride, pad, dilate, groups)
    return [*parts, *[None] * (4 - len(parts))], (filters, sum(widths) // groups, *taps), geometry, repeats, space


def layer_arguments(seed, kind):
    random = np.random.default_rng(seed)
    parts, weight, geometry, repeats, space = random_layer(random, kind)
    space, pool = geometry.positions(space, weight[2:]), ()
    if random.random() < 0.3 and min(space) > 1:
        pool = tuple([Axis(n, n // 2, 2, 2, 0, 0) if seed % 2 else windows(random, n) for n in space])
    given, settings = operands(random, weight, None if pool else (len(parts[0]), *space, weight[0]))
    return *parts, *given, Layer(geometry, repeats, pool=pool, **settings)


def pair_arguments(seed):
    random = np.random.default_rng(seed)
    parts, weight, geometry, repeats, space = random_layer(random, "direct" if seed % 3 == 0 else "pointwise")
    space, side = geometry.positions(space, weight[2:]), int(random.choice([1, 3, 3, 5]))
    gap, stride = map(int, random.integers(1, 3, 2))
    second = Geometry((stride, stride), (side // 2 * gap,) * 2, (gap, gap), weight[0])
    first_operands, first_settings = operands(random, weight)
    result = len(parts[0]), *second.positions(space, (side, side)), weight[0]
    second_operands, second_settings = operands(random, (weight[0], 1, side, side), result)
    layers = Layer(geometry, repeats, **first_settings), Layer(second, **second_settings)
    return *parts, *first_operands, *second_operands, *layers


KINDS = "direct", "pointwise", "winograd", "grouped", "depthwise"


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("kind", KINDS)
def test_a_layer(kind, seed):
    check(conv_nhwc, *layer_arguments(seed, kind))


@pytest.mark.parametrize("seed", range(30))
def test_a_layer_and_a_depthwise_one(seed):
    check(conv_depthwise_nhwc, *pair_arguments(seed))


@pytest.mark.parametrize("kind", [*KINDS, "pair"])
def test_any_number_of_threads_gives_the_same_bits(kind):
    if not runtime.has_openmp():
        pytest.skip("this build is single-threaded")
    usual = runtime.thread_count()
    try:
        for seed in range(8):
            args = arrays(pair_arguments(seed) if kind == "pair" else layer_arguments(seed, kind), "float32")
            results = []
            for count in 1, 2, 5:
                runtime.set_thread_count(count)
                results.append((conv_depthwise_nhwc if kind == "pair" else conv_nhwc)(*args).asnumpy())
            assert all(np.array_equal(results[0], each) for each in results)
    finally:
        runtime.set_thread_count(usual)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", ["max", "sum", "mean"])
def test_pooling(kind, seed):
    random = np.random.default_rng(seed)
    x = random.standard_normal((2, 9, 8, random.choice([3, 16, 37])))
    x[0, 4, 4, 0], x[1, 2, :, 1] = np.nan, -np.inf
    check(pool_nhwc, x, (windows(random, 9), windows(random, 8, 5 if seed == 0 else None)), kind)


def test_an_empty_window_is_the_lowest_number():
    axes = Axis(2, 4, 1, 1, 1, 1), Axis(2, 2, 1, 1, 0, 0)
    pooled = pool_nhwc(nd.ones((1, 2, 2, 3)), axes, "max").asnumpy()
    assert pooled[0, :, 0, 0].tolist() == [np.finfo("float32").min, 1, 1, np.finfo("float32").min]


def convolved(x, w, stride, pad):
    image = published(layout.transpose(nd.array(x), (0, 2, 3, 1)))
    layer = Layer(Geometry((stride, stride), pad, (1, 1), 1))
    return conv_nhwc(image, None, None, None, nd.array(w), *[None] * 7, layer).asnumpy().transpose(0, 3, 1, 2)


def error(x, w, stride, pad=(1, 1)):
    """The largest, as a share of that result's absolute products."""
    x, w = x.astype("float32"), w.astype("float32")
    got = convolved(x, w, stride, pad)

    def exact(x, w):
        x, w = (nd.array(each, dtype="float64") for each in (x, w))
        return nd.Convolution(x, w, None, (3, 3), (stride, stride), (1, 1), pad, len(w), no_bias=True).asnumpy()

    size = exact(abs(x), abs(w))
    assert not got[size == 0].any()
    return (abs(got - exact(x, w)) / (size + 1e-37)).max()


# Each suits both of Winograd's methods, and between them they have every kind of tile at an edge.
SHAPES = [(2, 32, 32, 16, 16), (3, 48, 45, 21, 18), (9, 80, 33, 7, 7), (1, 144, 130, 30, 29), (2, 32, 24, 14, 139)]


def hostile_error(seed):
    random = np.random.default_rng(seed)
    x, w, _ = accuracy.normal_operands(random, SHAPES[seed // 2 % len(SHAPES)], (1, 1))
    for kind in random.choice(accuracy.KINDS, random.integers(4), replace=False):
        x = kind(random, x)
    for kind in random.choice(accuracy.KINDS, random.integers(4), replace=False):
        w = kind(random, w)
    return error(x, w, 1 + seed % 2)


@pytest.mark.parametrize("seed", range(120))
def test_hostile_data(seed):
    assert hostile_error(seed) <= accuracy.TOLERANCE


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("channels, side", [(32, 16), (64, 14), (256, 13)])
@pytest.mark.parametrize("kind", ["equal", "cancelling"])
def test_outliers_whose_roundings_add_up(kind, channels, side, stride):
    random = np.random.default_rng(channels)
    for at, outlier in enumerate(np.logspace(1, 4, 12)):
        x, w, _ = accuracy.normal_operands(random, (2, channels, 32, side * stride, side * stride), (1, 1))
        places = (..., *[slice(at % 4, None, 4 * stride)] * 2)
        if kind == "equal":
            x[:], w[:] = x[:, :1], w[:, :1]
            x[places] *= outlier
        else:
            x[:, 0][places] = x[:, -1][places] = outlier
            w[:, 0], w[:, -1] = 30 * w[:, 0], -30 * w[:, 0]
        assert error(x, w, stride) <= accuracy.TOLERANCE


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("scales", [(1e-42, 1e10), (1e10, 1e-42), (1e-22, 1), (1, 1e-25), (1e36, 1e-2), (1, 1e36)])
def test_the_ends_of_the_range(scales, stride):
    x, w, _ = accuracy.normal_operands(np.random.default_rng(0), SHAPES[0], (1, 1))
    x[..., 9:] = w[:, :, 0] = 0
    assert error(x * scales[0], w * scales[1], stride) <= accuracy.TOLERANCE


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_what_is_not_finite_reaches_only_what_reads_it(odd, stride):
    x, w, _ = accuracy.normal_operands(np.random.default_rng(0), SHAPES[1], (1, 1))
    x[0, 3, 6, 7] = x[1, 0, 20, 17] = w[5, 2, 1, 1] = odd
    data, weight = (mx.nd.array(each, dtype="float64") for each in (x, w))
    wanted = nd.Convolution(data, weight, None, (3, 3), (stride, stride), (1, 1), (1, 1), len(w), no_bias=True)
    np.testing.assert_allclose(convolved(x, w, stride, (1, 1)), wanted.asnumpy(), atol=2e-3)


def test_a_long_sum_of_equal_terms():
    value, layer = 1 + 0.49 / 2**10, Layer(Geometry((1, 1), (0, 0), (1, 1), 1))
    out = conv_nhwc(nd.full((1, 1, 2, 12_000), value), None, None, None, nd.ones((9, 12_000, 1, 1)), *[None] * 7, layer)
    np.testing.assert_allclose(out.asnumpy(), value * 12_000, rtol=accuracy.TOLERANCE)
