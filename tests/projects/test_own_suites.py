"""The MXNet tests that einops and thinc ship, unedited and with no network."""

import os
import re
import subprocess
import sys

from tests.core.support import ROOT

PROJECTS = ROOT / "build/projects"  # `make test-projects` fills it


def passing_suite(folder, *arguments, path):
    """What it prints."""
    pytest = ["-m", "pytest", "-qs", "-c", os.devnull, "--rootdir=.", "-p", "no:cacheprovider", *arguments]
    command = ["unshare", "-rn", sys.executable, "-m", "ndgrad", "run", *pytest]
    environment = os.environ | dict(PYTHONPATH=os.pathsep.join(map(str, path)))
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-2000:]
    return done.stdout


def test_einops(tmp_path):
    """0.6.0 is the last release whose tests pass on MXNet. Those that are left out need other frameworks."""
    (tmp_path / "jax.py").write_text("raise ImportError")  # the suite tries each framework that it finds
    chosen = "tests", "--ignore=tests/test_notebooks.py", "-k", "not test_flax_layers and not test_backends_installed"
    shown = passing_suite(PROJECTS / "einops/source", *chosen, path=[tmp_path, PROJECTS / "einops"])
    assert re.search(r"\b152 passed, 2 deselected", shown)
    assert "mxnet.ndarray" in shown and "mxnet.symbol" in shown  # it passes over a back end that fails to import


def test_thinc(tmp_path):
    """Its wheels are built for NumPy 1, which lies beside it. The test that it skips needs CuPy."""
    shown = passing_suite(tmp_path, "--pyargs", "thinc.tests.layers.test_mxnet_wrapper", path=[PROJECTS / "thinc"])
    assert re.search(r"\b17 passed, 1 skipped", shown)
