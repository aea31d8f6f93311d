"""Statistical checks of a generator, which is a function from a count to that many draws."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from ndgrad._base.errors import Mismatch
from ndgrad.test_utils._compare import on_host

Generator = Callable[[int], Any]


def _draws(generator: Generator, count: int) -> numpy.ndarray:
    return on_host(generator(count)).astype(numpy.float64).ravel()


def gen_buckets_probs_with_ppf(ppf: Callable[[float], float], nbuckets: int) -> tuple[list[Any], list[float]]:
    """Equally likely intervals of the distribution whose quantile function is `ppf`, and their probabilities."""
    if nbuckets < 1:
        raise Mismatch(f"nbuckets must be at least 1, got {nbuckets}")
    return [(ppf(at / nbuckets), ppf((at + 1) / nbuckets)) for at in range(nbuckets)], [1 / nbuckets] * nbuckets


def mean_check(generator: Generator, mu: float, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the mean is within three standard errors of `mu`."""
    return bool(abs(_draws(generator, nsamples).mean() - mu) < 3 * sigma / math.sqrt(nsamples))


def var_check(generator: Generator, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the variance is within three standard errors, those of normal draws, of `sigma` squared."""
    error = sigma**2 * math.sqrt(2 / (nsamples - 1))
    return bool(abs(_draws(generator, nsamples).var(ddof=1) - sigma**2) < 3 * error)


def _chi_square_tail(statistic: float, freedom: int) -> float:
    """For whole degrees of freedom the incomplete gamma function is a finite sum, so SciPy is not needed."""
    half = statistic / 2
    if half == 0 or math.isinf(half):
        return float(half == 0)
    powers = [freedom / 2 - step for step in range(1, freedom // 2 + 1)]
    terms = [math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers]
    return min(1.0, math.fsum(terms) + freedom % 2 * math.erfc(math.sqrt(half)))


def chi_square_check(
    generator: Generator, buckets: Sequence[Any], probs: Sequence[float], nsamples: int = 1000000
) -> tuple[float, numpy.ndarray, numpy.ndarray]:
    """Pearson's test: the p-value, and the observed and expected counts. A NaN among the draws gives a p-value of 0.

    A bucket is a value, or a pair `(low, high)` that leaves `high` out.
    """
    edges = numpy.asarray(buckets, numpy.float64)
    if edges.shape not in ((len(probs),), (len(probs), 2)):
        raise Mismatch(f"buckets must hold a value or a pair for each of the {len(probs)} probabilities")
    draws = numpy.sort(_draws(generator, nsamples))
    if edges.ndim == 1:
        observed = draws.searchsorted(edges, "right") - draws.searchsorted(edges, "left")
    else:
        observed = draws.searchsorted(edges[:, 1]) - draws.searchsorted(edges[:, 0])
    expected = nsamples * numpy.asarray(probs, numpy.float64)
    possible = expected > 0
    statistic = ((observed - expected)[possible] ** 2 / expected[possible]).sum()
    if observed[~possible].any() or numpy.isnan(draws).any():
        statistic = math.inf
    return _chi_square_tail(statistic, int(possible.sum()) - 1), observed, expected.astype(numpy.int64)


def verify_generator(
    generator: Generator, buckets: Sequence[Any], probs: Sequence[float], nsamples: int = 1000000, nrepeat: int = 5,
    success_rate: float = 0.2, alpha: float = 0.05,
) -> list[float]:  # fmt: skip
    """Fail unless a share `success_rate` of `nrepeat` chi-square tests have a p-value above `alpha`. Returns them."""
    tests = [chi_square_check(generator, buckets, probs, nsamples) for _ in range(nrepeat)]
    p_values = [p for p, _, _ in tests]
    if sum(p > alpha for p in p_values) < nrepeat * success_rate:
        _, observed, expected = tests[-1]
        raise AssertionError(
            f"the draws do not fit: p-values {p_values}; the last counts were {observed}, and should be near {expected}"
        )
    return p_values
