"""What programs and libraries use beyond MXNet's manual."""

import multiprocessing.pool
import pickle

import numpy
import pytest

import ndgrad as mx
from ndgrad.gluon.block import _BlockScope
from ndgrad.gluon.data.dataloader import _MultiWorkerIter
from tests.switch.test_check import missing_in
from tests.switch.test_import import switched

pytestmark = pytest.mark.cpu_only


def test_inner_paths_import():
    source = """
        from mxnet.symbol.numpy._symbol import _Symbol, zeros
        from mxnet.symbol.numpy.linalg import svd
        from mxnet.symbol.numpy_extension.random import bernoulli
        from mxnet.ndarray.numpy._op import ones
        from mxnet.ndarray.gen_op import relu
        from mxnet.ndarray.op import Custom
        from mxnet.numpy.utils import float32
        from mxnet.numpy_extension.utils import save
        from mxnet.gluon.nn.basic_layers import Activation, HybridBlock
        print(isinstance(zeros(1), _Symbol), svd is ndgrad.sym.np.linalg.svd, relu is ndgrad.nd.relu, ones(1))
    """
    assert switched(source) == "True True True [1.]"


def test_check_looks_into_the_symbols_of_numpy():
    source = "import mxnet as mx; mx.sym.np.linalg.svd; mx.sym.np.linalg.absent"
    assert missing_in(source) == ["mxnet.sym.np.linalg.absent"]


def test_a_symbol_that_mxnet_pickled():
    text = mx.sym.relu(mx.sym.var("a")).tojson().replace("\n", "").encode()
    stored = b"cmxnet.symbol.symbol\nSymbol\n(NtR(Vhandle\nV" + text + b"\ndb."
    assert switched(f"import pickle; print(pickle.loads({stored!r}).list_arguments())") == "['a']"


@pytest.mark.parametrize("prefetch", [0, 2, 9])
def test_an_iterator_over_a_librarys_own_pool(prefetch):
    def work(indices, batchify):
        return pickle.dumps(batchify(indices))

    with multiprocessing.pool.ThreadPool(2) as pool:
        batches = _MultiWorkerIter(pool, mx.nd.array, [[0, 1], [2], [3]], True, worker_fn=work, prefetch=prefetch)
        found = list(batches)
    assert [each.asnumpy().tolist() for each in found] == [[0, 1], [2], [3]]
    assert found[0].context == mx.cpu_pinned()


def test_a_parameters_private_lists():
    weight = mx.gluon.Parameter("weight", shape=(2,))
    assert (weight._grad, weight._ctx_list) == (None, None)
    weight.initialize()
    assert weight._grad[0] is weight.grad() and weight._ctx_list == [mx.cpu()]
    weight.grad_req = "null"
    assert weight._grad is None


def test_private_helpers(monkeypatch):
    monkeypatch.setenv("MXNET_GLUON_REPO", "file:///mirror")
    assert mx.gluon.utils._get_repo_file_url("a/b", "c") == "file:///mirror/a/b/c"
    assert mx.gluon.utils._indent("a\nb", 2) == "a\n  b"
    assert mx.executor_manager._split_input_slice(5, [1, 1]) == [slice(0, 2), slice(2, 5)]


