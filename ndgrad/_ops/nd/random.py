"""Random operators: `random_*` take numbers as parameters, and `sample_*` take arrays."""

import math
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._ops.definition import FIRST
from ndgrad._ops.drawing import random_operator
from ndgrad._ops.nd.creation import open_shape
from ndgrad._ops.nd.reduce import exact_positions
from ndgrad._ops.registry import Body
from ndgrad._ops.shared import distributions
from ndgrad._primitives import elementwise, index, layout, reduce, sort
from ndgrad.context import Context

Where = Context | None
Kind = DType | None
# A fraction of a smaller total could round up to the whole.
_TOTAL = (2.0**-1000, distributions.FINITE[1], "finite and at least 2 ** -1000")


def _from_numbers(name: str, *aliases: str, **facts: Any) -> Callable[[Body], Body]:
    return random_operator(name, *aliases, stored_as=f"_{name}", open_shape=open_shape, **facts)


def _from_arrays(name: str) -> Callable[[Body], Body]:
    return random_operator(
        name, stored_as=f"_{name}", own_dtype="all", result_dtypes=lambda p, given: [p.dtype or numpy.float32]
    )


@_from_numbers("random_uniform", "uniform")
def random_uniform(
    low: float = 0, high: float = 1, shape: Shape = (), ctx: Where = None, dtype: Kind = None
) -> NDArray:
    """Uniform draws from `low` up to, but never at, `high`."""
    return distributions.uniform(low, high, shape, dtype, ctx)


@_from_numbers("random_normal", "normal")
def random_normal(
    loc: float = 0, scale: float = 1, shape: Shape = (), ctx: Where = None, dtype: Kind = None
) -> NDArray:
    """Normal draws with mean `loc` and standard deviation `scale`."""
    return distributions.normal(loc, scale, shape, dtype, ctx)


@_from_numbers("random_exponential")
def random_exponential(lam: float = 1, shape: Shape = (), ctx: Where = None, dtype: Kind = None) -> NDArray:
    """Exponential draws with rate `lam`."""
    return distributions.exponential_by_rate(lam, shape, dtype, ctx)


@_from_numbers("random_gamma")
def random_gamma(
    alpha: float = 1, beta: float = 1, shape: Shape = (), ctx: Where = None, dtype: Kind = None
) -> NDArray:
    """Gamma draws with shape `alpha` and scale `beta`."""
    return distributions.gamma(alpha, beta, shape, dtype, ctx)


@_from_numbers("random_poisson")
def random_poisson(lam: float = 1, shape: Shape = (), ctx: Where = None, dtype: Kind = None) -> NDArray:
    """Poisson counts with mean `lam`."""
    return distributions.poisson(lam, shape, dtype, ctx)


@_from_numbers("random_negative_binomial")
def random_negative_binomial(
    k: float = 1, p: float = 1, shape: Shape = (), ctx: Where = None, dtype: Kind = None
) -> NDArray:
    """Counts of failures before `k` successes, each of which has probability `p`."""
    return distributions.negative_binomial(k, p, shape, dtype, ctx)


@_from_numbers("random_generalized_negative_binomial")
def random_generalized_negative_binomial(
    mu: float = 1, alpha: float = 1, shape: Shape = (), ctx: Where = None, dtype: Kind = None
) -> NDArray:
    """Counts with mean `mu` and variance `mu + alpha * mu ** 2`."""
    return distributions.generalized_negative_binomial(mu, alpha, shape, dtype, ctx)


@_from_numbers("random_randint", result_dtypes=lambda p, given: [p.dtype or numpy.int32])
def random_randint(low: int, high: int, shape: Shape = (), ctx: Where = None, dtype: Kind = None) -> NDArray:
    """Equally likely integers from `low` to `high - 1`, as int32 by default."""
    return distributions.randint(low, high, shape, dtype, ctx)


@_from_arrays("sample_uniform")
def sample_uniform(low: NDArray, high: NDArray, shape: Shape = (), dtype: Kind = None) -> NDArray:
    """`shape` uniform draws for each range, differentiable in both ends."""
    return distributions.uniform(low, high, shape, dtype, None)


