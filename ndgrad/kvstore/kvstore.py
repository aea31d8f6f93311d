"""The local store."""

from ndgrad.kvstore._local import KVStore

__all__ = ["KVStore"]
