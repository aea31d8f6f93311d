"""In `nd`, a comparison that is used as an index is a mask or an error."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from tests.core.support import assert_values, variable

VALUES = [3, 8, 1, 6, 9]


def updated(x):
    mask = x > 2
    mask *= x < 9
    mask[0] = 0
    return mask


def assigned(x):
    mask = nd.zeros_like(x)
    mask[:] = x > 5
    return mask


MASKS = {
    "infix": (lambda x: x > 5, [8, 6, 9]),
    "fraction": (lambda x: x < 3.5, [3, 1]),
    "function": (lambda x: nd.broadcast_equal(x, x.max()), [9]),
    "product": (lambda x: (x > 2) * (x < 8), [3, 6]),
    "and": (lambda x: (x > 2) & (x < 8), [3, 6]),
    "logical_or": (lambda x: nd.logical_or(x < 2, x > 8), [1, 9]),
    "complement": (lambda x: 1 - (x > 5), [3, 1]),
    "copied": (lambda x: nd.array(nd.reshape(x > 5, (5, 1)).copy().reshape(-1)), [8, 6, 9]),
    "sliced": (lambda x: nd.stack(x > 5, x > 7).T[:, 1], [8, 9]),
    "any": (lambda x: (nd.stack(x, x + 2) == 8).max(axis=0), [8, 6]),
    "out": (lambda x: nd.greater(x, 7, out=nd.zeros_like(x)), [8, 9]),
    "updated": (updated, [8, 6]),
    "assigned": (assigned, [8, 6, 9]),
}


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize(("make", "chosen"), MASKS.values(), ids=MASKS)
def test_reads_and_writes(make, chosen, dtype):
    x = nd.array(VALUES, dtype=dtype)
    mask = make(x)
    assert mask.dtype is x.dtype
    assert_values(x[mask], chosen)
    assert_values(nd.stack(x, x)[1, mask], chosen)
    x[mask] = 0
    assert_values(x, [0 if each in chosen else each for each in VALUES])


def test_the_gradient_reaches_the_chosen_elements():
    x = variable([[3, 8], [6, 1]])
    with autograd.record():
        y = x[x > 5] * 2
    y.backward()
    assert_values(x.grad, [[0, 2], [2, 0]])


def test_a_mask_from_a_hybridized_block():
    block, x = gluon.nn.HybridLambda(lambda F, x: 1 - (x > 5)), nd.array(VALUES)
    block.hybridize()
    for _ in range(4):
        assert_values(x[block(x)], [3, 1])


def test_what_could_mean_either_is_refused():
    x, whole = nd.array(VALUES), nd.array(VALUES, dtype="int32")
    for key in (x < 2) + (x > 8), ~(whole > 5), (x > 2) * nd.array([1, 1, 0, 0, 1]), nd.ones(5) - (x > 2):
        with pytest.raises(IndexError, match="a mask or positions"):
            x[key]
    with pytest.raises(mx.MXNetError, match="does not fit shape"):
        nd.array([10, 20])[x > 5]


def test_a_comparison_beside_an_index_array_is_refused():
    with pytest.raises(IndexError, match="classes 0 and 1"):
        nd.ones((2, 2))[nd.arange(2), nd.array([1, 7]) > 2]


def test_a_cast_to_floats_keeps_a_mask():
    x = nd.array(VALUES)
    assert_values(x[(x > 5).astype("float64")], [8, 6, 9])


def test_positions_stay_positions():
    x, table = nd.array(VALUES), nd.array([10, 20, 30])
    assert_values(x[(x > 5).astype("int32")], [3, 8, 3, 8, 8])
    assert_values(x.take(x > 5), [3, 8, 3, 8, 8])
    assert_values(nd.one_hot(x > 5, 2), np.eye(2)[[0, 1, 0, 1, 1]])
    assert_values(table[(x > 2) + (x > 7)], [20, 30, 10, 20, 30])
    assert_values(x[(x > 5) * nd.arange(5)], [3, 8, 3, 6, 9])
    replaced, raised = x > 5, x > 5
    replaced[:] = nd.array([1, 0, 0, 0, 0])
    raised += 1
    assert_values(x[replaced], [8, 3, 3, 3, 3])
    assert_values(x[raised], [8, 1, 8, 1, 1])


@pytest.mark.parametrize("size", [0, 1, 7, 8, 9, 16383, 16385, 200_003])
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 1])
def test_true_elements_are_found_in_every_block(size, share):
    mask = np.random.default_rng(size).random(size) < share
    assert_values(mx.np.flatnonzero(mx.np.array(mask, dtype="bool")), np.flatnonzero(mask))
