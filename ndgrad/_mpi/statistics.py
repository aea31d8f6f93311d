"""The sums by which SyncBatchNorm spans the ranks."""

from ndgrad._core.array import NDArray
from ndgrad._core.operator import published
from ndgrad._mpi import buckets
from ndgrad._mpi.replicas import described
from ndgrad._mpi.world import world
from ndgrad._ops.contrib import sync_batch_norm


def _summed(key: str, array: NDArray) -> NDArray:
    with world().exchange("sums the statistics of a SyncBatchNorm", [described(key, array.shape, array._type)]):
        [(_, total)] = buckets.summed([array])
    return published(total)


def share_statistics() -> None:
    sync_batch_norm.ranks = sync_batch_norm.Ranks(world().size, _summed)
