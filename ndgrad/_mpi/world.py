"""The job's ranks. Each exchange starts with a roll call, so that ranks that disagree get an error, and never hang."""

import atexit
import ctypes
import functools
import hashlib
import itertools
import os
import time
from collections.abc import Sequence
from typing import Any

import numpy

from ndgrad import _machine
from ndgrad._cpu import parallel
from ndgrad._errors import Mismatch, MissingExtra, MXNetError
from ndgrad._mpi.failure import end_job_on_exception

_ENDED = "has ended"
_LAUNCHED = "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "DMLC_NUM_WORKER"  # how many ranks a launcher has started
_PATIENCE = 0.05  # seconds; a rank that waits longer for a roll call stops spinning


def _mpi() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second, if it finds no MPI library
        raise MissingExtra(
            f'a distributed kvstore needs mpi4py and MPI: pip install "ndgrad[dist]" ({error})'
        ) from None
    return MPI


def _disagreement(calls: list[tuple[str, Sequence[str]]]) -> str:
    rank, (deed, facts) = next((rank, each) for rank, each in enumerate(calls) if each != calls[0])
    if deed != calls[0][0]:
        return f"rank 0 {calls[0][0]} while rank {rank} {deed}; all ranks must make the same calls, on as many batches"
    first, other = next(pair for pair in itertools.zip_longest(calls[0][1], facts) if pair[0] != pair[1])
    return f"the ranks differ: rank 0 has {first or 'no more'} where rank {rank} has {other or 'no more'}"


class World:
    def __init__(self) -> None:
        self.mpi = mpi = _mpi()
        self.comm = mpi.COMM_WORLD.Dup()  # the program may use MPI too
        self.rank, self.size, self._process = self.comm.rank, self.comm.size, os.getpid()
        for name in _LAUNCHED:
            if self.size == 1 and os.environ.get(name, "1") != "1":
                raise MXNetError(
                    f"{name} is {os.environ[name]}, but MPI sees one rank, so each would train alone; start the job with "
                    f"the mpiexec of {mpi.get_vendor()[0]}, which mpi4py uses"
                )
        machine = self.comm.Split_type(mpi.COMM_TYPE_SHARED)
        self.local_rank = machine.rank
        parallel.limit_threads(_machine.thread_limit(neighbours=machine.allgather(_machine.processors())))
        query = getattr(ctypes.CDLL(mpi.__file__), "MPIX_Query_cuda_support", None)
        self.is_cuda_aware = bool(query and query())
        end_job_on_exception(self.rank, self.size, lambda: mpi.Is_finalized() or self.comm.Abort(1))
        atexit.register(self._leave)

    def _leave(self) -> None:
        """Answer roll calls until every rank has ended."""
        while os.getpid() == self._process and not self.mpi.Is_finalized():
            try:
                self.agree(_ENDED)
                return
            except Mismatch:
                continue

    def wait(self, request: Any, may_sleep: bool = False) -> None:
        """MPI's own wait would hog a shared core, and not see Ctrl-C."""
        started = time.perf_counter()
        while not request.Test():
            if may_sleep and time.perf_counter() - started > _PATIENCE:
                time.sleep(0.001)
            else:
                os.sched_yield()

    def greatest(self, values: Any, dtype: Any, may_sleep: bool = False) -> numpy.ndarray:
        """Of each value, over the ranks."""
        found = numpy.array(values, dtype)
        self.wait(self.comm.Iallreduce(self.mpi.IN_PLACE, found, self.mpi.MAX), may_sleep)
        return found

    def agree(self, deed: str, facts: Sequence[str] = (), flag: bool = False) -> bool:
        """Wait for all ranks, which all raise unless they have the same `deed` and `facts`. Says if any has `flag`."""
        if os.getpid() != self._process:
            raise MXNetError("a forked process, such as a DataLoader's worker, cannot use a distributed kvstore")
        text = "\n".join([deed, *facts]).encode(errors="backslashreplace")
        digest = int.from_bytes(hashlib.blake2b(text, digest_size=7).digest(), "little")
        highest, lowest, flagged = self.greatest([digest, -digest, flag], "int64", may_sleep=True).tolist()
        if highest != -lowest:
            raise Mismatch(_disagreement(self.comm.allgather((deed, list(facts)))))
        return bool(flagged)


world = functools.cache(World)
