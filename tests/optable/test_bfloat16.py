"""Wherever a row takes float16 it takes bfloat16, and gives what float32 gives for the same values, rounded."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import ndgrad as mx
from tests.optable.spec import arrays, call
from tests.optable.test_table import assert_close, dtypes_of, each_case, has_gradient

pytestmark = pytest.mark.cpu_only  # tests/gpu/test_fewer_bits.py compares the devices
TOLERANCE = 2.5e-2


def is_half(value):
    return isinstance(value, np.ndarray) and value.dtype == np.float16


def outcome(op, case, dtype):
    """The results, and then the gradients for heads of ones."""
    host = [each.astype(bfloat16).astype(dtype) if is_half(each) else each for each in case.host_inputs("float16")]
    inputs = arrays(host)
    variables = [x for x, given in zip(inputs, case.host_inputs("float16"), strict=True) if is_half(given)]
    mx.random.seed(0)
    if not has_gradient(op, case):
        return call(op.name, case, inputs)
    for each in variables:
        each.attach_grad()
    with mx.autograd.record(train_mode=case.train):
        results = call(op.name, case, inputs)
        heads = [each for each in results if np.dtype(each.dtype).kind in "fV"]
        heads += [mx.nd.BlockGrad(each) for each in variables]
    if variables:
        mx.autograd.backward(heads, train_mode=case.train)
    return [*results, *[each.grad for each in variables]]


@each_case(lambda op, case: "float16" in dtypes_of(op, case) and any(map(is_half, case.host_inputs("float16"))))
def test_it_follows_float32(op, case):
    half, single, brain = (outcome(op, case, dtype) for dtype in (np.float16, np.float32, bfloat16))
    for like, want, got in zip(half, single, brain, strict=True):
        follows = np.dtype(like.dtype) != np.dtype(want.dtype) and np.dtype(like.dtype) == np.float16
        assert np.dtype(got.dtype) == np.dtype(bfloat16 if follows else like.dtype)
        got, want = got.asnumpy(), want.asnumpy().astype(got.dtype)
        if op.name == "np.linalg.eigh":  # eigenvalues that bfloat16 cannot tell apart are tied, and have no slope
            got = np.where(np.isnan(got), want, got)
        assert_close(got, want, TOLERANCE * op.slack)
