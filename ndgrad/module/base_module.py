"""What every module can do."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.module._base import BaseModule, _as_list

__all__ = ["BaseModule", "_as_list"]

_borrow(globals(), "BatchEndParam cpu DataBatch DataDesc DataIter metric ndarray Uniform")
