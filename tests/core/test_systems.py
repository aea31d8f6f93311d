"""Cholesky's and the LU factorization and triangular solves, on both sides of the edges of their blocks."""

import itertools

import numpy
import pytest
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal

from ndgrad import autograd, nd, np
from ndgrad._cpu.linalg import _set_blas_threads
from tests.optable.spec import normal

SIDES = (1, 2, 8, 9, 16, 17, 33, 49, 70, 193, 273)
each_dtype = pytest.mark.parametrize("dtype", ["float32", "float64"])
each_side = pytest.mark.parametrize("n", SIDES)


@pytest.fixture(autouse=True, scope="module")
def references_on_one_thread():
    """NumPy's threads would fight ours for the cores."""
    before = _set_blas_threads(1)
    yield
    _set_blas_threads(before)


def batch_for(n):
    return (3,) if n < 100 else ()


def general(n):
    """Well conditioned, but only with pivoting."""
    a = normal(*batch_for(n), n, n) / (3 * n**0.5) + numpy.eye(n)
    return a[..., numpy.random.default_rng(n).permutation(n), :]


def definite(n):
    a = normal(*batch_for(n), n, n)
    return a @ turned(a) / n + numpy.eye(n)


def turned(a):
    return a.swapaxes(-1, -2)


def run(function, hosts, dtype, head=None, module=nd, create_graph=False):
    """The result, and the gradients."""
    inputs = [module.array(each, dtype=dtype) for each in hosts]
    for each in inputs:
        each.attach_grad()
    with autograd.record():
        y = function(*inputs)
        head = module.array(numpy.broadcast_to(1 if head is None else head, y.shape), dtype=dtype)
        gradients = autograd.grad(y, inputs, head, create_graph=create_graph)
    return [each.asnumpy() for each in (y, *gradients)]


def check(got, want):
    for ours, theirs in zip(got, want, strict=True):
        tolerance = 300 * numpy.finfo(ours.dtype).eps * max(1, abs(theirs).max())
        assert abs(ours - theirs).max() <= tolerance


@each_dtype
@each_side
def test_cholesky(n, dtype):
    a = definite(n)
    factor, g = numpy.linalg.cholesky(a), normal(*a.shape, key=1)
    inverted, middle = numpy.linalg.inv(factor), numpy.tril(turned(factor) @ numpy.tril(g))
    gradient = turned(inverted) @ (middle + turned(numpy.tril(middle, -1))) @ inverted / 2
    check(run(nd.linalg.potrf, [a], dtype, g), [factor, gradient])
    check(run(nd.linalg.potrf, [a], dtype, g, create_graph=True), [factor, gradient])
    one_triangle = numpy.triu(a) + numpy.tril(numpy.full_like(a, numpy.nan), -1)
    got = run(lambda x: nd.linalg.potrf(x, lower=False), [one_triangle], dtype, turned(g))
    check(got, [turned(factor), numpy.triu(gradient) + numpy.triu(gradient, 1)])


@each_dtype
@each_side
def test_the_inverse_from_a_cholesky_factor(n, dtype):
    a = definite(n)
    factor, inverted, g = numpy.linalg.cholesky(a), numpy.linalg.inv(a), normal(*a.shape, key=1)
    gradient = numpy.tril(-inverted @ (g + turned(g)) @ inverted @ factor)
    check(run(nd.linalg.potri, [factor], dtype, g), [inverted, gradient])
    got = run(lambda x: nd.linalg.potri(x, lower=False), [turned(factor)], dtype, g)
    check(got, [inverted, turned(gradient)])
    assert_array_equal(got[0], turned(got[0]))


@each_dtype
@pytest.mark.parametrize("n, m", [(1, 5), (2, 1), (8, 17), (9, 2), (17, 400), (33, 1), (49, 33), (70, 3), (201, 35)])
def test_products_and_solves_with_a_triangle(n, m, dtype):
    factor = numpy.linalg.cholesky(definite(n))
    factor_inverse = numpy.linalg.inv(factor)
    for transpose, rightside, lower in itertools.product([False, True], repeat=3):
        options = dict(transpose=transpose, rightside=rightside, lower=lower)
        mask, side = numpy.tril if lower else numpy.triu, turned if rightside else numpy.asarray
        a = numpy.where(mask(numpy.ones((n, n))), factor if lower else turned(factor), numpy.nan)
        applied, inverted = (x if lower == (transpose == rightside) else turned(x) for x in (factor, factor_inverse))
        as_given = numpy.asarray if transpose == rightside else turned
        b, g = (normal(*batch_for(n), n, m, key=key) for key in (1, 2))
        x, back = inverted @ b, turned(inverted) @ g
        got = run(lambda *arrays, options=options: nd.linalg.trsm(*arrays, **options), [a, side(b)], dtype, side(g))
        check(got, [side(x), mask(as_given(-back @ turned(x))), side(back)])
        got = run(lambda *arrays, options=options: nd.linalg.trmm(*arrays, **options), [a, side(b)], dtype, side(g))
        check(got, [side(applied @ b), mask(as_given(g @ turned(b))), side(turned(applied) @ g)])


