import dataclasses

import numpy as np

from ndgrad._ops.registry import OPERATORS, in_npx
from tests.optable import rows
from tests.optable.spec import EVERY_DTYPE, Case, Fixed, Op, Raises, normal

X = normal(2, 1, 3, 4)
SHAPES = {
    (-2, -3, -4): (2, 3, 4),
    (-5, -5): (2, 12),
    (-2, -2, -2, -6, 2, -1): (2, 1, 3, 2, 2),
    (4, -1): (4, 6),
    (-1, -2): (6, 4),
}


def nd_rows():
    """These are the operators of `nd`, so two of their cases show that they work on `np` arrays."""
    by_operator = {OPERATORS.get(row.name): row for row in rows(nested=False)}
    for name, operator in in_npx().items():
        row = by_operator[operator]
        yield dataclasses.replace(row, names=f"npx.{name}", cases=row.cases[:2], errors=[])


ROWS = [
    *nd_rows(),
    Op(
        "npx.reshape",
        lambda x, codes, reverse, order="C": x.reshape(SHAPES[codes], order=order),
        [
            *[Case(X, codes, reverse=codes == (-1, -2)) for codes in SHAPES],
            Case(X, (-1, -2), reverse=True, order="F", differs="ignores the order"),
        ],
        [Raises("the code -3", X, (-3, -4)), Raises("does not split", X, (-6, 3, 1, -4))],
        EVERY_DTYPE,
    ),
    Op(
        "npx.nonzero",
        np.argwhere,
        [Case([[0, 2], [3, 0]], smooth=False, differs="an executor gives no rows", only="graph")],
        dtypes=EVERY_DTYPE,
        result_dtype="int64",
        in_graphs="no shape",
    ),
    Op(
        "npx.constraint_check",
        lambda x, msg: True,
        [Case(Fixed([1, 1], "bool"), msg='must be "positive"')],
        [Raises("must be positive", Fixed([1, 0], "bool"), msg="must be positive")],
        result_dtype="bool",
    ),
]
