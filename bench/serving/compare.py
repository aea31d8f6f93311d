"""Times the libraries in alternating processes, checks that their outputs agree, and prints the ratios."""

import importlib.util
import re
import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from bench.compare import Worker, difference
from bench.serving import models
from bench.serving.engines import ENGINES

LIBRARIES = "ndgrad", "torch", *ENGINES
TOLERANCE = 1e-3
STARTS = 3  # of fresh processes, for what happens only once in each
MEAN_BAR, LEAST_BAR, BATCHED_3X3_BAR, FIRST_RESULT_BAR = 1.3, 1, 1.6, 2
# What runs from a cold start against eager PyTorch: the worker's method, its model, and the bar.
COLD = {
    "MiniLM over 40 new lengths": ("lengths", "MiniLM, 14 words", 1.3),
    "GPT-2 decoding 100 words": ("decode", "GPT-2, the next word", 1.3),
    "attention over 4,096 tokens, with backward": ("attention", None, 1.2),
}
Report = dict[str, Any]


def is_installed() -> bool:
    return all(map(importlib.util.find_spec, [*LIBRARIES, "onnx", "safetensors"]))


class Session:
    """A fresh process of a library, which has done one request that saves its outputs."""

    def __init__(self, library: str, threads: int, **request: str) -> None:
        self.worker = Worker(library, "serving", threads, "bench.serving.worker")
        with tempfile.TemporaryDirectory() as folder:
            self.figures = self.worker.ask(**request, save=f"{folder}/outputs.npz")
            with np.load(f"{folder}/outputs.npz") as outputs:
                self.outputs = list(outputs.values())


def _figures(sessions: dict[str, Session]) -> Report:
    """Each figure by library. It raises if their outputs differ."""
    for library, session in sessions.items():
        session.worker.close()
        if not (found := difference(sessions["ndgrad"].outputs, session.outputs)) <= TOLERANCE:
            raise ValueError(f"ndgrad's outputs differ from those of {library} by {found:.2g}")
    return {key: {name: each.figures[key] for name, each in sessions.items()} for key in sessions["ndgrad"].figures}


def _served(name: str, folder: str, threads: int, rounds: int) -> Report:
    def started() -> dict[str, Session]:
        return {each: Session(each, threads, do="load", model=name, folder=folder) for each in LIBRARIES}

    starts, sessions = [_figures(started()) for _ in range(STARTS - 1)], started()
    turns = [{library: each.worker.ask(do="time") for library, each in sessions.items()} for _ in range(rounds)]
    seconds = {library: statistics.median(turn[library] for turn in turns) for library in LIBRARIES}
    rival = min(LIBRARIES[1:], key=seconds.__getitem__)
    starts.append(_figures(sessions))
    found: Report = {
        key: {x: statistics.median(each[key][x] for each in starts) for x in LIBRARIES} for key in starts[0]
    }
    # A shared machine changes speed from second to second, so each ratio is taken within one round.
    found.update(seconds=seconds, rival=rival, ratio=statistics.median(turn[rival] / turn["ndgrad"] for turn in turns))
    found["first_ratio"] = min(map(found["first_result"].get, ENGINES)) / found["first_result"]["ndgrad"]
    return found


def _cold(threads: int, **request: str) -> Report:
    """The round with the median ratio."""
    rounds = [_figures({each: Session(each, threads, **request) for each in LIBRARIES[:2]}) for _ in range(STARTS)]
    for found in rounds:
        found.update(rival="torch", ratio=found["seconds"]["torch"] / found["seconds"]["ndgrad"])
    return sorted(rounds, key=lambda found: found["ratio"])[STARTS // 2]


def _show(name: str, found: Report) -> None:
    def row(title: str, key: str, scale: float, digits: int) -> str:
        return f"{title:44}" + "".join(f"{each * scale:13.{digits}f}" for each in found[key].values())

    print(f"{row(name, 'seconds', 1e3, 3):96}{found['ratio']:8.2f}x {found['rival']}")
    if "first_result" in found:
        print(f"{row('    to the first result', 'first_result', 1e3, 1)}{found['first_ratio']:8.2f}x")
    if "peak_megabytes" in found:
        print(row("    peak megabytes", "peak_megabytes", 1, 0), flush=True)


def _judge(title: str, ratio: float, bar: float) -> None:
    print(f"{'serving':22} {title}: {ratio:.2f}x (bar {bar}): {'met' if ratio >= bar else 'MISSED'}")


def _summarize(report: Report) -> None:
    if served := {name: found for name, found in report.items() if name in models.MODELS}:
        ratios, firsts = ([found[key] for found in served.values()] for key in ("ratio", "first_ratio"))
        _judge("geometric mean", statistics.geometric_mean(ratios), MEAN_BAR)
        _judge("least", min(ratios), LEAST_BAR)
        _judge(f"to the first result (least {min(firsts):.2f}x)", statistics.geometric_mean(firsts), FIRST_RESULT_BAR)
    for name, found in report.items():
        peaks = found.get("peak_megabytes")
        if name in COLD:
            _judge(name, found["ratio"], COLD[name][2])
        elif models.MODELS[name].is_batched_3x3:
            _judge(name, found["ratio"], BATCHED_3X3_BAR)
        if rival := "onnxruntime" if name.startswith("ResNet") else "torch" if name in COLD and peaks else None:
            _judge(f"{name}, the peak of {rival} over ours", peaks[rival] / peaks["ndgrad"], 1)


def compare(threads: int, rounds: int, only: str = "", keep: Path | None = None) -> Report:
    """`keep` is a folder in which the models' files stay from run to run."""
    report: Report = {}
    print(f"{'milliseconds':44}{''.join(f'{each:>13}' for each in LIBRARIES)}    ratio")
    with tempfile.TemporaryDirectory() as scratch:

        def saved(name: str) -> str:
            return str(models.saved(name, Path(keep or scratch)))

        for name in [each for each in (*models.MODELS, *COLD) if re.search(only, each)]:
            if name in COLD:
                method, model, _ = COLD[name]
                report[name] = _cold(threads, do=method, **dict(model=model, folder=saved(model)) if model else {})
            else:
                report[name] = _served(name, saved(name), threads, rounds)
            _show(name, report[name])
    _summarize(report)
    return report
