import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndgrad as mx
from ndgrad import init, nd


def filled(initializer, shape, name="a_weight", dtype="float32", **attrs):
    array = nd.full(shape, 7, dtype=dtype)
    initializer(init.InitDesc(name, attrs), array)
    return array.asnumpy()


@init.register
class ShapeCode(init.Initializer):
    def _init_weight(self, name, arr):
        arr[:] = 10 * arr.shape[0] + arr.shape[1]


def test_the_end_of_a_name_decides():
    wanted = dict(weight=3, bias=0, gamma=1, beta=0, min=0, max=1, moving_mean=0, moving_var=1, bias_quantize=0)
    assert {role: filled(init.Constant(3), 1, f"a_{role}")[0] for role in wanted} == wanted
    assert filled(init.Constant(3), 1, "a_bias", __init__="ones") == 1
    assert 50 < filled(init.Zero(), 1000, "a_weight_quantize", "int8").std() < 100


def test_the_start_of_a_plain_name_decides():
    arrays = dict(stn_loc_weight=nd.ones(1), stn_loc_bias=nd.ones(6), upsampling0_weight=nd.ones((1, 1, 2, 2)))
    for name, array in arrays.items():
        init.Constant(3)(name, array)
    assert [each.asnumpy().ravel().tolist() for each in arrays.values()] == [[0], [1, 0, 0, 0, 1, 0], [1, 0, 0, 0]]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("initializer", "variance", "uniform"),
    [
        (init.Uniform(), 0.07**2 / 3, True),
        (init.Normal(2), 4, False),
        (init.Xavier(), 1 / 300, True),
        (init.Xavier("gaussian", "in", 2), 2 / 400, False),
        (init.Xavier(factor_type="out"), 1 / 200, True),
        (init.MSRAPrelu(slope=0.5), 1.6 / 300, False),
    ],
)
def test_distributions(initializer, variance, uniform, dtype):
    mx.random.seed(1)
    values = filled(initializer, (50, 100, 2, 2), dtype=dtype).astype("float64")
    assert_allclose([values.mean() / variance**0.5, values.var() / variance], [0, 1], atol=0.04)
    assert (abs(values).max() < 1.001 * (3 * variance) ** 0.5) == uniform
    assert (values != values.astype("float32")).any() == (dtype == "float64")
    mx.random.seed(1)
    assert_array_equal(filled(initializer, (50, 100, 2, 2), dtype=dtype), values)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (4, 2, 2)])
@pytest.mark.parametrize("law", ["uniform", "normal"])
def test_orthogonal(shape, law):
    assert_allclose(np.linalg.svd(filled(init.Orthogonal(2, law), shape).reshape(shape[0], -1))[1], 2, rtol=1e-5)


def test_fixed_patterns():
    assert_array_equal(filled(init.Constant(nd.array([1, 2])), (2, 2)), [[1, 2], [1, 2]])
    assert_array_equal(filled(init.LSTMBias(2), 8), [0, 0, 2, 2, 0, 0, 0, 0])
    assert_array_equal(filled(init.Bilinear(), (2, 1, 4, 4))[1, 0], np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 16)


def test_fused_rnn():
    lstm = init.FusedRNN(ShapeCode(), 1, 1, "lstm", forget_bias=3)
    assert filled(lstm, 20).tolist() == [12] * 8 + [11] * 4 + [0, 3, 0, 0] * 2
    gru = init.FusedRNN(None, 1, 2, "gru", True).dumps()
    wanted = ([15] * 15 + [11] * 3) * 2 + ([12] * 6 + [11] * 3) * 2 + [0] * 24
    assert filled(ShapeCode(), 78, __init__=gru).tolist() == wanted


def test_load_and_mixed(tmp_path):
    nd.save(tmp_path / "saved", {"arg:a_weight": nd.array([5])})
    loading = init.Load(tmp_path / "saved", init.Mixed(["b", ".*"], [init.One(), init.Zero()]))
    assert [filled(loading, 1, f"{name}_weight")[0] for name in "abc"] == [5, 1, 0]


@pytest.mark.parametrize(
    "made",
    [init.Zero(), init.Constant(np.eye(2)), init.MSRAPrelu("in"), init.FusedRNN(init.Xavier(), 2, 1, "gru")],
)
def test_dumps_and_create(made):
    assert init.create(made.dumps()) == made != init.One()


def test_equality_is_of_values():
    assert init.Uniform(1) == init.Uniform(1.0) != init.Uniform(2)
    assert ShapeCode(by=len) == ShapeCode(by=len)


def test_verbosity(caplog):
    with caplog.at_level(logging.INFO):
        filled(init.Constant(300).set_verbosity(True), (250, 250), dtype="float16")
    assert caplog.messages == ["Initialized a_weight: 300.0"]


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: filled(init.One(), 1, "odd"), "'odd'"),
        (lambda: init.One()(3, nd.ones(1)), "takes a name"),
        (lambda: filled(init.Uniform(), 1, dtype="int32"), "floating-point"),
        (lambda: filled(init.Xavier(), 3), "2 axes"),
        (lambda: filled(init.Bilinear(), 3), "4 axes"),
        (lambda: filled(init.LSTMBias(), 6), "4 gates"),
        (lambda: filled(init.FusedRNN("zeros", 1, 1, "lstm"), 21), "fits no"),
        (lambda: filled(init.Load({}), 1), "default_init"),
        (lambda: filled(init.Load(dict(a_weight=nd.ones(2))), 1), "loaded value has"),
        (lambda: filled(init.Mixed(["b"], [init.One()]), 1), "no pattern"),
        (lambda: init.Xavier("normal"), "rnd_type"),
        (lambda: init.create("odd"), "known initializer"),
    ],
)
def test_refusals(call, text):
    with pytest.raises(mx.MXNetError, match=text):
        call()
