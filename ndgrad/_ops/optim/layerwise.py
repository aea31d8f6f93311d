"""What the steps that need a norm or a mean work out before their last fused pass."""

import math
from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._ops.optim import rules
from ndgrad._ops.optim.states import keep, stepped
from ndgrad._ops.stepping import check_step
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import reduce
from ndgrad._primitives.layout import broadcast_to, reshape, widened


def norm_of(x: NDArray) -> NDArray:
    """A 0-d array, which stays on the device."""
    return reshape(reduce.norm(reshape(widened(x), (x.size,)), (0,)), ())


def lamb_direction(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, wd: float, rescale: float, clip: float, beta1: float,
    beta2: float, epsilon: float, t: int | None,
) -> NDArray:  # fmt: skip
    """It moves the means. With a `t` of None, their bias is not corrected."""
    corrections = (1, 1) if t is None else (rules.bias_correction(beta1, t), rules.bias_correction(beta2, t))
    settings = wd, rescale, clip, beta1, beta2, epsilon, *corrections
    return stepped(rules.lamb_direction, weight, grad, None, (mean, var), settings, False, (var, epsilon))


def lamb_step(weight: NDArray, direction: NDArray, lr: float, lower: float, upper: float, in_place: bool) -> NDArray:
    settings = lr, norm_of(weight), norm_of(direction), lower, upper
    return rules.lamb_step.step(weight, direction, None, (), settings, in_place)


def lars_trust(weight_norm: Any, grad_norm: Any, wd: Any, eta: float, eps: float) -> Any:
    """The factor of a layer's rate, for numbers or arrays of them. It holds only where neither norm is zero."""
    return eta * weight_norm / (grad_norm + wd * weight_norm + eps)


def lbsgd_trust(weight_norm: float, grad_norm: float, wd: float) -> float:
    return min(max(math.sqrt(weight_norm**2 / (grad_norm**2 + wd * weight_norm**2 + 1e-18)), 0.01), 100)


def row_divisors(
    weight: NDArray, grad: NDArray, history: NDArray, rescale: float, clip: float, epsilon: float
) -> NDArray:
    """Those of GroupAdaGrad's step, shaped like the weight. It adds to the `history`."""
    check_step(weight, grad, (), False)
    if weight.ndim != 2 or history.shape not in (weight.shape[:1], (weight.shape[0], 1)):
        shapes = f"{weight.shape} and {history.shape}"
        raise ValueError(f"needs a matrix, and a history of one value a row, got shapes {shapes}")
    wide = widened(grad)
    squares = rules.squared_slope.step(wide, wide, None, (), (rescale, clip), False)
    total = widened(history) + reshape(reduce.mean(squares, (1,)), history.shape)
    keep([(history, total)], (history, abs(epsilon) ** 0.5))
    return broadcast_to(prim.sqrt(reshape(total, (weight.shape[0], 1)) + epsilon), weight.shape)
