"""The continuous distributions. A draw is a formula of noise and parameters, so its gradient reaches them.

As in MXNet, the result is float32 unless `dtype` says otherwise, whatever the parameters are.
"""

from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._ops.np.promotion import Operand
from ndgrad._ops.np.sampling import (
    Draw,
    Kind,
    Size,
    Where,
    common_shape,
    draw_node,
    float_result,
    sampler,
    undifferentiable,
)
from ndgrad._ops.shared import distributions
from ndgrad._ops.shared.distributions import FINITE, NOT_NEGATIVE, POSITIVE, checked
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives.elementwise import exp, expm1, log

# MXNet's node also gives the noise, as a hidden output.
_WITH_NOISE: dict[str, Any] = dict(outputs=["output0"], outputs_in_mxnet=2)


@sampler("uniform", stored=[draw_node("_npi_uniform", "low high", typed=True)])
def uniform(
    low: Operand = 0.0, high: Operand = 1.0, size: Size = None, dtype: Kind = None, ctx: Where = None
) -> NDArray:
    """Uniform draws from `low` towards, but never at, `high`."""
    draw = Draw(size, dtype, ctx, low, high)
    start, stop = draw.values
    width = stop - start if isinstance(low, NDArray) or isinstance(high, NDArray) else high - low
    try:
        width = checked("high - low", width, FINITE)
    except ValueError as error:
        raise OverflowError(error) from None
    if not isinstance(width, NDArray):
        ends = (low, high) if width >= 0 else (-low, -high)
        values = layout.reshape(distributions.uniform(*ends, draw.shape, draw.dtype, draw.context), draw.shape)
        return values if width >= 0 else -values
    values, first, end = map(draw.result, (draw.uniform() * width + start, start, stop))
    # What rounds to `high` wraps round to `low`. An empty range keeps the gradient of the plain formula.
    direction = elementwise.sign(end - first)
    reached = elementwise.greater_equal(values * direction, end * direction)
    return elementwise.where(elementwise.logical_and(reached, direction), first, values)


@sampler("normal", **_WITH_NOISE, stored=[draw_node("_npi_normal", "loc scale", typed=True)])
def normal(
    loc: Operand = 0.0, scale: Operand = 1.0, size: Size = None, dtype: Kind = None, ctx: Where = None
) -> NDArray:
    """Normal draws with mean `loc` and standard deviation `scale`."""
    draw = Draw(size, dtype, ctx, loc, checked("scale", scale, NOT_NEGATIVE))
    if isinstance(loc, NDArray) or isinstance(scale, NDArray):
        return draw.result(draw.normal() * draw.values[1] + draw.values[0])
    return draw.direct("normal", loc, scale)


def _as_uniform(np: Any, p: Any) -> Any:
    return np.random.uniform(0, 1, getattr(p, "size", None), p.dtype)


def _as_normal(np: Any, p: Any) -> Any:
    return np.random.normal(0, 1, getattr(p, "size", None), p.dtype)


@sampler("random", "random_sample", rewrite=_as_uniform)
def random(size: Size = None, dtype: Kind = None, ctx: Where = None) -> NDArray:
    """Uniform draws from [0, 1)."""
    return uniform(0, 1, size, dtype, ctx)


@sampler("standard_normal", rewrite=_as_normal)
def standard_normal(size: Size = None, dtype: Kind = None, ctx: Where = None) -> NDArray:
    """Normal draws with mean 0 and standard deviation 1."""
    return normal(0, 1, size, dtype, ctx)


@sampler("rand", rewrite=_as_uniform)
def rand(*size: int, dtype: Kind = None, ctx: Where = None) -> NDArray:
    """`random`, with each length as an argument."""
    return random(size, dtype, ctx)


@sampler("randn", rewrite=_as_normal)
def randn(*size: int, dtype: Kind = None, ctx: Where = None) -> NDArray:
    """`standard_normal`, with each length as an argument."""
    return standard_normal(size, dtype, ctx)


@sampler(
    "uniform_n", module="npx.random", stored=[draw_node("_npi_uniform_n", "low high", typed=True, size="batch_shape")]
)
def uniform_n(
    low: Operand = 0.0, high: Operand = 1.0, batch_shape: Size = None, dtype: Kind = None, ctx: Where = None
) -> NDArray:
    """`np.random.uniform`, with `batch_shape` put before the shape of the parameters."""
    return uniform(low, high, (batch_shape or ()) + common_shape(low, high), dtype, ctx)


@sampler(
    "normal_n",
    module="npx.random",
    **_WITH_NOISE,
    stored=[draw_node("_npi_normal_n", "loc scale", typed=True, size="batch_shape")],
)
def normal_n(
    loc: Operand = 0.0, scale: Operand = 1.0, batch_shape: Size = None, dtype: Kind = None, ctx: Where = None
) -> NDArray:
    """`np.random.normal`, with `batch_shape` put before the shape of the parameters."""
    return normal(loc, scale, (batch_shape or ()) + common_shape(loc, scale), dtype, ctx)


@sampler("lognormal", rewrite=lambda np, p: np.exp(np.random.normal(p.mean, p.sigma, p.size, p.dtype)))
def lognormal(
    mean: Operand = 0.0, sigma: Operand = 1.0, size: Size = None, dtype: Kind = None, ctx: Where = None
) -> NDArray:
    """Draws whose logarithm is normal, with mean `mean` and standard deviation `sigma`."""
    return exp(normal(mean, checked("sigma", sigma, NOT_NEGATIVE), size, dtype, ctx))


def _shifted_and_scaled(
    standard: Callable[[Draw], NDArray], loc: Operand, scale: Operand, size: Size, ctx: Where, dtype: Kind
) -> NDArray:
    draw = Draw(size, dtype, ctx, loc, checked("scale", scale, NOT_NEGATIVE))
    return draw.result(standard(draw) * draw.values[1] + draw.values[0])


