import numpy as np

from tests.optable.spec import (
    EVERY_DTYPE,
    FLOATS,
    NUMBERS,
    Case,
    Fixed,
    Like,
    Raises,
    differing,
    normal,
    spaced,
    uniform,
)

NAN = np.nan
HOLES = [[1.5, NAN, -2], [NAN, 3.25, 0.5], [4, 1, NAN]]
BAD_AXIS = Raises("axis 2", normal(3, 4), axis=2)
TWICE = Raises("twice", normal(3, 4), axis=(0, -2))


def over_axes(values=spaced, several=True, empty=True):
    return [
        Case(values(2, 3)),
        Case(values(2, 3, 2), axis=1),
        Case(values(3, 2), axis=-1, keepdims=True),
        Case(values(2, 2), keepdims=True),
        Case(values(), id="0-d"),
        Case(values(0, 3), axis=1, id="no rows"),
        *[Case(values(2, 3, 2), axis=(2, 0)), Case(values(2, 3), axis=())] * several,
        *[Case(values(0, 3), axis=0, id="empty", smooth=False, differs="gives 0 for no elements")] * empty,
    ]


def with_holes(**params):
    return [
        Case(HOLES, dtypes=FLOATS, **params),
        Case(HOLES, axis=0, dtypes=FLOATS, **params),
        Case(spaced(2, 3), axis=1),
    ]


def small(*shape):
    return np.asarray(spaced(*shape) / 1.5)


def totals(tested, dtype=None, **_):
    return dtype or (tested if tested in FLOATS else "int64")


def scans(values):
    return [
        Case(values(2, 3)),
        Case(values(2, 5), axis=1),
        Case(values(4, 2), axis=-2),
        Case(values(), id="0-d"),
        Case(values(0, 2), axis=0),
        Case(values(3), dtype="float64"),
    ]


AT_ZERO = dict(differs="NaN at a zero", only="gradient")
SPREADS = differing(
    [*over_axes(empty=False), Case(spaced(2, 4), axis=1, ddof=1)], "its gradient is always 0", "gradient"
)
ALL_NAN = Case([[NAN, NAN], [1, 2]], axis=1, dtypes=FLOATS, smooth=False, id="all NaN")
EMPTY = Raises("length 0", normal(0, 3), axis=0)
ROWS = [
    Like(
        "sum",
        [
            *over_axes(),
            Case(spaced(3), initial=2),
            Case(spaced(3), dtype="float64"),
            Case([100, 100, 100], id="no wrap"),
        ],
        [BAD_AXIS, TWICE],
        result_dtype=totals,
    ),
    Like(
        "prod product",
        [
            *over_axes(small),
            Case(small(3), initial=2),
            Case([1, 0], grad=[0, 1], id="mxnet-18078", **AT_ZERO),
            Case([[0, 0, 2], [3, 0, 2]], axis=1, grad=[[0, 0, 0], [0, 6, 0]], **AT_ZERO),
        ],
        [BAD_AXIS, TWICE],
        result_dtype=totals,
    ),
    Like("nansum", with_holes(), [BAD_AXIS], result_dtype=totals),
    Like(
        "nanprod",
        [*with_holes(), Case(spaced(2, 3), axis=0, keepdims=True, smooth=False)],
        [BAD_AXIS],
        result_dtype=totals,
    ),
    *[
        row
        for name, tie in dict(max=[0, 0.5, 0.5], min=[1, 0, 0]).items()
        for row in (
            Like(
                f"{name} a{name}",
                [
                    *over_axes(empty=False),
                    Case(spaced(2, 3), axis=0, initial=1),
                    Case(spaced(0, 3), axis=0, initial=1),
                    Case(
                        [0, 2, 2], grad=tie, id="tie", differs="gives each of a tie the whole gradient", only="gradient"
                    ),
                    Case(HOLES, dtypes=FLOATS, smooth=False),
                ],
                [BAD_AXIS, EMPTY],
            ),
            Like(f"nan{name}", [*with_holes(), ALL_NAN], [BAD_AXIS]),
            Like(f"arg{name}", [*over_axes(several=False, empty=False), Case([1, 3, 3, 1])], [BAD_AXIS, EMPTY]),
            Like(f"nanarg{name}", with_holes(), [Raises("nothing but NaN", [[NAN, NAN], [1, 2]], axis=1)]),
        )
    ],
    Like("ptp", over_axes(empty=False), [BAD_AXIS, EMPTY], NUMBERS),
    Like("all alltrue", [*over_axes(), Case([[1, 0], [2, 3]], axis=1)], [BAD_AXIS]),
    Like("any sometrue", [*over_axes(), Case([[0, 0], [0, 3]], axis=1)], [BAD_AXIS]),
    Like("count_nonzero", [*over_axes(), Case([[0, 0], [0, 3]], axis=1)], [BAD_AXIS]),
    Like("mean", [*over_axes(), Case(spaced(3), dtype="float64")], [BAD_AXIS, TWICE]),
    Like("var", [*SPREADS, over_axes()[-1]], [BAD_AXIS]),
    Like(
        "std",
        [
            *[case for case in SPREADS if case.id != "0-d" and case.params.get("axis") != ()],
            Case([2, 2, 2], grad=[0, 0, 0], id="all equal"),
        ],
        [BAD_AXIS],
    ),
    Like("nanmean", [*with_holes(), ALL_NAN], [BAD_AXIS]),
    Like("nanvar", [*with_holes(), *with_holes(ddof=1)[:2], ALL_NAN], [BAD_AXIS]),
    Like("nanstd", [*with_holes(), *with_holes(ddof=1)[:2], ALL_NAN], [BAD_AXIS]),
    Like(
        "average",
        [
            Case(spaced(2, 3)),
            Case(spaced(2, 3), 1, uniform(1, 3, 3)),
            Case(spaced(2, 3), None, uniform(1, 3, 2, 3), True),
            Case(spaced(2, 3), axis=0, returned=True, differs="gives one count for all"),
            Case(spaced(2, 3), 0, Fixed([1, 3], "int32"), keepdims=True),
        ],
        [
            Raises("sum to zero", normal(2), None, [1, -1]),
            Raises("need an axis", normal(2, 3), None, normal(3)),
            Raises("do not fit", normal(2, 3), 0, normal(3)),
        ],
        EVERY_DTYPE,
    ),
    Like("cumsum", scans(spaced), [BAD_AXIS], result_dtype=totals),
    Like("cumprod", [*scans(small), Case([2, 0, 3], grad=[1, 8, 0])], [BAD_AXIS], result_dtype=totals),
    Like("nancumsum", with_holes(), [BAD_AXIS], result_dtype=totals),
    Like("nancumprod", with_holes(), [BAD_AXIS], result_dtype=totals),
]
