"""Elementwise and broadcasting arithmetic, comparisons and casts."""

import builtins
import math
import operator as python
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.tape import note_escape
from ndgrad._core.write import is_live
from ndgrad._ops.arguments import check_count
from ndgrad._ops.definition import ALL, FIRST
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.scalars import dtypes_with_number, with_number
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import layout

Function = Callable[..., NDArray]


def _unary(name: str, function: Function, meaning: str, *aliases: str, method: bool = True, **facts: Any) -> None:
    def unary(data: NDArray) -> NDArray:
        return function(data)

    unary.__doc__ = f"For each element: {meaning}."
    direct = function if type(function) is Primitive and facts.get("on_masks") != "compares" else None
    operator(name, *aliases, method=method, same_shape=FIRST, direct=direct, **facts)(unary)


def _rounding(function: Function) -> Function:
    """Integers are whole already, and may be too large for a float."""
    return lambda x: function(x) if layout.is_float(x) else layout.stop_gradient(x)


def _in_float(function: Function) -> Function:
    """A composition that rounds only once, at its end."""
    return lambda x: layout.astype(
        function(layout.widened(x) if layout.is_float(x) else layout.cast(x, numpy.float64)), x.dtype
    )


_unary("negative", prim.negative, "-x", method=False)
_unary("abs", prim.abs, "the absolute value, with gradient 0 at 0", on_masks="keeps")
_unary("sign", prim.sign, "-1, 0 or 1")
_unary("square", prim.square, "x * x", precision="wide")
_unary("reciprocal", lambda x: 1 / x, "1 / x", result_dtypes=dtypes_with_number, precision="wide")
_unary("relu", prim.relu, "max(x, 0), with gradient 0 at 0", npx="relu")
_unary("logical_not", prim.logical_not, "1 for zero, else 0", method=False, on_masks="compares")
_unary("floor", _rounding(prim.floor), "the nearest whole number at or below")
_unary("ceil", _rounding(prim.ceil), "the nearest whole number at or above")
_unary("trunc", _rounding(prim.trunc), "the whole part")
_unary("fix", _rounding(prim.trunc), "the whole part")
_unary("round", _rounding(prim.round_away), "the nearest whole number, with halves going away from zero")
_unary("rint", _rounding(prim.round_half_down), "the nearest whole number, with halves going down")
_unary("sqrt", prim.sqrt, "the square root")
_unary("rsqrt", prim.rsqrt, "1 / sqrt(x)", precision="wide")
_unary("cbrt", prim.cbrt, "the cube root")
_unary("rcbrt", _in_float(lambda x: 1 / prim.cbrt(x)), "1 / cbrt(x)", precision="wide")
_unary("exp", prim.exp, "e ** x", precision="wide")
_unary("expm1", prim.expm1, "exp(x) - 1, accurate near 0", precision="wide")
_unary("log", prim.log, "the natural logarithm", precision="wide")
_unary("log1p", prim.log1p, "log(1 + x), accurate near 0", precision="wide")
_unary("log2", prim.log2, "the logarithm to base 2", precision="wide")
_unary("log10", prim.log10, "the logarithm to base 10", precision="wide")
_unary("sin", prim.sin, "the sine")
_unary("cos", prim.cos, "the cosine")
_unary("tan", prim.tan, "the tangent", precision="wide")
_unary("arcsin", prim.arcsin, "the inverse sine", precision="wide")
_unary("arccos", prim.arccos, "the inverse cosine", precision="wide")
_unary("arctan", prim.arctan, "the inverse tangent")
_unary("sinh", prim.sinh, "the hyperbolic sine", precision="wide")
_unary("cosh", prim.cosh, "the hyperbolic cosine", precision="wide")
_unary("tanh", prim.tanh, "the hyperbolic tangent")
_unary("arcsinh", prim.arcsinh, "the inverse hyperbolic sine")
_unary("arccosh", prim.arccosh, "the inverse hyperbolic cosine")
_unary("arctanh", prim.arctanh, "the inverse hyperbolic tangent", precision="wide")
_unary("degrees", _in_float(lambda x: x * (180 / math.pi)), "radians as degrees")
_unary("radians", _in_float(lambda x: x * (math.pi / 180)), "degrees as radians")
_unary("sigmoid", prim.sigmoid, "1 / (1 + exp(-x))", npx="sigmoid", precision="wide")  # 16 bits round it to 1 early
_unary("erf", prim.erf, "the error function", method=False, npx="erf")
_unary("erfinv", prim.erfinv, "the inverse of the error function", method=False, npx="erfinv", precision="wide")
_unary("gamma", prim.gamma, "the gamma function", method=False, npx="gamma", precision="wide")
_unary("gammaln", prim.gammaln, "log(abs(gamma(x)))", method=False, npx="gammaln", precision="wide")


@operator("identity", stored_as="_copy", read_as=["_copyto", "_CrossDeviceCopy"], same_shape=FIRST, on_masks="keeps")
def identity(data: NDArray) -> NDArray:
    """A copy."""
    return data


@operator("BlockGrad", "stop_gradient", npx="stop_gradient", needs_head_grad=False, same_shape=FIRST, on_masks="keeps")
def block_grad(data: NDArray) -> NDArray:
    """A copy that passes no gradient back."""
    if is_live(data):
        note_escape()
    return layout.stop_gradient(data)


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


