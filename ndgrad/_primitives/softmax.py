"""The softmax of `scale * x` along an axis, or with `log` its logarithm."""

import math

import ndgrad._cpu.softmax  # noqa: F401
from ndgrad._core.array import NDArray
from ndgrad._core.device import device_of
from ndgrad._core.dispatch import Primitive
from ndgrad._core.shapes import same_shape
from ndgrad._primitives import elementwise, index, layout, reduce
from ndgrad._primitives.elementwise import multiply_no_nan

_PARAMS = ("axis", "scale", "log")


def _grad_composed(head: NDArray, y: NDArray, axis: int, scale: float, log: bool) -> NDArray:
    if log:
        # A NaN line that is used stays NaN, even if its head adds up to 0.
        total = reduce.sum(multiply_no_nan(head, elementwise.where(elementwise.equal(y, y), 1, y)), (axis,))
        return (head - multiply_no_nan(total, elementwise.exp(y))) * scale
    return multiply_no_nan(head - reduce.sum(multiply_no_nan(head, y), (axis,)), y) * scale


softmax = Primitive(
    "softmax",
    shape=same_shape,
    params=_PARAMS,
    vjp=dict(x=lambda g, out, axis, scale, log: softmax_grad(g, out, axis, scale, log)),
    uses=dict(x=reduce.whole_lines),
)
softmax_grad = Primitive(
    "softmax_grad", shape=same_shape, inputs=("head", "y"), params=_PARAMS, composition=_grad_composed
)


def softmax_within(x: NDArray, ends: NDArray, axis: int, scale: float) -> NDArray:
    """The softmax of the first `ends` elements of each line, and zeros after them. `ends` is int64, and broadcasts."""
    inside = layout.cast(elementwise.less(index.positions(x.shape, axis, x), ends), x.dtype)
    # Zeros stand in for the logits of an empty line, which keeps NaN out of its derivatives.
    masked = elementwise.where(layout.cast(ends, x.dtype), math.copysign(math.inf, -scale), 0)
    out = elementwise.where(inside, softmax(elementwise.where(inside, x, masked), axis, scale, False), 0)
    # The compiler takes this as one step of attention, which then needs no mask as large as `x`.
    observer = getattr(device_of(x.context), "observer", None)
    return observer(softmax_within, (x, ends, axis, scale), out) if observer else out
