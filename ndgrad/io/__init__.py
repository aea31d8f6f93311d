"""Iterators over batches, for `mod.Module`."""

from ndgrad.io._base import DataBatch, DataDesc, DataIter

__all__ = ["DataBatch", "DataDesc", "DataIter"]

from ndgrad.io._csv import CSVIter
from ndgrad.io._detection import ImageDetRecordIter
from ndgrad.io._images import ImageRecordIter, ImageRecordUInt8Iter
from ndgrad.io._mnist import MNISTIter
from ndgrad.io._stream import MXDataIter

__all__ += ["CSVIter", "ImageDetRecordIter", "ImageRecordIter", "ImageRecordUInt8Iter", "MNISTIter", "MXDataIter"]
