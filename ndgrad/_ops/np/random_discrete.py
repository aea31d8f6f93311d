"""The discrete distributions. A count is a step function of its parameters, so backward refuses them."""

import math
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS, INTEGER_RANGES, float_info
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.promotion import BOOL, Operand, float_dtype
from ndgrad._ops.np.sampling import Draw, Kind, Size, Where, is_input_or_number, sampler, undifferentiable
from ndgrad._ops.np.stored import INPUT, StoredForm, Values
from ndgrad._ops.shared import distributions
from ndgrad._ops.shared.distributions import Range, checked
from ndgrad._primitives import elementwise, index, layout, reduce, sort
from ndgrad._primitives import random as prim
from ndgrad._primitives.elementwise import where

_PROBABILITY: Range = (0, 1, "from 0 to 1")
_RATE: Range = (0, 9.2e18, "from 0 to 9.2e18")  # its counts fit in int64
_SPAN: Range = (1, 2**40, "above 0, and at most 2 ** 40 where they are arrays")  # 63 bits then leave no visible bias
_MOST_TRIALS = 2**53
_TRIALS_EACH = 8  # for each outcome; more are cheaper to split by halves than to draw one by one


def _write_randint(p: Any) -> Values | None:
    if type(p.low) is not int or type(p.high) is not int or p.dtype not in (numpy.int32, numpy.int64):
        return None
    return dict(low=p.low, high=p.high, shape=p.size, dtype=p.dtype) if p.high < 2**63 else None


def _read_randint(low: int, high: int, shape: Any = (), dtype: Any = None) -> Values:
    return dict(low=low, high=high, size=shape or (), dtype=dtype or "int32")


def _randint_in_full(np: Any, p: Any) -> Any:
    """MXNet's node has other defaults, so none is left to it."""
    if p.high is not None and p.size is not None and p.dtype is not None:
        return None
    ends = (0, p.low) if p.high is None else (p.low, p.high)
    return np.random.randint(*ends, () if p.size is None else p.size, "int64" if p.dtype is None else p.dtype)


@sampler(
    "randint",
    dtypes=rules.stated_or(rules.INT64),
    stored=[StoredForm("_random_randint _npi_random_randint", _write_randint, _read_randint)],
    rewrite=_randint_in_full,
)
def randint(
    low: NDArray | int, high: NDArray | int | None = None, size: Size = None, dtype: Kind = None, ctx: Where = None
) -> NDArray:
    """Equally likely integers from `low` to `high - 1`, or without `high` from 0 to `low - 1`, as int64 by default."""
    low, high = (0, low) if high is None else (low, high)
    draw, dtype = Draw(size, None, ctx, low, high), dtype or numpy.int64
    if dtype in FLOATS:
        raise TypeError(f"dtype must be an integer type, got {dtype.__name__}")
    if 0 in draw.shape:  # as in NumPy, the range may then be empty too
        return layout.full(draw.shape, 0, dtype, draw.context)
    least, most = INTEGER_RANGES.get(dtype, (0, 1))
    if not (isinstance(low, NDArray) or isinstance(high, NDArray)):
        if dtype is BOOL and (low < least or high > most + 1):
            raise ValueError(f"the range from {low} to {high} does not fit in bool")
        values = distributions.randint(low, high, draw.shape, numpy.uint8 if dtype is BOOL else dtype, draw.context)
        return layout.astype(layout.reshape(values, draw.shape), dtype)
    fitting: Range = (least, most + 1, f"within the range of {dtype.__name__}")
    checked("low", low, fitting), checked("high", high, fitting)
    start, stop = (layout.stop_gradient(draw.placed(each, numpy.int64)) for each in (low, high))
    checked("high - low", stop - start, _SPAN)
    words = layout.reshape(distributions.randint(0, 2**63, draw.shape, numpy.int64, draw.context), draw.shape)
    return undifferentiable(layout.astype(words % (stop - start) + start, dtype), low=low, high=high)


@sampler("poisson", dtypes=rules.stated_or(rules.INT64))
def poisson(lam: Operand = 1.0, size: Size = None, dtype: Kind = None, ctx: Where = None) -> NDArray:
    """Poisson counts with mean `lam`, as int64 by default."""
    draw = Draw(size, None, ctx, checked("lam", lam, _RATE), wide=True)
    counts, dtype = draw.sample("poisson", draw.values[0]), dtype or numpy.int64
    if dtype not in (*FLOATS, numpy.int64):
        checked("a count", counts, (0, INTEGER_RANGES.get(dtype, (0, 1))[1], f"within the range of {dtype.__name__}"))
    return undifferentiable(layout.astype(counts, dtype), lam=lam)


def _write_bernoulli(p: Any) -> Values | None:
    given = dict(prob=p.prob, logit=p.logit)
    if not any(map(is_input_or_number, given.values())) or p.dtype in (numpy.int8, numpy.int64):
        return None
    numbers = {name: None if each is INPUT else each for name, each in given.items()}
    return numbers | dict(is_logit=p.prob is None, size=p.size) | (dict(dtype=p.dtype) if p.dtype else {})


def _read_bernoulli(is_logit: bool, **attrs: Any) -> Values:
    name = "logit" if is_logit else "prob"
    return attrs | {name: INPUT if attrs.get(name) is None else attrs[name]}


