import numpy as np

from tests.optable.spec import EVERY_DTYPE, NUMBERS, Case, Fixed, Op, Raises, normal

HOLES = normal(4, 3) * [[1, 0, 1], [0, 0, 0], [0, 1, 0], [1, 1, 1]]


def retain(x, rows):
    out = np.zeros_like(x)
    out[rows.astype(int)] = x[rows.astype(int)]
    return out


def index_add(x, index, values, axis=0):
    out = x.copy()
    np.add.at(out, (slice(None),) * (axis % x.ndim) + (index.astype(int),), values)
    return out


ROWS = [
    Op(
        "sparse.retain _internal._sparse_retain",
        retain,
        [Case(normal(4, 3), Fixed([3, 0])), Case(normal(3), Fixed([1, 1], "int64"))],
        [Raises("4.0 is out of range", normal(4, 3), Fixed([4]))],
        NUMBERS,
    ),
    Op(
        "_internal._square_sum",
        lambda x, axis=None, keepdims=False: np.atleast_1d((x * x).sum(axis, keepdims=keepdims)),
        [Case(normal(4, 3), axis=1), Case(normal(4, 3), axis=0), Case(normal(4, 3), axis=1, keepdims=True)],
    ),
    Op(
        "contrib.getnnz _internal._contrib_getnnz",
        lambda x, axis=None: np.atleast_1d(np.count_nonzero(x, axis)),
        [Case(HOLES * 4, smooth=False, **each) for each in ({}, dict(axis=0), dict(axis=1))],
        dtypes=EVERY_DTYPE,
        result_dtype="int64",
    ),
    Op(
        "contrib.SparseEmbedding _internal._contrib_SparseEmbedding",
        lambda ids, weight, **_: weight[ids.astype(int)],
        [Case(Fixed([[1, 3], [1, 0]]), normal(4, 3), input_dim=4, output_dim=3)],
        [Raises("(4, 2)", Fixed([0]), normal(3, 2), input_dim=4, output_dim=2)],
    ),
    Op(
        "index_add",
        index_add,
        [
            Case(normal(4, 3), Fixed([3, 0, 3, -1], "int64"), normal(4, 3, key=1)),
            Case(normal(2, 3), Fixed([[1, 1]]), normal(2, 1, 2), axis=-1),
            Case(normal(3, 2), Fixed([2, 2], "int32"), normal(1)),
        ],
        [Raises("3.0 is out of range", normal(3), Fixed([3]), normal(1))],
        NUMBERS,
        in_mxnet=False,
    ),
]
