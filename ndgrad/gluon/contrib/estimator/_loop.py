"""The estimator."""

import copy
import logging
import sys
import warnings
from typing import Any

from ndgrad import metric
from ndgrad._base import checks
from ndgrad._base.errors import InvalidValue
from ndgrad.context import Context, cpu, gpu, num_gpus
from ndgrad.gluon._trainer import Trainer
from ndgrad.gluon.contrib.estimator._events import (
    BatchBegin,
    BatchEnd,
    EpochBegin,
    EpochEnd,
    EventHandler,
    TrainBegin,
    TrainEnd,
    flat_metrics,
    listed,
)
from ndgrad.gluon.contrib.estimator._logging import LoggingHandler
from ndgrad.gluon.contrib.estimator._steps import GradientUpdateHandler, MetricHandler, ValidationHandler
from ndgrad.gluon.contrib.estimator._stopping import StoppingHandler
from ndgrad.gluon.contrib.estimator.batch_processor import BatchProcessor
from ndgrad.gluon.loss import Loss, SoftmaxCrossEntropyLoss

_EVENTS = dict(
    train_begin=TrainBegin, train_end=TrainEnd, epoch_begin=EpochBegin, epoch_end=EpochEnd, batch_begin=BatchBegin,
    batch_end=BatchEnd,
)  # fmt: skip


def _in_order(given: Any, defaults: list[Any], always: tuple[Any, ...] = ()) -> list[Any]:
    """The given handlers, and each default that none of them replaces."""
    handlers = listed("event_handlers", given, EventHandler)
    missing = [each for each in defaults if not any(isinstance(other, type(each)) for other in handlers)]
    return sorted([*handlers, *always, *missing], key=lambda each: getattr(each, "priority", 0))


class Estimator:
    """Trains `net` on `loss`. `initializer` serves the parameters that have no values yet.

    The defaults are SGD at 0.001, the first GPU if there is one, and as metrics the loss and, for a softmax
    cross-entropy, the accuracy.
    """

    def __init__(
        self, net: Any, loss: Any, train_metrics: Any = None, val_metrics: Any = None, initializer: Any = None,
        trainer: Trainer | None = None, context: Any = None, val_net: Any = None, val_loss: Any = None,
        batch_processor: BatchProcessor | None = None,
    ) -> None:  # fmt: skip
        self.net, self.val_net = net, net if val_net is None else val_net
        self.loss, self.val_loss = loss, loss if val_loss is None else val_loss
        self.batch_processor = BatchProcessor() if batch_processor is None else batch_processor
        for name, kind in dict(loss=Loss, val_loss=Loss, batch_processor=BatchProcessor).items():
            if not isinstance(getattr(self, name), kind):
                raise InvalidValue(f"{name} must be a {kind.__name__}, got {getattr(self, name)!r}")
        if not isinstance(trainer, Trainer | None):
            raise InvalidValue(f"trainer must be a Trainer, got {trainer!r}")
        self.context = listed("context", context, Context) or [gpu(0) if num_gpus() else cpu()]
        self._set_metrics(flat_metrics(train_metrics), flat_metrics(val_metrics))
        self.logger = logging.Logger("Estimator", logging.INFO)
        self.logger.addHandler(logging.StreamHandler(sys.stdout))
        if not all(each._contexts() for each in net.collect_params().values()):
            net.initialize(ctx=self.context, **({} if initializer is None else dict(init=initializer)))
        elif initializer is not None:
            warnings.warn("the network is already initialized, so the initializer is not used", stacklevel=2)
        if trainer is None:
            warnings.warn("no trainer was given, so SGD at a learning rate of 0.001 is used", stacklevel=2)
        self.trainer = trainer or Trainer(net.collect_params(), "sgd", dict(learning_rate=0.001))
        self.max_epoch: int | None = None
        self.max_batch: int | None = None
        self.batch_axis = 0

    def _set_metrics(self, training: list[Any], validation: list[Any]) -> None:
        if not training:
            training = [metric.Accuracy()] if isinstance(self.loss, SoftmaxCrossEntropyLoss) else []
            training.append(metric.Loss(self.loss.name.rstrip("0123456789")))
        self._train_metrics, self._val_metrics = training, validation or copy.deepcopy(training)
        for stage, metrics in ("training", self._train_metrics), ("validation", self._val_metrics):
            for each in metrics:
                each.name = f"{stage} {each.name}"

    @property
    def train_metrics(self) -> list[Any]:
        return self._train_metrics

    @property
    def val_metrics(self) -> list[Any]:
        return self._val_metrics

    def _announce(self, handlers: list[Any], event: str, **details: Any) -> bool:
        """Call every handler that wants the event, and say whether one asks to stop."""
        answers = [getattr(each, event)(self, **details) for each in handlers if isinstance(each, _EVENTS[event])]
        return any(answers)

    def _epoch(self, data: Any, process: Any, batch_axis: int, handlers: list[Any]) -> bool:
        self._announce(handlers, "epoch_begin")
        batch = None
        for batch in data:
            self._announce(handlers, "batch_begin", batch=batch)
            _, label, pred, loss = process(self, batch, batch_axis)
            if self._announce(handlers, "batch_end", batch=batch, pred=pred, label=label, loss=loss):
                break
        if batch is None:
            raise InvalidValue("the data gave no batch; it must be a DataLoader, or as fit for repeated passes")
        return self._announce(handlers, "epoch_end")

    def evaluate(self, val_data: Any, batch_axis: int = 0, event_handlers: Any = None) -> None:
        """One pass over `val_data`, which leaves its results in `val_metrics`."""
        for each in self.val_metrics:
            each.reset()
        defaults = [MetricHandler(self.val_metrics), LoggingHandler(metrics=self.val_metrics)]
        self._epoch(val_data, self.batch_processor.evaluate_batch, batch_axis, _in_order(event_handlers, defaults))

    def fit(
        self, train_data: Any, val_data: Any = None, epochs: int | None = None, event_handlers: Any = None,
        batches: int | None = None, batch_axis: int = 0,
    ) -> None:  # fmt: skip
        """Train for either `epochs` or `batches`. Steps, metrics, validation and logging have default handlers."""
        if bool(epochs) == bool(batches):
            raise InvalidValue(f"fit needs either epochs or batches, got epochs={epochs} and batches={batches}")
        checks.whole("epochs" if epochs else "batches", epochs or batches, 1)
        self.max_epoch, self.max_batch, self.batch_axis = epochs, batches, batch_axis
        defaults: list[Any] = [GradientUpdateHandler(), MetricHandler(self.train_metrics)]
        if val_data is not None:
            defaults.append(ValidationHandler(val_data, self.evaluate))
        defaults.append(LoggingHandler(metrics=self.train_metrics))
        handlers = _in_order(event_handlers, defaults, (StoppingHandler(),))
        self._announce(handlers, "train_begin")
        while not self._epoch(train_data, self.batch_processor.fit_batch, batch_axis, handlers):
            pass
        self._announce(handlers, "train_end")
