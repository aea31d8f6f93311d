"""Elementwise functions of one or two operands. Given only numbers they return a number, as in MXNet."""

import math
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.dtypes import float_info
from ndgrad._ops.nd.elementwise import array_first, power
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.promotion import BOOL, Operand, as_array, float_dtype, result_dtype
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.ufunc_maker import (
    Function,
    are_numbers,
    as_given,
    binary,
    binary_forms,
    bits,
    bools,
    chosen_dtype,
    exactly,
    floats,
    integers,
    no_bools,
    numeric,
    predicate,
    unary,
)
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import layout, reduce


def _pair(a: Operand, b: Operand) -> tuple[NDArray, NDArray]:
    like = a if isinstance(a, NDArray) else b
    assert isinstance(like, NDArray)
    return as_array(a, like.dtype, like.context), as_array(b, like.dtype, like.context)


def _widely(compute: Function) -> Function:
    """A composition of two operands that rounds float16 only at its end."""

    def widened(*operands: Operand) -> NDArray:
        dtype = next(each.dtype for each in operands if isinstance(each, NDArray))
        wide = [layout.widened(each) if isinstance(each, NDArray) else each for each in operands]
        return layout.astype(compute(*_pair(*wide)), dtype)

    return widened


def _by_kind(on_floats: Function, on_others: Function) -> Function:
    def either(*operands: Operand) -> NDArray:
        array = operands[0] if isinstance(operands[0], NDArray) else operands[1]
        return (on_floats if layout.is_float(array) else on_others)(*operands)  # type: ignore[arg-type]

    return either


# One operand.


def _scaled(factor: float) -> Function:
    return lambda x: layout.astype(layout.widened(x) * factor, x.dtype)


def _copy(x: NDArray) -> NDArray:
    return layout.reshape(x, x.shape)


def is_nan(x: NDArray) -> NDArray:
    return prim.is_not_equal(x, x)


def _is_finite(x: NDArray) -> NDArray:
    return prim.is_less(prim.abs(x), math.inf)


def _invert(x: NDArray) -> NDArray:
    return (prim.logical_not if x.dtype is BOOL else prim.invert)(x)


def _rounding(on_floats: Function) -> Function:
    return _by_kind(on_floats, layout.stop_gradient)


def _sinc(x: NDArray) -> NDArray:
    # Near 0 the quotient's derivatives would cancel, so the series takes over.
    t = layout.widened(x) * math.pi
    near = prim.less(prim.abs(t), 0.25)
    far, square = prim.where(near, 1, t), prim.square(prim.where(near, t, 0))
    series: Any = 1
    for n in 14, 12, 10, 8, 6, 4, 2:
        series = 1 - square * series / (n * (n + 1))
    return layout.astype(prim.where(near, series, prim.sin(far) / far), x.dtype)


def _spacing(x: NDArray) -> NDArray:
    limits, wide = float_info(x.dtype), layout.astype(layout.stop_gradient(x), numpy.float64)
    exponent = prim.exponent(prim.maximum(prim.abs(wide), float(limits.tiny)))
    gap = prim.exp2(exponent - (limits.nmant + 1)) + (wide - wide)  # which is NaN unless x is finite
    return layout.astype(prim.where(prim.less(wide, 0), -gap, gap), x.dtype)


