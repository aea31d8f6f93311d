"""Elementwise and broadcasting arithmetic, comparisons and casts."""

import builtins
import math
import operator as python
from collections.abc import Callable
from typing import Any, Literal

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.tape import note_escape
from ndgrad._core.write import is_live
from ndgrad._ops.arguments import check_count, check_dense
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.scalars import with_number
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import layout

Function = Callable[..., NDArray]
UNARY: list[str] = []


def _unary(name: str, function: Function, meaning: str, *aliases: str, method: bool = True) -> None:
    def unary(data: NDArray) -> NDArray:
        return function(data)

    unary.__doc__ = f"For each element: {meaning}."
    operator(name, *aliases, method=method)(unary)
    UNARY.append(name)


def _rounding(function: Function) -> Function:
    """Integers are whole already, and may be too large for a float."""
    return lambda x: function(x) if layout.is_float(x) else layout.stop_gradient(x)


def _in_float(function: Function) -> Function:
    """A composition that rounds only once, at its end."""
    return lambda x: layout.astype(
        function(layout.widened(x) if layout.is_float(x) else layout.cast(x, numpy.float64)), x.dtype
    )


def _block_grad(x: NDArray) -> NDArray:
    if is_live(x):
        note_escape()
    return layout.stop_gradient(x)


_unary("negative", prim.negative, "-x", method=False)
_unary("abs", prim.abs, "the absolute value, with gradient 0 at 0")
_unary("sign", prim.sign, "-1, 0 or 1")
_unary("square", prim.square, "x * x")
_unary("reciprocal", lambda x: 1 / x, "1 / x")
_unary("relu", prim.relu, "max(x, 0), with gradient 0 at 0")
_unary("logical_not", prim.logical_not, "1 for zero, else 0", method=False)
_unary("floor", _rounding(prim.floor), "the nearest whole number at or below")
_unary("ceil", _rounding(prim.ceil), "the nearest whole number at or above")
_unary("trunc", _rounding(prim.trunc), "the whole part")
_unary("fix", _rounding(prim.trunc), "the whole part")
_unary("round", _rounding(prim.round_away), "the nearest whole number, with halves going away from zero")
_unary("rint", _rounding(prim.round_half_down), "the nearest whole number, with halves going down")
_unary("sqrt", prim.sqrt, "the square root")
_unary("rsqrt", prim.rsqrt, "1 / sqrt(x)")
_unary("cbrt", prim.cbrt, "the cube root")
_unary("rcbrt", _in_float(lambda x: 1 / prim.cbrt(x)), "1 / cbrt(x)")
_unary("exp", prim.exp, "e ** x")
_unary("expm1", prim.expm1, "exp(x) - 1, accurate near 0")
_unary("log", prim.log, "the natural logarithm")
_unary("log1p", prim.log1p, "log(1 + x), accurate near 0")
_unary("log2", prim.log2, "the logarithm to base 2")
_unary("log10", prim.log10, "the logarithm to base 10")
_unary("sin", prim.sin, "the sine")
_unary("cos", prim.cos, "the cosine")
_unary("tan", prim.tan, "the tangent")
_unary("arcsin", prim.arcsin, "the inverse sine")
_unary("arccos", prim.arccos, "the inverse cosine")
_unary("arctan", prim.arctan, "the inverse tangent")
_unary("sinh", prim.sinh, "the hyperbolic sine")
_unary("cosh", prim.cosh, "the hyperbolic cosine")
_unary("tanh", prim.tanh, "the hyperbolic tangent")
_unary("arcsinh", prim.arcsinh, "the inverse hyperbolic sine")
_unary("arccosh", prim.arccosh, "the inverse hyperbolic cosine")
_unary("arctanh", prim.arctanh, "the inverse hyperbolic tangent")
_unary("degrees", _in_float(lambda x: x * (180 / math.pi)), "radians as degrees")
_unary("radians", _in_float(lambda x: x * (math.pi / 180)), "degrees as radians")
_unary("sigmoid", prim.sigmoid, "1 / (1 + exp(-x))")
_unary("erf", prim.erf, "the error function", method=False)
_unary("erfinv", prim.erfinv, "the inverse of the error function", method=False)
_unary("gamma", prim.gamma, "the gamma function", method=False)
_unary("gammaln", prim.gammaln, "log(abs(gamma(x)))", method=False)
_unary("identity", lambda x: x, "a copy", method=False)
_unary("BlockGrad", _block_grad, "a copy that passes no gradient back", "stop_gradient", method=False)

