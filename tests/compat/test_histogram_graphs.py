"""`np.histogram` is stored under another of MXNet's names for the node than the one that MXNet writes."""

import numpy as np
import pytest

import ndgrad as mx
from tests.compat.mxnet_worker import compose, encode, run_json
from tests.compat.test_mxnet import in_mxnet, pytestmark  # noqa: F401

DATA = encode(np.array([0, 1, 1, 2.5, 4, 5], "float32"))


@pytest.mark.parametrize("inputs", [[DATA, 4, (0, 4)], [DATA, encode(np.array([0, 1, 3, 4], "float32"))]])
def test_each_runs_the_others_graph(inputs, in_mxnet):  # noqa: F811
    call = "np.histogram", inputs, {}, [None] * len(inputs)
    [(theirs, *their_names)], [(ours, *our_names)] = in_mxnet("compose", *call), compose(mx, *call)
    assert our_names == their_names
    [wanted] = in_mxnet("run_json", "np.histogram", theirs, inputs, False)
    for graph in ours, theirs:
        assert in_mxnet("run_json", "np.histogram", graph, inputs, False) == [wanted]
        assert list(run_json(mx, "np.histogram", graph, inputs, False)) == [wanted]
