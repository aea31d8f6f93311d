"""A call that is replayed gives the bits, classes and gradients of the call itself."""

import numpy as np
import pytest

import ndgrad as mx
from tests.core.support import compiling_at_once, never_compiling
from tests.optable import rows
from tests.optable.spec import arrays, call

pytestmark = pytest.mark.cpu_only


def outcome(op, case, dtype, variable=None):
    inputs = arrays(case.host_inputs(dtype))
    if variable is None:
        results = call(op.name, case, inputs)
    else:
        inputs[variable].attach_grad()
        with mx.autograd.record(case.train):
            before = inputs[variable] * 0.3  # a use outside the operator shows the order of the sums
            results = call(op.name, case, inputs)
            total = results[0].astype(dtype).sum() + (before * inputs[variable]).sum()
        total.backward()
        results = [*results, inputs[variable].grad]
    found = [each for each in (*results, *inputs) if isinstance(each, mx.nd.NDArray)]
    return [(type(each), each.shape, each.dtype, each.asnumpy().tobytes()) for each in found]


@pytest.mark.parametrize("op", rows(), ids=lambda op: op.name)
def test_replay_changes_nothing(op):
    for at, case in enumerate(op.cases[:3]):
        dtypes = case.dtypes or op.dtypes
        runs = [(dtypes[at % len(dtypes)], None)]
        if at == 0 and case.smooth and case.data and "float32" in dtypes:
            runs.append(("float32", case.data[0]))
        for dtype, variable in runs:
            with never_compiling(), np.errstate(all="ignore"):
                wanted = outcome(op, case, dtype, variable)
            with compiling_at_once():
                got = outcome(op, case, dtype, variable)
            assert got == wanted or "empty" in op.name, (at, dtype, variable)
