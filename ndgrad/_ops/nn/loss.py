"""Loss layers. Each gives a prediction, and in backward the gradient of a loss in place of its own derivative.

Labels may have any dtype, and get a zero gradient. A class label is truncated. A negative one is left out, and one
past the last class is an error when the gradient is needed.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import frozen
from ndgrad._core.tape import is_training
from ndgrad._core.write import needs_gradient
from ndgrad._ops.definition import FIRST, Partial
from ndgrad._ops.nn.loss_terms import LABELLED, as_classes, is_left_out
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.checks import check_float, check_rank
from ndgrad._ops.shared.partial import size_of
from ndgrad._primitives import elementwise, index, reduce
from ndgrad._primitives import loss as prim
from ndgrad._primitives.layout import astype, broadcast_to, full, is_float, reshape, stop_gradient, widened
from ndgrad._primitives.softmax import softmax

Normalization = Literal["batch", "null", "valid"]

_WHOLE_FLOAT32 = 2**24  # float32 holds every integer up to here


def _with_slope(data: NDArray, value: NDArray, slope: Callable[[], NDArray], weighted: bool = False) -> NDArray:
    """`value` in the shape and dtype of `data`, whose gradient will be `slope()`. A prediction never calls that."""

    def fitted(x: NDArray) -> NDArray:
        return astype(x if x.shape == data.shape else reshape(x, data.shape), data.dtype)

    if not needs_gradient(data):
        return fitted(value)
    return prim.prescribe(data, fitted(value), fitted(slope()), weighted)


def _targets(label: NDArray, like: NDArray) -> NDArray:
    return reshape(astype(stop_gradient(label), like.dtype), like.shape)


def _check_label(label: NDArray, *shapes: Shape) -> None:
    if label.shape not in shapes:
        raise ValueError(f"label must have shape {' or '.join(map(str, dict.fromkeys(shapes)))}, got {label.shape}")


def _classes(label: NDArray, lines: NDArray) -> NDArray:
    """The label of each line along the middle axis of `lines`, in float64 unless it is floating-point already."""
    outer, count, inner = lines.shape
    if label.size != outer * inner:
        raise ValueError(
            f"each of the {outer} samples is one line of {count} classes, so a gradient needs a label of shape "
            f"{(outer,)}, got {label.shape}"
        )
    label = stop_gradient(label)
    return reshape(label if is_float(label) else astype(label, numpy.float64), (outer, 1, inner))


def _with_checked_classes(data: NDArray, classes: NDArray, count: int) -> NDArray:
    """An executor also records a prediction, whose labels may be anything. Outside training, backward checks them."""
    if is_training():
        as_classes(classes, count)
        return data
    return prim.checked_in_backward(data, functools.partial(as_classes, frozen(classes), count))


def _one_hot(classes: NDArray, lines: NDArray) -> NDArray:
    exact = lines.dtype if lines.shape[1] <= _WHOLE_FLOAT32 else numpy.float64
    positions = astype(index.positions(lines.shape, 1, lines), exact)
    return astype(elementwise.equal(astype(elementwise.trunc(classes), exact), positions), lines.dtype)


def _count(mask: NDArray) -> NDArray:
    """How many elements of `mask` are 1, but at least one."""
    return elementwise.maximum(reduce.sum(widened(mask), tuple(range(mask.ndim))), 1)


def _scaled(x: NDArray, scale: float, count: int = 1) -> NDArray:
    factor = scale / max(count, 1)
    return x if factor == 1 else x * factor


def _sample_size(data: NDArray) -> int:
    return math.prod(data.shape[1:])


def _softmax_lines(data: NDArray, label: NDArray, multi_output: bool, preserve_shape: bool) -> NDArray:
    """The data with its classes on the middle of three axes, after checking the label's shape."""
    check_rank(data, 2 if multi_output else 1)
    shape = data.shape
    if multi_output:
        batch, space = shape[0], shape[2:]
        _check_label(label, (batch, math.prod(space)), (batch, *space), (batch, 1, *space), shape)
        return reshape(widened(data), (batch, shape[1], math.prod(space)))
    if preserve_shape:
        _check_label(label, shape[:-1], shape)
        return reshape(widened(data), (math.prod(shape[:-1]), shape[-1], 1))
    # MXNet infers shape[:-1] here too, so a prediction has to accept it.
    _check_label(label, shape[:1], shape[:-1], shape)
    return reshape(widened(data), (shape[0], _sample_size(data), 1))


