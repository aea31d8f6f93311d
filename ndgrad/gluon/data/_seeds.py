"""Where shuffling, augmentation and workers get their randomness."""

import hashlib
import pickle
import random
from collections.abc import Callable

import numpy

from ndgrad._ops import generator
from ndgrad.context import cpu

Seeds = tuple[int, int]  # for mx.random, and for numpy.random and random


def _digest(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(pickle.dumps(parts, 4), digest_size=8).digest(), "little")


def fresh_seed() -> int:
    """A number that follows from `mx.random.seed`."""
    return _digest(*generator.next_stream(cpu()))


def fresh_generator() -> random.Random:
    return random.Random(fresh_seed())


def _numpy_is_seeded() -> bool:
    # numpy.random.seed discards the sequence that NumPy took from the system.
    return getattr(numpy.random.get_bit_generator(), "seed_seq", None) is None  # type: ignore[attr-defined]


def _numpy_state() -> int:
    return _digest(numpy.random.get_state(legacy=False)["state"])


def permutation(length: int) -> list[int]:
    """MXNet's order if NumPy has been seeded, and otherwise one that follows from `mx.random.seed`."""
    shuffled = numpy.random.permutation if _numpy_is_seeded() else numpy.random.default_rng(fresh_seed()).permutation
    return shuffled(length).tolist()


def epoch_seeds(start_sampling: Callable[[], None]) -> Seeds:
    """New seeds for an epoch. If sampling draws from NumPy then this does not, so workers never change the order."""
    before = _numpy_state()
    start_sampling()
    ours = fresh_seed()
    if not _numpy_is_seeded():
        return ours, _digest(ours)
    if _numpy_state() == before:
        numpy.random.random()
    return ours, _numpy_state()


def seed_batch(seeds: Seeds, number: int) -> None:
    """Each batch has its own streams, so its draws do not depend on which worker makes it."""
    generator.seed(_digest(seeds[0], number), None)
    numpy.random.seed(divmod(_digest(seeds[1], number, "numpy"), 2**32))
    random.seed(_digest(seeds[1], number, "random"))
