"""Automatic mixed precision; see docs/precision.md."""

from ndgrad.contrib.amp import amp, lists, loss_scaler
from ndgrad.contrib.amp.amp import *  # noqa: F403

__all__ = ["amp", "lists", "loss_scaler"]
__all__ += amp.__all__
