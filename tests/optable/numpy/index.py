from tests.optable.numpy.reduce import totals
from tests.optable.spec import Case, Fixed, Like, Raises, Several, normal

X, ROW, CUBE = normal(3, 4), normal(3), normal(2, 3, 3)
SPARSE = [Case([[0, 2], [3, 0]], smooth=False), Case([0, 0], smooth=False), Case(normal())]
ONLY_INDICES = dict(dtypes=("int64",))


def at(*positions):
    return Fixed(positions, "int64")


ROWS = [
    Like(
        "take",
        [
            Case(X, at(0, 11, -1, 0)),
            Case(X, at([0, 2], [1, 1]), 0),
            Case(X, at(5, -6), axis=1, mode="wrap"),
            Case(X, at(5, -6), axis=-1, mode="clip"),
            Case(X, Fixed(1, "int32"), 1),
            Case(X, at(), 0),
        ],
        [Raises("12", X, at(12)), Raises("axis 2", X, at(0), 2), Raises("mode", X, at(0), mode="edge")],
    ),
    Like(
        "take_along_axis",
        [Case(X, at([0, 3], [1, 1], [-1, 2]), 1), Case(X, at([2]), 0), Case(X, at(5, 0), None)],
        [Raises("as many axes", X, at(0), 0), Raises("3", X, at([3]), 0), Raises("outside axis", X, at([0, 0]), 0)],
    ),
    Like("argwhere", SPARSE, in_graphs="no shape"),
    Like("flatnonzero", SPARSE, in_graphs="no shape"),
    Like(
        "compress",
        [Case(Fixed([1, 0, 1], "bool"), X, 0), Case(Fixed([0, 2], "int32"), X)],
        [Raises("vector", Fixed([[1]]), X), Raises("3", Fixed([0, 0, 0, 1]), X, 0)],
        in_graphs="no shape",
    ),
    Like("extract", [Case(Fixed([1, 0, 1], "bool"), ROW), Case(Fixed(X > 0, "bool"), X)], in_graphs="no shape"),
    Like("ix_", [Case(at(0, 1), at(2, 0, 1))], [Raises("vectors", at([0]))], **ONLY_INDICES),
    Like(
        "unravel_index",
        [Case(at(1, 22), (4, 6)), Case(at([3, 7]), (2, 2, 3), "F")],
        [Raises("6", at(6), (2, 3))],
        **ONLY_INDICES,
    ),
    Like(
        "ravel_multi_index",
        [Case(Several(at(1, 3), at(0, 5)), (4, 6)), Case(Several(at(5), at(-1, 1)), (4, 6), "wrap", "F")],
        [Raises("4", Several(at(4), at(0)), (4, 6))],
        **ONLY_INDICES,
    ),
    Like("diagonal", [Case(X), Case(X, -1), Case(CUBE, 1, 2, 1), Case(X, 7)], [Raises("at least 2", ROW)]),
    Like(
        "trace",
        [Case(X), Case(CUBE, -1, 1, 2), Case(X, 7), Case(X, dtype="float64")],
        result_dtype=totals,
    ),
    Like("diagflat", [Case(normal(2, 2)), Case(ROW, -1), Case(normal())]),
    Like("diag", [Case(ROW), Case(ROW, 2), Case(X), Case(X, -1)], [Raises("vector or a matrix", CUBE)]),
    *[
        row
        for name in ("tril", "triu")
        for row in (
            Like(name, [Case(X), Case(X, 1), Case(CUBE, -1), Case(ROW), Case(X, 9)], [Raises("at least 1", normal())]),
            Like(f"{name}_indices", [Case(3), Case(3, -1, 4), Case(0)], in_graphs="no shape", **ONLY_INDICES),
            Like(f"{name}_indices_from", [Case(X), Case(X, 1)], [Raises("matrix", ROW)], in_graphs="no shape"),
        )
    ],
    Like("diag_indices", [Case(3), Case(2, 3)], **ONLY_INDICES),
    Like("diag_indices_from", [Case(normal(3, 3))], [Raises("one length", X)], in_graphs=False),
]
