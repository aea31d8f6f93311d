"""Jobs of real MPI processes on this machine."""

import os
import shutil
import subprocess
import sys
import textwrap

import pytest

from ndgrad import current_context
from tests.core.support import ROOT

MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
needs_mpi = pytest.mark.skipif(not MPIEXEC, reason="MPI is not installed")
PRELUDE = """
import os, sys, numpy as np, ndgrad as mx
from ndgrad import autograd, gluon, nd
mx.{context}.__enter__()
kv = mx.kv.create("dist_sync")

def training(net, optimizer="sgd", take="step", **settings):
    trainer = gluon.Trainer(net.collect_params(), optimizer, dict(learning_rate=0.1) | settings, kvstore=kv)

    def step(size=1):
        with autograd.record():
            y = net(nd.array([[1, kv.rank]]))
        y.backward()
        getattr(trainer, take)(size)

    return step

def dense(units=1, **options):
    net = gluon.nn.Dense(units, **options)
    net.initialize()
    return net
"""


def command(ranks, *arguments):
    """With no ranks, there is no mpiexec."""
    return [*[MPIEXEC, "-n", str(ranks)] * bool(ranks), sys.executable, *map(str, arguments)]


def launch(ranks, *arguments, **environment):
    """A job that hangs is ended by its launcher, and fails for its status."""
    settings = {key: each for key, each in os.environ.items() if key != "OMP_NUM_THREADS"} | dict(MPIEXEC_TIMEOUT="240")
    return subprocess.run(
        command(ranks, *arguments), cwd=ROOT, env=settings | environment, capture_output=True, text=True, timeout=300
    )


def job(ranks, source, **environment):
    return launch(ranks, "-c", PRELUDE.format(context=current_context()) + textwrap.dedent(source), **environment)


def failure(done):
    report = done.stdout + done.stderr
    assert done.returncode != 0 and "timed out" not in report.lower(), report
    return report


def succeeded(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
