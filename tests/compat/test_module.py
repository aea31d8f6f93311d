"""Modules, iterators, callbacks and symbolic cells against MXNet 1.9.1."""

import numpy as np
import pytest

import ndgrad as mx
from tests.compat import module_runs
from tests.compat.environment import needs_mxnet
from tests.compat.test_files import in_mxnet
from tests.core.support import ROOT

pytestmark = [needs_mxnet, pytest.mark.filterwarnings("ignore:the optimizer's rescale_grad")]
PRELUDE = f"import sys; sys.path.append({str(ROOT)!r}); from tests.compat import module_runs; "


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """The results and checkpoints of each library."""
    ours, theirs = tmp_path_factory.mktemp("ndgrad"), tmp_path_factory.mktemp("mxnet")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ours)
        module_runs.write(mx, "ndgrad")
    in_mxnet(theirs, PRELUDE + "module_runs.write(mx, 'mxnet')")
    return ours, theirs


@pytest.mark.parametrize("name", module_runs.RUNS)
def test_the_same_results(folders, name):
    ours = module_runs.read(str(folders[0] / "ndgrad"))[name]
    theirs = module_runs.read(str(folders[1] / "mxnet"))[name]
    assert ours.keys() == theirs.keys()
    for key, expected in theirs.items():
        if isinstance(expected, tuple):
            assert ours[key] == expected, key
        else:
            np.testing.assert_allclose(ours[key], expected, rtol=1e-4, atol=1e-5, err_msg=key)


def test_mxnet_loads_our_checkpoints(folders):
    in_mxnet(folders[0], PRELUDE + "module_runs.check_checkpoint(mx, 'ndgrad')")


def test_we_load_the_checkpoints_of_mxnet(folders, monkeypatch):
    monkeypatch.chdir(folders[1])
    module_runs.check_checkpoint(mx, "mxnet")
