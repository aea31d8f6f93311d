"""Where shuffling, augmentation and workers get their randomness."""

import hashlib
import pickle
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

from ndgrad._primitives import streams
from ndgrad.context import cpu
from ndgrad.gluon.data import _generators


class Seeds(NamedTuple):
    ours: int  # for mx.random
    python: int  # for numpy.random and random
    owned: list[tuple[Any, int]]  # each generator of the dataset's own, with its seed


def _digest(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(pickle.dumps(parts, 4), digest_size=8).digest(), "little")


def fresh_seed() -> int:
    """A number that follows from `mx.random.seed`."""
    return _digest(*streams.next_stream(cpu()))


def fresh_generator() -> random.Random:
    return random.Random(fresh_seed())


def _numpy_is_seeded() -> bool:
    # numpy.random.seed discards the sequence that NumPy took from the system.
    # The public names for these came only with NumPy 1.25.
    return numpy.random.mtrand._rand._bit_generator._seed_seq is None  # type: ignore[attr-defined]


def _numpy_state() -> int:
    return _digest(numpy.random.get_state(legacy=False)["state"])


def permutation(length: int) -> list[int]:
    """MXNet's order if NumPy has been seeded, and otherwise one that follows from `mx.random.seed`."""
    shuffled = numpy.random.permutation if _numpy_is_seeded() else numpy.random.default_rng(fresh_seed()).permutation
    return shuffled(length).tolist()


def epoch_seeds(start_sampling: Callable[[], None], fetch: Any) -> Seeds:
    """New seeds for an epoch. If sampling draws from NumPy then this does not, so workers never change the order.

    A generator that `fetch` uses gives one draw, so its seeds follow from its own, and differ between epochs.
    """
    before = _numpy_state()
    start_sampling()
    ours = fresh_seed()
    owned = [(each, _generators.draw_seed(each)) for each in _generators.reachable_from(fetch)]
    if not _numpy_is_seeded():
        return Seeds(ours, _digest(ours), owned)
    if _numpy_state() == before:
        numpy.random.random()
    return Seeds(ours, _numpy_state(), owned)


def seed_batch(seeds: Seeds, number: int) -> None:
    """Each batch has its own streams, so its draws do not depend on which worker makes it."""
    for each, seed in seeds.owned:
        _generators.reseed(each, _digest(seed, number))
    streams.seed(_digest(seeds.ours, number), None)
    numpy.random.seed(divmod(_digest(seeds.python, number, "numpy"), 2**32))
    random.seed(_digest(seeds.python, number, "random"))


def adopt_late_generators(seeds: Seeds, fetch: Any) -> bool:
    """Adds to `seeds` those that the dataset has made since the fork, as on its first use. Says if there were any."""
    known = {id(each) for each, _ in seeds.owned}
    late = [each for each in _generators.reachable_from(fetch) if id(each) not in known]
    seeds.owned.extend((each, _digest(seeds.ours, "late", at)) for at, each in enumerate(late))
    return bool(late)
