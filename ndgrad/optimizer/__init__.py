"""Rules that turn gradients into changes of weights."""

from ndgrad.optimizer import optimizer
from ndgrad.optimizer.optimizer import *  # noqa: F403

__all__ = list(optimizer.__all__)
