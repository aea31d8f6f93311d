"""At and near repeated values and lost rank, a gradient is right or NaN. What the loss does not use gets zero."""

import itertools

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndgrad as mx
from ndgrad import autograd, np
from tests.numpy.test_linalg import TURN, WEIGHTS, array, derivative, with_spectrum
from tests.optable.spec import normal

linalg = np.linalg
each_dtype = pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])


def flipped(a):
    return np.swapaxes(a, -1, -2)


def by_eigh(a, function=lambda w: w):
    w, v = linalg.eigh((a + flipped(a)) / 2)
    return v * function(w)[..., None, :] @ flipped(v)


def by_syevd(a):
    rows, w = (x.as_np_ndarray() for x in mx.nd.linalg.syevd(((a + flipped(a)) / 2).as_nd_ndarray()))
    return flipped(rows) * w[..., None, :] @ rows


def by_eig(a):
    w, v = linalg.eig(a)
    return v * w[..., None, :] @ linalg.inv(v)


def by_svd(a):
    u, s, vt = linalg.svd(a)
    return u * s[..., None, :] @ vt


def by_qr(a):
    q, r = linalg.qr(a)
    return q @ np.triu(r)


def by_gelqf(a):
    q, lower = (x.as_np_ndarray() for x in mx.nd.linalg.gelqf(a.as_nd_ndarray()))
    return lower @ q


def is_right(got, want, tolerance):
    """Fails unless it is right or NaN."""
    if numpy.isnan(got).all():
        return False
    assert_allclose(got, want, atol=tolerance * abs(want).max() + 1e-3)
    return True


def sparse_heads(shape):
    units = numpy.eye(numpy.prod(shape)).reshape(-1, *shape)
    return [*units, *[a - b for a, b in itertools.combinations(units, 2)]]


SYMMETRIC = [numpy.zeros((2, 2)), numpy.diag([0, 0, 3]), numpy.ones((3, 3)), [[1, 1, 0], [1, 1, 0], [0, 0, 0]]]
WIDE = [numpy.zeros((1, 2)), [[3, 0, 0], [0, 0, 0]], [[0, 1], [0, 0]], [[0, 0, 1], [0, 0, 0]], numpy.ones((2, 3))]


@each_dtype
@pytest.mark.parametrize(
    "rebuild, matrices",
    [
        *[(each, SYMMETRIC) for each in (by_eigh, by_syevd, by_eig)],
        *[(each, SYMMETRIC + WIDE + [numpy.transpose(a) for a in WIDE]) for each in (by_svd, by_qr)],
        (by_gelqf, SYMMETRIC + WIDE),
    ],
)
def test_a_zero_that_arises_by_accident_is_not_taken_for_an_unused_vector(rebuild, matrices, dtype):
    for a in matrices:
        heads = numpy.array(sparse_heads(numpy.shape(a)))
        weights = array(heads, dtype)
        got = derivative(lambda x, weights=weights: rebuild(x) * weights, [a] * len(heads), dtype=dtype)
        for each, head in zip(got, heads, strict=True):
            is_right(each, (head + head.T) / 2 if rebuild in (by_eigh, by_syevd) else head, 0.02)


@each_dtype
@pytest.mark.parametrize(
    "rebuild, near",
    [
        (by_eigh, lambda gap: with_spectrum(1, 1 + gap, -1, 2)),
        (by_eigh, lambda gap: with_spectrum(0, gap, -1, 2)),
        (by_eig, lambda gap: with_spectrum(1, 1 + gap, -1, 2)),
        (by_eig, lambda gap: numpy.diag([1, 1 + 4 * gap, -1, 4]) + numpy.eye(4, k=1)),
        (by_svd, lambda gap: with_spectrum(1, -1 - gap, 3, 2)),
        (by_svd, lambda gap: with_spectrum(gap, -2 * gap, 3, 2)),
        (by_svd, lambda gap: TURN[:, :3] * [2, 1, gap] @ numpy.linalg.qr(normal(3, 3))[0]),
        (by_qr, lambda gap: with_spectrum(gap, 1, 3, 2)),
        (by_qr, lambda gap: with_spectrum(gap, gap, 3, 2)[:, :3]),
    ],
)
def test_the_approach_to_a_special_point(rebuild, near, dtype):
    batch = numpy.array([near(gap) for gap in numpy.logspace(-17, -0.5, 80)])
    head = WEIGHTS[:, : batch.shape[-1]]
    if rebuild is by_eig:  # whose vectors must have an inverse
        vectors = numpy.linalg.eig(batch.astype(dtype).astype(float))[1]
        batch = batch[numpy.linalg.cond(vectors) < 1e3 / numpy.finfo(dtype).eps ** 0.5]
    got = derivative(lambda x: rebuild(x) * array(head, dtype), batch, dtype=dtype)
    want = (head + head.T) / 2 if rebuild is by_eigh else head
    assert [is_right(each, want, 0.05 if dtype == "float16" else 0.02) for each in got][-1]


