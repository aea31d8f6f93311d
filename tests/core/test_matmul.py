"""Every path through the matrix product, and the `@` operator."""

import itertools

import numpy as np
import pytest

import ndgrad as mx
from ndgrad._primitives import layout
from ndgrad._primitives.matmul import matmul
from tests.optable.spec import normal


def whole(*shape, key=0):
    """Small integers, whose sums of products are exact in any order."""
    return np.round(2 * normal(*shape, key=key))


SIDES = (1, 2, 5, 8, 13, 67, 200)
LARGE = [(3, 70001, 2), (40, 9000, 33), (1, 300, 5000), (5000, 300, 1), (4500, 40, 3), (301, 800, 1100), (1, 10**6, 1)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("transposes", list(itertools.product((False, True), repeat=2)), ids=str)
def test_products_of_every_build_are_exact(dtype, transposes):
    for m, k, n in [*itertools.product(SIDES, (1, 7, 33, 401), SIDES), *LARGE]:
        a, b = whole(m, k), whole(k, n, key=1)
        given = [mx.nd.array(x.T if turn else x, dtype=dtype) for x, turn in zip((a, b), transposes, strict=True)]
        assert np.array_equal(mx.nd.dot(*given, *transposes).asnumpy(), a @ b), (m, k, n)


@pytest.mark.parametrize("steps", [(1, 1), (2, 1), (1, 3), (-1, 1), (1, -1), (-2, -2), (0, 1), (1, 0), (0, 0)], ids=str)
def test_strided_operands(steps):
    def strided(*shape):
        host = whole(2, 3 * shape[0], 3 * shape[1])
        starts = [3 * length - 1 if step < 0 else 0 for length, step in zip(shape, steps, strict=True)]
        rows, cols = (start + step * np.arange(n) for start, step, n in zip(starts, steps, shape, strict=True))
        return layout.window(mx.nd.array(host), (0, *starts), (1, *steps), (2, *shape)), host[:, rows][:, :, cols]

    for m, k, n in itertools.product((1, 3, 70), (5, 300), (1, 3, 70)):
        for turn in False, True:
            (a, left), (b, right) = strided(*((k, m) if turn else (m, k))), strided(*((n, k) if turn else (k, n)))
            want = (right @ left).swapaxes(1, 2) if turn else left @ right
            assert np.array_equal(matmul(a, b, turn, turn).asnumpy(), want), (m, k, n)


@pytest.mark.parametrize("shapes", [((2 * 10**6,), (2 * 10**6,)), ((10**5,), (10**5, 20)), ((3, 10**6), (10**6,))])
def test_long_sums_stay_accurate(shapes, monkeypatch):
    if gpu := mx._core.device.device_of(mx.current_context()):
        monkeypatch.setitem(gpu.cache, "cublas", None)  # the order of its sums is not ours to promise
    got = mx.nd.dot(*[mx.nd.array(np.full(shape, 0.1)) for shape in shapes]).asnumpy()
    np.testing.assert_allclose(got, shapes[1][0] * float(np.float32(0.1)) ** 2, rtol=5e-6)


@pytest.mark.parametrize(
    "left, right",
    [
        ((3,), (3,)),
        ((2, 3), (3,)),
        ((3,), (3, 4)),
        ((2, 3), (3, 4)),
        ((5, 2, 3), (3, 4)),
        ((5, 2, 3), (3,)),
        ((3,), (5, 3, 4)),
        ((2, 3), (5, 3, 4)),
        ((6, 1, 2, 3), (5, 3, 4)),
        ((0, 2, 3), (1, 3, 4)),
    ],
    ids=str,
)
def test_at_sign_follows_numpy(left, right):
    host = [whole(*left), whole(*right, key=1)]
    a, b = map(mx.nd.array, host)
    a.attach_grad()
    b.attach_grad()
    with mx.autograd.record():
        out = a @ b
    np.testing.assert_array_equal(out.asnumpy(), np.atleast_1d(host[0] @ host[1]).astype("float32"), strict=True)
    head, da, db = whole(*out.shape, key=2), whole(*left, key=3), whole(*right, key=4)
    out.backward(mx.nd.array(head))
    assert (a.grad.asnumpy() * da).sum() == (head * (da @ host[1])).sum()
    assert (b.grad.asnumpy() * db).sum() == (head * (host[0] @ db)).sum()


def test_at_sign_takes_numpy_arrays_on_either_side():
    a, b = whole(2, 3), whole(3, 4)
    np.testing.assert_array_equal((mx.nd.array(a) @ b).asnumpy(), a @ b)
    np.testing.assert_array_equal((a @ mx.nd.array(b)).asnumpy(), a @ b)


@pytest.mark.parametrize(
    "other, text", [(2.0, "1 dimension"), (np.ones((4, 2)), "lengths 3 and 4"), (np.ones((5, 3, 2)), "broadcast")]
)
def test_at_sign_refuses(other, text):
    with pytest.raises(ValueError, match=f"matmul.*{text}"):
        mx.nd.array(np.ones((2, 2, 3))) @ other
