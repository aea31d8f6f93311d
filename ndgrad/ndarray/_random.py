"""The functions of `nd.random`. Their parameters are numbers or arrays, and `dtype` comes before `ctx`."""

from collections.abc import Callable
from typing import Any

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._ops.definition import Definition
from ndgrad._ops.drawing import RandomOperator
from ndgrad._ops.nd.random import Kind, Where
from ndgrad._ops.registry import OPERATORS
from ndgrad._ops.shared import distributions
from ndgrad._ops.shared.distributions import Value


class _Sampler(RandomOperator):
    """An operator that lives in this module, and not in the table behind `nd`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(Definition(name=f"random.{function.__name__}", body=function))

    def __reduce__(self) -> Any:
        return self.__name__


@_Sampler
def uniform(low: Value = 0, high: Value = 1, shape: Shape = (), dtype: Kind = None, ctx: Where = None) -> NDArray:
    """Uniform draws from `low` up to, but never at, `high`."""
    return distributions.uniform(low, high, shape, dtype, ctx)


@_Sampler
def normal(loc: Value = 0, scale: Value = 1, shape: Shape = (), dtype: Kind = None, ctx: Where = None) -> NDArray:
    """Normal draws with mean `loc` and standard deviation `scale`."""
    return distributions.normal(loc, scale, shape, dtype, ctx)


@_Sampler
def exponential(scale: Value = 1, shape: Shape = (), dtype: Kind = None, ctx: Where = None) -> NDArray:
    """Exponential draws with mean `scale`."""
    return distributions.exponential(scale, shape, dtype, ctx)


@_Sampler
def gamma(alpha: Value = 1, beta: Value = 1, shape: Shape = (), dtype: Kind = None, ctx: Where = None) -> NDArray:
    """Gamma draws with shape `alpha` and scale `beta`. Backward refuses to differentiate `alpha`."""
    return distributions.gamma(alpha, beta, shape, dtype, ctx)


@_Sampler
def poisson(lam: Value = 1, shape: Shape = (), dtype: Kind = None, ctx: Where = None) -> NDArray:
    """Poisson counts with mean `lam`."""
    return distributions.poisson(lam, shape, dtype, ctx)


@_Sampler
def negative_binomial(k: Value = 1, p: Value = 1, shape: Shape = (), dtype: Kind = None, ctx: Where = None) -> NDArray:
    """Counts of failures before `k` successes, each of which has probability `p`."""
    return distributions.negative_binomial(k, p, shape, dtype, ctx)


@_Sampler
def generalized_negative_binomial(
    mu: Value = 1, alpha: Value = 1, shape: Shape = (), dtype: Kind = None, ctx: Where = None
) -> NDArray:
    """Counts with mean `mu` and variance `mu + alpha * mu ** 2`."""
    return distributions.generalized_negative_binomial(mu, alpha, shape, dtype, ctx)


@_Sampler
def randint(low: int, high: int, shape: Shape = (), dtype: Kind = None, ctx: Where = None) -> NDArray:
    """Equally likely integers from `low` to `high - 1`, as int32 by default."""
    return distributions.randint(low, high, shape, dtype, ctx)


def randn(*shape: int, **kwargs: Any) -> NDArray:
    """`normal`, with the shape as separate arguments."""
    return normal(shape=shape, **kwargs)


def multinomial(
    data: NDArray, shape: Any = (), get_prob: bool = False, out: Any = None, dtype: Any = None, **kwargs: Any
) -> Any:
    """`sample_multinomial`, with `out` before `dtype`."""
    if dtype is not None:
        kwargs["dtype"] = dtype
    return OPERATORS["sample_multinomial"](data, shape, get_prob, out=out, **kwargs)
