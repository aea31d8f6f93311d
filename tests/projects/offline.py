"""Runs a project's programs on ndgrad or on MXNet, with no network and a home folder of their own."""

import json
import os
import re
import subprocess

from tests.compat.environment import MXNET_PYTHON
from tests.core.support import ROOT

OURS, THEIRS = [ROOT / ".venv-clients/bin/python", "-m", "ndgrad", "run"], [MXNET_PYTHON]
PROJECTS = ROOT / "build/projects"  # `make test-projects` fills it
PYTEST = "pytest", "-q", "-c", os.devnull, "--rootdir=.", "-p", "no:cacheprovider"
BACK_ENDS = dict.fromkeys(["DGLBACKEND", "KERAS_BACKEND", "TENSORLY_BACKEND"], "mxnet")


def run(python, folder, module, *arguments, project=None, statuses=(0,)):
    """What `module` prints, in `folder`. `project` names a folder of `PROJECTS` for the search path."""
    paths = [ROOT, project and PROJECTS / project, os.environ.get("PYTHONPATH")]
    settings = os.environ | BACK_ENDS | dict(HOME=str(folder), MXNET_HOME=str(folder / ".mxnet"))
    settings["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, paths)))
    command = ["unshare", "-rn", *python, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True, timeout=1800)
    assert done.returncode in statuses, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


def findings(python, folder, program, *arguments, project=None):
    shown = run(python, folder, f"tests.projects.programs.{program}", *arguments, project=project)
    return json.loads(shown.splitlines()[-1])


def outcomes(python, folder, project, *arguments):
    """The tests of a project's own suite that pass, and those that fail, each as "path::name"."""
    options = "-p", "tests.projects.programs.old_python", "-rpf", "--tb=no", "-W", "ignore"
    shown = run(python, folder, *PYTEST, *options, *arguments, project=project, statuses=(0, 1))
    return [set(re.findall(rf"^{word} (.+?)(?: - .*)?$", shown, re.MULTILINE)) for word in ("PASSED", "FAILED")]
