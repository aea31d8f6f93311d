"""Linear algebra where finite differences do not reach: singular matrices, repeated values, and NumPy's own calls."""

import itertools
import math

import numpy
import pytest
from numpy.testing import assert_allclose

import ndgrad as mx
from ndgrad import autograd, np
from tests.optable.spec import normal

linalg = np.linalg
TURN = numpy.linalg.qr(normal(4, 4))[0]
WEIGHTS = normal(4, 4, key=1)


def array(values, dtype="float64"):
    return np.array(values, dtype=dtype)


def derivative(loss, values, *directions, dtype="float64"):
    """The gradient, differentiated once along each direction."""
    x = array(values, dtype)
    x.attach_grad()
    with autograd.record():
        y = loss(x)
        for each in directions:
            y = (autograd.grad(y, [x], create_graph=True)[0] * array(each, dtype)).sum()
    y.backward()
    return x.grad.asnumpy()


def with_spectrum(*values):
    return TURN * values @ TURN.T


def leibniz(a):
    orders = itertools.permutations(range(len(a)))
    return sum(numpy.linalg.det(numpy.eye(len(a))[list(p)]) * a[list(range(len(a))), list(p)].prod() for p in orders)


@pytest.mark.parametrize("order", range(4))
@pytest.mark.parametrize("rank", range(5))
def test_every_derivative_of_det_at_every_rank(rank, order):
    directions = [normal(4, 4, key=at) for at in range(order)]
    for a in normal(4, rank) @ normal(rank, 4, key=1), numpy.diag(numpy.arange(4) < rank):
        assert_allclose(derivative(linalg.det, a, *directions), derivative(leibniz, a, *directions), atol=1e-12)


@pytest.mark.parametrize("last", [9, 10])
def test_cofactors_of_a_badly_scaled_matrix(last):
    a = numpy.array([[1, 2, 3], [4, 5, 6], [7, 8, last]]) * [[1e-30], [1], [1e20]] * [1e10, 1, 1e-10]
    assert_allclose(derivative(linalg.det, a), derivative(leibniz, a), rtol=1e-9)


def test_one_bad_matrix_leaves_the_rest_of_its_batch_alone():
    batch = [numpy.zeros((2, 2)), [[numpy.nan, 0], [0, 1]], [[2, 0], [0, 4]]]
    assert_allclose(derivative(linalg.det, batch), [[[0, 0]] * 2, [[numpy.nan] * 2] * 2, [[4, 0], [0, 2]]])
    assert_allclose(linalg.eigvalsh(array(batch)).asnumpy(), [[0, 0], [numpy.nan] * 2, [2, 4]])
    wanted = [[[numpy.nan] * 2] * 2, numpy.diag([0.5, 0.25])]
    assert_allclose(derivative(lambda a: linalg.slogdet(a)[1], batch[::2]), wanted)


def rebuilt(a):
    w, v = linalg.eigh(a)
    return (v * w @ v.T * array(WEIGHTS, a.dtype)).sum()


def rebuilt_by_svd(a):
    u, s, vt = linalg.svd(a)
    return (u * s @ vt).sum()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "loss, a",
    [
        *[(rebuilt, with_spectrum(*w)) for w in [(1, 1, 2, 3), (0, 0, 0, 0)]],
        (rebuilt, numpy.diag([1, 0, 0, 2])),
        (rebuilt_by_svd, TURN),
        (rebuilt_by_svd, numpy.zeros((3, 3))),
        (rebuilt_by_svd, [[1, 2], [2, 4], [3, 6]]),
        (rebuilt_by_svd, [[1, 2, 3], [2, 4, 6]]),
        (lambda a: linalg.eigh(a)[1].sum(), numpy.eye(3)),
        (lambda a: linalg.eig(a)[1].sum(), numpy.eye(3)),
        (lambda a: linalg.eigvals(a)[0], numpy.eye(2)),
        (lambda a: (linalg.eigvals(a) ** 2).sum(), [[1, 1], [0, 1]]),
        *[(lambda p: (np.roots(p) ** 2).sum(), p) for p in ([1, 0, 0], [1, -2, 1], [1, -4, 5, -2])],
        (lambda a: linalg.qr(a)[0].sum(), [[1, 2], [2, 4], [3, 6]]),
        (lambda a: linalg.qr(a, "complete")[0][0, 3], normal(4, 2)),
        (lambda a: linalg.svd(a, True)[0][0, 3], normal(4, 2)),
    ],
)
def test_a_loss_on_undetermined_vectors_gets_nan(loss, a, dtype):
    assert numpy.isnan(derivative(loss, a, dtype=dtype)).all()


