import math

import numpy as np

from tests.optable.spec import EVERY_DTYPE, FLOATS, NUMBERS, Case, Fixed, Op, Raises, normal, spaced, uniform

NAN, INF = np.nan, np.inf
SPECIAL = [0.0, -0.0, 1, -1, INF, -INF, NAN, 0.5, -2]


def scalarwise(function):
    def guarded(x):
        try:
            return function(x)
        except (ValueError, OverflowError):
            return NAN

    return np.vectorize(guarded, otypes=["float64"])


def erfinv(y):
    low, high = np.full(y.shape, -6.0), np.full(y.shape, 6.0)
    for _ in range(80):
        middle = (low + high) / 2
        below = scalarwise(math.erf)(middle) < y
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return low


def unary(names, reference, domain=None, dtypes=FLOATS, special=True, extra=(), differs=None, **row):
    def values(*shape):
        return spaced(*shape) if domain is None else uniform(*domain, *shape)

    cases = [Case(values(3, 5)), Case(values(67)), Case(values(2, 0)), Case(values(1, 1, 1)), *extra]
    if special:
        cases.append(Case(SPECIAL, smooth=False, dtypes=FLOATS, id="special", differs=differs))
    return Op(names, reference, cases, [Raises("expected an NDArray", 3)], dtypes, **row)


def wide(function):
    return lambda x: function(x.astype("float64"))


HALVES = Case([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5], grad=[0] * 6, id="halves")
LARGE = Case(np.array([2**55 + 3, -(2**33) - 1]), dtypes=("int64",), id="large", differs="goes through float")


def rounding(names, reference):
    return unary(names, lambda x: reference(x) if x.dtype.kind == "f" else x, dtypes=NUMBERS, extra=[HALVES, LARGE])


POSITIVE, UNIT = (0.2, 4), (-0.9, 0.9)
UNARY = [
    unary("negative", np.negative, dtypes=NUMBERS),
    unary("abs", np.abs, dtypes=NUMBERS, extra=[Case([-1, 0, 2], grad=[-1, 0, 1]), LARGE]),
    unary("sign", np.sign, dtypes=NUMBERS, differs="gives 0 for NaN"),
    unary("square", np.square, dtypes=NUMBERS),
    unary("reciprocal", lambda x: 1 / x, POSITIVE),
    unary("relu", lambda x: np.maximum(x, 0), dtypes=NUMBERS, extra=[Case([-1, 0, 2], grad=[0, 0, 1])]),
    unary("logical_not", np.logical_not, dtypes=EVERY_DTYPE),
    rounding("floor", np.floor),
    rounding("ceil", np.ceil),
    rounding("trunc", np.trunc),
    rounding("fix", np.trunc),
    rounding("round", lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x)),
    rounding("rint", lambda x: np.ceil(x - 0.5)),
    unary("sqrt", wide(np.sqrt), (1, 100), NUMBERS),
    unary("rsqrt", lambda x: 1 / np.sqrt(x), POSITIVE),
    unary("cbrt", np.cbrt),
    unary("rcbrt", lambda x: 1 / np.cbrt(x), POSITIVE),
    unary("exp", wide(np.exp), dtypes=NUMBERS),
    unary("expm1", np.expm1),
    unary("log", np.log, POSITIVE),
    unary("log1p", np.log1p, POSITIVE),
    unary("log2", np.log2, POSITIVE),
    unary("log10", np.log10, POSITIVE),
    unary("sin", np.sin),
    unary("cos", np.cos),
    unary("tan", np.tan, (-1.3, 1.3)),
    unary("arcsin", np.arcsin, UNIT),
    unary("arccos", np.arccos, UNIT),
    unary("arctan", np.arctan),
    unary("sinh", np.sinh),
    unary("cosh", np.cosh),
    unary("tanh", np.tanh),
    unary("arcsinh", np.arcsinh),
    unary("arccosh", np.arccosh, (1.2, 5)),
    unary("arctanh", np.arctanh, UNIT),
    unary("degrees", np.degrees),
    unary("radians", np.radians),
    unary("sigmoid", lambda x: 1 / (1 + np.exp(-x))),
    unary("erf", scalarwise(math.erf)),
    unary("erfinv", erfinv, (-0.95, 0.95), special=False),
    unary("gamma", scalarwise(math.gamma), POSITIVE, special=False, extra=[Case([-0.5, -1.3, -2.6])]),
    unary("gammaln", scalarwise(math.lgamma), (0.2, 40), special=False, extra=[Case([-0.5, -1.3, -20.6])]),
    unary("identity", lambda x: x, dtypes=EVERY_DTYPE),
    Op("BlockGrad stop_gradient", lambda x: x, [Case(normal(2, 3), grad=np.zeros((2, 3)))], dtypes=EVERY_DTYPE),
]

