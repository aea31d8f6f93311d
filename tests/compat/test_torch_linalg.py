"""First and second derivatives of `np.linalg` against PyTorch's, on losses that no choice of signs can change."""

import numpy
import pytest
import torch

from ndgrad import np
from tests.numpy.test_linalg import derivative
from tests.optable.spec import normal

SQUARE, ANY = [(1, 1), (6, 6), (2, 3, 4, 4)], [(5, 5), (2, 7, 3), (2, 3, 7)]


def gram(a):
    return a @ a.swapaxes(-1, -2)


def squared(results):
    return [each * each for each in results]


CALLS = dict(
    inv=(SQUARE, lambda lib, a: [lib.inv(a)]),
    solve=(SQUARE, lambda lib, a: [lib.solve(a, gram(a)[..., :2, :].swapaxes(-1, -2) + 1)]),
    det=(SQUARE, lambda lib, a: [lib.det(a)]),
    slogdet=(SQUARE, lambda lib, a: [lib.slogdet(a)[1]]),
    cholesky=(SQUARE, lambda lib, a: [lib.cholesky(gram(a))]),
    eigh=(SQUARE, lambda lib, a: squared(lib.eigh(gram(a)))),
    matrix_power=(SQUARE, lambda lib, a: [lib.matrix_power(a, -3)]),
    qr=(ANY, lambda lib, a: squared(lib.qr(a))),
    svd=(ANY, lambda lib, a: squared(lib.svd(a, full_matrices=False))),
    pinv=(ANY, lambda lib, a: [lib.pinv(a)]),
    cond=(ANY, lambda lib, a: [lib.cond(a)]),
    norm=(ANY, lambda lib, a: [lib.norm(a, p, (-2, -1)) for p in ("nuc", 2, -2, 1)] + [lib.norm(a, 2.5, -1)]),
)


@pytest.mark.parametrize("name, shape", [(name, shape) for name, (shapes, _) in CALLS.items() for shape in shapes])
def test_same_derivatives(name, shape):
    def loss(lib, make, a):
        return sum((each * make(normal(*each.shape, key=3))).sum() for each in CALLS[name][1](lib, a))

    host, direction = normal(*shape), normal(*shape, key=2)
    a = torch.tensor(host, requires_grad=True)
    [first] = torch.autograd.grad(loss(torch.linalg, torch.tensor, a), a, create_graph=True)
    [second] = torch.autograd.grad((first * torch.tensor(direction)).sum() + 0 * a.sum(), a)
    for want, directions in (first.detach().numpy(), []), (second.numpy(), [direction]):
        got = derivative(lambda x: loss(np.linalg, lambda y: np.array(y, dtype="float64"), x), host, *directions)
        numpy.testing.assert_allclose(got, want, atol=1e-9 * max(abs(want).max(), 1))
