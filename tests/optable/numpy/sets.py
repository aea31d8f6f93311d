import functools

import numpy as np

from tests.optable.spec import FLOATS, NUMBERS, Case, Fixed, Like, Raises, differing, normal, spaced

Tied = functools.partial(Case, smooth=False)
SOME, OTHERS, HOLES = [[3, 0, 2], [3, 7, 0]], [5, 2, 3, 2], [np.nan, 1, np.nan, 2]
TABLE = [[1, 0, 2], [0, 3, 1], [1, 0, 2], [1, 0, 0]]
PAIRS = [
    Tied(SOME, OTHERS),
    Tied([7, 2, 0], [2, 5], assume_unique=True, dtypes=NUMBERS),
    Tied(HOLES, HOLES[:2], dtypes=FLOATS),
    Case(spaced(0), spaced(2)),
    Case(spaced(3), spaced(0)),
    Case(spaced(3), Fixed([1, 5], "int32")),
]
MEMBERS = [*PAIRS, Tied(SOME, OTHERS, invert=True), Case(Fixed([2**24 + 1], "int32"), Fixed([2**24]), id="no rounding")]


def unique(ar, *flags, **options):
    """With a flat inverse, as in MXNet and NumPy 1."""
    results = np.unique(ar, *flags, **options)
    return (results[0], *map(np.ravel, results[1:])) if isinstance(results, tuple) else results


ROWS = [
    Like(
        "unique",
        differing(
            [
                Tied(SOME),
                Tied(SOME, True, True, True),
                Tied(TABLE, True, True, True, 0),
                Tied(TABLE, return_counts=True, axis=-1),
                Case(spaced(2, 3), return_inverse=True),
                Case(spaced(0), True, True, True),
                Case(spaced()),
                Case([2, 1, 2], grad=[1, 1, 0], id="tie"),
            ],
            "MXNet has no gradient, and its executor loses the shape",
            "gradient",
        )
        + [
            Tied(HOLES, True, True, True, dtypes=FLOATS, differs="MXNet cannot order NaN"),
            Case(spaced(2, 0), axis=0, differs="MXNet gives a vector"),
            Tied(HOLES, equal_nan=False, dtypes=FLOATS),
        ],
        [Raises("axis 2", normal(2, 2), axis=2)],
        reference=unique,
        in_graphs="no shape",
    ),
    Like("isin", MEMBERS),
    Like("in1d", MEMBERS, reference=lambda *args, **options: np.isin(*args, **options).ravel()),
    Like(
        "intersect1d",
        [*PAIRS, Tied(SOME, OTHERS, return_indices=True), Case([2, 1, 2], [2], grad=[1, 0, 0])],
        in_graphs="no shape",
    ),
    Like("union1d", [each for each in PAIRS if not each.params], in_graphs="no shape"),
    Like("setdiff1d", PAIRS, in_graphs="no shape"),
    Like("setxor1d", PAIRS, in_graphs="no shape"),
]
