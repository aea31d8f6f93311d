"""`python -m ndgrad info`, with no CUDA. `tests/gpu/test_info.py` has the rest."""

import numpy as np
import pytest

import ndgrad as mx
from tests.core.support import run_python

pytestmark = pytest.mark.cpu_only


def test_it_describes_the_host_and_names_the_missing_extra(tmp_path):
    (tmp_path / "pycuda.py").write_text("raise ModuleNotFoundError")
    done = run_python("-m", "ndgrad", "info", PYTHONPATH=str(tmp_path), OMP_NUM_THREADS="3")
    assert (done.returncode, done.stderr) == (0, "")
    found = {line[:17].strip(): line[17:] for line in done.stdout.splitlines()}
    assert found["ndgrad"].startswith(mx.__version__) and found["NumPy"] == np.__version__
    assert found["instruction set"].startswith(mx.runtime.instruction_set()) and "OMP_NUM_THREADS='3'" in done.stdout
    assert found["threads"] == ("3, with OpenMP" if mx.runtime.has_openmp() else "1, built without OpenMP")
    assert found["GPU"] == "unusable: PyCUDA is not installed; install ndgrad with its extra, as 'ndgrad[gpu]'"
