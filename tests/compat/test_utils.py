"""The checks of `tests/utils/portable.py` in MXNet 1.9.1, and the names and signatures of its `test_utils`."""

import inspect
import json
import os
import subprocess

import ndgrad as mx
from tests.compat.environment import MXNET_PYTHON, needs_mxnet
from tests.core.support import ROOT
from tests.utils import portable

pytestmark = needs_mxnet
ABSENT = {"download_model", "get_cuda_compute_capability", "get_im2rec_path", "requests"}
OWN_SIGNATURES = {"get_mnist", "get_mnist_ubyte", "random_uniform_arrays"}  # these take more, or name their keywords
SIGNATURES = """
import inspect, json, mxnet
def described(f):
    if inspect.isfunction(f) and f.__module__ == "mxnet.test_utils":
        return [[each.name, repr(each.default)] for each in inspect.signature(f).parameters.values()]
print(json.dumps({name: described(f) for name, f in vars(mxnet.test_utils).items() if name[0] != "_"}))
"""


def in_mxnet(*arguments):
    command, serial = [MXNET_PYTHON, *arguments], os.environ | dict(OMP_NUM_THREADS="1")
    done = subprocess.run(command, cwd=ROOT, env=serial, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_mxnet_passes_the_same_checks():
    assert in_mxnet("-m", "tests.utils.portable").endswith(f"passed {len(portable.CHECKS)}\n")


def test_saved_blocks_load_in_the_other_library(tmp_path):
    ours, theirs = str(tmp_path / "ours"), str(tmp_path / "theirs")
    portable.exchange(mx, None, ours)
    in_mxnet("-m", "tests.utils.portable", ours, theirs)
    portable.exchange(mx, theirs, ours)


def test_names_and_signatures():
    theirs = json.loads(in_mxnet("-c", SIGNATURES))
    assert theirs.keys() - set(mx.test_utils.__all__) == ABSENT
    for name in theirs.keys() - ABSENT - OWN_SIGNATURES:
        if theirs[name] is not None:
            ours = inspect.signature(getattr(mx.test_utils, name)).parameters.values()
            assert [[each.name, repr(each.default)] for each in ours] == theirs[name], name
