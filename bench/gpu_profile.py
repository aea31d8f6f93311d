"""Show which kernels take the time of the GPU's workloads, in ndgrad and in PyTorch. It needs a real GPU.

PyTorch's profiler listens to the driver, so it sees every kernel of the process, ours too.
"""

import argparse
import collections
import importlib
import re
from collections.abc import Callable
from typing import Any

from bench import worker
from bench.workloads import WORKLOADS, Workload

LIBRARIES = "ndgrad", "no TF32"
WARM_UP, PROFILED = 30, 4  # steps; the first are enough for the CUDA graphs of a model


def kernels_of(step: Callable[[], Any], wait: Callable[[], Any]) -> dict[str, list[float]]:
    """The microseconds of each launch, by the kernel's name."""
    profiler = importlib.import_module("torch.profiler")
    with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as session:
        for _ in range(PROFILED):
            step()
        wait()
    launches = collections.defaultdict(list)
    for event in session.events():
        if event.device_type.name == "CUDA":
            launches[event.name].append(event.device_time)
    return launches


def step_of(workload: Any, name: str, library: Any) -> Callable[[], Any]:
    if not isinstance(workload, Workload):
        return workload.step(name, library, "gpu")
    return worker.mxnet_step(library, workload) if name == "ndgrad" else worker.torch_step(library, workload, "cuda")


def show(workload: Any, name: str, most: int) -> None:
    library = importlib.import_module(worker.MODULES.get(name, name))
    wait, step = worker.move_to_gpu(name, library), step_of(workload, name, library)
    for _ in range(WARM_UP):
        step()
    elapsed, launches = worker.measure(step, wait, 5e-3), kernels_of(step, wait)
    busy, count = sum(map(sum, launches.values())) / PROFILED, sum(map(len, launches.values())) / PROFILED
    print(f"{workload.name}, {name}: {elapsed * 1e6:.0f} µs a step, {busy:.0f} of them in {count:g} kernels")
    for kernel, times in sorted(launches.items(), key=lambda pair: -sum(pair[1]))[:most]:
        print(f"{sum(times) / PROFILED:10.1f} {len(times) / PROFILED:6g}  {kernel[:110]}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu_profile", description=__doc__)
    parser.add_argument("--only", default="^training:", help="a regular expression for 'group: name'")
    parser.add_argument("--library", choices=LIBRARIES, action="append", help="by default both")
    parser.add_argument("--kernels", type=int, default=20, help="how many to list (default: 20)")
    options = parser.parse_args()
    for workload in WORKLOADS["gpu"]:
        if re.search(options.only, f"{workload.group}: {workload.name}"):
            for name in options.library or LIBRARIES:
                show(workload, name, options.kernels)


if __name__ == "__main__":
    main()
