"""Rules that turn gradients into changes of weights."""

from ndgrad.optimizer import contrib, optimizer
from ndgrad.optimizer.optimizer import *  # noqa: F403

__all__ = ["contrib", *optimizer.__all__]
