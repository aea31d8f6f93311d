"""The operator table against MXNet 1.9.1: what it computes, ndgrad computes too, unless the case says why not."""

import ast
import json
import subprocess

import numpy as np
import pytest

import ndgrad as mx
from ndgrad._graph.np_call import OWN_PREFIX
from tests.compat.environment import MXNET_PYTHON, needs_mxnet
from tests.compat.mxnet_worker import compose, decode, encode, evaluate, run_json
from tests.core.support import ROOT
from tests.optable.symbols import is_numpy
from tests.optable.test_table import ROWS, TOLERANCE, assert_close, dtypes_of

pytestmark = needs_mxnet

SHARED = [op for op in ROWS if op.in_mxnet and op.compared]
TOTALS = "np.sum", "np.prod", "np.cumsum", "np.trace"  # which MXNet lets wrap in int32


@pytest.fixture(scope="module")
def in_mxnet():
    command = [MXNET_PYTHON, "-m", "tests.compat.mxnet_worker"]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:

        def ask(*request):
            print(request, file=worker.stdin, flush=True)
            return ast.literal_eval(worker.stdout.readline())

        yield ask


def comparable(case, dtype):
    """Outside its NumPy mode, MXNet reads a length of 0 as unknown, and so has no arrays without elements or axes."""
    arrays = [each for each in case.host_inputs("float32") if isinstance(each, np.ndarray)]
    return not case.differs_in(dtype) and (mx.is_np_shape() or all(each.size and each.ndim for each in arrays))


@pytest.mark.parametrize("op", [op for op in SHARED if op.reference], ids=lambda op: op.name)
def test_same_results(op, in_mxnet):
    compared = 0
    for at, case in enumerate(op.cases):
        dtypes = dtypes_of(op, case)
        for dtype in [each for each in ("float32", "int32") if each in dtypes and comparable(case, each)]:
            inputs = [encode(x) if isinstance(x, np.ndarray) else x for x in case.host_inputs(dtype)]
            differentiate = case.data if dtype == "float32" and (case.smooth or case.grad is not None) else []
            request = (op.name, inputs, case.params, case.groups, case.train, differentiate)
            stages = zip(["output", "gradient"], in_mxnet("evaluate", *request), evaluate(mx, *request), strict=False)
            tolerance = TOLERANCE["float16"] if case.params.get("dtype") == "float16" else 1e-4
            for stage, theirs, ours in stages:
                if case.differs_in(stage):
                    continue
                compared += 1
                for want, got in zip(theirs, ours, strict=True):
                    if is_numpy(op.name) and (dtype, want["dtype"], got["dtype"]) == ("int32", "int32", "float32"):
                        continue  # MXNet cuts off the fractions of a function of integers
                    note = f"{stage} of case {case.id or at} in {dtype}: {case.params}"
                    widens = op.name in TOTALS and dtype == want["dtype"] == "int32" and "dtype" not in case.params
                    assert got["dtype"] == ("int64" if widens else want["dtype"]), note
                    assert_close(decode(got), decode(want), max(tolerance, TOLERANCE.get(got["dtype"], 0)), note)
    if not compared:
        pytest.skip("MXNet ran none of the cases")


@pytest.mark.parametrize("op", [x for x in SHARED if x.name != "concatenate" and x.in_graphs], ids=lambda op: op.name)
def test_each_runs_the_others_graphs(op, in_mxnet):
    compared = 0
    for case in [each for each in op.cases if comparable(each, "float32") and "float32" in dtypes_of(op, each)][:6]:
        inputs = [encode(x) if isinstance(x, np.ndarray) else x for x in case.host_inputs("float32")]
        for theirs, *their_names in in_mxnet("compose", op.name, inputs, case.params, case.groups):
            wanted = in_mxnet("run_json", op.name, theirs, inputs, case.train)
            if not wanted or case.params.get("act_type") == "rrelu" or '"Custom"' in theirs:  # a call into Python
                continue
            [(ours, *our_names)] = compose(mx, op.name, inputs, case.params, case.groups)
            same_node = json.loads(ours)["nodes"][-1]["op"] == json.loads(theirs)["nodes"][-1]["op"]
            assert same_node or is_numpy(op.name)  # where MXNet reads several spellings of one call
            assert our_names == their_names or not same_node
            runs = [list(run_json(mx, op.name, theirs, inputs, case.train))]
            if OWN_PREFIX not in ours:
                runs.append(in_mxnet("run_json", op.name, ours, inputs, case.train))
            for got in runs:
                assert got, f"MXNet cannot run {ours}"
                for result, want in zip(got[0], wanted[0], strict=True):
                    assert (result["dtype"], result["shape"]) == (want["dtype"], want["shape"]) or case.differs
                    if op.reference and not case.differs:
                        assert_close(decode(result), decode(want), max(1e-4, TOLERANCE.get(want["dtype"], 0)), ours)
            compared += 1
    if not compared:
        pytest.skip("MXNet ran none of the cases")
