"""The training loop."""

from ndgrad.gluon.contrib.estimator._loop import Estimator

__all__ = ["Estimator"]
