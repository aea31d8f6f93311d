"""The handlers that end the training."""

import math
import warnings
from typing import Any

from ndgrad.gluon.contrib.estimator._events import BatchEnd, EpochEnd, TrainBegin, TrainEnd, direction


def reading(monitor: Any) -> float:
    name, value = monitor.get()
    if math.isnan(value):
        warnings.warn(f"{name} is NaN; monitor one of the estimator's train_metrics or val_metrics", stacklevel=2)
    return float(value)


class StoppingHandler(TrainBegin, BatchEnd, EpochEnd):
    """Stops after `max_epoch` epochs or `max_batch` batches, or at the estimator's own limit."""

    def __init__(self, max_epoch: int | None = None, max_batch: int | None = None) -> None:
        self.max_epoch, self.max_batch = max_epoch, max_batch
        self.current_batch, self.current_epoch, self.stop_training = 0, 0, False

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_batch, self.current_epoch, self.stop_training = 0, 0, False

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_batch += 1
        self.stop_training |= self.current_batch in (self.max_batch, estimator.max_batch)
        return self.stop_training

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_epoch += 1
        self.stop_training |= self.current_epoch in (self.max_epoch, estimator.max_epoch)
        return self.stop_training


class EarlyStoppingHandler(TrainBegin, EpochEnd, TrainEnd):
    """Stops once `monitor` has failed for `patience` epochs to beat its best value, or `baseline`, by `min_delta`.

    `mode` is 'max', 'min', or 'auto', which maximizes accuracies, F1 and correlations and minimizes the rest.
    """

    def __init__(
        self, monitor: Any, min_delta: float = 0, patience: int = 0, mode: str = "auto", baseline: float | None = None
    ) -> None:
        self._sign = direction(monitor, mode)
        self.monitor, self.min_delta, self.patience, self.baseline = monitor, min_delta, patience, baseline
        self._restart()

    def _restart(self) -> None:
        self.wait, self.stopped_epoch, self.current_epoch, self.stop_training = 0, 0, 0, False
        self.best = -self._sign * math.inf if self.baseline is None else self.baseline

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self._restart()

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        value = reading(self.monitor)
        if self._sign * (value - self.best) > self.min_delta:
            self.best, self.wait = value, 0
        elif not math.isnan(value):
            self.wait += 1
            if self.wait >= self.patience:
                self.stopped_epoch, self.stop_training = self.current_epoch, True
        self.current_epoch += 1
        return self.stop_training

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        if self.stop_training:
            estimator.logger.info(f"[Epoch {self.stopped_epoch}] Stopped early: {self.monitor.name} is not improving")
