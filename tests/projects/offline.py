"""Runs a project's programs on ndgrad or on MXNet, with no network and a home folder of their own."""

import json
import os
import subprocess

from tests.compat.environment import MXNET_PYTHON
from tests.core.support import ROOT

OURS, THEIRS = [ROOT / ".venv-clients/bin/python", "-m", "ndgrad", "run"], [MXNET_PYTHON]


def run(python, folder, module, *arguments):
    """What `module` prints, in `folder`."""
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    settings = os.environ | dict(HOME=str(folder), MXNET_HOME=str(folder / ".mxnet"), PYTHONPATH=paths)
    command = ["unshare", "-rn", *python, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def findings(python, folder, program, *arguments):
    return json.loads(run(python, folder, f"tests.projects.programs.{program}", *arguments).splitlines()[-1])
