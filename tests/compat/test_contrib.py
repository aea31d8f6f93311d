"""The blocks, optimizer steps and estimator of `contrib` against MXNet 1.9.1."""

import json
import subprocess

import numpy as np
import pytest

import ndgrad as mx
from tests.compat import contrib_models
from tests.compat.environment import MXNET_PYTHON, needs_mxnet

pytestmark = needs_mxnet


@pytest.fixture(scope="module")
def theirs():
    command = [MXNET_PYTHON, contrib_models.__file__]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", contrib_models.PROGRAMS)
def test_same_names_and_numbers(theirs, name):
    text, numbers = contrib_models.outcome(mx, name)
    assert text == theirs[name][0]
    for at, (got, want) in enumerate(zip(numbers, theirs[name][1], strict=True)):
        np.testing.assert_allclose(got, want, rtol=1e-3 if "mp_" in name else 1e-4, atol=2e-5, err_msg=f"array {at}")
