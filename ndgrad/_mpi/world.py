"""The job's ranks. Each exchange starts with a roll call, so that ranks that disagree get an error, and never hang."""

import atexit
import contextlib
import ctypes
import functools
import hashlib
import itertools
import os
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy

from ndgrad._base import machine as _machine
from ndgrad._base.errors import Mismatch, MissingExtra, MXNetError
from ndgrad._cpu import parallel
from ndgrad._mpi import failure

_ENDED = "has ended"
# How many ranks a launcher has started.
_LAUNCHED = "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "DMLC_NUM_WORKER"
_GRACE = 3  # seconds for other ranks to save their work, after a caught Ctrl-C
_PATIENCE = 0.05  # seconds; a rank that waits longer for a roll call stops spinning


def _mpi() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second, if it finds no MPI library
        raise MissingExtra(
            f'a distributed kvstore needs mpi4py and MPI: pip install "ndgrad[dist]" ({error})'
        ) from None
    return MPI


def _check_callable(mpi: Any) -> None:
    """MPI would answer these by killing the process, or not at all."""
    if not mpi.Is_initialized():
        raise MXNetError("mpi4py was told not to start MPI, so call MPI.Init_thread() before making the kvstore")
    if mpi.Is_finalized():
        raise MXNetError("a distributed kvstore cannot be used after MPI.Finalize()")
    if mpi.Query_thread() < mpi.THREAD_SERIALIZED and not mpi.Is_thread_main():
        raise MXNetError("MPI was started without THREAD_SERIALIZED, so only its first thread can use the kvstore")


def _reads_gpus(mpi: Any) -> bool:
    """Open MPI may claim CUDA support too, but has it only for blocking reductions."""
    query = getattr(ctypes.CDLL(mpi.__file__), "MPIX_Query_cuda_support", None)
    return bool(mpi.get_vendor()[0] == "MPICH" and query and query())


def _disagreement(calls: list[tuple[str, Sequence[str]]]) -> str:
    rank, (deed, facts) = next((rank, each) for rank, each in enumerate(calls) if each != calls[0])
    if deed != calls[0][0]:
        return f"rank 0 {calls[0][0]} while rank {rank} {deed}; all ranks must make the same calls, on as many batches"
    first, other = next(pair for pair in itertools.zip_longest(calls[0][1], facts) if pair[0] != pair[1])
    return f"the ranks differ: rank 0 has {first or 'no more'} where rank {rank} has {other or 'no more'}"


class World:
    def __init__(self) -> None:
        with failure.joining():
            self.mpi = mpi = _mpi()
            _check_callable(mpi)
            # The program may use MPI too, and a roll call must never be taken for an unfinished sum.
            self.comm, self._calls = mpi.COMM_WORLD.Dup(), mpi.COMM_WORLD.Dup()
        self.lent: list[Any] = []  # memory that MPI may write until the exchange has finished
        self._is_midway = self._has_left = False
        self.rank, self.size, self._process = self.comm.rank, self.comm.size, os.getpid()
        for name in _LAUNCHED:
            if self.size == 1 and os.environ.get(name, "1") != "1":
                raise MXNetError(
                    f"{name} is {os.environ[name]}, but MPI sees one rank, so each would train alone; start the job "
                    f"with the mpiexec of {mpi.get_vendor()[0]}, which mpi4py uses"
                )
        machine = self.comm.Split_type(mpi.COMM_TYPE_SHARED)
        self.local_rank = machine.rank
        own = parallel.processors()
        parallel.limit_threads(_machine.thread_limit(neighbours=machine.allgather(own), own=own))
        machine.Free()
        self.is_cuda_aware = _reads_gpus(mpi)
        failure.end_job_on_exception(self.rank, self.size, lambda: mpi.Is_finalized() or self.comm.Abort(1))
        if self.size > 1:
            failure.watch_joined_job(self.comm, self.local_rank)
        atexit.register(self._leave)
        # MPI.Finalize starts by deleting these attributes, while MPI still works.
        mpi.COMM_SELF.Set_attr(mpi.Comm.Create_keyval(delete_fn=lambda *_: self._leave()), True)

    def _leave(self) -> None:
        """Answer roll calls until every rank has ended."""
        while os.getpid() == self._process and not self._has_left:
            if self._is_midway and self.size > 1:
                print(f"ndgrad: rank {self.rank} left an exchange unfinished, so the job ends", file=sys.stderr)
                sys.stdout.flush()
                time.sleep(_GRACE)
                self.comm.Abort(1)
            with contextlib.suppress(Mismatch):
                self._roll_call(_ENDED, (), False)
                self._has_left = True
                failure.stop_watchdog("after_joining")

    def wait(self, request: Any, may_sleep: bool = False) -> None:
        """MPI's own wait would hog a shared core, and not see Ctrl-C."""
        started = time.perf_counter()
        while not request.Test():
            if may_sleep and time.perf_counter() - started > _PATIENCE:
                time.sleep(0.001)
            else:
                os.sched_yield()

    def reduced(self, values: Any, dtype: Any, operation: str = "MAX") -> numpy.ndarray:
        """Each value, over the ranks."""
        self.lent.append(found := numpy.array(values, dtype))
        self.wait(self.comm.Iallreduce(self.mpi.IN_PLACE, found, getattr(self.mpi, operation)))
        return found

    def _roll_call(self, deed: str, facts: Sequence[str], flag: bool) -> bool:
        text = "\n".join([deed, *facts]).encode(errors="backslashreplace")
        digest = int.from_bytes(hashlib.blake2b(text, digest_size=7).digest(), "little")
        self.lent.append(found := numpy.array([digest, -digest, flag], "int64"))
        self.wait(self._calls.Iallreduce(self.mpi.IN_PLACE, found, self.mpi.MAX), may_sleep=True)
        if found[0] != -found[1]:
            calls = self._calls.allgather((deed, list(facts)))
            self._is_midway = False
            raise Mismatch(_disagreement(calls))
        return bool(found[2])

    @contextlib.contextmanager
    def exchange(self, deed: str, facts: Sequence[str] = (), flag: bool = False) -> Iterator[bool]:
        """Wait for all ranks, which all raise unless they have the same `deed` and `facts`. Says if any has `flag`.

        An exception from inside leaves the ranks out of step for good.
        """
        if os.getpid() != self._process:
            raise MXNetError("a forked process, such as a DataLoader's worker, cannot use a distributed kvstore")
        _check_callable(self.mpi)
        if self._is_midway and self.size > 1:
            raise MXNetError("an earlier exchange between the ranks did not finish, so the job must be restarted")
        self._is_midway = True
        yield self._roll_call(deed, facts, flag)
        self._is_midway = False
        self.lent.clear()


world = functools.cache(World)
