"""The small modules and the private members, beyond what `portable.py` checks."""

import pickle
import re

import numpy as np
import pytest

import ndgrad as mx
from ndgrad._base.registry import Registry
from tests.utils.portable import exchange, nested_block, saved_model


def test_features_are_true():
    enabled = {each.name for each in mx.runtime.feature_list() if each.enabled}
    assert ("OPENMP" in enabled, "CUDA" in enabled) == (mx.runtime.has_openmp(), bool(mx.test_utils.list_gpus()))
    assert ("CPU_AVX2" in enabled) == mx.runtime.instruction_set().startswith("avx")
    assert enabled.isdisjoint(["MKLDNN", "CUDNN", "OPENCV", "DIST_KVSTORE"])


def test_a_logger_is_prepared_once(tmp_path, capsys):
    for _ in range(2):
        mx.log.get_logger("to a file", tmp_path / "log", level=mx.log.INFO).info("100%% %s", "é")
    mx.log.get_logger("to a file").handlers.pop().close()
    assert (tmp_path / "log").read_text("utf-8") == "100% é\n" * 2
    logger = mx.log.get_logger("to the screen")
    logger.info("unseen")
    logger.warning("seen")
    assert re.fullmatch(r"W\d{4} [\d:]{8} \d+ .*test_modules.py:test_\w+:\d+\] seen\n", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("module", "base"), [("init", "Initializer"), ("optimizer", "Optimizer"), ("metric", "EvalMetric")]
)
def test_the_registry_extends_the_built_in_tables(module, base):
    module = getattr(mx, module)
    base = getattr(module, base)
    first, second = (type("Example", (base,), dict(__init__=lambda self: None)) for _ in range(2))
    mx.registry.get_register_func(base, "thing")(first)
    try:
        assert type(module.create("example")) is first
        with pytest.warns(UserWarning, match="in place of"):
            module.register(second)
        assert mx.registry.get_registry(base)["example"] is second
    finally:
        del Registry(base, "thing").classes["example"]


def test_a_saved_block_loads_only_into_its_like(tmp_path):
    exchange(mx, None, f"{tmp_path}/a")
    exchange(mx, f"{tmp_path}/a", f"{tmp_path}/b")
    other = saved_model(mx, False)
    other.add(mx.gluon.nn.Flatten())
    with pytest.raises(mx.MXNetError, match=r"a-model\.json.*another model"):
        other.load(tmp_path / "a")
    assert not other[0]._active


def test_a_graph_cannot_be_replaced_and_formats_survive_a_pickle():
    net, inputs = nested_block(mx)
    net.hybridize()
    net(*inputs)
    with pytest.raises(ValueError, match="can only be cleared"):
        net._cached_graph = net._cached_graph
    block = mx.gluon.SymbolBlock(net._cached_graph[1], net._cached_graph[0], net.collect_params())
    block._in_format, block._out_format = net._in_format, net._out_format
    assert len(pickle.loads(pickle.dumps(block))(*inputs)[1]) == 2
    block._out_format = [0] * 4
    with pytest.raises(ValueError, match="too few"):
        block(*inputs)


@pytest.mark.parametrize("name", ["sgd", "adam", "own"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_aggregating_changes_no_step(name, dtype):
    class Own(mx.optimizer.SGD):
        def update(self, index, weight, grad, state):
            super().update(index, weight, grad, state)

    def trained(aggregate_num):
        optimizer = Own(momentum=0.5) if name == "own" else mx.optimizer.create(name)
        optimizer.aggregate_num, optimizer.multi_precision = aggregate_num, True
        weights, update = [mx.nd.ones(2, dtype=dtype) * at for at in range(3)], mx.optimizer.get_updater(optimizer)
        for _ in range(2):
            update([0, 1, 2], [each + 1 for each in weights], weights)
        return np.array([each.asnumpy() for each in weights])

    assert (trained(2) == trained(0)).all() and (trained(2)[0] < 0).all()
