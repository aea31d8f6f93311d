"""The primitive under the loss layers, whose gradient is prescribed and is not the derivative of their result."""

from ndgrad._core import views
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive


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
    vjp=dict(x=lambda g, slope, weighted: g * slope if weighted else slope, value=None, slope=None),
)
