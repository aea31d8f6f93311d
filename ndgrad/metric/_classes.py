"""Metrics of predicted classes."""

import math
from collections import Counter
from typing import Any

import numpy

from ndgrad._base.errors import InvalidValue, Mismatch
from ndgrad.metric._base import Host, Names, Summed, alias, register
from ndgrad.metric._pooled import Pooled, stated

Confusion = Counter[tuple[int, int]]  # by the true class and the predicted one


def _classes(label: Host, pred: Host, axis: int) -> tuple[Host, Host]:
    """The true and the predicted classes, flat. A `pred` that is not shaped like `label` holds scores."""
    scores = pred.shape != label.shape
    if scores and not (-pred.ndim <= axis < pred.ndim and pred.size == label.size * pred.shape[axis]):
        raise Mismatch(f"labels of shape {label.shape} do not fit predictions of {pred.shape} along axis {axis}")
    return label.astype(numpy.int64).ravel(), (pred.argmax(axis) if scores else pred).astype(numpy.int64).ravel()


def _confusion(true: Host, predicted: Host) -> Confusion:
    return Counter(zip(true.tolist(), predicted.tolist(), strict=True))


def _correlation(confusion: Confusion, undefined: float) -> float:
    """Matthews' coefficient for any number of classes, in exact integers until the last step."""
    true, predicted = Counter[int](), Counter[int]()
    for (row, column), count in confusion.items():
        true[row] += count
        predicted[column] += count
    size, right = confusion.total(), sum(confusion[each, each] for each in true)
    spread = math.prod(size**2 - sum(count**2 for count in side.values()) for side in (true, predicted))
    by_chance = sum(true[each] * predicted[each] for each in true)
    return (right * size - by_chance) / math.sqrt(spread) if spread else undefined


@register
@alias("acc")
class Accuracy(Summed):
    """The share of right classes. A prediction holds scores along `axis`, or classes if it is shaped like the label."""

    def __init__(
        self, axis: int = 1, name: str = "accuracy", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, axis=axis)
        self.axis = axis

    def _measure_pair(self, label: Host, pred: Host) -> tuple[Any, Any]:
        true, predicted = _classes(label, pred, self.axis)
        return numpy.count_nonzero(true == predicted), true.size


@register
@alias("top_k_accuracy", "top_k_acc")
class TopKAccuracy(Summed):
    """The share of rows whose label is among the `top_k` highest scores."""

    def __init__(
        self, top_k: int = 1, name: str = "top_k_accuracy", output_names: Names = None, label_names: Names = None
    ) -> None:
        if top_k < 1:
            raise InvalidValue(f"top_k must be at least 1, got {top_k}")
        super().__init__(name.removesuffix(f"_{top_k}") + f"_{top_k}", output_names, label_names, top_k=top_k)
        self.top_k = top_k

    def _measure_pair(self, label: Host, pred: Host) -> tuple[Any, Any]:
        if pred.ndim != 2 or label.size != len(pred):
            raise Mismatch(f"needs a row of scores for each label, got shapes {pred.shape} and {label.shape}")
        rest = max(pred.shape[1] - self.top_k, 0)
        best = numpy.argpartition(pred, rest, axis=1)[:, rest:]
        return numpy.count_nonzero(best == label.astype(numpy.int64).reshape(-1, 1)), label.size


class _Binary(Pooled):
    def _pool_of_pair(self, label: Host, pred: Host) -> Confusion:
        if pred.ndim < 2:
            raise Mismatch(f"{type(self).__name__} needs a score for each of two classes, got shape {pred.shape}")
        true, predicted = _classes(label.ravel(), pred, 1)
        if len(found := numpy.unique(true)) > 2:
            raise InvalidValue(f"{type(self).__name__} is for two classes, but the labels have {len(found)}")
        return _confusion((true == 1).astype(int), (predicted == 1).astype(int))

    def _instances_in(self, statistics: Confusion) -> int:
        return statistics.total()


@register
class F1(_Binary):
    """The harmonic mean of precision and recall for class 1, or 0 without a true positive."""

    def __init__(
        self, name: str = "f1", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)
        self._kwargs |= stated(average)

    def _score_of_pool(self, statistics: Confusion) -> float:
        return 2 * statistics[1, 1] / (2 * statistics[1, 1] + statistics[0, 1] + statistics[1, 0] or 1)


@register
class MCC(_Binary):
    """Matthews' correlation coefficient for two classes, or 0 where either side has only one."""

    def __init__(
        self, name: str = "mcc", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)
        self._kwargs |= stated(average)

    def _score_of_pool(self, statistics: Confusion) -> float:
        return _correlation(statistics, 0.0)


@register
class PCC(Pooled):
    """Matthews' coefficient for any number of classes, over all batches; NaN where either side has only one."""

    def __init__(
        self, name: str = "pcc", output_names: Names = None, label_names: Names = None, has_global_stats: bool = True
    ) -> None:
        super().__init__(name, output_names, label_names, "micro", has_global_stats=has_global_stats)

    def _pool_of_pair(self, label: Host, pred: Host) -> Confusion:
        return _confusion(*_classes(label, pred, 1))

    def _score_of_pool(self, statistics: Confusion) -> float:
        return _correlation(statistics, math.nan)
