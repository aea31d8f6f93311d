"""Each result of a convolution or its gradients errs by at most 1e-4 of the sum of its absolute products."""

import numpy as np
import pytest

import ndgrad as mx
from tests.core.support import variable

TOLERANCE = 1e-4


def computed(x, w, head, **moves):
    """The result, and the gradients of the input and the weight."""
    data, weight = variable(x), variable(w)
    with mx.autograd.record():
        out = mx.nd.Convolution(data, weight, kernel=w.shape[2:], num_filter=len(w), no_bias=True, **moves)
    out.backward(mx.nd.array(head))
    return [each.asnumpy() for each in (out, data.grad, weight.grad)]


def exact(x, w, head, pad, stride=None, dilate=None, num_group=1):
    """The same in float64, a tap at a time, so that no product is formed but those of the definition."""
    ones, groups = (1,) * len(pad), num_group
    padded = np.pad(x.astype("float64"), [(0, 0), (0, 0), *[(each, each) for each in pad]])
    w, heads = w.astype("float64"), head.astype("float64").reshape(len(x), groups, len(w) // groups, -1)
    out, of_padded, of_weight = np.zeros(heads.shape), np.zeros(padded.shape), np.zeros(w.shape)
    with np.errstate(invalid="ignore"):
        for tap in np.ndindex(w.shape[2:]):
            axes = zip(tap, dilate or ones, stride or ones, head.shape[2:], strict=True)
            window = (..., *[slice(at * gap, at * gap + (n - 1) * step + 1, step) for at, gap, step, n in axes])
            pixels = padded[window].reshape(len(x), groups, w.shape[1], -1)
            weights = np.ascontiguousarray(w[(..., *tap)]).reshape(groups, -1, w.shape[1])
            out += weights @ pixels
            of_padded[window] += (weights.swapaxes(1, 2) @ heads).reshape(padded[window].shape)
            of_weight[(..., *tap)] = (heads @ pixels.swapaxes(2, 3)).sum(0).reshape(w.shape[:2])
    inside = (..., *[slice(each, each + length) for each, length in zip(pad, x.shape[2:], strict=True)])
    return out.reshape(head.shape), of_padded[inside], of_weight


def errors(x, w, head, **moves):
    """The largest error in each direction, as a share of that result's absolute products."""
    x, w, head = (each.astype("float32") for each in (x, w, head))
    wanted, sizes = exact(x, w, head, **moves), exact(abs(x), abs(w), abs(head), **moves)
    shares = []
    for got, want, size in zip(computed(x, w, head, **moves), wanted, sizes, strict=True):
        assert not got[size == 0].any()
        # float32 cannot hold the products themselves below its normal range.
        shares.append((abs(got - want) / (size + 1e-37)).max())
    return shares


def some_axes(random, shape):
    """The shape of a pattern that repeats along some of the axes."""
    return [length if random.random() < 0.5 else 1 for length in shape]


def decades(random, most):
    return 10 ** random.uniform(0, most)


def rectified(random, a):
    return np.maximum(a - random.choice([0, 1, 2]), 0)


def masked(random, a):
    """Masked taps, dead channels, blank images, pruned weights and more, by the axes that the mask repeats along."""
    keep = random.random(some_axes(random, a.shape)) < random.choice([0.02, 0.2, 0.5, 0.9])
    return a * np.where(keep, 1, random.choice([0, 1 / decades(random, 6)]))


def blanked(random, a):
    rows, cols = (np.arange(length) < random.integers(1, length + 1) for length in a.shape[2:])
    inside = (rows[:, None] & cols) ^ (random.random() < 0.5)
    return a * np.where(inside, 1, random.choice([0, 1 / decades(random, 6)]))


def with_outliers(random, a):
    a = a.copy()
    for _ in range(random.choice([1, 3, 30])):
        place = tuple(
            random.integers(n) if axis > 1 or random.random() < 0.4 else slice(None) for axis, n in enumerate(a.shape)
        )
        a[place] = random.choice([-1, 1]) * decades(random, 6)
    return a


def heavy_tailed(random, a):
    return a * np.exp(random.uniform(1, 3) * random.standard_normal(some_axes(random, a.shape)).clip(-4, 4))


def repeated(random, a):
    """Equal terms all round the same way."""
    return np.broadcast_to(a[tuple(slice(length) for length in some_axes(random, a.shape))], a.shape)


def cancelling(random, a):
    axis = random.integers(2)
    return a - a.mean(axis, keepdims=True)


def positive(_random, a):
    return abs(a)


def one_hot(random, a):
    return a * (np.arange(a.size) == random.integers(a.size)).reshape(a.shape)


KINDS = rectified, masked, blanked, with_outliers, heavy_tailed, repeated, cancelling, positive, one_hot
# Each suits Winograd's method: (images, channels, filters, height, width), and the padding.
SHAPES = [
    ((2, 32, 32, 16, 16), (1, 1)),
    ((3, 17, 45, 21, 18), (0, 2)),
    ((9, 70, 33, 7, 7), (1, 1)),
    ((1, 130, 80, 14, 14), (1, 1)),
    ((2, 24, 16, 9, 140), (2, 0)),
    ((40, 16, 32, 8, 8), (1, 1)),
]


def normal_operands(random, sizes, pad):
    images, channels, filters, *space = sizes
    results = [length + 2 * each - 2 for length, each in zip(space, pad, strict=True)]
    shapes = (images, channels, *space), (filters, channels, 3, 3), (images, filters, *results)
    return [random.standard_normal(shape) for shape in shapes]


def hostile_operands(seed):
    random = np.random.default_rng(seed)
    sizes, pad = SHAPES[seed % len(SHAPES)]
    operands = normal_operands(random, sizes, pad)
    for at in range(3):
        for kind in random.choice(KINDS, random.integers(4), replace=False):
            operands[at] = kind(random, operands[at])
    return operands, pad


@pytest.mark.parametrize("seed", range(120))
def test_hostile_data(seed):
    operands, pad = hostile_operands(seed)
    assert max(errors(*operands, pad=pad)) <= TOLERANCE


@pytest.mark.parametrize("small", [0, 1e-6, 1e-3, 0.03])
@pytest.mark.parametrize("pattern", ["channels", "checkerboard"])
def test_large_values_that_meet_only_small_ones(pattern, small):
    x, w, head = normal_operands(np.random.default_rng(0), *SHAPES[0])

    def alternating(a, axes, parity):
        return a * np.where(np.indices(a.shape)[list(axes)].sum(0) % 2 == parity, 1, small)

    if pattern == "channels":
        operands = alternating(x, [0, 1], 0), alternating(w, [0, 1], 1), alternating(head, [0, 1], 1)
    else:
        operands = [alternating(each, [2, 3], 0) for each in (x, w, head)]
    assert max(errors(*operands, pad=(1, 1))) <= TOLERANCE


@pytest.mark.parametrize("channels", [32, 64, 256])
@pytest.mark.parametrize("kind", ["equal", "cancelling"])
def test_outliers_whose_roundings_add_up(kind, channels):
    """Errors are largest where an outlier is just too small to have its neighbours summed directly."""
    random = np.random.default_rng(channels)
    for outlier in np.logspace(1, 4, 12):
        x, w, head = normal_operands(random, (2, channels, 32, 16, 16), (1, 1))
        if kind == "equal":
            x[:], w[:] = x[:, :1], w[:, :1]
            x[:, :, 1::4, 1::4] *= outlier
        else:
            x[:, [0, -1], 1::4, 1::4], w[:, 0], w[:, -1] = outlier, 30 * w[:, 0], -30 * w[:, 0]
        assert max(errors(x, w, head, pad=(1, 1))) <= TOLERANCE


def test_channel_scales_that_oppose_each_other():
    x, w, head = normal_operands(np.random.default_rng(0), *SHAPES[0])
    scales = np.logspace(-8, 8, 32)[:, None, None]
    assert max(errors(x * scales, w / scales, head, pad=(1, 1))) <= TOLERANCE


@pytest.mark.parametrize(
    "scales",
    [(1e-42, 1e10, 1e10), (1e10, 1e-42, 1), (1e-22, 1, 1e-10), (1, 1e-25, 1e-8), (1e36, 1e-2, 1e-2), (1, 1e36, 1)],
)
def test_the_ends_of_the_range(scales):
    x, w, head = normal_operands(np.random.default_rng(0), *SHAPES[0])
    x[..., 9:] = w[:, :, 0] = head[:, :, 1::3] = 0
    assert max(errors(x * scales[0], w * scales[1], head * scales[2], pad=(1, 1))) <= TOLERANCE


@pytest.mark.parametrize(
    "x, w, groups",
    [((1, 1, 12_000), (1, 1, 11_990), 1), ((1, 8, 64, 64), (8, 1, 1, 1), 8), ((60_000, 8, 1), (8, 1, 1), 8)],
    ids=["taps", "pixels", "images"],
)
def test_long_sums_of_equal_terms(x, w, groups):
    """Each addition of such a term to a large sum loses nearly half a unit in the last place."""
    head = x[:1] + w[:1] + tuple(length - taps + 1 for length, taps in zip(x[2:], w[2:], strict=True))
    for value in 1 + 0.49 / 2**10, 1 + 0.49 / 2**12:
        out, _, of_weight = computed(np.full(x, value), np.ones(w), np.ones(head), num_group=groups)
        np.testing.assert_allclose(out, value * np.prod(w[1:]), rtol=TOLERANCE)
        np.testing.assert_allclose(of_weight, value * np.prod(head) / w[0], rtol=TOLERANCE)


@pytest.mark.cpu_only
def test_one_image_does_not_change_another():
    x, w, head = normal_operands(np.random.default_rng(0), *SHAPES[2])
    before = computed(x, w, head, pad=(1, 1))
    x[1, :, 3, 3], x[2, 0, 0, 0], x[3], head[1, :, 2], head[2, 5, 5, 5] = 1e9, np.nan, 0, 1e9, np.inf
    after = computed(x, w, head, pad=(1, 1))
    for old, new in zip(before[:2], after[:2], strict=True):
        np.testing.assert_array_equal(np.delete(old, [1, 2, 3], 0), np.delete(new, [1, 2, 3], 0))


def test_a_fused_activation_sees_exact_zeros():
    x, w, _ = normal_operands(np.random.default_rng(0), *SHAPES[0])
    x[..., 6:] = 0
    block = mx.gluon.nn.HybridLambda(
        lambda F, x, w: F.sign(F.Convolution(x, w, kernel=(3, 3), pad=(1, 1), num_filter=32, no_bias=True))
    )
    block.hybridize()
    for _ in range(3):
        np.testing.assert_array_equal(
            abs(block(mx.nd.array(x), mx.nd.array(w)).asnumpy()).any((0, 1, 2)), np.arange(16) < 7
        )


@pytest.mark.parametrize("value", [np.inf, np.nan])
@pytest.mark.parametrize("place", range(3), ids=["data", "weight", "head"])
@pytest.mark.parametrize(
    "x, w, moves",
    [
        ((2, 32, 16, 16), (32, 32, 3, 3), dict(pad=(0, 1))),
        ((2, 3, 9), (4, 3, 3), dict(pad=(0,))),
        ((2, 3, 10), (4, 3, 1), dict(pad=(0,), stride=(2,))),
        ((2, 4, 11, 12), (6, 2, 3, 4), dict(pad=(1, 0), stride=(2, 3), dilate=(2, 1), num_group=2)),
        ((2, 3, 9, 40), (3, 1, 3, 3), dict(pad=(1, 1), num_group=3)),
        ((2, 9, 7, 7), (9, 1, 3, 3), dict(pad=(1, 1), stride=(2, 1), num_group=9)),
        ((1, 2, 5, 6, 7), (3, 2, 2, 3, 2), dict(pad=(0, 3, 1), stride=(1, 2, 1), dilate=(2, 1, 3))),
    ],
    ids=["Winograd", "1-d", "one tap", "grouped", "depthwise rows", "depthwise", "3-d"],
)
def test_infinity_and_nan_reach_only_the_results_that_read_them(x, w, moves, place, value):
    random = np.random.default_rng(place)
    out = mx.nd.Convolution(mx.nd.ones(x), mx.nd.ones(w), kernel=w[2:], num_filter=w[0], no_bias=True, **moves)
    operands = [random.uniform(1, 2, shape) for shape in (x, w, out.shape)]
    operands[place].flat[[0, random.integers(operands[place].size), -1]] = value
    for got, want in zip(computed(*operands, **moves), exact(*operands, **moves), strict=True):
        np.testing.assert_allclose(got, want, rtol=TOLERANCE)


@pytest.mark.parametrize("mode", ["valid", "full"])
@pytest.mark.parametrize("place", range(2), ids=["signal", "taps"])
def test_correlate_keeps_an_infinity_to_the_gradients_that_read_it(place, mode):
    given = [np.ones(100), np.ones(36)]
    given[place][-1] = np.inf
    x, taps = (mx.np.array(each) for each in given)
    x.attach_grad()
    taps.attach_grad()
    with mx.autograd.record():
        out = mx.np.correlate(x, taps, mode)
    out.backward()
    lags = np.arange(100)[:, None] - np.arange(36)
    meets = (mode == "full") | (lags >= 0) & (lags <= 64)
    np.testing.assert_array_equal(x.grad.asnumpy(), np.where(meets, given[1], 0).sum(1))
    np.testing.assert_array_equal(taps.grad.asnumpy(), np.where(meets, given[0][:, None], 0).sum(0))
