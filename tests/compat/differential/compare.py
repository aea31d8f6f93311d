"""Runs calls in both libraries, and says how their results differ."""

import contextlib
import functools
import multiprocessing
import pickle
import subprocess
import warnings
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

import ndgrad as mx
from tests.compat.differential.calls import Call
from tests.compat.differential.choices import arrays_in
from tests.compat.differential.worker import dumps, evaluate, head
from tests.core.support import ROOT
from tests.optable.spec import listed

TOLERANCE = {"float16": 2e-2, "float32": 2e-4, "float64": 1e-5}  # MXNet keeps most parameters in float32


class MXNet:
    """The worker. Between `start` and `finish` it runs beside this process."""

    def __init__(self, python):
        command = [python, "-c", "from tests.compat.differential.worker import main; main()"]
        self.pipe, theirs = multiprocessing.Pipe()
        with theirs:
            ends = dict(stdin=theirs.fileno(), stdout=theirs.fileno(), stderr=subprocess.DEVNULL)
            self.process = subprocess.Popen(command, cwd=ROOT, **ends)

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
    """`kind` is "refused", "count", "shape", "dtype", "output", "state", "backward refused" or "gradient"."""

    call: Call
    kind: str
    ours: object
    theirs: object
    at: int = 0  # which output or input

    def __str__(self):
        def shown(value):
            if isinstance(value, np.ndarray):
                wrong = np.flatnonzero(~close(self.ours, self.theirs, 1e-4))[:4]
                return f"{value.ravel()[wrong]} at {wrong}"
            return str(value)[:200]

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


def _is_drawn(call, ours):
    again = (run(call, seed)["output"] for seed in range(1, 25))
    return any(x.tobytes() != y.tobytes() for each in again for x, y in zip(each, ours["output"], strict=True))


def differences(call, ours, theirs):
    if "output" not in ours:
        return [Difference(call, "refused", ours["error"], [x.shape for x in theirs["output"]])]
    counts = [(len(each["output"]), each["listed"]) for each in (ours, theirs)]
    if counts[0] != counts[1]:
        return [Difference(call, "count", *counts)]
    pairs = list(enumerate(zip(ours["output"], theirs["output"], strict=True)))
    if found := [Difference(call, "shape", x.shape, y.shape, at) for at, (x, y) in pairs if x.shape != y.shape]:
        return found
    dtypes = [Difference(call, "dtype", x.dtype, y.dtype, at) for at, (x, y) in pairs if x.dtype != y.dtype]
    if call.is_arbitrary or any(not x.ours.kind == x.theirs.kind == "f" for x in dtypes):
        return dtypes
    tolerance = max(TOLERANCE.get(x.dtype.name, 0) for x in [np.zeros(0), *call.arrays, *ours["output"]])
    for stage in ("output", "gradient", "state"):
        if stage not in theirs or call.case.differs_in(stage):
            continue
        if stage not in ours:
            return [*dtypes, Difference(call, "backward refused", ours["error"], None)]
        for at, (x, y) in enumerate(zip(ours[stage], theirs[stage], strict=True)):
            if not close(x, y, tolerance).all():
                found.append(Difference(call, stage, x, y, at))
        if found and stage == "output":
            break
    return dtypes if found and _is_drawn(call, ours) else dtypes + found


def has_true_gradient(call):
    """Whether ndgrad's gradient agrees with finite differences, along one direction in float64."""
    rng = np.random.default_rng(0)
    steps = {x: rng.standard_normal(x.values.shape) * 1e-6 for x in arrays_in(call.arguments) if x.data}

    def moved(each, sign):
        return (
            each.values.astype("float64") + sign * steps.get(each, 0) if each.values.dtype.kind == "f" else each.values
        )

    here, *beside = [run(call.with_arrays(functools.partial(moved, sign=sign))) for sign in (0, 1, -1)]
    if "gradient" not in here:
        return False
    up, down = [sum((x * head(x, at)).sum() for at, x in enumerate(each["output"])) for each in beside]
    slope = sum((x * step).sum() for x, step in zip(here["gradient"], steps.values(), strict=True))
    return bool(np.isclose(slope, (up - down) / 2, 1e-3, 1e-10))


def in_numpy(call):
    """NumPy's outputs for a call of `np`, or None if it refuses."""

    def plain(value):
        return [plain(each) for each in value] if type(value) is list else getattr(value, "values", value)

    args, kwargs = call.spelled()
    kwargs = {key: plain(value) for key, value in kwargs.items() if key not in ("ctx", "out")}
    if isinstance(kwargs.get("axis"), list):
        kwargs["axis"] = tuple(kwargs["axis"])
    if "interpolation" in kwargs:
        kwargs["method"] = kwargs.pop("interpolation")
    function = functools.reduce(getattr, call.name.split(".")[1:], np)
    with warnings.catch_warnings(), contextlib.suppress(ValueError, TypeError, IndexError, OverflowError):
        warnings.simplefilter("ignore")
        return [np.asarray(each) for each in listed(function(*plain(args), **kwargs))]
    return None


@dataclass
class Outcome:
    counts: Counter = field(default_factory=Counter)
    compared: set = field(default_factory=set)  # the parameters that a compared call gave other than their default
    unknown: list = field(default_factory=list)


def compare(mxnet, calls, is_known):
    mxnet.start(evaluate, [call.request() for call in calls])
    try:
        results = [run(call) for call in calls]
    finally:
        answers = mxnet.finish()
    outcome = Outcome(Counter(calls=len(calls)))
    for call, ours, theirs in zip(calls, results, answers, strict=True):
        found = differences(call, ours, theirs) if "output" in theirs else []
        if not all(map(is_known, found)):
            # An earlier call may have corrupted MXNet's heap, so this one gets a fresh process.
            theirs = mxnet.ask(evaluate, *call.request())
            found = differences(call, ours, theirs) if "output" in theirs else []
        if "output" not in theirs:
            outcome.counts["accepted only here" if "output" in ours else "refused by both"] += 1
            continue
        outcome.counts.update(compared=1, gradients="gradient" in theirs, different=bool(found))
        outcome.unknown += [each for each in found if not is_known(each)]
        if "output" in ours:
            outcome.compared |= {"", *call.changed}
    return outcome
