"""Stores by name."""

from typing import Any

from ndgrad._base.errors import InvalidType, InvalidValue
from ndgrad.kvstore._base import KVStoreBase
from ndgrad.kvstore._dist import DistKVStore
from ndgrad.kvstore._local import KVStore

_LOCAL = "local", "device", "nccl", "local_update_cpu", "local_allreduce_cpu", "local_allreduce_device"
_DISTRIBUTED = "dist_sync", "dist_device_sync", "dist_sync_device", "dist"


def check_synchronous(name: str) -> None:
    if "async" in str(name).lower():
        raise InvalidValue(f"kvstore {name!r} is not supported, as there is no parameter server; use 'dist_sync'")


def create(name: str = "local") -> Any:
    """A new store: 'local' or 'device' for one process, 'dist_sync' for an MPI job, or a registered class's name."""
    if not isinstance(name, str):
        raise InvalidType(f"a store's name must be a string, got {name!r}")
    if (kind := name.lower()) in KVStoreBase.kv_registry:
        return KVStoreBase.kv_registry[kind]()
    check_synchronous(name)
    if kind not in _LOCAL + _DISTRIBUTED:
        known = ", ".join([*_LOCAL, *_DISTRIBUTED, *KVStoreBase.kv_registry])
        raise InvalidValue(f"kvstore {name!r} is not supported; the stores are {known}")
    return KVStore(kind) if kind in _LOCAL else DistKVStore(kind)


def as_store(given: Any) -> KVStoreBase:
    """From a `kvstore` argument."""
    return given if isinstance(given, KVStoreBase) else create("local" if given is None else given)


def is_built_in(store: KVStoreBase) -> bool:
    return type(store) in (KVStore, DistKVStore)


def has_ranks(store: KVStoreBase) -> bool:
    return isinstance(store, DistKVStore) and store.num_workers > 1
