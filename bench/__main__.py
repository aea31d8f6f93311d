"""Run ndgrad beside PyTorch, NumPy and MXNet, print the ratios, and write JSON and a chart."""

import argparse
import json
import platform
import re
import statistics
from pathlib import Path
from typing import Any

from bench import chart, compare, scaling
from bench.workloads import DENSE, LARGE, SMALL, TINY, WORKLOADS
from ndgrad import runtime

# The least geometric mean, and the least single ratio, that each group should show.
BARS = {TINY: (1, 1), SMALL: (4, 4), LARGE: (1.5, 0.9), DENSE: (0.8, 0.8)}
LIBRARIES = ("ndgrad", "torch", "mxnet", "numpy")


def show(result: dict[str, Any]) -> None:
    seconds = result["seconds"]
    times = "".join(f"{seconds[each] * 1e6:11.2f}" if each in seconds else " " * 11 for each in LIBRARIES)
    print(f"{result['name']:52}{times}{result['ratio']:8.2f}x {result['rival']}", flush=True)


def summarize(results: list[dict[str, Any]]) -> dict[str, Any]:
    summary = {}
    for group, (mean_bar, least_bar) in BARS.items():
        if ratios := [each["ratio"] for each in results if each["group"] == group]:
            mean, least = statistics.geometric_mean(ratios), min(ratios)
            met = mean >= mean_bar and least >= least_bar
            summary[group] = {"geometric_mean": mean, "least": least, "met": met}
            bars = f"geometric mean {mean:.2f}x (bar {mean_bar}), least {least:.2f}x (bar {least_bar})"
            print(f"{group:22} {bars}: {'met' if met else 'MISSED'}")
    return summary


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the names or groups to run")
    parser.add_argument("--rounds", type=int, default=9, help="turns for each library (default: 9)")
    parser.add_argument("--output", type=Path, default=compare.ROOT / "bench/results")
    options = parser.parse_args()

    workers = compare.start(runtime.thread_count())
    versions = ", ".join(f"{each.library} {each.version}" for each in workers)
    setting = f"{versions}; {platform.machine()}, {runtime.instruction_set()}, {runtime.thread_count()} threads"
    print(f"{setting}\n{'microseconds':52}{''.join(f'{each:>11}' for each in LIBRARIES)}    ratio")
    results = []
    for workload in WORKLOADS:
        if re.search(options.only, f"{workload.group}: {workload.name}"):
            results.append(compare.compare(workload, workers, options.rounds))
            show(results[-1])
    for worker in workers:
        worker.close()

    report = {"version": 1, "setting": setting, "workloads": results, "groups": summarize(results), "scaling": {}}
    for name, (limit, _) in scaling.LIMITS.items():
        if re.search(options.only, name):
            value = report["scaling"][name] = scaling.measure(name)
            print(f"{name:22} {value:.3g} (limit {limit}): {'met' if value <= limit else 'MISSED'}")

    options.output.mkdir(parents=True, exist_ok=True)
    (options.output / "results.json").write_text(json.dumps(report, indent=1))
    if results:
        chart.draw(results, setting, options.output / "ratios.png")
    print(f"The results are in {options.output}")


main()
