"""Many rows that are shorter than a few vectors, which kernels turn, join or group."""

import numpy as np
import pytest

from ndgrad import autograd, nd
from tests.core.support import assert_values, variable

SHAPES = [(1, 7), (63, 1), (64, 2), (65, 3), (301, 4), (17, 5), (130, 8), (259, 15), (70, 16), (67, 17), (129, 31)]
SHAPES += [(66, 32), (19, 95), (18, 96), (33, 1024)]
pytestmark = [pytest.mark.parametrize("shape", SHAPES, ids=str), pytest.mark.parametrize("dtype", ["f4", "f8"])]


def drawn(dtype, *shapes):
    random = np.random.default_rng(0)
    return [random.normal(1, 0.5, shape).astype(dtype) for shape in shapes]


def check(function, hosts, head, expected):
    """`expected` has the result and then each gradient."""
    inputs = [variable(each, dtype=each.dtype) for each in hosts]
    with autograd.record():
        out = function(*inputs)
    out.backward(nd.array(head, dtype=head.dtype))
    for got, wanted in zip([out, *[each.grad for each in inputs]], expected, strict=True):
        tolerance = 300 * np.finfo(head.dtype).eps
        assert_values(got, wanted, tolerance, tolerance * max(1, np.abs(wanted).max()))


def test_broadcasting_and_transposing(shape, dtype):
    x, row, column = drawn(dtype, shape, shape[1:], (shape[0], 1))
    column[0] = -0.0
    a, b, c = (nd.array(each, dtype=dtype) for each in (x, row, column))
    for got, wanted in (a - b, x - row), (c * a, column * x), (c / b, column / row), (a.T, x.T), (a.T.T, x):
        assert got.asnumpy().tobytes() == wanted.tobytes()
    a += b
    assert_values(a, x + row, rtol=0)


def test_reductions(shape, dtype):
    [x] = drawn(dtype, shape)
    x[::5, -1], x[::7, 0], x[::3, shape[1] // 2] = np.inf, -np.inf, np.nan
    a = nd.array(x, dtype=dtype)
    with np.errstate(invalid="ignore"):
        assert_values(a.sum(1), x.sum(1, dtype="f8"))
    for name in "max", "min", "argmax", "argmin":
        assert_values(getattr(a, name)(1), getattr(x, name)(1), rtol=0)


def test_softmax(shape, dtype):
    x, head = drawn(dtype, shape, shape)
    y = np.exp(x, dtype="f8") / np.exp(x, dtype="f8").sum(1, keepdims=True)
    check(nd.softmax, [x], head, [y, y * (head - (head * y).sum(1, keepdims=True))])
    check(nd.log_softmax, [x], head, [np.log(y), head - y * head.sum(1, "f8", keepdims=True)])


def test_layer_norm(shape, dtype):
    x, head, gamma, beta = drawn(dtype, shape, shape, shape[1:], shape[1:])
    deviation, scaled = np.sqrt(x.var(1, "f8", keepdims=True) + 0.125), head.astype("f8") * gamma
    unit = (x - x.mean(1, "f8", keepdims=True)) / deviation
    slope = (scaled - scaled.mean(1, keepdims=True) - unit * (scaled * unit).mean(1, keepdims=True)) / deviation
    expected = [unit * gamma + beta, slope, (head * unit).sum(0), head.sum(0, "f8")]
    check(lambda *inputs: nd.LayerNorm(*inputs, eps=0.125), [x, gamma, beta], head, expected)


def test_prod(shape, dtype):
    x, head = drawn(dtype, shape, shape[:1])
    x = 1 + (x - 1) / 8
    x[::2, 0] = x[::3, -1] = 0
    others = np.stack([np.delete(x, at, 1).prod(1, "f8") for at in range(shape[1])], 1)
    check(lambda a: a.prod(1), [x], head, [x.prod(1, "f8"), others * head[:, None]])


def test_take(shape, dtype):
    x, head = drawn(dtype, shape, (600, shape[1]))
    index, slope = np.random.default_rng(1).integers(shape[0], size=600), np.zeros(shape)
    np.add.at(slope, index, head)
    check(lambda a: a.take(nd.array(index)), [x], head, [x[index], slope])
