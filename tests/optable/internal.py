"""The operators that only MXNet's graphs name."""

import numpy as np

from tests.optable.spec import Case, Op, Raises, spaced, uniform

FUNCTIONS = dict(
    plus=np.add, minus=np.subtract, mul=np.multiply, div=np.divide, mod=np.mod, power=np.power,
    maximum=np.maximum, minimum=np.minimum, hypot=np.hypot, equal=np.equal, not_equal=np.not_equal,
    greater=np.greater, greater_equal=np.greater_equal, lesser=np.less, lesser_equal=np.less_equal,
    logical_and=np.logical_and, logical_or=np.logical_or, logical_xor=np.logical_xor,
)  # fmt: skip
A, B = uniform(0.6, 3, 2, 3), uniform(0.6, 3, 2, 3, key=1)
TIES = np.array([0.0, 1.5, 2])


def rows_for(name, function):
    cases = [Case(A, scalar=1.5)]
    if function(1.0, 1.0).dtype == bool:
        cases += [Case(TIES, scalar=scalar, smooth=False) for scalar in (0, 1.5)]
    yield Op(f"_internal._{name}_scalar", lambda x, scalar: function(x, scalar), cases)
    if name in ("minus", "div", "mod", "power"):
        yield Op(f"_internal._r{name}_scalar", lambda x, scalar: function(scalar, x), cases)
    if name not in ("plus", "minus", "mul", "div"):
        yield Op(f"_internal._{name}", function, [Case(A, B)], [Raises("must be equal", A, B[0])])


ROWS = [
    *[row for name, function in FUNCTIONS.items() for row in rows_for(name, function)],
    Op(
        "_internal._full",
        lambda shape, value: np.full(shape, value),
        [Case(shape=(2, 3), value=1.5)],
        dtypes=["float32"],
    ),
    Op(
        "_internal._split_v2",
        lambda x, indices, sections=0: np.split(x, sections or indices[1:], 1),
        [Case(spaced(2, 6), indices=(0, 1, 4)), Case(spaced(2, 6), indices=(), sections=3)],
        [Raises("begin with 0", A, indices=(1, 2))],
    ),
    Op(
        "_internal._histogram",
        lambda x, bin_cnt, range: np.histogram(x, bin_cnt, range),
        [Case(A, bin_cnt=4, range=(0, 4), smooth=False)],
        [Raises("either bins or bin_cnt", A)],
        result_dtype=lambda dtype, **_: ["int64", dtype],
    ),
]
