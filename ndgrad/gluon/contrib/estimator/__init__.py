"""A training loop that handlers extend."""

from ndgrad.gluon.contrib.estimator import batch_processor, estimator, event_handler
from ndgrad.gluon.contrib.estimator.batch_processor import BatchProcessor
from ndgrad.gluon.contrib.estimator.estimator import Estimator
from ndgrad.gluon.contrib.estimator.event_handler import *  # noqa: F403

__all__ = ["BatchProcessor", "Estimator", "batch_processor", "estimator", "event_handler", *event_handler.__all__]
