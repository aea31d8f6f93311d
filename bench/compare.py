"""Times the libraries in alternating processes, and compares their results."""

import importlib.util
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from bench.models import LAUNCH_BOUND, SMALL_STEP, TRAINING
from bench.science import GAUSSIAN_PROCESS, JACOBIANS
from bench.worker import MODULES
from bench.workloads import CHAINS, COMPILED, FLOORED, LARGE_DOT, NP_WORKERS, STREAMED, TINY, WORKLOADS, Workload

ROOT = Path(__file__).parent.parent
MXNET_ENVIRONMENT = ROOT / ".venv-mxnet"
OWN_WORKERS = NP_WORKERS | {JACOBIANS: ("ndgrad", "torch", "vectorized")}  # of the groups that lack the usual ones


class WorkerEnded(Exception):
    pass


def python_for(library: str) -> str:
    if library == "mxnet":
        return str(MXNET_ENVIRONMENT / "bin/python")
    if MODULES.get(library, library) == "torch":
        return os.environ.get("TORCH_PYTHON", sys.executable)
    return sys.executable


class Worker:
    """A library's process, which runs `module` for one `suite` of workloads."""

    def __init__(self, library: str, suite: str, threads: int, module: str = "bench.worker") -> None:
        self.module = module
        self.library, self.suite, self.threads, self.first_step = library, suite, threads, 0.0
        self.cache = tempfile.TemporaryDirectory()  # so that torch.compile starts from nothing
        self.start()

    def start(self) -> None:
        limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(self.threads))
        self.process = subprocess.Popen(
            [python_for(self.library), "-m", self.module, self.library, self.suite],
            cwd=ROOT,
            env=os.environ | limits | dict(TORCHINDUCTOR_CACHE_DIR=self.cache.name),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.version = self.answer()

    def answer(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise WorkerEnded(f"the {self.library} process ended with status {self.process.wait()}")
        return json.loads(line)

    def ask(self, **request: Any) -> Any:
        if self.process.poll() is not None:  # an earlier workload ended it
            self.start()
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return self.answer()

    def prepare(self, workload: Workload) -> list[np.ndarray]:
        with tempfile.TemporaryDirectory() as folder:
            self.first_step = self.ask(prepare=WORKLOADS[self.suite].index(workload), save=f"{folder}/results.npz")
            with np.load(f"{folder}/results.npz") as results:
                return [np.atleast_1d(each) for each in results.values()]

    def close(self) -> None:
        self.process.communicate()
        self.cache.cleanup()


def start(suite: str, threads: int, compilers: bool) -> list[Worker]:
    libraries = ["ndgrad", "torch", "vectorized", "numpy", "nd"] + ["mxnet"] * (MXNET_ENVIRONMENT / "ready").exists()
    libraries += ["compiled", *["jax"] * bool(importlib.util.find_spec("jax"))] * compilers
    if suite != "cpu":
        libraries = ["ndgrad", "torch", "no TF32"] + ["cupy"] * bool(importlib.util.find_spec("cupy"))
    with ThreadPoolExecutor(len(libraries)) as pool:
        return list(pool.map(lambda library: Worker(library, suite, threads), libraries))


def difference(ours: list[np.ndarray], theirs: list[np.ndarray]) -> float:
    """The largest, relative to the size of the element plus that of a typical one."""
    if [each.shape for each in ours] != [each.shape for each in theirs]:
        return math.inf
    pairs = [(a.astype("float64"), b.astype("float64")) for a, b in zip(ours, theirs, strict=True)]
    return float(np.max([np.max(abs(a - b) / (abs(b) + abs(b).mean() + 1e-300)) for a, b in pairs]))


def tolerance(workload: Workload, peer: Worker) -> float:
    """float16, and the TF32 that PyTorch uses on a GPU by default, keep 11 bits."""
    rounds = getattr(workload, "half", False) or (peer.library == "torch" and peer.suite != "cpu")
    return 2e-2 if rounds else 1e-3


def peak_megabytes(workload: Workload, library: str, threads: int) -> float:
    """How far making a model and taking four steps raises the peak of a fresh process that has imported its library."""
    worker = Worker(library, "cpu", threads)
    before = worker.ask(peak=True)
    worker.prepare(workload)
    rise = worker.ask(peak=True) - before
    worker.close()
    return rise / 1e6


def compare(workload: Workload, workers: list[Worker], rounds: int) -> dict[str, Any]:
    """Seconds for each library, and how many times faster ndgrad is than the peer that the bar names."""
    usual = ["ndgrad", "torch", "no TF32", "mxnet", *["numpy", "cupy"] * bool(workload.numpy)]
    compiles = workload.group in (*COMPILED, TRAINING, LAUNCH_BOUND)
    usual += ["compiled", "jax"] * compiles
    workers = [each for each in workers if each.library in OWN_WORKERS.get(workload.group, usual)]
    # Preparing large arrays takes longer than timing them, but a first step is timed too where it compiles.
    with ThreadPoolExecutor(1 if compiles else len(workers)) as pool:
        ours, *others = pool.map(lambda worker: worker.prepare(workload), workers)
        differences = zip(workers[1:], pool.map(lambda each: difference(ours, each), others), strict=True)
        mismatches = {peer.library: each for peer, each in differences if not each <= tolerance(workload, peer)}
    times: dict[str, list[float]] = {each.library: [] for each in workers}
    floored = workload.group in FLOORED and workers[0].suite == "cpu"
    work = workload.work([each.nbytes for each in ours]) if floored or workload.group == STREAMED else None
    for _ in range(rounds):
        if work:
            name, request = ("floor", work) if floored else ("copy", work.read + work.written)
            times.setdefault(name, []).append(workers[0].ask(**{name: request}))
        for worker in workers:
            times[worker.library].append(worker.ask())
    seconds = {library: statistics.median(each) for library, each in times.items()}
    peers = [each for each in ("torch", "vectorized", "mxnet") if each in seconds] or [workers[1].library]
    fastest = min(peers, key=seconds.__getitem__)
    rival = {TINY: "numpy", LARGE_DOT: "numpy", STREAMED: "copy"}
    rival |= dict.fromkeys((CHAINS, SMALL_STEP, GAUSSIAN_PROCESS), "torch")
    rival |= dict.fromkeys((TRAINING, LAUNCH_BOUND), "no TF32")  # at the same precision
    # A shared machine changes speed from second to second, so each ratio is taken within one round.
    ratios = {
        library: statistics.median(theirs / own for theirs, own in zip(each, times["ndgrad"], strict=True))
        for library, each in times.items()
    }
    result = {"group": workload.group, "name": workload.name, "seconds": seconds, "ratios": ratios}
    if mismatches:
        result["mismatches"] = mismatches
    if work:
        result["work"] = work._asdict()
    if compiles:
        result["compile_seconds"] = {each.library: max(each.first_step - seconds[each.library], 0) for each in workers}
    return result | {"rival": rival.get(workload.group, fastest), "ratio": ratios[rival.get(workload.group, fastest)]}
