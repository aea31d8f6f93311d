import functools

import numpy as np

from tests.optable.spec import FLOATS, Case, Fixed, Like, Raises, Several, normal, spaced

ORDERS = [
    Case(spaced(3, 5)),
    Case(spaced(4, 3, 2), axis=0),
    Case(spaced(2, 3), axis=None),
    Case(spaced(0, 3)),
    Case([2, np.nan, -np.inf, 2, 0], smooth=False, dtypes=FLOATS, differs="NaN has no place"),
]
ERRORS = [Raises("axis 2", normal(2, 3), axis=2), Raises("fields", normal(3), order="name")]
PARTS = [Case(spaced(3, 5), 2), Case(spaced(4, 2), (0, -1), 0), Case(spaced(2, 3), 4, None), Case(spaced(0, 3), 1)]
BAD_PARTS = [Raises("kth", normal(3), 3), Raises("integer", normal(3), 1.5), Raises("axis 1", normal(3), 0, 1)]
ENDS = [-np.inf, 1, 1, np.inf, np.nan, np.nan]


def in_order(name):
    """NumPy is free to leave each side of `kth` in any order, of which ours is the sorted one."""

    def reference(a, kth, axis=-1):
        getattr(np, name.replace("sort", "partition"))(a, kth, axis)
        return getattr(np, name)(a, axis, kind="stable")

    return reference


def partition_row(name):
    return Like(name.replace("sort", "partition"), PARTS, BAD_PARTS, reference=in_order(name))


ROWS = [
    Like("sort", ORDERS, ERRORS),
    Like("argsort", ORDERS, ERRORS, reference=functools.partial(np.argsort, kind="stable")),
    Like("msort", [Case(spaced(4, 3)), Case(spaced(3))], reference=lambda a: np.sort(a, 0)),
    partition_row("sort"),
    partition_row("argsort"),
    Like(
        "lexsort",
        [
            Case(Several([4, 3, 2, 1, 3], [1, 0, 1, 0, 0])),
            Case(Several(*spaced(3, 2, 4) // 2), axis=0, smooth=False),
            Case(Several(Fixed([2**53 + 1, 2**53, 0], "int64"), [1, 1, 2])),
            Case(Several(spaced(0))),
        ],
        [Raises("one shape", Several(normal(2), normal(3))), Raises("at least one", Several())],
    ),
    Like("lexsort", [Case(spaced(2, 5) // 2, smooth=False)], in_graphs=False),
    Like(
        "searchsorted",
        [
            Case([0, 1, 1, 3], [[1, 0], [4, 2]], smooth=False),
            Case([0, 1, 1, 3], [[1, 0], [4, 2]], "right", smooth=False),
            Case([3, 0, 1], [1, 2], "left", Fixed([1, 2, 0], "int32"), smooth=False),
            *[Case(ENDS, ENDS, side, dtypes=FLOATS, smooth=False) for side in ("left", "right")],
            Case(spaced(0), spaced(2)),
            Case([0, 1, 3], 2),
            Case(Fixed([2**30, 2**30 + 1], "int64"), 2**30 + 0.5),
            Case(Fixed([2**24, 2**24 + 1], "int32"), Fixed([2**24]), "right", id="no rounding"),
        ],
        [
            Raises("vector", normal(2, 2), 1),
            Raises("side", normal(2), 1, "up"),
            Raises("integers", normal(2), 1, "left", [0, 1]),
            Raises("out of range", normal(2), 1, "left", Fixed([0, 2], "int64")),
            Raises("1 positions", normal(2), 1, "left", Fixed([0], "int64")),
        ],
    ),
    Like(
        "digitize",
        [
            *[
                Case([[0, 1], [2, 5]], bins, right, smooth=False)
                for bins in ([1, 2, 2, 4], [4, 2, 2, 1])
                for right in (False, True)
            ],
            Case([np.nan, np.inf], [3, 1], dtypes=FLOATS, smooth=False),
            Case(spaced(2), spaced(0)),
        ],
        [Raises("only rise", normal(2), [1, 3, 2]), Raises("vector", normal(2), normal(2, 2))],
    ),
]
