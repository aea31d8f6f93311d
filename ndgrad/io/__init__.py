"""Iterators over batches, for `mod.Module`."""

from ndgrad.io._base import DataBatch, DataDesc, DataIter

__all__ = ["DataBatch", "DataDesc", "DataIter"]
