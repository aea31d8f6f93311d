"""Time every operator, function, layer, loss, optimizer, transform and iterator, and print the worst first.

Each is compared with PyTorch, or else NumPy, or else MXNet: at three sizes, forward and with backward, in float32 and
float64, with lengths that follow from a seed.
"""

import argparse
import dataclasses
import json
import random
import re
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.compare import MXNET_ENVIRONMENT, ROOT, Worker, WorkerEnded
from bench.wide import blocks, shaped, table
from bench.wide.calls import SIZES, Call, lengths_for
from ndgrad import runtime
from tests.optable import rows

MEAN_BAR, LEAST_BAR = 3, 0.9
MORE_ROUNDS = 2  # for a ratio under the bar, since one disturbed turn would put it among the worst
LONGEST_MEDIUM = 0.05  # seconds; if either library takes longer, the large size is left out
WRITTEN = {
    "nd methods": shaped.METHODS,
    "np methods": shaped.METHODS,
    "nd": shaped.ND,
    "np": shaped.NP,
    "layers": blocks.LAYERS,
    "losses": blocks.LOSSES,
    "optimizers": blocks.OPTIMIZERS,
    "transforms": blocks.TRANSFORMS,
    "iterators": blocks.ITERATORS,
}
RANDOM = r"^(layers|optimizers|transforms|iterators)|random|Dropout|shuffle|empty|\+="
Variant = tuple[Call, str, bool]  # with the dtype, and whether backward runs too
Result = dict[str, Any]


def written_calls(seed: int, only: str) -> Iterator[list[Call]]:
    for group, written in WRITTEN.items():
        in_numpy = group.startswith("np")
        for name, inputs, ours, theirs in written:
            if re.search(only, title := f"{group}: {name}"):
                ours = ours.replace("MODULE", "np" if in_numpy else "nd")
                forms = dict(ndgrad=ours) | (dict(torch=theirs) if theirs else {"numpy" if in_numpy else "mxnet": ours})
                facts = not re.search(RANDOM, title), in_numpy
                yield [Call(group, name, x, inputs, forms, lengths_for(name, x, seed), *facts) for x in SIZES]


def table_calls(seed: int, only: str, left_out: list[str]) -> Iterator[list[Call]]:
    """The rows of `npx` and `_internal` are those of `nd`, and of its infix operators, under other names."""
    written = {name.split()[0] for name, *_ in shaped.ND + shaped.NP}
    for op in rows():
        title = f"{'np' if op.name.startswith('np') else 'nd'}: {op.name}"
        if op.name in written or op.name.startswith(("npx.", "_internal.")) or not re.search(only, title):
            continue
        written.add(op.name)
        calls = list(table.calls_for(op, seed))
        left_out += [] if calls else [f"{op.name}: no case could be enlarged"]
        yield from (calls[at : at + len(SIZES)] for at in range(0, len(calls), len(SIZES)))


def agree(ours: Result, theirs: Result) -> bool:
    a, b = (np.array(each["sample"] or [], "float64") for each in (ours, theirs))
    finite = np.abs(b[1:][np.isfinite(b[1:])])
    scale = (finite / finite.size).sum()
    return a.shape == b.shape and bool(np.allclose(a, b, 2e-2, 2e-2 * scale + 1e-6, equal_nan=True))


