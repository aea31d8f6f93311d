"""The storage types and the values of operators on sparse arrays, against MXNet 1.9.1."""

import json
import subprocess

import numpy as np

from ndgrad import nd
from tests.compat import sparse_calls
from tests.compat.environment import MXNET_PYTHON, needs_mxnet

pytestmark = needs_mxnet


def test_same_storage_types_and_values():
    done = subprocess.run([MXNET_PYTHON, sparse_calls.__file__], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    for call, (stype, values) in zip(sparse_calls.CALLS, json.loads(done.stdout), strict=True):
        ours = sparse_calls.outcome(nd, *call)
        assert ours[0] == stype, call
        np.testing.assert_allclose(ours[1], values, 1e-6, 1e-7, err_msg=str(call))
