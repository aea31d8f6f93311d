"""The handlers that step the weights, update the metrics and validate."""

from collections.abc import Callable
from typing import Any

from ndgrad.gluon.contrib.estimator._events import BatchEnd, EpochBegin, EpochEnd, TrainBegin, flat_metrics, is_due
from ndgrad.metric import Loss


def sample_count(losses: Any) -> int:
    return sum(each.shape[0] for each in (losses if isinstance(losses, list | tuple) else [losses]))


class GradientUpdateHandler(BatchEnd):
    """Takes the trainer's step, for as many samples as there are losses on all ranks."""

    def __init__(self, priority: float = -2000) -> None:
        self.priority = priority

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        count, ranks = sample_count(kwargs["loss"]), getattr(estimator.trainer, "_all_ranks", None)
        estimator.trainer.step(ranks.total(count) if ranks else count)


class MetricHandler(EpochBegin, BatchEnd):
    """Resets `metrics` at each epoch, and updates them with each batch."""

    def __init__(self, metrics: Any, priority: float = -1000) -> None:
        self.metrics, self.priority = flat_metrics(metrics), priority

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        for each in self.metrics:
            each.reset()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        for each in self.metrics:
            each.update(kwargs["label"], kwargs["loss" if isinstance(each, Loss) else "pred"])


class ValidationHandler(TrainBegin, BatchEnd, EpochEnd):
    """Calls `eval_fn`, such as an estimator's `evaluate`, every `epoch_period` epochs and `batch_period` batches."""

    def __init__(
        self, val_data: Any, eval_fn: Callable[..., Any], epoch_period: int | None = 1, batch_period: int | None = None,
        priority: float = -1000, event_handlers: Any = None,
    ) -> None:  # fmt: skip
        self.val_data, self.eval_fn, self.event_handlers = val_data, eval_fn, event_handlers
        self.epoch_period, self.batch_period, self.priority = epoch_period, batch_period, priority
        self.current_batch = self.current_epoch = 0

    def _validate(self, estimator: Any) -> None:
        self.eval_fn(val_data=self.val_data, batch_axis=estimator.batch_axis, event_handlers=self.event_handlers)

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_batch = self.current_epoch = 0

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_batch += 1
        if is_due(self.current_batch, self.batch_period):
            self._validate(estimator)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_epoch += 1
        if is_due(self.current_epoch, self.epoch_period):
            self._validate(estimator)
