"""The CNN's training step on one rank and on two, each of one thread, beside PyTorch's DistributedDataParallel on Gloo.

Each rank has a batch of 32, so the ratio is that of the samples in a second.
"""

import importlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from bench.compare import ROOT
from bench.models import TRAINED

BAR, ROUNDS, STEPS = 1.7, 7, 60
MODEL = next(each for each in TRAINED if each.name.startswith("CNN"))


def _step(name: str, folder: str) -> Callable[[], Any]:
    library = importlib.import_module(name)
    if name == "ndgrad":
        return MODEL.in_gluon(library, hybrid=True, kvstore="dist_sync")[1]
    place = dict(rank=int(os.environ["PMI_RANK"]), world_size=int(os.environ["PMI_SIZE"]))
    library.distributed.init_process_group("gloo", init_method=f"file://{folder}/store", **place)
    return MODEL.in_torch(library, "cpu", wrapper=library.nn.parallel.DistributedDataParallel)


def _seconds(name: str, folder: str) -> float:
    step, times = _step(name, folder), []
    for _ in range(10 + STEPS):
        started = time.perf_counter()
        step()
        times.append(time.perf_counter() - started)
    if name == "torch":
        sys.modules[name].distributed.barrier()
    return statistics.median(times[10:])


def launcher() -> str | None:
    return shutil.which("mpiexec", path=os.path.dirname(sys.executable))


def compare() -> dict[str, Any]:
    """For each library, the seconds of a step on one rank and on two, and the gain."""
    environment = os.environ | dict(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")

    def timed(name: str, ranks: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            command = [str(launcher()), "-n", str(ranks), sys.executable, "-m", __name__, name, folder]
            return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))

    rounds = [{name: (timed(name, 1), timed(name, 2)) for name in ("ndgrad", "torch")} for _ in range(ROUNDS)]
    pairs = {name: [each[name] for each in rounds] for name in rounds[0]}
    return {
        name: dict(
            seconds=list(map(statistics.median, zip(*times, strict=True))),
            ratio=statistics.median(2 * one / two for one, two in times),
        )
        for name, times in pairs.items()
    }


if __name__ == "__main__":
    result = _seconds(*sys.argv[1:])
    if os.environ["PMI_RANK"] == "0":
        print(json.dumps(result), flush=True)
    if sys.argv[1] == "torch":
        os._exit(0)  # Gloo's threads can abort the process while it shuts down
