"""Scores that accumulate over batches. The totals are Python numbers, computed on the host in float64."""

from ndgrad import ndarray
from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.metric._base import (
    CompositeEvalMetric,
    CustomMetric,
    EvalMetric,
    alias,
    check_label_shapes,
    create,
    np,
    register,
)
from ndgrad.metric._classes import F1, MCC, PCC, Accuracy, TopKAccuracy
from ndgrad.metric._likelihoods import CrossEntropy, NegativeLogLikelihood, Perplexity
from ndgrad.metric._values import MAE, MSE, RMSE, Caffe, Loss, PearsonCorrelation, Torch

__all__ = ["F1", "MAE", "MCC", "MSE", "PCC", "RMSE", "Accuracy", "Caffe", "CompositeEvalMetric", "CrossEntropy"]
__all__ += ["CustomMetric", "EvalMetric", "Loss", "NegativeLogLikelihood", "PearsonCorrelation", "Perplexity"]
__all__ += ["TopKAccuracy", "Torch", "alias", "check_label_shapes", "create", "ndarray", "np", "register"]

_borrow(globals(), "registry")