@_from_arrays("sample_normal")
def sample_normal(mu: NDArray, sigma: NDArray, shape: Shape = (), dtype: Kind = None) -> NDArray:
    """`shape` normal draws for each mean and standard deviation, differentiable in both."""
    return distributions.normal(mu, sigma, shape, dtype, None)


@_from_arrays("sample_exponential")
def sample_exponential(lam: NDArray, shape: Shape = (), dtype: Kind = None) -> NDArray:
    """`shape` exponential draws for each rate, differentiable in it."""
    return distributions.exponential_by_rate(lam, shape, dtype, None)


@_from_arrays("sample_gamma")
def sample_gamma(alpha: NDArray, beta: NDArray, shape: Shape = (), dtype: Kind = None) -> NDArray:
    """`shape` gamma draws for each shape `alpha` and scale `beta`. Backward refuses to differentiate `alpha`."""
    return distributions.gamma(alpha, beta, shape, dtype, None)


@_from_arrays("sample_poisson")
def sample_poisson(lam: NDArray, shape: Shape = (), dtype: Kind = None) -> NDArray:
    """`shape` Poisson counts for each mean."""
    return distributions.poisson(lam, shape, dtype, None)


@_from_arrays("sample_negative_binomial")
def sample_negative_binomial(k: NDArray, p: NDArray, shape: Shape = (), dtype: Kind = None) -> NDArray:
    """`shape` counts of failures before `k` successes of probability `p`, for each pair."""
    return distributions.negative_binomial(k, p, shape, dtype, None)


@_from_arrays("sample_generalized_negative_binomial")
def sample_generalized_negative_binomial(mu: NDArray, alpha: NDArray, shape: Shape = (), dtype: Kind = None) -> NDArray:
    """`shape` counts with mean `mu` and variance `mu + alpha * mu ** 2`, for each pair."""
    return distributions.generalized_negative_binomial(mu, alpha, shape, dtype, None)


@random_operator(
    "sample_multinomial",
    stored_as="_sample_multinomial",
    precision="wide",
    outputs=lambda p: 2 if p.get_prob else ["output"],
    result_dtypes=lambda p, given: [p.dtype, None],
)
def sample_multinomial(
    data: NDArray, shape: Shape = (), get_prob: bool = False, dtype: DType = numpy.int32
) -> NDArray | list[NDArray]:
    """`shape` positions on the last axis of `data`, drawn in proportion to its entries.

    `get_prob` adds the logarithm of each chosen entry, which is differentiable.
    """
    if not data.shape or data.shape[-1] == 0:
        raise ValueError("needs a last axis with at least one probability")
    if min(shape, default=0) < 0:
        raise ValueError(f"shape {shape} has a negative length")
    rows, length, result_shape = math.prod(data.shape[:-1]), data.shape[-1], data.shape[:-1] + shape or (1,)
    table = layout.reshape(data, (rows, length))
    weights = distributions.checked("a probability", table, distributions.NOT_NEGATIVE)
    sums = reduce.cumsum(layout.astype(weights, numpy.float64), 1, False)
    totals = distributions.checked("a row's sum", layout.narrow(sums, 1, length - 1, 1), _TOTAL)
    fractions = distributions.uniform(0, 1, (rows, math.prod(shape)), numpy.float64, data.context)
    # Leaving out the last sum keeps every position in range, however the sums were rounded.
    chosen = sort.search(layout.narrow(sums, 1, 0, length - 1), fractions * totals)
    positions = layout.reshape(exact_positions(chosen, length, dtype), result_shape)
    if not get_prob:
        return positions
    if not layout.is_float(data):
        raise TypeError(f"get_prob needs floating-point probabilities, got {data.dtype.__name__}")
    return [positions, layout.reshape(elementwise.log(index.take_along(table, chosen, 1)), result_shape)]


