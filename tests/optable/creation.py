import numpy as np

from tests.optable.spec import EVERY_DTYPE, NUMBERS, Case, Fixed, Op, Raises, normal

ONCE = ("float32",)
EMPTY = "refuses an empty array"


def filled(value):
    return lambda shape, **_: np.full(shape, value)


SHAPES = [
    Case((2, 3)),
    Case(5, ctx="cpu(1)"),
    Case(shape=[3, 1, 70]),
    Case((301, 257)),
    Case((), differs=EMPTY),
    Case((0, 3), differs=EMPTY),
    *[Case((2, 3), dtype=dtype) for dtype in EVERY_DTYPE],
]
BAD_SHAPES = [
    Raises("negative", (2, -1)),
    Raises("integer", (2.5,)),
    Raises("too large", (2**40, 2**40)),
    Raises("axes", (1,) * 99),
    Raises("dtype", 2, dtype="complex64"),
    Raises("gpu(99)", 2, ctx="gpu(99)"),
]


def arange(start, stop=None, step=1, repeat=1, dtype="float32", **_):
    start, stop = (0, start) if stop is None else (start, stop)
    if np.dtype(dtype).kind == "f":
        return np.arange(start, stop, step).repeat(repeat)
    values = []
    while (stop - start - len(values) * step) * step > 0:
        values.append(int(start) + len(values) * int(step))
    return np.repeat(values, repeat)


def linspace(start, stop, num, endpoint=True, **_):
    return np.linspace(start, stop, num, endpoint)


LIKE = [
    Case(normal(2, 3)),
    Case(normal(1)),
    Case(normal(0, 3), differs=EMPTY),
    Case(normal(2), ctx="cpu(0)"),
    Case(normal(2), dtype="int32", differs="ignores dtype"),
]

ROWS = [
    Op("zeros", filled(0), [*SHAPES, Case(2, stype="default")], [*BAD_SHAPES, Raises("2 axes", 2, stype="csr")], ONCE),
    Op("ones", filled(1), SHAPES, BAD_SHAPES, ONCE),
    Op(
        "empty",
        filled(0),
        [Case((2, 3), differs="unset values"), Case(4, dtype="int8", stype="default", differs="unset values")],
        BAD_SHAPES,
        ONCE,
    ),
    Op(
        "full",
        lambda shape, val, **_: np.full(shape, val),
        [
            Case((2, 3), 1.5),
            Case(3, -np.inf),
            Case((2, 2), np.float32(0.25)),
            Case(2, -3.7, dtype="int32"),
            Case(2, 2**60 + 1, dtype="int64", differs="rounds through float"),
            Case((2, 3), Fixed([1, 2, 3], "int32")),
            Case((2, 0), 1),
        ],
        [
            Raises("broadcast", (2, 3), normal(2)),
            Raises("number", 2, None),
            Raises("does not fit", 2, np.nan, dtype="int32"),
        ],
        ONCE,
    ),
    Op(
        "arange",
        arange,
        [
            Case(5),
            Case(2, 7),
            Case(2, 6, 1.5, 2),
            Case(5, -3, -2, dtype="int8"),
            Case(1, 1.3, 0.1, dtype="float64"),
            Case(0.5, 5, 1.5, dtype="int32"),
            Case(3, repeat=3, dtype="float16"),
            Case(3, infer_range=True),
            Case(0, 1000, 0.01),
            Case(0, 1, 1e30),
            Case(0, 1e30, 1e29, dtype="float64"),
            Case(2**60 + 1, 2**60 + 8, 3, dtype="int64", differs="rounds through float"),
            Case(-(2**63), 2**63 - 1, 2**62 + 1, dtype="int64", differs="rounds through float"),
            Case(5, 2, differs=EMPTY),
            Case(0, differs=EMPTY),
        ],
        [
            Raises("step must not be 0", 0, 3, 0),
            Raises("repeat", 3, repeat=0),
            Raises("finite", 0, np.inf),
            Raises("too large", 2**62),
            Raises("too large", 0, 1, 1e-300),
            Raises("int64", 2**63 - 2, 2**63 + 2, dtype="int64"),
        ],
        ONCE,
    ),
    Op(
        "linspace",
        linspace,
        [
            Case(0, 1, 7),
            Case(2.5, -3, 4, False),
            Case(2, 5, 1),
            Case(2, 2, 3),
            Case(0, 10, 6, dtype="float64"),
            Case(-5, 0, 4, dtype="int32"),
            Case(0, 1, 50, dtype="int64", differs="falls short of the endpoint"),
            Case(-1e30, 1e30, 5),
            Case(0, 1, 0),
        ],
        [Raises("negative", 0, 1, -1), Raises("finite", np.nan, 1, 3), Raises("too large", 0, 1, 2**62)],
        ONCE,
    ),
    Op(
        "eye",
        lambda N, M=0, k=0, **_: np.eye(N, M or N, k),
        [
            Case(3),
            Case(1),
            *[Case(*shape, k) for shape in [(2, 5), (5, 2)] for k in (-7, -3, -1, 0, 1, 3, 7)],
            *[Case(2, dtype=dtype) for dtype in NUMBERS],
            Case(2, dtype="bool", differs="refuses bool"),
            Case(0),
        ],
        [Raises("negative", -1), Raises("too large", 2**40)],
        ONCE,
    ),
    Op("zeros_like", lambda x, **_: np.zeros_like(x), LIKE, dtypes=EVERY_DTYPE),
    Op("ones_like", lambda x, **_: np.ones_like(x), LIKE, dtypes=EVERY_DTYPE),
    Op("shape_array", lambda x: np.array(x.shape), [Case(Fixed(normal(2, 3, 1)))], dtypes=ONCE, result_dtype="int64"),
    Op("size_array", lambda x: np.array([x.size]), [Case(Fixed(normal(2, 3, 1)))], dtypes=ONCE, result_dtype="int64"),
]
