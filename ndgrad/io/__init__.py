"""Iterators over batches, for `mod.Module`."""

from ndgrad.io._arrays import NDArrayIter
from ndgrad.io._base import DataBatch, DataDesc, DataIter
from ndgrad.io._wrappers import PrefetchingIter, ResizeIter

__all__ = ["DataBatch", "DataDesc", "DataIter"]

from ndgrad.io._csv import CSVIter
from ndgrad.io._images import ImageRecordIter, ImageRecordUInt8Iter
from ndgrad.io._mnist import MNISTIter
from ndgrad.io._stream import MXDataIter

__all__ += ["CSVIter", "ImageRecordIter", "ImageRecordUInt8Iter", "MNISTIter", "MXDataIter"]
__all__ += ["NDArrayIter", "PrefetchingIter", "ResizeIter"]
