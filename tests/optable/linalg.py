import numpy as np

from tests.optable.spec import NUMBERS, Case, Fixed, Op, Raises, normal


def transposed(a):
    return a.swapaxes(-1, -2)


def regular(*shape, key=0):
    """Well conditioned, also in one triangle or rounded to integers, and with diagonal elements that are well apart."""
    return normal(*shape, key=key).clip(-1.2, 1.2) + np.eye(*shape[-2:]) * (4 + 3 * np.arange(shape[-1]))


def leading_positive(vectors):
    """Columns with MXNet's signs."""
    if not vectors.size:
        return vectors
    return vectors * np.sign(np.take_along_axis(vectors, np.abs(vectors).argmax(-2, keepdims=True), -2))


SQUARE, BATCH, WIDE = regular(3, 3), regular(2, 1, 3, 3), regular(2, 2, 4)
RANK_2, RANK_1 = [[1, 2, 3], [4, 5, 6], [5, 7, 9]], [[1, 2, 3], [2, 4, 6], [-1, -2, -3]]
ONE_TRIANGLE = dict(differs="MXNet gives a gradient to the triangle that it does not read", only="gradient")
SINGULAR = dict(differs="MXNet's gradient at a singular matrix is not the cofactors", only="gradient")
NOT_SQUARE, A_VECTOR = Raises("square", normal(2, 3)), Raises("at least 2", normal(3))
INTEGERS = Raises("floating-point", Fixed([[1, 0], [0, 1]], "int32"), kind=TypeError)


def row(name, reference, cases, errors, **others):
    return Op(f"linalg.{name} linalg_{name}", reference, cases, errors, slack=2, **others)


def gemm2(a, b, transpose_a=False, transpose_b=False, alpha=1, axis=-2):
    a, b = np.moveaxis(a, axis, -2), np.moveaxis(b, axis, -2)
    return alpha * np.moveaxis((transposed(a) if transpose_a else a) @ (transposed(b) if transpose_b else b), -2, axis)


def triangular(prepare):
    def reference(a, b, transpose=False, rightside=False, lower=True, alpha=1):
        a = prepare(np.tril(a) if lower else np.triu(a))
        a = transposed(a) if transpose else a
        return alpha * (b @ a if rightside else a @ b)

    return reference


def potrf(a, lower=True):
    return np.linalg.cholesky(a) if lower else transposed(np.linalg.cholesky(transposed(a)))


def potri(a, lower=True):
    factor = np.tril(a if lower else transposed(a))
    return np.linalg.inv(factor @ transposed(factor))


def syevd(a):
    values, vectors = np.linalg.eigh(a)
    return transposed(leading_positive(vectors)), values


def triangle_places(side, offset=0, lower=True):
    places = [(row, column) for row in range(side) for column in range(row + 1 - abs(offset))]
    return tuple(zip(*places, strict=True))[:: 1 if offset < 0 or (lower and not offset) else -1]


def maketrian(v, offset=0, lower=True):
    side = {1: 1, 3: 2, 6: 3}[v.shape[-1]] + abs(offset)
    result = np.zeros((*v.shape[:-1], side, side), v.dtype)
    result[(..., *triangle_places(side, offset, lower))] = v
    return result


def scattered(values, mask):
    result = np.zeros(values.shape[:-1] + mask.shape, values.dtype)
    result[..., mask] = values
    return result


TRIANGULAR = [
    Case(SQUARE, normal(3, 2)),
    Case(BATCH, normal(2, 1, 3, 2), transpose=True, alpha=-2),
    Case(SQUARE, normal(2, 3), rightside=True),
    Case(SQUARE, normal(3, 2), lower=False),
    Case(SQUARE, normal(2, 3), transpose=True, rightside=True, lower=False),
    Case(SQUARE, normal(2, 3), transpose=True, rightside=True),
    Case(SQUARE, normal(3, 0)),
]

