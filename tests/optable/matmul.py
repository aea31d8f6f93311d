import functools

import numpy as np

from tests.optable.spec import Case, Fixed, Op, Raises, normal

WIDE = ("float32", "float64")
TRANSPOSES = [dict(transpose_a=a, transpose_b=b) for a in (False, True) for b in (False, True)]


def dot(a, b, transpose_a=False, transpose_b=False, forward_stype=None):
    return np.atleast_1d(np.tensordot(a, b, (0 if transpose_a else -1, -1 if transpose_b else 0)))


def batch_dot(a, b, transpose_a=False, transpose_b=False, forward_stype=None):
    return (a.swapaxes(-1, -2) if transpose_a else a) @ (b.swapaxes(-1, -2) if transpose_b else b)


def product(batch, m, k, n, transpose_a, transpose_b, **options):
    a, b = (
        normal(*batch, *((k, m) if transpose_a else (m, k))),
        normal(*batch, *((n, k) if transpose_b else (k, n)), key=1),
    )
    return Case(a, b, transpose_a=transpose_a, transpose_b=transpose_b, **options)


def khatri_rao(*matrices):
    columns = zip(*[each.T for each in matrices], strict=True)
    return np.stack([functools.reduce(np.kron, each) for each in columns], axis=1)


def fully_connected(x, w, bias=0, num_hidden=None, no_bias=False, flatten=True):
    return (x.reshape(len(x), w.shape[1]) if flatten else x) @ w.T + bias


ROWS = [
    Op(
        "dot",
        dot,
        [
            *[product((), 2, 3, 4, **each) for each in TRANSPOSES],
            *[product((), 53, 401, 71, **each, dtypes=WIDE) for each in TRANSPOSES],
            Case(normal(5), normal(5, key=1)),
            Case(normal(3), normal(3, 4)),
            Case(normal(4, 3), normal(3), forward_stype="default"),
            Case(normal(3), normal(4, 3), transpose_b=True),
            Case(normal(3, 4), normal(3), transpose_a=True),
            Case(normal(2, 3, 4), normal(4, 5, 2)),
            Case(normal(2, 3, 4), normal(5, 3, 2), transpose_a=True, transpose_b=True),
            Case(normal(3), normal(3, key=1), transpose_a=True, differs="refuses to transpose two vectors"),
            Case(normal(2, 0), normal(0, 3), id="empty-sum"),
            Case(normal(0, 2), normal(2, 3), id="empty"),
        ],
        [
            Raises("lengths 3 and 4", normal(2, 3), normal(4, 2)),
            Raises("0-d", np.ones(()), normal(3)),
            Raises("coo", normal(2, 2), normal(2, 2), forward_stype="coo"),
            Raises("int32", Fixed([[1]], "int32"), Fixed([[1]], "int32")),
            Raises("float64", normal(1, 1), Fixed([[1]], "float64")),
        ],
        slack=2,
    ),
    Op(
        "batch_dot",
        batch_dot,
        [
            *[product((2,), 2, 3, 4, **each) for each in TRANSPOSES],
            *[product((3, 2), 19, 35, 17, **each, dtypes=WIDE) for each in TRANSPOSES],
            Case(normal(3, 1, 1), normal(3, 1, 1, key=1), forward_stype="default"),
            Case(normal(0, 2, 3), normal(0, 3, 2), id="empty"),
        ],
        [
            Raises("3 dimensions", normal(2, 3), normal(3, 2)),
            Raises("equal batches", normal(1, 2, 3), normal(2, 3, 2)),
            Raises("lengths 3 and 2", normal(2, 2, 3), normal(2, 2, 3)),
        ],
        slack=2,
    ),
    Op(
        "khatri_rao",
        khatri_rao,
        [Case(normal(2, 3), normal(4, 3)), Case(normal(2, 2), normal(1, 2), normal(3, 2)), Case(normal(2, 3))],
        [Raises("columns", normal(2, 3), normal(2, 1)), Raises("matrices", normal(3)), Raises("at least one")],
    ),
    Op(
        "FullyConnected",
        fully_connected,
        [
            Case(normal(4, 3), normal(2, 3), normal(2), num_hidden=2),
            Case(normal(4, 3), normal(2, 3), num_hidden=2, no_bias=True),
            Case(normal(2, 3, 2), normal(5, 6), normal(5), num_hidden=5),
            Case(normal(2, 3, 2), normal(5, 2), normal(5), num_hidden=5, flatten=False),
            Case(normal(3), normal(2, 1), normal(2), num_hidden=2),
            Case(normal(3), normal(2, 3), normal(2), num_hidden=2, flatten=False),
            Case(normal(33, 130), normal(70, 130), normal(70), num_hidden=70, dtypes=WIDE),
            Case(normal(0, 3), normal(2, 3), normal(2), num_hidden=2, id="empty"),
        ],
        [
            Raises("weight must have shape (5, 3)", normal(4, 3), normal(2, 3), normal(2), num_hidden=5),
            Raises("bias must have shape (2,)", normal(4, 3), normal(2, 3), normal(1), num_hidden=2),
            Raises("needs a bias", normal(4, 3), normal(2, 3), num_hidden=2),
            Raises("no_bias is True", normal(4, 3), normal(2, 3), normal(2), num_hidden=2, no_bias=True),
        ],
        slack=2,
    ),
]
