import numpy as np

from tests.optable.reshape import EMPTY
from tests.optable.spec import EVERY_DTYPE, NUMBERS, Case, Fixed, Op, Raises, normal, uniform

ONCE = ("float32",)


def whole(indices):
    return np.trunc(indices.astype("float64")).astype("int64")


def take(x, indices, axis=0, mode="clip"):
    return x.take(whole(indices), axis, mode=mode)


def pick(x, index, axis=-1, keepdims=False, mode="clip"):
    rows = np.moveaxis(x, axis, -1)
    picked = [
        row.take(at, mode=mode) for row, at in zip(rows.reshape(-1, x.shape[axis]), whole(index).flat, strict=True)
    ]
    picked = np.reshape(picked, rows.shape[:-1])
    return np.expand_dims(picked, axis) if keepdims else np.atleast_1d(picked)


def scatter_nd(x, indices, shape):
    out = np.zeros(shape, x.dtype)
    for place in np.ndindex(indices.shape[1:]):
        out[tuple(whole(indices)[(slice(None), *place)])] = x[place]
    return out


def scatter_set_nd(base, x, indices, shape):
    return np.where(scatter_nd(np.ones(x.shape), indices, shape), scatter_nd(x, indices, shape), base)


def one_hot(indices, depth, on_value=1, off_value=0, dtype=None):
    return np.where(whole(indices)[..., None] == np.arange(depth), on_value, off_value)


def known(shape):
    return [1000 if length == -1 else length for length in shape]


def index_dtypes(*before, values, **params):
    return [Case(*before, Fixed(values, dtype), **params, id=dtype) for dtype in EVERY_DTYPE]


