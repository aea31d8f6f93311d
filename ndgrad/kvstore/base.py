"""What a store must do, and how one is made."""

from ndgrad.kvstore._base import KVStoreBase
from ndgrad.kvstore._create import create

__all__ = ["KVStoreBase", "create"]
