"""Operators whose gradient is chosen, and is not the derivative of their result."""

from ndgrad._core.array import NDArray
from ndgrad._ops.definition import FIRST
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.checks import check_float
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives.loss import prescribe


def _with_slope(data: NDArray, value: NDArray, slope: float) -> NDArray:
    return prescribe(data, value, layout.full(data.shape, slope, data.dtype, data.context), True)


@operator("_contrib_gradientmultiplier", "contrib.gradientmultiplier", same_shape=FIRST)
def gradientmultiplier(data: NDArray, scalar: float = 1, is_int: bool = True) -> NDArray:
    """`data`, whose gradient is multiplied by `scalar`. MXNet's files hold `is_int`, which has no effect there."""
    if scalar % 1:
        check_float(data)
    wide = layout.widened(data)  # float16 may not hold the slope
    return layout.astype(_with_slope(wide, wide, scalar), data.dtype)


@operator("_contrib_round_ste", "contrib.round_ste", same_shape=FIRST)
def round_ste(data: NDArray) -> NDArray:
    """`round`, through which the gradient passes unchanged."""
    return _with_slope(data, elementwise.round_away(data) if layout.is_float(data) else data, 1)


@operator("_contrib_sign_ste", "contrib.sign_ste", same_shape=FIRST)
def sign_ste(data: NDArray) -> NDArray:
    """`sign`, through which the gradient passes unchanged."""
    return _with_slope(data, elementwise.sign(data), 1)
