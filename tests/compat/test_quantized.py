"""Graphs that MXNet 1.9.1 fused or quantized."""

import subprocess

import numpy as np
import pytest

import ndgrad as mx
from tests.compat import quantized_models
from tests.compat.environment import MXNET_PYTHON, needs_mxnet
from tests.compat.quantized_models import MODELS, WAYS, run

pytestmark = needs_mxnet


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quantized")
    subprocess.run([MXNET_PYTHON, quantized_models.__file__, folder], capture_output=True, timeout=300, check=True)
    return folder


def error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)
def test_it_runs_as_near_to_float32_as_in_mxnet(folder, model, way):
    prefix = str(folder / f"{model.__name__}, {way}")
    saved, (symbol, args, states) = np.load(f"{prefix}.npz"), mx.model.load_checkpoint(prefix, 0)
    inputs = {name: saved[name] for name in MODELS[model]}
    got = run(mx, symbol, args | states, inputs)
    assert error(got, saved["exact"]) < (0.04 if WAYS[way][1] else 1e-6)
    if "theirs" in saved:  # MXNet cannot run all that it writes
        assert error(got, saved["exact"]) <= 1.25 * error(saved["theirs"], saved["exact"]) + 1e-6

    block = mx.gluon.SymbolBlock.imports(f"{prefix}-symbol.json", list(inputs), f"{prefix}-0000.params")
    module = mx.mod.Module(mx.sym.load_json(symbol.tojson()), list(inputs), None)
    module.bind(list(MODELS[model].items()), for_training=False)
    module.set_params(args, states)
    arrays = list(map(mx.nd.array, inputs.values()))
    for _ in range(3):  # until they are compiled
        module.forward(mx.io.DataBatch(arrays))
        for each in block(*arrays), module.get_outputs()[0]:
            assert error(each.asnumpy(), got) < (0.01 if WAYS[way][1] else 1e-6)
