"""Writes a seeded sample of the operator table's tests, for pytest's `--listed`. It needs no GPU.

First come tests that together launch each primitive in each dtype in which the table launches it. With `--more`, a test
of each row follows, and then that many of the others.
"""

import argparse
import contextlib
import random
from pathlib import Path

import numpy
import pytest

import ndgrad as mx
from ndgrad._base.errors import UNTRACEABLE
from ndgrad._compiler.stand_in import StandIn
from ndgrad._core.dispatch import PRIMITIVES
from ndgrad._core.recorder import Recorder
from ndgrad._cuda import driver
from tests.optable import test_table as table
from tests.optable.spec import FLOATS, arrays, call
from tests.optable.symbols import is_numpy


def _forward(op, case, dtype):
    call(op.name, case, arrays(case.host_inputs(dtype)))


def _backward(op, case, dtype):
    if dtype in FLOATS:
        table.backward(op, case, table.variables(case.host_inputs(dtype)))


def _twice_backward(op, case, dtype):
    if dtype == "float64":
        mx.autograd.backward(table.slopes_of_squares(op, case, table.variables(case.host_inputs(dtype)), True))


# What each of these tests runs.
WORK = {
    table.test_values: _forward,
    table.test_narrow_gradients_match_float64: _backward,
    table.test_second_derivative: _twice_backward,
}


class Launches:
    """Listens to a device that computes nothing."""

    def __init__(self):
        self.seen = set()

    def launched(self, name, out, args):
        operands = [each for each in (*args, out) if isinstance(each, mx.nd.NDArray)]
        self.seen.add((name, numpy.dtype(operands[0].dtype).name, numpy.dtype(operands[-1].dtype).name))

    def uploaded(self, block, data):
        pass


def launches_of(test):
    """Each primitive that it launches, with the dtypes that go in and out, as far as it runs without values."""
    launches, op, case = Launches(), test.callspec.params["op"], test.callspec.params["case"]
    mx.npx.set_np() if is_numpy(op.name) else mx.npx.reset_np()
    with StandIn(Recorder(None, launches)):
        for dtype in table.dtypes_of(op, case):
            with contextlib.suppress(*UNTRACEABLE):
                WORK[test.function](op, case, dtype)
    mx.npx.reset_np()
    return launches.seen


def covering(tests, features_of):
    """Those that have a feature which none before them has, and all the features."""
    chosen, seen = [], set()
    for test in tests:
        if not (features := features_of(test)) <= seen:
            chosen.append(test)
            seen |= features
    return chosen, seen


def collected():
    tests = []

    class Collector:
        @pytest.hookimpl(tryfirst=True)
        def pytest_collection_finish(self, session):
            tests.extend(session.items)
            session.items.clear()  # or each name would be printed

    pytest.main(["tests/optable", "--collect-only", "-q", "--context=gpu", "-p", "no:cacheprovider"], [Collector()])
    return tests


def main():
    parser = argparse.ArgumentParser("python -m tests.gpu.sample", description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--more", type=int, default=0, metavar="COUNT")
    parser.add_argument("--shrunk", action="store_true", help="keep one test in twenty")
    options = parser.parse_args()

    tests = collected()
    random.Random(options.seed).shuffle(tests)
    traceable = [each for each in tests if each.function in WORK]
    chosen, launches = covering(traceable, launches_of)
    if options.more:
        values = [each for each in traceable if each.function is table.test_values]
        chosen += covering(values, lambda test: {test.callspec.params["op"].name})[0] + tests[: options.more]
    names = list(dict.fromkeys(each.nodeid for each in chosen))[:: 20 if options.shrunk else 1]
    options.file.write_text("\n".join(names))
    # tests/gpu has the kernels that only the compiler calls, and tests/sparse has `csr_matmul`.
    primitives = driver.kernels().keys() & PRIMITIVES.keys() - {"csr_matmul"}
    if missing := primitives - {name for name, *_ in launches}:
        raise SystemExit(f"the table never launches {', '.join(sorted(missing))}")
    print(f"{len(names)} of {len(tests)} tests, for {len(launches)} pairs of a primitive and its dtypes")


if __name__ == "__main__":
    main()
