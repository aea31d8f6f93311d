"""The softmax of `scale * x` along an axis, or with `log` its logarithm."""

import ndgrad._cpu.softmax  # noqa: F401
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.shapes import same_shape
from ndgrad._primitives import elementwise, reduce

_PARAMS = ("axis", "scale", "log")


def _grad_composed(head: NDArray, y: NDArray, axis: int, scale: float, log: bool) -> NDArray:
    if log:
        return (head - elementwise.exp(y) * reduce.sum(head, (axis,))) * scale
    return y * (head - reduce.sum(head * y, (axis,))) * scale


softmax = Primitive(
    "softmax",
    shape=same_shape,
    params=_PARAMS,
    vjp=dict(x=lambda g, out, axis, scale, log: softmax_grad(g, out, axis, scale, log)),
)
softmax_grad = Primitive(
    "softmax_grad", shape=same_shape, inputs=("head", "y"), params=_PARAMS, composition=_grad_composed
)
