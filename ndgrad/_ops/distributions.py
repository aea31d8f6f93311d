"""The distributions behind every spelling of a random operator.

A parameter is a number or an array. Arrays broadcast together, and each element gets `shape` draws.
"""

import functools
import math
import sys

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import constant
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.views import broadcast
from ndgrad._ops.arguments import device
from ndgrad._ops.generator import next_stream
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives import random as prim
from ndgrad._types import DType, Shape
from ndgrad.context import Context

Value = NDArray | float
Range = tuple[float, float, str]

_MOST, _LEAST = sys.float_info.max, math.ulp(0)
FINITE: Range = (-_MOST, _MOST, "finite")
NOT_NEGATIVE: Range = (0, _MOST, "finite and not negative")
POSITIVE: Range = (_LEAST, _MOST, "finite and positive")
CHANCE: Range = (_LEAST, 1, "above 0 and at most 1")


def checked(name: str, value: Value, allowed: Range) -> Value:
    """A number as it is, or an array as float64."""
    low, high, meaning = allowed
    if isinstance(value, NDArray):
        return prim.bounded(layout.astype(value, numpy.float64), low, high, f"{name} must be {meaning}")
    if not low <= value <= high:
        raise ValueError(f"{name} must be {meaning}, got {value}")
    return value


class Request:
    """The shape, dtype and context of a draw, and its `values`: the parameters, ready to broadcast to it."""

    __slots__ = ("context", "dtype", "from_arrays", "shape", "values")

    def __init__(self, shape: Shape, dtype: DType | None, ctx: Context | None, *values: Value) -> None:
        self.dtype = dtype or numpy.float32
        if self.dtype not in FLOATS:
            raise TypeError(f"dtype must be float16, float32 or float64, got {self.dtype.__name__}")
        arrays = [each for each in values if isinstance(each, NDArray)]
        self.from_arrays = bool(arrays)
        if not arrays:
            self.shape, self.context, self.values = shape or (1,), device(ctx), values
            return
        self.context = arrays[0].context if ctx is None else device(ctx)
        outer = broadcast(*arrays) if len(arrays) > 1 else arrays[0].shape
        self.shape = outer + shape
        self.values = tuple(
            layout.reshape(layout.broadcast_to(self.array(each), outer), outer + (1,) * len(shape)) for each in values
        )

    def array(self, value: Value) -> NDArray:
        if not isinstance(value, NDArray):
            return constant(value, numpy.float64, self.context)
        return value if value.context == self.context else layout.transfer(value, self.context)

    def draw(self, law: str, *numbers: float) -> NDArray:
        dtype = numpy.float64 if self.dtype is numpy.float64 else numpy.float32
        return prim.draw(law, numbers, self.shape, dtype, self.context, *next_stream(self.context))

    def standard(self, law: str, *numbers: float) -> NDArray:
        """A draw to combine with array parameters."""
        return layout.astype(self.draw(law, *numbers), numpy.float64)

    def gamma(self, alpha: Value) -> NDArray:
        return prim.sample(self.array(alpha), "gamma", self.shape, *next_stream(self.context))

    def poisson(self, rate: Value) -> NDArray:
        # A count is a step function of its rate, so its slope is zero.
        fixed = layout.stop_gradient(self.array(rate))
        return self.result(prim.sample(fixed, "poisson", self.shape, *next_stream(self.context)))

    def result(self, values: NDArray) -> NDArray:
        return layout.astype(values, self.dtype)


@functools.lru_cache(maxsize=64)
def _interval(low: float, high: float, dtype: DType) -> tuple[float, ...]:
    """The numbers of a uniform draw, whose last value is the one before `high` in `dtype`."""
    if high < low:
        raise ValueError(f"high must not be below low, got {low} and {high}")
    if max(abs(low), abs(high)) > float(numpy.finfo(dtype.__name__).max):
        raise ValueError(f"the range from {low} to {high} does not fit in {dtype.__name__}")
    first = dtype(low)
    return low / 2 + high / 2, high / 2 - low / 2, float(first), float(numpy.nextafter(dtype(high), first))


def uniform(low: Value, high: Value, shape: Shape, dtype: DType | None, ctx: Context | None) -> NDArray:
    request = Request(shape, dtype, ctx, checked("low", low, FINITE), checked("high", high, FINITE))
    if not request.from_arrays:
        return request.result(request.draw("uniform", *_interval(low, high, request.dtype)))  # type: ignore[arg-type]
    low, high = request.values
    u = request.standard("uniform", *_interval(0, 1, numpy.float64))
    values = request.result(low + (u * high - u * low))
    # What rounds to `high` wraps round to `low`. An empty range keeps the gradient of the plain formula.
    first, end = request.result(request.array(low)), request.result(request.array(high))
    return elementwise.where(elementwise.equal(values, end) * elementwise.not_equal(first, end), first, values)


def normal(loc: Value, scale: Value, shape: Shape, dtype: DType | None, ctx: Context | None) -> NDArray:
    request = Request(shape, dtype, ctx, checked("the mean", loc, FINITE), checked("the scale", scale, NOT_NEGATIVE))
    if not request.from_arrays:
        return request.result(request.draw("normal", *request.values))  # type: ignore[arg-type]
    loc, scale = request.values
    return request.result(request.standard("normal", 0, 1) * scale + loc)


def exponential(scale: Value, shape: Shape, dtype: DType | None, ctx: Context | None) -> NDArray:
    request = Request(shape, dtype, ctx, checked("scale", scale, NOT_NEGATIVE))
    if not isinstance(scale, NDArray):
        return request.result(request.draw("exponential", scale))
    return request.result(request.standard("exponential", 1) * request.values[0])


def exponential_by_rate(lam: Value, shape: Shape, dtype: DType | None, ctx: Context | None) -> NDArray:
    return exponential(1 / checked("lam", lam, POSITIVE), shape, dtype, ctx)


def gamma(alpha: Value, beta: Value, shape: Shape, dtype: DType | None, ctx: Context | None) -> NDArray:
    request = Request(shape, dtype, ctx, checked("alpha", alpha, POSITIVE), checked("beta", beta, POSITIVE))
    alpha, beta = request.values
    return request.result(request.gamma(alpha) * beta)


def poisson(lam: Value, shape: Shape, dtype: DType | None, ctx: Context | None) -> NDArray:
    request = Request(shape, dtype, ctx, checked("lam", lam, NOT_NEGATIVE))
    return request.poisson(request.values[0])


def negative_binomial(k: Value, p: Value, shape: Shape, dtype: DType | None, ctx: Context | None) -> NDArray:
    request = Request(shape, dtype, ctx, checked("k", k, NOT_NEGATIVE), checked("p", p, CHANCE))
    k, p = request.values
    return request.poisson(request.gamma(k) * ((1 - p) / p))


def generalized_negative_binomial(
    mu: Value, alpha: Value, shape: Shape, dtype: DType | None, ctx: Context | None
) -> NDArray:
    request = Request(shape, dtype, ctx, checked("mu", mu, NOT_NEGATIVE), checked("alpha", alpha, NOT_NEGATIVE))
    mu, alpha = request.values
    # Below this dispersion the gamma factor rounds to 1, which leaves the Poisson law that alpha = 0 means.
    dispersion = elementwise.maximum(request.array(alpha), 1e-40)
    return request.poisson(request.gamma(1 / dispersion) * dispersion * mu)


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
