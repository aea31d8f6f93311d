"""Operators whose memory is in proportion to their job."""

import numpy as np
import pytest

from ndgrad import autograd, gluon, nd
from ndgrad import np as mxnp
from ndgrad._core.storage import memory_stats
from tests.limits.support import in_child, needs_proc, with_room_for

pytestmark = pytest.mark.cpu_only


def uniform(*shape):
    return nd.random.uniform(0.1, 1, shape)


def kept_by_the_tape(function, *inputs):
    """In multiples of the inputs' size."""
    for each in inputs:
        each.attach_grad()
    before = memory_stats()[0]
    with autograd.record():
        result = function(*inputs)
    return (memory_stats()[0] - before - 4 * result.size) / sum(4 * each.size for each in inputs)


@pytest.mark.parametrize(("steps", "classes", "width"), [(300, 5, 100), (20, 2000, 3)])
def test_ctc_keeps_no_table_between_the_passes(steps, classes, width):
    label = nd.random.randint(1, classes, (4, width))
    assert kept_by_the_tape(lambda x: nd.CTCLoss(x, label), uniform(steps, 4, classes)) < 1


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("is_multiply", [True, False])
def test_correlation_keeps_nothing_for_each_displacement(is_multiply, hybrid):
    options = dict(max_displacement=4, pad_size=4, is_multiply=is_multiply)
    correlate = gluon.nn.HybridLambda(lambda F, a, b: F.Correlation(a, b, **options))
    correlate.hybridize(hybrid)
    assert kept_by_the_tape(correlate, uniform(1, 64, 12, 12), uniform(1, 64, 12, 12)) < 5


def test_polydiv_keeps_no_copy_of_the_dividend_for_each_step():
    divisor = mxnp.array([1, 0.5])

    def kept(length):
        return kept_by_the_tape(lambda x: mxnp.polydiv(x, divisor)[0], mxnp.ones(length))

    divisor.attach_grad()
    assert kept(1000) < 2 * kept(100)


def hawkes_with_many_marks():
    """One float64 table of events by marks would take 800 MB."""
    count = 10_000
    inputs = uniform(1, count), uniform(count), uniform(count), uniform(1, count), uniform(1, count)
    for each in inputs:
        each.attach_grad()
    marks, length = nd.random.randint(0, count, (1, count)), nd.array([count])
    nd.ones((512, 512)).sum()  # starts the threads
    with with_room_for(200 << 20):
        with autograd.record():
            likelihood, _ = nd.contrib.hawkesll(*inputs, marks, length, length)
        likelihood.backward()
    assert all(np.isfinite(each.grad.asnumpy()).all() for each in inputs)


@needs_proc
def test_hawkesll_makes_no_table_of_events_by_marks():
    in_child(hawkes_with_many_marks, OMP_NUM_THREADS="1")
