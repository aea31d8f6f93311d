"""Metrics of the probability that a prediction gives to the true class."""

import math
from typing import Any

import numpy

from ndgrad._base.errors import InvalidIndex, Mismatch
from ndgrad.metric._base import Host, Names, Summed, alias, register


def _chances(label: Host, pred: Host, axis: int, ignored: int | None = None) -> Host:
    """The probabilities of the labels that are not `ignored`."""
    if not -pred.ndim <= axis < pred.ndim or pred.size != label.size * pred.shape[axis]:
        raise Mismatch(f"labels of shape {label.shape} do not fit predictions of {pred.shape} along axis {axis}")
    classes, flat = pred.shape[axis], label.ravel().astype(numpy.float64)
    rows = numpy.arange(flat.size) if ignored is None else numpy.flatnonzero(flat != ignored)
    kept = flat[rows]
    if (outside := kept[~((kept >= 0) & (kept < classes))]).size:
        raise InvalidIndex(f"the label {outside[0]:g} is not a class from 0 to {classes - 1}")
    table = numpy.moveaxis(pred, axis, -1).reshape(flat.size, classes)
    return table[rows, kept.astype(numpy.int64)].astype(numpy.float64)


class _NegativeLog(Summed):
    def __init__(self, eps: float, name: str, output_names: Names, label_names: Names) -> None:
        super().__init__(name, output_names, label_names, eps=eps)
        self.eps = eps

    def _measure_pair(self, label: Host, pred: Host) -> tuple[Any, Any]:
        return -numpy.log(_chances(label, pred, 1) + self.eps).sum(), label.size


@register
@alias("ce")
class CrossEntropy(_NegativeLog):
    """The mean of `-log(p + eps)`, with the classes along axis 1."""

    def __init__(
        self, eps: float = 1e-12, name: str = "cross-entropy", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


@register
@alias("nll_loss")
class NegativeLogLikelihood(_NegativeLog):
    """`CrossEntropy` under another name."""

    def __init__(
        self, eps: float = 1e-12, name: str = "nll-loss", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


@register
class Perplexity(Summed):
    """The exponential of the mean of `-log(max(p, 1e-10))`, over the labels other than `ignore_label`."""

    def __init__(
        self,
        ignore_label: int | None,
        axis: int = -1,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, ignore_label=ignore_label)
        self.ignore_label, self.axis = ignore_label, axis
        if axis != -1:
            self._kwargs["axis"] = axis

    def _measure_pair(self, label: Host, pred: Host) -> tuple[Any, Any]:
        chances = _chances(label, pred, self.axis, self.ignore_label)
        return -numpy.log(numpy.maximum(chances, 1e-10)).sum(), chances.size

    def _score_of_totals(self, total: float, count: int) -> float:
        return math.exp(super()._score_of_totals(total, count))
