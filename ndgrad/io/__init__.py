"""Iterators over batches, for `mod.Module`."""

from importlib import import_module as _import_module

from ndgrad.io._arrays import NDArrayIter
from ndgrad.io._base import DataBatch, DataDesc, DataIter
from ndgrad.io._csv import CSVIter
from ndgrad.io._detection import ImageDetRecordIter
from ndgrad.io._images import ImageRecordIter, ImageRecordUInt8Iter
from ndgrad.io._libsvm import LibSVMIter
from ndgrad.io._mnist import MNISTIter
from ndgrad.io._stream import MXDataIter
from ndgrad.io._wrappers import PrefetchingIter, ResizeIter

__all__ = ["CSVIter", "DataBatch", "DataDesc", "DataIter", "ImageDetRecordIter", "ImageRecordIter", "LibSVMIter"]
__all__ += ["ImageRecordUInt8Iter", "MNISTIter", "MXDataIter", "NDArrayIter", "PrefetchingIter", "ResizeIter"]

io = _import_module(__name__)  # MXNet's file for these names
