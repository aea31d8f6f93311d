"""Plans the kernels of kernels/lines.cuh. A plan depends on shapes alone, so results repeat on any GPU."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._cuda.gpu import THREADS
from ndgrad._cuda.launch import Family, blocks_for, divider, empty

Run = tuple[int, int, int]  # (outer, length, inner)

_FUSED, _SUMMARISE, _FINISH = range(3)
_SUMMARY_BYTES = 32
_WARP = 32
# Elements for one thread. The most bounds the rounding in its sum.
_FEW, _USUAL, _MOST = 4, 32, 256
_ENOUGH_BLOCKS = 1024  # to fill the largest GPUs


class Plan(NamedTuple):
    blocks: int
    segments: int
    teams: int  # in a block
    lines: tuple[Any, ...]  # the argument for a `Lines`


def family(name: str, *args: Any, **options: Any) -> Family:
    return Family(name, *args, SUMMARY_BYTES=_SUMMARY_BYTES, FEW=_FEW, **options)


def around(shape: Shape, axis: int) -> Run:
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def _bits_for(count: int) -> int:
    return max(count - 1, 0).bit_length()


@functools.lru_cache(maxsize=1024)
def plan(outer: int, length: int, inner: int) -> Plan:
    column_bits = _bits_for(min(inner, _WARP))
    # A team fills its warp as soon as it can, but grows past it late, since it must then wait at barriers.
    wanted = max(min(_WARP >> column_bits, -(-length // _FEW)), -(-length // _USUAL))
    member_bits = _bits_for(min(wanted, THREADS >> column_bits))
    members = 1 << member_bits
    for_parallelism = min(_ENOUGH_BLOCKS // max(blocks_for(outer * inner * members), 1), length // (members * _USUAL))
    pieces = max(1, for_parallelism, -(-length // (members * _MOST)))
    segment = max(1, -(-length // (pieces * members * _FEW))) * members * _FEW
    segments = max(1, -(-length // segment))
    count = outer * segments * inner
    lines = count, length, segment, divider(inner), divider(segments), column_bits, member_bits
    return Plan(blocks_for(count * members), segments, THREADS // members, lines)


def _summaries(like: NDArray, run: Run) -> NDArray:
    return empty((run[0], plan(*run).segments, run[2], _SUMMARY_BYTES), like, numpy.uint8)


class Job(NamedTuple):
    """A kernel's arguments, in this order. The last input has the dtype that the kernel is compiled for."""

    outs: tuple[NDArray | None, ...]
    inputs: tuple[NDArray, ...]
    settings: tuple[Any, ...] = ()

    def without_inputs(self) -> tuple[Any, ...]:
        """For a merge, which reads only summaries."""
        return self.outs, (None,) * len(self.inputs), self.settings


def _summarise(kernels: Family, name: str, runs: Sequence[Run], job: Job, finish: bool) -> Any:
    """Returns the last summaries, unless it is to `finish`."""
    (run, *later), like = runs, job.inputs[-1]
    summaries, steps = _summaries(like, run), plan(*run)
    kernels.run(name, like, steps.blocks, steps.lines, _SUMMARISE, summaries, job)
    return merge(
        kernels, name, summaries, [(run[0], steps.segments, run[2])] * (steps.segments > 1) + later, job, finish
    )


def merge(kernels: Family, name: str, summaries: NDArray, runs: Sequence[Run], job: Job, finish: bool = True) -> Any:
    """Each of `runs` joins the summaries that the one before left."""
    pending, like = list(runs), job.inputs[-1]
    while pending:
        run = pending.pop(0)
        steps = plan(*run)
        if steps.segments > 1:
            pending.insert(0, (run[0], steps.segments, run[2]))
        merged: Any = _summaries(like, run) if pending or not finish else None
        kernels.run(f"{name}_merge", like, steps.blocks, steps.lines, merged, summaries, job.without_inputs())
        summaries = merged
    return summaries


def reduce(kernels: Family, name: str, runs: Sequence[Run], job: Job) -> None:
    """Run a job that REDUCES, over the middle axis of each of `runs` in turn."""
    first = plan(*runs[0])
    if first.segments == 1 and len(runs) == 1:
        kernels.run(name, job.inputs[-1], first.blocks, first.lines, _FUSED, None, job)
    else:
        _summarise(kernels, name, runs, job, finish=True)


def rewrite(kernels: Family, name: str, run: Run, job: Job) -> None:
    """Run a job that rewrites each line once it has the line's summary."""
    steps, like = plan(*run), job.inputs[-1]
    if steps.segments == 1:
        kernels.run(name, like, steps.blocks, steps.lines, _FUSED, None, job)
    else:
        summaries = _summarise(kernels, name, [run], job, finish=False)
        kernels.run(name, like, steps.blocks, steps.lines, _FINISH, summaries, job)
