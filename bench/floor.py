"""The least time that this machine could take for a workload, by its measured bandwidth and peak FLOP/s."""

import ctypes
import functools
import mmap
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

ROUNDS = 20_000  # a fraction of a millisecond


class Work(NamedTuple):
    read: int  # bytes, counting each array once
    written: int
    operations: int  # of the matrix products and convolutions, done directly


@functools.cache
def loops() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_suffix(".c"), f"{folder}/floor.so"
        subprocess.run(["cc", "-O3", "-march=native", "-fopenmp", "-shared", "-fPIC", source, "-o", built], check=True)
        library = ctypes.CDLL(built)
    library.stream.argtypes = [ctypes.c_void_p, ctypes.c_int64] * 2
    library.multiply.argtypes, library.multiply.restype = [ctypes.c_int64], ctypes.c_double
    return library


@functools.lru_cache(maxsize=1)
def buffers(read: int, written: int) -> list[np.ndarray]:
    """Page-aligned, and on huge pages where the system has them, as large arrays are."""
    found = []
    for nbytes in read, written:
        pages = mmap.mmap(-1, max(nbytes, 1) + (2 << 20), flags=mmap.MAP_PRIVATE)
        if hasattr(mmap, "MADV_HUGEPAGE"):
            pages.madvise(mmap.MADV_HUGEPAGE)
        found.append(np.frombuffer(pages, "uint8"))
        found[-1].fill(0)
    return found


def seconds(work: Work, measure: Callable[[Callable[[], Any]], float]) -> float:
    """The longer of moving the bytes and doing the operations. Fewer bytes move faster, as they stay in a cache."""
    source, target = (each.ctypes.data for each in buffers(work.read, work.written))
    stream, multiply = loops().stream, loops().multiply
    moving = measure(lambda: stream(source, work.read >> 10, target, work.written >> 10))
    if not work.operations:
        return moving
    return max(moving, work.operations * measure(lambda: multiply(ROUNDS)) / multiply(ROUNDS))
