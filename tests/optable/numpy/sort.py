import functools

import numpy as np

from tests.optable.spec import FLOATS, Case, Like, Raises, normal, spaced

ORDERS = [
    Case(spaced(3, 5)),
    Case(spaced(4, 3, 2), axis=0),
    Case(spaced(2, 3), axis=None),
    Case(spaced(0, 3)),
    Case([2, np.nan, -np.inf, 2, 0], smooth=False, dtypes=FLOATS, differs="NaN has no place"),
]
ERRORS = [Raises("axis 2", normal(2, 3), axis=2), Raises("fields", normal(3), order="name")]

ROWS = [
    Like("sort", ORDERS, ERRORS),
    Like("argsort", ORDERS, ERRORS, reference=functools.partial(np.argsort, kind="stable")),
]
