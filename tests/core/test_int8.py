"""The int8 kernels give the bits of NumPy's integers, so every method and instruction set gives the same."""

import itertools

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd
from ndgrad._core.operator import published
from ndgrad._primitives import int8
from ndgrad._primitives.conv import Geometry

random = np.random.default_rng(0)


def bytes_of(*shape):
    return random.integers(-128, 128, shape, "int8")


def array(values):
    return None if values is None else nd.array(values, dtype=values.dtype)


def exact_sums(x, zero, weight, geometry):
    (stride, pad, dilate, groups), taps = geometry, weight.shape[2:]
    padded = np.pad(x.astype("int64") - zero.reshape(-1, 1, 1, 1), [(0, 0), (pad[0],) * 2, (pad[1],) * 2, (0, 0)])
    rows, columns = geometry.positions(x.shape[1:3], taps)
    filters = weight.reshape(groups, -1, *weight.shape[1:]).astype("float64")
    sums = 0
    for i, j in itertools.product(*map(range, taps)):
        seen = padded[:, i * dilate[0] :: stride[0], j * dilate[1] :: stride[1]][:, :rows, :columns]
        seen = seen.reshape(*seen.shape[:3], groups, -1).astype("float64")
        sums = sums + np.einsum("nyxgc,gfc->nyxgf", seen, filters[..., i, j], optimize=True)
    return sums.reshape(*sums.shape[:3], -1).astype("int64")


# images, height, width, channels; filters, kernel; stride, pad, dilate, groups
LAYERS = [
    ((1, 1, 1, 1), 1, (1, 1), 1, 0, 1, 1),
    ((1, 1, 1, 771), 67, (1, 1), 1, 0, 1, 1),
    ((5, 1, 1, 30), 130, (1, 1), 1, 0, 1, 1),
    ((203, 1, 1, 512), 41, (1, 1), 1, 0, 1, 1),
    ((2, 9, 11, 24), 144, (1, 1), 2, 0, 1, 1),
    ((1, 4, 4, 6), 5, (1, 1), 1, 2, 1, 1),
    ((2, 19, 17, 3), 64, (7, 7), 2, 3, 1, 1),
    ((1, 1, 40, 5), 9, (1, 4), 1, 0, 3, 1),
    ((2, 8, 9, 12), 18, (3, 2), 1, 1, 2, 3),
    ((1, 6, 6, 4), 8, (3, 3), 1, 1, 1, 4),
    ((1, 14, 14, 64), 64, (3, 3), 1, 1, 1, 1),
    ((3, 7, 5, 96), 75, (3, 3), 1, 1, 1, 1),
    ((1, 23, 30, 32), 40, (3, 3), 1, 0, 1, 1),
    ((1, 6, 7, 256), 256, (3, 3), 1, 2, 1, 1),
    ((2, 9, 16, 16), 16, (3, 3), 1, 1, 1, 16),
    ((1, 15, 15, 43), 43, (3, 3), 2, 1, 1, 43),
    ((1, 9, 80, 96), 96, (5, 5), 1, 2, 1, 96),
    ((1, 9, 9, 20), 20, (5, 5), 2, 2, 1, 20),
    ((1, 9, 9, 33), 33, (2, 4), 3, 3, 2, 33),
]


