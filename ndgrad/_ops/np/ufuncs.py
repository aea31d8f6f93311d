"""Elementwise functions of one or two operands. Given only numbers they return a number, as in MXNet."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.dtypes import FLOATS
from ndgrad._ops.nd.elementwise import array_first, power
from ndgrad._ops.np.promotion import BOOL, Operand, as_array, converted, float_dtype, result_dtype
from ndgrad._ops.np.registry import function
from ndgrad._ops.registry import OPERATORS
from ndgrad._ops.shared.conversion import fits
from ndgrad._ops.shared.scalars import Relation, compared
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import layout, reduce

Function = Callable[..., NDArray]
Chooser = Callable[[DType, tuple[Operand, ...]], DType]  # the dtype to compute in, from the promoted one

# Which dtypes a function computes in.


def _any(dtype: DType, operands: tuple[Operand, ...]) -> DType:
    return dtype


def _floats(dtype: DType, operands: tuple[Operand, ...]) -> DType:
    return float_dtype(dtype)


def _numbers(dtype: DType, operands: tuple[Operand, ...]) -> DType:
    return numpy.int8 if dtype is BOOL else dtype


def _no_bools(dtype: DType, operands: tuple[Operand, ...]) -> DType:
    if dtype is BOOL:
        raise TypeError("bools have no such arithmetic; use ~, ^ or astype")
    return dtype


def _bits(dtype: DType, operands: tuple[Operand, ...]) -> DType:
    if dtype in FLOATS:
        raise TypeError(f"needs integers or bools, not {dtype.__name__}")
    return dtype


def _integers(dtype: DType, operands: tuple[Operand, ...]) -> DType:
    return _numbers(_bits(dtype, operands), operands)


def _exactly(dtype: DType, operands: tuple[Operand, ...]) -> DType:
    """For comparisons, which must not round or wrap an integer."""
    for each in operands:
        if isinstance(each, NDArray):
            if dtype in FLOATS and each.dtype in (numpy.int32, numpy.int64):
                return numpy.float64
        elif not fits(each, dtype):
            return numpy.int64 if fits(each, numpy.int64) else numpy.float64
        elif dtype in FLOATS and not any(isinstance(x, NDArray) and x.dtype in FLOATS for x in operands):
            return numpy.float64
    return dtype


def _bools(dtype: DType, operands: tuple[Operand, ...]) -> DType:
    return BOOL


def _are_numbers(*operands: Operand) -> bool:
    return not any(isinstance(each, NDArray) for each in operands)


_RELATIONS: dict[str, Relation] = dict(
    equal=operator.eq, not_equal=operator.ne, less=operator.lt, less_equal=operator.le, greater=operator.gt,
    greater_equal=operator.ge,
)  # fmt: skip


def _meets_odd_number(a: Operand, b: Operand) -> bool:
    """Whether int64, which float64 would round, meets a number that is not an int64 too."""
    array, number = (a, b) if isinstance(a, NDArray) else (b, a)
    if isinstance(number, NDArray) or array.dtype is not numpy.int64:  # type: ignore[union-attr]
        return False
    return type(number) is float or not fits(number, numpy.int64)


def _ufunc(names: str, arity: int, compute: Function, choose: Chooser, meaning: str) -> None:
    name, *aliases = names.split()

    def run(dtype: DType | None, *operands: Operand) -> Any:
        if _are_numbers(*operands):
            return getattr(numpy, name)(*operands, **{} if dtype is None else dict(dtype=dtype))
        common = result_dtype(operands)
        if dtype is None or choose in (_exactly, _bools):
            if dtype not in (None, BOOL):
                raise TypeError(f"gives bools, not {dtype.__name__}")
            if name in _RELATIONS and _meets_odd_number(*operands):
                return layout.astype(compared(_RELATIONS[name], *operands), BOOL)
            dtype = choose(common, operands)
        elif choose(dtype, operands) is not dtype or not numpy.can_cast(common, dtype, "same_kind"):
            raise TypeError(f"cannot compute on {common.__name__} in {dtype.__name__}")
        return compute(*[converted(each, dtype) for each in operands])

    def unary(x: Operand, *, dtype: DType | None = None) -> NDArray:
        return run(dtype, x)

    def binary(x1: Operand, x2: Operand, *, dtype: DType | None = None) -> NDArray:
        return run(dtype, x1, x2)

    body = unary if arity == 1 else binary
    body.__doc__ = f"For each {'element' if arity == 1 else 'pair of elements, after broadcasting'}: {meaning}."
    direct = None if choose in (_bits, _integers, _bools) else compute
    floats = numpy.float64 if choose is _exactly else numpy.float32
    function(name, *aliases, direct=direct, takes_numbers=True, floats=floats)(body)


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
    limits, wide = numpy.finfo(x.dtype.__name__), layout.astype(layout.stop_gradient(x), numpy.float64)
    exponent = prim.exponent(prim.maximum(prim.abs(wide), float(limits.tiny)))
    gap = prim.power(2, exponent - (limits.nmant + 1)) + (wide - wide)  # which is NaN unless x is finite
    return layout.astype(prim.where(prim.less(wide, 0), -gap, gap), x.dtype)


for _name, _meaning in dict(
    sqrt="the square root", cbrt="the cube root", exp="e ** x", expm1="exp(x) - 1, accurate near 0",
    log="the natural logarithm", log1p="log(1 + x), accurate near 0", log2="the logarithm to base 2",
    log10="the logarithm to base 10", sin="the sine", cos="the cosine", tan="the tangent", arcsin="the inverse sine",
    arccos="the inverse cosine", arctan="the inverse tangent", sinh="the hyperbolic sine", cosh="the hyperbolic cosine",
    tanh="the hyperbolic tangent", arcsinh="the inverse of sinh", arccosh="the inverse of cosh",
    arctanh="the inverse of tanh",
).items():  # fmt: skip
    _ufunc(_name, 1, getattr(prim, _name), _floats, _meaning)
_ufunc("negative", 1, prim.negative, _no_bools, "-x")
_ufunc("positive", 1, _copy, _no_bools, "a copy")
_ufunc("absolute abs", 1, prim.abs, _any, "the absolute value, with gradient 0 at 0")
_ufunc("fabs", 1, prim.abs, _floats, "the absolute value, as a float")
_ufunc("sign", 1, prim.sign, _no_bools, "-1, 0 or 1")
_ufunc("square", 1, prim.square, _numbers, "x * x")
_ufunc("reciprocal", 1, lambda x: 1 / x, _numbers, "1 / x, truncated for integers")
_ufunc("exp2", 1, lambda x: prim.power(2, x), _floats, "2 ** x")
_ufunc("floor", 1, _by_kind(prim.floor, layout.stop_gradient), _any, "the nearest whole number at or below")
_ufunc("ceil", 1, _by_kind(prim.ceil, layout.stop_gradient), _any, "the nearest whole number at or above")
_ufunc("trunc fix", 1, _by_kind(prim.trunc, layout.stop_gradient), _any, "the whole part")
_ufunc("rint", 1, _by_kind(prim.round_even, layout.stop_gradient), _any, "the nearest whole number; halves go to even")
_ufunc("degrees rad2deg", 1, _scaled(180 / math.pi), _floats, "radians as degrees")
_ufunc("radians deg2rad", 1, _scaled(math.pi / 180), _floats, "degrees as radians")
_ufunc("sinc", 1, _sinc, _floats, "sin(pi * x) / (pi * x)")
_ufunc("i0", 1, lambda x: prim.bessel_i(0, x), _floats, "the modified Bessel function of the first kind and order 0")
_ufunc("spacing", 1, _spacing, _floats, "the distance to the next float away from zero")
_ufunc("isnan", 1, is_nan, _exactly, "whether it is NaN")
_ufunc("isinf", 1, lambda x: prim.is_equal(prim.abs(x), math.inf), _floats, "whether it is infinite")
_ufunc("isposinf", 1, lambda x: prim.is_equal(x, math.inf), _floats, "whether it is positive infinity")
_ufunc("isneginf", 1, lambda x: prim.is_equal(x, -math.inf), _floats, "whether it is negative infinity")
_ufunc("isfinite", 1, lambda x: prim.is_less(prim.abs(x), math.inf), _floats, "whether it is neither NaN nor infinite")
_ufunc("signbit", 1, lambda x: prim.is_less(prim.copysign(1, x), 0), _floats, "whether it is negative, as -0.0 is")
_ufunc("logical_not", 1, prim.logical_not, _bools, "whether it is zero")
_ufunc(
    "invert bitwise_not", 1, lambda x: (prim.logical_not if x.dtype is BOOL else prim.invert)(x), _bits, "flipped bits"
)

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


def _ignoring_nan(extreme: Primitive) -> Function:
    def ignoring(a: Operand, b: Operand) -> NDArray:
        a, b = _pair(a, b)
        return extreme(prim.where(prim.equal(a, a), a, b), prim.where(prim.equal(b, b), b, a))

    return ignoring


def _heaviside(a: NDArray, b: NDArray) -> NDArray:
    return prim.where(a, prim.relu(prim.sign(a)), b)


def _flipped(predicate: Primitive) -> Function:
    return lambda a, b: predicate(b, a)


_ufunc("add", 2, prim.add, _any, "the sum")
_ufunc("subtract", 2, prim.subtract, _no_bools, "the difference")
_ufunc("multiply", 2, prim.multiply, _any, "the product")
_ufunc("true_divide divide", 2, prim.divide, _floats, "the quotient")
_ufunc("floor_divide", 2, prim.floor_divide, _numbers, "the quotient, rounded down")
_ufunc("mod remainder", 2, _by_kind(prim.remainder, prim.modulo), _numbers, "the remainder, with the divisor's sign")
_ufunc("fmod", 2, prim.fmod, _numbers, "the remainder, with the dividend's sign")
_ufunc("power", 2, _power, _numbers, "x1 ** x2")
_ufunc("maximum", 2, array_first(prim.maximum), _any, "the greater; the first array takes a tie's gradient")
_ufunc("minimum", 2, array_first(prim.minimum), _any, "the lesser; the first array takes a tie's gradient")
_ufunc("fmax", 2, _ignoring_nan(prim.maximum), _any, "`maximum`, but a number rather than NaN")
_ufunc("fmin", 2, _ignoring_nan(prim.minimum), _any, "`minimum`, but a number rather than NaN")
_ufunc("hypot", 2, prim.hypot, _floats, "sqrt(x1 ** 2 + x2 ** 2)")
_ufunc("arctan2", 2, prim.arctan2, _floats, "the angle of the point (x2, x1), with gradient 0 at the origin")
_ufunc("copysign", 2, prim.copysign, _floats, "x1 with the sign of x2")
_ufunc("heaviside", 2, _widely(_heaviside), _floats, "0 for a negative x1, 1 for a positive one, and x2 at 0")
_ufunc("logaddexp", 2, _log_sum(prim.exp, prim.log1p), _floats, "log(exp(x1) + exp(x2))")
_ufunc(
    "logaddexp2",
    2,
    _log_sum(lambda x: prim.power(2, x), lambda x: prim.log1p(x) / math.log(2)),
    _floats,
    "log2(2 ** x1 + 2 ** x2)",
)
_ufunc("gcd", 2, prim.gcd, _integers, "the greatest common divisor")
_ufunc("lcm", 2, _lcm, _integers, "the least common multiple")
_ufunc("left_shift", 2, prim.left_shift, _integers, "x1 << x2")
_ufunc("right_shift", 2, prim.right_shift, _integers, "x1 >> x2")
_ufunc("equal", 2, prim.is_equal, _exactly, "x1 == x2")
_ufunc("not_equal", 2, prim.is_not_equal, _exactly, "x1 != x2")
_ufunc("less", 2, prim.is_less, _exactly, "x1 < x2")
_ufunc("less_equal", 2, prim.is_less_equal, _exactly, "x1 <= x2")
_ufunc("greater", 2, _flipped(prim.is_less), _exactly, "x1 > x2")
_ufunc("greater_equal", 2, _flipped(prim.is_less_equal), _exactly, "x1 >= x2")
for _name in "and", "or", "xor":
    _ufunc(f"bitwise_{_name}", 2, getattr(prim, f"bitwise_{_name}"), _bits, f"the {_name} of their bits")
    _ufunc(f"logical_{_name}", 2, getattr(prim, f"logical_{_name}"), _bools, f"the {_name} of their truth values")


def _in_float64(*operands: Operand) -> list[NDArray]:
    context = next(each.context for each in operands if isinstance(each, NDArray))
    return [as_array(each, numpy.float64, context) for each in operands]


@function("float_power", takes_numbers=True)
def float_power(x1: Operand, x2: Operand) -> NDArray:
    """`x1 ** x2` in float64."""
    return numpy.float_power(x1, x2) if _are_numbers(x1, x2) else prim.power(*_in_float64(x1, x2))  # type: ignore[return-value]


def _times_power_of_two(x: NDArray, exponent: NDArray) -> NDArray:
    # In three steps, since the power alone may overflow where the product does not.
    third = prim.trunc(prim.clip(exponent, -3000, 3000) / 3)
    scale = prim.power(2, third)
    return x * scale * scale * prim.power(2, prim.clip(exponent, -3000, 3000) - 2 * third)


@function("ldexp", takes_numbers=True)
def ldexp(x1: Operand, x2: Operand) -> NDArray:
    """`x1 * 2 ** x2`. As in MXNet, `x2` may be a float."""
    if _are_numbers(x1, x2):
        return numpy.ldexp(x1, x2) if isinstance(x2, int) else x1 * numpy.exp2(x2)  # type: ignore[return-value]
    return layout.astype(_times_power_of_two(*_in_float64(x1, x2)), float_dtype(result_dtype((x1, x2))))


@function("frexp")
def frexp(x: NDArray) -> tuple[NDArray, NDArray]:
    """Fractions of a size in [0.5, 1), and the int32 exponents that `ldexp` turns back into `x`."""
    wide = layout.astype(x, numpy.float64)
    exponent = prim.exponent(wide)
    return layout.astype(_times_power_of_two(wide, -exponent), float_dtype(x.dtype)), layout.cast(exponent, numpy.int32)


@function("modf")
def modf(x: NDArray) -> tuple[NDArray, NDArray]:
    """The fractional and the whole parts, both with the sign of `x`."""
    x = layout.astype(x, float_dtype(x.dtype))
    whole = prim.trunc(x)
    return prim.where(prim.equal(prim.abs(x), math.inf), 0, x - whole), whole


@function("divmod")
def divmod_(x1: Operand, x2: Operand) -> tuple[NDArray, NDArray]:
    """`x1 // x2` and `x1 % x2`."""
    return OPERATORS["np.floor_divide"].definition.body(x1, x2), OPERATORS["np.mod"].definition.body(x1, x2)
