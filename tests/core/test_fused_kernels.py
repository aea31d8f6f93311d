"""The kernels of vision and of products, against their compositions and NumPy."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ndgrad import autograd, nd
from ndgrad._cpu import parallel
from ndgrad._ops.shared import resampling, sampling
from ndgrad._ops.shared.sampling import Reading
from ndgrad._ops.vision import correlation, roi_align
from ndgrad._primitives import cumprod, enlarge

each_float = pytest.mark.parametrize("dtype", ["float32", "float64"])


def results(function, hosts, dtype):
    """The value, and the gradients for a head that has some zeros."""
    inputs = [nd.array(each, dtype=dtype) for each in hosts]
    for each in inputs:
        each.attach_grad()
    with autograd.record():
        y = function(*inputs) * 1
    y.backward(nd.array(np.random.default_rng(0).integers(-2, 3, y.shape), dtype=dtype))
    return [y.asnumpy(), *[each.grad.asnumpy() for each in inputs]]


def check_agree(kernel, composed, hosts, dtype, *settings):
    got, want = (results(lambda *inputs, f=f: f(*inputs, *settings), hosts, dtype) for f in (kernel, composed))
    tolerance = 100 * np.finfo(dtype).eps
    for ours, theirs in zip(got, want, strict=True):
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * largest)


@each_float
@pytest.mark.parametrize("reading", list(Reading))
@pytest.mark.parametrize("shape, sets, count", [((2, 3, 5, 9), 2, 301), ((1, 37, 1, 2), 3, 29), ((3, 1, 2, 3), 1, 3)])
def test_samples(shape, sets, count, reading, dtype):
    random = np.random.default_rng(count)
    points = random.integers(-12, 4 * max(shape[2:]) + 8, (shape[0], sets, 2, count)) / 4  # also on pixels and edges
    points = points / 4 - 1 if reading == Reading.GRID else points
    points[0, 0, :, :3] = [[np.nan, np.inf, 0], [0, 0, -1e30]]
    check_agree(sampling.sample, sampling.composed, [random.normal(size=shape), points], dtype, reading)


@each_float
@pytest.mark.parametrize("ratio, aligned", [(-1, False), (-1, True), (1, False), (2, True), (5, False)])
@pytest.mark.parametrize("shape, size", [((2, 3, 9, 13), (2, 4)), ((3, 70, 6, 5), (4, 2)), ((1, 9, 1, 1), (1, 1))])
def test_aligned_regions(shape, size, ratio, aligned, dtype):
    random = np.random.default_rng(shape[1])
    rois = random.uniform(-8, 2 * max(shape[2:]) + 8, (24, 5))
    rois[:16, 3:] = rois[:16, 1:3] + random.exponential(6, (16, 2))
    rois[:, 0] = random.integers(-1, 3, 24) * 2
    rois[0], rois[1] = [0, 0, 0, 8, 16], [0, -300, -200, 400, 100]
    binning = roi_align.Binning(size, 0.5, ratio, aligned)

    def kernel(x, rois, _):
        return nd.contrib.ROIAlign(x, rois, size, 0.5, ratio, aligned=aligned)

    check_agree(kernel, roi_align.composed, [random.normal(size=shape), rois], dtype, binning)


@each_float
@pytest.mark.parametrize("method", ["means", "corners", "edges"])
@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("shape, wanted", [((3, 13, 21), 42), ((2, 19, 19), 5), ((5, 1, 3), 7), ((1, 9, 6), 1)])
def test_resampling(shape, wanted, axis, method, dtype):
    def composed(x, *_):
        return resampling.composed(x, axis, resampling.Matrix(method, shape[axis], wanted))

    x = np.random.default_rng(wanted).normal(size=shape)
    x[0, 0, 2] = np.nan
    check_agree(resampling.resampled, composed, [x], dtype, axis, wanted, method)


@each_float
@pytest.mark.parametrize(
    "shape, pad, margin, stride",
    [((2, 6, 7, 19), 2, 3, 2), ((1, 4, 2, 150), 3, 1, 1), ((1, 1, 3, 4), 12, 12, 1), ((3, 9, 6, 13), 0, 2, 1)],
)
def test_correlation(shape, pad, margin, stride, dtype):
    size = tuple(length + 2 * (pad - margin) for length in shape[2:])
    maps = np.random.default_rng(pad).normal(size=(2, *shape))
    maps[0, 0, 0, 1, 2] = maps[1, 0, 0, 0, -1] = np.nan

    def kernel(a, b, _):
        return nd.Correlation(a, b, max_displacement=margin, stride2=stride, pad_size=pad)

    check_agree(kernel, correlation.composed, maps, dtype, correlation.Shifts(size, 1, pad, margin, stride))


@each_float
@pytest.mark.parametrize("down, across", [(2, 2), (3, 3), (4, 4), (1, 8), (2, 5), (3, 1)])
@pytest.mark.parametrize("width", [1, 7, 16, 37])
def test_enlarging(width, down, across, dtype):
    x = np.random.default_rng(width).normal(size=(2, 3, 2, width))
    check_agree(enlarge.enlarge, enlarge.enlarge_composed, [x], dtype, down, across)


@each_float
@pytest.mark.parametrize("shape, axis", [((50,), 0), ((7, 33), 1), ((9, 258), 0), ((3, 6, 5), 1), ((6, 1), 1)])
def test_running_products(shape, axis, dtype):
    random = np.random.default_rng(shape[0])
    x = random.normal(1, 0.3, shape) * (random.random(shape) > 0.03)
    check_agree(cumprod.cumprod, cumprod.composed, [x], dtype, axis)


def test_a_running_product_of_float32_may_leave_its_range_and_return():
    x = np.array([1e30, 1e30, 1e-30, 1e-30, 0, np.nan], "float32")
    data = nd.array(x)
    data.attach_grad()
    with autograd.record():
        y = cumprod.cumprod(data, 0)
    y.backward(nd.array([0, 0, 0, 1, 1, 0]))
    assert_allclose(y.asnumpy(), [1e30, np.inf, 1e30, 1, 0, np.nan], rtol=1e-6)
    assert_allclose(data.grad.asnumpy(), [1e-30, 1e-30, 1e30, 1e30, 1, 0], rtol=1e-6)


@each_float
@pytest.mark.parametrize("length", [40, 200, 4002])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_product_that_leaves_the_range_changes_no_other(length, axis, sign, dtype):
    x = np.random.default_rng(length).normal(1, 0.01, (19, length)).astype(dtype)

    def products():
        return nd.prod(nd.array(x if axis else x.T, dtype=dtype), axis).asnumpy()

    plain, want = products(), math.prod(x[3].tolist())
    x[3] *= np.repeat([2.0 ** (100 * sign), 2.0 ** (-100 * sign)], length // 2)
    assert_array_equal(products(), plain)
    assert_allclose(plain[3], want, rtol=100 * np.finfo(dtype).eps)


def test_a_small_ctc_loss_keeps_its_digits_in_float32():
    logits = np.array([[0.3, 1.7, -20], [-20, 2, -21], [-0.4, 0.2, -19]], "float32")[:, None]  # all but class 2 spell 1
    single, double = (
        results(lambda x: nd.CTCLoss(x, nd.array([[1]])), [logits], dtype)[0] for dtype in ("float32", "float64")
    )
    assert 0 < double < 1e-8
    assert_allclose(single, double, rtol=1e-5)


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "function",
    [
        lambda x: nd.BilinearSampler(x, x[:, :2].tanh()),
        lambda x: nd.contrib.BilinearResize2D(x, height=51, width=33),
        lambda x: nd.Correlation(x, x, pad_size=1),
        lambda x: cumprod.cumprod(1 + x / 9, 3),
    ],
)
def test_any_number_of_threads_gives_the_same_bits(function):
    x, before, found = np.random.default_rng(0).normal(size=(1, 41, 40, 45)), parallel.thread_count(), []
    try:
        for threads in 1, 3:
            parallel.set_thread_count(threads)
            found.append(results(function, [x], "float32"))
    finally:
        parallel.set_thread_count(before)
    for one, three in zip(*found, strict=True):
        assert_array_equal(one, three)
