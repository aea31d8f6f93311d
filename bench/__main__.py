"""Run ndgrad beside PyTorch, NumPy, MXNet, ONNX Runtime and OpenVINO, or on a GPU beside PyTorch and CuPy.

It prints the ratios, and writes JSON and a chart.
"""

import argparse
import json
import os
import platform
import re
import statistics
from pathlib import Path
from typing import Any

from bench import chart, compare, crowded, deepar, distributed, growth, loading, optimizers, scaling, sparse, tenfold
from bench.models import LARGE_STEP, LAUNCH_BOUND, MODELS, SMALL_STEP, TRAINING, TRAINING_STEPS, Model, is_training_step
from bench.precision import compare as precision
from bench.science import GAUSSIAN_PROCESS, JACOBIANS
from bench.serving import compare as serving
from bench.worker import MODULES
from bench.workloads import (
    CHAINS,
    DENSE,
    LARGE,
    LARGE_DOT,
    NP_CALLS,
    NP_LARGE,
    PRODUCTS,
    SMALL,
    STREAMED,
    TINY,
    WORKLOADS,
)
from ndgrad import gpu, nd, runtime
from ndgrad._core.device import device_of
from ndgrad._cuda.matmul import uses_cublas

# The least geometric mean, and the least single ratio, that each group should show.
BARS = {
    "cpu": {
        TINY: (1, 1),
        SMALL: (8, 8),
        LARGE: (1.5, 0.9),
        DENSE: (1, 0.9),
        LARGE_DOT: (0.9, 0.9),
        CHAINS: (3, 3),
        NP_CALLS: (1 / 1.1, 1 / 1.1),
        NP_LARGE: (2, 0.9),
        MODELS: (1.5, 1),
        SMALL_STEP: (2.5, 2.5),
        GAUSSIAN_PROCESS: (1.3, 1.3),
        JACOBIANS: (1, 1),
    },
    "gpu": {TRAINING: (1, 1), LAUNCH_BOUND: (3, 3), SMALL: (1, 1), STREAMED: (0.9, 0.9), PRODUCTS: (0.95, 0.95)},
}
# The same over all the training steps, each against the faster of two rivals.
TRAINING_BARS = {("torch", "mxnet"): (2.6, 1.3), ("compiled", "jax"): (1.6, 1)}
LIBRARIES = {
    "cpu": ("ndgrad", "torch", "mxnet", "compiled", "jax", "vectorized", "numpy", "nd", "floor"),
    "gpu": ("ndgrad", "torch", "no TF32", "cupy", "copy"),
}
RIVALS = {
    "cpu": "the faster of PyTorch and MXNet, or the rival that the group's bar names",
    "gpu": "eager PyTorch, without TF32 in training steps (streamed: a copy of as many bytes)",
}


def show(result: dict[str, Any], device: str) -> None:
    def row(title: str, key: str, scale: float, digits: int) -> str:
        values = result[key]
        cells = [f"{values[each] * scale:11.{digits}f}" if each in values else " " * 11 for each in LIBRARIES[device]]
        return f"{title:52}{''.join(cells)}"

    is_strict = result["rival"] == "no TF32"
    default = f", {result['ratios']['torch']:.2f}x its defaults" if is_strict else ""
    print(f"{row(result['name'], 'seconds', 1e6, 2)}{result['ratio']:8.2f}x {result['rival']}{default}", flush=True)
    for title, key, digits in (
        ("    seconds to compile", "compile_seconds", 3),
        ("    peak megabytes", "peak_megabytes", 0),
    ):
        if key in result:
            print(row(title, key, 1, digits))


def judge(title: str, results: list[dict[str, Any]], ratios: list[float], bars: tuple[float, float]) -> dict[str, Any]:
    mean, least = statistics.geometric_mean(ratios), min(ratios)
    met = mean >= bars[0] and least >= bars[1] and not any("mismatches" in each for each in results)
    figures = f"geometric mean {mean:.2f}x (bar {bars[0]:.2g}), least {least:.2f}x (bar {bars[1]:.2g})"
    print(f"{title:22} {figures}: {'met' if met else 'MISSED'}")
    return {"geometric_mean": mean, "least": least, "met": met}


