"""The functions of `contrib` that only call operators, so that a graph holds nothing that MXNet lacks."""

import functools
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from ndgrad._base.errors import InvalidType, InvalidValue
from ndgrad._core.array import NDArray

_WRAPPERS: dict[str, Callable[..., Any]] = {}


def _wrapper(function: Callable[..., Any]) -> Callable[..., Any]:
    _WRAPPERS[function.__name__] = function
    return function


def wrappers_for(front_end: Any) -> dict[str, Callable[..., Any]]:
    """With `nd` or `sym` as their `F`."""
    bound: dict[str, Any] = {name: functools.partial(function, front_end) for name, function in _WRAPPERS.items()}
    for name, each in bound.items():
        each.__name__, each.__doc__ = name, each.func.__doc__
    return bound


@_wrapper
def isnan(F: Any, data: Any) -> Any:
    """1 where `data` is NaN and 0 elsewhere, in its dtype."""
    return F._internal._not_equal(data, data)


@_wrapper
def isfinite(F: Any, data: Any) -> Any:
    """1 where `data` is neither NaN nor infinite and 0 elsewhere, in its dtype."""
    return F.elemwise_sub(data, data) == 0  # an integer could not be compared with infinity


@_wrapper
def isinf(F: Any, data: Any) -> Any:
    """1 where `data` is infinite and 0 elsewhere, in its dtype."""
    return F._internal._equal(isnan(F, data), isfinite(F, data))


@_wrapper
def rand_zipfian(F: Any, true_classes: Any, num_sampled: int, range_max: int, ctx: Any = None) -> tuple[Any, Any, Any]:
    """Draw `num_sampled` classes below `range_max`, with repeats, and `k` in proportion to `log((k + 2) / (k + 1))`.

    Gives them as int64, and as float64 how often to expect each of `true_classes`, and each of those drawn.
    """
    if not all(each >= 1 and each % 1 == 0 for each in (num_sampled, range_max)):
        raise InvalidValue(
            f"rand_zipfian: num_sampled and range_max must be positive integers, got {num_sampled} and {range_max}"
        )
    total = math.log1p(range_max)

    def expected(classes: Any) -> Any:
        return F.log1p(1 / (F.cast(classes, "float64") + 1)) * (num_sampled / total)

    draws = F.random.uniform(0, total, shape=(num_sampled,), dtype="float64", ctx=ctx)
    drawn = F.cast(F.expm1(draws), "int64") % range_max  # rounding could reach the bound
    if isinstance(true_classes, NDArray):
        true_classes = true_classes.as_in_context(drawn.context)
    return drawn, expected(true_classes), expected(drawn)


def _scale_for(F: Any, weight: Any, scale: Any) -> Any:
    """`rescale_grad` as an input of the operator."""
    if not isinstance(weight, NDArray):
        return F.full((1,), scale) if isinstance(scale, numbers.Real) else scale
    if isinstance(scale, NDArray):
        return scale.as_in_context(weight.context)
    return F.full((1,), scale, ctx=weight.context, dtype="float64")


@_wrapper
def adamw_update(
    F: Any, weight: Any, grad: Any, mean: Any, var: Any, rescale_grad: Any, lr: float, eta: float, beta1: float = 0.9,
    beta2: float = 0.999, epsilon: float = 1e-8, wd: float = 0, clip_gradient: float = -1, out: Any = None,
    name: str | None = None, **kwargs: Any,
) -> Any:  # fmt: skip
    """`weight - eta * (lr * mean / (sqrt(var) + epsilon) + wd * weight)`, once the means have moved as in Adam.

    `rescale_grad` is a number or an array of one. If it is 0, infinite or NaN, nothing changes.
    """
    inputs = weight, grad, mean, var, _scale_for(F, weight, rescale_grad)
    kwargs.update(eta=eta, clip_gradient=clip_gradient, out=out, name=name)
    return F._internal._adamw_update(*inputs, lr, beta1, beta2, epsilon, wd, **kwargs)


