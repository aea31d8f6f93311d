"""Branching containers, pixel shuffles, and variants of `BatchNorm` and `Embedding`."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon.contrib.nn._branches import Concurrent, HybridConcurrent, Identity
from ndgrad.gluon.contrib.nn._shuffle import PixelShuffle1D, PixelShuffle2D, PixelShuffle3D
from ndgrad.gluon.contrib.nn._variants import SparseEmbedding, SyncBatchNorm

__all__ = ["Concurrent", "HybridConcurrent", "Identity", "PixelShuffle1D", "PixelShuffle2D", "PixelShuffle3D"]
__all__ += ["SparseEmbedding", "SyncBatchNorm"]

_borrow(globals(), "BatchNorm Block context HybridBlock HybridSequential nd Sequential")