@sampler("gumbel", **_WITH_NOISE, stored=[draw_node("_npi_gumbel", "loc scale")])
def gumbel(
    loc: Operand = 0.0, scale: Operand = 1.0, size: Size = None, ctx: Where = None, *, dtype: Kind = None
) -> NDArray:
    """Draws from the gumbel distribution whose mode is `loc`, and whose spread is `scale`."""
    return _shifted_and_scaled(lambda draw: -log(draw.exponential()), loc, scale, size, ctx, dtype)


@sampler("laplace")
def laplace(
    loc: Operand = 0.0, scale: Operand = 1.0, size: Size = None, ctx: Where = None, *, dtype: Kind = None
) -> NDArray:
    """Draws from the laplace distribution whose mode is `loc`, and whose spread is `scale`."""
    return _shifted_and_scaled(lambda draw: draw.exponential() - draw.exponential(), loc, scale, size, ctx, dtype)


@sampler("logistic", **_WITH_NOISE, stored=[draw_node("_npi_logistic", "loc scale")])
def logistic(
    loc: Operand = 0.0, scale: Operand = 1.0, size: Size = None, ctx: Where = None, *, dtype: Kind = None
) -> NDArray:
    """Draws from the logistic distribution whose mode is `loc`, and whose spread is `scale`."""
    return _shifted_and_scaled(lambda draw: log(expm1(draw.exponential())), loc, scale, size, ctx, dtype)


@sampler("exponential", **_WITH_NOISE, stored=[draw_node("_npi_exponential", "scale")])
def exponential(scale: Operand = 1.0, size: Size = None, ctx: Where = None, *, dtype: Kind = None) -> NDArray:
    """Exponential draws with mean `scale`."""
    draw = Draw(size, dtype, ctx, checked("scale", scale, NOT_NEGATIVE))
    if isinstance(scale, NDArray):
        return draw.result(draw.exponential() * draw.values[0])
    return draw.direct("exponential", scale)


@sampler("rayleigh", **_WITH_NOISE, stored=[draw_node("_npi_rayleigh", "scale")])
def rayleigh(scale: Operand = 1.0, size: Size = None, ctx: Where = None, *, dtype: Kind = None) -> NDArray:
    """Rayleigh draws with mode `scale`."""
    draw = Draw(size, dtype, ctx, checked("scale", scale, NOT_NEGATIVE))
    return draw.result(elementwise.sqrt(2 * draw.exponential()) * draw.values[0])


@sampler("weibull", **_WITH_NOISE, stored=[draw_node("_npi_weibull", "a")])
def weibull(a: Operand, size: Size = None, ctx: Where = None, *, dtype: Kind = None) -> NDArray:
    """Weibull draws with shape `a` and scale 1. As in NumPy, a shape of 0 gives 0."""
    draw = Draw(size, dtype, ctx, checked("a", a, NOT_NEGATIVE))
    [shape] = draw.values
    return draw.result(elementwise.where(shape, exp(log(draw.exponential()) / elementwise.nonzero(shape)), 0))


@sampler("pareto", **_WITH_NOISE, stored=[draw_node("_npi_pareto", "a")])
def pareto(a: Operand, size: Size = None, ctx: Where = None, *, dtype: Kind = None) -> NDArray:
    """Draws from the Pareto distribution with shape `a`, moved to start at 0."""
    draw = Draw(size, dtype, ctx, checked("a", a, POSITIVE))
    return draw.result(expm1(draw.exponential() / draw.values[0]))


@sampler("power", stored=[draw_node("_npi_powerd", "a")])
def power(a: Operand, size: Size = None, ctx: Where = None, *, dtype: Kind = None) -> NDArray:
    """Draws from [0, 1] with a density in proportion to `x ** (a - 1)`."""
    draw = Draw(size, dtype, ctx, checked("a", a, POSITIVE))
    return draw.result(exp(draw.exponential() / -draw.values[0]))


@sampler("gamma", stored=[draw_node("_npi_gamma", "shape scale", typed=True)])
def gamma(shape: Operand, scale: Operand = 1.0, size: Size = None, dtype: Kind = None, ctx: Where = None) -> NDArray:
    """Gamma draws. They are differentiable in `scale`, and backward refuses `shape`."""
    parameters = checked("shape", shape, NOT_NEGATIVE), checked("scale", scale, NOT_NEGATIVE)
    draw = Draw(size, dtype, ctx, *parameters, wide=True)
    return draw.result(undifferentiable(draw.sample("gamma", draw.values[0]), shape=shape) * draw.values[1])


@sampler("chisquare")
def chisquare(df: Operand, size: Size = None, dtype: Kind = None, ctx: Where = None) -> NDArray:
    """Chi-squared draws with `df` degrees of freedom, which backward refuses."""
    draw = Draw(size, dtype, ctx, checked("df", df, POSITIVE), wide=True)
    return undifferentiable(draw.result(draw.sample("gamma", draw.values[0] / 2) * 2), df=df)


@sampler("beta")
def beta(a: Operand, b: Operand, size: Size = None, dtype: Kind = None, ctx: Where = None) -> NDArray:
    """Beta draws. Backward refuses `a` and `b`."""
    draw = Draw(size, numpy.float64, ctx, checked("a", a, POSITIVE), checked("b", b, POSITIVE))
    # The logarithms of two gamma draws, which for a small shape would themselves both underflow.
    first, second = (
        log(draw.sample("gamma", each + 1)) - draw.exponential() / each
        for each in map(layout.stop_gradient, draw.values)
    )
    return undifferentiable(layout.astype(elementwise.sigmoid(first - second), float_result(dtype)), a=a, b=b)
