"""Programs in NumPy mode against MXNet 1.9.1, and exported models both ways."""

import json

import numpy as np
import pytest

import ndgrad as mx
from tests.compat.environment import needs_mxnet
from tests.compat.test_files import in_mxnet
from tests.core.support import ROOT
from tests.numpy import programs

pytestmark = [needs_mxnet, pytest.mark.numpy_mode]
PRELUDE = f"import json, sys; sys.path.append({str(ROOT)!r}); from tests.numpy import programs\n"
RUN_ALL = """
seen = {}
for name in programs.PROGRAMS:
    try:
        seen[name] = programs.run(mx, name)
    except Exception as error:
        seen[name] = repr(error)
json.dump(seen, open("seen.json", "w"))
"""


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("numpy_mode")
    in_mxnet(folder, PRELUDE + RUN_ALL)
    return json.loads((folder / "seen.json").read_text())


def assert_alike(got, want):
    if isinstance(want, dict):
        assert (got["kind"], got["dtype"]) == (want["kind"], want["dtype"])
        np.testing.assert_allclose(got["values"], want["values"], 2e-4, 2e-5, strict=True)
    elif isinstance(want, list):
        for pair in zip(got, want, strict=True):
            assert_alike(*pair)
    else:
        assert got == (pytest.approx(want, 2e-4) if isinstance(want, float) else want)


@pytest.mark.parametrize("name", programs.PROGRAMS)
def test_a_program_sees_what_it_sees_in_mxnet(theirs, name):
    assert not isinstance(theirs[name], str), theirs[name]
    assert_alike(programs.run(mx, name), theirs[name])


def test_exported_models_cross_both_ways(tmp_path):
    programs.export_all(mx, tmp_path / "our")
    in_mxnet(tmp_path, PRELUDE + "programs.check_exports(mx, 'our'); programs.export_all(mx, 'their')")
    programs.check_exports(mx, tmp_path / "their")
