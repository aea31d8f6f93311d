"""Activation functions. At 0, the leaky ones have the slope of their negative side."""

from collections.abc import Callable
from typing import Any, Literal

from ndgrad._core.array import NDArray
from ndgrad._core.tape import is_training
from ndgrad._ops.definition import FIRST, Settings, WideIf
from ndgrad._ops.drawing import random_operator
from ndgrad._ops.registry import operator
from ndgrad._ops.shared import distributions
from ndgrad._ops.shared.checks import check_float
from ndgrad._primitives import elementwise, layout

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805

_ACTIVATIONS: dict[str, Callable[[NDArray], NDArray]] = {
    "relu": elementwise.relu,
    "sigmoid": elementwise.sigmoid,
    "tanh": elementwise.tanh,
    "softrelu": elementwise.softplus,
    "softsign": elementwise.softsign,
}


@operator("Activation", npx="activation", same_shape=FIRST, precision=WideIf("act_type", ("sigmoid", "softrelu")))
def activation(data: NDArray, act_type: Literal["relu", "sigmoid", "softrelu", "softsign", "tanh"]) -> NDArray:
    """Apply the function `act_type` to each element. 'softrelu' is `log(1 + exp(data))`."""
    check_float(data)
    return _ACTIVATIONS[act_type](data)


@operator("softsign", same_shape=FIRST)
def softsign(data: NDArray) -> NDArray:
    """`data / (1 + abs(data))`, which for integers truncates to 0."""
    return elementwise.softsign(data) if layout.is_float(data) else layout.full(data.shape, 0, data.dtype, data.context)


@operator("hard_sigmoid", same_shape=FIRST)
def hard_sigmoid(data: NDArray, alpha: float = 0.2, beta: float = 0.5) -> NDArray:
    """`alpha * data + beta`, clipped to [0, 1]. The gradient at both corners is 0."""
    check_float(data)
    return layout.astype(elementwise.saturate(layout.widened(data) * alpha + beta), data.dtype)


def _leaky(x: NDArray, slope: NDArray | float) -> NDArray:
    if not isinstance(slope, NDArray) and slope == 0:
        return elementwise.relu(x)  # the product would turn -inf into NaN
    return elementwise.leaky(x, slope)


def _elu(x: NDArray, alpha: float) -> NDArray:
    # The exponential never sees a positive number, whose overflow would make the gradient 0 * inf.
    return elementwise.relu(x) + elementwise.expm1(elementwise.minimum(x, 0)) * alpha


def _slopes(data: NDArray, gamma: NDArray) -> NDArray:
    """`gamma` ready to broadcast: a vector lies along axis 1, and any other shape starts at axis 0."""
    shape = (1, *gamma.shape) if gamma.ndim == 1 < data.ndim else gamma.shape
    shape += (1,) * (data.ndim - len(shape))
    if len(shape) != data.ndim or any(ours not in (1, theirs) for ours, theirs in zip(shape, data.shape, strict=True)):
        raise ValueError(f"gamma of shape {gamma.shape} does not fit data of shape {data.shape}")
    if gamma.dtype is not data.dtype:
        raise TypeError(f"gamma must be {data.dtype.__name__}, got {gamma.dtype.__name__}")
    return layout.reshape(layout.widened(gamma), shape)


def _random_slopes(x: NDArray, low: float, high: float) -> NDArray | float:
    if not low <= high:
        raise ValueError(f"lower_bound {low} must not exceed upper_bound {high}")
    if not is_training():
        return (low + high) / 2
    return layout.reshape(distributions.uniform(low, high, (x.size,), x.dtype, x.context), x.shape)


def _in_mode(p: Any, training: bool) -> Settings | None:
    if p.act_type != "rrelu":
        return {}
    return None if training else dict(act_type="leaky", slope=(p.lower_bound + p.upper_bound) / 2)


@random_operator(
    "LeakyReLU",
    npx="leaky_relu",
    precision=WideIf("act_type", ("elu", "selu")),
    same_shape=FIRST,
    in_mode=_in_mode,
    optional=dict(gamma=lambda p: p.act_type == "prelu"),
    initializers=dict(gamma='["Constant", {"value": 0.25}]'),
    input_shapes=lambda p, data: dict(gamma=data[1:2] or data),
)
def leaky_relu(
    data: NDArray,
    gamma: NDArray | None = None,
    act_type: Literal["elu", "gelu", "leaky", "prelu", "rrelu", "selu"] = "leaky",
    slope: float = 0.25,
    lower_bound: float = 0.125,
    upper_bound: float = 0.334,
) -> NDArray:
    """A rectifier that lets some of each negative element through.

    'leaky' multiplies it by `slope`, and 'prelu' by `gamma`. 'rrelu' draws each factor between the bounds in
    training, and otherwise takes their mean. 'elu' gives `slope * expm1(data)`, and 'selu' is a scaled 'elu'.
    'gelu' multiplies every element by the normal distribution function.
    """
    check_float(data)
    if (act_type == "prelu") != (gamma is not None):
        raise ValueError("gamma and act_type='prelu' must be given together")
    x = data if act_type in ("gelu", "leaky") else layout.widened(data)  # each of those is one formula
    if gamma is not None:
        result = _leaky(x, _slopes(data, gamma))
    elif act_type == "leaky":
        result = _leaky(x, slope)
    elif act_type == "rrelu":
        result = _leaky(x, _random_slopes(x, lower_bound, upper_bound))
    elif act_type == "gelu":
        result = elementwise.gelu(x)
    else:
        result = _elu(x, slope) if act_type == "elu" else _elu(x, _SELU_ALPHA) * _SELU_SCALE
    return layout.astype(result, data.dtype)