ROWS = [
    Op(
        "take",
        take,
        [
            Case(normal(4, 3), Fixed([2, 0, 2])),
            *[Case(normal(3, 4, 2), Fixed([[1, -1], [7, 1.9]]), axis=axis) for axis in (0, 1, -1)],
            *[Case(normal(3, 4), Fixed([-1, -9, 7, -1.5]), axis=axis, mode="wrap") for axis in (0, 1)],
            Case(normal(3, 4), Fixed([3, 0]), axis=1, mode="raise"),
            Case(normal(50, 131), Fixed(uniform(0, 50, 7, 40))),
            Case(normal(3), Fixed([]), differs=EMPTY),
            *index_dtypes(normal(3, 2), values=[1, 0, 1]),
        ],
        [
            Raises("index 3", normal(3), Fixed([0, 3]), mode="raise"),
            Raises("index -1", normal(3), Fixed([-1]), mode="raise"),
            Raises("nan", normal(3), Fixed([np.nan])),
            Raises("length 0", normal(0), Fixed([0])),
            Raises("axis 1", normal(3), Fixed([0]), axis=1),
            Raises("'other'", normal(3), Fixed([0]), mode="other"),
        ],
        EVERY_DTYPE,
    ),
    Op(
        "pick choose_element_0index",
        pick,
        [
            Case(normal(3, 4), Fixed([3, -1, 9])),
            Case(normal(3, 4), Fixed([[3], [-1], [9]]), mode="wrap"),
            Case(normal(3, 2), Fixed([2, 1.5]), axis=0, keepdims=True),
            Case(normal(2, 3, 4), Fixed(uniform(0, 3, 2, 4)), axis=1),
            Case(normal(3), Fixed([2])),
            Case(normal(131, 10), Fixed(uniform(0, 10, 131))),
            Case(normal(0, 3), Fixed([]), differs=EMPTY),
            *index_dtypes(normal(3, 2), values=[1, 0, 1]),
        ],
        [Raises("shape (2,)", normal(2, 3), Fixed([1])), Raises("axis 2", normal(2, 3), Fixed([1, 1]), axis=2)],
        EVERY_DTYPE,
    ),
    Op(
        "batch_take",
        lambda x, indices: pick(x, indices).reshape(indices.shape),
        [Case(normal(3, 4), Fixed([3, -1, 9], "int32")), Case(normal(2, 3), Fixed([[0], [2]], "int32"))],
        [Raises("matrix", normal(2, 2, 2), Fixed([0, 1])), Raises("each of its rows", normal(2, 2), Fixed([0]))],
        EVERY_DTYPE,
    ),
    Op(
        "fill_element_0index",
        lambda x, values, at: np.where(np.arange(x.shape[1]) == at[:, None], values[:, None], x),
        [Case(normal(3, 4), normal(3), Fixed([3, 0, 3]))],
        [
            Raises("for each of its rows", normal(3, 4), normal(2), Fixed([0, 1])),
            Raises("out of range", normal(1, 4), normal(1), Fixed([4])),
        ],
    ),
    Op(
        "Embedding",
        lambda indices, weight, **_: take(weight, indices),
        [
            Case(Fixed([[1, 3], [-1, 3.9]]), normal(4, 3), input_dim=4, output_dim=3),
            Case(Fixed([2, 2, 0], "int64"), normal(3, 1), input_dim=3, output_dim=1, sparse_grad=True),
            Case(Fixed([1]), normal(2, 2), input_dim=2, output_dim=2, dtype="float64", dtypes=("float64",)),
            Case(Fixed(uniform(0, 20, 9, 31), "int32"), normal(20, 67), input_dim=20, output_dim=67),
        ],
        [
            Raises("(4, 2)", Fixed([0]), normal(3, 2), input_dim=4, output_dim=2),
            Raises("index 3 is out of range", Fixed([0, 3], "int32"), normal(3, 2), input_dim=3, output_dim=2),
        ],
        NUMBERS,
    ),
    Op(
        "gather_nd",
        lambda x, indices: np.atleast_1d(x[tuple(whole(indices))]),
        [
            Case(normal(3, 4), Fixed([[2, 0, 2], [1, 3, 1]])),
            Case(
                normal(3, 4, 2),
                Fixed([[[-1, 0]], [[1, -4]]], "int32"),
                differs="loses negative indices",
                only="gradient",
            ),
            Case(normal(3, 2), Fixed([[1, 1]])),
            Case(normal(3, 4), Fixed([2, 1]), differs="needs indices with two axes"),
            *index_dtypes(normal(2, 2), values=[[1, 0], [1, 1]]),
        ],
        [
            Raises("index 4", normal(3, 4), Fixed([[0], [4]])),
            Raises("index -4", normal(3, 4), Fixed([[-4], [0]])),
            Raises("coordinates", normal(3), Fixed([[0], [0]])),
        ],
        EVERY_DTYPE,
    ),
    Op(
        "scatter_nd",
        scatter_nd,
        [
            Case(normal(3), Fixed([[2, 0, 2], [1, 3, 0]]), shape=(3, 4)),
            Case(normal(1, 2, 2), Fixed([[[2, 0]], [[1, 3]]], "int64"), shape=(3, 4, 2)),
            Case(
                normal(3, 2),
                Fixed([[1, 0, 1]]),
                shape=(3, 2),
                differs="overwritten values get a gradient",
                only="gradient",
            ),
            Case(normal(0), Fixed([[]]), shape=(3,), differs=EMPTY),
        ],
        [
            Raises("index 3", normal(1), Fixed([[3]]), shape=(3,)),
            Raises("index -1", normal(1), Fixed([[-1]]), shape=(3,)),
            Raises("shape (1, 2)", normal(1), Fixed([[0]]), shape=(3, 2)),
            Raises("negative", normal(1), Fixed([[0]]), shape=(-3,)),
        ],
        EVERY_DTYPE,
    ),
    Op(
        "_internal._scatter_set_nd",
        scatter_set_nd,
        [
            Case(normal(3, 4), normal(3), Fixed([[2, 0, 2], [1, 3, 0]]), shape=(3, 4)),
            Case(normal(3, 2, key=1), normal(3, 2), Fixed([[1, 0, 1]], "int64"), shape=(3, 2)),
        ],
        [
            Raises("index 3", normal(3), normal(1), Fixed([[3]]), shape=(3,)),
            Raises("that of lhs", normal(3), normal(1), Fixed([[0]]), shape=(4,)),
            Raises("rhs must have shape (1, 2)", normal(3, 2), normal(1), Fixed([[0]]), shape=(3, 2)),
        ],
        EVERY_DTYPE,
        compared=False,  # MXNet's works only with out=lhs
    ),
    Op(
        "one_hot",
        one_hot,
        [
            Case(Fixed([[1, 0], [2, 1]]), depth=3),
            Case(Fixed([-1, -0.5, 1.7, 3, 1e9]), depth=3),
            Case(Fixed([1, 4]), depth=2, on_value=2.5, off_value=-1.5),
            Case(Fixed([0]), depth=1, on_value=np.inf),
            Case(Fixed([255], "uint8"), depth=300),
            Case(Fixed([1]), depth=0),
            *[Case(Fixed([1, 5]), depth=3, on_value=7, dtype=dtype) for dtype in NUMBERS],
            Case(Fixed([1, 5]), depth=3, dtype="bool", differs="refuses bool"),
            *index_dtypes(values=[1, 0], depth=2),
        ],
        [Raises("negative", Fixed([0]), depth=-1), Raises("nan", Fixed([np.nan]), depth=2)],
        ONCE,
    ),
    Op(
        "ravel_multi_index",
        lambda x, shape: np.ravel_multi_index(whole(x), known(shape)),
        [
            Case([[3, 6, 6], [4, 5, 1]], shape=(7, 6), smooth=False),
            Case([[3, 0], [1, 2], [0, 1]], shape=(-1, 3, 2), smooth=False),
            Case([[2**20], [3]], shape=(2**21, 2**35), smooth=False, dtypes=("int64",), differs="overflows"),
        ],
        [
            Raises("index 6", [[0], [6]], shape=(7, 6)),
            Raises("each of the 2 axes", [[0]], shape=(7, 6)),
            Raises("not the shape", [[0], [0]], shape=(7, -1)),
            Raises("exactly", [[2**13], [1]], shape=(2**14, 2**14)),
        ],
        NUMBERS,
    ),
    Op(
        "unravel_index",
        lambda x, shape: np.array(np.unravel_index(whole(x), known(shape))),
        [
            Case([22, 41, 37], shape=(7, 6), smooth=False),
            Case([22, 0], shape=(-1, 3, 2), smooth=False),
            Case([[5, 1], [0, 3]], shape=(2, 3), smooth=False, differs="drops an axis of a matrix"),
        ],
        [Raises("index 42", [42], shape=(7, 6)), Raises("not the shape", [0], shape=())],
        NUMBERS,
    ),
]