@each_dtype
@pytest.mark.parametrize("a", [numpy.eye(4), numpy.diag([0, 0, 0, 2]), with_spectrum(1, 1, 1, 2), numpy.ones((4, 4))])
def test_tilted_vectors_are_as_right_as_before(a, dtype):
    x, tolerance = array(a, dtype), 16 * numpy.finfo(dtype).eps
    x.attach_grad()
    with autograd.record():
        rebuilt = [each(x) for each in (by_eigh, by_eig, by_svd, by_qr)]
        bases = linalg.eigh(x)[1], linalg.svd(x[:, :3], True)[0], linalg.qr(x[:, :3], "complete")[0]
    for each in rebuilt:
        assert_allclose(each.asnumpy(), a, atol=tolerance)
    for q in bases:
        assert_allclose((q.T @ q).asnumpy(), numpy.eye(4), atol=tolerance)


def test_a_second_derivative_along_an_axis_is_not_zero_by_accident():
    direction = numpy.eye(2)[::-1]
    for values in linalg.eigvalsh, lambda x: linalg.svd(x)[1]:
        is_right(derivative(lambda x, f=values: (f(x) ** 2).sum(), numpy.zeros((2, 2)), direction), 2 * direction, 1e-9)


@pytest.mark.parametrize("function", [by_eigh, by_eig, by_svd, lambda a: by_eigh(a, np.log)])
def test_a_forward_derivative_at_a_repeated_value(function):
    direction = numpy.eye(2)[::-1]
    is_right(autograd.jvp(function, array(numpy.eye(2)), array(direction))[1].asnumpy(), direction, 1e-9)


@each_dtype
@pytest.mark.parametrize("values", [linalg.eigvalsh, linalg.eigvals, lambda a: linalg.svd(a, compute_uv=False)])
def test_second_derivatives_of_values_that_approach_each_other(values, dtype):
    batch, direction = [with_spectrum(1, 1 + gap, 3, 2) for gap in numpy.logspace(-17, -0.5, 80)], WEIGHTS + WEIGHTS.T
    got = derivative(lambda x: (values((x + flipped(x)) / 2) ** 2).sum(), batch, [direction] * len(batch), dtype=dtype)
    assert [is_right(each, 2 * direction, 0.05 if dtype == "float16" else 0.02) for each in got][-1]


def test_a_dependent_column_has_a_smooth_projection_on_the_first_vector():
    a = [[1, 2, 1], [2, 4, 0], [3, 6, 5], [0, 0, 1]]
    want = derivative(lambda x: (x[:, 0] @ x).sum() / linalg.norm(x[:, 0]), a)
    assert_allclose(derivative(lambda x: -linalg.qr(x)[1][0].sum(), a), want, atol=1e-12)


GOOD = with_spectrum(1, 2, 3, 4)
FUNCTIONS = dict(
    eigh=by_eigh,
    eigvalsh=linalg.eigvalsh,
    svd=by_svd,
    qr=by_qr,
    pinv=linalg.pinv,
    det=linalg.det,
    slogdet=lambda a: linalg.slogdet(a)[1],
    cond=linalg.cond,
    cond_1=lambda a: linalg.cond(a, 1),
    nuclear=lambda a: linalg.norm(a, "nuc", (1, 2)),
    frobenius=lambda a: linalg.norm(a, axis=(1, 2)),
    lstsq=lambda a: linalg.lstsq(a, array(WEIGHTS))[0],
)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_unused_matrix_gets_zeros_whatever_it_is(name):
    def loss(a):
        return FUNCTIONS[name](a)[0] ** 2

    if name in ("eigh", "svd", "qr"):  # the product that joins their factors may keep IEEE's NaN
        loss = lambda a: sum((x[0] ** 3).sum() for x in getattr(linalg, name)(a))  # noqa: E731
    others = [numpy.eye(4), numpy.zeros((4, 4)), numpy.ones((4, 4)), GOOD + numpy.diag([0, numpy.inf, 0, 0])]
    got = derivative(loss, [GOOD, *others])
    assert_allclose(got[0], derivative(loss, [GOOD])[0])
    assert_array_equal(got[1:], 0)


def test_padding_with_the_identity_beside_a_matrix_function():
    got = derivative(lambda a: by_eigh(a, np.log)[0, 0, 1], [GOOD, numpy.eye(4)])
    assert numpy.isfinite(got[0]).all() and got[0].any() and not got[1].any()