def test_a_loader_feeds_a_module():
    dataset = mx.gluon.data.ArrayDataset(numpy.arange(10.0).reshape(5, 2), numpy.arange(5))
    batches = mx.contrib.io.DataLoaderIter(mx.gluon.data.DataLoader(dataset, 3))
    assert [(each.label[0].asnumpy().tolist(), each.pad) for each in batches] == [([0, 1, 2], 0), ([3, 4, 0], 1)]
    module = mx.mod.Module(mx.sym.var("data") * 2, label_names=None)
    module.bind(batches.provide_data, for_training=False)
    module.init_params()
    assert module.predict(batches).asnumpy().ravel().tolist() == list(range(0, 20, 2))
    assert (module._exec_group.data_names, module._exec_group.label_names) == (["data"], [])
    with pytest.raises(ValueError, match="pairs"):
        mx.contrib.io.DataLoaderIter([])


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("layout", ["TNC", "NTC"])
@pytest.mark.parametrize("lengths", [None, [1, 3, 2]])
def test_dynamic_unroll_is_unroll(hybrid, layout, lengths):
    cell, x = mx.gluon.rnn.LSTMCell(2, input_size=4), mx.nd.random.normal(shape=(3, 3, 4))
    cell.initialize(mx.init.Normal(1))
    states, valid = cell.begin_state(3), [mx.nd.array(lengths)] if lengths else [None]

    class Net(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, x, states, valid):
            return mx.gluon.contrib.rnn.rnn_cell.dynamic_unroll(self.cell, x, states, layout=layout, valid_length=valid)

    net, found = Net(), []
    net.cell = cell
    for run in lambda: cell.unroll(3, x, states, layout, True, *valid), lambda: net(x, states, *valid):
        with mx.autograd.record():
            outputs, last = run()
        mx.autograd.backward([outputs, *last])
        found.append([each.asnumpy() for each in (outputs, *last, cell.h2h_weight.grad())])
        net.hybridize(hybrid)
    for want, got in zip(*found, strict=True):
        numpy.testing.assert_allclose(got, want, atol=1e-5)


def test_a_library_names_its_own_parts_as_blocks_are_named():
    outer, shared = mx.gluon.Block("outer_"), mx.gluon.ParameterDict("shared_")
    with _BlockScope(outer):
        made = [_BlockScope.create(*each, "dense") for each in [(None, None), ("own_", None), (None, shared)]]
        assert mx.gluon.nn.Dense(1).prefix == "outer_dense2_"
        assert mx.sym.relu(mx.sym.var("x")).name == "outer_relu0"
    assert [prefix for prefix, _ in made] == ["outer_dense0_", "outer_own_", "outer_dense1_"]
    assert [params.prefix for _, params in made] == ["outer_dense0_", "outer_own_", "shared_"]
    assert _BlockScope.create("own_", None, "dense")[0] == "own_"


def test_a_module_has_copies_of_its_parameters_once_it_is_bound():
    module = mx.mod.Module(mx.sym.BatchNorm(mx.sym.var("data"), name="norm"), label_names=None)
    module.bind([("data", (2, 3))])
    assert {name: each.shape for name, each in module._arg_params.items()} == dict(norm_gamma=(3,), norm_beta=(3,))
    assert list(module._aux_params) == ["norm_moving_mean", "norm_moving_var"]
    module.init_params()
    assert module._arg_params["norm_gamma"].asnumpy().tolist() == [1, 1, 1]


@pytest.mark.parametrize(("devices", "in_store"), [(1, False), (2, False), (2, True)])
def test_a_module_of_ones_own_steps_through_a_store(devices, in_store):
    names, start = ["trained", "fixed"], dict(trained=mx.nd.ones(2), fixed=mx.nd.ones(2))
    weights = [[mx.nd.ones(2, mx.cpu(at)) for at in range(devices)] for _ in names]
    optimizer = mx.optimizer.SGD(learning_rate=0.5, momentum=0.5)
    updater = mx.optimizer.get_updater(optimizer)
    store, can_update = mx.model._create_kvstore("local", devices, start)
    assert (store is not None) == can_update == (devices > 1)
    if store is not None:
        mx.model._initialize_kvstore(store, weights, start, names, in_store)
    if in_store:
        store.set_optimizer(optimizer)
    for _ in range(2):
        grads = [[mx.nd.full(2, 2 / devices, mx.cpu(at)) for at in range(devices)], [None] * devices]
        if in_store:
            mx.model._update_params_on_kvstore(weights, grads, store, names)
        else:
            mx.model._update_params(weights, grads, updater, devices, store, names)
    assert [[each.asnumpy().tolist() for each in arrays] for arrays in weights] == [
        [[-1.5, -1.5]] * devices,
        [[1, 1]] * devices,
    ]
