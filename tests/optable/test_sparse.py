"""Every row of `nd` gives the same values and gradients when its inputs are sparse."""

import itertools

import numpy as np
import pytest

from ndgrad._ops.registry import OPERATORS
from ndgrad._ops.sparse.dispatch import rules
from tests.optable import rows
from tests.optable.spec import arrays, call
from tests.optable.test_table import TOLERANCE, assert_close, backward, dtypes_of

ROWS = [op for op in rows(nested=False) if any(case.data for case in op.cases)]
FOLLOW_ROWS = "sgd_update sgd_mom_update adam_update ftrl_update sparse.adagrad_update contrib.group_adagrad_update"


def has_rule(op):
    return OPERATORS.get(op.name.removeprefix("_internal.")) in rules()


def with_holes(values, key):
    """Without its first row, and about a third of the other elements."""
    kept = np.random.default_rng(key).random(values.shape) < 0.7
    kept[: 1 + key % 2][-1:] = False
    return np.where(kept, values, 0).astype(values.dtype)


def stypes_for(values):
    return ["default", *["row_sparse"] * (values.ndim > 0), *["csr"] * (values.ndim == 2)]


def run(op, case, host, stypes, live):
    """The results, the inputs after the call, and the gradients of the `live` inputs."""
    inputs = arrays(host)
    for at, stype in zip(case.data, stypes, strict=True):
        inputs[at] = inputs[at].tostype(stype)
    found = [each.asnumpy() for each in (*call(op.name, case, inputs), *[inputs[at] for at in case.data])]
    if live:
        for at in live:
            inputs[at].attach_grad()
        backward(op, case, inputs)
    return found + [inputs[at].grad.asnumpy() for at in live]


def compare(op, case, host, stypes, dtype):
    is_smooth = case.smooth and dtype == "float64" and "update" not in op.name
    for live in [[], case.data, case.data[-1:]][: 1 + is_smooth * min(len(case.data), 2)]:
        wanted = run(op, case, host, ["default"] * len(stypes), live)
        for got, want in zip(run(op, case, host, stypes, live), wanted, strict=True):
            assert got.dtype == want.dtype
            if has_rule(op):  # what is not stored stays 0, even beside an infinity
                got = np.where(np.isfinite(want) | (got != 0), got, want)
            assert_close(got, want, TOLERANCE.get(want.dtype.name, 0) * op.slack * 2, f"{stypes} {dtype} {live}")


@pytest.mark.parametrize("op", list(filter(has_rule, ROWS)), ids=lambda op: op.name)
def test_sparse_forms(op):
    for case in op.cases:
        dtypes = dtypes_of(op, case)
        for dtype in [x for x in ("float64", "float16", "int32") if x in dtypes] or dtypes[:1]:
            host = case.host_inputs(dtype)
            if op.name not in FOLLOW_ROWS.split():
                host = [with_holes(x, at) if at in case.data and x.ndim else x for at, x in enumerate(host)]
            if "div" in op.name and dtype == "int32":
                continue
            choices = list(itertools.product(*[stypes_for(host[at]) for at in case.data]))
            for stypes in choices[1:] if dtype == "float64" and len(choices) < 10 else choices[-1:]:
                compare(op, case, host, stypes, dtype)


@pytest.mark.cpu_only  # a conversion is the same for all of them
@pytest.mark.parametrize("op", list(itertools.filterfalse(has_rule, ROWS)), ids=lambda op: op.name)
def test_other_operators_convert_to_dense(op):
    case = next(each for each in op.cases if each.data)
    dtype = "float64" if "float64" in dtypes_of(op, case) else dtypes_of(op, case)[0]
    host = case.host_inputs(dtype)
    compare(op, case, host, [stypes_for(host[at])[-1] for at in case.data], dtype)