unary("sqrt", prim.sqrt, floats, "the square root", "_npi_sqrt")
unary("cbrt", prim.cbrt, floats, "the cube root", "_npi_cbrt")
unary("exp", prim.exp, floats, "e ** x", "_npi_exp", precision="wide")
unary("expm1", prim.expm1, floats, "exp(x) - 1, accurate near 0", "_npi_expm1", precision="wide")
unary("log", prim.log, floats, "the natural logarithm", "_npi_log", precision="wide")
unary("log1p", prim.log1p, floats, "log(1 + x), accurate near 0", "_npi_log1p", precision="wide")
unary("log2", prim.log2, floats, "the logarithm to base 2", "_npi_log2", precision="wide")
unary("log10", prim.log10, floats, "the logarithm to base 10", "_npi_log10", precision="wide")
unary("sin", prim.sin, floats, "the sine", "_npi_sin")
unary("cos", prim.cos, floats, "the cosine", "_npi_cos")
unary("tan", prim.tan, floats, "the tangent", "_npi_tan", precision="wide")
unary("arcsin", prim.arcsin, floats, "the inverse sine", "_npi_arcsin", precision="wide")
unary("arccos", prim.arccos, floats, "the inverse cosine", "_npi_arccos", precision="wide")
unary("arctan", prim.arctan, floats, "the inverse tangent", "_npi_arctan")
unary("sinh", prim.sinh, floats, "the hyperbolic sine", "_npi_sinh", precision="wide")
unary("cosh", prim.cosh, floats, "the hyperbolic cosine", "_npi_cosh", precision="wide")
unary("tanh", prim.tanh, floats, "the hyperbolic tangent", "_npi_tanh")
unary("arcsinh", prim.arcsinh, floats, "the inverse of sinh", "_npi_arcsinh")
unary("arccosh", prim.arccosh, floats, "the inverse of cosh", "_npi_arccosh")
unary("arctanh", prim.arctanh, floats, "the inverse of tanh", "_npi_arctanh", precision="wide")
unary("negative", prim.negative, no_bools, "-x", "_npi_negative")
unary("positive", _copy, no_bools, "a copy")
unary("absolute abs", prim.abs, as_given, "the absolute value, with gradient 0 at 0", "_npi_absolute _npi_abs")
unary("fabs", prim.abs, floats, "the absolute value, as a float")
unary("sign", prim.sign, no_bools, "-1, 0 or 1", "_npi_sign")
unary("square", prim.square, numeric, "x * x", "_npi_square", precision="wide")
unary("reciprocal", lambda x: 1 / x, numeric, "1 / x, truncated for integers", "_npi_reciprocal", precision="wide")
unary("exp2", prim.exp2, floats, "2 ** x")
unary("floor", _rounding(prim.floor), as_given, "the nearest whole number at or below", "_npi_floor")
unary("ceil", _rounding(prim.ceil), as_given, "the nearest whole number at or above", "_npi_ceil")
unary("trunc fix", _rounding(prim.trunc), as_given, "the whole part", "_npi_trunc _npi_fix")
unary("rint", _rounding(prim.round_even), as_given, "the nearest whole number; halves go to even", "_npi_rint")
unary("degrees rad2deg", _scaled(180 / math.pi), floats, "radians as degrees", "_npi_degrees")
unary("radians deg2rad", _scaled(math.pi / 180), floats, "degrees as radians", "_npi_radians")
unary("sinc", _sinc, floats, "sin(pi * x) / (pi * x)")
unary("i0", lambda x: prim.bessel_i(0, x), floats, "the modified Bessel function of the first kind and order 0")
unary("spacing", _spacing, floats, "the distance to the next float away from zero")
predicate("isnan", is_nan, exactly, "whether it is NaN", "_npi_isnan")
predicate("isinf", lambda x: prim.is_equal(prim.abs(x), math.inf), floats, "whether it is infinite", "_npi_isinf")
predicate("isposinf", lambda x: prim.is_equal(x, math.inf), floats, "whether it is positive infinity", "_npi_isposinf")
predicate("isneginf", lambda x: prim.is_equal(x, -math.inf), floats, "whether it is negative infinity", "_npi_isneginf")
predicate("isfinite", _is_finite, floats, "whether it is neither NaN nor infinite", "_npi_isfinite")
predicate("signbit", lambda x: prim.is_less(prim.copysign(1, x), 0), floats, "whether it is negative, as -0.0 is")
predicate("logical_not", prim.logical_not, bools, "whether it is zero", "_npi_logical_not")
unary("invert bitwise_not", _invert, bits, "flipped bits", "_npi_bitwise_not")

# Two operands.


