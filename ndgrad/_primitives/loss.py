"""The primitives under the loss layers, whose gradient is prescribed and is not the derivative of their result."""

from collections.abc import Callable

from ndgrad._core import views
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._primitives.elementwise import multiply_no_nan


def _passed_on(x: NDArray, value: NDArray, slope: NDArray, weighted: bool) -> NDArray:
    if slope.shape != x.shape or value.shape != x.shape:
        raise ValueError(f"a value of shape {value.shape} and a slope of shape {slope.shape} do not fit {x.shape}")
    return views.reshaped(value, value.shape)


# Gives `value`, and hands `x` the gradient `slope`, times the head gradient if `weighted`.
# Higher derivatives follow the history of `slope`.
prescribe = Primitive(
    "prescribe",
    view=_passed_on,
    params=("weighted",),
    vjp=dict(x=lambda g, slope, weighted: multiply_no_nan(g, slope) if weighted else slope, value=None, slope=None),
)


def _checked_vjp(g: NDArray, check: Callable[[], object]) -> NDArray:
    check()
    return g


# Gives `x`. Backward calls `check`, which may raise.
checked_in_backward = Primitive(
    "checked_in_backward",
    view=lambda x, check: views.reshaped(x, x.shape),
    params=("check",),
    vjp=dict(x=_checked_vjp),
    linear=True,
)
