"""Containers, and the dense and normalizing layers."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon.block import Block, HybridBlock  # noqa: F401  # programs import these three from here
from ndgrad.gluon.nn._activations import Activation  # noqa: F401
from ndgrad.gluon.nn._containers import HybridLambda, HybridSequential, Lambda, Sequential
from ndgrad.gluon.nn._dense import Dense, Dropout, Embedding, Flatten
from ndgrad.gluon.nn._norm import (
    BatchNorm,
    BatchNormReLU,
    GroupNorm,
    InstanceNorm,
    LayerNorm,
    _BatchNorm,  # noqa: F401
)

__all__ = [
    "BatchNorm",
    "BatchNormReLU",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "GroupNorm",
    "HybridLambda",
    "HybridSequential",
    "InstanceNorm",
    "Lambda",
    "LayerNorm",
    "Sequential",
]

_borrow(globals(), "_indent is_np_array nd sym")
