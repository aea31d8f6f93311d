import copy
import functools

import numpy as np

from tests.optable.linalg import (
    A_VECTOR,
    BATCH,
    NOT_SQUARE,
    ONE_TRIANGLE,
    RANK_1,
    RANK_2,
    SINGULAR,
    SQUARE,
    WIDE,
    leading_positive,
    potrf,
    regular,
    transposed,
)
from tests.optable.spec import FLOATS, INTEGERS, NUMBERS, Case, Fixed, Like, Raises, Several, normal, spaced

TALL, EMPTY, NO_BATCH = regular(4, 2), normal(0, 0), normal(0, 2, 2)
REAL = regular(2, 3, 3, key=1)  # the gaps on its diagonal keep the eigenvalues real
V, M, CUBE = spaced(5), spaced(3, 4), normal(2, 3, 2) * 3
SYMMETRIC = [Case(SQUARE, **ONE_TRIANGLE), Case(BATCH, "U", **ONE_TRIANGLE), Case(EMPTY), Case(NO_BATCH)]
NO_GRADIENT = dict(differs="MXNet gives it no gradient", only="gradient")
HEAD_TWICE = dict(differs="MXNet multiplies by the head gradient twice", only="gradient")
SIGNS = dict(differs="MXNet calls another LAPACK routine, which chooses other signs")
OTHER_DTYPE = "solve", "tensorsolve", "eigh", "eigvalsh", "eig", "eigvals", "pinv", "norm"  # in MXNet, for integers
NOTHING = dict(differs="MXNet leaves the result for an empty matrix unwritten")
ANY_SQUARE = [Case(SQUARE), Case(BATCH), Case([[-3]]), Case(EMPTY, **NOTHING), Case(NO_BATCH)]
COMPLEX = Raises("complex numbers are not supported", [[0, -1], [1, 0]], kind=np.linalg.LinAlgError)


def row(name, cases, errors=(), reference=None, dtypes=NUMBERS, **others):
    """NumPy's LAPACK takes no float16."""
    function = reference or getattr(np.linalg, name)

    def widened(*args, **params):
        return function(*[x.astype("f4") if getattr(x, "dtype", "") == "f2" else x for x in args], **params)

    if name in OTHER_DTYPE:
        cases, whole = [copy.copy(each) for each in cases], [copy.copy(each) for each in cases if not each.dtypes]
        for each in cases:
            each.dtypes = each.dtypes or FLOATS
        for each in whole:
            each.dtypes, each.grad, each.only, each.differs = INTEGERS, None, [], "here integers give float32"
        cases += whole
    return Like(f"linalg.{name}", cases, errors, dtypes, widened, slack=4, **others)


def solve(a, b):
    vectors = b.ndim == 1 or b.shape == a.shape[:-1]
    b = b[..., None] if vectors else b
    x = np.linalg.solve(a, b[(None,) * (a.ndim - b.ndim)])  # with one axis less, NumPy 1 would see vectors
    return x[..., 0] if vectors else x


def eigh(a, UPLO="L"):
    values, vectors = np.linalg.eigh(a, UPLO)
    return values, leading_positive(vectors)


def svd(a, full_matrices=False, **others):
    return np.linalg.svd(a, full_matrices, **others)


def norm(x, ord=None, axis=None, keepdims=False):
    return np.linalg.norm(x.ravel(), np.inf) if ord == "inf" else np.linalg.norm(x, ord, axis, keepdims)


def lstsq(a, b, rcond=None):
    if a.ndim == 2:
        return np.linalg.lstsq(a, b, rcond)
    return [np.stack(each) for each in zip(*map(functools.partial(lstsq, b=b), a), strict=True)]


