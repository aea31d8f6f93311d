"""The handler that reports progress. Its lines have MXNet's form, which people's scripts parse."""

import math
import time
from typing import Any

from ndgrad._base import checks
from ndgrad.gluon.contrib.estimator._events import (
    BatchBegin,
    BatchEnd,
    EpochBegin,
    EpochEnd,
    TrainBegin,
    TrainEnd,
    flat_metrics,
)
from ndgrad.gluon.contrib.estimator._steps import sample_count


class LoggingHandler(TrainBegin, TrainEnd, EpochBegin, EpochEnd, BatchBegin, BatchEnd):
    """Logs `metrics` after each epoch, and with an integer `log_interval` also every so many batches."""

    def __init__(self, log_interval: int | str = "epoch", metrics: Any = None, priority: float = math.inf) -> None:
        self._period = 0 if log_interval == "epoch" else checks.whole("log_interval, unless 'epoch',", log_interval, 1)
        self.log_interval, self.metrics, self.priority = log_interval, flat_metrics(metrics), priority
        self.batch_index = self.current_epoch = self.processed_samples = 0
        self.train_start = self.epoch_start = self.batch_start = self.log_interval_time = 0.0

    def _report(self, estimator: Any, start: str, gap: str) -> None:
        values = ", ".join(f"{name}: {value:.4f}" for each in self.metrics for name, value in each.get_name_value())
        estimator.logger.info(start + gap + values if values else start)

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.batch_index = self.current_epoch = self.processed_samples = 0
        self.train_start, self.log_interval_time = time.time(), 0.0
        optimizer, rate = type(estimator.trainer.optimizer).__name__, estimator.trainer.learning_rate
        estimator.logger.info(f"Training begin: using optimizer {optimizer} with current learning rate {rate:.4f} ")
        length = f"{estimator.max_epoch} epochs" if estimator.max_epoch else f"{estimator.max_batch} batches"
        estimator.logger.info(f"Train for {length}.")

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        seconds = int(time.time() - self.train_start)
        self._report(estimator, f"Train finished using total {seconds}s with {self.current_epoch} epochs.", " ")

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.epoch_start = time.time()
        if self.metrics and all(each in estimator.val_metrics for each in self.metrics):
            estimator.logger.info("Validation Begin")
        else:
            rate = estimator.trainer.learning_rate
            estimator.logger.info(f"[Epoch {self.current_epoch}] Begin, current learning rate: {rate:.4f}")

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self._report(estimator, f"[Epoch {self.current_epoch}] Finished in {time.time() - self.epoch_start:.3f}s", ", ")
        self.current_epoch, self.batch_index = self.current_epoch + 1, 0

    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.batch_start = time.time()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        if self._period:
            self.processed_samples += sample_count(kwargs["loss"])
            self.log_interval_time += time.time() - self.batch_start
            if self.batch_index % self._period == 0:
                place = f"[Epoch {self.current_epoch}][Batch {self.batch_index}][Samples {self.processed_samples}]"
                self._report(estimator, f"{place} time/interval: {self.log_interval_time:.3f}s", " ")
                self.log_interval_time = 0.0
        self.batch_index += 1
