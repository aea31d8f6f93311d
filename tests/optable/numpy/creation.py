import numpy as np

from tests.optable.spec import EVERY_DTYPE, FLOATS, Case, Like, Raises, differing, normal

X = normal(2, 3)
SHAPES = [Case((2, 3)), Case(3, dtype="int32"), Case(()), Case((0, 2), dtype="bool")]
LIKE = [Case(X), Case(X, dtype="int64"), Case(normal()), Case(X, shape=(4,))]
UNSET = "leaves the memory as it was"
NEGATIVE = Raises("negative", (2, -3))


def maker(names, cases, errors=(), default="float32", **others):
    return Like(names, cases, errors, ("float32",), result_dtype=default, **others)


ROWS = [
    maker("zeros", SHAPES, [NEGATIVE, Raises("integer", (2.5,)), Raises("dtype", 2, dtype="nonsense")]),
    maker("ones", SHAPES, [NEGATIVE]),
    maker("empty", differing(SHAPES, UNSET), [NEGATIVE], reference=np.zeros),
    Like("zeros_like", LIKE),
    Like("ones_like", LIKE),
    Like("empty_like", differing(LIKE, UNSET), reference=np.zeros_like),
    Like(
        "full",
        [Case((2, 3), 1.5), Case(2, 2**40 + 1, dtype="int64"), Case((2, 3), normal(3)), Case((), True)],
        [Raises("broadcast", (2, 3), normal(2)), Raises("out of range", 2, 300, dtype="int8", kind=OverflowError)],
    ),
    Like("full_like", [Case(X, 2), Case(X, 1.5, dtype="float64"), Case(X, normal(3))]),
    maker(
        "arange",
        [Case(5), Case(2, 7, 1.5), Case(3, -3, -2, dtype="int32"), Case(0), Case(4, 2), Case(0, 1, 0.1)],
        [Raises("step", 0, 1, 0)],
    ),
    Like(
        "linspace",
        [
            Case(0, 1, 5),
            Case(2, -3, 4, endpoint=False),
            Case(0, 10, 4, dtype="int32"),
            Case(0, 1, 3, retstep=True),
            Case(normal(2), normal(2, key=1), 3, axis=-1),
            Case(0, 1, 1),
            Case(0, 1, 0),
        ],
        [Raises("negative", 0, 1, -1)],
        FLOATS,
    ),
    Like("logspace", [Case(0, 2, 4), Case(1, 3, 3, False, base=2.0), Case(normal(2), 1, 3)], dtypes=FLOATS),
    maker("eye", [Case(3), Case(2, 4, 1), Case(3, k=-5, dtype="int32"), Case(0)], [Raises("negative", -1)]),
    maker("identity", [Case(3), Case(2, dtype="bool")]),
    maker("tri", [Case(3), Case(2, 4, 1), Case(3, k=-1, dtype="int32")]),
    Like(
        "meshgrid",
        [Case(normal(2), normal(3)), Case(normal(2), normal(3), normal(1), indexing="ij"), Case(X, X, sparse=True)],
        [Raises("indexing", X, indexing="yx")],
    ),
    maker("indices", [Case((2, 3)), Case((2,), dtype="float32"), Case((0, 2))], default="int32"),
    Like("array asarray asanyarray ascontiguousarray", [Case(X), Case(X, dtype="float64")], dtypes=EVERY_DTYPE),
]
