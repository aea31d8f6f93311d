"""Elementwise primitives. Their values are in _formulas/formulas.hpp, their gradients here.

Operands broadcast, and the engine sums a gradient back to its input's shape.
"""

import math
from collections.abc import Callable

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.shapes import broadcast
from ndgrad._cpu.elementwise import provide_formula

Rule = Callable[..., NDArray] | None


def _exact(name: str, cost: float = 1, **vjp: Rule) -> Primitive:
    """A formula with its own integer form. `cost` is its time per element, in additions."""
    provide_formula(name, cost)
    return Primitive(name, shape=broadcast, vjp=vjp)


def _smooth(name: str, cost: float = 4, **vjp: Rule) -> Primitive:
    """A formula whose results are rounded on integer arrays, which therefore get no gradient."""
    provide_formula(name, cost)
    return Primitive(name, shape=broadcast, vjp=vjp, smooth=True)


def _predicate(name: str) -> Primitive:
    provide_formula(name, 1, True)
    return Primitive(name, shape=broadcast, vjp=dict(a=None, b=None), dtype=numpy.bool_)


def nonzero(x: NDArray) -> NDArray:
    """`x` with ones for zeros: a safe divisor where the quotient is then masked or multiplied by zero."""
    return where(x, x, 1)


def _unit_root(x: NDArray) -> NDArray:
    return sqrt((1 - x) * (1 + x))


def _power_base(g: NDArray, a: NDArray, b: NDArray) -> NDArray:
    # x ** 0 is constant, but b * a ** (b - 1) would be 0 * inf at a = 0.
    return g * b * power(a, where(logical_or(a, b), b - 1, 0))


def _over_radius_squared(x: NDArray, a: NDArray, b: NDArray) -> NDArray:
    radius = nonzero(hypot(a, b))
    return x / radius / radius


negative = _exact("negative", x=lambda g: -g)
abs = _exact("abs", x=lambda g, x: g * sign(x))
sign = _exact("sign", x=None)
square = _exact("square", x=lambda g, x: g * (x + x))
relu = _exact("relu", x=lambda g, out: relu_grad(g, out))
logical_not = _exact("logical_not", x=None)
invert = _exact("invert", x=None)
is_finite = _exact("is_finite", x=None)

floor = _smooth("floor", 1, x=None)
ceil = _smooth("ceil", 1, x=None)
trunc = _smooth("trunc", 1, x=None)
round_away = _smooth("round_away", 1, x=None)
round_even = _smooth("round_even", 1, x=None)
exponent = _smooth("exponent", 16, x=None)
round_half_down = _smooth("round_half_down", 1, x=None)

sqrt = _smooth("sqrt", 2, x=lambda g, out: g / (out + out))
rsqrt = _smooth("rsqrt", x=lambda g, out: -0.5 * g * out * square(out))
cbrt = _smooth("cbrt", 8, x=lambda g, out: g / (3 * square(out)))
exp = _smooth("exp", x=lambda g, out: g * out)
expm1 = _smooth("expm1", x=lambda g, x: g * exp(x))
log = _smooth("log", x=lambda g, x: g / x)
log1p = _smooth("log1p", x=lambda g, x: g / (1 + x))
log2 = _smooth("log2", x=lambda g, x: g / x * (1 / math.log(2)))
log10 = _smooth("log10", x=lambda g, x: g / x * (1 / math.log(10)))
sin = _smooth("sin", 8, x=lambda g, x: g * cos(x))
cos = _smooth("cos", 8, x=lambda g, x: -g * sin(x))
tan = _smooth("tan", 8, x=lambda g, out: g * (1 + square(out)))
arcsin = _smooth("arcsin", 8, x=lambda g, x: g / _unit_root(x))
arccos = _smooth("arccos", 8, x=lambda g, x: -g / _unit_root(x))
arctan = _smooth("arctan", 8, x=lambda g, x: g / (1 + square(x)))
sinh = _smooth("sinh", 8, x=lambda g, x: g * cosh(x))
cosh = _smooth("cosh", 8, x=lambda g, x: g * sinh(x))
tanh = _smooth("tanh", x=lambda g, out: tanh_grad(g, out))
arcsinh = _smooth("arcsinh", 8, x=lambda g, x: g / hypot(x, 1))
arccosh = _smooth("arccosh", 8, x=lambda g, x: g / (sqrt(x - 1) * sqrt(x + 1)))
arctanh = _smooth("arctanh", 8, x=lambda g, x: g / ((1 - x) * (1 + x)))
sigmoid = _smooth("sigmoid", x=lambda g, out: sigmoid_grad(g, out))
softplus = _smooth("softplus", 8, x=lambda g, x: g * sigmoid(x))
erf = _smooth("erf", 8, x=lambda g, x: g * exp(-square(x)) * (2 / math.sqrt(math.pi)))
erfinv = _smooth("erfinv", 16, x=lambda g, out: g * exp(square(out)) * (math.sqrt(math.pi) / 2))
gamma = _smooth("gamma", 256, x=lambda g, x, out: g * out * polygamma(0, x))
gammaln = _smooth("gammaln", 32, x=lambda g, x: g * polygamma(0, x))
bessel_i = _smooth("bessel_i", 256, n=None, x=lambda g, n, x: g * (bessel_i(n - 1, x) + bessel_i(n + 1, x)) * 0.5)
polygamma = _smooth("polygamma", 256, n=None, x=lambda g, n, x: g * polygamma(n + 1, x))

