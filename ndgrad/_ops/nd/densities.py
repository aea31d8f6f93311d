"""Probability densities. A sample's shape starts with that of the parameters, and outside the support all are 0.

Counts get no gradient, and the gamma function extends their formulas to fractions.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy

from ndgrad._core.array import NDArray
from ndgrad._ops.registry import Body, operator
from ndgrad._ops.shared.checks import check_float, check_rank
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import layout, reduce
from ndgrad._primitives.elementwise import gammaln, log, where


class _Power(NamedTuple):
    """A factor `base ** exponent`, split so that it and its gradient are right at a base of 0 too."""

    logarithm: NDArray  # 0 where the base is 0
    at_zero: NDArray  # 1 where it is not


def _power(base: NDArray, exponent: NDArray) -> _Power:
    return _Power(exponent * log(prim.nonzero(base)), prim.power(where(base, 1, base), exponent))


def _density(
    sample: NDArray, is_log: bool, logarithm: NDArray, outside: NDArray | None = None, powers: Sequence[_Power] = ()
) -> NDArray:
    """`exp(logarithm)` times the `powers`, in the sample's dtype."""
    result = sum([each.logarithm for each in powers], logarithm)
    result = result if is_log else prim.exp(result)
    for each in powers:
        result = result + log(each.at_zero) if is_log else result * each.at_zero
    if outside is not None:
        result = where(outside, -math.inf if is_log else 0, result)
    return layout.astype(result, sample.dtype)


def _aligned(sample: NDArray, exact: bool, shared: int = 0, **parameters: NDArray) -> list[NDArray]:
    """The sample, and the parameters ready to broadcast over it. Both end in `shared` axes.

    `exact` asks for float64, for differences of large log-gammas.
    """
    check_float(sample)
    first = next(iter(parameters.values())).shape
    for name, each in parameters.items():
        if each.shape != first:
            raise ValueError(f"{' and '.join(parameters)} must have one shape, got {first} and {each.shape}")
        if each.dtype is not sample.dtype:
            raise TypeError(f"{name} must be {sample.dtype.__name__} like the sample, got {each.dtype.__name__}")
    own, extra = len(first) - shared, sample.ndim - len(first)
    if extra < 0 or own < 0 or sample.shape[:own] + sample.shape[own + extra :] != first:
        raise ValueError(f"a sample of shape {sample.shape} does not fit parameters of shape {first}")
    shape = first[:own] + (1,) * extra + first[own:]
    arrays = sample, *[layout.reshape(each, shape) for each in parameters.values()]
    return [layout.astype(each, numpy.float64) if exact else layout.widened(each) for each in arrays]


def _not_negative(x: NDArray) -> tuple[NDArray, NDArray]:
    """`x` with a harmless value, which keeps gradients finite, where it is negative; and where that is."""
    outside = prim.less(x, 0)
    return where(outside, 1, x), outside


def _law(function: Body) -> Body:
    name = f"random_{function.__name__}"
    return operator(name, f"_{name}", stored_as=f"_{name}", precision="wide")(function)


@_law
def pdf_uniform(sample: NDArray, low: NDArray, high: NDArray, is_log: bool = False) -> NDArray:
    """The uniform density from `low` to `high`, both included."""
    x, low, high = _aligned(sample, False, low=low, high=high)
    outside = prim.logical_or(prim.less(x, low), prim.greater(x, high))
    height = -log(high - low)
    inside = where(prim.equal(x, x), height if is_log else prim.exp(height), math.nan)
    return layout.astype(where(outside, -math.inf if is_log else 0, inside), sample.dtype)


@_law
def pdf_normal(sample: NDArray, mu: NDArray, sigma: NDArray, is_log: bool = False) -> NDArray:
    """The normal density with mean `mu` and standard deviation `sigma`."""
    x, mu, sigma = _aligned(sample, False, mu=mu, sigma=sigma)
    return _density(sample, is_log, -0.5 * prim.square((x - mu) / sigma) - (log(sigma) + math.log(math.tau) / 2))


@_law
def pdf_gamma(sample: NDArray, alpha: NDArray, beta: NDArray, is_log: bool = False) -> NDArray:
    """The gamma density with shape `alpha` and rate `beta`, which is the inverse of the `beta` of `sample_gamma`."""
    x, alpha, beta = _aligned(sample, True, alpha=alpha, beta=beta)
    x, outside = _not_negative(x)
    return _density(sample, is_log, alpha * log(beta) - gammaln(alpha) - beta * x, outside, [_power(x, alpha - 1)])


@_law
def pdf_exponential(sample: NDArray, lam: NDArray, is_log: bool = False) -> NDArray:
    """The exponential density with rate `lam`."""
    x, lam = _aligned(sample, False, lam=lam)
    x, outside = _not_negative(x)
    return _density(sample, is_log, log(lam) - lam * x, outside)


@_law
def pdf_poisson(sample: NDArray, lam: NDArray, is_log: bool = False) -> NDArray:
    """The Poisson probability with mean `lam`."""
    x, lam = _aligned(layout.stop_gradient(sample), True, lam=lam)
    x, outside = _not_negative(x)
    return _density(sample, is_log, -lam - gammaln(x + 1), outside, [_power(lam, x)])


def _log_ways(failures: NDArray, successes: NDArray) -> NDArray:
    return gammaln(failures + successes) - gammaln(failures + 1) - gammaln(successes)


@_law
def pdf_negative_binomial(sample: NDArray, k: NDArray, p: NDArray, is_log: bool = False) -> NDArray:
    """The probability of `sample` failures before `k` successes, each of which has probability `p`."""
    x, k, p = _aligned(layout.stop_gradient(sample), True, k=k, p=p)
    x, outside = _not_negative(x)
    return _density(sample, is_log, _log_ways(x, k), outside, [_power(p, k), _power(1 - p, x)])


@_law
def pdf_generalized_negative_binomial(sample: NDArray, mu: NDArray, alpha: NDArray, is_log: bool = False) -> NDArray:
    """The probability of counts with mean `mu` and variance `mu + alpha * mu ** 2`, for a positive `alpha`."""
    x, mu, alpha = _aligned(layout.stop_gradient(sample), True, mu=mu, alpha=alpha)
    x, outside = _not_negative(x)
    k, odds = 1 / alpha, mu * alpha
    return _density(sample, is_log, _log_ways(x, k) - (k + x) * prim.log1p(odds), outside, [_power(odds, x)])


@_law
def pdf_dirichlet(sample: NDArray, alpha: NDArray, is_log: bool = False) -> NDArray:
    """The Dirichlet density of each line along the last axis, which is taken to add up to 1."""
    check_rank(sample, 1)
    x, alpha = _aligned(sample, True, 1, alpha=alpha)
    x, outside = _not_negative(x)
    last, each = (x.ndim - 1,), _power(x, alpha - 1)
    product = _Power(reduce.sum(each.logarithm, last), reduce.prod(each.at_zero, x.ndim - 1))
    constant = gammaln(reduce.sum(alpha, last)) - reduce.sum(gammaln(alpha), last)
    return layout.reshape(
        _density(sample, is_log, constant, reduce.sum(outside, last), [product]), x.shape[:-1] or (1,)
    )
