"""Metrics of predicted numbers."""

import math
from dataclasses import dataclass
from typing import Any

import numpy

from ndgrad._base.errors import Mismatch
from ndgrad.metric._base import Host, Names, Summed, alias, check_label_shapes, listed, of_batch, on_host, register
from ndgrad.metric._pooled import Pooled, stated


def _errors(label: Host, pred: Host) -> Host:
    """The differences. A vector counts as a column."""
    columns = [each[:, None] if each.ndim == 1 else each for each in (label, pred)]
    try:
        return numpy.subtract(*columns, dtype=numpy.float64)
    except ValueError:
        raise Mismatch(f"labels of shape {label.shape} do not fit predictions of {pred.shape}") from None


@register
class MAE(Summed):
    """The mean absolute error of each batch, averaged over the batches."""

    def __init__(self, name: str = "mae", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _measure_pair(self, label: Host, pred: Host) -> tuple[Any, Any]:
        return of_batch(abs(_errors(label, pred)).mean()) if label.size else (0, 0)


@register
class MSE(Summed):
    """The mean squared error of each batch, averaged over the batches."""

    def __init__(self, name: str = "mse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _measure_pair(self, label: Host, pred: Host) -> tuple[Any, Any]:
        return of_batch(numpy.square(_errors(label, pred)).mean()) if label.size else (0, 0)


@register
class RMSE(MSE):
    """The root of each batch's mean squared error, averaged over the batches."""

    def __init__(self, name: str = "rmse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _measure_pair(self, label: Host, pred: Host) -> tuple[Any, Any]:
        return of_batch(math.sqrt(numpy.square(_errors(label, pred)).mean())) if label.size else (0, 0)


@dataclass
class _Moments:
    """Of two variables. Products are taken about the means, as raw ones would cancel."""

    count: int
    means: Host
    products: Host

    def __add__(self, other: "_Moments") -> "_Moments":
        count, shift = self.count + other.count, other.means - self.means
        between = numpy.outer(shift, shift) * (self.count * other.count / count)
        return _Moments(count, self.means + shift * (other.count / count), self.products + other.products + between)


@register
@alias("pearsonr")
class PearsonCorrelation(Pooled):
    """The correlation of each batch averaged ('macro'), or that of all together ('micro'). A constant gives NaN."""

    def __init__(
        self, name: str = "pearsonr", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)
        self._kwargs |= stated(average)

    def _pool_of_pair(self, label: Host, pred: Host) -> _Moments:
        check_label_shapes(label, pred, shape=True)
        values = numpy.array([label.ravel(), pred.ravel()], numpy.float64)
        means = values.sum(1) / max(label.size, 1)
        values -= means[:, None]
        return _Moments(label.size, means, numpy.einsum("in,jn->ij", values, values))

    def _as_batches(self, summaries: list[_Moments]) -> list[_Moments]:
        least = 1 if of_batch(0)[1] == 1 else 2  # the one real sample of a padded batch has no correlation
        return [each for each in summaries if each.count >= (least if self.average == "macro" else 1)]

    def _score_of_pool(self, statistics: _Moments) -> float:
        spread = math.prod(map(math.sqrt, statistics.products.diagonal()))
        return float(statistics.products[0, 1]) / spread if spread else math.nan


@register
class Loss(Summed):
    """The mean of the predictions, which are losses. The labels are ignored."""

    def __init__(self, name: str = "loss", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def update(self, _: Any, preds: Any) -> None:
        self._add_measures((each.sum(dtype=numpy.float64), each.size) for each in map(on_host, listed(preds)))


@register
class Torch(Loss):
    """`Loss` under another name."""

    def __init__(self, name: str = "torch", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)


@register
class Caffe(Loss):
    """`Loss` under another name."""

    def __init__(self, name: str = "caffe", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)