@random_operator("_sample_unique_zipfian", outputs=2, result_dtypes=lambda p, given: [numpy.int64] * 2)
def sample_unique_zipfian(range_max: int, shape: Shape, ctx: Where = None) -> list[NDArray]:
    """Rows of distinct classes below `range_max`, and for each row the number of draws, with repeats, that it took.

    A draw gives `k` in proportion to `log((k + 2) / (k + 1))`.
    """
    if len(shape) != 2 or shape[0] < 0 or not 1 <= shape[1] <= range_max:
        raise ValueError(f"shape must be (rows, n), with n from 1 to range_max = {range_max}, got {shape}")
    rows, count = shape
    # Let each class be drawn at random times, at its own rate. The first ones make the row, so nothing is retried.
    waits = distributions.exponential(1, (rows, range_max), numpy.float64, ctx)
    classes = layout.astype(index.iota(range_max, waits.context), numpy.float64)
    rates = elementwise.log1p(1 / (classes + 1))
    first_times = waits / rates
    chosen = sort.order(first_times, count, False)
    times = index.take_along(first_times, chosen, 1)
    expected_repeats = index.gather(rates, chosen, 0) * (layout.narrow(times, 1, count - 1, 1) - times)
    repeats = distributions.poisson(reduce.sum(expected_repeats, (1,)), (), numpy.float64, None)
    return [chosen, layout.astype(layout.reshape(repeats, (rows,)) + count, numpy.int64)]


@random_operator("shuffle", stored_as="_shuffle", same_shape=FIRST, refuses=("axis",))
def shuffle(data: NDArray) -> NDArray:
    """A copy with the slices along the first axis in random order."""
    if not data.shape:
        return data
    # Two of n keys tie, and so keep their order, with a chance of about n ** 2 / 2 ** 65.
    keys = distributions.randint(-(2**63), 2**63, data.shape[:1], numpy.int64, data.context)
    return index.gather(data, sort.order(keys, keys.size, False), 0)


def _like(data: NDArray, distribution: Callable[..., NDArray], *numbers: float) -> NDArray:
    return layout.reshape(distribution(*numbers, data.shape, data.dtype, data.context), data.shape)


@random_operator("_random_uniform_like", same_shape=FIRST)
def uniform_like(data: NDArray, low: float = 0, high: float = 1) -> NDArray:
    """`random_uniform` with the shape, dtype and context of `data`."""
    return _like(data, distributions.uniform, low, high)


@random_operator("_random_normal_like", same_shape=FIRST)
def normal_like(data: NDArray, loc: float = 0, scale: float = 1) -> NDArray:
    """`random_normal` with the shape, dtype and context of `data`."""
    return _like(data, distributions.normal, loc, scale)


@random_operator("_random_exponential_like", same_shape=FIRST)
def exponential_like(data: NDArray, lam: float = 1) -> NDArray:
    """`random_exponential` with the shape, dtype and context of `data`."""
    return _like(data, distributions.exponential_by_rate, lam)


@random_operator("_random_gamma_like", same_shape=FIRST)
def gamma_like(data: NDArray, alpha: float = 1, beta: float = 1) -> NDArray:
    """`random_gamma` with the shape, dtype and context of `data`."""
    return _like(data, distributions.gamma, alpha, beta)


@random_operator("_random_poisson_like", same_shape=FIRST)
def poisson_like(data: NDArray, lam: float = 1) -> NDArray:
    """`random_poisson` with the shape, dtype and context of `data`."""
    return _like(data, distributions.poisson, lam)


@random_operator("_random_negative_binomial_like", same_shape=FIRST)
def negative_binomial_like(data: NDArray, k: float = 1, p: float = 1) -> NDArray:
    """`random_negative_binomial` with the shape, dtype and context of `data`."""
    return _like(data, distributions.negative_binomial, k, p)


@random_operator("_random_generalized_negative_binomial_like", same_shape=FIRST)
def generalized_negative_binomial_like(data: NDArray, mu: float = 1, alpha: float = 1) -> NDArray:
    """`random_generalized_negative_binomial` with the shape, dtype and context of `data`."""
    return _like(data, distributions.generalized_negative_binomial, mu, alpha)
