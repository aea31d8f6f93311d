import numpy as np

from tests.optable.spec import Case, Fixed, Like, Raises, Several, normal

X, Y, ROW, CUBE = normal(2, 3), normal(2, 3, key=1), normal(3), normal(2, 4, 4)
PILES = [Case(Several(X, Y)), Case(Several(ROW, ROW + 1)), Case(Several(normal(), normal(key=1))), Case(Several(CUBE))]
NOTHING = Raises("at least one", Several())

ROWS = [
    Like(
        "concatenate",
        [
            Case(Several(X, normal(1, 3))),
            Case(Several(X, normal(2, 0), Y), axis=-1),
            Case(Several(X, ROW), axis=None),
            Case(Several(ROW, Fixed([1, 2], "int32"))),
            Case(Several(X, Y), dtype="float64"),
        ],
        [
            NOTHING,
            Raises("shapes", Several(X, normal(2, 2))),
            Raises("0-d", Several(normal(), normal())),
            Raises("axis 2", Several(X, Y), axis=2),
            Raises("kind", Several(X, Y), dtype="int32"),
        ],
    ),
    Like("stack", [*PILES, Case(Several(X, Y, X), axis=-1)], [NOTHING, Raises("shape", Several(X, ROW))]),
    *[Like(names, PILES, [NOTHING]) for names in ("vstack row_stack", "hstack", "dstack")],
    Like("column_stack", [*PILES, Case(Several(X, normal(2)))], [NOTHING]),
    Like("append", [Case(X, ROW), Case(X, Y, 1), Case(ROW, normal())], [Raises("shapes", X, ROW, 0)]),
    Like("array_split", [Case(normal(5), 3), Case(X, (1, 5), -1), Case(normal(2), 3)], [Raises("0 parts", X, 0)]),
    Like(
        "split", [Case(CUBE, 2), Case(CUBE, (1, 3), axis=2), Case(X, 1), Case(ROW, (2, 1))], [Raises("equal", X, 2, 1)]
    ),
    Like("vsplit", [Case(X, 2), Case(CUBE, (1,))], [Raises("at least 2", ROW, 3)]),
    Like(
        "hsplit",
        [Case(X, 3), Case(ROW, (1,)), Case(X, 2)],
        [Raises("at least 1", normal(), 1)],
        reference=lambda x, cuts: np.array_split(x, cuts, 1) if x.ndim > 1 else np.hsplit(x, cuts),
    ),
    Like("dsplit", [Case(CUBE, 2), Case(CUBE, (1, 2))], [Raises("at least 3", X, 1)]),
    Like(
        "tile",
        [Case(X, 2), Case(ROW, (2, 1, 2)), Case(X, (0, 1)), Case(normal(), 2), Case(X, ())],
        [Raises("negative", X, -1)],
    ),
    Like(
        "repeat",
        [Case(X, 2), Case(X, 3, 0), Case(X, Fixed([2, 0, 1], "int32"), -1), Case(X, 0), Case(normal(), 2)],
        [Raises("negative", X, -1), Raises("broadcast", X, Fixed([1, 2], "int32"), 1)],
        in_graphs="no shape",
    ),
]
