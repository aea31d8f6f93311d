"""The examples in the docstrings of DGL 1.0's layers, whose kernels share memory with the library's arrays."""

import numpy as np
import pytest

from tests.compat.environment import needs_mxnet
from tests.projects.offline import OURS, THEIRS, findings


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return findings(OURS, tmp_path_factory.mktemp("ours"), "graph_layers", project="dgl")


def test_the_examples_run(ours):
    assert len(ours) == 13
    assert all(np.isfinite(each).all() for arrays in ours.values() for each in arrays)


def test_attention_over_equal_features_has_no_gradient(ours):
    _, of_temperature = ours["AGNNConv"]
    np.testing.assert_allclose(of_temperature, 0, atol=1e-6)


@needs_mxnet
def test_results_and_gradients_are_mxnets(ours, tmp_path):
    theirs = findings(THEIRS, tmp_path, "graph_layers", project="dgl")
    theirs["AGNNConv"][1] = [0]  # MXNet gives garbage, which differs from run to run
    assert ours.keys() == theirs.keys()
    for name, arrays in ours.items():
        for got, want in zip(arrays, theirs[name], strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5, err_msg=name)