@pytest.mark.parametrize("function", [linalg.inv, linalg.det, lambda a: linalg.slogdet(a)[1]])
def test_an_unused_matrix_has_no_second_derivative(function):
    got = derivative(lambda a: function(a)[0].sum(), [GOOD, GOOD * numpy.nan], [WEIGHTS, WEIGHTS])
    assert_allclose(got, [derivative(lambda a: function(a).sum(), GOOD, WEIGHTS), numpy.zeros((4, 4))])


@pytest.mark.parametrize("loss", [linalg.cond, lambda a: linalg.cond(a, 1), lambda a: linalg.slogdet(a)[1]])
def test_a_matrix_that_is_singular_but_for_rounding_gets_nan(loss):
    assert numpy.isnan(derivative(loss, with_spectrum(0, 1, 2, 3))).all()
    assert numpy.isfinite(derivative(loss, with_spectrum(1e-10, 1, 2, 3))).all()


def test_the_logarithm_of_a_badly_scaled_determinant():
    assert_allclose(derivative(lambda a: linalg.slogdet(a)[1], numpy.diag([1e-30, 1])), numpy.diag([1e30, 1]))


def test_the_pseudo_inverse_jumps_at_zero():
    assert numpy.isnan(derivative(linalg.pinv, numpy.zeros((2, 3)))).all()


def test_every_coefficient_of_poly_when_the_eigenvalues_differ_in_size():
    roots, turn = numpy.logspace(-3, 3, 10), numpy.linalg.qr(normal(10, 10))[0]
    slopes = -numpy.array([numpy.poly(numpy.delete(roots, at)) for at in range(10)])
    for at in range(10):
        want = turn * slopes[:, at] @ turn.T
        got = derivative(lambda a, at=at: np.poly(a)[at + 1], turn * roots @ turn.T)
        assert_allclose(got, want, atol=1e-8 * abs(want).max())


@pytest.mark.parametrize("order", range(4))
def test_every_derivative_of_poly(order):
    directions = [normal(4, 4, key=at) for at in range(order)]
    for a in WEIGHTS, numpy.eye(4, k=1), numpy.zeros((4, 4)):
        got = derivative(lambda x: (np.poly(x)[-1] + 1) ** 2, a, *directions)
        assert_allclose(got, derivative(lambda x: (linalg.det(x) + 1) ** 2, a, *directions), atol=1e-9)


@pytest.mark.parametrize("dtype, scale", [("float32", 1e25), ("float32", 1e-25), ("float64", 1e200)])
def test_a_correlation_does_not_depend_on_the_scale(dtype, scale):
    got = np.corrcoef(array(WEIGHTS * [[1], [scale], [1], [scale]], dtype))
    assert_allclose(got.asnumpy(), numpy.corrcoef(WEIGHTS), atol=1e-6)


@pytest.mark.parametrize("order", [None, 2, 3, 0.5])
def test_the_gradient_of_a_norm_that_overflows(order):
    want = derivative(lambda x: linalg.norm(x, order), [6, 5])
    assert_allclose(derivative(lambda x: linalg.norm(x, order), [6e4, 5e4], dtype="float16"), want, rtol=2e-3)
    got = derivative(lambda x: linalg.norm(x, order), [3e38, 2.5e38], dtype="float32")
    assert not numpy.isfinite(got).any() or numpy.allclose(got, want)


def test_nan_takes_no_share_of_an_infinite_extreme():
    rows = numpy.array([[numpy.nan, numpy.inf, numpy.inf], [numpy.nan] * 3, [1, numpy.nan, 2]])
    for function, sign in (np.nanmin, 1), (np.nanmax, -1):
        assert_array_equal(
            derivative(lambda x, f=function: f(x, 1), sign * rows), [[0, 0.5, 0.5], [0, 0, 0], [1, 0, 0]]
        )


@pytest.mark.parametrize(
    "function",
    [
        *[linalg.det, linalg.inv, linalg.cholesky, linalg.eigvalsh, linalg.cond, lambda a: linalg.solve(a, a + 1)],
        *[lambda a, f=each: f(a, axis=(1, 2)) for each in (np.max, np.nanmax, np.prod, linalg.norm)],
    ],
)
def test_a_pole_behind_an_unused_matrix(function):
    got = derivative(lambda a: function(np.sqrt(a))[0] ** 2, [[[9, 1], [1, 4]], numpy.eye(2)])
    assert numpy.isfinite(got[0]).all() and not got[1].any()


@pytest.mark.parametrize("function", [np.max, np.nanmax])
def test_a_pole_behind_an_element_that_is_not_the_extreme(function):
    assert_array_equal(derivative(lambda x: function(np.sqrt(x)) ** 2, [0, 4]), [0, 1])
