"""An exception on one rank ends the whole job, also before that rank has joined it and while others wait for that."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable
from typing import Any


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


def watch_launched_job() -> None:
    if (size := os.environ.get("PMI_SIZE", "")).isdecimal():
        end_job_on_exception(os.environ.get("PMI_RANK"), size)
