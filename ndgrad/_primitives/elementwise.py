"""Elementwise primitives. Their values are in _formulas/formulas.hpp, their gradients here.

Operands broadcast, and the engine sums a gradient back to its input's shape. Every rule keeps a zero gradient zero,
whatever the slope, so that what the loss does not use contributes nothing.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.declaration import unchanged
from ndgrad._core.dispatch import Primitive
from ndgrad._core.shapes import broadcast
from ndgrad._cpu.elementwise import provide_formula


def _formula(name: str, cost: float, smooth: bool, given: dict[str, Any]) -> Primitive:
    facts = {key: given.pop(key) for key in ("linear", "pole", "uses", "compares", "identity") if key in given}
    provide_formula(name, cost)
    return Primitive(name, shape=broadcast, vjp=given, smooth=smooth, **facts)


def _exact(name: str, cost: float = 1, **rules_and_facts: Any) -> Primitive:
    """A formula with its own integer form. `cost` is its time per element, in additions."""
    return _formula(name, cost, False, rules_and_facts)


def _smooth(name: str, cost: float = 4, **rules_and_facts: Any) -> Primitive:
    """A formula whose results are rounded on integer arrays, which therefore get no gradient."""
    return _formula(name, cost, True, rules_and_facts)


def _comparison(name: str) -> Primitive:
    return _exact(name, a=None, b=None, compares=True)


def _predicate(name: str) -> Primitive:
    provide_formula(name, 1, True)
    return Primitive(name, shape=broadcast, vjp=dict(a=None, b=None), dtype=numpy.bool_, compares=True)


def nonzero(x: NDArray) -> NDArray:
    """`x` with ones for zeros: a safe divisor where the quotient is then masked or multiplied by zero."""
    return where(x, x, 1)


def times_power_of_two(x: NDArray, power: NDArray) -> NDArray:
    # In three steps, since the power alone may overflow where the product does not.
    power = clip(power, -3000, 3000)
    third = trunc(power / 3)
    scale = exp2(third)
    return x * scale * scale * exp2(power - 2 * third)


def _unit_root(x: NDArray) -> NDArray:
    return sqrt((1 - x) * (1 + x))


def _power_base(g: NDArray, a: NDArray, b: NDArray) -> NDArray:
    # x ** 0 is constant, but b * a ** (b - 1) would be 0 * inf at a = 0.
    return times(g, b * power(a, where(logical_or(a, b), b - 1, 0)))


def _power_pole(_: None, a: NDArray, b: NDArray) -> NDArray:
    return where(logical_and(b, less(b, 1)), a, 1)


def _gamma_pole(_: None, x: NDArray) -> NDArray:
    """0 at each whole number that is not positive."""
    return abs(x - round_even(x)) + relu(x)


def _gelu_bend(x: NDArray) -> NDArray:
    """The second derivative."""
    squared = square(clip(x, -40, 40))  # the density is 0 there, and infinities stay out of the product
    return (2 - squared) * exp(squared * -0.5) * (1 / math.sqrt(2 * math.pi))


def _over_radius_squared(x: NDArray, a: NDArray, b: NDArray) -> NDArray:
    radius = nonzero(hypot(a, b))
    return x / radius / radius


# Where a factor that has no gradient is 0, the other has no effect, even if the gradient that comes back is infinite.
_PRODUCT_RULES: dict[str, Any] = dict(
    a=lambda g, b, alone: multiply_mask(g, b) if alone else times(g, b),
    b=lambda g, a, alone: multiply_mask(g, a) if alone else times(g, a),
)

negative = _exact("negative", x=lambda g: -g, linear=True)
abs = _exact("abs", x=lambda g, x: times(g, sign(x)))
sign = _exact("sign", x=None)
square = _exact("square", x=lambda g, x: times(g, x + x))
relu = _exact("relu", x=lambda g, out: relu_grad(g, out), linear=True)
# Clips to [0, 1]. The gradient at both corners is 0.
saturate = _smooth("saturate", 1, x=lambda g, out: saturate_grad(g, out), linear=True)
logical_not = _exact("logical_not", x=None)
invert = _exact("invert", x=None)
is_finite = _exact("is_finite", x=None)

floor = _smooth("floor", 1, x=None)
ceil = _smooth("ceil", 1, x=None)
trunc = _smooth("trunc", 1, x=None)
round_away = _smooth("round_away", 1, x=None)
round_even = _smooth("round_even", 1, x=None)
exponent = _smooth("exponent", 4, x=None)
significand = _smooth("significand", 4, x=lambda g, x: times_power_of_two(g, -exponent(x)))
round_half_down = _smooth("round_half_down", 1, x=None)

sqrt = _smooth("sqrt", 2, x=lambda g, out: over(g, out + out), pole=dict(x=lambda _, out: out))
rsqrt = _smooth("rsqrt", x=lambda g, out: times(times(g, -0.5 * out), square(out)), pole=dict(x=lambda _, out: 1 / out))
cbrt = _smooth("cbrt", 8, x=lambda g, out: over(g, 3 * square(out)), pole=dict(x=lambda _, out: abs(out)))
exp = _smooth("exp", x=lambda g, out: times(g, out))
exp2 = _smooth("exp2", x=lambda g, out: times(g, out * math.log(2)))
expm1 = _smooth("expm1", x=lambda g, x: times(g, exp(x)))
log = _smooth("log", x=lambda g, x: log_grad(g, x), pole=dict(x=lambda _, x: x))
log1p = _smooth("log1p", x=lambda g, x: log_grad(g, 1 + x), pole=dict(x=lambda _, x: 1 + x))
log2 = _smooth("log2", x=lambda g, x: log_grad(g, x) * (1 / math.log(2)), pole=dict(x=lambda _, x: x))
log10 = _smooth("log10", x=lambda g, x: log_grad(g, x) * (1 / math.log(10)), pole=dict(x=lambda _, x: x))
sin = _smooth("sin", 8, x=lambda g, x: times(g, cos(x)))
cos = _smooth("cos", 8, x=lambda g, x: times(g, -sin(x)))
tan = _smooth("tan", 8, x=lambda g, out: times(g, 1 + square(out)))
arcsin = _smooth("arcsin", 8, x=lambda g, x: over(g, _unit_root(x)), pole=dict(x=lambda _, x: 1 - abs(x)))
arccos = _smooth("arccos", 8, x=lambda g, x: over(g, -_unit_root(x)), pole=dict(x=lambda _, x: 1 - abs(x)))
arctan = _smooth("arctan", 8, x=lambda g, x: over(g, 1 + square(x)))
sinh = _smooth("sinh", 8, x=lambda g, x: times(g, cosh(x)))
cosh = _smooth("cosh", 8, x=lambda g, x: times(g, sinh(x)))
tanh = _smooth("tanh", x=lambda g, out: tanh_grad(g, out))
arcsinh = _smooth("arcsinh", 8, x=lambda g, x: over(g, hypot(x, 1)))
arccosh = _smooth("arccosh", 8, x=lambda g, x: over(g, sqrt(x - 1) * sqrt(x + 1)), pole=dict(x=lambda _, x: x - 1))
arctanh = _smooth("arctanh", 8, x=lambda g, x: over(g, (1 - x) * (1 + x)), pole=dict(x=lambda _, x: 1 - abs(x)))
sigmoid = _smooth("sigmoid", x=lambda g, out: sigmoid_grad(g, out))
softplus = _smooth("softplus", 8, x=lambda g, x: times(g, sigmoid(x)))
softsign = _smooth("softsign", 2, x=lambda g, x: times(g, square(1 / (1 + abs(x)))))
erf = _smooth("erf", 8, x=lambda g, x: times(g, exp(-square(x))) * (2 / math.sqrt(math.pi)))
gelu = _smooth("gelu", 8, x=lambda g, x: gelu_grad(g, x))
erfinv = _smooth(
    "erfinv",
    16,
    x=lambda g, out: times(g, exp(square(out))) * (math.sqrt(math.pi) / 2),
    pole=dict(x=lambda _, out: 1 / abs(out)),
)
gamma = _smooth("gamma", 32, x=lambda g, x, out: times(g, out * polygamma(0, x)), pole=dict(x=_gamma_pole))
gammaln = _smooth("gammaln", 32, x=lambda g, x: times(g, polygamma(0, x)), pole=dict(x=_gamma_pole))
bessel_i = _smooth("bessel_i", 256, n=None, x=lambda g, n, x: times(g, bessel_i(n - 1, x) + bessel_i(n + 1, x)) * 0.5)
polygamma = _smooth("polygamma", 64, n=None, x=lambda g, n, x: times(g, polygamma(n + 1, x)), pole=dict(x=_gamma_pole))

add = _exact("add", a=unchanged, b=unchanged, linear=True)
subtract = _exact("subtract", a=unchanged, b=lambda g: -g, linear=True)
multiply = _exact("multiply", **_PRODUCT_RULES, linear=("a", "b"), identity=1)
divide = _smooth(
    "divide",
    2,
    a=lambda g, b: over(g, b),
    b=lambda g, b, out: times(g, -(out / b)),
    linear=("a",),
    pole=dict(b=lambda _, b: b),
)
floor_divide = _exact("floor_divide", 8, a=None, b=None)
# x % 0 is the constant 0.
modulo = _exact(
    "modulo", 8, a=lambda g, b: where(b, g, 0), b=lambda g, a, b: where(b, times(g, -floor_divide(a, nonzero(b))), 0)
)
remainder = _smooth("remainder", 8, a=unchanged, b=lambda g, a, b: times(g, -floor_divide(a, b)))
fmod = _exact("fmod", 8, a=unchanged, b=lambda g, a, b, out: times(g, round_even((out - a) / b)))
gcd = _exact("gcd", 64, a=None, b=None)
copysign = _smooth("copysign", 1, a=lambda g, a, b: times(g, sign(a) * copysign(1, b)), b=None)
# The gradient at the origin is 0.
arctan2 = _smooth(
    "arctan2",
    8,
    a=lambda g, a, b: times(g, _over_radius_squared(b, a, b)),
    b=lambda g, a, b: times(g, -_over_radius_squared(a, a, b)),
)
power = _smooth(
    "power", 16, a=_power_base, b=lambda g, a, out: times(g, times(log(nonzero(a)), out)), pole=dict(a=_power_pole)
)
# At a tie the left operand takes the whole gradient.
maximum = _exact(
    "maximum", a=lambda g, a, b: where(less(a, b), 0, g), b=lambda g, a, b: where(less(a, b), g, 0), linear=True
)
minimum = _exact(
    "minimum", a=lambda g, a, b: where(less(b, a), 0, g), b=lambda g, a, b: where(less(b, a), g, 0), linear=True
)
replace_nan = _exact(
    "replace_nan", a=lambda g, a: where(equal(a, a), g, 0), b=lambda g, a: where(equal(a, a), 0, g), linear=True
)
nan_to_num = _smooth(
    "nan_to_num", 1, x=lambda g, x: where(is_finite(x), g, 0), nan=None, posinf=None, neginf=None, linear=True
)
leaky = _smooth(
    "leaky",
    1,
    x=lambda g, x, slope, alone: leaky_grad(g, x, slope) if alone else where(greater(x, 0), g, times(g, slope)),
    slope=lambda g, x: where(greater(x, 0), 0, times(g, x)),
    linear=("x", "slope"),
)
# For a slope that is a constant.
leaky_grad = _smooth("leaky_grad", 1, head=lambda g, x, slope: leaky_grad(g, x, slope), x=None, slope=None, linear=True)
# A parabola in `x * scale` up to the `joint`, which is `1 / scale ** 2`, and then its tangents.
smooth_l1 = _smooth(
    "smooth_l1", 1, x=lambda g, x, scale: times(g, clip(x * scale * scale, -1, 1)), scale=None, joint=None
)
hypot = _smooth("hypot", a=lambda g, a, out: times(g, a / nonzero(out)), b=lambda g, b, out: times(g, b / nonzero(out)))

equal, not_equal, less, less_equal, greater, greater_equal = map(
    _comparison, ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
)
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

# The steps of gradient rules: a gradient `a` times a slope, or over its inverse. Each is 0 where `a` is.
times = multiply_no_nan = _exact(
    "multiply_no_nan",
    a=lambda g, b, alone: multiply_mask(g, b) if alone else times(g, b),
    b=lambda g, a: multiply_mask(g, a),
    linear=("a", "b"),
    uses=dict(b=lambda used, a: where(a, used, 0)),
    identity=1,
)
# Also 0 where `b` is.
multiply_mask = _exact("multiply_mask", **_PRODUCT_RULES, linear=("a", "b"), identity=1)
_QUOTIENT: dict[str, Any] = dict(
    a=lambda g, b: over(g, b),
    b=lambda g, b, out: multiply_mask(g, -over(out, b)),
    linear=("a",),
    pole=dict(b=lambda _, b, out: where(out, b, 1)),
    uses=dict(b=lambda used, out: where(out, used, 0)),
)
over = _smooth("divide_no_nan", 2, **_QUOTIENT)
log_grad = _smooth("log_grad", 2, **_QUOTIENT)
relu_grad = _exact("relu_grad", head=lambda g, y: relu_grad(g, y), y=None, linear=True)
saturate_grad = _smooth("saturate_grad", 1, head=lambda g, y: saturate_grad(g, y), y=None, linear=True)


def _through(name: str, bend: Callable[[NDArray], NDArray], cost: float = 1) -> Primitive:
    """A gradient `head` times a slope that follows from `y`, an activation's result or input. `bend` is that slope's
    derivative."""
    primitive: Primitive = _smooth(
        name,
        cost,
        head=lambda g, y: primitive(g, y),
        y=lambda g, head, y: times(multiply_mask(g, head), bend(y)),
        linear=("head",),
        uses=dict(y=lambda used, head: where(head, used, 0)),
    )
    return primitive


tanh_grad = _through("tanh_grad", lambda y: -2 * y)
sigmoid_grad = _through("sigmoid_grad", lambda y: 1 - 2 * y)
gelu_grad = _through("gelu_grad", _gelu_bend, 8)

multiply_add = _smooth("multiply_add", 1, a=lambda g, b: times(g, b), b=lambda g, a: times(g, a), c=unchanged)
where = _exact(
    "where", mask=None, a=lambda g, mask: where(mask, g, 0), b=lambda g, mask: where(mask, 0, g), linear=True
)
# The bounds are constants, and the gradient passes at both.
clip = _exact("clip", x=lambda g, x, out: where(equal(x, out), g, 0), low=None, high=None, linear=True)

# The links of the optimizers' rules, which have no gradient.
multiply_clip = _smooth("multiply_clip", 1, a=None, b=None, bound=None)
weighted_sum = _smooth("weighted_sum", 1, a=None, x=None, b=None, y=None)
decayed_sum = _smooth("decayed_sum", 1, a=None, x=None, b=None, y=None)
decayed_sum_of_squares = _smooth("decayed_sum_of_squares", 1, a=None, x=None, b=None, y=None)
add_weighted_sum = _smooth("add_weighted_sum", 1, base=None, a=None, x=None, b=None, y=None)
subtract_over_root = _smooth("subtract_over_root", 2, x=None, factor=None, y=None, squares=None, epsilon=None)
