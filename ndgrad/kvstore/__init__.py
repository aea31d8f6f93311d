"""Key-value stores, which sum arrays from several contexts and hand out the result."""

from ndgrad.kvstore import base, kvstore
from ndgrad.kvstore.base import KVStoreBase, create
from ndgrad.kvstore.kvstore import KVStore

__all__ = ["KVStore", "KVStoreBase", "base", "create", "kvstore"]