def _softmax_label_shape(p: Any, data: Partial) -> dict[str, Partial]:
    return dict(label=(data[0], size_of(data[2:])) if p.multi_output else data[:-1] or data)


@operator(
    "SoftmaxOutput",
    "Softmax",
    same_shape=FIRST,
    needs_head_grad=lambda p: p.out_grad,
    input_shapes=_softmax_label_shape,
    precision="wide",
    **LABELLED,
)
def softmax_output(
    data: NDArray,
    label: NDArray,
    grad_scale: float = 1,
    ignore_label: float = -1,
    multi_output: bool = False,
    use_ignore: bool = False,
    preserve_shape: bool = False,
    normalization: Normalization = "null",
    out_grad: bool = False,
    smooth_alpha: float = 0,
) -> NDArray:
    """The softmax of each sample, with the gradient of the cross-entropy, `grad_scale * (softmax - target)`.

    The softmax runs along axis 1 with `multi_output`, or else along the last axis with `preserve_shape`. `label`
    holds a class for each such line, or in the shape of `data` the target itself. `smooth_alpha` moves that share of
    the target evenly to the other classes. Lines with a negative label get no gradient, nor with `use_ignore` do those
    labelled `ignore_label`.

    'batch' divides the gradient by the number of lines, and 'valid' by that of the lines whose label is neither
    negative nor `ignore_label`. With class labels, `multi_output` and 'null' divide it by the number of lines in a
    sample. The head gradient is a factor only with `out_grad`.
    """
    check_float(data)
    if not 0 <= smooth_alpha <= 1:
        raise ValueError(f"smooth_alpha must be from 0 to 1, got {smooth_alpha}")
    p = softmax(_softmax_lines(data, label, multi_output, preserve_shape), 1, 1.0, False)
    outer, count, inner = p.shape

    def error(target: NDArray) -> NDArray:
        if not smooth_alpha:
            return p - target
        share = smooth_alpha / max(count - 1, 1)
        return p - (target * (1 - smooth_alpha - share) + share)

    def slope_for_distributions() -> NDArray:
        if use_ignore:
            raise ValueError("use_ignore needs class labels, but a label in the shape of data holds probabilities")
        return _scaled(error(_targets(label, p)), grad_scale, 1 if normalization == "null" else outer * inner)

    def without_ignored(classes: NDArray) -> NDArray:
        ignored = elementwise.equal(elementwise.trunc(classes), float(numpy.trunc(float(ignore_label))))
        return elementwise.where(ignored, -1, classes)

    if label.shape == data.shape or not needs_gradient(data):
        return _with_slope(data, p, slope_for_distributions, out_grad)
    classes = _classes(label, p)
    used = without_ignored(classes) if use_ignore else classes

    def slope_for_classes() -> NDArray:
        slope = elementwise.where(is_left_out(used, p), 0, error(_one_hot(used, p)))
        if normalization == "valid":
            return slope * (grad_scale / _count(1 - is_left_out(without_ignored(classes), p)))
        return _scaled(slope, grad_scale, inner if normalization == "null" else outer * inner)

    return _with_slope(_with_checked_classes(data, used, count), p, slope_for_classes, out_grad)


def _regression_label_shape(p: Any, data: Partial) -> dict[str, Partial]:
    return dict(label=data[:1] if data[1:] == (1,) else data)


