"""The first thing to run on a new GPU. Each test compiles only a kernel or two."""

import numpy as np

from ndgrad import autograd, nd
from tests.core.support import assert_values, variable

X = np.arange(12.0).reshape(3, 4)


def test_a_copy_there_and_back():
    assert_values(nd.array(X), X)


def test_arithmetic():
    assert_values(nd.exp(nd.array(X) / 4) + 1, np.exp(X / 4) + 1)


def test_a_sum_over_many_blocks():
    assert_values(nd.array(np.ones(1 << 20)).sum(), [1 << 20])


def test_a_product():
    assert_values(nd.dot(nd.array(X), nd.array(X.T)), X @ X.T)


def test_a_gradient():
    x = variable([[4, 0]])
    with autograd.record():
        y = nd.prod(x, axis=1)
    y.backward()
    assert_values(x.grad, [[0, 4]])