ROWS = [
    row(
        "solve",
        [
            Case(SQUARE, normal(3) * 3),
            Case(BATCH, normal(2, 1, 3, 2) * 3),
            Case(REAL, normal(2, 3) * 3, id="vectors"),
            Case(BATCH, normal(2, 3, 1) * 3, id="broadcast"),
            Case(SQUARE, normal(2, 3, 2) * 3),
            Case(REAL, normal(3) * 3),
            Case(SQUARE, Fixed([1, 2, 3], "int32"), differs="here an integer takes the dtype of the float beside it"),
            Case(EMPTY, normal(0, 2)),
        ],
        [Raises("Singular", RANK_1, normal(3)), Raises("do not fit", SQUARE, normal(2)), Raises("square", TALL, V)],
        solve,
    ),
    row("inv", ANY_SQUARE, [NOT_SQUARE, A_VECTOR, Raises("Singular", RANK_1)]),
    row(
        "det",
        [*ANY_SQUARE, *[Case(x, id=f"rank-{r}", **SINGULAR) for r, x in enumerate([np.zeros((2, 2)), RANK_1, RANK_2])]],
        [NOT_SQUARE, A_VECTOR],
        dtypes=("float64", "float32", "int32"),
    ),
    row(
        "slogdet",
        [
            *[Case(x, differs="MXNet gives the sign a gradient", only="gradient") for x in (-SQUARE, BATCH)],
            Case(EMPTY, **NOTHING),
            Case(np.zeros((2, 2)), smooth=False),
        ],
        [NOT_SQUARE],
    ),
    row(
        "tensorinv",
        [Case(regular(4, 4).reshape(2, 2, 4)), Case(regular(4, 4).reshape(4, 2, 2), 1)],
        [Raises("positive", SQUARE, 0), Raises("square", CUBE)],
    ),
    row(
        "tensorsolve",
        [
            Case(regular(4, 4).reshape(2, 2, 4), normal(2, 2) * 3),
            Case(regular(4, 4).reshape(2, 2, 4), normal(4) * 3, (0, 1)),
        ],
        [Raises("square", CUBE, normal(2))],
    ),
    row(
        "cholesky",
        [
            Case(SQUARE, **ONE_TRIANGLE),
            Case([[1, 0], [0, 4]], grad=[[0.5, 0.5], [0.5, 0.25]], id="symmetric"),
            Case(BATCH, upper=True),
            Case(EMPTY),
        ],
        [NOT_SQUARE, Raises("positive definite", -SQUARE)],
        lambda a, upper=False: potrf(a, not upper),
    ),
    row(
        "qr",
        [
            *[Case(each) for each in (SQUARE, TALL, WIDE, normal(0, 2), normal(2, 0), NO_BATCH)],
            Case(TALL, "r"),
            Case(regular(3, 2), "complete"),
            Case(WIDE, "complete"),
            Case(TALL, "complete", smooth=False),
        ],
        [A_VECTOR, Raises("expected one of", SQUARE, "raw", kind=ValueError)],
    ),
    row("eigh", SYMMETRIC, [NOT_SQUARE, Raises("expected one of", SQUARE, "X")], eigh),
    row("eigvalsh", [*SYMMETRIC, Case(np.eye(2), grad=np.eye(2), **NO_GRADIENT)], [NOT_SQUARE]),
    *[
        row(
            name,
            [Case(REAL, **signs), Case([[1, 2], [3, 4]], **NO_GRADIENT), Case(EMPTY)],
            [NOT_SQUARE, COMPLEX, Raises("NaN", [[np.nan]])],
        )
        for name, signs in dict(eig=SIGNS, eigvals=NO_GRADIENT).items()
    ],
    row(
        "svd",
        [
            *[Case(each, **SIGNS) for each in (SQUARE, WIDE, TALL, normal(0, 2), NO_BATCH)],
            Case([[3, 0], [0, 2]], smooth=False),
            Case(regular(3, 2), full_matrices=True),
            Case(regular(2, 3), full_matrices=True),
            Case(TALL, full_matrices=True, smooth=False),
            Case(WIDE, compute_uv=False),
            Case(SQUARE, compute_uv=False, hermitian=True),
        ],
        [A_VECTOR, Raises("NaN", [[np.nan, 1], [1, 1]])],
        svd,
    ),
    row(
        "pinv",
        [
            *[Case(each, **NO_GRADIENT) for each in (SQUARE, TALL, WIDE, np.eye(3, 2))],
            Case(SQUARE, 0.55, id="truncated", **NO_GRADIENT),
            Case(transposed(WIDE), Fixed([0.9, 0.01]), dtypes=("float32", "float64"), **NO_GRADIENT),
            Case(SQUARE, hermitian=True, differs="MXNet reads the other triangle"),
            Case(RANK_1, 1e-3, smooth=False),
            Case(normal(0, 2), dtypes=FLOATS),
        ],
        [A_VECTOR],
    ),
    row(
        "lstsq",
        [
            Case(TALL, normal(4) * 3),
            Case(TALL, normal(4, 2) * 3),
            Case(WIDE[0], normal(2) * 3),
            Case(SQUARE, normal(3, 1) * 3, 0.55),
            Case(transposed(WIDE), normal(4, 3) * 3, id="batch"),
            Case([[1, 0], [2, 0], [3, 0]], normal(3) * 3, smooth=False),
            Case(normal(0, 2), normal(0)),
        ],
        [Raises("do not fit", TALL, normal(3)), Raises("at least 2", V, V, kind=np.linalg.LinAlgError)],
        lstsq,
        in_graphs="no shape",
    ),
    row(
        "matrix_rank",
        [
            Case(np.array([RANK_1, RANK_2, SQUARE])),
            Case(SQUARE, 5.5, smooth=False),
            Case(WIDE, Fixed([0.1, 100]), smooth=False),
            Case([[1, 9], [1, 1]], hermitian=True, smooth=False),
            Case(V, smooth=False),
            Case([0, 0], smooth=False),
        ],
        result_dtype="int64",
    ),
    row(
        "matrix_power",
        [*[Case(SQUARE / 4, n) for n in (3, 0, 1, 6)], Case(BATCH, -2), Case(EMPTY, 2)],
        [Raises("square", TALL, 2), Raises("integer", SQUARE, 1.5), Raises("Singular", RANK_1, -1)],
    ),
    row(
        "multi_dot",
        [
            Case(Several(M, TALL, normal(2, 5), normal(5, 1))),
            Case(Several(normal(3), M, TALL)),
            Case(Several(normal(3), M, normal(4))),
            Case(Several(M, TALL)),
        ],
        [
            Raises("at least two", Several(M)),
            Raises("chain", Several(M, M, M)),
            Raises("needs matrices", Several(M, normal(4), M)),
        ],
    ),
    row(
        "norm",
        [
            Case(CUBE),
            Case(M, "fro", (0, 1)),
            Case(M, None, 1, True),
            Case(M, "nuc"),
            Case(V, 3),
            Case(CUBE, 2, (2, 1), **HEAD_TWICE),
            *[Case(V, order) for order in (1, 2, np.inf, -np.inf, 0.5, -1.5)],
            *[Case(M, order) for order in ("fro", "inf")],
            *[Case(M, order, **HEAD_TWICE) for order in (1, -1, 2, -2)],
            Case(CUBE, None, (-1, 1), True),
            *[Case(CUBE, order, (-1, 1), True, **HEAD_TWICE) for order in ("nuc", 1, -1, np.inf, -np.inf)],
            Case(CUBE, 0, 1),
            Case(normal()),
            Case(normal(2, 0), 3, 1),
            *[Case(np.zeros(2), order, grad=[0, 0], differs="MXNet gives NaN") for order in (None, 1, 3, 0.5, -1)],
            *[Case(np.zeros((2, 2)), order, grad=np.zeros((2, 2)), differs="a kink") for order in ("nuc", 2)],
            Case(np.eye(2), 2, grad=np.eye(2) / 2, differs="here ties share the gradient"),
            Case([[np.inf, 1], [np.nan, 1], [0, 1]], 3, 1, smooth=False, dtypes=FLOATS),
        ],
        [
            Raises("not a norm of vectors", V, "nuc"),
            Raises("not a norm of matrices", M, 3),
            Raises("one axis or two", CUBE, 2),
            Raises("twice", M, 2, (0, -2)),
            Raises("axis 2", M, None, 2),
        ],
        norm,
    ),
    row(
        "cond",
        [
            Case(WIDE),
            *[Case(BATCH, order) for order in (-2, 1, np.inf, "fro", "nuc")],
            Case(np.array([np.zeros((3, 3)), SQUARE]), smooth=False),
            Case(np.array([RANK_1, SQUARE]), 1, smooth=False),
        ],
        [Raises("empty", EMPTY), Raises("square", TALL, 1)],
    ),
]
