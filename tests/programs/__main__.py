"""Checks many random programs, prints each that fails, and counts what was compared."""

import argparse
import collections
import importlib.util
import os
import time

os.environ["NDGRAD_POISON"] = "1"

import ndgrad as mx
from tests.programs.check import check

MODES = ["hybridized", "bound", *["torch"] * bool(importlib.util.find_spec("torch"))]

parser = argparse.ArgumentParser("python -m tests.programs", description=__doc__)
parser.add_argument("--count", type=int, default=1000)
parser.add_argument("--first", type=int, default=0, metavar="SEED")
parser.add_argument("--seconds", type=float, default=float("inf"), help="begin no program after this long")
parser.add_argument("--context", choices=["cpu", "gpu"], default="cpu")
parser.add_argument("--modes", nargs="*", choices=MODES, default=MODES, help="what eager code is compared with")
options = parser.parse_args()

counts, failed, start = collections.Counter(), [], time.perf_counter()
with mx.Context(options.context):
    for seed in range(options.first, options.first + options.count):
        if time.perf_counter() - start > options.seconds:
            break
        try:
            counts += check(seed, options.modes)
        except AssertionError as error:
            failed.append(seed)
            print(error, flush=True)
for label, count in sorted(counts.items()):
    print(f"{count:8} {label}")
print(f"{len(failed)} of {counts['programs'] + len(failed)} failed in {time.perf_counter() - start:.0f} s", *failed)
raise SystemExit(bool(failed))