_SIMPLE_POWERS: dict[float, Function] = {2: prim.square, 3: lambda x: prim.square(x) * x}


def power(base: NDArray | float, exponent: NDArray | float) -> NDArray:
    if not isinstance(exponent, NDArray) and exponent in _SIMPLE_POWERS:
        return _SIMPLE_POWERS[exponent](base)
    if isinstance(exponent, float) and exponent == 0.5 and isinstance(base, NDArray) and layout.is_float(base):
        return prim.sqrt(base)
    return prim.power(base, exponent)


def array_first(extreme: Function) -> Function:
    """As in MXNet, a tie with a number leaves the gradient to the array, as for `maximum(0, x)`."""
    return lambda a, b: extreme(a, b) if isinstance(a, NDArray) else extreme(b, a)


def beside_number(x: NDArray | float) -> NDArray | float:
    """A number takes the array's dtype, and bool could not hold it."""
    return layout.cast(x, numpy.int64) if isinstance(x, NDArray) and x.dtype is numpy.bool_ else x


def _binary(name: str, function: Function, on_numbers: Callable[[Any, Any], Any], meaning: str, *aliases: str) -> None:
    """`broadcast_<name>` for two arrays. The first alias also takes numbers, as the infix forms do."""
    is_extreme = function in (prim.maximum, prim.minimum)

    # Shapes always line up at their last axes. GluonTS says so, and MXNet would take any `axis`.
    def broadcasting(lhs: NDArray, rhs: NDArray, *, axis: Literal[-1] | None = -1) -> NDArray:
        return function(lhs, rhs)

    def general(lhs: NDArray | float, rhs: NDArray | float) -> NDArray | float:
        if isinstance(lhs, NDArray) and isinstance(rhs, NDArray):
            return function(lhs, rhs)
        if isinstance(lhs, NDArray) or isinstance(rhs, NDArray):
            swapped = is_extreme and isinstance(rhs, NDArray)  # see `array_first`
            return with_number(function, rhs, lhs) if swapped else with_number(function, lhs, rhs)
        result = on_numbers(lhs, rhs)
        return int(result) if isinstance(result, bool) else result

    broadcasting.__doc__ = f"For each pair of elements, after broadcasting: {meaning}."
    general.__doc__ = f"For each pair of elements, where either operand may be a number: {meaning}."
    operator(*[f"broadcast_{each}" for each in name.split()])(broadcasting)
    if aliases:
        operator(*aliases)(general)


_binary("add plus", prim.add, python.add, "the sum", "add")
_binary("sub minus", prim.subtract, python.sub, "the difference", "subtract")
_binary("mul", prim.multiply, python.mul, "the product", "multiply")
_binary("div", prim.divide, python.truediv, "the quotient, truncated for integers", "divide", "true_divide")
_binary("mod", prim.modulo, python.mod, "the remainder, with the divisor's sign; x % 0 is 0", "modulo")
_binary("power", power, python.pow, "lhs ** rhs")
_binary("maximum", prim.maximum, builtins.max, "the greater; the first array takes a tie's gradient", "maximum")
_binary("minimum", prim.minimum, builtins.min, "the lesser; the first array takes a tie's gradient", "minimum")
_binary("hypot", prim.hypot, math.hypot, "sqrt(lhs ** 2 + rhs ** 2)")
_binary("equal", prim.equal, python.eq, "1 if equal, else 0", "equal")
_binary("not_equal", prim.not_equal, python.ne, "1 if unequal, else 0", "not_equal")
_binary("greater", prim.greater, python.gt, "1 if lhs > rhs, else 0", "greater")
_binary("greater_equal", prim.greater_equal, python.ge, "1 if lhs >= rhs, else 0", "greater_equal")
_binary("lesser", prim.less, python.lt, "1 if lhs < rhs, else 0", "lesser")
_binary("lesser_equal", prim.less_equal, python.le, "1 if lhs <= rhs, else 0", "lesser_equal")
_binary("logical_and", prim.logical_and, lambda a, b: bool(a and b), "1 if both are not 0", "logical_and")
_binary("logical_or", prim.logical_or, lambda a, b: bool(a or b), "1 if either is not 0", "logical_or")
_binary("logical_xor", prim.logical_xor, lambda a, b: bool(a) != bool(b), "1 if just one is 0", "logical_xor")


@operator("power")
def _power(base: NDArray | float, exp: NDArray | float) -> NDArray | float:
    """`base ** exp` for each pair of elements, where either may be a number."""
    if isinstance(base, NDArray) != isinstance(exp, NDArray):
        return with_number(power, base, exp)
    return power(base, exp) if isinstance(base, NDArray) else base**exp


