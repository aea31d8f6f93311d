"""The pieces that losses are made of, in which a term that is left out counts as 0 whatever it holds.

MXNet lacks the two operators, so a graph stores each as the nearest operator that it has; see `Definition.variant`.
"""

from typing import Any

from ndgrad._base.errors import InvalidIndex
from ndgrad._core.array import NDArray
from ndgrad._core.shapes import normalize_axis, with_length
from ndgrad._core.write import needs_gradient
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.partial import without_axis
from ndgrad._primitives import elementwise, index, layout

# The facts of a loss whose label may have a dtype of its own.
LABELLED: dict[str, Any] = dict(own_dtype=("label",), input_dtypes=lambda p, data: dict(label=data))


def as_classes(label: NDArray, count: int) -> NDArray:
    """The labels as an index, with class 0 in place of a negative one."""
    try:
        return index.as_index(label, count, "clip_below")
    except IndexError as error:
        raise InvalidIndex(f"a label must be one of {count} classes, or negative to be left out: {error}") from None


def is_left_out(label: NDArray, like: NDArray) -> NDArray:
    return layout.astype(elementwise.less(label, 0), like.dtype)


def at_labels(data: NDArray, label: NDArray, axis: int, keepdims: bool) -> NDArray:
    shape = data.shape
    axis = normalize_axis(axis, len(shape))
    kept, dropped = with_length(shape, axis, 1), shape[:axis] + shape[axis + 1 :]
    if label.shape != dropped and label.shape != kept:
        raise ValueError(f"the label must have shape {dropped} or {kept}, got {label.shape}")
    label = layout.reshape(label, kept)
    picked = elementwise.where(
        is_left_out(label, data), 0, index.take_along(data, as_classes(label, shape[axis]), axis)
    )
    return picked if keepdims else layout.reshape(picked, dropped or (1,))


@operator(
    "gluon._pick_label",
    input_shapes=lambda p, data: dict(index=without_axis(data, p.axis)),
    own_dtype=("index",),
    stored_as="pick",
    variant="label",
)
def pick_label(data: NDArray, index: NDArray, axis: int = -1, keepdims: bool = False) -> NDArray:
    """`pick` for class labels: a negative one gives 0, and one past the last class is an error."""
    return at_labels(data, index, axis, keepdims)


@operator("gluon._weigh", stored_as="broadcast_mul", variant="weigh", broadcasts=True)
def weigh(lhs: NDArray, rhs: NDArray) -> NDArray:
    """The terms `lhs` times the weights `rhs`. An infinite or NaN term of weight 0 is 0, in both gradients too."""
    if not layout.is_float(lhs):
        return elementwise.multiply(lhs, rhs)
    if not needs_gradient(rhs):
        return elementwise.multiply_no_nan(rhs, lhs)
    # A finite term stays, since it is the gradient of its weight.
    return elementwise.where(elementwise.logical_or(rhs, elementwise.is_finite(lhs)), lhs, 0) * rhs