@each_dtype
@each_side
def test_what_follows_from_lu(n, dtype):
    a = general(n)
    inverted, (sign, logarithm), g = numpy.linalg.inv(a), numpy.linalg.slogdet(a), normal(*a.shape, key=1)
    slopes, determinant = turned(inverted), numpy.asarray(sign * numpy.exp(logarithm))
    check(run(nd.linalg.inverse, [a], dtype, g), [inverted, -slopes @ g @ slopes])
    check(run(lambda x: nd.linalg.slogdet(x)[1], [a], dtype), [logarithm, slopes])
    check(run(nd.linalg.det, [a], dtype), [determinant, determinant[..., None, None] * slopes])
    assert_array_equal(nd.linalg.slogdet(nd.array(a, dtype=dtype))[0].asnumpy(), sign)
    for m in 1, 3, 37:
        b, g = (normal(*batch_for(n), n, m, key=key) for key in (1, 2))
        x, back = inverted @ b, slopes @ g
        check(run(np.linalg.solve, [a, b], dtype, g, np), [x, -back @ turned(x), back])


@each_dtype
@pytest.mark.parametrize("side", [numpy.asarray, turned])
def test_a_triangle_as_a_general_matrix(side, dtype):
    a, b = side(numpy.linalg.cholesky(definite(70))) / 1.3, normal(3, 70, 2)
    x, back = numpy.linalg.solve(a, b), numpy.linalg.solve(turned(a), numpy.ones_like(b))
    check(run(np.linalg.solve, [a, b], dtype, module=np), [x, -back @ turned(x), back])
    check(run(lambda x: nd.linalg.slogdet(x)[1], [a], dtype), [numpy.linalg.slogdet(a)[1], turned(numpy.linalg.inv(a))])
    a[1, 5, 5] = 0
    with pytest.raises(LinAlgError, match="Singular"):
        nd.linalg.inverse(nd.array(a, dtype=dtype))


@each_dtype
@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("shape", [(3, 5, 2), (2, 70, 33), (130, 300)])
def test_a_matrix_times_its_transpose(shape, transpose, dtype):
    x, side = normal(*shape), turned if transpose else numpy.asarray
    g = normal(*shape[:-1], shape[-2], key=1)
    got = run(lambda a: nd.linalg.syrk(a, transpose), [side(x)], dtype, g)
    check(got, [x @ turned(x), side((g + turned(g)) @ x)])


@pytest.mark.parametrize("n", [3, 40, 200])
def test_float32_is_not_misled_by_its_own_rounding(n):
    a = numpy.round(4 * normal(n, n))
    a[-1] = a[0] + a[1]
    singular = run(lambda x: nd.linalg.slogdet(x)[1], [a], "float32")[1]
    assert numpy.isnan(singular).all()
    a[-1, -1] += 2**-16
    assert_allclose(nd.linalg.slogdet(nd.array(a))[1].asnumpy(), numpy.linalg.slogdet(a)[1], rtol=1e-6)
    points = numpy.linspace(0, 1, n)
    barely = (numpy.exp(-((points - points[:, None]) ** 2)) + 1e-6 * numpy.eye(n)).astype("float32")
    want = numpy.linalg.cholesky(barely.astype("float64"))
    assert_allclose(nd.linalg.potrf(nd.array(barely)).asnumpy(), want, atol=1e-6)


@each_dtype
@pytest.mark.parametrize("side", [numpy.asarray, turned])
def test_a_small_matrix_with_a_repeated_line_is_singular(side, dtype):
    a = normal(20, 6, 6)
    a[:, 4] = a[:, 1]
    assert not nd.linalg.det(nd.array(side(a), dtype=dtype)).asnumpy().any()


@each_dtype
def test_a_determinant_overflows_only_as_a_whole(dtype):
    large = float(numpy.finfo(dtype).max) ** 0.5
    a = nd.array(numpy.diag([large] * 20 + [1 / large] * 20), dtype=dtype)
    assert_allclose(nd.linalg.det(a).asnumpy(), 1, rtol=1e-5)
    assert nd.linalg.det(a[:20, :20]).asscalar() == numpy.inf
    assert_allclose(nd.linalg.slogdet(a[:20, :20])[1].asnumpy(), 20 * numpy.log(large), rtol=1e-6)


