"""The training loop."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon.contrib.estimator._loop import Estimator

__all__ = ["Estimator"]

_borrow(globals(), "Context cpu DataLoader gpu split_and_load Trainer")
