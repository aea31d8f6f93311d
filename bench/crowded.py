"""Several training programs at once on two cores: with the default threads, and with one thread each."""

import os
import statistics
import subprocess
import sys
import time
from typing import Any

from bench.compare import ROOT
from bench.workloads import WORKLOADS

LIMIT, ROUNDS, SECONDS = 1.3, 3, 1.5
MODELS = "MLP step", "CNN step", "LSTM step"
COUNTS = 1, 2, 4


def _serve(name: str) -> None:
    """For each line that comes in, trains for a while and prints the mean time of a step."""
    import ndgrad

    model: Any = next(each for each in WORKLOADS["cpu"] if each.name.startswith(name))
    step = model.step("ndgrad", ndgrad, "cpu")
    step()
    print(flush=True)
    for _ in sys.stdin:
        started, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - started) < SECONDS:
            step()
            count += 1
        print(elapsed / count, flush=True)


def _start(name: str, count: int, variables: dict[str, str]) -> list[Any]:
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("OMP_", "GOMP_"))} | variables
    cores = sorted(os.sched_getaffinity(0))[:2]
    options: dict[str, Any] = dict(cwd=ROOT, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    command = ["taskset", "-c", ",".join(map(str, cores)), sys.executable, "-m", "bench.crowded", name]
    programs: list[Any] = [subprocess.Popen(command, **options) for _ in range(count)]
    for each in programs:
        each.stdout.readline()
    return programs


def _slowest(programs: list[Any]) -> float:
    for each in programs:
        print(file=each.stdin, flush=True)
    return max([float(each.stdout.readline()) for each in programs])


def compare() -> dict[str, dict[int, float]]:
    """For each model and number of programs, the slowest one's time with the default threads over that with one."""
    found: dict[str, dict[int, float]] = {}
    for name in MODELS:
        default, single = (_start(name, max(COUNTS), each) for each in ({}, dict(OMP_NUM_THREADS="1")))
        found[name] = {
            count: statistics.median(_slowest(default[:count]) / _slowest(single[:count]) for _ in range(ROUNDS))
            for count in COUNTS
        }
        for each in default + single:
            each.communicate()
        ratios = ", ".join(f"{count} at once {ratio:.2f}" for count, ratio in found[name].items())
        verdict = "met" if max(found[name].values()) <= LIMIT else "MISSED"
        print(f"{'crowded':22} {name}, over one thread's time: {ratios} (limit {LIMIT}): {verdict}", flush=True)
    return found


if __name__ == "__main__":
    _serve(sys.argv[1]) if sys.argv[1:] else compare()
