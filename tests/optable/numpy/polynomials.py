import numpy as np

from tests.optable.spec import FLOATS, NUMBERS, Case, Fixed, Like, Raises, normal, spaced

P, Q, X = [2.5, -1.25, 3, 1.5], [-2.25, 1.5], spaced(6)
PAIRS = [Case(P, Q), Case(Q, P), Case(np.array(2.0), P), Case(P, Fixed([1, 2], "int32"))]
LEADING_ZEROS = Case(Fixed([0, 0, 2, 1], "int8"), [3, 1])


def polyfit(x, y, deg, rcond=None, full=False, w=None, cov=False):
    """In float64, and with an `rcond` that does not depend on the dtype."""
    results = np.polyfit(x.astype("float64"), y.astype("float64"), deg, rcond, full, w, cov)
    return [*results[:2], np.int32(results[2]), *results[3:]] if full else results


ROWS = [
    Like("polyadd", [*PAIRS, Case(normal(0), Q)]),
    Like("polysub", [*PAIRS, LEADING_ZEROS], dtypes=NUMBERS),
    Like("polymul", [*PAIRS, LEADING_ZEROS], [Raises("vector", normal(2, 2), P)], NUMBERS, in_graphs="no shape"),
    Like(
        "polydiv",
        [*PAIRS, Case([1, 3, 5, 3], [1, 2, 3], smooth=False), Case(P, [2])],
        [Raises("at least one", P, normal(0))],
        NUMBERS,
        in_graphs="no shape",
    ),
    Like("polyder", [Case(P), Case(P, 2), Case(P, 0), Case(Q, 5)], [Raises("negative", P, -1)], NUMBERS),
    Like(
        "polyint",
        [Case(P), Case(P, 2, [3, 4]), Case(Q, 3, [2]), Case(Q, 1, 2), Case(P, 0)],
        [Raises("negative", P, -1), Raises("1 constant or 3", P, 3, Q)],
        NUMBERS,
    ),
    Like(
        "polyval",
        [Case(P, X), Case(Q, spaced(2, 2)), Case(P, normal()), Case(spaced(3, 2), spaced(4, 1)), Case(normal(0), X)],
        [Raises("axis of coefficients", normal(), X)],
        NUMBERS,
    ),
    Like(
        "poly",
        [Case(P), Case([0, 0, 2]), Case(spaced(3, 3)), Case([[0, -1], [1, 0]]), Case(np.eye(2)), Case(normal(0))],
        [Raises("square matrix", normal(2, 3))],
        NUMBERS,
        lambda x: np.poly(x.astype("float64")),
        slack=4,
    ),
    Like(
        "roots",
        [Case([2, -3, -11, 6]), Case(Q), Case([0, 1, -3, 2, 0, 0], smooth=False), Case([3]), Case(normal(0))],
        [Raises("complex numbers", [1, 0, 1], kind=np.linalg.LinAlgError), Raises("vector", normal(2, 2))],
        (*FLOATS, "int32"),
        lambda p: np.roots(p.astype("float64")),
        in_graphs="no shape",
    ),
    Like(
        "vander",
        [Case(P), Case([0, 2], 4, True), Case(P, 1), Case(P, 0), Case(normal(0), 2)],
        [Raises("vector", normal(2, 2)), Raises("negative", P, -1)],
    ),
    Like(
        "polyfit",
        [
            Case(X, normal(6) * 3, 2),
            Case(X, normal(6, 2) * 3, 1, None, False, X + 5),
            Case(X, normal(6) * 3, 2, 1e-3, True),
            Case(X, normal(6) * 3, 1, cov=True),
            Case(X, normal(6, 2) * 3, 1, cov=True),
            Case(X, normal(6, 2) * 3, 0, cov="unscaled"),
        ],
        [
            Raises("negative", X, X, -1),
            Raises("x must", normal(0), normal(0), 1),
            Raises("y must", X, P, 1),
            Raises("w must", X, X, 1, None, False, P),
            Raises("more than 2 points", Q, Q, 1, cov=True),
        ],
        NUMBERS,
        polyfit,
        slack=4,
        in_graphs="no shape",
    ),
]