SHAPES = [((3, 4), (3, 4)), ((2, 1, 4), (3, 1)), ((37,), (1,)), ((1, 1), (2, 19)), ((2, 0), (2, 1))]
MIXED = Raises("cannot combine float32 with int32", normal(2), Fixed([1, 2], "int32"))


def binary(name, general, reference, left=None, right=None, dtypes=NUMBERS, extra=()):
    """Rows for `broadcast_<name>` and, if there is one, for the form that also takes numbers."""

    def pair(first, second):
        a = spaced(*first) if left is None else uniform(*left, *first)
        return a, spaced(*second, key=1) * 0.83 if right is None else uniform(*right, *second, key=1)

    errors = [Raises("(2, 3) and (2,) do not broadcast", normal(2, 3), normal(2)), MIXED]
    cases = [Case(*pair(*shapes)) for shapes in SHAPES] + list(extra)
    rows = [Op(" ".join(f"broadcast_{each}" for each in name.split()), reference, cases, errors, dtypes)]
    if general:
        a, b = pair((2, 3), (3,))
        rows.append(Op(general, reference, [Case(a, b), Case(a, 2), Case(a, 3), Case(3, b)], errors, dtypes))
    return rows


TIE = Case([1, 2], [1, 3], grad=[1, 0], id="tie")
WITH_NAN = Case([NAN, 1, NAN], [1, NAN, NAN], smooth=False, dtypes=FLOATS, id="nan")
EQUAL = Case([1, 2, 0, 0], [1, 3, 0, 1], grad=[0] * 4, id="equal", dtypes=EVERY_DTYPE)
GRID = np.array([*SPECIAL, 2, 3, -3, 2.5])
BINARY = [
    *binary("add plus", "add", np.add),
    *binary("sub minus", "subtract", np.subtract),
    *binary("mul", "multiply", np.multiply),
    Op(
        "multiply", np.multiply, [Case(np.arange(3.0), 3), Case(-2, np.arange(3.0))], [], ["bool"], result_dtype="int64"
    ),
    *binary("div", "divide true_divide", np.divide, right=(1, 4)),
    *binary(
        "mod",
        "modulo",
        lambda a, b: np.where(b == 0, 0, np.mod(a, b)),
        right=(1, 4),
        extra=[
            Case(
                [5, -5, 5, -5, 5],
                [3, 3, -3, -3, 0],
                grad=[1, 1, 1, 1, 0],
                id="signs",
                differs="slope at 0",
                only="gradient",
            )
        ],
    ),
    *binary(
        "power",
        "power",
        np.power,
        (1, 3),
        (0.5, 3),
        extra=[
            Case(
                [0, 0, 0, -2],
                [0, 1, 2, 3],
                grad=[0, 1, 0, 12],
                id="zero",
                dtypes=FLOATS,
                differs="NaN at 0",
                only="gradient",
            ),
            Case([2, 0.5], [0, 0], id="zeroth", dtypes=FLOATS),
            Case(GRID[:, None], GRID, smooth=False, id="special", dtypes=FLOATS),
        ],
    ),
    *binary("maximum", "maximum", np.maximum, extra=[TIE, WITH_NAN]),
    *binary("minimum", "minimum", np.minimum, extra=[Case([1, 4], [1, 3], grad=[1, 0], id="tie"), WITH_NAN]),
    *binary(
        "hypot",
        None,
        np.hypot,
        dtypes=FLOATS,
        extra=[Case([0, 3], [0, 4], grad=[0, 0.6], differs="NaN at 0", only="gradient")],
    ),
    *binary("equal", "equal", np.equal, extra=[EQUAL]),
    *binary("not_equal", "not_equal", np.not_equal, extra=[EQUAL]),
    *binary("greater", "greater", np.greater, extra=[EQUAL]),
    *binary("greater_equal", "greater_equal", np.greater_equal, extra=[EQUAL]),
    *binary("lesser", "lesser", np.less, extra=[EQUAL]),
    *binary("lesser_equal", "lesser_equal", np.less_equal, extra=[EQUAL]),
    *binary("logical_and", "logical_and", np.logical_and, extra=[EQUAL]),
    *binary("logical_or", "logical_or", np.logical_or, extra=[EQUAL]),
    *binary("logical_xor", "logical_xor", np.logical_xor, extra=[EQUAL]),
]


