"""What an `Estimator` calls as it runs."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon.contrib.estimator._checkpoints import CheckpointHandler
from ndgrad.gluon.contrib.estimator._events import (
    BatchBegin,
    BatchEnd,
    EpochBegin,
    EpochEnd,
    EventHandler,
    TrainBegin,
    TrainEnd,
)
from ndgrad.gluon.contrib.estimator._logging import LoggingHandler
from ndgrad.gluon.contrib.estimator._steps import GradientUpdateHandler, MetricHandler, ValidationHandler
from ndgrad.gluon.contrib.estimator._stopping import EarlyStoppingHandler, StoppingHandler

__all__ = ["BatchBegin", "BatchEnd", "CheckpointHandler", "EarlyStoppingHandler", "EpochBegin", "EpochEnd"]
__all__ += ["EventHandler", "GradientUpdateHandler", "LoggingHandler", "MetricHandler", "StoppingHandler"]
__all__ += ["TrainBegin", "TrainEnd", "ValidationHandler"]

_borrow(globals(), "CompositeEvalMetric EvalMetric")
