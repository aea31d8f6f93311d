"""The files of trained weights."""

from ndgrad.gluon.model_zoo._store import get_model_file, purge, short_hash

__all__ = ["get_model_file", "purge", "short_hash"]
