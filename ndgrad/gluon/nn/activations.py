"""Activation functions as layers."""

from ndgrad.gluon.nn._activations import ELU, GELU, SELU, Activation, LeakyReLU, PReLU, Swish

__all__ = ["ELU", "GELU", "SELU", "Activation", "LeakyReLU", "PReLU", "Swish"]
