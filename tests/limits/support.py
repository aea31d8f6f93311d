"""Running a test's body in a process of its own, whose limits may be lowered."""

import contextlib
import resource
from pathlib import Path

import pytest

from ndgrad import gluon
from ndgrad.gluon import nn
from tests.core.support import run_python

needs_proc = pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="it reads the process's size from /proc")


def in_child(function, *arguments, **environment):
    """What `function` prints in a new interpreter. It must not raise."""
    source = f"from {function.__module__} import {function.__name__} as body; body(*{arguments!r})"
    done = run_python("-X", "faulthandler", "-c", source, **environment)
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout.splitlines()


def process_bytes():
    """Its address space, and the part of that in memory."""
    return [int(pages) * resource.getpagesize() for pages in Path("/proc/self/statm").read_text().split()[:2]]


@contextlib.contextmanager
def limited(kind, most):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (most, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


def with_room_for(nbytes):
    return limited(resource.RLIMIT_AS, process_bytes()[0] + nbytes)


def stack_of(hybrid, *layers):
    net = nn.HybridSequential()
    net.add(*layers)
    net.initialize()
    net.hybridize(hybrid)
    return net


def trainer_of(net, optimizer="adam"):
    return gluon.Trainer(net.collect_params(), optimizer, dict(learning_rate=0.01))


def bits(*arrays):
    return [each.asnumpy().tobytes() for each in arrays]


def weights(net):
    return [each.data() for each in net.collect_params().values()]