def summarize_training(results: list[dict[str, Any]]) -> dict[str, Any]:
    """A title names the rivals that ran, and counts the steps that did."""
    names = {each.name for each in WORKLOADS["cpu"] if is_training_step(each)}
    steps, summary = [each for each in results if each["name"] in names], {}
    for rivals, bars in TRAINING_BARS.items():
        if present := [rival for rival in rivals if steps and all(rival in each["ratios"] for each in steps)]:
            title = f"{len(steps)} of {len(names)} {TRAINING_STEPS}, against {' and '.join(present)}"
            ratios = [min(each["ratios"][rival] for rival in present) for each in steps]
            summary[title] = judge(f"{title}:", steps, ratios, bars)
    return summary


def summarize(results: list[dict[str, Any]], device: str) -> dict[str, Any]:
    summary = {}
    for group, bars in BARS[device].items():
        if members := [each for each in results if each["group"] == group]:
            summary[group] = judge(group, members, [each["ratio"] for each in members], bars)
    summary |= summarize_training(results)
    for each in results:
        ahead, peaks = each["ratios"].get("jax"), each.get("peak_megabytes")
        if each["group"] == SMALL_STEP and ahead:
            print(f"{SMALL_STEP:22} {ahead:.2f}x JAX (bar 1): {'met' if ahead >= 1 else 'MISSED'}")
        if each["group"] == LARGE_STEP and peaks:
            share = peaks["ndgrad"] / peaks["torch"]
            print(f"{LARGE_STEP:22} {share:.2f} of PyTorch's peak (limit 1): {'met' if share <= 1 else 'MISSED'}")
    return summary


def show_worst(results: list[dict[str, Any]]) -> None:
    """Where to tune next."""
    distances = {each["name"]: 1 / each["ratios"]["floor"] for each in results if "floor" in each["ratios"]}
    ratios = {each["name"]: each["ratio"] for each in results if each["group"] != NP_CALLS}
    for title, values, sign in ("least ratios", ratios, 1), ("farthest from floor", distances, -1):
        for name, value in sorted(values.items(), key=lambda pair: sign * pair[1])[:5]:
            print(f"{title:22} {name}: {value:.2f}x")


def hardware(device: str) -> str:
    if device == "cpu":
        return f"{platform.machine()}, {runtime.instruction_set()}, {runtime.thread_count()} threads"
    if "CUDA_EMULATOR" in os.environ:
        return "the CUDA emulator, whose times mean nothing"
    product = "cuBLAS" if uses_cublas(nd.ones(1, gpu())) else "own GEMM"
    return f"{device_of(gpu()).driver.Device(0).name()}, {product}"


def measure_programs(report: dict[str, Any], only: str, rounds: int, quick: bool) -> None:
    """Adds to `report` what runs in processes of its own."""
    if re.search(only, "serving") and serving.is_installed():
        report["serving"] = serving.compare(runtime.thread_count(), rounds)
    if re.search(only, "precision") and precision.is_installed():
        report["precision"] = precision.compare(runtime.thread_count(), rounds)
    if re.search(only, "DeepAR epoch") and deepar.is_installed():
        found = report["deepar"] = deepar.compare(runtime.thread_count())
        seconds = ", ".join(f"{name} {each:.2f} s" for name, each in found["seconds"].items())
        verdict = "met" if found["ratio"] >= deepar.BAR else "MISSED"
        print(f"{'DeepAR epoch':22} {seconds}: {found['ratio']:.2f}x (bar {deepar.BAR}): {verdict}")
    if re.search(only, "two ranks") and distributed.launcher():
        report["ranks"] = distributed.compare()
        for name, found in report["ranks"].items():
            verdict = f" (bar {distributed.BAR}): {'met' if found['ratio'] >= distributed.BAR else 'MISSED'}"
            steps = "{:.2f} ms alone, {:.2f} ms in a pair".format(*[each * 1e3 for each in found["seconds"]])
            print(f"{'two ranks':22} {name}, {steps}: {found['ratio']:.2f}x{verdict * (name == 'ndgrad')}")
    for name, (limit, _) in scaling.LIMITS.items():
        if re.search(only, name):
            value = report["scaling"][name] = scaling.measure(name)
            print(f"{name:22} {value:.3g} (limit {limit}): {'met' if value <= limit else 'MISSED'}")
    if re.search(only, "optimizers"):
        report["optimizers"] = optimizers.compare()
    if re.search(only, "sparse"):
        report["sparse"] = sparse.compare()
    if re.search(only, "crowded") and runtime.thread_count() > 1:
        report["crowded"] = crowded.compare()
    if re.search(only, "loading") and loading.is_installed():
        report["loading"] = loading.compare(runtime.thread_count())
        for job, found in report["loading"].items():
            seconds = ", ".join(f"{name} {each:.3f} s" for name, each in found["seconds"].items())
            verdict = "met" if found["ratio"] >= loading.BARS[job] else "MISSED"
            print(f"{'loading':22} {job}, {seconds}: {found['ratio']:.2f}x (bar {loading.BARS[job]}): {verdict}")
    if re.search(only, "growth") and not quick:
        report["growth"] = growth.compare()
    if re.search(only, "tenfold") and not quick:
        report["tenfold"] = tenfold.compare()


