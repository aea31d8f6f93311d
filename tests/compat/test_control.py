"""Graphs with control flow cross between ndgrad and MXNet 1.9.1, and give the same values and gradients."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.graph.flows import FLOWS


def inputs_for(mx, name):
    return {f"x{at}": mx.nd.array(np.random.RandomState(at).randn(*x)) for at, x in enumerate(FLOWS[name][1:])}


def graph_of(mx, name):
    return mx.sym.Group(list(FLOWS[name][0](mx.sym, *map(mx.sym.var, inputs_for(mx, name)))))


def results(mx, name, graph):
    inputs = inputs_for(mx, name)
    bound = graph.bind(mx.cpu(), inputs, {key: each * 0 for key, each in inputs.items()})
    bound.backward([each.copy() for each in bound.forward(is_train=True)])
    return [each.asnumpy() for each in bound.outputs + [bound.grad_dict[key] for key in inputs]]


if __name__ == "__main__":
    import mxnet

    for name in FLOWS:
        place = Path(sys.argv[1], name)
        graph_of(mxnet, name).save(f"{place}-theirs.json")
        for side in "ours", "theirs":
            np.savez(f"{place}-{side}.npz", *results(mxnet, name, mxnet.sym.load(f"{place}-{side}.json")))
else:
    import pytest

    import ndgrad
    from tests.compat.environment import MXNET_PYTHON, needs_mxnet
    from tests.core.support import ROOT, assert_strictly_close

    pytestmark = needs_mxnet

    @pytest.fixture(scope="module")
    def folder(tmp_path_factory):
        made = tmp_path_factory.mktemp("flows")
        for name in FLOWS:
            graph_of(ndgrad, name).save(made / f"{name}-ours.json")
        subprocess.run([MXNET_PYTHON, "-m", __name__, made], cwd=ROOT, check=True, timeout=600)
        return made

    @pytest.mark.parametrize("side", ["ours", "theirs"])
    @pytest.mark.parametrize("name", FLOWS)
    def test_both_libraries_run_a_graph_alike(name, side, folder):
        found = results(ndgrad, name, ndgrad.sym.load(folder / f"{name}-{side}.json"))
        for got, want in zip(found, np.load(folder / f"{name}-{side}.npz").values(), strict=True):
            assert_strictly_close(got, want, 1e-5, 1e-5)
