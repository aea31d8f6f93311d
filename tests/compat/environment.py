"""MXNet's own environment. By hand, tests skip where it did not install; `.ci/run` fails before it comes to that."""

import pytest

from tests.core.support import ROOT

MXNET_PYTHON = ROOT / ".venv-mxnet/bin/python"
needs_mxnet = pytest.mark.skipif(not (ROOT / ".venv-mxnet/ready").exists(), reason="MXNet is not installed")
