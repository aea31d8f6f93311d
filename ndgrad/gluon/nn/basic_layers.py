"""Containers, and the dense and normalizing layers."""

from ndgrad.gluon.block import Block, HybridBlock  # noqa: F401  # programs import these three from here
from ndgrad.gluon.nn._activations import Activation  # noqa: F401
from ndgrad.gluon.nn._containers import HybridLambda, HybridSequential, Lambda, Sequential
from ndgrad.gluon.nn._dense import Dense, Dropout, Embedding, Flatten
from ndgrad.gluon.nn._norm import BatchNorm, BatchNormReLU, GroupNorm, InstanceNorm, LayerNorm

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