def same_shape(name, reference):
    errors = [Raises("must be equal", normal(2, 3), normal(3)), MIXED]
    return Op(f"elemwise_{name}", reference, [Case(spaced(3, 4), uniform(1, 4, 3, 4))], errors, NUMBERS)


def smooth_l1(x, scalar=1):
    return np.where(np.abs(x) * scalar**2 < 1, (scalar * x) ** 2 / 2, np.abs(x) - np.divide(0.5, scalar**2))


def where(condition, x, y):
    return np.where(condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim)), x, y)


MULTICAST = (normal(3), normal(2, 2), Fixed([3], "int32"))
OTHERS = [
    same_shape("add", np.add),
    same_shape("sub", np.subtract),
    same_shape("mul", np.multiply),
    same_shape("div", np.divide),
    Op(
        "add_n ElementWiseSum",
        lambda *arrays, num_args=None: sum(arrays),
        [Case(*[spaced(2, 3, key=key) for key in range(3)]), Case(spaced(4), num_args=1)],
        [
            Raises("at least one"),
            Raises("must be equal", normal(2), normal(1)),
            Raises("num_args is 3", normal(2), num_args=3),
            Raises("one dtype", normal(2), Fixed([1, 2], "float16")),
        ],
        NUMBERS,
    ),
    Op(
        "clip",
        lambda x, a_min, a_max: np.clip(x.astype("float64"), a_min, a_max),
        [
            Case(spaced(4, 5), a_min=1, a_max=2),
            Case(spaced(7), a_min=-1000, a_max=INF),
            Case([0, 1, 2, 3], a_min=1, a_max=2, grad=[0, 1, 1, 0], id="bounds"),
        ],
        [Raises("a_max: expected a number", normal(2), a_min=0, a_max=None)],
        NUMBERS,
    ),
    Op(
        "smooth_l1",
        smooth_l1,
        [
            Case(spaced(4, 5)),
            Case(spaced(9), scalar=0.7),
            Case([-1, 0, 1], grad=[-1, 0, 1], id="joints"),
            Case(spaced(3), scalar=0),
            Case(spaced(3), scalar=1e-300),
        ],
        [Raises("scalar: the integer is beyond", normal(2), scalar=10**400)],
    ),
    Op(
        "where",
        where,
        [
            Case(Fixed([[1, 0, 0.5], [0, -2, 0]]), spaced(2, 3), spaced(2, 3, key=1)),
            Case(Fixed([256, 0], "int32"), spaced(2, 3, 2), spaced(2, 3, 2, key=1), id="rows"),
        ],
        [
            Raises("condition has shape (3,)", Fixed([1, 0, 1]), normal(2, 3), normal(2, 3)),
            Raises("must be equal", Fixed([1, 0]), normal(2, 3), normal(2, 1)),
        ],
        EVERY_DTYPE,
    ),
    Op(
        "Cast cast",
        lambda x, dtype: x,
        [
            Case(uniform(0, 100, 3, 23), dtype=dtype, differs=None if dtype in FLOATS else "slope 1", only="gradient")
            for dtype in EVERY_DTYPE
        ],
        [Raises("'complex64' is not one of", normal(2), dtype="complex64")],
        EVERY_DTYPE,
    ),
    Op(
        "amp_cast",
        lambda x, dtype: x,
        [Case(spaced(5), dtype="float64")],
        dtypes=NUMBERS,
        result_dtype=lambda tested, dtype: dtype if tested in FLOATS else tested,
    ),
    Op(
        "amp_multicast",
        lambda *arrays, **_: arrays,
        [Case(*MULTICAST, num_outputs=3), Case(*MULTICAST, num_outputs=3, cast_narrow=True)],
        [Raises("num_outputs is 2", normal(2), num_outputs=2)],
        result_dtype=lambda dtype, **_: [dtype, dtype, "int32"],
    ),
    Op(
        "cast_storage",
        lambda x, stype: x,
        [Case(normal(2, 3), stype="default")],
        [Raises("2 axes", normal(2), stype="csr")],
    ),
]

ROWS = UNARY + BINARY + OTHERS
