import numpy as np

from tests.optable.spec import (
    EVERY_DTYPE,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Case,
    Fixed,
    Like,
    Raises,
    normal,
    spaced,
    uniform,
)

NAN, INF = np.nan, np.inf
SPECIAL = [0.0, -0.0, 1, -1, 0.5, -2.5, INF, -INF, NAN]
BITS = (*INTEGERS, "bool")
NOT_IEEE = {
    "sign": "gives 0 for NaN",
    "rint": "rounds halves down",
    "mod remainder": "x % 0 is 0",
    "copysign": "takes -0.0 for positive",
}
MISMATCH = Raises("broadcast", normal(2, 3), normal(4))


def unary(names, low=None, high=None, dtypes=EVERY_DTYPE, extra=(), **others):
    def values(*shape):
        return spaced(*shape) if low is None else uniform(low, high, *shape)

    cases = [Case(values(2, 5)), Case(values()), Case(values(0, 2)), *extra]
    cases += [Case(SPECIAL, smooth=False, dtypes=FLOATS, id="special", differs=NOT_IEEE.get(names))] * (
        "float32" in dtypes
    )
    return Like(names, cases, dtypes=dtypes, **others)


def real(names, *limits, **others):
    """NumPy computes on 8-bit integers in float16."""
    theirs = getattr(np, names.split()[0])
    return unary(names, *limits, reference=lambda x: theirs(x if x.dtype.kind == "f" else x * np.float64(1)), **others)


def binary(
    names, left=spaced, right=None, dtypes=EVERY_DTYPE, number=2, extra=(), special=True, in_floats=False, **others
):
    right = right or (lambda *shape: np.asarray(uniform(1, 4, *shape)))
    numbers = tuple(each for each in dtypes if each != "bool")
    cases = [
        Case(left(2, 3), right(2, 3)),
        Case(left(2, 1, 3), right(2, 1)),
        Case(left(), right()),
        Case(left(0, 3), right(3)),
        Case(left(4), number, dtypes=numbers),
        Case(number, right(4), dtypes=numbers, differs="wrong" * (names == "arctan2"), only="gradient"),
        *extra,
    ]
    if special and "float32" in dtypes:
        cases.append(
            Case(
                [[each] for each in SPECIAL],
                SPECIAL,
                smooth=False,
                dtypes=FLOATS,
                id="special",
                differs=NOT_IEEE.get(names),
            )
        )
    if in_floats:
        theirs = getattr(np, names.split()[0])
        others["reference"] = lambda a, b: theirs(a * np.float64(1), b * np.float64(1))
    return Like(names, cases, [MISMATCH] * ("float32" in dtypes), dtypes, **others)


def positive(*shape):
    return uniform(1, 3, *shape, key=1)


def same(tested):
    return tested


MIXED = [
    Case(spaced(3), Fixed([1, 2, 3], "int32"), id="with int32"),
    Case(Fixed([1, 2, 3], "uint8"), uniform(1, 4, 3), id="with uint8"),
    Case(spaced(3), 2.5, id="with a fraction"),
]
EXACT = [Case(Fixed([2**24 + 1, 2**24], "int32"), Fixed([2**24] * 2), id="exact"), Case(spaced(4), 1000)]
ROWS = [
    *[real(name) for name in "cbrt exp exp2 expm1 sin cos arctan sinh cosh tanh arcsinh fabs".split()],  # noqa: SIM905
    Like("i0", [Case(spaced(2, 5)), Case([0, 30, NAN], smooth=False, dtypes=("float32", "float64"))], dtypes=FLOATS),
    *[real(name, 0.3, 4) for name in ("sqrt", "log", "log2", "log10", "log1p")],
    *[real(name, -0.9, 0.9) for name in ("arcsin", "arccos", "arctanh")],
    real("tan", -1.2, 1.2),
    real("arccosh", 1.2, 4),
    real("degrees rad2deg"),
    real("radians deg2rad"),
    real("sinc", extra=[Case([0, 1e-3, -0.07, 0.09])]),
    Like("spacing", [Case([1, -1, 0.3, 1000, 0, INF, NAN], smooth=False)], dtypes=("float64",)),
    *[unary(name, dtypes=NUMBERS) for name in ("negative", "positive", "sign")],
    unary("absolute abs", extra=[Case([0, -1], grad=[0, -1])]),
    unary("square"),
    unary("reciprocal", 1, 3, dtypes=NUMBERS),
    *[unary(names, result_dtype=same) for names in ("floor", "ceil", "trunc fix")],
    unary("rint", extra=[Case([0.5, 1.5, 2.5, -0.5], smooth=False, differs=NOT_IEEE["rint"])], result_dtype=same),
    *[unary(name) for name in ("isnan", "isinf", "isposinf", "isneginf", "isfinite", "signbit", "logical_not")],
    Like("invert bitwise_not", [Case(spaced(5)), Case(spaced())], [Raises("integers or bools", normal(2))], BITS),
    unary("modf"),
    Like("frexp", [Case(spaced(5)), Case(SPECIAL, smooth=False, dtypes=FLOATS)]),
    binary("add", extra=[*MIXED, Case(spaced(3), spaced(3), dtype="float64")]),
    binary("subtract", dtypes=NUMBERS, extra=MIXED),
    binary("multiply", extra=MIXED),
    binary("true_divide divide", extra=MIXED, in_floats=True),
    *[binary(names, dtypes=NUMBERS, number=3) for names in ("floor_divide", "mod remainder", "fmod", "divmod")],
    binary("power", positive, dtypes=NUMBERS, extra=[Case([0, 2], 2), Case(positive(3), 0.5)]),
    binary("float_power", positive, result_dtype="float64"),
    binary("maximum", extra=[Case([1, 2], [1, 3], grad=[1, 0], id="tie")]),
    binary("minimum", extra=[Case([1, 2], [1, 0], grad=[1, 0], id="tie")]),
    *[binary(name, extra=[Case([1, NAN], [NAN, 2], dtypes=FLOATS)]) for name in ("fmax", "fmin")],
    *[binary(name, in_floats=True) for name in ("hypot", "arctan2", "copysign", "heaviside")],
    *[binary(name, in_floats=True, extra=[Case([1, 3], [1, 3], id="tie")]) for name in ("logaddexp", "logaddexp2")],
    Like(
        "ldexp",
        [Case(spaced(2, 3), Fixed([-2, 0, 3], "int32")), Case(spaced(3), 2), Case(spaced(3), normal(3))],
        reference=lambda a, b: a * np.float64(2) ** b,
    ),
    *[binary(name, lambda *shape: np.asarray(spaced(*shape) * 5), dtypes=INTEGERS) for name in ("gcd", "lcm")],
    *[binary(name, dtypes=INTEGERS) for name in ("left_shift", "right_shift")],
    *[binary(f"bitwise_{name}", dtypes=BITS) for name in ("and", "or", "xor")],
    *[binary(f"logical_{name}") for name in ("and", "or", "xor")],
    *[binary(name, extra=EXACT) for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")],
]