def _binary(
    name: str,
    function: Function,
    on_numbers: Callable[[Any, Any], Any],
    meaning: str,
    *aliases: str,
    **facts: Any,
) -> None:
    """`broadcast_<name>` for two arrays. The first alias also takes numbers, as the infix forms do."""
    is_extreme = function in (prim.maximum, prim.minimum)

    def broadcasting(lhs: NDArray, rhs: NDArray) -> NDArray:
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
    operator(*[f"broadcast_{each}" for each in name.split()], broadcasts=True, **facts)(broadcasting)
    if aliases:
        operator(*aliases, takes_any_keyword=False, **facts)(general)


_binary("add plus", prim.add, python.add, "the sum", "add", on_masks="adds")
_binary("sub minus", prim.subtract, python.sub, "the difference", "subtract", on_masks="subtracts")
_binary("mul", prim.multiply, python.mul, "the product", "multiply", on_masks="multiplies")
_binary("div", prim.divide, python.truediv, "the quotient, truncated for integers", "divide", "true_divide")
_binary("mod", prim.modulo, python.mod, "the remainder, with the divisor's sign; x % 0 is 0", "modulo")
_binary("power", power, python.pow, "lhs ** rhs", precision="wide")
_binary(
    "maximum",
    prim.maximum,
    builtins.max,
    "the greater; the first array takes a tie's gradient",
    "maximum",
    on_masks="multiplies",
)
_binary(
    "minimum",
    prim.minimum,
    builtins.min,
    "the lesser; the first array takes a tie's gradient",
    "minimum",
    on_masks="multiplies",
)
_binary("hypot", prim.hypot, math.hypot, "sqrt(lhs ** 2 + rhs ** 2)", precision="wide")


def _comparison(name: str, function: Function, on_numbers: Callable[[Any, Any], Any], meaning: str) -> None:
    _binary(name, function, on_numbers, meaning, name, on_masks="compares")


_comparison("equal", prim.equal, python.eq, "1 if equal, else 0")
_comparison("not_equal", prim.not_equal, python.ne, "1 if unequal, else 0")
_comparison("greater", prim.greater, python.gt, "1 if lhs > rhs, else 0")
_comparison("greater_equal", prim.greater_equal, python.ge, "1 if lhs >= rhs, else 0")
_comparison("lesser", prim.less, python.lt, "1 if lhs < rhs, else 0")
_comparison("lesser_equal", prim.less_equal, python.le, "1 if lhs <= rhs, else 0")
_comparison("logical_and", prim.logical_and, lambda a, b: bool(a and b), "1 if both are not 0")
_comparison("logical_or", prim.logical_or, lambda a, b: bool(a or b), "1 if either is not 0")
_comparison("logical_xor", prim.logical_xor, lambda a, b: bool(a) != bool(b), "1 if just one is 0")


@operator("power", precision="wide", takes_any_keyword=False)
def _power(base: NDArray | float, exp: NDArray | float) -> NDArray | float:
    """`base ** exp` for each pair of elements, where either may be a number."""
    if isinstance(base, NDArray) != isinstance(exp, NDArray):
        return with_number(power, base, exp)
    return power(base, exp) if isinstance(base, NDArray) else base**exp


def check_same_shape(*arrays: NDArray) -> None:
    for each in arrays:
        if each.shape != arrays[0].shape:
            raise ValueError(f"shapes {arrays[0].shape} and {each.shape} must be equal")


def _same_shape_binary(name: str, function: Function, **facts: Any) -> None:
    def binary(lhs: NDArray, rhs: NDArray) -> NDArray:
        check_same_shape(lhs, rhs)
        return function(lhs, rhs)

    binary.__doc__ = f"`broadcast_{name}` for two arrays of one shape."
    operator(f"elemwise_{name}", same_shape=ALL, **facts)(binary)


_same_shape_binary("add", prim.add, read_as=["_plus", "_add", "_grad_add"], on_masks="adds")
_same_shape_binary("sub", prim.subtract, read_as=["_minus", "_sub"], on_masks="subtracts")
_same_shape_binary("mul", prim.multiply, read_as=["_mul"], on_masks="multiplies")
_same_shape_binary("div", prim.divide, read_as=["_div", "_scatter_elemwise_div"])


@operator("add_n", "ElementWiseSum", same_shape=ALL)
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


@operator("clip", method=True, same_shape=FIRST, on_masks="keeps")
def clip(data: NDArray, a_min: float, a_max: float) -> NDArray:
    """Limit the elements to [a_min, a_max]. The gradient passes at both bounds."""
    if data.dtype not in FLOATS and data.dtype is not numpy.bool_:
        limits = numpy.iinfo(numpy.dtype(data.dtype).name)
        if a_min >= limits.max + 1 or a_max <= limits.min - 1:
            raise ValueError(f"no number from {a_min} to {a_max} fits in {data.dtype.__name__}; use astype")
        a_min, a_max = (min(max(bound, limits.min), limits.max) for bound in (a_min, a_max))
    return prim.clip(data, a_min, a_max)


@operator("smooth_l1", npx="smooth_l1", same_shape=FIRST, precision="wide")
def smooth_l1(data: NDArray, scalar: float = 1.0) -> NDArray:
    """`(scalar * x) ** 2 / 2` where `abs(x) < 1 / scalar ** 2`, and beyond that its tangent line."""
    curvature = float(scalar) * scalar
    joint = 1 / curvature if curvature else math.inf
    return _in_float(lambda x: prim.smooth_l1(x, scalar, joint))(data)


@operator("where", same_shape=slice(1, 3), own_dtype=("condition",), on_masks="joins")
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


@operator("Cast", "cast", npx="cast", read_as=["_npi_cast"], same_shape=FIRST)
def cast(data: NDArray, dtype: DType) -> NDArray:
    """The elements as `dtype`. A float becomes an integer by truncation, which passes no gradient."""
    return layout.astype(data, dtype)
