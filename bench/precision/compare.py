"""Runs each part, and says whether it meets its bar."""

import importlib.util
import re
import statistics
import tempfile
from pathlib import Path
from typing import Any

from bench.precision import accuracy, speed, training
from bench.serving import compare as serving
from bench.serving import models
from ndgrad import runtime

FLOAT32_BAR, ONNX_BAR, NARROW_BAR = 2, 1.1, 1.6
DECODING = "GPT-2, the next word"


def is_installed() -> bool:
    return serving.is_installed() and all(
        map(importlib.util.find_spec, ["ml_dtypes", "skimage", "sklearn", "tokenizers"])
    )


def _judge(title: str, figure: str, is_met: bool) -> None:
    print(f"{'precision':22} {title}: {figure}: {'met' if is_met else 'MISSED'}", flush=True)


def _show(name: str, found: dict[str, Any]) -> None:
    print(name)
    print("    ms     " + "  ".join(f"{key} {1e3 * each:.2f}" for key, each in found["seconds"].items()))
    print("    error  " + "  ".join(f"{key} {each:.2%}" for key, each in found["errors"].items() if each > 1e-4))
    print("    ratio  " + "  ".join(f"{key} {each:.2f}x" for key, each in found["ratios"].items()), flush=True)


def _summarize(timed: dict[str, Any]) -> None:
    judged = [found for name, found in timed.items() if speed.CASES[name].is_judged]
    bars = {"fastest rival": FLOAT32_BAR, "fastest float32": FLOAT32_BAR, "ONNX Runtime's int8": ONNX_BAR}
    for key, bar in bars.items() if judged else ():
        mean = statistics.geometric_mean(found["ratios"][key] for found in judged)
        _judge(f"int8 against {key}, geometric mean", f"{mean:.2f}x (bar {bar})", mean >= bar)
    if judged:
        worst = max(x["errors"]["int8"] / min(x["errors"]["onnx8"], x["errors"]["onnx7"]) for x in judged)
        _judge("our error over ONNX Runtime's, at most", f"{worst:.2f} (limit 1)", worst <= 1)
    for dtype in speed.NARROW if DECODING in timed else ():
        ratio = timed[DECODING]["ratios"][dtype]
        _judge(f"decoding in {dtype}", f"{ratio:.2f}x (bar {NARROW_BAR})", ratio >= NARROW_BAR)


def compare(threads: int, rounds: int, only: str = "", keep: Path | None = None) -> dict[str, Any]:
    print(f"{runtime.instruction_set()}, with dot products for {', '.join(runtime.dot_products()) or 'no dtype'}")
    report: dict[str, Any] = dict(speed={})
    for name in [each for each in speed.CASES if re.search(only, f"speed {each}")]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = models.saved(name, Path(keep or scratch))
            report["speed"][name] = speed.measure(name, folder, threads, rounds)
        _show(name, report["speed"][name])
    _summarize(report["speed"])
    for name, measure in (accuracy.PARTS | training.PARTS).items():
        for title, figure, is_met in measure() if re.search(only, name) else ():
            report[f"{name}, {title}"] = figure
            _judge(f"{name}, {title}", figure, is_met)
    return report
