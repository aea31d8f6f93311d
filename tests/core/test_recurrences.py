"""CTC, greedy matching and Hawkes processes, on more steps than the operator table has."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ndgrad import autograd, nd
from tests.optable.bounding_boxes import matching
from tests.optable.contrib import hawkes


def exact(values):
    return nd.array(values, dtype="float64")


@pytest.mark.parametrize(("steps", "classes", "width"), [(40, 3, 12), (9, 300, 4), (290, 40, 135)])
@pytest.mark.parametrize("odd", [0, -np.inf, -1e20, np.nan])
def test_the_kernel_of_ctc_agrees_with_its_composition(steps, classes, width, odd):
    random = np.random.default_rng(steps)
    logits = random.normal(0, 3, (steps, 4, classes))
    logits[steps // 2, :, 1:3] = odd
    x, label = exact(logits), nd.array(random.integers(1, classes, (4, width)))
    times, sizes = nd.array([steps, steps // 3, 1, steps]), nd.array([width, 1, width, 2])
    x.attach_grad()
    with autograd.record():
        loss = nd.CTCLoss(x, label, times, sizes, True, True)
        by_kernel, composed = (
            autograd.grad(loss, [x], exact([1.5, -2, 1, 0]), retain_graph=True, create_graph=each)[0].asnumpy()
            for each in (False, True)
        )
    assert_allclose(by_kernel, composed, rtol=1e-9, atol=1e-12)
    assert by_kernel[:, :2].any(axis=(0, 2)).all()
    assert not by_kernel[steps // 3 :, 1].any() and not by_kernel[:, 2:].any()


def test_ctc_ignores_infinite_slopes_in_padding_and_in_impossible_labels():
    x = nd.array([[[1, 2], [0, 0]], [[0, 0], [0, 0]]])
    x.attach_grad()
    with autograd.record():
        loss = nd.CTCLoss(nd.sqrt(x), nd.array([[1, 0], [1, 1]]), nd.array([1, 2]), use_data_lengths=True)
    loss.backward()
    assert_array_equal(np.sign(x.grad.asnumpy()), [[[1, -1], [0, 0]], [[0, 0], [0, 0]]])


@pytest.mark.parametrize("shape", [(2, 40, 40), (25, 60), (60, 25)])
@pytest.mark.parametrize("options", [dict(threshold=-1), dict(threshold=1, is_ascend=True), dict(threshold=2, topk=20)])
def test_matching_with_many_ties(shape, options):
    scores = np.random.default_rng(0).integers(0, 30, shape)
    for got, want in zip(
        nd.contrib.bipartite_matching(nd.array(scores), **options), matching(scores, **options), strict=True
    ):
        assert_array_equal(got.asnumpy(), want)


@pytest.mark.parametrize(("events", "kinds"), [(0, 2), (1, 1), (37, 1), (50, 7), (6, 20)])
def test_hawkesll_follows_its_definition(events, kinds):
    random = np.random.default_rng(events)
    inputs = [random.uniform(0.1, 1, shape) for shape in ((3, kinds), kinds, kinds, (3, kinds), (3, events))]
    inputs += random.integers(0, kinds, (3, events)), np.array([events, events // 2, 0]), np.full(3, events + 1.0)
    for got, want in zip(nd.contrib.hawkesll(*map(exact, inputs)), hawkes(*inputs), strict=True):
        assert_allclose(got.asnumpy(), want, rtol=1e-11)


def test_a_long_wait_does_not_swallow_the_gaps_after_it():
    def likelihood(wait):
        rates = [[1e-30]], [0.5], [1], [[0]]
        events = [[wait, 0.3, 0.7]], [[0, 0, 0]], [3], [2 * wait]
        return nd.contrib.hawkesll(*map(exact, rates + events))[0].asnumpy()

    assert_allclose(likelihood(1e17), likelihood(1e3), rtol=1e-12)