def _power(base: Operand, exponent: Operand) -> NDArray:
    array = base if isinstance(base, NDArray) else exponent
    if not layout.is_float(array) and array.size:  # type: ignore[arg-type, union-attr]
        least = reduce.min(exponent, tuple(range(exponent.ndim))) if isinstance(exponent, NDArray) else exponent
        if least < 0:
            raise ValueError("an integer has no negative integer power; use astype")
    return power(base, exponent)


def _lcm(a: Operand, b: Operand) -> NDArray:
    return prim.abs(prim.divide(a, prim.gcd(a, b)) * b)


def _log_sum(exp: Function, log: Function) -> Function:
    def log_sum(a: NDArray, b: NDArray) -> NDArray:
        # Choosing, unlike abs(a - b), keeps every derivative right at a tie. Equal infinities have no difference.
        swapped = prim.less(a, b)
        high, low = prim.where(swapped, b, a), prim.where(swapped, a, b)
        finite = prim.logical_or(prim.is_finite(high), prim.not_equal(a, b))
        return high + log(exp(prim.where(finite, low, 0) - prim.where(finite, high, 0)))

    return _widely(log_sum)


def _log2_of_1_plus(x: NDArray) -> NDArray:
    return prim.log1p(x) / math.log(2)


def _ignoring_nan(extreme: Primitive) -> Function:
    def ignoring(a: Operand, b: Operand) -> NDArray:
        a, b = _pair(a, b)
        return extreme(prim.replace_nan(a, b), prim.replace_nan(b, a))

    return ignoring


def _heaviside(a: NDArray, b: NDArray) -> NDArray:
    return prim.where(a, prim.relu(prim.sign(a)), b)


def _flipped(relation: Primitive) -> Function:
    return lambda a, b: relation(b, a)


_mod = _by_kind(prim.remainder, prim.modulo)
_maximum, _minimum = array_first(prim.maximum), array_first(prim.minimum)
_TIE = "the first array takes a tie's gradient"

binary("add", prim.add, as_given, "the sum", "_npi_add", mirror="add")
binary("subtract", prim.subtract, no_bools, "the difference", "_npi_subtract")
binary("multiply", prim.multiply, as_given, "the product", "_npi_multiply", mirror="multiply")
binary("true_divide divide", prim.divide, floats, "the quotient", "_npi_true_divide")
floor_divide = binary("floor_divide", prim.floor_divide, numeric, "the quotient, rounded down")
mod = binary("mod remainder", _mod, numeric, "the remainder, with the divisor's sign", "_npi_mod")
binary("fmod", prim.fmod, numeric, "the remainder, with the dividend's sign")
binary("power", _power, numeric, "x1 ** x2", "_npi_power", precision="wide")
binary("maximum", _maximum, as_given, f"the greater; {_TIE}", "_npi_maximum", mirror="maximum")
binary("minimum", _minimum, as_given, f"the lesser; {_TIE}", "_npi_minimum", mirror="minimum")
binary("fmax", _ignoring_nan(prim.maximum), as_given, "`maximum`, but a number rather than NaN")
binary("fmin", _ignoring_nan(prim.minimum), as_given, "`minimum`, but a number rather than NaN")
binary("hypot", prim.hypot, floats, "sqrt(x1 ** 2 + x2 ** 2)", "_npi_hypot", mirror="hypot", precision="wide")
binary("arctan2", prim.arctan2, floats, "the angle of the point (x2, x1), with gradient 0 at (0, 0)", "_npi_arctan2")
binary("copysign", prim.copysign, floats, "x1 with the sign of x2", "_npi_copysign")
binary("heaviside", _widely(_heaviside), floats, "0 for a negative x1, 1 for a positive one, and x2 at 0")
binary("logaddexp", _log_sum(prim.exp, prim.log1p), floats, "log(exp(x1) + exp(x2))")
binary("logaddexp2", _log_sum(prim.exp2, _log2_of_1_plus), floats, "log2(2 ** x1 + 2 ** x2)")
binary("gcd", prim.gcd, integers, "the greatest common divisor")
binary("lcm", _lcm, integers, "the least common multiple", "_npi_lcm", mirror="lcm")
binary("left_shift", prim.left_shift, integers, "x1 << x2")
binary("right_shift", prim.right_shift, integers, "x1 >> x2")
binary("equal", prim.is_equal, exactly, "x1 == x2", "_npi_equal", mirror="equal")
binary("not_equal", prim.is_not_equal, exactly, "x1 != x2", "_npi_not_equal", mirror="not_equal")
binary("less", prim.is_less, exactly, "x1 < x2", "_npi_less", mirror="greater")
binary("less_equal", prim.is_less_equal, exactly, "x1 <= x2", "_npi_less_equal", mirror="greater_equal")
binary("greater", _flipped(prim.is_less), exactly, "x1 > x2", "_npi_greater", mirror="less")
binary("greater_equal", _flipped(prim.is_less_equal), exactly, "x1 >= x2", "_npi_greater_equal", mirror="less_equal")
binary("bitwise_and", prim.bitwise_and, bits, "the and of their bits", "_npi_bitwise_and", mirror="bitwise_and")
binary("bitwise_or", prim.bitwise_or, bits, "the or of their bits", "_npi_bitwise_or", mirror="bitwise_or")
binary("bitwise_xor", prim.bitwise_xor, bits, "the xor of their bits", "_npi_bitwise_xor", mirror="bitwise_xor")
binary("logical_and", prim.logical_and, bools, "the and of their truth values")
binary("logical_or", prim.logical_or, bools, "the or of their truth values")
binary("logical_xor", prim.logical_xor, bools, "the xor of their truth values")


