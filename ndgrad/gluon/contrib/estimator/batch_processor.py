"""What an `Estimator` does with one batch."""

from typing import Any as _Any

from ndgrad import autograd as _autograd
from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon.utils import split_and_load as _split_and_load

__all__ = ["BatchProcessor"]


class BatchProcessor:
    """For batches of (data, label). Its methods give lists of data, labels, predictions and losses: one per device."""

    def _get_data_and_label(self, batch: _Any, ctx: _Any, batch_axis: int = 0) -> tuple[_Any, _Any]:
        return _split_and_load(batch[0], ctx, batch_axis), _split_and_load(batch[1], ctx, batch_axis)

    def evaluate_batch(self, estimator: _Any, val_batch: _Any, batch_axis: int = 0) -> tuple[_Any, ...]:
        """Run the estimator's `val_net` and `val_loss`."""
        data, labels = self._get_data_and_label(val_batch, estimator.context, batch_axis)
        predictions = list(map(estimator.val_net, data))
        return data, labels, predictions, list(map(estimator.val_loss, predictions, labels))

    def fit_batch(self, estimator: _Any, train_batch: _Any, batch_axis: int = 0) -> tuple[_Any, ...]:
        """Run forward and backward. A `GradientUpdateHandler` then takes the step."""
        data, labels = self._get_data_and_label(train_batch, estimator.context, batch_axis)
        with _autograd.record():
            predictions = list(map(estimator.net, data))
            losses = list(map(estimator.loss, predictions, labels))
        _autograd.backward(losses)
        return data, labels, predictions, losses


_borrow(globals(), "autograd split_and_load")