@_wrapper
def mp_adamw_update(
    F: Any, weight: Any, grad: Any, mean: Any, var: Any, weight32: Any, rescale_grad: Any, lr: float, eta: float,
    beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8, wd: float = 0, clip_gradient: float = -1,
    out: Any = None, name: str | None = None, **kwargs: Any,
) -> Any:  # fmt: skip
    """`adamw_update` of the float32 copy `weight32`, in place. Gives that in the dtype of `weight`."""
    inputs = weight, grad, mean, var, weight32, _scale_for(F, weight, rescale_grad)
    kwargs.update(eta=eta, clip_gradient=clip_gradient, out=out, name=name)
    return F._internal._mp_adamw_update(*inputs, lr, beta1, beta2, epsilon, wd, **kwargs)


def _in_turn(who: str, *lists: Sequence[Any]) -> list[Any]:
    if not all(isinstance(each, list | tuple) for each in lists):
        raise InvalidType(f"{who}: the weights, gradients and states must be lists")
    if len({len(each) for each in lists}) > 1 or not lists[0]:
        raise InvalidValue(f"{who}: the lists must have one length, above 0, got {[len(each) for each in lists]}")
    return [each for group in zip(*lists, strict=True) for each in group]


@_wrapper
def multi_adamw_update(
    F: Any, weights: Any, grads: Any, mean: Any, var: Any, rescale_grad: Any, lrs: Any, wds: Any, etas: Any,
    out: Any = None, name: str | None = None, size: int = 0, **kwargs: Any,
) -> Any:  # fmt: skip
    """`adamw_update` of lists of arrays, with a rate, decay and `eta` for each weight."""
    inputs = *_in_turn("multi_adamw_update", weights, grads, mean, var), _scale_for(F, weights[0], rescale_grad)
    kwargs.update(lrs=lrs, wds=wds, etas=etas, num_weights=size or len(weights), out=out, name=name)
    return F._internal._multi_adamw_update(*inputs, **kwargs)


@_wrapper
def multi_mp_adamw_update(
    F: Any, weights: Any, grads: Any, mean: Any, var: Any, weights32: Any, rescale_grad: Any, lrs: Any, wds: Any,
    etas: Any, out: Any = None, name: str | None = None, size: int = 0, **kwargs: Any,
) -> Any:  # fmt: skip
    """`mp_adamw_update` of lists of arrays, with a rate, decay and `eta` for each weight."""
    inputs = _in_turn("multi_mp_adamw_update", weights, grads, mean, var, weights32)
    kwargs.update(lrs=lrs, wds=wds, etas=etas, num_weights=size or len(weights), out=out, name=name)
    return F._internal._multi_mp_adamw_update(*inputs, _scale_for(F, weights[0], rescale_grad), **kwargs)


@_wrapper
def multi_lamb_update(
    F: Any, weights: Any, grads: Any, mean: Any, var: Any, step_count: Any, lrs: Any, wds: Any, out: Any = None,
    num_tensors: int = 0, **kwargs: Any,
) -> Any:  # fmt: skip
    """Both phases of LAMB for lists of arrays, with a step number, rate and decay for each weight."""
    inputs = _in_turn("multi_lamb_update", weights, grads, mean, var)
    kwargs.update(step_count=step_count, learning_rates=lrs, wds=wds, num_tensors=num_tensors or len(weights), out=out)
    return F._internal._multi_lamb_update(*inputs, **kwargs)


@_wrapper
def multi_mp_lamb_update(
    F: Any, weights: Any, grads: Any, mean: Any, var: Any, weights32: Any, step_count: Any, lrs: Any, wds: Any,
    out: Any = None, num_tensors: int = 0, **kwargs: Any,
) -> Any:  # fmt: skip
    """`multi_lamb_update` of the float32 copies `weights32`, in place. Gives those in the dtypes of `weights`."""
    inputs = _in_turn("multi_mp_lamb_update", weights, grads, mean, var, weights32)
    kwargs.update(step_count=step_count, learning_rates=lrs, wds=wds, num_tensors=num_tensors or len(weights), out=out)
    return F._internal._multi_mp_lamb_update(*inputs, **kwargs)
