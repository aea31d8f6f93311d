import warnings

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import gluon, nd, sym
from ndgrad import test_utils as t
from ndgrad._ops.nd import index

X = sym.var("x")
REQUESTS = [
    lambda stype: nd.zeros(2, stype=stype),
    lambda stype: nd.empty(2, stype=stype),
    lambda stype: nd.ones(2).tostype(stype),
    lambda stype: nd.cast_storage(nd.ones(2), stype),
    lambda stype: nd.ones(2).attach_grad(stype=stype),
    lambda stype: nd.dot(nd.ones(2), nd.ones(2), forward_stype=stype),
    lambda stype: gluon.Parameter("w", stype=stype),
    lambda stype: gluon.Parameter("w", grad_stype=stype),
    lambda stype: gluon.nn.Dense(1).params.get("weight", grad_stype=stype),
    lambda stype: sym.var("x", stype=stype),
    lambda stype: sym.zeros(2, stype=stype),
    lambda stype: sym.cast_storage(X, stype).eval(x=nd.ones(2)),
    lambda stype: X.simple_bind(mx.cpu(), x=(2,), stype_dict=dict(x=stype)),
    lambda stype: t.rand_ndarray((2, 2), stype),
    lambda stype: t.check_numeric_gradient(-X, [np.ones(2)], grad_stype_dict=dict(x=stype)),
    lambda stype: t.check_symbolic_backward(-X, [np.ones(2)], [np.ones(2)], [-1], grad_stypes=[stype]),
    lambda stype: t.compare_optimizer(mx.optimizer.SGD(), mx.optimizer.SGD(), (2,), "float32", g_stype=stype),
]


@pytest.mark.parametrize("ask", REQUESTS)
def test_only_dense_storage_can_be_asked_for(ask):
    ask("default")
    for stype in "csr", "row_sparse":
        with pytest.raises(ValueError, match="all arrays are dense"):
            ask(stype)


def test_what_is_only_for_sparse_arrays_says_so():
    for call in lambda: t.rand_sparse_ndarray((2, 2), "csr"), lambda: gluon.Parameter("w").row_sparse_data(0):
        with pytest.raises(mx.MXNetError, match="no sparse storage"):
            call()
    for module, name in (nd, "sparse"), (sym.contrib, "SparseEmbedding"):
        with pytest.raises(AttributeError, match="no sparse storage"):
            getattr(module, name)


def test_a_scipy_matrix_is_refused():
    sparse = pytest.importorskip("scipy.sparse")
    for take in nd.array, mx.np.array, lambda matrix: nd.ones((2, 2)).__setitem__(..., matrix):
        for kind in sparse.csr_matrix, sparse.coo_array:
            with pytest.raises(TypeError, match=r"no sparse storage.*toarray"):
                take(kind(np.eye(2)))


def by_function(embed, array):
    weight = array(np.ones((3, 2), "float32"))
    weight.attach_grad()
    with mx.autograd.record():
        rows = embed(array([2, 2]), weight, input_dim=3, output_dim=2, sparse_grad=True)
    rows.backward()
    return weight.grad


def by_symbol():
    run = sym.Embedding(X, input_dim=3, output_dim=2, sparse_grad=True).simple_bind(mx.current_context(), x=(2,))
    run.forward(True, x=nd.array([2, 2]))
    run.backward()
    return run.grad_arrays[1]


def by_layer(hybridized):
    layer = gluon.nn.Embedding(3, 2, weight_initializer="zeros", sparse_grad=True)
    layer.initialize()
    layer.hybridize(hybridized)
    with mx.autograd.record():
        rows = layer(nd.array([2, 2]))
    rows.backward()
    gluon.Trainer(layer.collect_params(), "sgd", dict(learning_rate=1)).step(1)
    return -layer.weight.data()


WAYS = [by_symbol, lambda: by_layer(False), lambda: by_layer(True)]
WAYS += [lambda: by_function(nd.Embedding, nd.array), lambda: by_function(mx.npx.embedding, mx.np.array)]


@pytest.mark.parametrize("first", WAYS)
def test_sparse_grad_trains_densely_with_one_warning(first):
    index._warn_once_of_dense_gradients.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        first()
        assert len(caught) == 1
        assert all(t.same(way(), [[0, 0], [0, 0], [2, 2]]) for way in WAYS)
    assert len(caught) == 1 and "dense gradient" in str(caught[0].message)
