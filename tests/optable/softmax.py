import numpy as np

from tests.optable.spec import Case, Fixed, Op, Raises, normal

WIDE = ("float32", "float64")
INF = np.inf
NOT_FINITE = "a line with NaN or +inf is not NaN throughout"
FLOAT_LENGTH = "takes only integer lengths"


def log_softmax(x, axis=-1, temperature=1, dtype=None):
    shifted = x / temperature - np.max(x / temperature, axis, keepdims=True, initial=-INF)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def softmax(x, length=None, axis=-1, temperature=1, dtype=None, use_length=False):
    if not use_length:
        return np.exp(log_softmax(x, axis, temperature))
    lines = np.moveaxis(x, axis, -1)
    result = np.zeros(lines.shape)
    for at, end in zip(np.ndindex(lines.shape[:-1]), length.astype(int).clip(0).flat, strict=True):
        result[at][:end] = softmax(lines[at][:end], temperature=temperature)
    return np.moveaxis(result, -1, axis)


def instance_softmax(x):
    return np.exp(x) / np.exp(x).sum(tuple(range(1, x.ndim)) or 0, keepdims=True)


def cases(sign=1, **single):
    masked = normal(2, 40000)
    masked[0, :35000] = masked[1, 100:] = -sign * INF
    huge = sign * np.array([[3e38, -3e38, 3e38], [-1e30, -INF, -1e30], [1000, 999, -INF]])
    return [
        Case(normal(3, 5)),
        Case(normal(1), **single),
        Case(normal(2, 3, 4), axis=1, temperature=0.7),
        Case(normal(3, 2), axis=-2, temperature=-2),
        *[Case(normal(3, 5), dtype=dtype) for dtype in ("float16", "float32", "float64")],
        *[Case(normal(*shape), axis=1) for shape in [(0, 3), (3, 0), (2, 3, 0)]],
        # Past the kernel's vectors, tiles and segments.
        *[
            Case(normal(*shape), axis=1, dtypes=WIDE)
            for shape in [(300, 2), (211, 10), (5, 64), (17, 157), (2, 33001), (2, 5, 531), (2, 601, 19), (1, 300, 260)]
        ],
        Case(huge, smooth=False, dtypes=WIDE, id="huge"),
        Case(huge.T, axis=0, smooth=False, dtypes=WIDE, id="huge-columns"),
        Case(masked, smooth=False, dtypes=WIDE, id="masked-segments"),
        Case(masked.T, axis=0, smooth=False, dtypes=WIDE, id="masked-column-segments"),
        Case(
            sign * np.array([[1, np.nan], [-INF, -INF], [INF, 0], [0, 1]]),
            smooth=False,
            id="nan",
            differs=NOT_FINITE if sign > 0 else None,
        ),
    ]


ERRORS = [
    Raises("axis 2", normal(3, 4), axis=2),
    Raises("temperature", normal(3), temperature=0),
    Raises("floating-point data", Fixed([1, 2], "int32")),
    Raises("dtype must be", normal(3), dtype="int32"),
    Raises("use_length", normal(3), use_length=True),
]

ROWS = [
    Op(
        "softmax",
        softmax,
        [
            *cases(),
            Case(normal(4, 3), Fixed([2, 0, 3, 7], "int32"), use_length=True, differs="writes past a long line"),
            Case(
                normal(2, 3, 2), Fixed([[1, 2], [3, 2]]), axis=1, temperature=-2, use_length=True, differs=FLOAT_LENGTH
            ),
            Case(normal(4), Fixed([3], "int64"), use_length=True),
            Case([[0, -INF, 0]], grad=[[0, 0, 0]]),
        ],
        [
            *ERRORS,
            Raises("together", normal(2, 3), Fixed([1, 2])),
            Raises("length must have shape (2,)", normal(2, 3), Fixed([1, 2, 3]), use_length=True),
        ],
        slack=2,
    ),
    Op(
        "log_softmax",
        log_softmax,
        [*cases(differs="gives 1.4e-6 for 0"), Case([[0, -INF, -900]], grad=[[-2, 1, 1]])],
        ERRORS,
        slack=2,
    ),
    Op("softmin", lambda x, **params: softmax(-x, **params), cases(-1), ERRORS, slack=2),
    Op(
        "SoftmaxActivation",
        lambda x, mode="instance": softmax(x, axis=1) if mode == "channel" else instance_softmax(x),
        [
            Case(normal(3, 4)),
            Case(normal(3)),
            Case(normal(0, 2, 2)),
            Case(normal(2, 3, 4), differs="takes the last axis in forward, and instances in backward"),
            Case(normal(2, 3, 2, 2), mode="channel"),
        ],
        [Raises("axis 1", normal(3), mode="channel")],
    ),
    Op(
        "softmax_cross_entropy",
        lambda x, label: [[-log_softmax(x)[label >= 0, label[label >= 0].astype(int)].sum()]],
        [
            Case(normal(4, 3), Fixed([2, 0, 1, 2])),
            Case(normal(3, 3), Fixed([2, -1, 1]), differs="reads outside the row"),
            Case(normal(0, 3), Fixed([])),
            Case([[900, 0, -INF]], Fixed([1], "int32"), grad=[[1, -1, 0]], differs="caps the loss at 18.4"),
        ],
        [
            Raises("out of range", normal(2, 3), Fixed([0, 3])),
            Raises("one label for each row", normal(2, 3), Fixed([0, 1, 2])),
        ],
    ),
]