ROWS = [
    row(
        "gemm2",
        gemm2,
        [
            Case(normal(2, 3), normal(3, 4)),
            Case(normal(2, 3, 2), normal(2, 4, 3), transpose_a=True, transpose_b=True, alpha=0.5),
            Case(normal(2, 2, 3, 4), normal(4, 2, 3, 1), axis=0),
            Case(normal(2, 0), normal(0, 3)),
        ],
        [
            Raises("summed axes", WIDE, WIDE),
            Raises("last axis", SQUARE, SQUARE, axis=1),
            Raises("batches", BATCH, SQUARE),
        ],
    ),
    row(
        "gemm",
        lambda a, b, c, beta=1, **others: gemm2(a, b, **others) + (beta * c if beta else 0),
        [
            Case(normal(2, 3), normal(3, 4), normal(2, 4)),
            Case(normal(3, 2, 2), normal(3, 2, 4), normal(2, 2, 4), transpose_a=True, alpha=2, beta=-0.5, axis=0),
            Case(normal(2, 3), normal(4, 3), normal(2, 4), transpose_b=True),
            Case(normal(1, 3), normal(3, 1), [[np.nan]], beta=0),
        ],
        [Raises("C must have", SQUARE, SQUARE, normal(3))],
    ),
    row(
        "syrk",
        lambda a, transpose=False, alpha=1: gemm2(a, a, transpose, not transpose, alpha),
        [Case(normal(2, 3)), Case(WIDE, transpose=True, alpha=0.5)],
        [Raises("matrices", normal(3))],
    ),
    row("trmm", triangular(lambda a: a), TRIANGULAR, [Raises("square", WIDE, WIDE)]),
    row(
        "trsm",
        triangular(np.linalg.inv),
        TRIANGULAR,
        [Raises("do not fit", SQUARE, normal(2, 3)), Raises("Singular", [[0, 1], [1, 1]], normal(2, 2))],
    ),
    row(
        "potrf",
        potrf,
        [
            Case(SQUARE, **ONE_TRIANGLE),
            Case(BATCH, lower=False, **ONE_TRIANGLE),
            Case([[1, 0], [0, 4]], grad=[[0.5, 0.5], [0.5, 0.25]], id="symmetric"),
        ],
        [NOT_SQUARE, Raises("positive definite", -SQUARE, kind=np.linalg.LinAlgError)],
    ),
    row(
        "potri",
        potri,
        [Case(np.tril(SQUARE)), Case(np.triu(BATCH), lower=False), Case(SQUARE, **ONE_TRIANGLE)],
        [NOT_SQUARE],
    ),
    row("inverse", np.linalg.inv, [Case(SQUARE), Case(BATCH)], [A_VECTOR, INTEGERS, Raises("Singular", RANK_1)]),
    row(
        "det",
        lambda a: np.atleast_1d(np.linalg.det(a)),
        [Case(SQUARE), Case(BATCH), Case([[1, 2], [2, 4]], grad=[[4, -2], [-2, 1]], **SINGULAR)],
        [NOT_SQUARE],
    ),
    row(
        "slogdet",
        lambda a: [np.atleast_1d(each) for each in np.linalg.slogdet(a)],
        [Case(each, differs="MXNet gives the sign a gradient", only="gradient") for each in (-SQUARE, BATCH)],
        [NOT_SQUARE],
    ),
    row(
        "sumlogdiag",
        lambda a: np.atleast_1d(np.log(a.diagonal(0, -2, -1)).sum(-1)),
        [Case(SQUARE), Case(BATCH)],
        [NOT_SQUARE],
    ),
    row(
        "gelqf",
        lambda a: [transposed(each) for each in np.linalg.qr(transposed(a))],
        [Case(SQUARE), Case(WIDE)],
        [Raises("no more rows", normal(3, 2))],
    ),
    row("syevd", syevd, [Case(SQUARE, **ONE_TRIANGLE), Case(BATCH, **ONE_TRIANGLE)], [NOT_SQUARE]),
    row(
        "extractdiag",
        lambda a, offset=0: a.diagonal(offset, -2, -1),
        [Case(SQUARE), Case(BATCH, offset=1), Case(SQUARE, offset=-2)],
        [NOT_SQUARE, Raises("outside", SQUARE, offset=3)],
        dtypes=NUMBERS,
    ),
    row(
        "makediag",
        lambda v, offset=0: scattered(v, np.eye(v.shape[-1] + abs(offset), k=offset, dtype=bool)),
        [Case(normal(3) * 3), Case(normal(2, 2) * 3, offset=1), Case(normal(1), offset=-2), Case(normal(0), offset=1)],
        [Raises("at least 1", normal())],
        dtypes=NUMBERS,
    ),
    row(
        "extracttrian",
        lambda a, **params: a[(..., *triangle_places(a.shape[-1], **params))],
        [
            Case(SQUARE),
            Case(BATCH, lower=False),
            Case(regular(4, 4), offset=1),
            Case(regular(4, 4), offset=-1, lower=False),
        ],
        [NOT_SQUARE, Raises("outside", SQUARE, offset=-3)],
        dtypes=NUMBERS,
    ),
    row(
        "maketrian",
        maketrian,
        [
            Case(normal(6) * 3),
            Case(normal(2, 6) * 3, lower=False),
            Case(normal(6), offset=1),
            Case(normal(1), offset=-2),
        ],
        [Raises("fill a triangle", normal(4))],
        dtypes=NUMBERS,
    ),
]