def _regression(
    name: str, predict: Callable[[NDArray], NDArray], error: Callable[[NDArray, NDArray], NDArray], meaning: str
) -> None:
    def regression(data: NDArray, label: NDArray, grad_scale: float = 1) -> NDArray:
        check_float(data)
        check_rank(data, 1)
        if label.size != data.size or label.shape[:1] != data.shape[:1]:
            raise ValueError(f"label must have the first axis and the size of data, {data.shape}, got {label.shape}")
        y = predict(data)

        def slope() -> NDArray:
            wide = widened(y)
            return _scaled(error(wide, _targets(label, wide)), grad_scale, _sample_size(data))

        return _with_slope(data, y, slope)

    regression.__doc__ = f"{meaning}, times `grad_scale` over the size of a sample. The head gradient has no effect."
    operator(
        name,
        needs_head_grad=False,
        precision="wide",
        same_shape=FIRST,
        input_shapes=_regression_label_shape,
        **LABELLED,
    )(regression)


_regression("LinearRegressionOutput", lambda x: x, elementwise.subtract, "`data`, with the gradient `data - label`")
_regression(
    "LogisticRegressionOutput",
    lambda x: elementwise.sigmoid(widened(x)),
    elementwise.subtract,
    "`sigmoid(data)`, with the gradient `sigmoid(data) - label`",
)
_regression(
    "MAERegressionOutput",
    lambda x: x,
    lambda y, target: 2 * elementwise.greater(y, target) - 1,
    "`data`, with the gradient 1 where it exceeds `label` and -1 elsewhere",
)


@operator(
    "SVMOutput",
    same_shape=FIRST,
    needs_head_grad=False,
    input_shapes=lambda p, data: dict(label=data[:-1]),
    precision="wide",
    **LABELLED,
)
def svm_output(
    data: NDArray, label: NDArray, margin: float = 1, regularization_coefficient: float = 1, use_linear: bool = False
) -> NDArray:
    """`data`, with the gradient of a one-against-all squared hinge loss, or with `use_linear` of the plain hinge.

    The score of a sample's class should reach `margin`, and the others should stay below `-margin`.
    `regularization_coefficient` multiplies the gradient. The head gradient has no effect.
    """
    check_float(data)
    check_rank(data, 2)
    _check_label(label, data.shape[:1], data.shape[:-1])
    if not needs_gradient(data):
        return data
    scores = reshape(widened(data), (data.shape[0], _sample_size(data), 1))
    classes = _classes(label, scores)

    def slope() -> NDArray:
        away = 1 - 2 * _one_hot(classes, scores)
        shortfall = margin + away * scores
        pull = elementwise.greater(shortfall, 0) if use_linear else 2 * elementwise.relu(shortfall)
        return _scaled(elementwise.where(is_left_out(classes, scores), 0, away * pull), regularization_coefficient)

    return _with_slope(_with_checked_classes(data, classes, scores.shape[1]), data, slope)


@operator("MakeLoss", same_shape=FIRST, needs_head_grad=False, precision="wide")
def make_scaled_loss(
    data: NDArray, grad_scale: float = 1, valid_thresh: float = 0, normalization: Normalization = "null"
) -> NDArray:
    """`data`, with the gradient `grad_scale` whatever the head gradient is.

    'batch' divides that by the number of lines along the last axis, and 'valid' by the number of elements above
    `valid_thresh`.
    """
    check_float(data)

    def slope() -> NDArray:
        if normalization == "valid":
            count = _count(elementwise.greater(data, valid_thresh))
            return broadcast_to(astype(grad_scale / count, data.dtype), data.shape)
        lines = math.prod(data.shape[:-1]) if normalization == "batch" else 1
        return full(data.shape, grad_scale / max(lines, 1), data.dtype, data.context)

    return _with_slope(data, data, slope)


@operator(
    "make_loss",
    same_shape=FIRST,
    needs_head_grad=False,
    outputs=["loss"],
    precision="wide",
    refuses=("grad_scale", "normalization"),
)
def make_loss(data: NDArray) -> NDArray:
    """`data`, of any dtype, with the gradient 1 whatever the head gradient is."""
    return _with_slope(data, data, lambda: full(data.shape, 1, data.dtype, data.context))
