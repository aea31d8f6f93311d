"""Loading a 1 GB parameter file: time against `numpy.load`, and peak memory. Every load runs in a fresh process."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy

from bench.memory import peak_bytes

# The layers of a transformer of width 1024: large matrices among small vectors.
SHAPES = [(3072, 1024), (3072,), (1024, 1024), (1024,), (4096, 1024), (4096,), (1024, 4096), (1024,)] * 20
PARAMS = "model.params"


def write(folder: Path) -> None:
    """NumPy gets a .npy for each array, which it reads faster than a .npz."""
    from ndgrad import nd

    arrays = {f"arg:{at}": nd.random.uniform(shape=shape) for at, shape in enumerate(SHAPES)}
    nd.save(folder / PARAMS, arrays)
    for at, array in enumerate(arrays.values()):
        numpy.save(folder / f"{at}.npy", array.asnumpy())


def load(folder: Path, library: str) -> tuple[float, int]:
    """The seconds, and the rise of the peak."""
    from ndgrad import nd

    before, started = peak_bytes(), time.perf_counter()
    if library == "numpy":
        arrays = [numpy.load(folder / f"{at}.npy") for at in range(len(SHAPES))]
    else:
        arrays = list(nd.load(folder / PARAMS).values())
    elapsed = time.perf_counter() - started
    assert [array.shape for array in arrays] == SHAPES
    return elapsed, peak_bytes() - before


def alone(*arguments: str | Path) -> list[float]:
    return json.loads(subprocess.check_output([sys.executable, "-m", "bench.files", *arguments]))


@contextmanager
def saved() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        alone("write", folder)
        os.sync()  # so that no load competes with the disk
        yield Path(folder)


def time_ratio() -> float:
    """The time of `nd.load` over that of `numpy.load`, from the page cache."""
    with saved() as folder:
        rounds = [[alone("load", folder, library)[0] for library in ("ndgrad", "numpy")] for _ in range(7)]
    print("seconds for ndgrad and NumPy:", *[f"{ours:.2f} {theirs:.2f}," for ours, theirs in rounds], file=sys.stderr)
    return statistics.median(ours / theirs for ours, theirs in rounds)


def memory_ratio() -> float:
    """The rise of the peak over the size of the file."""
    with saved() as folder:
        return alone("load", folder, "ndgrad")[1] / (folder / PARAMS).stat().st_size


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*map(Path, sys.argv[2:3]), *sys.argv[3:])))
