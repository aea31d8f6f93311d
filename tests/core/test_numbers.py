"""No number, total or position is silently cut to fit a narrow dtype."""

import math
import operator

import numpy
import pytest

import ndgrad as mx
from ndgrad import nd, np
from tests.core.support import assert_values

RELATIONS = operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge
NUMBERS = 0.5, -0.5, 2.0, 126.5, 254.5, -1, 256, -129, 2**31, 2.0**53, 2**63, -(2**70), math.inf, -math.inf, math.nan


@pytest.mark.parametrize("F", [nd, np], ids=["nd", "np"])
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64"])
def test_integers_compare_exactly_with_any_number(F, dtype):
    limits = numpy.iinfo(dtype)
    values = [limits.min, 0, 1, 2, min(2**53 + 1, limits.max - 1), limits.max]
    x = F.array(values, dtype=dtype)
    for relation in RELATIONS:
        for number in NUMBERS:
            assert relation(x, number).asnumpy().tolist() == [relation(each, number) for each in values]
            assert relation(number, x).asnumpy().tolist() == [relation(number, each) for each in values]


def test_functions_and_graphs_compare_exactly():
    x, symbol = nd.array([0, 1, 200], dtype="uint8"), mx.sym.var("x")
    assert_values(nd.greater(0.5, x), [1, 0, 0])
    assert_values(nd.logical_and(x, 0.5), [0, 1, 1])
    for graph, expected in (symbol < 0.5, [1, 0, 0]), (symbol == 1.5, [0, 0, 0]), (symbol > -1, [1, 1, 1]):
        [result] = graph.eval(x=x)
        assert result.dtype is numpy.uint8
        assert_values(result, expected)


@pytest.mark.parametrize(
    "compute",
    [
        lambda x: x * 0.5,
        lambda x: 2.5 - x,
        lambda x: x * 256,
        lambda x: x / 0.5,
        lambda x: x**0.5,
        lambda x: operator.imul(x, 1.5),
        lambda x: nd.modulo(x, 2.5),
        lambda x: nd.maximum(x, 300),
        lambda x: nd.clip(x, -9, -1),
        lambda x: (mx.sym.var("x") * 0.5).eval(x=x),
        lambda x: x.astype("int32") > numpy.array([2**32]),
    ],
)
def test_a_number_that_integers_cannot_hold_is_refused(compute):
    x = nd.array([4, 200], dtype="uint8")
    with pytest.raises(mx.MXNetError, match=r"fits? in uint8|out of range for int32"):
        compute(x)
    assert_values(x, [4, 200])


def test_only_the_result_takes_the_dtype_of_integers():
    x = nd.array([4, 200], dtype="uint8")
    assert_values(x / 300, [0, 0])
    assert_values(x % 256, [4, 200])
    assert_values(1000 / x, [250, 5])
    assert_values(x + -1, [3, 199])
    assert_values(256 - x, [252, 56])
    assert_values(x * 1.0, [4, 200])
    assert_values(nd.maximum(-1, x), [4, 200])
    assert_values(nd.minimum(x, math.inf), [4, 200])
    assert_values(nd.minimum(x, 7.5), [4, 7])


@pytest.mark.parametrize("name", ["sum", "prod", "cumsum", "cumprod", "nansum", "nanprod", "nancumsum", "trace"])
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32"])
def test_np_totals_widen(name, dtype):
    host = numpy.array([[2**31 - 1, 1], [1, 2**31 - 1]]).astype(dtype)
    graph = getattr(mx.sym.np, name)(mx.sym.var("x").as_np_ndarray())
    assert graph.infer_type(x=dtype)[1] == [numpy.int64]
    for result in getattr(np, name)(np.array(host)), graph.eval(x=np.array(host))[0]:
        assert result.dtype == numpy.int64
        assert result.asnumpy().tolist() == getattr(numpy, name)(host).tolist()


def test_np_array_of_bools_is_bool():
    for source in True, [True], [[True], [False]], (numpy.True_, False), [numpy.ones(2, bool)], [np.array(True), False]:
        assert np.array(source).dtype == bool
    assert mx.sym.np.array([True, False]).eval()[0].dtype == bool
    for source in [], [True, 2], [1, True], [[True], [0.5]]:
        assert np.array(source).dtype == numpy.float32
    assert np.array([True], "int32").dtype == numpy.int32


def test_a_number_beside_float16_is_not_rounded_first():
    x = np.array([0], "float16")
    assert_values(np.heaviside(1e-10, x), [1])
    assert_values(np.logaddexp(np.array([2048], "float16"), 2049), [2050])


FOLLOWERS = {
    "take": lambda x, at: x.take(at),
    "key": lambda x, at: x[at],
    "pick": lambda x, at: nd.pick(x.reshape(1, -1), at),
    "gather_nd": lambda x, at: nd.gather_nd(x, at.reshape(1, 1)),
    "scatter_nd": lambda x, at: nd.scatter_nd(x[7], at.reshape(1, 1), x.shape).max(),
    "one_hot": lambda x, at: nd.one_hot(at, x.size).argmax(),
    "Embedding": lambda x, at: nd.Embedding(at, x.reshape(-1, 1), x.size, 1).reshape(-1),
    "np.take": lambda x, at: np.take(x, at),
}


@pytest.mark.parametrize("follow", FOLLOWERS.values(), ids=FOLLOWERS)
def test_a_float16_index_that_may_have_been_rounded_is_refused(follow):
    x = nd.arange(3000)
    assert_values(follow(x, nd.array([7], dtype="float16")), [7])
    with pytest.raises(mx.MXNetError, match="may have been rounded"):
        follow(x, nd.array([2049], dtype="float16"))


def test_only_an_index_whose_rounding_matters_is_refused():
    x, short = nd.zeros(2**24 + 4, dtype="int8"), nd.arange(3)
    x[2**24 - 1] = 1
    assert_values(x.take(nd.array([2**24 - 1, -(2**30)])), [1, 0])
    assert_values(short.take(nd.array([2**24 + 1])), [2])
    for refused in lambda: x[nd.array([-(2**24) - 1])], lambda: short.take(nd.array([2**24 + 1]), mode="wrap"):
        with pytest.raises(IndexError, match="float32 counts only up to 16777216"):
            refused()


def test_positions_that_operators_return_are_exact():
    x = nd.zeros((1, 2052), dtype="float16")
    x[0, 2049] = 1
    assert_values(x.argmax(1), [2049])
    assert_values(nd.contrib.arange_like(x[:, :2000], step=2, axis=1)[-1], [3998])
    for refused in (
        lambda: nd.topk(x, dtype="float16"),
        lambda: nd.contrib.arange_like(x),
        lambda: nd.contrib.bipartite_matching(x, threshold=0.5),
    ):
        with pytest.raises(mx.MXNetError, match="cannot hold a position"):
            refused()
