"""The distributions behind every spelling of a random operator.

A parameter is a number or an array. Arrays broadcast together, and each element gets `shape` draws.
"""

import functools
import math
import sys
from typing import Any

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import constant
from ndgrad._core.dtypes import FLOATS, NARROW_FLOATS, float_info
from ndgrad._core.shapes import broadcast_shapes
from ndgrad._ops.arguments import device
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives import random as prim
from ndgrad._primitives.streams import next_stream
from ndgrad.context import Context

Value = NDArray | float
Range = tuple[float, float, str]

_MOST, _LEAST = sys.float_info.max, math.ulp(0)
FINITE: Range = (-_MOST, _MOST, "finite")
NOT_NEGATIVE: Range = (0, _MOST, "finite and not negative")
POSITIVE: Range = (_LEAST, _MOST, "finite and positive")
CHANCE: Range = (_LEAST, 1, "above 0 and at most 1")


def checked(name: str, value: Value, allowed: Range) -> Any:
    """A number as it is, or an array as float32 or float64."""
    low, high, meaning = allowed
    if isinstance(value, NDArray):
        wide = layout.widened(value) if layout.is_float(value) else layout.cast(value, numpy.float64)
        return prim.bounded(wide, low, high, f"{name} must be {meaning}")
    if not low <= value <= high:
        raise ValueError(f"{name} must be {meaning}, got {value}")
    return value


def _float_type(dtype: DType | None) -> DType:
    if dtype is not None and dtype not in FLOATS:
        raise TypeError(f"dtype must be bfloat16, float16, float32 or float64, got {dtype.__name__}")
    return dtype or numpy.float32


def _draw(
    distribution: str, numbers: tuple[Any, ...], shape: Shape, dtype: DType | None, ctx: Context | None
) -> NDArray:
    """A draw whose parameters are all numbers, in one pass."""
    if dtype in NARROW_FLOATS:
        return layout.cast(_draw(distribution, numbers, shape, None, ctx), dtype)
    dtype, context = _float_type(dtype), device(ctx)
    return prim.draw(distribution, numbers, shape or (1,), dtype, context, *next_stream(context))


class _Batch:
    """A draw's one or two parameters as `values`: arrays of one dtype, ready to broadcast to its shape."""

    def __init__(
        self, shape: Shape, dtype: DType | None, ctx: Context | None, *values: Value, wide: bool = True
    ) -> None:
        arrays = [each for each in values if isinstance(each, NDArray)]
        self.dtype = _float_type(dtype)
        self.context = arrays[0].context if arrays and ctx is None else device(ctx)
        wide = wide or numpy.float64 in (dtype, *[each.dtype for each in arrays])
        self.working = numpy.float64 if wide else numpy.float32
        outer = broadcast_shapes(arrays[0].shape, arrays[-1].shape) if arrays else ()
        self.shape = outer + shape if arrays else shape or (1,)
        self.values = [self._spread(each, outer, outer + (1,) * len(shape)) for each in values]

    def _spread(self, value: Value, outer: Shape, padded: Shape) -> NDArray:
        if not isinstance(value, NDArray):
            value = constant(value, self.working, self.context)
        elif value.context != self.context:
            value = layout.transfer(value, self.context)
        return layout.reshape(layout.broadcast_to(layout.astype(value, self.working), outer), padded)

    def standard(self, distribution: str, *numbers: float) -> NDArray:
        dtype = numpy.float64 if self.dtype is numpy.float64 else numpy.float32
        values = prim.draw(distribution, numbers, self.shape, dtype, self.context, *next_stream(self.context))
        return layout.astype(values, self.working)

    def gamma(self, alpha: NDArray) -> NDArray:
        return prim.sample(alpha, "gamma", self.shape, *next_stream(self.context))

    def poisson(self, rate: NDArray) -> NDArray:
        # A count is a step function of its rate, so its slope is zero.
        return self.result(prim.sample(layout.stop_gradient(rate), "poisson", self.shape, *next_stream(self.context)))

    def result(self, values: NDArray) -> NDArray:
        return layout.astype(values, self.dtype)


@functools.lru_cache(maxsize=64)
def _interval(low: float, high: float, dtype: DType | None) -> tuple[float, ...]:
    """The numbers of a uniform draw, whose last value is the one before `high` in `dtype`."""
    low, high, dtype = checked("low", low, FINITE), checked("high", high, FINITE), _float_type(dtype)
    if high < low:
        raise ValueError(f"high must not be below low, got {low} and {high}")
    if max(abs(low), abs(high)) > float(float_info(dtype).max):
        raise ValueError(f"the range from {low} to {high} does not fit in {dtype.__name__}")
    first = dtype(low)
    return low / 2 + high / 2, high / 2 - low / 2, float(first), float(numpy.nextafter(dtype(high), first))