def check_same_shape(*arrays: NDArray) -> None:
    for each in arrays:
        if each.shape != arrays[0].shape:
            raise ValueError(f"shapes {arrays[0].shape} and {each.shape} must be equal")


def _same_shape_binary(name: str, function: Function) -> None:
    def binary(lhs: NDArray, rhs: NDArray) -> NDArray:
        check_same_shape(lhs, rhs)
        return function(lhs, rhs)

    binary.__doc__ = f"`broadcast_{name}` for two arrays of one shape."
    operator(f"elemwise_{name}")(binary)


_same_shape_binary("add", prim.add)
_same_shape_binary("sub", prim.subtract)
_same_shape_binary("mul", prim.multiply)
_same_shape_binary("div", prim.divide)


@operator("add_n", "ElementWiseSum")
def add_n(*args: NDArray, num_args: int | None = None) -> NDArray:
    """The sum of arrays of one shape."""
    check_count("num_args", num_args, args)
    check_same_shape(*args)
    if len({each.dtype for each in args}) > 1:
        raise TypeError("the arrays must have one dtype")
    total = layout.widened(args[0])
    for each in args[1:]:
        total = total + layout.widened(each)
    return layout.astype(total, args[0].dtype)


@operator("clip", method=True)
def clip(data: NDArray, a_min: float, a_max: float) -> NDArray:
    """Limit the elements to [a_min, a_max]. The gradient passes at both bounds."""
    if data.dtype not in FLOATS and data.dtype is not numpy.bool_:
        limits = numpy.iinfo(numpy.dtype(data.dtype).name)
        if a_min >= limits.max + 1 or a_max <= limits.min - 1:
            raise ValueError(f"no number from {a_min} to {a_max} fits in {data.dtype.__name__}; use astype")
        a_min, a_max = (min(max(bound, limits.min), limits.max) for bound in (a_min, a_max))
    return prim.clip(data, a_min, a_max)


@operator("smooth_l1")
def smooth_l1(data: NDArray, scalar: float = 1.0) -> NDArray:
    """`(scalar * x) ** 2 / 2` where `abs(x) < 1 / scalar ** 2`, and beyond that its tangent line."""
    curvature = float(scalar) * scalar
    joint = 1 / curvature if curvature else math.inf

    def smooth(x: NDArray) -> NDArray:
        near = prim.clip(x, -joint, joint)
        return prim.square(near * scalar) * 0.5 + prim.abs(x - near)

    return _in_float(smooth)(data)


@operator("where")
def where(condition: NDArray, x: NDArray, y: NDArray) -> NDArray:
    """Elements of `x` where `condition` is not 0, else of `y`. A 1-d condition picks whole rows."""
    check_same_shape(x, y)
    if condition.shape != x.shape:
        if condition.shape != x.shape[:1]:
            raise ValueError(f"condition has shape {condition.shape}, not {x.shape} or {x.shape[:1]}")
        condition = layout.reshape(condition, condition.shape + (1,) * (x.ndim - 1))
    if condition.dtype is not x.dtype:
        condition = layout.cast(layout.astype(condition, numpy.bool_), x.dtype)
    return prim.where(condition, x, y)


@operator("Cast", "cast")
def cast(data: NDArray, dtype: DType) -> NDArray:
    """The elements as `dtype`. A float becomes an integer by truncation, which passes no gradient."""
    return layout.astype(data, dtype)


@operator("amp_cast")
def amp_cast(data: NDArray, dtype: DType) -> NDArray:
    """Cast a floating-point array, and leave any other as it is."""
    return layout.astype(data, dtype) if layout.is_float(data) else data


@operator("amp_multicast")
def amp_multicast(*data: NDArray, num_outputs: int | None = None, cast_narrow: bool = False) -> Any:
    """Cast the floating-point arrays to the widest of their dtypes, or the narrowest."""
    check_count("num_outputs", num_outputs, data)
    floats = sorted({each.dtype for each in data if layout.is_float(each)}, key=lambda t: numpy.dtype(t).itemsize)
    results = [layout.astype(each, floats[0 if cast_narrow else -1]) if each.dtype in floats else each for each in data]
    return results if len(results) > 1 else results[0]


@operator("cast_storage")
def cast_storage(data: NDArray, stype: str) -> NDArray:
    """A copy in storage type `stype`, of which there is only 'default'."""
    check_dense(stype)
    return data
