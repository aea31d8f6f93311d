"""Worker processes draw afresh from the generators that a dataset owns."""

import functools
import random

import numpy as np
import pytest

from ndgrad.gluon.data import DataLoader, SimpleDataset

pytestmark = pytest.mark.cpu_only
SHARED = np.random.RandomState()


class Jitter:
    def __init__(self, draw):
        self.steps = dict(only=[draw])

    def __call__(self, sample):
        return self.steps["only"][0]()


def by_global(seed):
    SHARED.seed(seed)
    return lambda sample: SHARED.randn()


def by_closure(seed):
    generator = np.random.Generator(np.random.Philox(seed))
    return lambda sample: generator.random()


TRANSFORMS = dict(
    legacy=lambda seed: Jitter(np.random.RandomState(seed).randn),
    modern=lambda seed: Jitter(functools.partial(np.random.default_rng(seed).uniform, 0, 1)),
    python=lambda seed: Jitter(random.Random(seed).random),
    closure=by_closure,
    named=by_global,
)


@pytest.mark.parametrize("kind", TRANSFORMS)
def test_draws_differ_between_epochs_and_workers_and_follow_their_seed(kind):
    def draws(seed, workers):
        loader = DataLoader(SimpleDataset(range(4)).transform(TRANSFORMS[kind](seed)), 1, num_workers=workers)
        return [batch.asscalar() for _ in range(2) for batch in loader]

    first = draws(0, 2)
    assert first == draws(0, 1)
    assert len({*first, *draws(1, 1)}) == 16


def test_generators_with_one_seed_stay_in_step():
    image, mask = np.random.RandomState(3), np.random.RandomState(3)
    pairs = SimpleDataset(range(4)).transform(lambda _: (image.rand(), mask.rand()))
    assert all((a == b).asnumpy().all() for a, b in DataLoader(pairs, 2, num_workers=2))


class Lazy:
    generator = None

    def __call__(self, sample):
        self.generator = self.generator or np.random.RandomState(0)
        return self.generator.randn()


def test_a_generator_that_is_made_on_first_use():
    loader = DataLoader(SimpleDataset(range(4)).transform(Lazy()), 1, num_workers=2)
    assert len({batch.asscalar() for _ in range(2) for batch in loader}) == 8