@sampler("bernoulli", module="npx.random", stored=[StoredForm("_npi_bernoulli", _write_bernoulli, _read_bernoulli)])
def bernoulli(
    prob: Operand | None = None, logit: Operand | None = None, size: Size = None, dtype: Kind = None, ctx: Where = None
) -> NDArray:
    """1 with probability `prob`, or `sigmoid(logit)`, and otherwise 0, as float32 by default."""
    if prob is not None and logit is None:
        given = checked("prob", prob, _PROBABILITY)
    elif logit is not None and prob is None:
        given = checked("logit", logit, (-math.inf, math.inf, "a number"))
    else:
        raise ValueError("needs either prob or logit, and not both")
    draw = Draw(size, numpy.float64, ctx, given)
    chance = draw.values[0] if logit is None else elementwise.sigmoid(draw.values[0])
    hits = elementwise.is_less(draw.uniform(), chance)
    return undifferentiable(layout.astype(hits, dtype or numpy.float32), prob=prob, logit=logit)


def weighted_positions(weights: NDArray, count: int) -> NDArray:
    """`count` positions in a float64 vector, drawn in proportion to its entries."""
    sums, last = reduce.cumsum(weights, 0, False), weights.size - 1
    fractions = Draw((count,), numpy.float64, weights.context).uniform()
    # Leaving out the last sum keeps every position in range, however the sums were rounded.
    return sort.search(layout.narrow(sums, 0, 0, last), fractions * layout.narrow(sums, 0, last, 1))


def _binomial(trials: NDArray, chance: NDArray, most: int) -> NDArray:
    """How many of `trials` uniform draws fall below `chance`. Their median is a beta draw, and settles half of them."""
    draw = Draw(trials.shape, numpy.float64, trials.context)
    hits = trials * 0
    for _ in range(most.bit_length()):
        rank = elementwise.ceil(trials / 2)
        below = draw.sample("gamma", rank)
        median = below / (below + draw.sample("gamma", trials - rank + 1))
        hit = elementwise.less(median, chance)
        hits = hits + hit * rank
        trials = where(hit, trials - rank, elementwise.relu(rank - 1))
        chance = where(hit, (chance - median) / (1 - median), chance / median)
    return hits


def _counts_by_halves(weights: NDArray, n: int, rows: int) -> NDArray:
    """Each row's `n` trials, split between the outcomes down a binary tree."""
    length = weights.size
    if length == 1:
        return layout.full((rows, 1), n, weights.dtype, weights.context)
    half = (length + 1) // 2
    padded = layout.concat(weights, layout.full((1,), 0, weights.dtype, weights.context), 0)
    left, right = layout.narrow(padded, 0, 0, half), layout.narrow(padded, 0, half, half)
    trials = _counts_by_halves(left + right, n, rows)
    hits = where(right, _binomial(trials, left / elementwise.nonzero(left + right), n), trials)
    return layout.narrow(layout.concat(hits, trials - hits, 1), 1, 0, length)


def _write_multinomial(p: Any) -> Values:
    return dict(n=p.n, size=p.size) | ({} if p.pvals is INPUT else dict(pvals=p.pvals))


def _read_multinomial(n: int, pvals: Any = None, size: Any = None) -> Values:
    return dict(n=n, pvals=INPUT if pvals is None else pvals, size=size)


@sampler(
    "multinomial", dtypes=rules.INT64, stored=[StoredForm("_npi_multinomial", _write_multinomial, _read_multinomial)]
)
def multinomial(n: int, pvals: NDArray, size: Size = None, ctx: Where = None) -> NDArray:
    """How often each outcome comes up in `n` trials, as int64 on a last axis. The last outcome takes what probability
    the others leave."""
    if not 0 <= n <= _MOST_TRIALS:
        raise ValueError(f"n must be from 0 to 2 ** 53, got {n}")
    if pvals.ndim != 1 or not pvals.size:
        raise (ValueError if pvals.ndim else TypeError)(f"pvals must be a vector of probabilities, got {pvals.shape}")
    draw, length = Draw(size, None, ctx or pvals.context), pvals.size
    given = draw.placed(checked("pvals", layout.stop_gradient(pvals), _PROBABILITY), numpy.float64)
    others, last = layout.narrow(given, 0, 0, length - 1), layout.narrow(given, 0, length - 1, 1)
    rounding = max(1e-12, 4 * float(float_info(float_dtype(pvals.dtype)).eps))
    rest = 1 - prim.bounded(reduce.sum(others, (0,)), 0, 1 + rounding, "the sum of pvals[:-1] must be at most 1")
    # Rounding must not give a chance to an outcome that has none.
    last = where(elementwise.greater(abs(rest - last), rounding), elementwise.relu(rest), last)
    weights, rows = layout.concat(others, last, 0), math.prod(draw.shape)
    if n > _TRIALS_EACH * length:
        counts = layout.cast(_counts_by_halves(weights, n, rows), numpy.int64)
    else:
        places = index.flat_index((rows, length), layout.reshape(weighted_positions(weights, rows * n), (rows, n)), 1)
        zeros = layout.full((rows * length,), 0, numpy.int64, draw.context)
        counts = index.scatter_add(zeros, places, layout.full(places.shape, 1, numpy.int64, draw.context), 0)
    return undifferentiable(layout.reshape(counts, (*draw.shape, length)), pvals=pvals)
