"""Optimizers, schedulers and the Trainer against MXNet 1.9.1."""

import json
import os
import subprocess

import numpy as np
import pytest

import ndgrad as mx
from tests.compat.environment import MXNET_PYTHON, needs_mxnet
from tests.compat.optimizer_runs import RUNS
from tests.core.support import ROOT

pytestmark = needs_mxnet


@pytest.fixture(scope="module")
def theirs():
    command = [MXNET_PYTHON, "-m", "tests.compat.optimizer_runs"]
    serial = os.environ | dict(MXNET_ENGINE_TYPE="NaiveEngine", OMP_NUM_THREADS="1")
    done = subprocess.run(command, cwd=ROOT, env=serial, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("at", range(len(RUNS)), ids=[f"{run[0].__name__}-{run[1]}" for run in RUNS])
def test_twenty_steps(at, theirs):
    function, *arguments = RUNS[at]
    tolerance = 1e-3 if "float16" in arguments else 1e-12 if function.__name__ == "rates" else 1e-5
    for got, want in zip(function(mx, *arguments), theirs[at], strict=True):
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance / 2, err_msg=str(arguments))