add = _exact("add", a=lambda g: g, b=lambda g: g)
subtract = _exact("subtract", a=lambda g: g, b=lambda g: -g)
multiply = _exact("multiply", a=lambda g, b: g * b, b=lambda g, a: g * a)
divide = _smooth("divide", 2, a=lambda g, b: g / b, b=lambda g, b, out: -g * (out / b))
floor_divide = _exact("floor_divide", 64, a=None, b=None)
# x % 0 is the constant 0.
modulo = _exact(
    "modulo", 64, a=lambda g, b: where(b, g, 0), b=lambda g, a, b: where(b, -g * floor_divide(a, nonzero(b)), 0)
)
remainder = _smooth("remainder", 64, a=lambda g: g, b=lambda g, a, b: -g * floor_divide(a, b))
fmod = _exact("fmod", 64, a=lambda g: g, b=lambda g, a, b, out: g * round_even((out - a) / b))
gcd = _exact("gcd", 64, a=None, b=None)
copysign = _smooth("copysign", 1, a=lambda g, a, b: g * sign(a) * copysign(1, b), b=None)
# The gradient at the origin is 0.
arctan2 = _smooth(
    "arctan2",
    8,
    a=lambda g, a, b: g * _over_radius_squared(b, a, b),
    b=lambda g, a, b: -g * _over_radius_squared(a, a, b),
)
power = _smooth("power", 16, a=_power_base, b=lambda g, a, out: g * out * log(nonzero(a)))
# At a tie the left operand takes the whole gradient.
maximum = _exact("maximum", a=lambda g, a, b: where(less(a, b), 0, g), b=lambda g, a, b: where(less(a, b), g, 0))
minimum = _exact("minimum", a=lambda g, a, b: where(less(b, a), 0, g), b=lambda g, a, b: where(less(b, a), g, 0))
hypot = _smooth("hypot", a=lambda g, a, out: g * (a / nonzero(out)), b=lambda g, b, out: g * (b / nonzero(out)))

equal = _exact("equal", a=None, b=None)
not_equal = _exact("not_equal", a=None, b=None)
less = _exact("less", a=None, b=None)
less_equal = _exact("less_equal", a=None, b=None)
greater = _exact("greater", a=None, b=None)
greater_equal = _exact("greater_equal", a=None, b=None)
logical_and = _exact("logical_and", a=None, b=None)
logical_or = _exact("logical_or", a=None, b=None)
logical_xor = _exact("logical_xor", a=None, b=None)
bitwise_and = _exact("bitwise_and", a=None, b=None)
bitwise_or = _exact("bitwise_or", a=None, b=None)
bitwise_xor = _exact("bitwise_xor", a=None, b=None)
left_shift = _exact("left_shift", a=None, b=None)
right_shift = _exact("right_shift", a=None, b=None)
is_equal, is_not_equal, is_less, is_less_equal = map(
    _predicate, ["is_equal", "is_not_equal", "is_less", "is_less_equal"]
)

multiply_no_nan = _exact("multiply_no_nan", a=lambda g, b: multiply_no_nan(g, b), b=lambda g, a: multiply_no_nan(a, g))
relu_grad = _exact("relu_grad", head=lambda g, y: relu_grad(g, y), y=None)
tanh_grad = _smooth("tanh_grad", 1, head=lambda g, y: tanh_grad(g, y), y=lambda g, head, y: -2 * g * head * y)
sigmoid_grad = _smooth(
    "sigmoid_grad", 1, head=lambda g, y: sigmoid_grad(g, y), y=lambda g, head, y: g * head * (1 - 2 * y)
)

multiply_add = _smooth("multiply_add", 1, a=lambda g, b: g * b, b=lambda g, a: g * a, c=lambda g: g)
where = _exact("where", mask=None, a=lambda g, mask: where(mask, g, 0), b=lambda g, mask: where(mask, 0, g))
# The bounds are constants, and the gradient passes at both.
clip = _exact("clip", x=lambda g, x, out: where(equal(x, out), g, 0), low=None, high=None)
