import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from tests.core.support import assert_values


def ones(name="w", **options):
    parameter = gluon.Parameter(name, shape=(2,), init="ones", **options)
    parameter.initialize()
    return parameter


def test_the_nearest_initializer_wins_and_a_second_call_changes_nothing():
    group = gluon.ParameterDict("net_")
    own, other = group.get("own", shape=1, init="ones"), group.get("other_bias", shape=1)
    group.initialize(mx.init.Constant(5))
    group.initialize(mx.init.Constant(6))
    assert (float(own.data()), float(other.data())) == (1, 5)
    group.initialize(mx.init.Mixed([".*"], [mx.init.Constant(7)]), force_reinit=True)
    own.initialize(mx.init.Constant(8), force_reinit=True)
    assert (float(own.data()), float(other.data()), group.list_ctx()) == (8, 0, [mx.current_context()])


def test_a_deferred_shape():
    parameter = gluon.Parameter("w", shape=(2, 0), allow_deferred_init=True)
    parameter.initialize()
    with pytest.raises(gluon.DeferredInitializationError):
        parameter.data()
    with pytest.raises(AssertionError, match=r"\(2, 0\).*\(3, 1\)"):
        parameter.set_data(nd.ones((3, 1)))
    parameter.set_data(nd.ones((2, 1), dtype="float64"))
    assert (parameter.shape, parameter.data().dtype, parameter.list_ctx()) == (
        (2, 1),
        np.float32,
        [mx.current_context()],
    )
    with pytest.raises(ValueError, match="unknown shape"):
        gluon.Parameter("w", shape=(2, 0)).initialize()


def test_set_data_writes_in_place_and_spares_the_tape():
    parameter = ones()
    held = parameter.data()
    with autograd.record():
        loss = held * held
        parameter.set_data(np.array([5, 6]))
    loss.backward()
    assert_values(held, [5, 6])
    assert_values(parameter.grad(), [2, 2])


def test_grad_req_zero_grad_and_cast():
    parameter = ones(grad_req="add")
    for dtype in "float32", "float16":
        parameter.cast(dtype)
        with autograd.record():
            loss = parameter.data() * 3
        loss.backward()
    assert parameter.dtype == "float16" and parameter.dtype == np.float16 == parameter.grad().dtype
    assert_values(parameter.grad(), [6, 6])
    parameter.zero_grad()
    assert_values(parameter.grad(), [0, 0])
    parameter.grad_req = "null"
    with pytest.raises(RuntimeError, match="'null'"):
        parameter.grad()
    assert ones(differentiable=False).grad_req == "null"


def test_constants():
    group = gluon.ParameterDict()
    constant = group.get_constant("c", [[1, 2]])
    group.initialize(mx.init.Xavier())
    group.setattr("grad_req", "write")
    assert group.get_constant("c") is constant and constant.grad_req == "null"
    assert_values(constant.data(), [[1, 2]])
    with pytest.raises(mx.MXNetError, match="not a constant with that value"):
        group.get_constant("c", [[1, 3]])


def test_get_merges_shapes_and_refuses_a_clash():
    shared = gluon.ParameterDict("a_")
    parameter = shared.get("w", shape=(2, 0), init="zeros")
    assert gluon.ParameterDict("a_", shared).get("w", shape=(0, 3), init=mx.init.Zero(), dtype="float32") is parameter
    assert parameter.shape == (2, 3)
    for clash in dict(shape=(2, 4)), dict(dtype="float16"), dict(init="ones"):
        with pytest.raises(mx.MXNetError, match="a_w"):
            shared.get("w", **clash)
    with pytest.raises(mx.MXNetError, match="two different"):
        shared.update({"a_w": ones("a_w")})


def test_a_dict_saves_and_loads_under_another_prefix(tmp_path):
    saved, loaded = gluon.ParameterDict("a_"), gluon.ParameterDict("b_")
    saved.update({"a_w": ones("a_w", dtype="float16")})
    saved.save(tmp_path / "w", strip_prefix="a_")
    parameter = loaded.get("w")
    loaded.load(tmp_path / "w", restore_prefix="b_", cast_dtype=True, dtype_source="saved")
    assert (parameter.shape, parameter.data().dtype, parameter.var().attr("__dtype__")) == ((2,), np.float16, "2")
