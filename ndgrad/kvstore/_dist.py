"""The store for the ranks of an MPI job. There is no server: every rank holds every value."""

from collections.abc import Iterable
from typing import Any

from ndgrad import autograd
from ndgrad._core.array import NDArray
from ndgrad._mpi import buckets
from ndgrad._mpi.replicas import Held, described, take_from_first
from ndgrad._mpi.world import world
from ndgrad.kvstore._local import Key, KVStore, _grouped


class DistKVStore(KVStore):
    """All ranks must call `init`, `broadcast`, `push` and `pushpull` together, with the same keys."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        world()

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
            take_from_first("initializes keys", [Held(x, [self._values[x]]) for x in _grouped(key, value)])

    def _totals(self, grouped: dict[Key, list[NDArray]]) -> Iterable[tuple[Key, NDArray]]:
        keys, own = list(grouped), [total for _, total in super()._totals(grouped)]
        world().agree("pushes", [described(key, x.shape, x._type) for key, x in zip(keys, own, strict=True)])
        return ((keys[at], total) for at, total in buckets.summed(own))

    def _barrier(self) -> None:
        world().agree("waits at a barrier")
