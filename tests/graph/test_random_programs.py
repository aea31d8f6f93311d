"""Compiled random programs give the values and the gradients of eager ones."""

import os
import random

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from tests.graph.programs import Program
from tests.graph.support import versions_of
from tests.optable.spec import normal

COUNT = int(os.environ.get("RANDOM_PROGRAMS", "150"))


def outcome(block, dtype, order):
    """Which inputs are variables, which outputs are used, and the mode all follow from the seed."""
    rng, inputs = random.Random(block.seed), block.inputs(dtype)
    variables = [each for at, each in enumerate(inputs) if at == 0 or rng.random() < 0.8]
    for each in variables:
        each.attach_grad()
    mx.random.seed(block.seed)
    with autograd.record(train_mode=rng.random() < 0.7):
        outputs = block(*inputs)
        used = [each for at, each in enumerate(outputs[::-1]) if at == 0 or rng.random() < 0.6]
        anchor = sum(nd.BlockGrad(each).sum() for each in variables)
        loss = anchor + sum((y * nd.array(normal(*y.shape), dtype=dtype)).sum() for y in used)
        if order == 2:
            loss = sum((each * each).sum() for each in autograd.grad(loss, variables, create_graph=True))
    loss.backward()
    return [each.asnumpy() for each in (*outputs, *inputs, *[each.grad for each in variables])]


def check(block, dtype, tolerance, order=1, runs=1):
    wanted = outcome(block, dtype, order)
    block.hybridize()
    for _ in range(runs):
        for got, want in zip(outcome(block, dtype, order), wanted, strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * max(np.abs(want).max(), 1))
    assert len(versions_of(block)) == 1


@pytest.mark.parametrize("seed", range(COUNT))
def test_first_order(seed):
    check(Program(seed), "float64", 1e-12)


@pytest.mark.parametrize("seed", range(COUNT // 5))
@pytest.mark.parametrize("dtype, tolerance", [("float32", 1e-5), ("float16", 4e-3)])
def test_narrower_types(seed, dtype, tolerance):
    check(Program(seed + COUNT, 8), dtype, tolerance)


@pytest.mark.parametrize("seed", range(COUNT // 5))
def test_second_order(seed):
    check(Program(seed + 2 * COUNT, 10), "float64", 1e-11, order=2)


@pytest.mark.cpu_only
@pytest.mark.parametrize("seed", range(COUNT // 5))
def test_arrays_of_many_blocks(seed):
    check(Program(seed + 3 * COUNT, scale=63), "float64", 1e-11)


@pytest.mark.parametrize("seed", range(COUNT // 30))
@pytest.mark.parametrize("dtype, tolerance", [("float32", 1e-5), ("float16", 4e-3)])
def test_repeated_runs(seed, dtype, tolerance):
    """A GPU has generated its kernels by the third."""
    check(Program(seed + 4 * COUNT, 10), dtype, tolerance, runs=3)
