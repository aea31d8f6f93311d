"""How the time and the memory of each headline workload grow when it has ten times the work."""

import contextlib
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import ndgrad
from bench import deepar, floor
from bench.memory import peak_bytes
from bench.models import Model
from bench.worker import measure, mxnet_step
from bench.workloads import CHAINS, LARGE, NP_LARGE, headlines

ROUNDS = 3


def warmed(index: int, times: int) -> tuple[Any, floor.Work | None, int]:
    """The step, its work if memory bounds it, and how far the workload raises the peak of a fresh process."""
    workload = list(headlines(times))[index]
    ndgrad.nd.ones((512, 512)).sum()  # starts the threads
    start = peak_bytes()
    step = workload.step("ndgrad", ndgrad, "cpu") if isinstance(workload, Model) else mxnet_step(ndgrad, workload)
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # forgets what drawing the inputs took
    for _ in range(2):
        lengths = [4 * each.size for each in step()]
    return step, workload.work(lengths) if workload.group in (LARGE, CHAINS, NP_LARGE) else None, peak_bytes() - start


def growth(index: int) -> dict[str, float]:
    """The sizes take turns, and the floor's growth shows what leaving the cache costs."""
    steps, works, peaks = zip(warmed(index, 10), warmed(index, 1), strict=True)
    found = {"memory": peaks[0] / in_new_process("peak", index)}
    rounds = [list(map(measure, steps)) for _ in range(ROUNDS if measure(steps[1]) < 0.03 else 2)]
    found["time"] = statistics.median(large / small for large, small in rounds)
    if works[0]:
        large, small = (statistics.median(floor.seconds(work, measure) for _ in range(3)) for work in works)
        found["floor"] = large / small
    return found


def peak(index: int) -> int:
    return warmed(index, 1)[2]


def in_new_process(function: str, index: int) -> Any:
    return json.loads(subprocess.check_output([sys.executable, "-m", "bench.tenfold", function, str(index)]))


def compare() -> dict[str, dict[str, float]]:
    results = {}

    def show(name: str, found: dict[str, float]) -> None:
        results[name] = found
        print(f"{'tenfold':22} {name}:", ", ".join(f"{key} {each:.1f}x" for key, each in found.items()), flush=True)

    for index, workload in enumerate(headlines(1)):
        name = "np." * (workload.group == NP_LARGE) + workload.name
        show(name, in_new_process("growth", index))
    if deepar.is_installed():
        small, large = (deepar.run("ndgrad", ndgrad.runtime.thread_count(), times) for times in (1, 10))
        show("DeepAR epoch", {"memory": large[1] / small[1], "time": large[0] / small[0]})
    return results


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](int(sys.argv[2]))))
