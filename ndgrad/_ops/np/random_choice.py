"""Draws from the elements of an array. The gradient goes to those that were drawn."""

import math
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import float_info
from ndgrad._ops.arguments import device
from ndgrad._ops.nd.random import shuffle
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.promotion import Operand, float_dtype
from ndgrad._ops.np.random_discrete import weighted_positions
from ndgrad._ops.np.sampling import Draw, Size, Where, sampler, undifferentiable
from ndgrad._ops.np.stored import INPUT, StoredForm, Values, node
from ndgrad._ops.shared import distributions
from ndgrad._ops.shared.conversion import values_of
from ndgrad._ops.shared.distributions import NOT_NEGATIVE, checked
from ndgrad._primitives import elementwise, index, layout, reduce, sort
from ndgrad._primitives import random as prim


def _population(a: Operand) -> int:
    if isinstance(a, NDArray) and a.ndim:
        return a.shape[0]
    length = values_of(a).item() if isinstance(a, NDArray) else a
    if not isinstance(length, int):
        raise ValueError(f"a must be an integer or an array with at least one axis, got {length}")
    return int(length)


def _weights(p: NDArray, length: int, draw: Draw) -> NDArray:
    if p.shape != (length,):
        raise (ValueError if p.ndim else TypeError)(f"p must have shape ({length},), got {p.shape}")
    weights = draw.placed(checked("p", layout.stop_gradient(p), NOT_NEGATIVE), numpy.float64)
    slack = math.sqrt(float_info(float_dtype(p.dtype)).eps)
    prim.bounded(reduce.sum(weights, (0,)), 1 - slack, 1 + slack, "the sum of p must be 1")
    return weights


def _write_positions(p: Any) -> Values:
    return dict(a=None if p.a is INPUT else p.a, size=p.size, replace=p.replace, weighted=p.p is INPUT)


def _read_positions(a: int | None, size: Any, replace: bool = True, weighted: bool = False) -> Values:
    return dict(a=INPUT if a is None else a, size=size, replace=replace, p=INPUT if weighted else None)


@sampler(
    "_positions",
    dtypes=rules.INT64,
    stand_in_dtypes=lambda p: dict(a=numpy.int64),
    stored=[StoredForm("_npi_choice", _write_positions, _read_positions)],
)
def positions(
    a: Operand, size: Size = None, replace: bool = True, p: NDArray | None = None, ctx: Where = None
) -> NDArray:
    """The positions that `choice` takes, which is how MXNet's graphs hold it."""
    length = _population(a)
    draw = Draw(size, numpy.float64, ctx or next((x.context for x in (a, p) if isinstance(x, NDArray)), None))
    count = math.prod(draw.shape)
    if count and length <= 0:
        raise ValueError(f"a must be positive or not empty, unless nothing is drawn, got {length} elements")
    if not replace and count > max(length, 0):
        raise ValueError(f"cannot draw {count} of {length} elements without replacement")
    weights = None if p is None else _weights(p, length, draw)
    if not count:
        chosen = index.iota(0, draw.context)
    elif weights is None and replace:
        chosen = distributions.randint(0, length, (count,), numpy.int64, draw.context)
    elif weights is None:
        chosen = sort.order(distributions.randint(-(2**63), 2**63, (length,), numpy.int64, draw.context), count, False)
    elif replace:
        chosen = weighted_positions(weights, count)
    else:
        possible = reduce.sum(elementwise.greater(weights, 0), (0,))
        prim.bounded(possible, count, math.inf, f"without replacement, p needs {count} entries that are not zero")
        # Exponential clocks with these rates ring in the order of successive draws.
        times = Draw((length,), numpy.float64, draw.context).exponential()
        chosen = sort.order(elementwise.log(times) - elementwise.log(weights), count, False)
    return undifferentiable(layout.reshape(chosen, draw.shape), p=p)


def _may_be_a_count(p: Any, given: list[Any]) -> bool:
    """Without axes an integer array stands for a range, whose elements are int64."""
    return isinstance(p.a, NDArray) and not layout.is_float(p.a) and p.a.dtype is not numpy.int64


def _choice_as_take(np: Any, p: Any) -> Any:
    # Behind `take`, backward would give an input `p` zeros and not refuse it.
    if not (isinstance(p.a, int) or (np.is_symbol(p.a) and not np.is_symbol(p.p))):
        return None
    chosen = np.random.positions(p.a, p.size, p.replace, p.p)
    return chosen if isinstance(p.a, int) else np.take(p.a, chosen, 0, mode="clip")


@sampler("choice", dtypes=rules.promoted("a"), dtypes_need_shapes=_may_be_a_count, rewrite=_choice_as_take)
def choice(a: Operand, size: Size = None, replace: bool = True, p: NDArray | None = None, ctx: Where = None) -> NDArray:
    """Draws from the slices along the first axis of `a`, or from `range(a)`, with probabilities `p`."""
    chosen = positions(a, size, replace, p, ctx)
    if not isinstance(a, NDArray) or not a.ndim:
        return chosen
    picked = index.gather(layout.transfer(a, chosen.context), chosen, 0)
    if p is None:
        return picked
    # An index is never asked for a gradient, so the refusal needs a path of its own.
    return elementwise.where(1, picked, undifferentiable(layout.full((), 0, a.dtype, chosen.context), p=p))


@sampler("permutation", dtypes=rules.promoted("x"), stored=[node("_npi_shuffle", "x")])
def permutation(x: Operand, ctx: Where = None) -> NDArray:
    """The slices along the first axis of `x`, or `range(x)`, in random order."""
    if isinstance(x, int):
        x = index.iota(max(x, 0), device(ctx))
    if not isinstance(x, NDArray) or not x.ndim:
        raise IndexError("x must be an integer or an array with at least one axis")
    return shuffle(layout.transfer(x, device(ctx or x.context)))
