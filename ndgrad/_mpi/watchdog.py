"""usage: RANK PROCESS [DESCRIPTOR,PROXY] STAGE [DESCRIPTOR=HOST...]   Ends a job that would otherwise hang.

A rank runs this file as a process of its own, which goes on while the rank is dead or blocked inside MPI. It does not
import the package, so that it starts at once and stays small.
"""

import contextlib
import os
import select
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ndgrad._mpi.hydra import Hydra

_PERIOD = 0.2  # seconds between checks


def has_loaded_mpi(process: int) -> bool:
    return b"/libmpi" in Path(f"/proc/{process}/maps").read_bytes()


class Watchdog:
    """Each stage returns the reason to end the job, or None."""

    def __init__(self, rank: str, process: int, launcher: "Hydra | None") -> None:
        self.rank, self.process, self.launcher = rank, process, launcher

    def _is_alive(self) -> bool:
        return os.getppid() == self.process

    def _abrupt_end(self) -> str:
        code = self.launcher.exit_code(self.process) if self.launcher else None
        if code is None:
            return f"rank {self.rank} ended abruptly"
        cause = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"status {code}"
        return f"rank {self.rank} ended abruptly with {cause}"

    def before_joining(self) -> str | None:
        """An exit is a fault only if another rank wants to join, now or later. Whichever comes second reports it."""
        assert self.launcher
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            while self._is_alive():
                if has_loaded_mpi(self.process):  # the connection is now MPI's
                    return None
                time.sleep(_PERIOD)
        with contextlib.suppress(ConnectionError):  # a subprocess has used MPI, and closed the connection
            has_joined = self.launcher.setdefault(f"rank{self.rank}", "exited") == "joined"
            if not has_joined and self.launcher.setdefault("first", self.rank) == "joined":
                return f"rank {self.rank} exited before making its kvstore"
            self.launcher.finalize()
        return None

    def while_joining(self) -> str | None:
        """MPI's start waits for every rank, and Hydra ignores the exit of one that has not started MPI."""
        assert self.launcher
        while self._is_alive():
            time.sleep(_PERIOD)
            running = self.launcher.local_processes()
            # Hydra gives each rank a session. If ours is missing too, the ranks have moved to the background.
            if os.getsid(0) in running and len(running) < self.launcher.local_size:
                return f"a rank on {os.environ['PMI_HOSTNAME']} exited before making its kvstore"
        return self._abrupt_end()

    def after_joining(self, *links: str) -> str | None:
        """Hydra learns of a rank's end when its descriptors close, which they do not while a child holds them."""
        hosts = {int(descriptor): host for descriptor, host in (each.split("=", 1) for each in links)}
        poller = select.poll()
        for descriptor in hosts:
            poller.register(descriptor, select.POLLIN)
        while self._is_alive():
            if self.launcher and not self.launcher.is_running():
                return f"rank {self.rank} has lost its launcher"
            for descriptor, _ in poller.poll(_PERIOD * 1000):
                poller.unregister(descriptor)
                try:
                    os.read(descriptor, 1)
                except ConnectionResetError:
                    pass  # the host answers, so the launcher knows how its ranks ended
                except OSError:
                    return f"rank {self.rank} has lost its link to {hosts[descriptor]}"
        return self._abrupt_end()

    def end_job(self, reason: str) -> None:
        with contextlib.suppress(OSError):
            os.write(2, f"ndgrad: {reason}, so the job ends\n".encode())
        time.sleep(_PERIOD)  # for the launcher to pass that on
        if self.launcher:
            with contextlib.suppress(OSError):
                self.launcher.abort()
            time.sleep(_PERIOD)
            os.killpg(0, signal.SIGKILL)  # the rank and its children, in case mpiexec is out of reach
        elif self._is_alive():
            os.kill(self.process, signal.SIGKILL)


if __name__ == "__main__":
    import hydra  # type: ignore[import-not-found]

    # Launchers pass these on to the whole process group, and the rank may handle them.
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM:
        signal.signal(number, signal.SIG_IGN)
    rank, process, connection, stage, *links = sys.argv[1:]
    launcher = hydra.Hydra(*map(int, connection.split(","))) if connection else None
    watchdog = Watchdog(rank, int(process), launcher)
    if reason := getattr(watchdog, stage)(*links):
        watchdog.end_job(reason)