def uniform(low: Value, high: Value, shape: Shape, dtype: DType | None, ctx: Context | None) -> NDArray:
    if not (isinstance(low, NDArray) or isinstance(high, NDArray)):
        return _draw("uniform", _interval(low, high, dtype), shape, dtype, ctx)  # type: ignore[arg-type]
    batch = _Batch(shape, dtype, ctx, checked("low", low, FINITE), checked("high", high, FINITE), wide=False)
    start, stop = batch.values
    width = checked("high - low", stop - start, NOT_NEGATIVE)
    values = batch.result(batch.standard("uniform", 0.5, 0.5, 0, 1) * width + start)
    first, end = batch.result(start), batch.result(stop)
    # What rounds to `high` wraps round to `low`. An empty range keeps the gradient of the plain formula.
    return elementwise.where(elementwise.greater_equal(values, end) * elementwise.less(first, end), first, values)


def normal(loc: Value, scale: Value, shape: Shape, dtype: DType | None, ctx: Context | None) -> NDArray:
    loc, scale = checked("the mean", loc, FINITE), checked("the scale", scale, NOT_NEGATIVE)
    if not (isinstance(loc, NDArray) or isinstance(scale, NDArray)):
        return _draw("normal", (loc, scale), shape, dtype, ctx)
    batch = _Batch(shape, dtype, ctx, loc, scale, wide=False)
    return batch.result(batch.standard("normal", 0, 1) * batch.values[1] + batch.values[0])


def exponential(scale: Value, shape: Shape, dtype: DType | None, ctx: Context | None) -> NDArray:
    scale = checked("scale", scale, NOT_NEGATIVE)
    if not isinstance(scale, NDArray):
        return _draw("exponential", (scale,), shape, dtype, ctx)
    batch = _Batch(shape, dtype, ctx, scale, wide=False)
    return batch.result(batch.standard("exponential", 1) * batch.values[0])


def exponential_by_rate(lam: Value, shape: Shape, dtype: DType | None, ctx: Context | None) -> NDArray:
    lam = checked("lam", lam, POSITIVE)
    if not isinstance(lam, NDArray):
        return _draw("exponential", (1 / lam,), shape, dtype, ctx)
    batch = _Batch(shape, dtype, ctx, lam, wide=False)
    return batch.result(batch.standard("exponential", 1) / batch.values[0])


def gamma(alpha: Value, beta: Value, shape: Shape, dtype: DType | None, ctx: Context | None) -> NDArray:
    batch = _Batch(shape, dtype, ctx, checked("alpha", alpha, POSITIVE), checked("beta", beta, POSITIVE))
    return batch.result(batch.gamma(batch.values[0]) * batch.values[1])


def poisson(lam: Value, shape: Shape, dtype: DType | None, ctx: Context | None) -> NDArray:
    batch = _Batch(shape, dtype, ctx, checked("lam", lam, NOT_NEGATIVE))
    return batch.poisson(batch.values[0])


def negative_binomial(k: Value, p: Value, shape: Shape, dtype: DType | None, ctx: Context | None) -> NDArray:
    batch = _Batch(shape, dtype, ctx, checked("k", k, NOT_NEGATIVE), checked("p", p, CHANCE))
    successes, chance = batch.values
    return batch.poisson(batch.gamma(successes) * (1 - chance) / chance)


def generalized_negative_binomial(
    mu: Value, alpha: Value, shape: Shape, dtype: DType | None, ctx: Context | None
) -> NDArray:
    batch = _Batch(shape, dtype, ctx, checked("mu", mu, NOT_NEGATIVE), checked("alpha", alpha, NOT_NEGATIVE))
    # Below this dispersion the gamma factor rounds to 1, which leaves the Poisson distribution that alpha = 0 means.
    dispersion = elementwise.maximum(batch.values[1], 1e-40)
    return batch.poisson(batch.gamma(1 / dispersion) * dispersion * batch.values[0])


def randint(low: int, high: int, shape: Shape, dtype: DType | None, ctx: Context | None) -> NDArray:
    dtype, context = dtype or numpy.int32, device(ctx)
    if dtype in FLOATS or dtype is numpy.bool_:
        raise TypeError(f"dtype must be an integer type, got {dtype.__name__}")
    if high <= low:
        raise ValueError(f"high must be above low, got {low} and {high}")
    limits = numpy.iinfo(dtype.__name__)
    if low < limits.min or high - 1 > limits.max:
        raise ValueError(f"the range from {low} to {high} does not fit in {dtype.__name__}")
    return prim.draw("integers", (low, high - 1), shape or (1,), dtype, context, *next_stream(context))
