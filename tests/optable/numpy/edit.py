import numpy as np

from tests.optable.spec import Case, Fixed, Like, Raises, differing, normal, spaced

PLACES, MASK = Fixed([2, -3, 2], "int64"), Fixed([True, False, True], "bool")

ROWS = [
    Like(
        "delete",
        differing(
            [
                Case(spaced(2, 3), 1),
                Case(spaced(2, 3), -1, 1),
                Case(spaced(5, 2), slice(1, None, 2), 0),
                Case(spaced(5), slice(np.int64(3), None)),
                Case(spaced(2, 3), (0, -1), -1),
                Case(spaced(3), (True, False, False)),
                Case(spaced(3), ()),
            ],
            "MXNet's executor loses the shape",
            "graph",
        ),
        [
            Raises("index 3", normal(3), 3),
            Raises("integers", normal(3), 1.5),
            Raises("mask", normal(2), MASK),
            Raises("axis 1", normal(3), 0, 1),
        ],
    ),
    Like(
        "delete",
        [Case(spaced(2, 3), PLACES, 1, differs="MXNet ignores negative positions"), Case(spaced(3, 2), MASK, 0)],
        [Raises("index 2", normal(2), Fixed([2], "int64"))],
        in_graphs="no shape",
    ),
    Like(
        "insert",
        [
            Case(spaced(2, 3), 1, 5),
            Case(spaced(2, 3), -1, spaced(2), 1),
            Case(spaced(4, 2), slice(1, None, 2), spaced(2), 0),
            Case(spaced(2, 3), PLACES, spaced(2, 3, key=1), 1),
            Case(spaced(2, 3), 3, spaced(4, 2), 1),
            Case(spaced(2, 3), (1,), spaced(2, 4), 1),
            Case(spaced(2, 3), Fixed(1, "int64"), spaced(2), 1, differs="MXNet takes a 0-d position for a vector"),
            Case(spaced(3), (3, 0), (1, 2)),
            Case(spaced(0), 0, spaced(2)),
            Case(spaced(3), (), 1),
        ],
        [
            Raises("out of range", normal(3), 4, 1),
            Raises("length 3", normal(3), [np.nan], 1, kind=IndexError),
            Raises("length 2", normal(2), (0, 3), 1),
            Raises("broadcast", normal(3), (0, 1), normal(3)),
            Raises("vector", normal(3), ((0,),), 1),
        ],
    ),
    Like(
        "trim_zeros",
        [
            *[Case([0, 0, 1, 0, 2, 0], trim, smooth=False) for trim in ("fb", "f", "B")],
            Case([0, 0], "f", smooth=False),
            Case([0, 3, 0], grad=[0, 1, 0]),
            Case(spaced(0)),
        ],
        [Raises("trim must", normal(2), "x", kind=ValueError)],
        in_graphs="no shape",
    ),
]
