"""Runs calls in both libraries, and says how their results differ."""

import multiprocessing
import os
import pickle
import re
import subprocess
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

import ndgrad as mx
from tests.compat.differential.calls import Call
from tests.compat.differential.worker import Array, dumps, evaluate
from tests.core.support import ROOT

TOLERANCE = {"float16": 2e-2, "float32": 2e-4, "float64": 1e-5}  # MXNet keeps most parameters in float32
MAY_DRAW = re.compile(r"(?i)dropout|rnn|leaky_?relu|image\.random")


class MXNet:
    """The worker. Between `start` and `finish` it runs beside this process."""

    def __init__(self, python, **variables):
        command = [python, "-c", "from tests.compat.differential.worker import main; main()"]
        self.pipe, theirs = multiprocessing.Pipe()
        with theirs:
            ends = dict(stdin=theirs.fileno(), stdout=theirs.fileno(), stderr=subprocess.DEVNULL)
            self.process = subprocess.Popen(command, cwd=ROOT, env=os.environ | variables, **ends)

    def close(self):
        self.pipe.close()
        self.process.wait()

    def start(self, function, requests):
        self.pipe.send_bytes(dumps([(function, *each) for each in requests]))

    def finish(self):
        return [pickle.loads(each) for each in pickle.loads(self.pipe.recv_bytes())]

    def ask(self, function, *request):
        self.start(function, [request])
        return self.finish()[0]


@dataclass
class Difference:
    """Of the `kind` "shape", "dtype", "output", "state" or "gradient", `ours` and `theirs` are arrays.

    Of "count" they are what the call returned, and of "refused" or "backward refused", `ours` is the error's text.
    """

    call: Call
    kind: str
    ours: object
    theirs: object
    at: int = 0  # which output or input

    def __str__(self):
        def shown(value):
            if isinstance(value, list):
                return [shown(each) for each in value]
            if not isinstance(value, np.ndarray):
                return str(value)[:300]
            if self.kind in ("refused", "count") or self.ours.shape != self.theirs.shape:
                return repr(Array(value, False))
            wrong = slice(4) if self.kind == "dtype" else np.flatnonzero(~close(self.ours, self.theirs, 1e-4))[:4]
            return f"{value.dtype}{value.ravel()[wrong]}" + f" at {wrong}" * (self.kind != "dtype")

        return f"{self.call}: {self.kind} {self.at}: {shown(self.ours)}; MXNet: {shown(self.theirs)}"


def close(ours, theirs, tolerance):
    if ours.dtype.kind != "f":
        return ours == theirs
    ours, theirs = ours.astype("float64"), theirs.astype("float64")
    finite = np.abs(ours[np.isfinite(ours)])
    with np.errstate(all="ignore"):
        floor = tolerance * max(finite.mean() if finite.size else 0, 0.1)
        return np.isclose(ours, theirs, tolerance, floor, equal_nan=True)


def run(call, seed=0):
    mx.random.seed(seed)
    return evaluate(mx, *call.request())


def tolerance_of(call, results):
    return max(TOLERANCE.get(x.dtype.name, 0) for x in [np.zeros(0), *call.arrays, *results])


def _is_drawn(call):
    """Whether the result depends on the seed, so that no value is the right one."""
    if not MAY_DRAW.search(call.name):
        return False
    first, *others = [[x.tobytes() for x in run(call, seed)["output"]] for seed in range(25)]
    return any(each != first for each in others)


def _returned(result):
    return result["output"] if result["listed"] else result["output"][0]


def _of_form(call, ours, theirs):
    pairs = list(enumerate(zip(ours, theirs, strict=True)))
    shapes = [Difference(call, "shape", x, y, at) for at, (x, y) in pairs if x.shape != y.shape]
    return shapes + [Difference(call, "dtype", x, y, at) for at, (x, y) in pairs if x.dtype != y.dtype]


def _are_alike(x, y):
    return x.shape == y.shape and (x.dtype == y.dtype or x.dtype.kind == y.dtype.kind == "f")


def _of_values(call, ours, theirs):
    """Outputs that are not alike are left to their difference of form, whose excuse checks their values."""
    tolerance, found = tolerance_of(call, ours["output"]), []
    for stage in ("output", "gradient", "state"):
        if stage not in theirs or call.case.differs_in(stage):
            continue
        if stage not in ours:
            return [Difference(call, "backward refused", ours.get("error", "no output is a float"), None)]
        pairs = list(zip(ours[stage], theirs[stage], strict=True))
        for at, (x, y) in enumerate(pairs):
            comparable = _are_alike(x, y) if stage == "output" else (x.shape, x.dtype) == (y.shape, y.dtype)
            if not close(x, y, tolerance).all() if comparable else stage != "output":
                found.append(Difference(call, stage, x, y, at))
        if stage == "output" and (found or not all(_are_alike(*pair) for pair in pairs)):
            break
    return found


def differences(call, ours, theirs):
    if "output" not in theirs:
        return []
    if "output" not in ours:
        return [Difference(call, "refused", ours["error"], _returned(theirs))]
    if (len(ours["output"]), ours["listed"]) != (len(theirs["output"]), theirs["listed"]):
        return [Difference(call, "count", _returned(ours), _returned(theirs))]
    values = [] if call.is_arbitrary else _of_values(call, ours, theirs)
    return _of_form(call, ours["output"], theirs["output"]) + ([] if values and _is_drawn(call) else values)


@dataclass
class Outcome:
    counts: Counter = field(default_factory=Counter)
    compared: set = field(default_factory=set)  # the parameters that a compared call gave other than their default
    unknown: list = field(default_factory=list)
    excused: list = field(default_factory=list)  # each call whose differences are all known, and both its results


def compare(mxnet, calls, is_known):
    mxnet.start(evaluate, [call.request() for call in calls])
    try:
        results = [run(call) for call in calls]
    finally:
        answers = mxnet.finish()
    outcome = Outcome(Counter(calls=len(calls)))
    for call, ours, theirs in zip(calls, results, answers, strict=True):
        found = differences(call, ours, theirs)
        if unknown := [each for each in found if not is_known(each)]:
            # An earlier call may have corrupted MXNet's heap, so this one gets a fresh process.
            theirs = mxnet.ask(evaluate, *call.request())
            found = differences(call, ours, theirs)
            unknown = [each for each in found if not is_known(each)]
        if "output" not in theirs:
            outcome.counts["accepted only here" if "output" in ours else "refused by both"] += 1
            continue
        outcome.counts.update(compared=1, gradients="gradient" in theirs, different=bool(found))
        outcome.unknown += unknown
        if found and not unknown:
            outcome.excused.append((call, ours, theirs))
        if "output" in ours:
            outcome.compared |= {"", *call.changed}
    return outcome