def _in_float64(*operands: Operand) -> list[NDArray]:
    context = next(each.context for each in operands if isinstance(each, NDArray))
    return [as_array(each, numpy.float64, context) for each in operands]


@function("float_power", takes_numbers=True, dtypes=rules.fixed(numpy.float64))
def float_power(x1: Operand, x2: Operand) -> NDArray:
    """`x1 ** x2` in float64."""
    return numpy.float_power(x1, x2) if are_numbers(x1, x2) else prim.power(*_in_float64(x1, x2))  # type: ignore[return-value]


@function(
    "ldexp",
    takes_numbers=True,
    dtypes=rules.float_of("x1 x2"),
    broadcasts=True,
    stored=binary_forms("_npi_ldexp", reflected=True),
)
def ldexp(x1: Operand, x2: Operand) -> NDArray:
    """`x1 * 2 ** x2`. As in MXNet, `x2` may be a float."""
    if are_numbers(x1, x2):
        return numpy.ldexp(x1, x2) if isinstance(x2, int) else x1 * numpy.exp2(x2)  # type: ignore[return-value]
    return layout.astype(prim.times_power_of_two(*_in_float64(x1, x2)), float_dtype(result_dtype((x1, x2))))


@function("frexp", dtypes=[rules.float_of("x"), rules.INT32])
def frexp(x: NDArray) -> tuple[NDArray, NDArray]:
    """Fractions of a size in [0.5, 1), and the int32 exponents that `ldexp` turns back into `x`."""
    wide = layout.widened(x) if layout.is_float(x) else layout.cast(x, numpy.float64)
    return layout.astype(prim.significand(wide), float_dtype(x.dtype)), layout.cast(prim.exponent(wide), numpy.int32)


@function("modf", dtypes=rules.float_of("x"))
def modf(x: NDArray) -> tuple[NDArray, NDArray]:
    """The fractional and the whole parts, both with the sign of `x`."""
    x = layout.astype(x, float_dtype(x.dtype))
    whole = prim.trunc(x)
    return prim.where(prim.equal(prim.abs(x), math.inf), 0, x - whole), whole


@function("divmod", dtypes=chosen_dtype(numeric, "x1 x2"))
def divmod(x1: Operand, x2: Operand) -> tuple[NDArray, NDArray]:
    """`x1 // x2` and `x1 % x2`."""
    return floor_divide(x1, x2), mod(x1, x2)
