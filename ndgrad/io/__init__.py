"""Iterators over batches, for `mod.Module`."""

from ndgrad.io._arrays import NDArrayIter
from ndgrad.io._base import DataBatch, DataDesc, DataIter
from ndgrad.io._wrappers import PrefetchingIter, ResizeIter

__all__ = ["DataBatch", "DataDesc", "DataIter"]
__all__ += ["NDArrayIter", "PrefetchingIter", "ResizeIter"]
