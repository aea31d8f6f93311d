import numpy as np

from tests.optable.spec import Case, Like, Raises, differing, normal

X, CUBE, ONE = normal(2, 3), normal(2, 3, 4), normal()
RANKS = [Case(ONE), Case(normal(3)), Case(X), Case(ONE, CUBE)]
BAD_AXIS = Raises("axis 3", X, 3)

ROWS = [
    Like(
        "reshape",
        [
            Case(X, (3, 2)),
            Case(X, -1),
            Case(CUBE, (4, -1), order="F", differs="ignores the order"),
            Case(normal(1), ()),
            Case(normal(0, 2), (3, 0)),
        ],
        [
            Raises("cannot reshape", X, (4, 2)),
            Raises("one length of -1", X, (-1, -1)),
            Raises("order", X, 6, order="Z"),
        ],
    ),
    Like("ravel", [Case(X), Case(CUBE, "F"), Case(ONE)]),
    Like("copy", [Case(X), Case(ONE)]),
    Like(
        "transpose",
        [Case(X), Case(CUBE, (1, -1, 0)), Case(ONE), Case(normal(0, 2))],
        [Raises("do not fit", X, (0,)), Raises("axis 2", X, (0, 2)), Raises("(0, 0)", X, (0, 0))],
    ),
    Like("swapaxes", [Case(CUBE, 0, -1), Case(X, 1, 1)], [Raises("axis 2", X, 0, 2)]),
    Like("moveaxis", [Case(CUBE, 0, -1), Case(CUBE, (0, 1), (2, 0))], [Raises("differ in length", X, (0, 1), 0)]),
    Like("rollaxis", [Case(CUBE, 2), Case(CUBE, 0, 3), Case(CUBE, -1, 1), Case(CUBE, 0, -1)], [BAD_AXIS]),
    Like("expand_dims", [Case(X, 0), Case(X, -1), Case(X, (0, 3)), Case(ONE, 0)], [BAD_AXIS]),
    Like(
        "squeeze",
        [Case(normal(1, 3, 1)), Case(normal(1, 3, 1), -1), Case(normal(1, 1), (0, 1))],
        [Raises("length 1", X, 0), BAD_AXIS],
    ),
    *[Like(f"atleast_{n}d", differing(RANKS, "its gradient is always 0", "gradient")) for n in (1, 2, 3)],
    Like(
        "broadcast_to",
        [Case(normal(3), (2, 3)), Case(normal(2, 1), (2, 2, 3)), Case(ONE, 2), Case(normal(1), (0,))],
        [Raises("broadcast", X, (3, 3)), Raises("broadcast", X, (3,))],
    ),
    Like("broadcast_arrays", [Case(normal(3), normal(2, 1), ONE)], [Raises("broadcast", X, normal(2))]),
    Like("flip", [Case(CUBE), Case(CUBE, 1), Case(CUBE, (0, -1)), Case(ONE), Case(normal(0, 2))], [BAD_AXIS]),
    Like("flipud", [Case(X)], [Raises("at least 1", ONE)]),
    Like("fliplr", [Case(CUBE)], [Raises("at least 2", normal(3))]),
    Like(
        "rot90",
        [*differing([Case(X), Case(CUBE, -1, (2, 0))], "turns it the wrong way", "gradient"), Case(X, 2), Case(X, 4)],
        [Raises("twice", X, 1, (0, 0))],
    ),
    Like(
        "roll",
        [Case(X, 1), Case(X, -4, 1), Case(CUBE, (1, 2), (0, -1)), Case(CUBE, 1, (0, 1)), Case(normal(0), 1)],
        [Raises("axis 2", X, 1, 2)],
    ),
    Like("resize", [Case(X, (4, 4)), Case(X, 2), Case(np.zeros(0), (2,))], [Raises("negative", X, (-1,))]),
]
