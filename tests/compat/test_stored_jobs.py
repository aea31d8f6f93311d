"""What MXNet 1.9.1 stored of a job goes on here as it does there."""

import json
import os
import subprocess
import sys

import numpy as np

from tests.compat.environment import MXNET_PYTHON, needs_mxnet
from tests.core.support import ROOT


def results(python, mode, folder):
    command = [*python, "-m", "tests.compat.stored_jobs", mode, folder]
    serial = os.environ | dict(MXNET_ENGINE_TYPE="NaiveEngine", OMP_NUM_THREADS="1")
    done = subprocess.run(command, cwd=ROOT, env=serial, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads((folder / f"{mode}.json").read_text())


@needs_mxnet
def test_states_and_pickles(tmp_path):
    theirs = results([MXNET_PYTHON], "store", tmp_path)
    ours = results([sys.executable, "-m", "ndgrad", "run"], "resume", tmp_path)
    for (job, want), got in zip(theirs.items(), ours.values(), strict=True):
        tolerance = 2e-3 if "float16" in job else 1e-4
        np.testing.assert_allclose(got, want, tolerance, tolerance, equal_nan=False, err_msg=job)
