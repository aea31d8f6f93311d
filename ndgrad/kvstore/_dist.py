"""The store for the ranks of an MPI job. There is no server: every rank holds every value."""

from collections.abc import Iterable
from typing import Any

from ndgrad import autograd
from ndgrad._core.array import NDArray
from ndgrad._mpi.gradients import is_irregular, summed
from ndgrad._mpi.replicas import Replicas, Replicated, described, take_from_first
from ndgrad._mpi.statistics import share_statistics
from ndgrad._mpi.world import world
from ndgrad.kvstore._local import Key, KVStore, _grouped


class DistKVStore(KVStore):
    """All ranks must call `init`, `broadcast`, `push` and `pushpull` together, with the same keys and optimizer."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        share_statistics()
        self._replicas = Replicas()

    @property
    def rank(self) -> int:
        return world().rank

    @property
    def local_rank(self) -> int:
        return world().local_rank

    @property
    def num_workers(self) -> int:
        return world().size

    def init(self, key: Any, value: Any) -> None:
        """Store rank 0's `value` under a new key."""
        super().init(key, value)
        with autograd.pause():
            take_from_first("initializes keys", [Replicated(x, [self._values[x]]) for x in _grouped(key, value)])

    def _totals(self, grouped: dict[Key, list[NDArray]]) -> Iterable[tuple[Key, NDArray]]:
        keys, own = list(grouped), [total for _, total in super()._totals(grouped)]
        if self._optimizing:
            self._replicas.check([Replicated(key, [self._values[key]]) for key in keys], self._optimizing.optimizer)
        facts = [described(key, each.shape, each._type) for key, each in zip(keys, own, strict=True)]
        with world().exchange("pushes" + " to an updater" * bool(self._updater), facts, is_irregular(own)) as irregular:
            totals = list(summed(own, own, irregular))
        return [(keys[at], total) for at, total in totals]

    def _barrier(self) -> None:
        with world().exchange("waits at a barrier"):
            pass