@pytest.mark.parametrize("shape, filters, kernel, stride, pad, dilate, groups", LAYERS)
@pytest.mark.parametrize("by_image, most", [(False, 128), (True, 128), (False, 64), (True, 64)])
def test_a_layer_gives_the_bits_of_its_definition(shape, filters, kernel, stride, pad, dilate, groups, by_image, most):
    geometry = Geometry((stride,) * 2, (pad,) * 2, (dilate,) * 2, groups)
    x, weight = bytes_of(*shape), bytes_of(filters, shape[3] // groups, *kernel).clip(-most, most - (most > 64))
    zero = bytes_of(len(x) if by_image else 1).astype("int32")
    x_scale = random.uniform(0.5, 2, len(x)).astype("float32") if by_image else None
    sums = exact_sums(x, zero, weight, geometry)
    scale, bias, residual_scale = random.normal(size=(3, filters)).astype("float32")
    scale *= np.float32(60 / max(sums.std(), 1))
    for dtype, residual in itertools.product([np.int32, np.float32, np.int8], [None, bytes_of(*sums.shape)]):
        want = sums.astype("float32") * (x_scale.reshape(-1, 1, 1, 1) if by_image else np.float32(1)) * scale + bias
        want = np.clip(want if residual is None else want + residual * residual_scale, -100, 127)
        want = sums if dtype is np.int32 else np.rint(want) if dtype is np.int8 else want
        inputs = x, zero, x_scale, weight, scale, bias, residual, None if residual is None else residual_scale
        for function in int8.int8_layer, int8.int8_layer.composition:
            got = published(function(*map(array, inputs), geometry, -100, 127, dtype))
            np.testing.assert_array_equal(got.asnumpy(), want.astype(dtype), strict=True)


@pytest.mark.parametrize("channels, kernel, side", [(1 << 16, 1, 1), (1824, 3, 8), (1856, 3, 8)])
@pytest.mark.parametrize(
    "weight, value, zero",
    [(-128, -128, 127), (-128, 127, -128), (127, 127, -128), (64, 127, -128), (-64, 127, -128), (65, 127, -128)],
)
def test_the_largest_sums_do_not_saturate(channels, kernel, side, weight, value, zero):
    x, filters = (nd.full(*each, dtype="int8") for each in [
        ((1, side + kernel - 1, side + kernel - 1, channels), value), ((32, channels, kernel, kernel), weight)
    ])  # fmt: skip
    vector, geometry = nd.ones(32), Geometry((1, 1), (0, 0), (1, 1), 1)
    got = int8.int8_layer(
        x, nd.full(1, zero, dtype="int32"), None, filters, vector, vector, None, None, geometry, 0, 0, np.int32
    )
    assert set(published(got).asnumpy().flat) == {channels * kernel**2 * weight * (value - zero)}


def test_a_sum_that_might_not_fit_is_refused():
    x, vector = nd.zeros((1, (1 << 16) + 1), dtype="int8"), nd.ones(1)
    with pytest.raises(mx.MXNetError, match="from 1 to 65536 weights"):
        nd._internal._ndgrad_v1_int8_dense(x, x, vector, vector, num_hidden=1)


@pytest.mark.parametrize("length", [1, 7, 32, 100, 1000])
def test_each_row_is_quantized_by_its_own_range(length):
    x = (random.normal(size=(8, length)) * 10.0 ** random.integers(-20, 20, (8, 1))).astype("float32")
    x[0], x[1], x[2], x[3, -1], x[4, 0], x[5] = 0, abs(x[1]), -abs(x[2]), np.nan, np.inf, np.sign(x[5]) * 3e38
    found = [
        [published(each).asnumpy() for each in f(array(x), None)]
        for f in (int8.quantize_rows, int8.quantize_rows.composition)
    ]
    for got, want in zip(*found, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
    q, scale, zero = found[0]
    finite = np.isfinite(x).all(1)
    assert np.isnan(scale[~finite]).all()
    assert (abs((q - zero) * scale.astype("float64") - x) <= 1.001 * scale)[finite].all()


@pytest.mark.parametrize("channels", [1, 11, 64, 105])
@pytest.mark.parametrize("settings", [
    dict(kernel=(3, 3), stride=(2, 2), pad=(1, 1)), dict(kernel=(2, 3), stride=(2, 2), pooling_convention="full")
])  # fmt: skip
def test_max_pooling_picks_the_same_bytes(channels, settings):
    x = array(bytes_of(2, channels, 9, 8))
    got = nd._internal._ndgrad_v1_int8_max_pool(x, **settings)
    np.testing.assert_array_equal(got.asnumpy(), nd.Pooling(x.astype("float32"), **settings).asnumpy())


@pytest.mark.parametrize("length", [1, 7, 32, 100])
def test_quantizing_with_factors(length):
    x, factors = random.normal(size=(2, 900, length)).astype("float32") * 9
    x[0, 0], x[1, -1], factors = np.inf, -np.inf, factors[0]
    for function in int8.quantize, int8.quantize.composition:
        got = published(function(array(x), array(factors), -3)).asnumpy()
        np.testing.assert_array_equal(got, np.rint(np.clip(x * factors - 3, -128, 127)))
    by_rows = int8.quantize_rows(array(x), array(factors)), int8.quantize_rows(array(x * factors), None)
    for got, want in zip(*by_rows, strict=True):
        np.testing.assert_array_equal(published(got).asnumpy(), published(want).asnumpy())
    x[-1, -1] = np.nan
    with pytest.raises((ValueError, mx.MXNetError), match="cannot hold NaN"):
        int8.quantize(array(x), array(factors), 0)
