"""The operators that only MXNet's graphs name."""

import numpy as np

from tests.optable.spec import NUMBERS, Case, Fixed, Op, Raises, spaced, uniform

FUNCTIONS = dict(
    plus=np.add, minus=np.subtract, mul=np.multiply, div=np.divide, mod=np.mod, power=np.power,
    maximum=np.maximum, minimum=np.minimum, hypot=np.hypot, equal=np.equal, not_equal=np.not_equal,
    greater=np.greater, greater_equal=np.greater_equal, lesser=np.less, lesser_equal=np.less_equal,
    logical_and=np.logical_and, logical_or=np.logical_or, logical_xor=np.logical_xor,
)  # fmt: skip
A, B = uniform(0.6, 3, 2, 3), uniform(0.6, 3, 2, 3, key=1)
TIES = np.array([0.0, 1.5, 2])
OF_0 = Case([-1, 0, 2], scalar=0, grad=[0, 0, 0], id="base-0", differs="NaN at 0", only="gradient")


def rows_for(name, function):
    cases = [Case(A, scalar=1.5)]
    if function(1.0, 1.0).dtype == bool:
        cases += [Case(TIES, scalar=scalar, smooth=False) for scalar in (0, 1.5)]
    yield Op(f"_internal._{name}_scalar", lambda x, scalar: function(x, scalar), cases)
    if name == "mul":
        yield Op(
            "_internal._mul_scalar",
            lambda x, scalar, is_int=True: x * scalar,
            [Case(TIES, scalar=3, dtypes=["bool"]), Case(A, scalar=1.5, is_int=False, dtypes=["int32", "bool"])],
            dtypes=["bool"],
            result_dtype=lambda dtype, scalar, is_int=True: "int64" if is_int else "float64",
        )
    if name in ("minus", "div", "mod", "power"):
        yield Op(
            f"_internal._r{name}_scalar", lambda x, scalar: function(scalar, x), cases + [OF_0] * (name == "power")
        )
    if name not in ("plus", "minus", "mul", "div"):
        yield Op(f"_internal._{name}", function, [Case(A, B)], [Raises("must be equal", A, B[0])])


def assigned(x, values=None, *, begin, end, step=(None, None), scalar=None):
    x = x.copy()
    x[tuple(map(slice, begin, end, step))] = scalar if values is None else values
    return x


PARTS = [dict(begin=(1,), end=(2,)), dict(begin=(None, 2), end=(None, None), step=(1, -2))]
ROWS = [
    Op(
        "_internal._slice_assign",
        assigned,
        [Case(A, B[:1], **PARTS[0]), Case(A, B[:, :2], **PARTS[1])],
        [Raises("shape of the slice", A, B, **PARTS[0]), Raises("too many", A, B, begin=(0,) * 3, end=(1,) * 3)],
        NUMBERS,
    ),
    Op("_internal._slice_assign_scalar", assigned, [Case(A, scalar=7, **each) for each in PARTS], dtypes=NUMBERS),
    Op(
        "_internal._onehot_encode",
        lambda indices, like: 1.0 * (indices.astype(int)[:, None] == np.arange(like.shape[1])),
        [Case(Fixed([0, 2.7, 5, -1]), spaced(4, 3), smooth=False)],
        [Raises("a row for each index", Fixed([0]), spaced(4, 3))],
        compared=False,  # in MXNet it is a function outside the graphs
    ),
    Op("_internal._identity_with_attr_like_rhs", lambda x, like: x, [Case(A, B)], [Raises("must be equal", A, B[0])]),
    *[row for name, function in FUNCTIONS.items() for row in rows_for(name, function)],
    Op(
        "_internal._full",
        lambda shape, value: np.full(shape, value),
        [Case(shape=(2, 3), value=1.5)],
        dtypes=["float32"],
    ),
    Op(
        "_internal._split_v2",
        lambda x, indices, sections=0, squeeze_axis=False: [
            each[:, 0] if squeeze_axis else each for each in np.split(x, sections or indices[1:], 1)
        ],
        [
            Case(spaced(2, 6), indices=(0, 1, 4)),
            Case(spaced(2, 6), indices=(), sections=3),
            Case(spaced(2, 3), indices=(), sections=3, squeeze_axis=True),
        ],
        [Raises("begin with 0", A, indices=(1, 2))],
    ),
    Op(
        "_internal._histogram",
        lambda x, bins=None, bin_cnt=None, range=None: np.histogram(x, bin_cnt or bins, range),
        [Case(A, bin_cnt=4, range=(0, 4), smooth=False), Case(A, [0, 1, 2, 4], smooth=False)],
        [Raises("either bins or bin_cnt", A)],
        result_dtype=lambda dtype, **_: ["int64", dtype],
    ),
]