@each_dtype
@pytest.mark.parametrize("n", [4, 70])
def test_one_bad_matrix_in_a_batch(n, dtype):
    a = definite(n)
    a[1, -2] = a[1, :, -2] = 0
    x = nd.array(a, dtype=dtype)
    for call in nd.linalg.inverse, nd.linalg.potri, lambda x: nd.linalg.trsm(x, x):
        with pytest.raises(LinAlgError, match="Singular"):
            call(x)
    with pytest.raises(LinAlgError, match="not positive definite"):
        nd.linalg.potrf(x)
    scale = numpy.exp(numpy.linalg.slogdet(a[0])[1] / n)
    cofactors = run(nd.linalg.det, [a / scale], dtype)[1]
    want = numpy.zeros((n, n))
    want[-2, -2] = numpy.linalg.det(numpy.delete(numpy.delete(a[1] / scale, -2, 0), -2, 1))
    check(cofactors[:2], [numpy.linalg.inv(a[0] / scale), want])


@each_dtype
@pytest.mark.parametrize("n, at", [(4, 2), (70, 37), (210, 200)])
def test_a_nan_reaches_only_later_rows(n, at, dtype):
    def whitened(a, b):
        return nd.linalg.trsm(nd.linalg.potrf(a), b)

    a, b, head = numpy.tril(definite(n)), normal(*batch_for(n), n, 20), numpy.arange(n)[:, None] < at
    want = run(whitened, [a, b], dtype, head)
    a[..., at, 1] = numpy.nan
    x, *gradients = run(whitened, [a, b], dtype, head)
    assert numpy.isnan(x[..., at:, :]).all()
    check([x[..., :at, :], *gradients], [want[0][..., :at, :], *want[1:]])
    assert numpy.isnan(nd.linalg.det(nd.array(a + turned(a), dtype=dtype)).asnumpy()).all()


def test_lapack_gets_one_thread_for_a_small_matrix(monkeypatch):
    threadpoolctl = pytest.importorskip("threadpoolctl")
    pools = threadpoolctl.ThreadpoolController().select(internal_api="openblas").lib_controllers
    pools = [each for each in pools if "numpy" in each.filepath]
    if not pools or numpy.__version__ < "2":
        pytest.skip("needs the OpenBLAS of NumPy 2")
    seen, qr = [], numpy.linalg.qr
    monkeypatch.setattr(numpy.linalg, "qr", lambda *args: seen.append(pools[0].num_threads) or qr(*args))
    with threadpoolctl.threadpool_limits(2, "blas"):
        np.linalg.qr(np.eye(50))
        assert (seen, pools[0].num_threads) == ([1], 2)


@pytest.mark.parametrize("n", [2, 9, 40])
@pytest.mark.parametrize(
    "block, sides",
    [
        ([[2, 1e8], [1, 1]], [1e8, 2]),
        ([[2, 1e6], [1, 1]], [1e6, 2]),
        ([[1e25, 1e25], [1e-25, 2e-25]], [2e25, 3e-25]),
        ([[3e38, 3e38], [-3e38, 3e38]], [1e38, 2e38]),
    ],
)
def test_badly_scaled_rows_cost_float32_no_digits(block, sides, n):
    a, b = numpy.eye(n, dtype="float32"), numpy.ones(n, "float32")
    a[:2, :2], b[:2] = block, sides
    assert_allclose(np.linalg.solve(np.array(a), np.array(b)).asnumpy(), numpy.linalg.solve(a, b), 2e-4)
    assert_allclose(np.linalg.inv(np.array(a)).asnumpy(), numpy.linalg.inv(a), 2e-4, 1e-40)


@pytest.mark.parametrize("n, condition", [(6, 1e6), (12, 1e6), (200, 1e4), (200, 1e6)])
def test_a_poor_condition_leaves_float32_its_first_digits(n, condition):
    u, _, vt = numpy.linalg.svd(normal(n, n))
    a, b = (u * numpy.geomspace(1, 1 / condition, n) @ vt).astype("float32"), normal(n, 2).astype("float32")
    sides = np.array(b)
    sides.attach_grad()
    with autograd.record():
        x = np.linalg.solve(np.array(a), sides)
    x.backward(np.array(b))
    for got, want in (x, numpy.linalg.solve(a, b)), (sides.grad, numpy.linalg.solve(a.T, b)):
        assert abs(got.asnumpy() - want).max() < 5e-4 * abs(want).max()


@each_dtype
@pytest.mark.parametrize("n", [3, 9, 70])
def test_a_repeated_column_is_singular(n, dtype):
    a = normal(n, n).copy()
    a[:, -2] = a[:, 0]
    assert np.linalg.det(np.array(a, dtype=dtype)) == 0
    with pytest.raises(LinAlgError, match="Singular"):
        np.linalg.inv(np.array(a, dtype=dtype))
