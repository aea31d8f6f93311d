"""A failure on one rank ends the whole job. A rank reports its own exceptions, and its watchdog sees the rest."""

import contextlib
import importlib.util
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ndgrad._base.errors import MXNetError
from ndgrad._mpi import hydra, links, watchdog

_watchdogs: dict[str, subprocess.Popen] = {}  # by stage


def _raise_signal() -> None:
    """MPICH's launcher ends a job for a signal, but not for an exit status."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTERM)


class _Hook:
    def __init__(self, rank: Any, size: Any, end: Callable[[], Any]) -> None:
        outer = sys.excepthook
        self.report: Any = outer.report if isinstance(outer, _Hook) else outer
        self.message, self.end = f"ndgrad: rank {rank} of {size} failed, so the job ends", end
        self.process = os.getpid()

    def __call__(self, *exception: Any) -> None:
        try:
            self.report(*exception)
        finally:
            if os.getpid() == self.process:
                with contextlib.suppress(OSError, ValueError):
                    print(self.message, file=sys.stderr, flush=True)
                    sys.stdout.flush()
                time.sleep(0.2)  # for the launcher to pass that on
                self.end()


def end_job_on_exception(rank: Any, size: Any, end: Callable[[], Any] = _raise_signal) -> None:
    if int(size) > 1:
        sys.excepthook = _Hook(rank, size, end)


def _start_watchdog(rank: int, stage: str, arguments: Sequence[str] = (), descriptors: Sequence[int] = ()) -> None:
    launcher = hydra.connection()
    connection = f"{launcher.descriptor},{launcher.proxy}" if launcher else ""
    _watchdogs[stage] = subprocess.Popen(
        [sys.executable, "-S", watchdog.__file__, str(rank), str(os.getpid()), connection, stage, *arguments],
        stdin=subprocess.DEVNULL,
        pass_fds=[*descriptors, launcher.descriptor] if launcher else descriptors,
        env=os.environ | dict(PYTHONPATH=os.path.dirname(watchdog.__file__)),  # so that it finds hydra.py
    )


def stop_watchdog(stage: str) -> None:
    if process := _watchdogs.pop(stage, None):
        process.kill()
        process.wait()


def watch_launched_job() -> None:
    """From the import on. A program that never makes a store must end as usual."""
    if (size := os.environ.get("PMI_SIZE", "")).isdecimal():
        end_job_on_exception(os.environ.get("PMI_RANK"), size)
    launcher = hydra.connection()
    # On one machine, the ranks that join see the exit for themselves. A wrapper script's child is not the whole rank.
    if launcher and launcher.local_size < launcher.size and os.getppid() == launcher.proxy:
        _start_watchdog(launcher.rank, "before_joining")


@contextlib.contextmanager
def joining() -> Iterator[None]:
    """Around MPI's start, which would wait for ever for a rank that has exited."""
    launcher = hydra.connection()
    if launcher and launcher.size > 1 and importlib.util.find_spec("mpi4py"):
        if not watchdog.has_loaded_mpi(os.getpid()):
            launcher.setdefault(f"rank{launcher.rank}", "joined")
            if (first := launcher.setdefault("first", "joined")) != "joined":
                raise MXNetError(f"rank {first} exited before making its kvstore, so the job cannot start")
        _start_watchdog(launcher.rank, "while_joining")
    try:
        yield
    finally:
        stop_watchdog("while_joining")


def watch_joined_job(comm: Any, local_rank: int) -> None:
    """All ranks call this together. The first on each machine also watches its links to the others."""
    stop_watchdog("before_joining")
    seconds = links.timeout()
    leaders = comm.Split(local_rank)
    if local_rank == 0 and leaders.size > 1:
        listener, hosts = links.connect(leaders, seconds)
        sockets, arguments = [listener, *hosts], [f"{link.fileno()}={host}" for link, host in hosts.items()]
    else:
        sockets, arguments = [], []
    leaders.Free()
    _start_watchdog(comm.rank, "after_joining", arguments, [each.fileno() for each in sockets])
    for each in sockets:
        each.close()
