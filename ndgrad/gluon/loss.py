"""Losses. Unless one says otherwise, it gives a value for each sample: the mean over all axes but `batch_axis`.

The terms are first multiplied by the number `weight`, and by `sample_weight`, an array that broadcasts to them. A term
whose `sample_weight` is 0 has no loss and no gradient, even if it is infinite or NaN.
"""
# mypy: disable-error-code="override"

import math as _math
import numbers as _numbers
from typing import Any as _Any

from ndgrad import ndarray as _nd
from ndgrad._base.borrowed import borrow as _borrow
from ndgrad._base.checks import check_choice as _check_choice
from ndgrad._base.errors import InvalidType as _InvalidType
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._core.array import NDArray as _NDArray
from ndgrad._core.replay import Replayed as _Replayed
from ndgrad.gluon._hybrid import HybridBlock as _HybridBlock
from ndgrad.gluon._terms import pick_label as _pick_label
from ndgrad.gluon._terms import weigh as _weigh

_Tensor = _Any  # an NDArray or a Symbol


def _apply_weighting(F: _Any, loss: _Tensor, weight: _Any = None, sample_weight: _Tensor = None) -> _Tensor:
    """`loss` times the number `weight` and the array `sample_weight`, where they are given."""
    if weight is not None and not isinstance(weight, _numbers.Real):
        raise _InvalidType(f"weight must be a number, got {type(weight).__name__}; an array is a sample_weight")
    if sample_weight is not None:
        loss = _weigh(F, loss, sample_weight)
    return loss if weight is None or weight == 1 else loss * weight


def _reshape_like(F: _Any, x: _Tensor, y: _Tensor) -> _Tensor:
    """`x` in the shape of `y`."""
    return F.reshape_like(x, y)


def _softplus(F: _Any, x: _Tensor) -> _Tensor:
    # One operator: the usual stable sum of relu and abs has the wrong gradient at 0.
    return F.Activation(x, act_type="softrelu")


def _log_above(F: _Any, x: _Tensor, floor: float) -> _Tensor:
    """`log(x + floor)`, also in a dtype that rounds `floor` to zero."""
    x = x + floor
    if floor <= 0:
        return F.log(x)
    vanished = x == 0
    return F.log(x + vanished) + vanished * _math.log(floor)


def _divergence(F: _Any, probability: _Tensor, log_model: _Tensor) -> _Tensor:
    return _weigh(F, F.broadcast_sub(_log_above(F, probability, 1e-12), log_model), probability)


class Loss(_HybridBlock):
    """The base of losses. A subclass defines `hybrid_forward`, and finds its arguments in `_weight`, `_batch_axis`."""

    _settings: tuple[str, ...] = ("_weight", "_batch_axis")  # all the attributes that a loss of this module reads

    def __init__(self, weight: float | None, batch_axis: int, **kwargs: _Any) -> None:
        super().__init__(**kwargs)
        self._weight, self._batch_axis = weight, batch_axis

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_axis={self._batch_axis}, w={self._weight})"

    def forward(self, x: _Any, *args: _Any) -> _Any:
        if self._active or not isinstance(x, _NDArray) or not self._is_built_in():
            return super().forward(x, *args)
        return _replayed(type(self).__name__, tuple([getattr(self, name) for name in self._settings]), x, *args)

    def _is_built_in(self) -> bool:
        """Whether it is of this module, with no method replaced on it or on its class."""
        kind, own = type(self), vars(self)
        is_patched = "hybrid_forward" in own or "_per_sample" in own
        return not is_patched and _BUILT_IN.get(kind.__name__) == (kind, kind.hybrid_forward, kind._per_sample)

    def _per_sample(self, F: _Any, terms: _Tensor, sample_weight: _Tensor) -> _Tensor:
        terms = _apply_weighting(F, terms, self._weight, sample_weight)
        if isinstance(terms, _NDArray) and not terms.ndim:
            return terms
        return F.mean(terms, axis=self._batch_axis, exclude=True)


def _evaluate(name: str, settings: tuple[_Any, ...], *arrays: _Any) -> _Any:
    """One of `_BUILT_IN` as a function of its arguments alone."""
    kind = _BUILT_IN[name][0]
    loss = object.__new__(kind)
    vars(loss).update(zip(kind._settings, settings, strict=True))
    with arrays[0].context:
        return loss.hybrid_forward(_nd, *arrays)


