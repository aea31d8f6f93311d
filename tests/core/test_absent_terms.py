"""Operators that multiply by weights that are mostly zero keep an infinity or NaN to the results that read it."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ndgrad import autograd, gluon, nd
from ndgrad._primitives.matmul_no_nan import matmul_no_nan
from tests.optable.spec import normal

each_junk = pytest.mark.parametrize("junk", [np.nan, -np.inf])


def value_and_gradients(function, hosts, head, hybrid=False):
    inputs = [nd.array(each) for each in hosts]
    for each in inputs:
        each.attach_grad()
    block = gluon.nn.HybridLambda(function)
    block.hybridize(hybrid)
    with autograd.record():
        y = block(*inputs)
    y.backward(nd.array(np.broadcast_to(head, y.shape)))
    return [each.asnumpy() for each in (y, *[x.grad for x in inputs])]


@pytest.mark.parametrize("sparse_a, sparse_b", list(itertools.product([False, True], repeat=2)))
def test_the_product_of_every_kind_of_number(sparse_a, sparse_b):
    pairs = np.array(list(itertools.product([0, 2, -3, np.inf, -np.inf, np.nan], repeat=2)))
    a, b = pairs[:, None], pairs[None]
    with np.errstate(invalid="ignore"):
        want = np.where((a == 0) & sparse_a | (b == 0) & sparse_b, 0, a * b).sum(-1)
    got = matmul_no_nan(nd.array(pairs), nd.array(pairs), False, True, sparse_a=sparse_a, sparse_b=sparse_b)
    assert_array_equal(got.asnumpy(), want)


UPRIGHT = [[0, 1.2, 1.4, 5.1, 6.3], [1, 0.6, 2.2, 4.4, 4.9], [77, 1, 1, 3, 3]]
REGIONS = {
    "adaptive": (lambda F, x, r: F.contrib.ROIAlign(x, r, (2, 2), 1), UPRIGHT),
    "by products": (lambda F, x, r: F.contrib.ROIAlign(x, r, (2, 2), 1, 3), UPRIGHT),
    "by gathering": (lambda F, x, r: F.contrib.ROIAlign(x, r, (1, 1), 1, 1), UPRIGHT),
    "by position": (lambda F, x, r: F.contrib.ROIAlign(x, r, (2, 2), 1, position_sensitive=True), UPRIGHT),
    "pooled": (lambda F, x, r: F.contrib.PSROIPooling(x, r, 1, 4, 2), UPRIGHT),
    "rotated": (lambda F, x, r: F.contrib.RROIAlign(x, r, (2, 2), 1), [[0, 3.3, 3.1, 3, 2.5, 30]]),
}


@each_junk
@pytest.mark.parametrize("images, hybrid", [(2, False), (2, True), (40, False)])
@pytest.mark.parametrize("name", REGIONS)
def test_pixels_outside_a_region(name, images, hybrid, junk):
    (function, rois), maps = REGIONS[name], normal(images, 16, 12, 12)
    want = value_and_gradients(function, [maps, rois], 1)
    maps[:, :, 9:] = maps[..., 9:] = maps[2:] = junk
    for got, each in zip(value_and_gradients(function, [maps, rois], 1, hybrid), want, strict=True):
        assert_allclose(got, each, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", REGIONS)
def test_a_pole_outside_a_region(name):
    (function, rois), maps = REGIONS[name], 1 + normal(2, 16, 12, 12) ** 2
    maps[:, :, 9:] = 0
    gradient = value_and_gradients(lambda F, x: function(F, F.sqrt(x), nd.array(rois)) ** 2, [maps], 1)[1]
    assert np.isfinite(gradient).all()


@each_junk
@pytest.mark.parametrize("channels", [1, 16])
def test_a_sample_on_a_pixel_does_not_read_the_next(channels, junk):
    maps = normal(1, channels, 5, 5).astype("float32")
    maps[..., 2, 2] = junk
    grid = nd.GridGenerator(nd.zeros((1, 2, 5, 5)), "warp")
    assert_array_equal(nd.BilinearSampler(nd.array(maps), grid).asnumpy(), maps)
    assert_array_equal(nd.contrib.BilinearResize2D(nd.array(maps), height=9, width=9).asnumpy()[..., ::2, ::2], maps)


@each_junk
@pytest.mark.parametrize("name", ["trmm", "trsm"])
@pytest.mark.parametrize("spoilt", [0, 1])
def test_the_first_rows_of_a_lower_triangle_do_not_read_the_last(name, spoilt, junk):
    def function(F, a, b):
        return getattr(F.linalg, name)(a, b)

    hosts, head = [normal(4, 4) + 4 * np.eye(4), normal(4, 2)], np.array([[1], [2], [3], [0]])
    want = value_and_gradients(function, hosts, head)
    hosts[spoilt][3] = junk
    got = value_and_gradients(function, hosts, head)
    for ours, theirs in zip([got[0][:3], *got[1:]], [want[0][:3], *want[1:]], strict=True):
        assert_allclose(ours, theirs, rtol=1e-5)


@each_junk
def test_a_correlation_with_the_padding_is_zero(junk):
    x = nd.full((1, 2, 1, 1), junk)
    assert_array_equal(np.delete(nd.Correlation(x, x, pad_size=1).asnumpy().ravel(), 4), 0)


@each_junk
@pytest.mark.parametrize("name", ["prod", "max", "min", "norm"])
@pytest.mark.parametrize("shape, axis", [((37, 3), 1), ((3, 200), 1), ((2, 70000), 1), ((5, 7, 3), 1), ((300, 40), 0)])
def test_the_unused_lines_of_a_reduction(name, shape, axis, junk):
    def function(F, x):
        return getattr(F, name)(x, axis=axis, keepdims=True)

    x = 1 + normal(*shape) / 1000
    used = np.arange(x.size // shape[axis]).reshape(x.sum(axis, keepdims=True).shape) % 2
    want = value_and_gradients(function, [x], used)[1]
    assert_array_equal(value_and_gradients(function, [np.where(used, x, junk)], used)[1], want)


def test_an_infinite_head_reaches_only_the_extreme():
    assert_array_equal(value_and_gradients(lambda F, x: x.max(), [[1, 3, 2]], np.inf)[1], [0, np.inf, 0])