def measure_workload(workload: Any, workers: list[compare.Worker], rounds: int, peaks: bool) -> dict[str, Any]:
    result = compare.compare(workload, workers, rounds)
    if peaks and isinstance(workload, Model):
        libraries = [each for each in ("ndgrad", "torch", "mxnet") if each in result["seconds"]]
        threads = runtime.thread_count()
        result["peak_megabytes"] = {each: compare.peak_megabytes(workload, each, threads) for each in libraries}
    return result


def save(report: dict[str, Any], folder: Path) -> None:
    """By a rename, so that a run that is killed leaves a whole file."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.part").write_text(json.dumps(report, indent=1))
    (folder / "results.part").replace(folder / "results.json")


def fail(report: dict[str, Any], workload: Any, reason: str) -> None:
    report["failures"].append({"name": workload.name, "reason": reason})
    print(f"FAILED {workload.name}: {reason}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "--only", default="", help=f"a regular expression for the names or groups to run, such as '{TRAINING_STEPS}'"
    )
    parser.add_argument("--rounds", type=int, default=9, help="turns for each library (default: 9)")
    parser.add_argument("--output", type=Path, default=compare.ROOT / "bench/results")
    parser.add_argument("--gpu", action="store_true", help="run the GPU's workloads on gpu(0)")
    parser.add_argument("--shrunk", action="store_true", help="with --gpu: tiny workloads, which the emulator can run")
    parser.add_argument("--quick", action="store_true", help="leave out torch.compile, JAX, peaks and tenfold sizes")
    options = parser.parse_args()
    if options.shrunk and not options.gpu:
        parser.error("--shrunk needs --gpu")

    device = "gpu" if options.gpu else "cpu"
    suite = "shrunk" if options.shrunk else device
    workers = compare.start(suite, runtime.thread_count(), not options.quick)
    versions = ", ".join(f"{each.library} {each.version}" for each in workers if each.library not in MODULES)
    setting = f"{versions}; {hardware(device)}"
    print(f"{setting}\n{'microseconds':52}{''.join(f'{each:>11}' for each in LIBRARIES[device])}    ratio")
    results: list[dict[str, Any]] = []
    report = {"version": 1, "setting": setting, "workloads": results, "failures": [], "scaling": {}}
    try:
        for workload in WORKLOADS[suite]:
            groups = [workload.group, *[TRAINING_STEPS] * is_training_step(workload)]
            if not any(re.search(options.only, f"{group}: {workload.name}") for group in groups):
                continue
            try:
                results.append(measure_workload(workload, workers, options.rounds, not (options.gpu or options.quick)))
            except compare.WorkerEnded as error:
                fail(report, workload, str(error))
            else:
                show(results[-1], device)
                for peer, difference in results[-1].get("mismatches", {}).items():
                    fail(report, workload, f"ndgrad's results differ from those of {peer} by {difference:.2g}")
            save(report, options.output)
        for worker in workers:
            worker.close()
        report["groups"] = summarize(results, device)
        show_worst(results)
        if device == "cpu":
            measure_programs(report, options.only, options.rounds, options.quick)
    finally:  # a late failure must not cost the results so far
        save(report, options.output)
        if results:
            chart.draw(results, setting, RIVALS[device], options.output / "ratios.png")
        print(f"The results are in {options.output}")
    raise SystemExit(bool(report["failures"]))


main()