_replayed = _Replayed(_evaluate)


class L2Loss(Loss):
    """Half the squared difference."""

    def __init__(self, weight: float | None = 1.0, batch_axis: int = 0, **kwargs: _Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(self, F: _Any, pred: _Tensor, label: _Tensor, sample_weight: _Tensor = None) -> _Tensor:
        return self._per_sample(F, F.square(pred - _reshape_like(F, label, pred)), sample_weight) * 0.5


class L1Loss(Loss):
    """The absolute difference, whose gradient at 0 is 0."""

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **kwargs: _Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(self, F: _Any, pred: _Tensor, label: _Tensor, sample_weight: _Tensor = None) -> _Tensor:
        return self._per_sample(F, F.abs(pred - _reshape_like(F, label, pred)), sample_weight)


class HuberLoss(Loss):
    """`d ** 2 / (2 * rho)` for a difference `d` within `rho`, and `abs(d) - rho / 2` beyond."""

    _settings = (*Loss._settings, "_rho")

    def __init__(self, rho: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: _Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        if not rho > 0:
            raise _InvalidValue(f"rho must be positive, got {rho!r}")
        self._rho = rho

    def hybrid_forward(self, F: _Any, pred: _Tensor, label: _Tensor, sample_weight: _Tensor = None) -> _Tensor:
        error = pred - _reshape_like(F, label, pred)
        inner = F.clip(error, -self._rho, self._rho)
        slope = inner if self._rho == 1 else inner / self._rho
        return self._per_sample(F, slope * (error - inner * 0.5), sample_weight)


class SigmoidBinaryCrossEntropyLoss(Loss):
    """Binary cross-entropy of logits, or with `from_sigmoid` of probabilities. `pos_weight` scales the positives."""

    _settings = (*Loss._settings, "_from_sigmoid")

    def __init__(
        self, from_sigmoid: bool = False, weight: float | None = None, batch_axis: int = 0, **kwargs: _Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_sigmoid = from_sigmoid

    def hybrid_forward(
        self, F: _Any, pred: _Tensor, label: _Tensor, sample_weight: _Tensor = None, pos_weight: _Tensor = None
    ) -> _Tensor:
        label = _reshape_like(F, label, pred)
        if self._from_sigmoid:
            if_true, if_false = -_log_above(F, pred, 1e-12), -_log_above(F, 1 - pred, 1e-12)
        else:
            if_true, if_false = _softplus(F, -pred), _softplus(F, pred)
        terms = _apply_weighting(F, _weigh(F, if_true, label), None, pos_weight) + _weigh(F, if_false, 1 - label)
        return self._per_sample(F, terms, sample_weight)


class LogisticLoss(Loss):
    """Binary cross-entropy of logits. The labels are 'signed' (-1 and 1) or 'binary' (0 and 1)."""

    _settings = (*Loss._settings, "_label_format")

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, label_format: str = "signed", **kwargs: _Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._label_format = _check_choice("label_format", label_format, "signed", "binary")

    def hybrid_forward(self, F: _Any, pred: _Tensor, label: _Tensor, sample_weight: _Tensor = None) -> _Tensor:
        label = _reshape_like(F, label, pred)
        true = (label + 1) * 0.5 if self._label_format == "signed" else label
        terms = _weigh(F, _softplus(F, -pred), true) + _weigh(F, _softplus(F, pred), 1 - true)
        return self._per_sample(F, terms, sample_weight)


class SoftmaxCrossEntropyLoss(Loss):
    """Cross-entropy of the softmax along `axis`. With `from_logits`, `pred` holds log-probabilities already.

    A label is a class's number, or without `sparse_label` a distribution over the classes. A negative number is left
    out: its term is 0. One past the last class is an error.
    """

    _settings = (*Loss._settings, "_axis", "_sparse_label", "_from_logits")

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: _Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._axis, self._sparse_label, self._from_logits = axis, sparse_label, from_logits

    def hybrid_forward(self, F: _Any, pred: _Tensor, label: _Tensor, sample_weight: _Tensor = None) -> _Tensor:
        logs = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        if self._sparse_label:
            likelihood = _pick_label(logs, label, self._axis)
        else:
            likelihood = F.sum(_weigh(F, logs, _reshape_like(F, label, logs)), axis=self._axis, keepdims=True)
        return self._per_sample(F, -likelihood, sample_weight)


class KLDivLoss(Loss):
    """Each sample's sum, not mean, of `label * (log(label) - pred)`.

    `pred` holds log-probabilities; without `from_logits`, it gets a log-softmax along `axis` first.
    """

    _settings = (*Loss._settings, "_from_logits", "_axis")

    def __init__(
        self, from_logits: bool = True, axis: int = -1, weight: float | None = None, batch_axis: int = 0, **kwargs: _Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._axis = from_logits, axis

    def hybrid_forward(self, F: _Any, pred: _Tensor, label: _Tensor, sample_weight: _Tensor = None) -> _Tensor:
        logs = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        terms = _apply_weighting(F, _divergence(F, label, logs), self._weight, sample_weight)
        return F.sum(terms, axis=self._batch_axis, exclude=True)


class CTCLoss(Loss):
    """Connectionist temporal classification of logits. The last class is the blank, and -1 pads a label.

    In the layouts, N is the batch, T is time and C is the class. An impossible label has an infinite loss, and no
    gradient.
    """

    _settings = (*Loss._settings, "_layout", "_label_layout")

    def __init__(
        self, layout: str = "NTC", label_layout: str = "NT", weight: float | None = None, **kwargs: _Any
    ) -> None:
        self._layout = _check_choice("layout", layout, "NTC", "TNC")
        self._label_layout = _check_choice("label_layout", label_layout, "NT", "TN")
        super().__init__(weight, label_layout.index("N"), **kwargs)

    def hybrid_forward(
        self,
        F: _Any,
        pred: _Tensor,
        label: _Tensor,
        pred_lengths: _Tensor = None,
        label_lengths: _Tensor = None,
        sample_weight: _Tensor = None,
    ) -> _Tensor:
        given = dict(data_lengths=pred_lengths, label_lengths=label_lengths)
        lengths = {name: each for name, each in given.items() if each is not None}
        loss = F.CTCLoss(
            pred if self._layout == "TNC" else F.swapaxes(pred, 0, 1),
            label if self._label_layout == "NT" else F.swapaxes(label, 0, 1),
            blank_label="last",
            **lengths,
            **{f"use_{name}": True for name in lengths},
        )
        return _apply_weighting(F, loss, self._weight, None if sample_weight is None else F.reshape(sample_weight, -1))


class _MarginLoss(Loss):
    _settings = (*Loss._settings, "_margin")

    def __init__(self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: _Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def _shortfall(self, F: _Any, pred: _Tensor, label: _Tensor) -> _Tensor:
        return F.relu(self._margin - pred * _reshape_like(F, label, pred))


class HingeLoss(_MarginLoss):
    """`max(0, margin - pred * label)`, for labels of -1 and 1. The gradient on the margin is 0."""

    def hybrid_forward(self, F: _Any, pred: _Tensor, label: _Tensor, sample_weight: _Tensor = None) -> _Tensor:
        return self._per_sample(F, self._shortfall(F, pred, label), sample_weight)


class SquaredHingeLoss(_MarginLoss):
    """`max(0, margin - pred * label) ** 2`, for labels of -1 and 1."""

    def hybrid_forward(self, F: _Any, pred: _Tensor, label: _Tensor, sample_weight: _Tensor = None) -> _Tensor:
        return self._per_sample(F, F.square(self._shortfall(F, pred, label)), sample_weight)


class TripletLoss(_MarginLoss):
    """How much nearer `pred` must come to `positive` to beat `negative` by `margin`, in squared distances."""

    def hybrid_forward(self, F: _Any, pred: _Tensor, positive: _Tensor, negative: _Tensor) -> _Tensor:
        near, far = (F.square(pred - _reshape_like(F, each, pred)) for each in (positive, negative))
        excess = F.sum(near - far, axis=self._batch_axis, exclude=True)
        return _apply_weighting(F, F.relu(excess + self._margin), self._weight)


class PoissonNLLLoss(Loss):
    """The negative log-likelihood of counts, as one mean over the whole batch.

    `pred` is the rate's logarithm, or without `from_logits` the rate. `compute_full` adds Stirling's approximation
    of `log(target!)`.
    """

    _settings = (*Loss._settings, "_from_logits", "_compute_full")

    def __init__(
        self,
        weight: float | None = None,
        from_logits: bool = True,
        batch_axis: int = 0,
        compute_full: bool = False,
        **kwargs: _Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._compute_full = from_logits, compute_full

    def hybrid_forward(
        self, F: _Any, pred: _Tensor, target: _Tensor, sample_weight: _Tensor = None, epsilon: float = 1e-08
    ) -> _Tensor:
        target = _reshape_like(F, target, pred)
        rate, log_rate = (F.exp(pred), pred) if self._from_logits else (pred, _log_above(F, pred, epsilon))
        terms = rate - _weigh(F, log_rate, target)
        if self._compute_full:
            count = F.maximum(target, 1)  # the logarithm of a masked 0 would still spread NaN
            terms = terms + (target > 1) * ((count + 0.5) * F.log(count) - count + _math.log(2 * _math.pi) / 2)
        return F.mean(_apply_weighting(F, terms, self._weight, sample_weight))


class CosineEmbeddingLoss(Loss):
    """A column with `1 - cos` for a pair labelled 1, and `max(0, cos - margin)` for one labelled -1.

    The vectors lie along the last axis. A zero vector has a cosine of 0, and counts as of length 1 in the gradient.
    """

    _settings = (*Loss._settings, "_margin")

    def __init__(self, weight: float | None = None, batch_axis: int = 0, margin: float = 0, **kwargs: _Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(
        self, F: _Any, input1: _Tensor, input2: _Tensor, label: _Tensor, sample_weight: _Tensor = None
    ) -> _Tensor:
        def direction(vectors: _Tensor) -> _Tensor:
            # With the greatest element at 1, the length cannot overflow.
            peak = F.BlockGrad(F.max(F.abs(vectors), axis=-1, keepdims=True))
            vectors = F.broadcast_div(vectors, peak + (peak == 0))
            length = F.norm(vectors, axis=-1, keepdims=True)
            return F.broadcast_div(vectors, length + (length == 0))

        def column(values: _Tensor) -> _Tensor:
            return None if values is None else F.reshape(values, (-1, 1))

        cosine = column(F.sum(direction(_reshape_like(F, input1, input2)) * direction(input2), axis=-1))
        alike, unlike = (F.logical_not(column(label) - each) for each in (1, -1))  # == would give bools under np
        loss = _weigh(F, 1 - cosine, alike) + _weigh(F, F.relu(cosine - self._margin), unlike)
        return _apply_weighting(F, loss, self._weight, column(sample_weight))


class SDMLLoss(Loss):
    """Smoothed deep metric learning: each row of `x1` should be nearer to the same row of `x2` than to the others.

    It is the divergence of a softmax over negated squared distances from a target that spreads
    `smoothing_parameter` over the other rows.
    """

    _settings = (*Loss._settings, "smoothing_parameter")

    def __init__(
        self, smoothing_parameter: float = 0.3, weight: float | None = 1.0, batch_axis: int = 0, **kwargs: _Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self.smoothing_parameter = smoothing_parameter

    def hybrid_forward(self, F: _Any, x1: _Tensor, x2: _Tensor) -> _Tensor:
        x2 = _reshape_like(F, x2, x1)
        if self._batch_axis:
            x1, x2 = (F.swapaxes(each, 0, self._batch_axis) for each in (x1, x2))
        gaps = F.broadcast_sub(F.expand_dims(F.flatten(x1), 1), F.expand_dims(F.flatten(x2), 0))
        logs = F.log_softmax(-F.sum(F.square(gaps), axis=2), axis=1)
        same = F.diag(F.diag(F.ones_like(logs)))
        others = F.broadcast_div(1 - same, F.maximum(F.sum(1 - same, axis=1, keepdims=True), 1))
        target = same * (1 - self.smoothing_parameter) + others * self.smoothing_parameter
        return _apply_weighting(F, F.sum(_divergence(F, target, logs), axis=1), self._weight)


SigmoidBCELoss = SigmoidBinaryCrossEntropyLoss
SoftmaxCELoss = SoftmaxCrossEntropyLoss
_BUILT_IN = {
    kind.__name__: (kind, kind.hybrid_forward, kind._per_sample)
    for kind in list(globals().values())
    if isinstance(kind, type) and issubclass(kind, Loss)
}

_borrow(globals(), "HybridBlock is_np_array ndarray")
