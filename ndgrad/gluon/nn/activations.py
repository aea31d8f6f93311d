"""Activation functions as layers."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon.nn._activations import ELU, GELU, SELU, Activation, LeakyReLU, PReLU, Swish

__all__ = ["ELU", "GELU", "SELU", "Activation", "LeakyReLU", "PReLU", "Swish"]

_borrow(globals(), "HybridBlock initializer is_np_array")
