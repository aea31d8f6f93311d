"""Shared code for the tests outside the operator table."""

import contextlib
import gc
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

from ndgrad import current_context, nd, runtime
from ndgrad._compiler import eager
from ndgrad._core import replay
from ndgrad._core.storage import SANITIZED, memory_stats
from ndgrad._cpu.loops import SUPPORTED

ROOT = Path(__file__).parents[2]
BUILT_SETS = (runtime.instruction_set(),) if SANITIZED else SUPPORTED


def variable(values, grad_req="write", dtype="float32"):
    array = nd.array(values, dtype=dtype)
    array.attach_grad(grad_req)
    return array


def assert_values(array, expected, rtol=1e-5, atol=0):
    assert array.shape == np.shape(expected)
    np.testing.assert_allclose(array.asnumpy(), expected, rtol=rtol, atol=atol)


def assert_strictly_close(got, expected, rtol=1e-7, atol=0):
    """For NumPy arrays, with shapes and dtypes too. NumPy 1 lacks `strict`."""
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(got, expected, rtol, atol)


def settled_bytes():
    """What arrays hold, once the garbage of earlier tests is gone."""
    gc.collect()
    return memory_stats()[0]


def in_threads(function, arguments):
    with ThreadPoolExecutor(len(arguments), initializer=current_context().__enter__) as pool:
        return list(pool.map(function, arguments))


def run_python(*arguments, cwd=ROOT, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, text=True, capture_output=True, timeout=2400)


def run_alone(source, **environment):
    """What a script prints in an interpreter of its own, so that a crash or a hang fails one test."""
    imports = "import os, numpy as np, ndgrad as mx\nfrom ndgrad import autograd, nd\n"
    imports += f"mx.{current_context()}.__enter__()\n"
    done = run_python("-c", imports + textwrap.dedent(source), **environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@contextlib.contextmanager
def _patience(microseconds):
    previous = replay.restart(microseconds)
    try:
        yield
    finally:
        replay.restart(previous)


def never_compiling():
    """A block in which no eager call is replayed."""
    return _patience(float("inf"))


@contextlib.contextmanager
def compiling_at_once():
    """A block in which each eager call is replayed if it can be, however little that saves."""
    with _patience(0), mock.patch.object(eager, "MANY_LAUNCHES", 0):
        yield