class Bench:
    def __init__(self, suite: str) -> None:
        libraries = ["ndgrad", "torch", "numpy"] + ["mxnet"] * (MXNET_ENVIRONMENT / "ready").exists()
        self.workers = {each: Worker(each, suite, runtime.thread_count(), "bench.wide.worker") for each in libraries}
        self.results: list[Result] = []
        self.left_out: list[str] = []
        self.failures: list[str] = []

    def ask(self, library: str, variants: list[Variant]) -> list[Result]:
        try:
            return self.workers[library].ask(variants=[(dataclasses.asdict(call), *rest) for call, *rest in variants])
        except WorkerEnded as error:
            return [dict(error=str(error))] * len(variants)

    def rival_for(self, call: Call) -> str | None:
        """The first that makes the call, and gives our values."""
        [ours], reasons = self.ask("ndgrad", [(call, "float32", False)]), []
        if "error" in ours:
            is_refused = ours["error"].startswith("InvalidValue")  # a table's case need not hold at every length
            (self.left_out if is_refused else self.failures).append(f"{call.name}: {ours['error']}")
            return None
        for library in [each for each in list(call.forms)[1:] if each in self.workers]:
            [theirs] = self.ask(library, [(call, "float32", False)])
            if "error" not in theirs and (not call.comparable or agree(ours, theirs)):
                return library
            reasons.append(f"{library} {theirs.get('error', 'gives other values')[:80]!r}")
        self.left_out.append(f"{call.name}: no rival; {', '.join(reasons)}")
        return None

    def compare(self, calls: list[Call], rival: str) -> list[Result]:
        dtypes = ["float32", "float64"] if _follows_dtype(calls[0]) else ["float32"]
        passes = [False] if rival == "numpy" else [False, True]
        variants = [(call, dtype, backward) for call in calls for dtype in dtypes for backward in passes]
        found = []
        for variant, ours, theirs in zip(
            variants, self.ask("ndgrad", variants), self.ask(rival, variants), strict=True
        ):
            call, dtype, backward = variant
            title = f"{call.group}: {call.name}, {call.size}, {dtype}{', with backward' * backward}"
            if "error" in ours and "seconds" in theirs:
                self.failures.append(f"{title}: {ours['error']}")
            if "seconds" not in ours or "seconds" not in theirs:
                continue
            if call.comparable and not agree(ours, theirs):  # as where MXNet computes no gradient
                self.left_out.append(f"{title}: {rival} gives other values")
                continue
            rounds = [(ours["seconds"], theirs["seconds"])]
            result = dict(title=title, group=call.group, size=call.size, backward=backward, rival=rival, rounds=rounds)
            found.append((variant, result))
        slow = [(variant, result) for variant, result in found if _ratio(result) < LEAST_BAR]
        for _ in range(MORE_ROUNDS * bool(slow)):
            again = (self.ask(library, [variant for variant, _ in slow]) for library in ("ndgrad", rival))
            for (_, result), ours, theirs in zip(slow, *again, strict=True):
                result["rounds"] += [(ours["seconds"], theirs["seconds"])] if "seconds" in theirs else []
        return [result | dict(ratio=_ratio(result)) for _, result in found]

    def run(self, calls: list[Call]) -> None:
        if not (rival := self.rival_for(calls[0])):
            return
        found = self.compare([each for each in calls if each.size != "large"], rival)
        if large := [each for each in calls if each.size == "large"]:
            if any(max(each["rounds"][0]) > LONGEST_MEDIUM for each in found):
                self.left_out.append(f"{calls[0].name}: its large size would take too long")
            else:
                found += self.compare(large, rival)
        self.results += found


def _ratio(result: Result) -> float:
    return statistics.median(theirs / ours for ours, theirs in result["rounds"])


def _follows_dtype(call: Call) -> bool:
    inputs = re.sub(r"fixed\(\w+\([^()]*\), '\w+'\)", "", call.inputs)
    return bool(re.search(r"uniform|real|unit|definite|lower|ordered", inputs)) or "dtype" in call.forms["ndgrad"]


def summary(title: str, results: list[Result]) -> str:
    ratios = [each["ratio"] for each in results]
    under = sum(each < LEAST_BAR for each in ratios)
    mean = statistics.geometric_mean(ratios)
    figures = f"geometric mean {mean:5.2f}x, least {min(ratios):.2f}x, {under} under {LEAST_BAR}"
    return f"{title:16}{len(ratios):6} calls, {figures}"


def report(bench: Bench, worst: int) -> None:
    results = sorted(bench.results, key=lambda each: each["ratio"])
    for each in results[:worst]:
        ours, theirs = (statistics.median(times) * 1e6 for times in zip(*each["rounds"], strict=True))
        print(f"{each['ratio']:6.2f}x {each['rival']:6}{ours:11.1f}{theirs:11.1f} µs  {each['title']}")
    for key in "group", "size", "backward", "rival":
        for value in sorted({each[key] for each in results}):
            title = value if key != "backward" else "with backward" if value else "forward"
            print(summary(title, [each for each in results if each[key] == value]))
    if results:
        print(summary("all", results), f"(bars {MEAN_BAR} and {LEAST_BAR})")
    for title, lines in ("left out", bench.left_out), ("FAILED", bench.failures):
        print("".join(f"{title}: {line}\n" for line in lines), end="")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.wide", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the lengths (default: a new one)")
    parser.add_argument("--only", default="", help="a regular expression for 'group: name'")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--worst", type=int, default=60, help="how many calls to list (default: 60)")
    parser.add_argument("--no-replay", action="store_true", help="time ndgrad as on shapes that never recur")
    parser.add_argument("--output", type=Path, default=ROOT / "bench/results/wide.json")
    options = parser.parse_args()
    bench = Bench("no replay" if options.no_replay else "wide")
    print(
        f"seed {options.seed};", ", ".join(f"{name} {each.version}" for name, each in bench.workers.items()), flush=True
    )
    try:
        for calls in (
            *written_calls(options.seed, options.only),
            *table_calls(options.seed, options.only, bench.left_out),
        ):
            bench.run([each for each in calls if each.size in options.sizes])
    finally:
        options.output.parent.mkdir(parents=True, exist_ok=True)
        options.output.write_text(json.dumps(dict(version=1, seed=options.seed, results=bench.results)))
        report(bench, options.worst)
    raise SystemExit(bool(bench.failures))


if __name__ == "__main__":
    main()
