"""Keywords that MXNet or NumPy take, and that an operator's body does not declare."""

import sys

import numpy as onp
import pytest

import ndgrad as mx
from ndgrad import autograd, nd, np, sym
from tests.core.support import assert_values

CALLS = [
    lambda F, x: F.relu(x, axis=-1),
    lambda F, x: x.abs(dtype="float32", keepdims=True),
    lambda F, x: F.broadcast_maximum(x, x - 1, axis=0),
    lambda F, x: F.ones_like(x, shape=(2,)) * x,
    lambda F, x: F.sum(F.expand_dims(x, 0), axis=0, __layout__="NC"),
]


@pytest.mark.parametrize("call", CALLS)
def test_a_stray_keyword_has_no_effect(call):
    x = nd.array([1, 2])
    assert_values(call(nd, x), [1, 2])
    assert_values(sym.load_json(call(sym, sym.var("x")).tojson()).eval(x=x)[0], [1, 2])


def test_a_stray_keyword_leaves_out_and_storage_alone():
    out = nd.zeros(1)
    assert nd.square(nd.array([3]), out=out, axis=0) is out and out.asscalar() == 9
    assert nd.square(nd.ones((1, 1)).tostype("csr"), axis=0).stype == "csr"


@pytest.mark.parametrize("F, x", [(nd, nd.ones(1)), (sym, sym.var("x"))], ids=["nd", "sym"])
def test_one_that_asks_for_other_numbers_is_refused(F, x):
    for name, key, value in ("log", "base", 2), ("round", "decimals", 1), ("relu", "other", x), ("sum", "axes", 0):
        with pytest.raises(TypeError, match=key):
            getattr(F, name)(x, **{key: value})


@pytest.mark.parametrize("F, x", [(nd, nd.ones((1, 1))), (sym, sym.var("x"))], ids=["nd", "sym"])
def test_so_is_one_that_an_operators_kin_would_honour(F, x):
    for name, key, value in ("make_loss", "grad_scale", 3), ("shuffle", "axis", 1), ("flatten", "order", "F"):
        with pytest.raises(TypeError, match=key):
            getattr(F, name)(x, **{key: value})
    with pytest.raises(TypeError, match="batch_dims"):
        F.gather_nd(x, x, batch_dims=1)


@pytest.mark.parametrize("rows", [-1, 0, sys.maxsize])
def test_an_unbounded_first_axis(rows):
    coordinates = nd.unravel_index(nd.array([3, 17], dtype="int32"), (rows, 5))
    assert coordinates.asnumpy().tolist() == [[0, 3], [3, 2]]
    assert nd.ravel_multi_index(coordinates, (rows, 5)).asnumpy().tolist() == [3, 17]


@pytest.mark.parametrize("module", [np, onp])
def test_where_leaves_out_the_masked_elements_and_their_gradients(module):
    x, out = np.array([2, 0, 4]), np.full(3, 7)
    x.attach_grad()
    with autograd.record():
        y = module.divide(1, x, where=x != 0)
    y.backward()
    assert y.tolist() == [0.5, 0, 0.25] and x.grad.tolist() == [-0.25, 0, -0.0625]
    assert module.sqrt(x, out=out, where=[False, False, True]) is out and out.tolist() == [7, 7, 2]
    assert module.add(x, x, where=True, casting="same_kind", order="F", subok=True).tolist() == [4, 0, 8]
    assert module.prod(x, where=x != 0) == 8 and module.all(x, where=x > 1)
    assert module.greater(x, -1, where=x > 0).tolist() == [True, False, True]


def test_where_in_a_graph():
    x = sym.var("x").as_np_ndarray()
    graph = sym.np.log(x, where=x > 0, order="K") + sym.np.sum(x, where=x < 0)
    assert graph.eval(x=np.array([1, -2, 0]))[0].tolist() == [-2, -2, -2]
    assert sym.np.all(x > 0, where=x != 0).eval(x=np.array([1, 0]))[0].item() is True
    with pytest.raises(mx.MXNetError, match="reshape_like"):  # each element would count twice
        sym.np.sum(x, where=sym.np.ones((2, 3)) > 0).eval(x=np.ones(3))


def test_shared_keywords_are_checked():
    x = np.ones(2)
    with pytest.raises(mx.MXNetError, match="casting"):
        np.exp(x, casting="no")
    with pytest.raises(mx.MXNetError, match="broadcast"):
        np.sum(x, where=np.ones((2, 2), "bool"))
    with pytest.raises(mx.MXNetError, match="unknown argument 'axis'"):
        np.exp(x, axis=0)


def test_fortran_order_changes_no_value_of_a_new_array():
    x = np.array([[1, 2], [3, 4]], order="F")
    for same in (
        x.copy(order="F"),
        x.astype("int32", order="F"),
        np.asarray(x, order="F"),
        np.full((2, 2), x, order="F"),
    ):
        assert same.tolist() == [[1, 2], [3, 4]]
    assert (np.zeros_like(x, order="F") + np.eye(2, order="F")).tolist() == [[1, 0], [0, 1]]
    assert mx.npx.reshape(x, -1, order="F").tolist() == [1, 3, 2, 4]


def test_an_array_stands_for_its_dtype():
    model = nd.zeros(2, dtype="int8")
    assert nd.ones(1).astype(model, copy=False).dtype is nd.zeros(1, dtype=model).dtype is onp.int8
