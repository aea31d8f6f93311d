import numpy as np

from tests.optable.spec import EVERY_DTYPE, FLOATS, NUMBERS, Case, Fixed, Op, Raises, normal, spaced

NAN, INF = np.nan, np.inf


def argsort(x, axis=-1, is_ascend=True, dtype=None):
    if axis is None:
        x, axis = x.ravel(), 0
    if is_ascend:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


def sort(x, axis=-1, is_ascend=True):
    return np.take_along_axis(x, argsort(x, axis, is_ascend), axis)


def topk(x, axis=-1, k=1, ret_typ="indices", is_ascend=False, dtype=None):
    rows, along = (x.ravel(), 0) if axis is None else (x, axis)
    order = argsort(rows, along, is_ascend).take(range(k if k > 0 else rows.shape[along]), along)
    values, mask = np.take_along_axis(rows, order, along), np.zeros_like(rows)
    np.put_along_axis(mask, order, 1, along)
    return dict(indices=order, value=values, both=[values, order], mask=mask.reshape(x.shape))[ret_typ]


def topk_dtypes(tested, ret_typ="indices", dtype="float32", **_):
    return dict(indices=dtype, both=[tested, dtype]).get(ret_typ, tested)


def histogram(x, bins=10, range=None):
    return list(np.histogram(x, bins, range))


def histogram_dtypes(tested, range=None, bins=None):
    return ["int64", tested] if range else "float32"


SPECIAL = [2, NAN, -INF, 0.0, -0.0, INF, -NAN, 0.0, -1, 6e-8, -6e-8]


UNSTABLE = "puts ties in any order"
NO_PLACE = "NaN has no place"


def cases(ties=None, nan=(NO_PLACE, NO_PLACE), **params):
    """`ties` and `nan` say why MXNet differs there. The values of `spaced` tie once they are integers."""
    return [
        Case(spaced(3, 5), **params),
        Case(spaced(4, 3, 2), axis=0, is_ascend=False, **params),
        Case(spaced(2, 4, 3), axis=-2, is_ascend=True, **params),
        Case(spaced(2, 3), axis=None, **params),
        Case(spaced(0, 3), **params),
        Case(spaced(3, 301), smooth=False, differs=ties, only="int32", **params),
        Case(np.round(normal(2, 2050) * 9), smooth=False, is_ascend=False, id="ties", differs=ties, **params),
        *[
            Case(SPECIAL * 19, is_ascend=way, smooth=False, dtypes=FLOATS, differs=why, **params)
            for way, why in zip((True, False), nan, strict=True)
        ],
    ]


AXIS = Raises("axis 2", normal(2, 3), axis=2)
TOO_NARROW = Raises("uint8 cannot hold", np.arange(300.0), dtype="uint8")

ROWS = [
    Op("sort", sort, [*cases(), Case(spaced(3, 0)), Case(spaced(3, 1))], [AXIS], EVERY_DTYPE),
    Op(
        "argsort",
        argsort,
        [*cases(UNSTABLE), *[Case(spaced(2, 9), dtype=dtype) for dtype in NUMBERS]],
        [AXIS, TOO_NARROW],
        EVERY_DTYPE,
        result_dtype="float32",
    ),
    Op(
        "topk",
        topk,
        [
            *cases(nan=(None, NO_PLACE)),
            *cases(k=2, ret_typ="value"),
            *cases(UNSTABLE, k=3, ret_typ="both", dtype="int64"),
            *cases(k=2, ret_typ="mask"),
            Case(spaced(2, 4), k=0, ret_typ="value"),
            Case(spaced(2, 4), k=-1, dtype="int32"),
            Case(spaced(2, 1000), k=70, ret_typ="both", smooth=False, differs=UNSTABLE, only="int32"),
        ],
        [AXIS, TOO_NARROW, Raises("k is 4", normal(2, 3), k=4), Raises("ret_typ", normal(3), ret_typ="values")],
        EVERY_DTYPE,
        result_dtype=topk_dtypes,
    ),
    Op(
        "histogram",
        histogram,
        [
            Case(spaced(7, 9), bins=8, range=(-2, 2)),
            Case(spaced(1001), bins=7, dtypes=("float32", "float64", "int32")),
            Case([1, 2, 2, 3, 4, 5], bins=4, range=(1, 5), dtypes=NUMBERS, smooth=False),
            Case([2, 2, 3], bins=2, range=(2, 2), smooth=False),
            Case([NAN, INF, -INF, 1], bins=1, range=(0, 1), smooth=False),
            Case(np.zeros(0), bins=2),
        ],
        [
            Raises("positive", [1], bins=0),
            Raises("low and a high", [1], range=(3, 1)),
            Raises("finite", [1, NAN]),
            Raises("width", [1], [0, 2, 1]),
            Raises("two edges", [1], [0]),
            Raises("together", [1], [0, 1], range=(0, 1)),
        ],
        result_dtype=histogram_dtypes,
    ),
    Op(
        "histogram",
        histogram,
        [
            Case(spaced(7, 9), [-3, -1, 0, 3], id="edges"),
            Case([0, 1, 1, 2, 5, 7], [1, 2, 2, 5], dtypes=NUMBERS, smooth=False, id="on-edges"),
        ],
        result_dtype=lambda tested: ["int64", tested],
    ),
    Op(
        "histogram",
        histogram,
        [Case([0, 1, 2, 3], Fixed([0, 2, 4], "int32"), smooth=False, id="mixed", differs="refused")],
        result_dtype=lambda tested: ["int64", "int32"],
    ),
]
