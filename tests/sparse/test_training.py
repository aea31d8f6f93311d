import pickle

import numpy as np
import pytest

import ndgrad as mx
from examples import factorization_machine
from ndgrad import autograd, gluon, nd, sym
from tests.distributed.support import job, needs_mpi, succeeded
from tests.sparse.support import X, check, holes, sparse

IDS, HUGE = [[2, 5], [2, 0]], 2**36


def uses(F, ids, matrix, weight):
    """Each way to a row-sparse gradient."""
    looked_up = F.Embedding(ids, weight, input_dim=8, output_dim=3, sparse_grad=True)
    return F.sum(F.tanh(looked_up) * 2) + F.sum(F.square(F.take(weight, ids))) + F.sum(F.dot(matrix, weight))


class Uses(gluon.HybridBlock):
    def __init__(self, **options):
        super().__init__(prefix="")
        self.weight = self.params.get("weight", shape=(8, 3), init=mx.init.Constant(holes(8, 3, density=1)), **options)

    def hybrid_forward(self, F, ids, matrix, weight):
        return uses(F, ids, matrix, weight)


def gradient(net, matrix, passes=2):
    for _ in range(passes):
        with autograd.record():
            loss = net(nd.array(IDS), matrix)
        loss.backward()
    return net.weight.grad()


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("grad_req", ["write", "add"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_gradients_have_the_touched_rows(hybrid, grad_req, dtype):
    nets = Uses(grad_req=grad_req, dtype=dtype), Uses(grad_req=grad_req, dtype=dtype, grad_stype="row_sparse")
    matrix = np.eye(2, 8, 6, dtype)
    for net in nets:
        net.initialize()
        net.hybridize(hybrid)
    found = gradient(nets[1], sparse("csr", matrix))
    check(found, "row_sparse", gradient(nets[0], nd.array(matrix, dtype=dtype)).asnumpy(), 4 * np.finfo(dtype).eps)
    assert found.indices.asnumpy().tolist() == [0, 2, 5, 6, 7]
    nets[1].collect_params().zero_grad()
    assert found.indices.size == 0


@pytest.mark.parametrize("hybrid", [False, True])
def test_a_touched_row_counts_even_if_its_gradient_is_zero(hybrid):
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Embedding(4, 2, sparse_grad=True), gluon.nn.Dense(1, weight_initializer="zeros"))
    net.initialize()
    net.hybridize(hybrid)
    with autograd.record():
        y = net(nd.array([[3, 1]]))
    y.backward()
    assert net[0].weight.grad().indices.asnumpy().tolist() == [1, 3]


def test_the_rest_of_a_graph_is_compiled():
    net = gluon.nn.HybridSequential()
    net.add(*[gluon.nn.Dense(4, "tanh") for _ in range(3)])
    net.initialize()
    want = net(nd.array(X)).asnumpy()
    net.hybridize()
    check(net(sparse("csr")), "default", want, 1e-6)
    report = str(net.explain(sparse("csr")))
    assert report.count("it reads a sparse array") == 1 and "chain" in report


@pytest.mark.parametrize("grad_req", ["write", "add"])
def test_bound_graphs(grad_req):
    x, w = sym.var("x", stype="csr"), sym.var("w", stype="row_sparse")
    graph = sym.load_json(sym.Group([sym.sparse.dot(x, w), x * 2, x + 1]).tojson())
    run = graph.simple_bind(mx.current_context(), dict(w=grad_req), x=X.shape, w=(4, 2))
    assert [each.stype for each in (*run.arg_arrays, *run.outputs)] == [
        "csr",
        "row_sparse",
        "default",
        "csr",
        "default",
    ]
    for _ in range(2):
        run.forward(True, x=sparse("csr", X * [1, 0, 1, 1]), w=np.ones((4, 2)))
        run.backward([nd.ones(each.shape) for each in run.outputs])
    check(run.outputs[1], "csr", X * [2, 0, 2, 2])
    check(run.grad_dict["w"], "row_sparse", np.outer([3, 0, 1, -2], [1, 1]) * (1 + (grad_req == "add")))
    assert run.grad_dict["w"].indices.asnumpy().tolist() == [0, 2, 3]


@pytest.mark.parametrize(
    "function, slope",
    [(lambda w: w, 2), (lambda w: -w * 2, -4), (lambda w: sym._internal._square_sum(w, axis=1, keepdims=True), 12)],
)
def test_a_bound_table_is_never_made_dense(function, slope):
    x, w = sym.var("x", stype="csr"), sym.var("w", stype="row_sparse")
    run = sym.dot(x, function(w)).simple_bind(mx.current_context(), dict(w="write"), x=(1, HUGE), w=(HUGE, 2))
    table = nd.sparse.row_sparse_array(([[1, 1], [3, 3]], [0, HUGE - 1]))
    run.forward(True, x=nd.sparse.csr_matrix(([2], [HUGE - 1], [0, 1])), w=table)
    run.backward()
    check(run.grad_dict["w"].data, "default", [[slope, slope]])


def test_a_gradient_is_sparse_only_if_every_use_makes_it_so():
    w = sym.var("w")
    lookup = sym.Embedding(sym.var("ids"), w, input_dim=3, output_dim=2, sparse_grad=True)
    always = sym.contrib.SparseEmbedding(sym.var("ids"), w, 3, 2)
    for graph, stype in (lookup, "row_sparse"), (always, "row_sparse"), (sym.sum(lookup) + sym.sum(w), "default"):
        assert graph.simple_bind(mx.current_context(), ids=(2,)).grad_dict["w"].stype == stype


LAZY = dict(sgd=dict(momentum=0.9), adam={}, adagrad={}, nag={}, lars=dict(momentum=0.9), lbsgd=dict(momentum=0.9))
WHOLE = dict(sgd=dict(lazy_update=False), adam=dict(lazy_update=False), nag=dict(momentum=0.9), rmsprop={}, lamb={})


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
@pytest.mark.parametrize("is_lazy, name", [(True, x) for x in LAZY] + [(False, x) for x in WHOLE])
def test_steps(is_lazy, name, stype):
    start, grad = holes(3, 4, density=1), sparse("row_sparse")
    weights = nd.array(start), sparse(stype, start)
    for weight, given in zip(weights, (nd.array(X), grad), strict=True):
        updater = mx.optimizer.get_updater(mx.optimizer.create(name, wd=0.5, **(LAZY if is_lazy else WHOLE)[name]))
        updater(0, given, weight)
        updater.set_states(updater.get_states())
        if name != "lars":  # whose second step reads the rows that the first has left alone
            updater(0, given, weight)
    want = weights[0].asnumpy()
    want[1] = start[1] if is_lazy else want[1]
    check(weights[1], stype, want, 1e-6)


def test_update_operators():
    weight, mom = nd.ones(X.shape), nd.zeros(X.shape, stype="row_sparse")
    step = dict(lr=1, wd=1, momentum=0.5)
    check(nd.sparse.sgd_mom_update(weight, sparse("row_sparse"), mom, **step), "default", [[0], [1], [0]] - X)
    check(weight, "default", np.ones(X.shape))
    nd.sgd_update(weight, sparse("row_sparse"), 1, 1, lazy_update=False, out=weight)
    check(weight, "default", -X)
    check(mom, "row_sparse", [[-1], [0], [-1]] - X)


def test_row_sparse_data(tmp_path):
    table = gluon.Parameter("w", shape=(4, 2), init="ones", stype="row_sparse", grad_stype="row_sparse")
    table.initialize()
    trainer, ids = gluon.Trainer([table], "sgd", dict(learning_rate=1, wd=1)), nd.array([3, 1, 3])
    rows = table.row_sparse_data(ids)
    check(rows, "row_sparse", [[0, 0], [1, 1], [0, 0], [1, 1]])
    with autograd.record():
        y = nd.Embedding(ids, rows, 4, 2, sparse_grad=True)
    y.backward()
    assert gluon.utils.clip_global_norm([table.grad()], 10**0.5 / 2) == pytest.approx(10**0.5)
    trainer.step(1)
    want = np.outer([1, -0.5, 1, -1], [1, 1])
    check(table.list_row_sparse_data(nd.arange(4))[0], "row_sparse", want, 1e-6)
    check(pickle.loads(pickle.dumps(table)).grad(), "row_sparse", table.grad().asnumpy())
    params = gluon.ParameterDict()
    params.update(dict(w=table))
    params.save(tmp_path / "w")
    check(nd.load(tmp_path / "w")["w"], "row_sparse", want, 1e-6)
    table.set_data(nd.zeros((4, 2), stype="row_sparse"))
    params.load(tmp_path / "w")
    check(table.data(), "default", want, 1e-6)
    (dense := gluon.Parameter("w", shape=4)).initialize()
    with pytest.raises(RuntimeError, match="use data"):
        dense.row_sparse_data(ids)


@pytest.mark.cpu_only
def test_several_contexts():
    found = []
    for contexts in [mx.cpu()], [mx.cpu(0), mx.cpu(1)]:
        net = gluon.contrib.nn.SparseEmbedding(8, 2, weight_initializer="ones")
        net.initialize(ctx=contexts)
        trainer = gluon.Trainer(net.collect_params(), "adam", dict(wd=0.1))
        with autograd.record():
            losses = [net(each) ** 2 for each in gluon.utils.split_and_load(IDS, contexts)]
        autograd.backward(losses)
        trainer.step(2)
        found += [each.asnumpy() for each in net.weight.list_data()]
    assert (found[0] == found[1:]).all() and np.flatnonzero(found[0][:, 0] != 1).tolist() == [0, 2, 5]


@pytest.mark.parametrize("count", [1, pytest.param(2, marks=pytest.mark.cpu_only)])
def test_module(count, tmp_path):
    data, found = holes(12, 9) * (np.arange(9) != 4), []
    for stypes in ("default", "default"), ("csr", "row_sparse"):
        x, w = sym.var("data", stype=stypes[0]), sym.var("weight", stype=stypes[1], shape=(9, 1), init=mx.init.One())
        contexts = [mx.cpu(0), mx.cpu(1)] if count > 1 else mx.current_context()
        module = mx.mod.Module(sym.LinearRegressionOutput(sym.dot(x, w), name="softmax"), context=contexts)
        batches = mx.io.NDArrayIter(sparse(stypes[0], data.astype("float32")), np.arange(12), 5)
        assert next(iter(batches)).data[0].stype == stypes[0]
        batches.reset()
        module.fit(batches, None, "mse", num_epoch=2, sparse_row_id_fn=lambda x: dict(weight=x.data[0].indices))
        module.save_checkpoint(tmp_path / "m", 0)
        found.append(mx.model.load_checkpoint(tmp_path / "m", 0)[1]["weight"])
    check(found[1], "row_sparse", found[0].asnumpy(), 1e-6)


def test_the_store():
    kv, outs = mx.kv.create(), [nd.zeros(X.shape, stype="row_sparse") for _ in range(2)]
    kv.init("w", nd.zeros(X.shape, stype="row_sparse"))
    kv.push("w", [sparse("row_sparse")] * 2)
    kv.row_sparse_pull("w", outs, row_ids=[nd.array([2, 2]), nd.array([[1, 0]])])
    check(outs[0], "row_sparse", X * [[0], [0], [2]])
    check(outs[1], "row_sparse", X * [[2], [0], [0]])
    kv.set_optimizer(mx.optimizer.SGD(learning_rate=1, wd=1))
    kv.push("w", outs[0])
    kv.row_sparse_pull("w", outs, row_ids=nd.arange(3))
    check(outs[1], "row_sparse", X * [[2], [0], [-2]])
    for ids, cause in (nd.array([3]), "out of range"), (None, "row_ids"):
        with pytest.raises(mx.MXNetError, match=cause):
            kv.row_sparse_pull("w", outs, row_ids=ids)


@needs_mpi
def test_only_the_touched_rows_travel():
    source = """
        from ndgrad._mpi import buckets
        net = gluon.nn.Embedding(1000, 2, weight_initializer="ones", sparse_grad=True)
        net.initialize()
        step, summed, sizes = training(net, wd=1), buckets.summed, []
        buckets.summed = lambda arrays, *rest: sizes.extend(x.size for x in arrays) or summed(arrays, *rest)
        step()
        assert sizes == [4], sizes
        np.testing.assert_allclose(net.weight.data().asnumpy()[:3, 0], [0.8, 0.6, 1], 1e-6)

        kv.init(0, out := nd.zeros((9, 1), stype="row_sparse"))
        kv.push(0, nd.sparse.row_sparse_array(([[1]] * kv.rank, [7] * kv.rank), shape=(9, 1)))
        kv.row_sparse_pull(0, out, row_ids=nd.array([7]))
        assert sizes == [4, 1] and out.data.asscalar() == 1
        kv.push(0, out if kv.rank else nd.ones((9, 1)))
        kv.pull(0, out, ignore_sparse=False)
        assert out.sum().asscalar() == 10
    """
    succeeded(job(2, source))


@pytest.mark.cpu_only
def test_the_example():
    assert factorization_machine.main(["--epochs", "6"]) > 0.85
