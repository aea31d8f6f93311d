"""The files of trained weights."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon.model_zoo._store import HASHES as _model_sha1  # noqa: F401  # libraries add their models to it
from ndgrad.gluon.model_zoo._store import get_model_file, purge, short_hash

__all__ = ["get_model_file", "purge", "short_hash"]

_borrow(globals(), "base check_sha1 download replace_file")