@pytest.mark.parametrize(
    "loss, a",
    [
        (lambda a: (linalg.eigvalsh(a + a.T) ** 3).sum(), with_spectrum(1, 1, 2, 2)),
        (lambda a: np.exp(linalg.eigh(a + a.T)[0]).sum(), numpy.zeros((3, 3))),
        (lambda a: (lambda w, v: w[-1] * v[0, -1] ** 2)(*linalg.eigh(a + a.T)), with_spectrum(0, 0, 0, 2)),
        (lambda a: (linalg.eigvals(a + a.T) ** 2).sum(), with_spectrum(1, 1, 1, 2)),
        (lambda a: linalg.norm(a, "nuc"), TURN[:3]),
        (lambda a: linalg.norm(a, 2), numpy.ones((3, 4))),
        (lambda a: (linalg.svd(a)[1] ** 2).sum(), numpy.diag([1.0, 1, 0])),
        (lambda a: (lambda u, s, vt: u[0, 0] * s[0] * vt[0, 1])(*linalg.svd(a)), numpy.ones((4, 3))),
        (rebuilt_by_svd, [[1, 2], [2, 4]]),
        (lambda a: linalg.qr(a)[0][1, 0], [[1, 2], [2, 4], [3, 6]]),
        (lambda a: sum(x.sum() for x in linalg.qr(a)), [[1, 2], [2, 4]]),
        (lambda a: (linalg.qr(a, "complete")[0][0, 2:] ** 2).sum(), normal(4, 2)),
        (lambda a: (linalg.svd(a, True)[2][2:, 0] ** 2).sum(), normal(2, 4)),
        (lambda a: (linalg.pinv(a, 1e-3) * array(WEIGHTS[:3])).sum(), numpy.ones((4, 3))),
        (lambda a: linalg.lstsq(a, array(WEIGHTS[0]))[0][0], TURN[:, :3]),
        (lambda p: np.roots(p).max(), [1, -3, 2, 0]),
        (lambda p: np.sort(np.roots(p))[2], [1, -4, 5, -2] + numpy.array([0, 0, 0, 0.1])),
        (lambda p: np.polyval(np.polymul(p, p + 1), 2.0), [0, 0, 1]),
        (lambda p: np.polyval(np.polydiv(p, array([1, 2, 3]))[1], 2.0), [1, 3, 5, 3]),
    ],
)
def test_a_smooth_loss_has_its_gradient_at_a_special_point(loss, a):
    a = numpy.array(a, "float64")
    steps = numpy.eye(a.size).reshape(-1, *a.shape) * 1e-6
    slopes = [float(loss(array(a + step)) - loss(array(a - step))) / 2e-6 for step in steps]
    assert_allclose(derivative(loss, a).ravel(), slopes, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("base", [0, 1])
def test_a_narrow_gap_gives_the_gradient_or_nan(base, dtype):
    def of_exponential(a):
        w, v = linalg.eigh(a)
        return (v * np.exp(w) @ v.T * array(WEIGHTS, dtype)).sum()

    def of_series(a):
        return sum((linalg.matrix_power(a, n) * array(WEIGHTS)).sum() / math.factorial(n) for n in range(20))

    want, finite = derivative(of_series, with_spectrum(base, base, -1, 2)), []
    for gap in numpy.logspace(-17, -3, 43):
        got = derivative(of_exponential, with_spectrum(base, base + gap, -1, 2), dtype=dtype)
        finite.append(not numpy.isnan(got).all())
        assert not finite[-1] or abs(got - (want + want.T) / 2).max() < 0.01 * abs(want).max()
    assert finite[-1] and not finite[0]


def test_a_dominant_eigenvalue_does_not_hide_the_gaps_between_the_others():
    a = with_spectrum(1, 2, 3, 1e7).astype("float32")
    assert_allclose(
        derivative(lambda x: linalg.eigh(x)[1][0, 0], a, dtype="float32"),
        derivative(lambda x: linalg.eigh(x)[1][0, 0], a),
        atol=1e-5,
    )


def test_the_span_that_completes_a_basis_has_second_derivatives():
    a, direction = normal(4, 2), normal(4, 2, key=1)
    got = derivative(lambda x: (linalg.qr(x, "complete")[0][0, 2:] ** 2).sum(), a, direction)
    assert_allclose(got, derivative(lambda x: -(x @ linalg.pinv(x))[0, 0], a, direction))


@pytest.mark.parametrize("values", [(0, 0, 0, 0), (0, 0, 1, 2), (1, 1, 2, 3)])
def test_a_second_derivative_of_repeated_values_is_nan(values):
    a = numpy.diag(values)
    assert numpy.isnan(derivative(lambda x: (linalg.eigvalsh(x) ** 2).sum(), a, WEIGHTS)).all()
    assert numpy.isnan(derivative(lambda x: (linalg.svd(x)[1] ** 2).sum(), a, WEIGHTS)).all()


def test_a_second_derivative_passes_through_a_singular_value_of_zero():
    assert_allclose(derivative(lambda x: (linalg.svd(x)[1] ** 2).sum(), numpy.diag([0, 1, 2, 3]), WEIGHTS), 2 * WEIGHTS)


def test_a_root_moves_with_a_leading_zero():
    assert_allclose(derivative(np.roots, [0, 1, -2]), [-4, -2, -1])


def test_both_triangles_share_the_gradient_only_of_a_symmetric_matrix():
    a = with_spectrum(1, 2, 3, 4)
    for loss in rebuilt, lambda x: linalg.cholesky(x).sum():
        shared, alone = derivative(loss, a), derivative(loss, numpy.tril(a))
        assert_allclose(shared, (alone + alone.T) / 2)
        assert not numpy.triu(alone, 1).any()


def test_backward_sees_what_forward_saw():
    a = array(normal(3, 2))
    a.attach_grad()
    with autograd.record():
        inverted = linalg.pinv(a)
        loss = inverted.sum()
    a[:] = inverted[:] = 0
    loss.backward()
    assert_allclose(a.grad.asnumpy(), derivative(lambda x: linalg.pinv(x).sum(), normal(3, 2)))


def test_norms_of_high_order_do_not_overflow():
    assert_allclose(float(linalg.norm(np.array([3e30, 3e30]), 20)), 3e30 * 2**0.05, rtol=1e-6)
    assert_allclose(float(linalg.norm(np.full(100, 60.0, dtype="float16"))), 600)


def test_a_repeated_eigenvalue_is_not_taken_for_a_complex_pair():
    for key in range(40):
        turn = numpy.linalg.qr(normal(5, 5, key=key))[0]
        a = turn * [1, 1, 1, 1, 2] @ turn.T
        w, v = (each.asnumpy() for each in linalg.eig(array(a)))
        assert_allclose(v * w @ numpy.linalg.inv(v), a, atol=1e-10)


@pytest.mark.parametrize("name, shapes", [("svd", [(4, 2)]), ("solve", [(2, 2, 2), (2, 2)]), ("qr", [(4, 2)])])
def test_numpys_own_call_means_what_numpy_means(name, shapes):
    hosts, function = [normal(*shape) for shape in shapes], getattr(numpy.linalg, name)
    got, want = function(*map(array, hosts)), function(*hosts)
    assert getattr(got, "_fields", None) == getattr(want, "_fields", None)
    for ours, theirs in zip(got, want, strict=True):
        assert type(ours) is np.ndarray
        assert_allclose(ours.asnumpy(), theirs)


def test_polyfit_warns_of_too_few_points():
    with pytest.warns(Warning, match="do not determine"):
        np.polyfit(array([1, 2]), array([1, 2]), 3)


def test_a_hybridized_block_has_the_eager_gradient():
    class Net(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            sign, logarithm = F.np.linalg.slogdet(x)
            return F.np.linalg.svd(x)[1].sum() + F.np.linalg.det(F.np.linalg.inv(x)) + sign * logarithm

    mx.npx.set_np()
    net = Net()
    eager = derivative(net, WEIGHTS)
    net.hybridize()
    assert_allclose(derivative(net, WEIGHTS), eager)


@pytest.mark.parametrize("corner, unread", [(1e8, 7), (9, numpy.inf), (9, numpy.nan)])
def test_a_large_element_makes_no_matrix_symmetric(corner, unread):
    a = np.array([[corner, 0, 0], [0, 2, unread], [0, 1, 2]])
    a.attach_grad()
    with autograd.record():
        least = np.linalg.eigvalsh(a)[0]
    least.backward()
    numpy.testing.assert_allclose(a.grad.asnumpy(), [[0, 0, 0], [0, 0.5, 0], [0, -1, 0.5]], atol=1e-6)


@pytest.mark.parametrize("shape", [(9, 4), (4, 9), (5, 5)])
def test_least_squares_is_the_same_with_and_without_a_gradient(shape):
    a, b = normal(shape[0], 3) @ normal(3, shape[1], key=1), normal(shape[0], 4, key=2) * [1, 1e-200, 1e200, 1]
    b[0, 3] = math.nan
    a, b = (np.array(each, dtype="float64") for each in (a, b))
    plain = np.linalg.lstsq(a, b)
    a.attach_grad()
    with autograd.record():
        recorded = np.linalg.lstsq(a, b)
    assert plain[2] == recorded[2] == 3
    assert numpy.isnan(plain[0].asnumpy()).tolist() == [[False, False, False, True]] * shape[1]
    assert_allclose(plain[0].asnumpy(), recorded[0].asnumpy(), 1e-9)


def test_least_squares_keeps_elements_of_very_different_sizes():
    b = np.array([1e200, 1e-130], dtype="float64")
    assert np.linalg.lstsq(np.eye(2, dtype="float64"), b)[0].tolist() == b.tolist()
